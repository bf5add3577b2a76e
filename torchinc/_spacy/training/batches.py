"""Which batch each rank gets at each step, and with which random numbers."""

import random
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy

from ...backends._seeding import fix_random_seed
from ...distributed import rank

_STEPS_BALANCED_TOGETHER = 16


def seed_step(seed: int, step: int) -> None:
    """A step's randomness depends only on which step it is, and so needs no saving on each rank."""
    own, shared = (random.Random(f"{seed} {step} {who}").getrandbits(32) for who in (rank(), "all"))
    fix_random_seed(own)
    # spaCy's parser draws its number of moves from this. If the ranks agree, none waits for long.
    random.seed(shared)


def with_own_randomness(items: Iterable[Any], seed: int) -> Iterator[Any]:
    """Shuffling and augmenting have to go the same way on each rank, whatever the model draws."""
    fix_random_seed(seed)
    for item in items:
        python_state, numpy_state = random.getstate(), numpy.random.get_state()
        yield item
        random.setstate(python_state)
        numpy.random.set_state(numpy_state)


def balanced(items: Iterable[tuple[int, list]], ranks: int) -> Iterator[tuple[int, list]]:
    """Reorder nearby (epoch, batch) items, so that the batches of a step are of similar size.

    A step takes as long as its largest batch.
    """
    remaining = iter(items)
    while window := list(islice(remaining, ranks * _STEPS_BALANCED_TOGETHER if ranks > 1 else 1)):
        epochs, batches = zip(*window)
        by_size = sorted(range(len(batches)), key=lambda at: -sum(map(len, batches[at])))
        steps = [by_size[start : start + ranks] for start in range(0, len(by_size), ranks)]
        # In the order of arrival, not of size, but with a step that is short of batches last.
        steps.sort(key=lambda step: (-len(step), min(step)))
        yield from zip(epochs, (batches[at] for step in steps for at in step))
