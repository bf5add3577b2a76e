"""Where the time goes in a model or a spaCy pipeline."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ..model._collect import is_pipeline, nodes_of
from ._components import notes_on_steps, watch_components
from ._devices import DeviceMeter
from ._layers import watch_layers
from ._recorder import Recorder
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
    nodes = nodes_of(model_or_nlp)
    recorder = Recorder(DeviceMeter.for_nodes(nodes))
    with ExitStack() as undo:
        watch_layers(nodes, recorder, each_node, undo)
        report = Report(recorder.root)
        if is_pipeline(model_or_nlp):
            report._notes = notes_on_steps(model_or_nlp)
            undo.enter_context(watch_components(model_or_nlp, recorder))
        recorder.start()
        try:
            yield report
        finally:
            report.wall_time = recorder.stop()
