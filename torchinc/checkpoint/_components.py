"""What spaCy's components learn outside their models, such as edit trees and late labels."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

from .._plumbing.warning import warn_caller
from ..model._collect import is_pipeline
from ..model._loading import back_up_node

_KEPT_ELSEWHERE = ["vocab", "model", "kb"]


class _Part(NamedTuple):
    """spaCy's `from_bytes` won't do for its own components: it appends to the edit trees, switches
    the garbage collector on, and loads knowledge bases, which training doesn't change."""

    is_in: Callable[[Any], bool]
    get: Callable[[Any], str | bytes]
    set: Callable[[Any, Any], None]


def _set_cfg(component: Any, saved: str) -> None:
    current, cfg = json.loads(json.dumps(component.cfg)), json.loads(saved)
    for key in current.keys() - cfg.keys():
        component.cfg.pop(key, None)
    # JSON has no tuples or integer keys, so only what has changed is replaced.
    component.cfg.update({k: v for k, v in cfg.items() if k not in current or v != current[k]})


def _get_trees(component: Any) -> str:
    return json.dumps([component.trees[at] for at in range(len(component.trees))])


def _saves_itself(component: Any) -> bool:
    """Whether the component has a `to_bytes` that isn't spaCy's."""
    owners = [cls for cls in type(component).__mro__ if "to_bytes" in vars(cls)]
    return bool(owners) and not owners[0].__module__.startswith("spacy.")


def _has(name: str, method: str) -> Callable[[Any], bool]:
    return lambda component: hasattr(getattr(component, name, None), method)


_PARTS = {
    "cfg": _Part(_has("cfg", "update"), lambda each: json.dumps(each.cfg), _set_cfg),
    "trees": _Part(
        _has("trees", "tree_to_str"),
        _get_trees,
        lambda each, saved: each.trees.from_json(json.loads(saved)),
    ),
    "moves": _Part(
        _has("moves", "initialize_actions"),
        lambda each: json.dumps(each.moves.labels, sort_keys=True),
        lambda each, saved: each.moves.initialize_actions(json.loads(saved)),
    ),
    "bytes": _Part(
        _saves_itself,
        lambda each: each.to_bytes(exclude=_KEPT_ELSEWHERE),
        lambda each, saved: each.from_bytes(saved, exclude=_KEPT_ELSEWHERE),
    ),
}


def _learners(model_or_nlp: Any) -> dict[str, Any]:
    components = model_or_nlp.components if is_pipeline(model_or_nlp) else []
    return {name: each for name, each in components if hasattr(each, "update")}


def _state(name: str, component: Any) -> dict[str, str | bytes]:
    state = {}
    for key, part in _PARTS.items():
        try:
            if part.is_in(component):
                state[key] = part.get(component)
        except MemoryError:
            raise
        except Exception as error:  # A component that saves only to disk still trains in spaCy.
            warn_caller(f"Checkpoints can't keep the {key} of '{name}': {error!r}")
    return state


def capture(model_or_nlp: Any) -> dict[str, Any]:
    return {
        "states": {name: _state(name, each) for name, each in _learners(model_or_nlp).items()},
        "strings": sorted(model_or_nlp.vocab.strings) if is_pipeline(model_or_nlp) else [],
    }


def restore(model_or_nlp: Any, saved: dict[str, Any], undo: ExitStack) -> None:
    """This comes before the weights, as a label that was added changes their shapes."""
    for name, component in _learners(model_or_nlp).items():
        before, after = _state(name, component), saved["states"].get(name, {})
        labels = list(getattr(component, "labels", ()))
        for key in filter(after.__contains__, before):
            if before[key] != after[key]:
                undo.callback(_PARTS[key].set, component, before[key])
                _PARTS[key].set(component, after[key])
        _check_labels(name, labels, component)
        if before.get("moves") != after.get("moves", before.get("moves")):
            _resize_parser(component, undo)


def restore_strings(model_or_nlp: Any, saved: dict[str, Any]) -> None:
    """This comes last, as it can't be undone."""
    for string in saved["strings"]:
        model_or_nlp.vocab.strings.add(string)


def _check_labels(name: str, before: list[Any], component: Any) -> None:
    """Only a parser or an entity recognizer adds labels as it trains."""
    after = list(getattr(component, "labels", ()))
    if before != after and not (_PARTS["moves"].is_in(component) and set(before) < set(after)):
        raise ValueError(f"'{name}' has labels {after} there, and {before} here")


def _resize_parser(parser: Any, undo: ExitStack) -> None:
    for node in parser.model.walk():
        back_up_node(node, undo)
        # Resizing adds to a set in place.
        node.attrs.update({k: set(v) for k, v in node.attrs.items() if isinstance(v, set)})
    parser.set_output(parser.moves.n_moves)
