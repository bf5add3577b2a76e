"""One component's model as a folder of ONNX files, with their description."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from onnxscript import ir
from spacy import attrs

from ...export import ExportedModule
from ...export._module import Input
from ..parser.moves import Moves
from . import onnx_files, spans
from .arcs import add_arc_steps
from .builder import INT64, OnnxBuilder
from .entities import add_entity_steps
from .loader.pipeline import DESCRIPTION, GRAPH
from .plans import Plan, sample
from .scoring import OnnxScorer

# Where documents are independent, the loader takes about this many tokens in one call. A network's
# activations then stay in the cache, and a transformer finds enough spans of equal length.
_TOKENS_AT_ONCE, _TOKENS_FOR_A_TRANSFORMER = 1024, 8192
_KINDS_WITH_BEST = "tagger", "morphologizer", "senter", "lemmatizer"
# The first axis of each input, and of each kind's output, where that isn't "tokens".
_AXES = {
    **dict.fromkeys(("lengths", "span_counts", "textcat", "textcat_multilabel"), "documents"),
    **dict.fromkeys(("span_starts", "span_lengths", "spancat", "entity_linker"), "spans"),
    **dict.fromkeys(("pieces", "piece_layers"), "pieces"),
}
_POOLING_WITHOUT_ZERO = "reduce_max", "reduce_first", "reduce_last"
_ATTRIBUTE_NAMES = {number: name for name, number in attrs.IDS.items()}
_MEANINGS = {
    "lengths": "Each document's number of tokens. The other arrays have their tokens end to end, "
    "and there has to be at least one token in all.",
    "features": "`Doc.to_array(attributes)`: each uint64 as the int64 with the same bits.",
    "characters": "`Doc.to_utf8_array(nr_char)`, for as many characters as there are columns.",
    "vectors": "Each token's static vector from vocab/, or zeros for an unknown word.",
    "tensor": "The output `encoded` of the last encoder before this component.",
    "pieces": "The last layer of `pieces`, from the `transformer` of this component, or else of "
    "the last one before it.",
    "piece_layers": "`pieces` from the `transformer`, with each piece's layers side by side.",
    "piece_counts": "Each token's number of pieces. With `allows_no_pieces`, a document that has "
    "none at all gets one of zeros for each token.",
    "span_counts": "Each document's number of spans. There has to be at least one in all.",
    "span_starts": "Each span's first token, within its document. The entity linker's spans are "
    "each entity's sentence, and `sentences_around` more on either side.",
    "span_lengths": "Each span's number of tokens.",
    "ent_iob": "3 where a preset entity begins or a token is blocked, 1 within one, or else 0. "
    "Presets that may contradict each other also need their labels: add 4 * (1 + the label's "
    "place in `labels`), where 0 is the place of no label, and others go on beyond the list.",
    "is_space": "1 for a token of whitespace, and 0 for others.",
    "sent_start": "1 where a sentence is known to start, -1 where none does, and 0 if unknown.",
    "encoded": "A vector for each row.",
    "scores": "A score for each of `labels`.",
    "best": "The place in `labels` of the highest score.",
    "iob": "3 where an entity begins, 1 within one, and 2 outside. Presets are handed back.",
    "label": "A place in `labels`. It is 0 for a sentence's root, outside entities and in presets.",
    "entities": "Each entity's first token, the token after its last, and its place in `labels`. "
    "Presets are among them, with the place that they came with, or else -1.",
    "head": "The head's position minus the token's own, so 0 for a sentence's root. A label `a||b` "
    "stands for `a`, and a true head that is the nearest token labelled `b` below the given one.",
    "states": "The tokens that each state was scored from, numbered from 1, with 0 for none.",
    "move_scores": "Each state's score for each move, or minus infinity for one that is invalid.",
}


class Traced(NamedTuple):
    """A plan's ONNX graphs, each of which it may lack."""

    network: ir.Model | None
    encoder: ir.Model | None


def trace(plan: Plan) -> Traced:
    """Raises ExportError if torch can't."""
    network = None
    if plan.module is not None:
        inputs = plan.module._inputs_from_docs()
        is_encoded = plan.moves is not None or plan.kind in ("encoder", "entity_linker")
        names = [*(each.name for each in inputs), "encoded" if is_encoded else "scores"]
        shapes = (tuple({0: _axis(each.source.operation.name)} for each in inputs),)
        tensors = plan.module.inputs_for(sample(plan.component.vocab))
        network = onnx_files.trace(plan.module, tensors, shapes, names)
    return Traced(network, plan.transformer.trace() if plan.transformer else None)


def write(plan: Plan, traced: Traced, folder: Path) -> dict[str, Any]:
    """Fill the model's new folder, and give the description that it has."""
    folder.mkdir(parents=True)
    description: dict[str, Any] = {"kind": plan.kind}
    if plan.transformer:
        description["transformer"] = plan.transformer.write(traced.encoder, folder)
        description["width"] = plan.transformer.width
    if plan.module is not None:
        description |= _write_network(plan, plan.module, traced.network, folder)
    is_divisible = plan.module is None or plan.module._keeps_docs_apart()
    limit = _TOKENS_FOR_A_TRANSFORMER if plan.transformer else _TOKENS_AT_ONCE
    description["tokens_at_once"] = limit if is_divisible else None
    description["files"] = sorted(path.name for path in folder.iterdir())
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=1), "utf8")
    return description


def _write_network(
    plan: Plan, module: ExportedModule, traced: ir.Model | None, folder: Path
) -> dict[str, Any]:
    with onnx_files.written(folder / GRAPH, traced) as op:
        (output,) = op.graph.output
        onnx_files.name_axes(output, _axis(plan.kind))
        name, width = output.name, output.type.tensor_type.shape.dim[1].dim_value
        if plan.moves is not None:
            del op.graph.output[:]
            add_steps(op, name, plan.kind, plan.component.model, plan.moves)
        elif plan.kind in _KINDS_WITH_BEST:
            op.output("best", op.ArgMax(name, axis=1, keepdims=0), INT64, "tokens")
    details = {each.name: _details(each, module) for each in module._inputs_from_docs()}
    description = {
        "file": GRAPH,
        **onnx_files.signature(op.graph, _MEANINGS, details),
        "labels": _labels(plan),
        "width": width,
        "gives_list": plan.kind in ("encoder", *_KINDS_WITH_BEST),
    }
    if plan.kind == "entity_linker":
        description["sentences_around"] = spans.sentences_around(plan.component.model)
    return description


def add_steps(op: OnnxBuilder, vectors: str, kind: str, model: Any, moves: Moves) -> None:
    add = add_entity_steps if kind == "ner" else add_arc_steps
    add(op, OnnxScorer(op, vectors, model), moves)


def _axis(name: str) -> str:
    return _AXES.get(name, "tokens")


def _details(given: Input, module: ExportedModule) -> dict[str, Any]:
    options = given.source.options
    details: dict[str, Any] = {"source": given.source.operation.name}
    if columns := options.get("columns"):
        details["columns"] = list(columns)
        details["attributes"] = [
            each.upper() if isinstance(each, str) else _ATTRIBUTE_NAMES.get(each, each)
            for each in columns
        ]
    if "allows_no_pieces" in options:
        details["allows_no_pieces"] = options["allows_no_pieces"]
    # The layer raises an error for an empty sequence, where its graph would read another's row.
    for name in filter(_POOLING_WITHOUT_ZERO.__contains__, module._operations_on(given.value)):
        details["refuses_zero"] = f"{name} has nothing to pool where `{given.name}` is 0"
    return details


def _labels(plan: Plan) -> list[Any]:
    component = plan.component
    if plan.moves is not None:
        return list(plan.moves.label_names)
    if plan.kind == "lemmatizer":
        return [component.trees.tree_to_str(tree) for tree in component.labels]
    if plan.kind == "span_finder":
        return ["start", "end"]
    has_negative = getattr(component, "add_negative_label", False)
    return [*getattr(component, "labels", ()), *[None] * has_negative]
