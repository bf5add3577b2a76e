"""Setting a profile up, and taking it down."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ..model._collect import is_pipeline, nodes_of
from ._components import notes_on_steps, watch_components
from ._devices import DeviceMeter
from ._layers import watch_layers
from ._modules import notes_on_dense_layers, watch_modules
from ._recorder import Recorder
from ._report import Report


@contextmanager
def recording(model_or_nlp: Any, each_node: bool) -> Iterator[tuple[Report, Recorder]]:
    nodes = nodes_of(model_or_nlp)
    recorder = Recorder(DeviceMeter.for_nodes(nodes))
    with ExitStack() as undo:
        watch_layers(nodes, recorder, each_node, undo)
        watch_modules(nodes, recorder, undo)
        report = Report(recorder.root)
        report._notes = notes_on_dense_layers(nodes)
        if is_pipeline(model_or_nlp):
            report._notes += notes_on_steps(model_or_nlp)
            undo.enter_context(watch_components(model_or_nlp, recorder))
        recorder.start()
        try:
            yield report, recorder
        finally:
            report.wall_time = recorder.stop()
