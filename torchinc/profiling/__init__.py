"""Where the time goes in a model or a spaCy pipeline."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ._recording import recording
from ._report import Report
from ._rows import Cost, Row

__all__ = ["Cost", "Report", "Row", "profile"]


@contextmanager
def profile(model_or_nlp: Any, *, each_node: bool = False) -> Iterator[Report]:
    """Time each component and layer within the block. The report is complete when that ends.

    Layers that run as one fused block are one row. With `each_node` they run one at a time instead,
    which is slower. Each row is also a range for torch.profiler and for NVTX tools.

    >>> from torchinc.api import Linear
    >>> model = Linear(2, 3).initialize()
    >>> with profile(model) as report:
    ...     Y = model.predict(model.ops.alloc2f(4, 3))
    >>> "linear#1" in str(report)
    True
    """
    with recording(model_or_nlp, each_node) as (report, _):
        yield report
