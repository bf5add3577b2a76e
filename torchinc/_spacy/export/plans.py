"""Which components can be exported, and why the others can't."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from spacy import pipeline
from spacy.pipeline._parser_internals.arc_eager import ArcEager
from spacy.pipeline._parser_internals.ner import BiluoPushDown
from spacy.pipeline.textcat_multilabel import MultiLabel_TextCategorizer
from spacy.tokens import Doc
from spacy.vectors import Vectors

from ...export import ExportedModule, ExportError, to_torch
from ...layers import chain, noop
from ...model import Model
from ..parser import checks
from ..parser.arcs import can_always_move
from ..parser.moves import Moves, arc_moves, entity_moves
from . import spans, transformers
from .transformers import Transformer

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
    pipeline.SpanCategorizer: "spancat",
    pipeline.SpanFinder: "span_finder",
    pipeline.EntityLinker: "entity_linker",
}
ENCODERS = "encoder", "transformer"  # The kinds whose output is for other components.
_SYSTEMS = {"ner": (BiluoPushDown, (3, 6), entity_moves), "parser": (ArcEager, (8, 13), arc_moves)}
# What a parser's `cfg` may have. Each is for training, or for spaCy's code around the steps.
_STEPS_SETTINGS = {
    *("moves", "update_with_oracle_cut_size", "multitasks", "min_action_freq", "learn_tokens"),
    *("beam_width", "beam_density", "beam_update_prob", "incorrect_spans_key"),
}


class Plan(NamedTuple):
    """A component that can be exported.

    module: its model, less any transformer and any steps. A transformer's component has none.
    transformer: its own, if it has one.
    """

    name: str
    kind: str
    component: Any
    module: ExportedModule | None
    moves: Moves | None
    transformer: Transformer | None


def plans_for(nlp: Any) -> list[Plan]:
    """A plan for each neural component. Raises one error for all that can't be exported."""
    plans, problems = list[Plan](), {}
    for name, component in nlp.components:
        if hasattr(getattr(component, "model", None), "walk"):
            try:
                plans.append(_plan(nlp, name, plans))
            except ExportError as error:
                problems[name] = str(error)
    if problems:
        raise refusal(problems, plans)
    if not plans:
        raise ExportError("The pipeline has no neural component to export.")
    return plans


def refusal(problems: dict[str, str], others: list[Plan]) -> ExportError:
    """problems: the reason for each component. others: those that can be exported without them."""
    lines = ["These components can't be exported:"]
    lines += [f"  {name}: {reason}" for name, reason in problems.items()]
    if any(plan.kind not in ENCODERS for plan in others):
        lines.append(f"To leave them out, add: --exclude {' '.join(problems)}")
    return ExportError("\n".join(lines))


def sample(vocab: Any) -> list[Doc]:
    """Docs to trace with. Their sizes differ and are above one, so that none becomes a constant."""
    return [Doc(vocab, words=["a"] * length) for length in (9, 5, 3)]


def encoder_of(plan: Plan, earlier: list[Plan]) -> Plan | None:
    """The component that this one listens to. Raises if there should be one, and is none."""
    read = plan.module._inputs_from_docs() if plan.module else []
    sources = {each.source.operation.name for each in read}
    for kind, source in ("encoder", "tensor"), ("transformer", "piece_counts"):
        if source in sources and not (kind == "transformer" and plan.transformer):
            if not (found := _latest(kind, earlier)):
                raise ExportError("It listens to an encoder that isn't exported.")
            return found
    return None


def _latest(kind: str, plans: list[Plan]) -> Plan | None:
    return next((plan for plan in reversed(plans) if plan.kind == kind), None)


def _plan(nlp: Any, name: str, earlier: list[Plan]) -> Plan:
    component = nlp.get_pipe(name)
    if transformer := transformers.of_component(component):
        return Plan(name, "transformer", component, None, None, transformer)
    kind = next((kind for base, kind in _KINDS.items() if isinstance(component, base)), None)
    if kind is None or not type(component).__module__.startswith("spacy.pipeline."):
        raise ExportError(f"There is no export for a {type(component).__name__}.")
    if "model" not in (config := nlp.get_pipe_config(name)):
        raise ExportError(f"Its factory, '{config['factory']}', has no setting 'model'.")
    moves = _checked_moves(component, kind) if kind in _SYSTEMS else None
    model = component.model.layers[0] if moves else component.model
    if kind == "entity_linker" and spans.sentences_around(model) is None:
        raise ExportError("Its model doesn't have spaCy's span maker.")
    if any(node.name == "static_vectors" for node in model.walk()):
        _check_vectors(nlp.vocab.vectors)
    own, shared = transformers.within(model), _latest("transformer", earlier)
    read = own or (shared and shared.transformer)

    def stand_in_for(layer: Model) -> Model | None:
        return spans.stand_in_for(layer) or transformers.stand_in_for(layer, read)

    with _replacing(spans.on_docs(model) if kind == "spancat" else model, stand_in_for) as root:
        module = to_torch(root, sample(nlp.vocab)).cpu()
    plan = Plan(name, kind, component, module, moves, own)
    encoder_of(plan, earlier)
    return plan


def _checked_moves(component: Any, kind: str) -> Moves:
    system, features, _ = _SYSTEMS[kind]
    if unknown := sorted(component.cfg.keys() - _STEPS_SETTINGS):
        raise ExportError(f"The export doesn't know what its setting '{unknown[0]}' does.")
    if (width := component.cfg["beam_width"]) != 1:
        raise ExportError(f"It has beam_width = {width}, and only greedy steps are exported.")
    if type(component.moves) is not system:
        raise ExportError("Its setting 'moves' is a transition system of its own.")
    if reason := checks.why_unsupported(component.model, features, component.moves.n_moves):
        raise ExportError(f"{reason[0].upper()}{reason[1:]}.")
    moves = moves_of(component, kind)
    if len(moves.label_names) < 2:
        raise ExportError("It has no labels.")
    if kind == "parser" and not can_always_move(moves):
        raise ExportError("It lacks some kinds of move.")
    return moves


def moves_of(component: Any, kind: str) -> Moves:
    system = component.moves
    return _SYSTEMS[kind][2](tuple(map(system.get_class_name, range(system.n_moves))))


def _check_vectors(vectors: Any) -> None:
    if type(vectors) is not Vectors:
        raise ExportError(f"Its static vectors are a {type(vectors).__name__}, not spaCy's own.")
    if not vectors.data.size or vectors.data.dtype != "float32":
        raise ExportError("It has include_static_vectors, but there are no float32 vectors.")


@contextmanager
def _replacing(model: Model, stand_in_for: Callable[[Model], Model | None]) -> Iterator[Model]:
    """The model with stand-ins for some layers. A copy would have a transformer's weights too."""
    root, replaced = chain(model, noop()), []
    waiting = [root]
    try:
        for parent in waiting:
            for place, layer in enumerate(parent.layers):
                if (stand_in := stand_in_for(layer)) is None:
                    waiting.append(layer)
                else:
                    replaced.append((parent, place, layer))
                    parent.layers[place] = stand_in
        yield root.layers[0]
    finally:
        for parent, place, layer in replaced:
            parent.layers[place] = layer
