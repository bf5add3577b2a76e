"""Making sure that the ranks train one pipeline on one corpus, though each host has its own files.

Every rank calls these functions in the same order, and all raise together.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from ...config import Config
from ...distributed import broadcast_weights, rank, world_size
from ...distributed._group import from_each_rank, is_same_everywhere, own_name
from ...distributed._weights import ModelsDiffer
from . import settings
from .fingerprints import Fingerprint

_MOST_KEYS_NAMED = 10


class RanksDiffer(Exception):
    """The ranks were given different things to train, or to train on."""


def check_start(
    config: Config, setup: Mapping[str, settings.Settings], examples: Mapping[str, list[Any]]
) -> None:
    """In the order of cause and effect, so that the first difference is the one to put right.

    examples: for each kind of data, the summary of its `Fingerprint`.
    """
    own = {**setup, "files": setup["files"] | settings.of_folders(config)}
    setups = from_each_rank((own_name(), own))
    _check_settings("The ranks' configs differ.", "config", setups)
    for kind, summary in examples.items():
        _check_examples(kind, summary)
    _check_settings("The ranks' code or vectors differ.", "objects", setups)


def start_alike(nlp: Any) -> None:
    try:
        broadcast_weights(nlp)
    except ModelsDiffer as error:
        raise RanksDiffer(str(error)) from error


def own_batches(
    items: Iterable[tuple[int, list]], examples: Fingerprint
) -> Iterator[tuple[int, list]]:
    """This rank's (epoch, batch) of each step. A stream can only be compared as it is read.

    items: in whole steps.
    examples: of what is read to make them.
    """
    remaining = iter(items)
    while True:
        step = list(islice(remaining, world_size()))
        sizes = [list(map(len, batch)) for _, batch in step]
        if not is_same_everywhere((examples.summary(), sizes)):
            _check_examples("training", examples.summary())
            raise RanksDiffer("The ranks' training.batcher makes different batches of their data.")
        if not step:
            return
        yield step[rank()]


def _check_settings(problem: str, part: str, setups: list[tuple[str, Any]]) -> None:
    """setups: each rank's name and setup."""
    (first, first_setup), *others = setups
    for other, other_setup in others:
        expected = settings.shared_by_ranks(first_setup, other_setup)[part]
        found = settings.shared_by_ranks(other_setup, first_setup)[part]
        if keys := settings.changed(expected, found):
            lines = [
                f"{key} is {expected.get(key, 'not set')} for {first}, "
                f"and {found.get(key, 'not set')} for {other}."
                for key in keys[:_MOST_KEYS_NAMED]
            ]
            if len(keys) > len(lines):
                lines.append(f"{len(keys) - len(lines)} more differ.")
            raise RanksDiffer("\n  ".join([problem, *lines]))


def _check_examples(kind: str, summary: list[Any]) -> None:
    (first, (count, digest)), *others = from_each_rank((own_name(), summary))
    for other, (other_count, other_digest) in others:
        if other_digest != digest:
            how = f"{other_count:,} examples, and {first} has read {count:,}"
            if other_count == count:
                how = f"other examples than {first}, or the same in another order"
            raise RanksDiffer(
                f"The ranks' {kind} data differs: {other} has read {how}. Give each host the same "
                "data, and let readers and augmenters draw only from `random` and `numpy.random`."
            )
