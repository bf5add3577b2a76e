"""Greedy entity recognition as ONNX nodes.

Every token is scored at once as if no entity were open. A loop then follows the entities that
begin, one token an iteration, and jumps from each one's end to the next beginning.

Presets that contradict each other can leave no valid move, and spaCy then gives up on the document.
The loop goes on regardless, and whatever it finds from there to the document's end is dropped.
"""

from typing import NamedTuple

import numpy

from ..parser.moves import IOB_BEGIN, IOB_INSIDE, Entity, Moves, allowed_entities
from .builder import BOOL, FLOAT, INT64, OnnxBuilder
from .scoring import OnnxScorer

_IOB_OUTSIDE, _IOB_CODES = 2, 4
# What decides a token's valid moves, with the number of values of each. Together: its "situation".
_FACTS = {"iob": 4, "next_iob": 4, "has_label": 2, "is_space": 2, "is_last": 2, "next_starts": 2}


class _Rules(NamedTuple):
    """Each has a row for each situation."""

    closed: numpy.ndarray  # (situations, classes): the valid ones with no entity open.
    open: numpy.ndarray  # (labels, situations, classes): those with an entity of each label open.
    is_stuck: numpy.ndarray  # (2, situations): whether none is valid, when closed and when open.
    needs_own_label: numpy.ndarray  # Whether the open entity has to have the token's preset label.
    is_preset: numpy.ndarray


def add_entity_steps(op: OnnxBuilder, scorer: OnnxScorer, moves: Moves) -> None:
    """Reads "lengths", and adds the other inputs and the outputs."""
    presets, is_space, starts = (
        op.input(name, INT64, "tokens") for name in ("ent_iob", "is_space", "sent_start")
    )
    iob, preset_label = op.Mod(presets, _IOB_CODES), op.Sub(op.Div(presets, _IOB_CODES), 1)
    tokens, rules = op.Shape(presets), _rules(moves)
    positions, ends = op.arange(tokens), op.CumSum("lengths", 0)
    marks = op.ScatterElements(op.full(op.Add(tokens, 1), 0), ends, op.full(op.Shape(ends), 1))
    is_last = op.Slice(marks, [1], [2**62])
    facts = {
        "iob": iob,
        "next_iob": op.Pad(iob, [-1, 1]),
        "has_label": op.Min(op.Abs(preset_label), 1),
        "is_space": op.Min(is_space, 1),
        "is_last": is_last,
        "next_starts": op.Pad(op.Max(starts, 0), [-1, 1]),
    }
    table = op.Reshape(op.Concat(*facts.values(), axis=0), [len(facts), -1])
    situation = op.MatMul(numpy.cumprod([1, *_FACTS.values()])[:-1], table)

    ids = op.Pad(op.Unsqueeze(op.Add(positions, 1), [1]), [0, 0, 0, scorer.features - 1])
    best, scores = scorer.best_moves(op, ids, _biases(op, scorer, rules.closed, situation))
    labels, begins = op.Gather(moves.labels, best), op.Gather(moves.kinds == Entity.BEGIN, best)
    first_of, open_ids, open_scores = _follow(op, scorer, moves, rules, situation, labels, begins)

    is_inside, is_preset = op.Less(first_of, positions), op.Gather(rules.is_preset, situation)
    in_preset = op.Gather(op.Equal(iob, IOB_BEGIN), first_of)
    label = op.Where(in_preset, op.Gather(preset_label, first_of), op.Gather(labels, first_of))
    row = op.Where(is_inside, op.Add(situation, len(rules.closed)), situation)
    is_stuck = op.Or(
        op.Gather(rules.is_stuck.ravel(), row),
        op.And(op.Gather(rules.needs_own_label, situation), op.Not(op.Equal(label, preset_label))),
    )
    document = op.CumSum(is_last, 0, exclusive=1)
    never = op.Expand(tokens, tokens)
    stops = op.ScatterElements(
        never, document, op.Where(is_stuck, positions, never), reduction="min"
    )
    last_of = op.Gather(
        op.ScatterElements(positions, first_of, positions, reduction="max"), first_of
    )
    label = op.Where(op.Less(last_of, op.Gather(stops, document)), label, 0)

    is_outside = op.Equal(label, 0)
    found = op.Where(is_outside, _IOB_OUTSIDE, op.Where(is_inside, IOB_INSIDE, IOB_BEGIN))
    op.output("iob", op.Where(is_preset, iob, found), INT64, "tokens")
    op.output("label", op.Where(in_preset, 0, label), INT64, "tokens")
    columns = op.Reshape(op.Concat(positions, op.Add(last_of, 1), label, axis=0), [3, -1])
    is_first = op.Not(op.Or(is_outside, is_inside))
    op.output(
        "entities", op.Compress(op.Transpose(columns), is_first, axis=0), INT64, "entities", 3
    )
    op.output("states", op.Concat(ids, open_ids, axis=0), INT64, "steps", scorer.features)
    all_scores = op.Concat(scores, open_scores, axis=0)
    op.output("move_scores", all_scores, FLOAT, "steps", len(moves.kinds))


def _follow(
    op: OnnxBuilder,
    scorer: OnnxScorer,
    moves: Moves,
    rules: _Rules,
    situation: str,
    labels: str,
    begins: str,
) -> tuple[str, str, str]:
    """The first token of each token's entity, or else itself; and each step's ids and scores."""
    tokens = op.Shape(situation)
    positions = op.arange(tokens)
    # For each token, the first beginning after it, or the count of tokens if there is none.
    beginnings = op.Concat(op.Compress(positions, begins), tokens, axis=0)
    next_beginning = op.Gather(beginnings, op.CumSum(op.Cast(begins, to=INT64), 0))

    body = op.loop_body()
    first, latest = body.input("entity_first", INT64, 1), body.input("entity_latest", INT64, 1)
    here = body.Add(latest, 1)
    row = body.Add(
        body.Mul(body.Gather(labels, first), len(rules.closed)), body.Gather(situation, here)
    )
    ids = _features(body, first, here, scorer.features)
    biases = _biases(body, scorer, rules.open.reshape(-1, len(moves.kinds)), row)
    chosen, scores = scorer.best_moves(body, ids, biases)
    stays_open = body.Gather(moves.kinds == Entity.IN, chosen)
    following = body.Gather(next_beginning, here)
    next_first = body.Where(stays_open, first, following)
    body.loop_output(body.Less(next_first, tokens), BOOL, 1)
    body.loop_output(next_first, INT64, 1)
    body.loop_output(body.Where(stays_open, here, following), INT64, 1)
    body.loop_output(body.Concat(here, first, axis=0), INT64, 2)
    body.loop_output(ids, INT64, 1, scorer.features)
    body.loop_output(scores, FLOAT, 1, len(moves.kinds))

    start = op.Slice(beginnings, [0], [1])
    arguments = op.Squeeze(tokens), op.Less(start, tokens), start, start
    *_, pairs, all_ids, all_scores = op.add("Loop", arguments, 5, body=body.graph)
    inside, firsts = (op.Gather(op.Reshape(pairs, [-1, 2]), column, axis=1) for column in range(2))
    return (
        op.ScatterElements(positions, inside, firsts),
        op.Reshape(all_ids, [-1, scorer.features]),
        op.Reshape(all_scores, [-1, len(moves.kinds)]),
    )


def _biases(op: OnnxBuilder, scorer: OnnxScorer, valid: numpy.ndarray, rows: str) -> str:
    """Those for some rows of `valid`, which is large, but has few distinct ones."""
    distinct, row_of = numpy.unique(valid, axis=0, return_inverse=True)
    return op.Gather(scorer.biases(distinct), op.Gather(row_of.ravel(), rows))


def _rules(moves: Moves) -> _Rules:
    """At a preset, a move's label makes no difference: the preset's is used instead."""
    columns = numpy.indices(list(_FACTS.values())[::-1]).reshape(len(_FACTS), -1)[::-1]
    facts = {name: c if _FACTS[name] > 2 else c == 1 for name, c in zip(_FACTS, columns)}
    facts["next_iob"] = numpy.where(facts["is_last"], 0, facts["next_iob"])
    closed, when_open = allowed_entities(**facts)
    is_inside, goes_on = facts["iob"] == IOB_INSIDE, facts["next_iob"] == IOB_INSIDE
    is_preset = is_inside | (facts["iob"] == IOB_BEGIN)
    is_blocked = (facts["iob"] == IOB_BEGIN) & ~facts["has_label"]
    for kind in Entity.BEGIN, Entity.UNIT:
        closed[kind] &= ~is_blocked
    for kind in Entity.IN, Entity.LAST:
        when_open[kind] &= ~is_inside | facts["has_label"]
    valid = numpy.stack([moves.valid(closed), moves.valid(when_open)])
    is_stuck = numpy.logical_not(valid.any(axis=2))
    # Where spaCy stops, the loop gets a move that leaves no entity open.
    valid[0, is_stuck[0]] = moves.kinds == Entity.OUT
    valid[1, is_stuck[1]] = moves.kinds == Entity.LAST
    has_label = numpy.arange(len(moves.label_names))[:, None, None] == moves.labels
    return _Rules(valid[0], valid[1] & has_label, is_stuck, is_inside & goes_on, is_preset)


def _features(op: OnnxBuilder, first: str, here: str, count: int) -> str:
    """The token, and then either the entity's first and latest tokens, or its first five."""
    if count == 3:
        return op.Add(op.Concat(here, first, here, axis=0), [[1, 1, 0]])
    opening = op.Add(first, numpy.arange(5))
    return op.Add(op.Concat(here, op.Where(op.Less(opening, here), opening, -1), axis=0), [[1]])
