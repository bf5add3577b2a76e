"""Comparing an export with its original, one component at a time.

Each network's scores have to be the original's, up to rounding. The annotations have to be the
same too, unless that rounding is shown to have broken a near tie the other way.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any
from unittest.mock import patch

import numpy
import torch
from spacy.pipeline.spancat import ngram_suggester
from spacy.tokens import Doc, Span
from spacy.util import minibatch

from ..._arrays.bridge import to_numpy
from ..._arrays.host import CPU
from ...export import ExportError
from ...kernels import transitions
from ..parser import step_models
from .annotations import BY_ASSIGNMENT, Agreement, difference, excerpt
from .loader.pipeline import network_of
from .plans import ENCODERS, Plan

# How far a score may be off, as a share of the largest in its document, or of 1 if that is more.
TOLERANCE = 1e-4
_ROUNDING = 1e-6  # What the same products may differ by, when they are added up in another order.
_READING_OTHERS_SPANS = "entity_linker", "spancat"
_TEXTS_ALONE = 8  # A graph could be wrong for just one document, or for just one token.

Pair = tuple[Doc, Doc]  # The original's, and the export's.


class _Failure(ExportError):
    """A component has raised an error."""


class Comparison:
    """Raises ExportError, with the component and an example, unless the pipelines agree."""

    def __init__(self, original: Any, exported: Any, plans: list[Plan], texts: Sequence[str]):
        self._pipelines, self._plans = (original, exported), {plan.name: plan for plan in plans}
        self.agreement, self.ties = Agreement(), 0
        self.errors = dict.fromkeys(self._plans, 0.0)  # Each network's largest, in a score.
        self.scores = Counter[str]()  # How many were compared.
        self._complaint: str | None = None  # About the scores of the component at hand.
        self._worst = 0.0
        self._unusable: dict[str, str] = {}  # The original's error, by the text that it fails on.
        for prefix, names, counted in self._passes(original):
            assigned = (each for name in counted for each in original.get_pipe_meta(name).assigns)
            kinds = [BY_ASSIGNMENT[each] for each in assigned if each in BY_ASSIGNMENT]
            rows = {kind: prefix + kind for kind in kinds}
            for batch in minibatch(texts, original.batch_size):
                for pair in self._compare_usable(names, batch):
                    self.agreement.add(*pair, rows)
            counts = self.ties, self.scores.copy()  # These texts have been counted once.
            for text in texts[:_TEXTS_ALONE]:
                self._compare_usable(names, [text])
            self.ties, self.scores = counts
        if self._unusable.keys() >= {*texts}:
            raise ExportError(f"The original fails on all of the texts. {self._unusable[texts[0]]}")

    def _passes(self, nlp: Any) -> Iterator[tuple[str, list[str], list[str]]]:
        """A disabled component has a pass of its own, as another may set the same annotations."""
        yield "", nlp.pipe_names, nlp.pipe_names
        for place, name in enumerate(nlp.component_names):
            if name in self._plans and name in nlp.disabled:
                needed = [n for n, plan in self._plans.items() if plan.kind in ENCODERS]
                if self._plans[name].kind in _READING_OTHERS_SPANS:
                    needed += nlp.pipe_names
                before = [each for each in nlp.component_names[:place] if each in needed]
                yield f"{name}: ", [*before, name], [name]

    def _compare_usable(self, names: list[str], texts: Sequence[str]) -> list[Pair]:
        """A text that the original itself fails on says nothing about the export."""
        try:
            return self._compare(names, texts)
        except _Failure:
            usable = [text for text in texts if self._is_usable(names, text)]
            if len(usable) == len(texts):
                raise
        return self._compare(names, usable)

    def _is_usable(self, names: list[str], text: str) -> bool:
        docs = [self._pipelines[0].make_doc(text)]
        try:
            for name in names:
                docs = self._run(0, name, docs)
        except _Failure as failure:
            self._unusable[text] = f"In '{name}': {failure.__cause__!r}"
        return text not in self._unusable

    def _compare(self, names: list[str], texts: Sequence[str]) -> list[Pair]:
        """The annotated documents."""
        original, exported = self._pipelines
        alike = [(original.make_doc(text), exported.make_doc(text)) for text in texts]
        tied: list[Pair] = []  # These have gone different ways, so later scores may differ too.
        for name in names:
            tied = list(zip(*(self._run(side, name, [p[side] for p in tied]) for side in (0, 1))))
            self._complaint, self._worst = None, TOLERANCE
            pairs, is_tie = self._annotate(name, [p[0] for p in alike], [p[1] for p in alike])
            alike = []
            for place, pair in enumerate(pairs):
                if (example := difference(*pair)) is None:
                    alike.append(pair)
                elif self._complaint is None and is_tie(place):
                    tied.append(pair)
                    self.ties += 1
                else:
                    raise _disagreement(name, self._complaint, example)
            if self._complaint:
                raise _disagreement(name, self._complaint)
        return alike + tied

    def _run(self, side: int, name: str, docs: list[Doc]) -> list[Doc]:
        nlp, state = self._pipelines[side], random.getstate()
        others = [each for each in nlp.component_names if each != name]
        try:
            with patch.object(nlp, "_disabled", set()):
                return list(nlp.pipe(docs, disable=others))
        except Exception as error:
            owner = "export" if side else "original"
            raise _Failure(
                f"The {owner}'s '{name}' fails on the texts, so nothing was written. "
                f"{type(error).__name__}: {error}"
            ) from error
        finally:
            random.setstate(state)  # The entity linker breaks its ties at random.

    def _annotate(
        self, name: str, theirs: list[Doc], ours: list[Doc]
    ) -> tuple[list[Pair], Callable[[int], bool]]:
        """Run both components. Also gives whether a document had a near tie, by its place."""
        plan = self._plans.get(name)
        if plan is not None and plan.moves is not None:
            return self._take_steps(plan, theirs, ours)
        if plan is not None and plan.kind != "transformer":
            return self._score(plan, theirs, ours)
        pairs = list(zip(self._run(0, name, theirs), self._run(1, name, ours)))
        if plan is not None and plan.transformer:
            for expected, found in pairs:
                rows = plan.transformer.rows_of(expected._.trf_data)
                self._note(name, expected, rows, found._.trf_data["vectors"])
        return pairs, lambda place: False

    def _score(
        self, plan: Plan, theirs: list[Doc], ours: list[Doc]
    ) -> tuple[list[Pair], Callable[[int], bool]]:
        models = [nlp.get_pipe(plan.name).model for nlp in self._pipelines]
        untouched = [doc.copy() for doc in ours]
        with _recorded(models[0]) as expected, _recorded(models[1]) as found:
            for side, docs in enumerate((theirs, ours)):
                _score_some_spans(plan.kind, models[side], docs)
            tried = len(expected)
            pairs = list(zip(self._run(0, plan.name, theirs), self._run(1, plan.name, ours)))
        for (X, Y), (_, Y_found) in zip(expected, found):
            docs = X[0] if isinstance(X, tuple) else X
            for each in zip(docs, _by_document(X, Y), _by_document(X, Y_found)):
                self._note(plan.name, *each)
        replayed: list[Doc] = []

        def is_tie(place: int) -> bool:
            """It was, if the export gives the original's annotations from the original's scores."""
            if not replayed:
                answers = (Y for _, Y in expected[tried:])
                with _calling(models[1], lambda *_, **__: (next(answers), None)):
                    replayed.extend(self._run(1, plan.name, untouched))
            return difference(pairs[place][0], replayed[place]) is None

        return pairs, is_tie

    def _take_steps(
        self, plan: Plan, theirs: list[Doc], ours: list[Doc]
    ) -> tuple[list[Pair], Callable[[int], bool]]:
        """The original scores the states that the export goes through, in the export's batches."""
        component = self._pipelines[1].get_pipe(plan.name)
        network, parse = network_of(component.model), component.greedy_parse
        places, with_ties = {id(doc): place for place, doc in enumerate(ours)}, set[int]()

        def scored_and_parsed(docs: list[Doc], drop: float) -> Any:
            own = [places[id(doc)] for doc in docs]
            encoded = step_models.encode(plan.component.model, [theirs[i] for i in own]).to(CPU)
            ends = numpy.cumsum([0, *map(len, docs)])
            for part in network.parts(docs):
                [(states, found)] = network(docs, [part], ["states", "move_scores"])
                X = encoded.X[ends[part.start] : ends[part.stop]]
                expected = _move_scores(encoded._replace(X=X), states)
                is_valid = found != -numpy.inf
                is_valid[:, list(plan.component.model.attrs["unseen_classes"])] = False
                owners = numpy.searchsorted(ends[1:], ends[part.start] + states.max(1).clip(1))
                for index in numpy.unique(owners):
                    rows, doc = owners == index, theirs[own[index]]
                    valid = is_valid[rows]
                    error = self._note(plan.name, doc, expected[rows][valid], found[rows][valid])
                    if _has_near_tie(found[rows], error):
                        with_ties.add(own[index])
            return parse(docs, drop)

        with patch.object(component, "greedy_parse", scored_and_parsed):
            annotated = self._run(1, plan.name, ours)
        return list(zip(self._run(0, plan.name, theirs), annotated)), with_ties.__contains__

    def _note(self, name: str, doc: Doc, expected: Any, found: numpy.ndarray) -> float:
        """Compare one document's scores, and give the largest error."""
        expected = to_numpy(expected)
        if not expected.size and not found.size:
            return 0.0
        if expected.shape != found.shape:
            error = share = numpy.inf
            how = f"have the shape {found.shape} instead of {expected.shape}"
        else:
            error = float(abs(expected - found).max())
            share = numpy.nan_to_num(error / max(abs(expected).max(), 1), nan=numpy.inf)
            how = f"are off by up to {error:.2g}"
        self.scores[name] += expected.size
        self.errors[name] = max(self.errors[name], error)
        if share > self._worst:
            self._worst, self._complaint = share, f"Its scores for {excerpt(doc.text)} {how}."
        return error

    def report(self) -> Iterator[str]:
        rows = list(self.agreement.rows())
        for name, error in self.errors.items():
            found = f"off by at most {error:.1e}  of {self.scores[name]:,}"
            rows.append((f"{name}'s scores", found if self.scores[name] else "nothing to compare"))
        width = max(len(row) for row, _ in rows)
        yield "Agreement with the original:"
        yield from (f"  {row:<{width}}  {text}" for row, text in rows)
        for text, cause in list(self._unusable.items())[:1]:
            count = len(self._unusable)
            yield f"The original fails on {count:,} of the texts, as on {excerpt(text)}."
            yield f"  {cause}"
        if self.ties:
            yield f"Rounding broke a near tie the other way in {self.ties:,} of the texts."


def _disagreement(name: str, *examples: str | None) -> ExportError:
    lines = [f"The export of '{name}' disagrees with the original, so nothing was written."]
    return ExportError("\n  ".join([*lines, *filter(None, examples)]))


@contextmanager
def _calling(model: Any, forward: Callable) -> Iterator[None]:
    usual = model._func
    model.replace_callbacks(forward, init=model.init)
    try:
        yield
    finally:
        model.replace_callbacks(usual, init=model.init)


@contextmanager
def _recorded(model: Any) -> Iterator[list[tuple[Any, Any]]]:
    """Each call's input, and a copy of its output, which some components write to."""
    calls, usual = [], model._func

    def forward(layer: Any, X: Any, is_train: bool) -> Any:
        Y, backprop = usual(layer, X, is_train)
        calls.append((X, deepcopy(Y)))
        return Y, backprop

    with _calling(model, forward):
        yield calls


def _score_some_spans(kind: str, model: Any, docs: list[Doc]) -> None:
    """These components don't call their models for texts in which they find no span."""
    for doc in [doc for doc in docs if len(doc)][:_TEXTS_ALONE]:
        if kind == "spancat":
            model.predict(([doc], ngram_suggester([doc], [1, 3], ops=model.ops)))
        elif kind == "entity_linker":
            marked = doc.copy()
            marked.ents = [Span(marked, 0, 1, "any")]
            model.predict([marked])


def _by_document(X: Any, Y: Any) -> Sequence[Any]:
    if isinstance(Y, list):
        return Y
    if isinstance(X, tuple):
        counts = to_numpy(X[1].lengths).tolist()
    else:
        counts = list(map(len, X)) if len(Y) == sum(map(len, X)) else [1] * len(X)
    return numpy.split(to_numpy(Y), numpy.cumsum(counts)[:-1])


def _move_scores(encoded: Any, states: numpy.ndarray) -> numpy.ndarray:
    X, W, pad, b, *upper = encoded
    table, matrix = transitions.token_table(X), transitions.lower_matrix(W, pad)
    return transitions.score_states(table, torch.from_numpy(states), matrix, b.T, *upper)[2].numpy()


def _has_near_tie(scores: numpy.ndarray, error: float) -> bool:
    """Whether errors of this size could swap the two best moves of any state."""
    second, best = numpy.partition(scores, -2, axis=1)[:, -2:].T
    has_choice = second > -numpy.inf
    second, best = second[has_choice], best[has_choice]
    return bool((best - second <= 4 * error + _ROUNDING * abs(best)).any())
