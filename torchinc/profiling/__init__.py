"""Where the time goes in a model or a spaCy pipeline."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ._components import watch_components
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
    """
    is_pipeline = hasattr(model_or_nlp, "pipe_names")
    if is_pipeline:
        models = [each.model for _, each in model_or_nlp.components if hasattr(each, "model")]
    elif hasattr(model_or_nlp, "walk"):
        models = [model_or_nlp]
    else:
        raise TypeError(
            f"Expected a Model or a spaCy pipeline, got {type(model_or_nlp).__name__}. "
            "For one component, pass its `.model`."
        )
    trees = [model.walk(order="dfs_pre") for model in models if hasattr(model, "walk")]
    nodes = list({id(node): node for tree in trees for node in tree}.values())
    recorder = Recorder(DeviceMeter.for_nodes(nodes))
    with ExitStack() as undo:
        watch_layers(nodes, recorder, each_node, undo)
        if is_pipeline:
            undo.enter_context(watch_components(model_or_nlp, recorder))
        report = Report(recorder.root)
        recorder.start()
        try:
            yield report
        finally:
            report.wall_time = recorder.stop()
