"""Which batch each rank gets at each step, and with which random numbers."""

import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import Any

import numpy

from ...backends._seeding import fix_random_seed
from ...distributed import rank

_STEPS_BALANCED_TOGETHER = 16


def seed_step(seed: int, step: int) -> None:
    """Seed from the step's number, so that no rank's random state has to be saved."""
    own, shared = (random.Random(f"{seed} {step} {who}").getrandbits(32) for who in (rank(), "all"))
    fix_random_seed(own)
    # spaCy's parser draws its number of moves from this. If the ranks agree, none waits for long.
    random.seed(shared)


def with_own_random_state(items: Iterable[Any], seed: int) -> Iterator[Any]:
    """Iterate with a separate random state, so that all ranks shuffle and augment alike."""
    fix_random_seed(seed)
    for item in items:
        python_state, numpy_state = random.getstate(), numpy.random.get_state()
        yield item
        random.setstate(python_state)
        numpy.random.set_state(numpy_state)


def in_whole_steps(
    items: Iterable[tuple[int, list]], ranks: int, joined: Sequence[int] = (0, 0)
) -> Iterator[tuple[int, list]]:
    """Balance each epoch by itself, and fill up its last step with empty batches.

    So an epoch's steps are the same however many epochs follow it.

    joined: the first batches, up to this many steps and this many epochs, count as one epoch.
    """
    steps, epochs = joined

    def part_of(numbered: tuple[int, tuple[int, list]]) -> int | None:
        number, (epoch, _) = numbered
        return None if number < steps * ranks and (epochs <= 0 or epoch < epochs) else epoch

    for _, part in groupby(enumerate(items), part_of):
        count = 0
        for epoch, batch in balanced((item for _, item in part), ranks):
            count += 1
            yield epoch, batch
        yield from [(epoch, [])] * (-count % ranks)


def steps_balanced_up_to(step: int) -> int:
    """How many steps' batches have been reordered, once this step of an epoch is done."""
    return (step // _STEPS_BALANCED_TOGETHER + 1) * _STEPS_BALANCED_TOGETHER


def balanced(items: Iterable[tuple[int, list]], ranks: int) -> Iterator[tuple[int, list]]:
    """Reorder nearby (epoch, batch) items, so that the batches of a step are of similar size.

    A step takes as long as its largest batch.
    """
    remaining = iter(items)
    while window := list(islice(remaining, ranks * _STEPS_BALANCED_TOGETHER if ranks > 1 else 1)):
        epochs, batches = zip(*window)
        by_size = sorted(range(len(batches)), key=lambda at: -sum(map(len, batches[at])))
        steps = [by_size[start : start + ranks] for start in range(0, len(by_size), ranks)]
        # Put the steps in their original order, with an incomplete step last.
        steps.sort(key=lambda step: (-len(step), min(step)))
        yield from zip(epochs, (batches[at] for step in steps for at in step))
