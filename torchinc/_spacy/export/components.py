"""One component as an ONNX model, with its description for callers."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import onnx
import torch
from spacy import attrs, pipeline
from spacy.pipeline._parser_internals.arc_eager import ArcEager
from spacy.pipeline._parser_internals.ner import BiluoPushDown
from spacy.pipeline.textcat_multilabel import MultiLabel_TextCategorizer

from ...export import ExportedModule, ExportError, to_torch
from ...export._module import Input
from ..parser import checks
from ..parser.arcs import can_always_move
from ..parser.moves import Moves, arc_moves, entity_moves
from .arcs import add_arc_steps
from .builder import INT64, OnnxBuilder
from .entities import add_entity_steps
from .scoring import OnnxScorer

OPSET = 18
# Subclasses come before their bases.
_KINDS = {
    pipeline.Tok2Vec: "encoder",
    pipeline.Morphologizer: "morphologizer",
    pipeline.SentenceRecognizer: "senter",
    pipeline.Tagger: "tagger",
    pipeline.EditTreeLemmatizer: "lemmatizer",
    MultiLabel_TextCategorizer: "textcat_multilabel",
    pipeline.TextCategorizer: "textcat",
    pipeline.EntityRecognizer: "ner",
    pipeline.DependencyParser: "parser",
}
_SYSTEMS = {"ner": (BiluoPushDown, (3, 6), entity_moves), "parser": (ArcEager, (8, 13), arc_moves)}
_MEANINGS = {
    "lengths": "Each document's number of tokens. The other arrays have their tokens end to end, "
    "and there has to be at least one token in all.",
    "features": "`Doc.to_array(attributes)`: each uint64 as the int64 with the same bits.",
    "characters": "`Doc.to_utf8_array(nr_char)`, for as many characters as there are columns.",
    "vectors": "Each token's static vector from language/vocab, or zeros for an unknown word.",
    "tensor": "The output `encoded` of the last encoder before this component.",
    "ent_iob": "3 where a preset entity begins or a token is blocked, 1 within one, or else 0.",
    "is_space": "1 for a token of whitespace, and 0 for others.",
    "sent_start": "1 where a sentence is known to start, -1 where none does, and 0 if unknown.",
    "encoded": "A vector for each token.",
    "scores": "A score for each of `labels`.",
    "best": "The place in `labels` of the highest score.",
    "iob": "3 where an entity begins, 1 within one, and 2 outside. Presets are handed back.",
    "label": "A place in `labels`. It is 0 for a sentence's root, outside entities and in presets.",
    "head": "The head's position minus the token's own, so 0 for a sentence's root. A label `a||b` "
    "stands for `a`, and a true head that is the nearest token labelled `b` below the given one.",
}


class Plan(NamedTuple):
    """A component that can be exported."""

    name: str
    kind: str
    component: Any
    module: ExportedModule
    moves: Moves | None


def is_neural(component: Any) -> bool:
    return hasattr(getattr(component, "model", None), "walk")


def plan(name: str, component: Any, sample: list[Any]) -> Plan:
    """Raises ExportError with the reason, if the component can't be exported."""
    kind = next((kind for base, kind in _KINDS.items() if isinstance(component, base)), None)
    if kind is None or not type(component).__module__.startswith("spacy.pipeline."):
        raise ExportError(f"There is no export for a {type(component).__name__}.")
    model, moves = component.model, None
    if kind in _SYSTEMS:
        system, features, _ = _SYSTEMS[kind]
        if component.cfg["beam_width"] != 1 or type(component.moves) is not system:
            raise ExportError("It uses a beam, or a transition system of its own.")
        if reason := checks.why_unsupported(model, features, component.moves.n_moves):
            raise ExportError(f"{reason[0].upper()}{reason[1:]}.")
        moves = moves_of(component, kind)
        if kind == "parser" and not can_always_move(moves):
            raise ExportError("It lacks some kinds of move.")
        model = model.layers[0]
    module = to_torch(model, sample).cpu()
    if any(isinstance(each, torch.nn.RNNBase) for each in module.modules()):
        raise ExportError(
            "It has one of torch's RNNs, which torch exports only for a fixed length."
        )
    return Plan(name, kind, component, module, moves)


def moves_of(component: Any, kind: str) -> Moves:
    system = component.moves
    return _SYSTEMS[kind][2](tuple(map(system.get_class_name, range(system.n_moves))))


def add_steps(op: OnnxBuilder, vectors: str, kind: str, model: Any, moves: Moves) -> None:
    add = add_entity_steps if kind == "ner" else add_arc_steps
    add(op, OnnxScorer(op, vectors, model), moves)


def to_onnx(plan: Plan, sample: list[Any]) -> tuple[bytes, dict[str, Any]]:
    """The file's content, and its entry in pipeline.json."""
    inputs = plan.module._inputs_from_docs()
    is_textcat = plan.kind.startswith("textcat")
    output = "encoded" if plan.kind in ("encoder", *_SYSTEMS) else "scores"
    axes = tuple({0: "documents" if each.name == "lengths" else "tokens"} for each in inputs)
    with _without_warnings():
        program: Any = torch.onnx.export(
            plan.module,
            plan.module.inputs_for(sample),
            input_names=[each.name for each in inputs],
            output_names=[output],
            dynamic_shapes=(axes,),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    model = program.model_proto
    graph, op = model.graph, OnnxBuilder(model.graph)
    _drop_metadata(graph)
    graph.output[0].type.tensor_type.shape.dim[0].dim_param = (
        "documents" if is_textcat else "tokens"
    )
    if plan.moves is not None:
        del graph.output[:]
        add_steps(op, output, plan.kind, plan.component.model, plan.moves)
    elif output == "scores" and not is_textcat:
        op.output("best", op.ArgMax(output, axis=1, keepdims=0), INT64, "tokens")
    onnx.checker.check_model(model)
    details = {each.name: _details(each) for each in inputs}
    return model.SerializeToString(), {
        "kind": plan.kind,
        "inputs": [_describe(v, details.get(v.name, {"source": v.name})) for v in graph.input],
        "outputs": [_describe(each, {}) for each in graph.output],
        "labels": _labels(plan),
    }


@contextmanager
def _without_warnings() -> Iterator[None]:
    """The exporter warns of its own internals, which users can do nothing about."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


def _drop_metadata(graph: onnx.GraphProto) -> None:
    """The exporter's metadata has stack traces, with the paths of the exporting machine."""
    for part in graph, *graph.node, *graph.input, *graph.output, *graph.value_info:
        del part.metadata_props[:]
    for tensor in graph.initializer:
        del tensor.metadata_props[:]


def _details(given: Input) -> dict[str, Any]:
    details: dict[str, Any] = {"source": given.source.operation.name}
    if columns := given.source.options.get("columns"):
        details["attributes"] = [
            attrs.NAMES[c] if isinstance(c, int) else c.upper() for c in columns
        ]
    return details


def _describe(value: onnx.ValueInfoProto, details: dict[str, Any]) -> dict[str, Any]:
    tensor = value.type.tensor_type
    return {
        "name": value.name,
        "dtype": onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name,
        "shape": [each.dim_param or each.dim_value for each in tensor.shape.dim],
        **details,
        "meaning": _MEANINGS[details.get("source", value.name)],
    }


def _labels(plan: Plan) -> list[Any]:
    component = plan.component
    if plan.moves is not None:
        return list(plan.moves.label_names)
    if plan.kind == "lemmatizer":
        return [component.trees.tree_to_str(tree) for tree in component.labels]
    return list(getattr(component, "labels", ()))
