"""Many arc-eager states, each over its own run of tokens, that all take a move at once.

Tokens are numbered from 1 across the runs, and 0 stands for none. Each stack and buffer is a linked
list, so a step is a few reads and writes at arrays that are indexed by token.
"""

import numpy

from .moves import Arc, allowed_arcs

_PLAIN_KINDS = numpy.array([Arc.SHIFT, Arc.REDUCE, Arc.LEFT, Arc.RIGHT, Arc.BREAK])[:, None]


class Stacks:
    def __init__(self, lengths: numpy.ndarray, sentence_starts: numpy.ndarray) -> None:
        """sentence_starts: for each token from 0 on, preset as 1 for yes and -1 for no, or 0."""
        size, lasts = len(sentence_starts), lengths.cumsum()
        # For each state: the top of its stack, and the front of its buffer.
        self._top, self.front = numpy.zeros_like(lasts), lasts - lengths + 1
        # For each token: the one after it in the buffer, or below it on the stack.
        self._link = numpy.arange(1, size + 1)
        self._link[0] = self._link[lasts] = 0
        # Its latest child on either side, and the child that its head had on that side before it.
        self._left, self._right, self._sibling = numpy.zeros((3, size), numpy.int64)
        self._has_head, self._was_unshifted = numpy.zeros((2, size), bool)
        self._preset_starts, self._cannot_start = sentence_starts == 1, sentence_starts == -1
        self._starts = self._preset_starts.copy()

    def describe(self, features: int) -> tuple[numpy.ndarray, dict[Arc, numpy.ndarray]]:
        """The tokens that each state is scored on, and which kinds of move it allows."""
        top, front, link = self._top, self.front, self._link
        left, right, sibling = self._left, self._right, self._sibling
        second, following = link[top], link[front]
        columns = [front, following, top, second, link[second]]
        if features == 8:
            columns += left[front], left[top], right[top]
        else:
            columns += left[top], right[top], left[front], sibling[right[top]]
            columns += left[second], sibling[left[second]], right[second], sibling[right[second]]
        ids = numpy.array(columns)
        has_front, has_next, has_top, has_second = ids[:4] != 0
        is_settled = self._starts[following] | self._cannot_start[following]
        return ids.T, allowed_arcs(
            has_top=has_top,
            has_second=has_second,
            has_front=has_front,
            has_next=has_next,
            front_starts=self._starts[front],
            front_cannot_start=self._cannot_start[front],
            front_was_unshifted=self._was_unshifted[front],
            front_follows_top=front - top == 1,
            next_may_start=(following - front == 1) & ~is_settled,
        )

    def advance(self, kinds: numpy.ndarray) -> None:
        """Take a move in each state. A `subtok` arc has to be given as a plain one."""
        top, front, link = self._top, self.front, self._link
        second, following, has_head = link[top], link[front], self._has_head[top]
        shifts, reduces, lefts, rights, breaks = kinds == _PLAIN_KINDS

        # A left arc replaces the top's head, if it has one. That head is the token below it.
        reattached = lefts & has_head
        self._right[second[reattached]] = self._sibling[top[reattached]]
        head, child = front[lefts], top[lefts]
        self._attach(head, child, self._left)
        self._was_unshifted[head] = False
        self._attach(top[rights], front[rights], self._right)
        self._starts[following[breaks]] = True

        # A token with no head goes back to the buffer, unless it is the root of its sentence.
        unshifts = reduces & ~has_head & (second != 0)
        unshifted = top[unshifts]
        link[unshifted], self._was_unshifted[unshifted] = front[unshifts], True
        pushes = shifts | rights
        link[front[pushes]] = top[pushes]
        self._top = numpy.where(pushes, front, numpy.where(breaks, top, second))
        self.front = numpy.where(pushes, following, numpy.where(unshifts, top, front))

    def at_sentence_start(self) -> numpy.ndarray:
        """The states that equal an initial one at their position: no earlier move matters now."""
        empty = (self._top == 0).nonzero()[0]
        front = self.front[empty]
        following = self._link[front]
        was_broken = self._starts[following] != self._preset_starts[following]
        return empty[(self._left[front] == 0) & ~(self._was_unshifted[front] | was_broken)]

    def keep(self, states: numpy.ndarray) -> None:
        self._top, self.front = self._top[states], self.front[states]

    def _attach(self, head: numpy.ndarray, child: numpy.ndarray, latest: numpy.ndarray) -> None:
        self._sibling[child], latest[head], self._has_head[child] = latest[head], child, True
