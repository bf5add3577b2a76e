"""Timing the tokenizer and the components of a spaCy pipeline.

Functions and Cython classes take no new methods, so stand-ins take their places in the pipeline.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from typing import Any

from .. import _padding
from ..model import Model
from ._recorder import Recorder
from ._rows import Row

_TIMED_METHODS = "pipe", "update", "rehearse", "finish_update"
_END = object()


@contextmanager
def watch_components(nlp: Any, recorder: Recorder) -> Iterator[None]:
    targets = {}

    def stand_in(name: str, target: Any) -> Any:
        recorder.root._child(name, "component")  # `pipe` would call the last component first.
        proxy = _stand_in(target, _Timer(target, name, recorder))
        targets[id(proxy)] = proxy, target
        return proxy

    def original(proxy: Any) -> Any:
        return targets[id(proxy)][1] if id(proxy) in targets else proxy

    # In place and by identity, as the block may add, move, rename or replace components.
    try:
        nlp.tokenizer = stand_in("tokenizer", nlp.tokenizer)
        nlp._components[:] = [(name, stand_in(name, each)) for name, each in nlp._components]
        yield
    finally:
        nlp.tokenizer = original(nlp.tokenizer)
        nlp._components[:] = [(name, original(each)) for name, each in nlp._components]


def notes_on_steps(nlp: Any) -> list[str]:
    """Whose code takes the steps of each parser, and how each transformer's spans are batched."""
    notes = []
    for name, component in nlp.pipeline:
        if hasattr(component, "_reason_to_use_spacy_steps"):
            reason = component._reason_to_use_spacy_steps()
            whose = "torchinc's" if reason is None else f"spaCy's, as {reason}"
            notes.append(f"Steps of {name}: {whose}.")
        elif hasattr(component, "greedy_parse"):
            notes.append(f"Steps of {name}: spaCy's, as it is not of torchinc's class.")
        notes += _notes_on_spans(name, getattr(component, "model", None))
    return notes


def _notes_on_spans(name: str, model: Any) -> Iterator[str]:
    for node in model.walk() if isinstance(model, Model) else ():
        if plugin := _padding.plugin_of(node):
            reason = _padding.why_plugin_stays(plugin) or plugin.why_unknown(node)
            yield f"Spans of {name}: {_padding.described(reason)}."


class _Timer:
    """The methods of a component that count as its work."""

    def __init__(self, target: Any, name: str, recorder: Recorder) -> None:
        self._target, self._name, self._recorder = target, name, recorder

    def _row(self) -> Row:
        return self._recorder.running_row()._child(self._name, "component")

    def call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        func = getattr(self._target, method)
        if not self._recorder.is_recording:
            return func(*args, **kwargs)
        if method == "pipe":
            return self._pipe(*args, **kwargs)
        row = self._row()
        if method == "finish_update":
            row = row._child(f"{self._name} optimizer", "component")
        return self._recorder.call(row.forward, 1, func, *args, **kwargs)

    def _pipe(self, stream: Iterable[Any], /, *args: Any, **kwargs: Any) -> Iterator[Any]:
        cost, call = self._row().forward, self._recorder.call
        docs = iter(call(cost, 0, self._target.pipe, self._pulled(stream), *args, **kwargs))
        while (doc := call(cost, 0, next, docs, _END)) is not _END:
            cost.calls += 1
            yield doc

    def _pulled(self, stream: Iterable[Any]) -> Iterator[Any]:
        """Asking for the next document runs the components before this one, on their own time."""
        docs = iter(stream)
        while True:
            with self._recorder.paused():
                doc = next(docs, _END)
            if doc is _END:
                return
            yield doc


def _stand_in(target: Any, timer: _Timer) -> Any:
    def read(name: str, _: Any) -> Any:
        value = getattr(target, name)
        return partial(timer.call, name) if name in _TIMED_METHODS and callable(value) else value

    # On the class, where Python looks for special methods and for the members of a Protocol.
    public = [name for name in dir(target) if not name.startswith("_")]
    special = "__class__", "__len__", "__contains__", "__iter__", "__getitem__", "__repr__"
    names = [*public, *(name for name in special if hasattr(target, name))]
    members: dict[str, Any] = {name: property(partial(read, name)) for name in names}
    members.update(
        __call__=lambda _, *args, **kwargs: timer.call("__call__", *args, **kwargs),
        __getattr__=lambda _, name: getattr(target, name),
        __setattr__=lambda _, name, value: setattr(target, name, value),
        __eq__=lambda self, other: other is self or target == other,
        __hash__=lambda _: hash(target),
        __reduce_ex__=lambda _, protocol: (itemgetter(0), ([target],)),
    )
    return type(type(target).__name__, (), members)()
