"""Greedy entity recognition as ONNX nodes.

Every token is scored at once as if no entity were open. A loop then follows the entities that
begin, one token an iteration, and jumps from each one's end to the next beginning. Preset entities
leave the model no choice, so they are skipped.
"""

import numpy

from ..parser.moves import IOB_BEGIN, IOB_INSIDE, Entity, Moves, allowed_entities, truth_table
from .builder import BOOL, INT64, OnnxBuilder
from .scoring import OnnxScorer

_IOB_OUTSIDE = 2
_FLAGS = "is_preset", "next_is_preset", "is_space", "is_last", "next_starts"


def add_entity_steps(op: OnnxBuilder, scorer: OnnxScorer, moves: Moves) -> None:
    """Reads "lengths", and adds the other inputs and the outputs."""
    iob, is_space, starts = (
        op.input(name, INT64, "tokens") for name in ("ent_iob", "is_space", "sent_start")
    )
    tokens = op.Shape(iob)
    positions = op.arange(tokens)
    is_preset = op.Or(op.Equal(iob, IOB_BEGIN), op.Equal(iob, IOB_INSIDE))
    situation = _situations(op, is_preset, is_space, starts, tokens)
    when_closed, when_open = _valid_classes(moves)

    ids = op.Pad(op.Unsqueeze(op.Add(positions, 1), [1]), [0, 0, 0, scorer.features - 1])
    best = scorer.best_moves(op, ids, op.Gather(scorer.biases(when_closed), situation))
    labels, begins = op.Gather(moves.labels, best), op.Gather(moves.kinds == Entity.BEGIN, best)

    # For each token, the first beginning after it, or the count of tokens if there is none.
    beginnings = op.Concat(op.Compress(positions, begins), tokens, axis=0)
    next_beginning = op.Gather(beginnings, op.CumSum(op.Cast(begins, to=INT64), 0))

    body = op.loop_body()
    first, latest = body.input("entity_first", INT64, 1), body.input("entity_latest", INT64, 1)
    here = body.Add(latest, 1)
    row = body.Add(
        body.Mul(body.Gather(labels, first), len(when_closed)), body.Gather(situation, here)
    )
    # A table for every label and situation would be large, and has few distinct rows.
    distinct, row_of = numpy.unique(
        when_open.reshape(-1, len(moves.kinds)), axis=0, return_inverse=True
    )
    biases = body.Gather(scorer.biases(distinct), body.Gather(row_of.ravel(), row))
    chosen = scorer.best_moves(body, _features(body, first, here, scorer.features), biases)
    stays_open, following = (
        body.Gather(moves.kinds == Entity.IN, chosen),
        body.Gather(next_beginning, here),
    )
    next_first = body.Where(stays_open, first, following)
    body.loop_output(body.Less(next_first, tokens), BOOL, 1)
    body.loop_output(next_first, INT64, 1)
    body.loop_output(body.Where(stays_open, here, following), INT64, 1)
    body.loop_output(body.Concat(here, first, axis=0), INT64, 2)

    start = op.Slice(beginnings, [0], [1])
    arguments = op.Squeeze(tokens), op.Less(start, tokens), start, start
    pairs = op.Reshape(op.add("Loop", arguments, 3, body=body.graph)[2], [-1, 2])
    inside, firsts = (op.Gather(pairs, column, axis=1) for column in range(2))
    first_of = op.ScatterElements(positions, inside, firsts)
    label = op.Gather(labels, first_of)
    found = op.Where(
        op.Less(first_of, positions),
        IOB_INSIDE,
        op.Where(op.Equal(label, 0), _IOB_OUTSIDE, IOB_BEGIN),
    )
    op.output("iob", op.Where(is_preset, iob, found), INT64, "tokens")
    op.output("label", label, INT64, "tokens")


def _situations(op: OnnxBuilder, is_preset: str, is_space: str, starts: str, tokens: str) -> str:
    """(tokens,): each token's row in the truth table of `_FLAGS`."""

    def of_next(flags: str) -> str:
        return op.Pad(flags, [-1, 1])

    def as_bit(flags: str) -> str:
        return op.Cast(flags, to=INT64)

    ends = op.CumSum("lengths", 0)
    marks = op.ScatterElements(op.full(op.Add(tokens, 1), 0), ends, op.full(op.Shape(ends), 1))
    preset = as_bit(is_preset)
    bits = [preset, of_next(preset), op.Min(is_space, 1), op.Slice(marks, [1], op.Add(tokens, 1))]
    bits.append(of_next(as_bit(op.Equal(starts, 1))))
    situation = bits[0]
    for bit_index, bit in enumerate(bits[1:], 1):
        situation = op.Add(situation, op.Mul(bit, 2**bit_index))
    return situation


def _valid_classes(moves: Moves) -> tuple[numpy.ndarray, numpy.ndarray]:
    """(situations, classes) with no entity open, and (labels, situations, classes) with one."""
    flags = truth_table(*_FLAGS)
    is_preset, next_is_preset = flags.pop("is_preset"), flags.pop("next_is_preset")
    when_closed, when_open = allowed_entities(
        iob=numpy.zeros(len(is_preset)),
        next_iob=numpy.where(next_is_preset & ~flags["is_last"], IOB_BEGIN, 0),
        has_label=numpy.zeros_like(is_preset),
        **flags,
    )
    closed = numpy.where(is_preset[:, None], moves.kinds == Entity.OUT, moves.valid(when_closed))
    has_label = numpy.arange(len(moves.label_names))[:, None, None] == moves.labels
    return closed, moves.valid(when_open) & has_label


def _features(op: OnnxBuilder, first: str, here: str, count: int) -> str:
    """The token, and then either the entity's first and latest tokens, or its first five."""
    if count == 3:
        return op.Add(op.Concat(here, first, here, axis=0), [[1, 1, 0]])
    opening = op.Add(first, numpy.arange(5))
    return op.Add(op.Concat(here, op.Where(op.Less(opening, here), opening, -1), axis=0), [[1]])
