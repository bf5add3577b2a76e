"""Greedy arc-eager parsing as an ONNX loop: one move an iteration, one document after another.

A loop's state is copied in each iteration, so it has to be small. It is a list of records, one for
each token: the stack from its bottom, and then the buffer as far as it has been read. A move sees
only five of them, the three on top of the stack and the two in front of the buffer. Their flags
form the "situation", an index into tables of the valid classes and of each class's action. An
action rearranges the fields of those five records.
"""

from enum import IntEnum

import numpy

from ..parser.moves import Arc, Moves, allowed_arcs, truth_table
from .builder import BOOL, FLOAT, INT64, OnnxBuilder
from .scoring import OnnxScorer

_RECORDS = "third", "second", "top", "front", "next", "unread"  # The last is next to be read.
_FIELDS = (
    "id",  # The token's number from 1, or 0 in the two records that end each document.
    "successor",  # The index of the record that is read after it.
    "exists",
    "starts",  # A sentence is known to start here.
    "cannot_start",
    "is_settled",  # Either of the two above is set.
    "is_unfinished",  # Not yet beyond the last document.
    "follows",  # The record before it is the token before it.
    "is_newest",  # No later record has been read.
    "has_head",
    "was_unshifted",
    *("left", "left2", "right", "right2"),  # Its latest two children on either side.
    "third_right_of_head",  # Its head's third latest right child, for when a left arc moves it.
)
_SIZE = len(_FIELDS)
_ZERO, _ONE = len(_RECORDS) * _SIZE, len(_RECORDS) * _SIZE + 1  # Constants follow the records.
_FLAGS = [
    "top.exists",
    "second.exists",
    "front.exists",
    "next.exists",
    "front.starts",
    "front.cannot_start",
    "front.was_unshifted",
    "front.follows",
    "next.follows",
    "next.is_settled",
    "top.has_head",
    "next.is_newest",
]
_COMMON_FEATURES = "front.id next.id top.id second.id third.id "
_FEATURES = {
    8: _COMMON_FEATURES + "front.left top.left top.right",
    13: _COMMON_FEATURES
    + "top.left top.right front.left top.right2 "
    + "second.left second.left2 second.right second.right2",
}
_MAX_MOVES_PER_TOKEN = 16  # More than any parse takes. Only NaN scores could reach it.


class _Action(IntEnum):
    SHIFT = 0
    RIGHT = 1
    BREAK = 2
    POP = 3
    UNSHIFT = 4
    LEFT = 5
    LEFT_FROM_HEAD = 6
    SKIP = 7  # Over the end of a document.


def _index(name: str) -> int:
    record, field = name.split(".")
    return _RECORDS.index(record) * _SIZE + _FIELDS.index(field)


def add_arc_steps(op: OnnxBuilder, scorer: OnnxScorer, moves: Moves) -> None:
    """Reads "lengths", and adds the other input and the outputs."""
    starts = op.input("sent_start", INT64, "tokens")
    tokens, records = op.Shape(starts), _records(op, starts)
    flags = truth_table(*_FLAGS)
    valid, actions = _valid_classes(flags, moves), _actions(flags, moves)
    distinct, situation_of = numpy.unique(
        numpy.hstack((valid, actions)), axis=0, return_inverse=True
    )
    valid, actions = numpy.hsplit(distinct, 2)
    sources, sizes, shifts = zip(*(_effect(a, reads) for reads in (False, True) for a in _Action))

    body = op.loop_body()
    state, low = body.input("records", INT64, "fields"), body.input("third_index", INT64, 1)
    high = body.Add(low, 5 * _SIZE)
    visible = body.Slice(state, low, high)
    code = body.MatMul(
        body.Gather(visible, list(map(_index, _FLAGS))), 2 ** numpy.arange(len(_FLAGS))[:, None]
    )
    situation = body.Gather(situation_of.ravel(), code)
    ids = body.Gather(visible, [list(map(_index, _FEATURES[scorer.features].split()))])
    biases = body.Gather(scorer.biases(valid != 0), situation)
    chosen, scores = scorer.best_moves(body, ids, biases)
    action = body.Gather(actions.ravel(), body.Add(body.Mul(situation, valid.shape[1]), chosen))
    unread = body.Gather(records, body.Gather(visible, _index("next.successor")))
    edited = body.Gather(
        body.Concat(visible, unread, [0, 1], axis=0), body.Gather(sources, body.Squeeze(action))
    )
    parts = [
        body.Slice(state, [0], low),
        body.Slice(edited, [0], body.Gather(sizes, action)),
        body.Slice(state, high, [2**62]),
    ]
    body.loop_output(
        body.Cast(body.Gather(visible, [_index("front.is_unfinished")]), to=BOOL), BOOL, 1
    )
    body.loop_output(body.Concat(*parts, axis=0), INT64, "next_fields")
    body.loop_output(body.Add(low, body.Gather(shifts, action)), INT64, 1)
    body.loop_output(ids, INT64, 1, scorer.features)
    body.loop_output(scores, FLOAT, 1, len(moves.kinds))

    # Three empty records lie below the stack.
    first = op.Concat(
        numpy.zeros(3 * _SIZE, int), op.Reshape(op.Slice(records, [0], [2]), [-1]), axis=0
    )
    max_iterations = op.Mul(op.Squeeze(op.Shape(records, end=1)), _MAX_MOVES_PER_TOKEN)
    steps = op.add("Loop", (max_iterations, [True], first, [0]), 4, body=body.graph)[2:]
    all_ids, all_scores = (op.Squeeze(each, [1]) for each in steps)
    _add_outputs(op, all_ids, op.ArgMax(all_scores, axis=1, keepdims=0), tokens, moves)
    op.output("states", all_ids, INT64, "steps", scorer.features)
    op.output("move_scores", all_scores, FLOAT, "steps", len(moves.kinds))


def _records(op: OnnxBuilder, starts: str) -> str:
    """(records, fields), in the order of reading. Two empty ones lie before each document."""
    tokens, documents = op.Shape(starts), op.Shape("lengths")
    ends = op.CumSum("lengths", 0)
    marks = op.ScatterElements(
        op.full(op.Add(tokens, 1), 0), ends, op.full(documents, 2), reduction="add"
    )
    indices = op.Add(op.arange(tokens, 2), op.CumSum(op.Slice(marks, [0], tokens), 0))
    used = op.Add(op.Add(tokens, op.Mul(documents, 2)), 1)
    total = op.Add(used, 4)  # The last iterations read ahead.

    def scatter(values: str) -> str:
        return op.ScatterElements(op.full(total, 0), indices, op.Cast(values, to=INT64))

    ids, numbers = scatter(op.arange(tokens, 1)), op.arange(total)
    yes, no = scatter(op.Equal(starts, 1)), scatter(op.Equal(starts, -1))
    fields = dict.fromkeys(_FIELDS, op.full(total, 0)) | {
        "id": ids,
        "successor": op.Add(numbers, 1),
        "exists": op.Min(ids, 1),
        "starts": yes,
        "cannot_start": no,
        "is_settled": op.Add(yes, no),
        "is_unfinished": op.Cast(op.Less(numbers, used), to=INT64),
        "follows": op.Min(ids, 1),
        "is_newest": op.Min(numbers, 1),
    }
    return op.Transpose(op.Reshape(op.Concat(*fields.values(), axis=0), [_SIZE, -1]))


def _valid_classes(flags: dict[str, numpy.ndarray], moves: Moves) -> numpy.ndarray:
    allowed = allowed_arcs(
        has_top=flags["top.exists"],
        has_second=flags["second.exists"],
        has_front=flags["front.exists"],
        has_next=flags["next.exists"] & flags["front.exists"],
        front_starts=flags["front.starts"],
        front_cannot_start=flags["front.cannot_start"],
        front_was_unshifted=flags["front.was_unshifted"],
        front_follows_top=flags["front.follows"],
        next_may_start=flags["front.exists"] & flags["next.follows"] & ~flags["next.is_settled"],
    )
    return moves.valid(allowed)


def _actions(flags: dict[str, numpy.ndarray], moves: Moves) -> numpy.ndarray:
    """(situations, classes): each class's action, plus `len(_Action)` if it may read a record."""
    has_head = flags["top.has_head"]
    # A token with no head goes back to the buffer, unless it is the root of its sentence.
    reduce = numpy.where(~has_head & flags["second.exists"], _Action.UNSHIFT, _Action.POP)
    left = numpy.where(has_head, _Action.LEFT_FROM_HEAD, _Action.LEFT)
    shift = numpy.where(flags["front.exists"], _Action.SHIFT, _Action.SKIP)
    by_kind = {Arc.SHIFT: shift, Arc.REDUCE: reduce, Arc.BREAK: _Action.BREAK}
    by_kind |= {Arc.LEFT: left, Arc.LEFT_SUBTOK: left}
    by_kind |= {Arc.RIGHT: _Action.RIGHT, Arc.RIGHT_SUBTOK: _Action.RIGHT}
    reading = flags["next.is_newest"] * len(_Action)
    return numpy.stack([by_kind[kind] + reading for kind in moves.kinds], axis=1)


def _effect(action: _Action, next_is_newest: bool) -> tuple[list[int], int, int]:
    """Where the new fields come from, how many there are, and how far the five records move."""
    kept, edits, shift = list(_RECORDS[:5]), dict[str, str | int](), 0
    if action in (_Action.SHIFT, _Action.RIGHT, _Action.SKIP):
        shift = int(action != _Action.SKIP)
        if action == _Action.SKIP:
            kept.remove("front")
        if next_is_newest:
            kept.append("unread")
            edits["next.is_newest"] = _ZERO
    elif action == _Action.BREAK:
        edits = {"next.starts": _ONE, "next.is_settled": _ONE}
    elif action == _Action.UNSHIFT:
        edits, shift = {"top.was_unshifted": _ONE}, -1
    else:
        kept.remove("top")
        edits, shift = {"front.follows": _ZERO}, -1
    if action == _Action.RIGHT:
        edits |= {"top.right": "front.id", "top.right2": "top.right"}
        edits |= {"front.has_head": _ONE, "front.third_right_of_head": "top.right2"}
    if action in (_Action.LEFT, _Action.LEFT_FROM_HEAD):
        edits |= {"front.left": "top.id", "front.left2": "front.left", "front.was_unshifted": _ZERO}
    if action == _Action.LEFT_FROM_HEAD:
        edits |= {"second.right": "second.right2", "second.right2": "top.third_right_of_head"}
    names = [f"{record}.{field}" for record in kept for field in _FIELDS]
    sources = [edits.get(name, name) for name in names]
    indices = [each if isinstance(each, int) else _index(each) for each in sources]
    return indices + [_ZERO] * (_ZERO - len(indices)), len(indices), shift * _SIZE


def _add_outputs(op: OnnxBuilder, ids: str, classes: str, tokens: str, moves: Moves) -> None:
    """Heads and labels, from each move's features and class. Moves with no arc write to index 0."""
    front, top = (op.Gather(ids, column, axis=1) for column in (0, 2))
    heads, labels = op.arange(op.Add(tokens, 1)), op.full(op.Add(tokens, 1), 0)
    # A left arc can replace a right one, and so goes second.
    rights, lefts = (Arc.RIGHT, Arc.RIGHT_SUBTOK), (Arc.LEFT, Arc.LEFT_SUBTOK)
    for kinds, child, head in (rights, front, top), (lefts, top, front):
        children = op.Where(op.Gather(numpy.isin(moves.kinds, kinds), classes), child, 0)
        heads = op.ScatterElements(heads, children, head)
        labels = op.ScatterElements(labels, children, op.Gather(moves.labels, classes))
    offsets = op.Sub(op.Slice(heads, [1], [2**62]), op.arange(tokens, 1))
    op.output("head", offsets, INT64, "tokens")
    op.output("label", op.Slice(labels, [1], [2**62]), INT64, "tokens")
