"""Timing the nodes of a model."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from operator import itemgetter
from typing import Any

from ..model import Model
from ..model._observers import Observer
from ..model._outline import short_name
from ._recorder import Recorder


def watch_layers(
    nodes: Sequence[Model], recorder: Recorder, each_node: bool, undo: ExitStack
) -> None:
    for number, node in enumerate(nodes, 1):
        timed = _Timed(node._func, recorder, short_name(node), number, each_node)
        undo.callback(_unwrap, node, timed)
        node._func = timed


def _unwrap(node: Model, timed: "_Timed") -> None:
    # If the node has been wrapped again since, ours stays within that wrapper, and does nothing.
    if node._func is timed:
        node._func = timed.__wrapped__


class _Timed(Observer):
    def __init__(
        self, inner: Callable, recorder: Recorder, name: str, number: int, each_node: bool
    ) -> None:
        super().__init__(inner)
        self._recorder, self._each_node = recorder, each_node
        self._name, self._number = f"{name}#{number}", number

    def needs_each_call(self) -> bool:
        return self._each_node and self._recorder.is_recording

    def wants_stages(self) -> bool:
        # Otherwise a whole encoder would be one row, with no split between embedding and encoding.
        return self._recorder.is_recording

    def __call__(self, model: Model, X: Any, is_train: bool) -> tuple[Any, Callable]:
        return self._run(self._name, partial(self.__wrapped__, model), X, is_train)

    def around_block(self, block: Callable, layers: Sequence[Model]) -> Callable:
        nodes = [node for layer in layers for node in layer.walk()]
        weighted = Counter(short_name(node) for node in nodes if node.param_names)
        others = Counter(
            short_name(each) for each in nodes if not (each.param_names or each.layers)
        )
        counts = *weighted.most_common(), *others.most_common()
        parts = ", ".join(f"{count} {name}" for name, count in counts)
        return partial(self._run, f"fused#{self._number} ({parts})", block)

    def _run(self, name: str, forward: Callable, X: Any, is_train: bool) -> tuple[Any, Callable]:
        recorder = self._recorder
        if not recorder.is_recording:
            return forward(X, is_train=is_train)
        row = recorder.running_row()._child(name, "layer")
        Y, backprop = recorder.call(row.forward, 1, forward, X, is_train=is_train)
        return Y, partial(recorder.call, row.backprop, 1, backprop)

    def __reduce__(self) -> tuple[Any, ...]:
        """A model that is pickled while it is being profiled comes back without the wrapper."""
        return itemgetter(0), ([self.__wrapped__],)
