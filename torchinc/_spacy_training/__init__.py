"""Checkpoints and data parallelism for spaCy's own training loop.

The loop has no way to start part-way through. So a resumed run is first taken through the steps
that it has done, with empty batches and the recorded scores. That brings the shuffling, the batch
sizes, the patience and the user's callbacks to where they were.
"""

import importlib
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from .. import _files
from ..checkpoint._snapshot import dumps, loads
from ..distributed import (
    average_gradients,
    broadcast_weights,
    rank,
    shard,
    synchronized,
    world_size,
)
from ..distributed._group import from_each_rank, from_first_rank
from .batches import balanced, seed_step, with_own_randomness

CHECKPOINT = "checkpoint.bin"


class CannotResume(Exception):
    pass


class Run:
    """`output` is None on all ranks but the first."""

    def __init__(self, output: Path | None, resume: bool) -> None:
        self._output = output
        self._loop: Any = importlib.import_module("spacy.training.loop")
        self._saved = from_first_rank(self._read_checkpoint() if resume and output else None)
        if isinstance(self._saved, CannotResume):
            raise self._saved
        self._step = self._averaged_step = -1

    def _read_checkpoint(self) -> bytes | CannotResume | None:
        assert self._output is not None
        try:
            return (self._output / CHECKPOINT).read_bytes()
        except FileNotFoundError:
            # Starting afresh is right for a restart after an early crash, but deletes any models.
            if any(self._output.glob("model-*")):
                return CannotResume(f"{self._output} has trained models, but no {CHECKPOINT}.")
            print(f"There is no checkpoint in {self._output} yet, so this run starts afresh.")
            return None
        except OSError as error:
            return CannotResume(str(error))

    @contextmanager
    def within_spacy(self) -> Iterator[None]:
        """Within the block, `spacy train` is this run."""
        loop, command = self._loop, importlib.import_module("spacy.cli.train")
        wrappers: list[tuple[Any, str, Callable]] = [
            (command, "train_nlp", self._train),
            (loop, "clean_output_dir", self._clean_output),
            (loop, "train_while_improving", self._prepare),
            (loop, "subdivide_batch", self._subdivide),
        ]
        with ExitStack() as undo:
            for owner, name, wrapper in wrappers:
                undo.enter_context(
                    patch.object(owner, name, partial(wrapper, getattr(owner, name)))
                )
            yield

    def _train(self, spacy_train: Callable, nlp: Any, *args: Any, **kwargs: Any) -> Any:
        if rank() != 0:  # A logger may write files, or report to a server.
            loggers = importlib.import_module("spacy").registry.loggers
            loggers.register("torchinc.Silent.v1", func=_silent_logger)
            nlp.config["training"]["logger"] = {"@loggers": "torchinc.Silent.v1"}
        return spacy_train(nlp, *args, **kwargs)

    def _clean_output(self, clean: Callable, path: Path | None) -> None:
        if path is not None:
            _files.remove_drafts(path)
            if self._saved is None:
                self._save()  # First, so that an older run's can't outlive its models.
                clean(path)

    def _prepare(
        self,
        spacy_steps: Callable,
        nlp: Any,
        optimizer: Any,
        data: Any,
        evaluate: Any,
        **settings: Any,
    ) -> Iterator[Any]:
        """Runs before spaCy touches the output folder, so a refusal leaves that as it was."""
        self._nlp, self._optimizer = nlp, optimizer
        seed = nlp.config.interpolate()["training"]["seed"]
        self._progress: dict[str, Any] = {
            "seed": from_first_rank(secrets.randbits(32) if seed is None else seed),
            "ranks": world_size(),
            "eval_frequency": settings["eval_frequency"],
            **{"step": -1, "scores": [], "words": 0, "seconds": 0, "performance": {}},
        }
        if self._saved is None:
            broadcast_weights(nlp)
        else:
            self._resume()
        self._last_done = self._progress["step"]
        # spaCy looks at this list on each step. While it has every component, nothing is updated.
        frozen, excluded = list(settings["exclude"]), list(nlp.pipe_names)
        batches = self._batches(data, partial(excluded.__setitem__, slice(None), frozen))
        settings["exclude"] = excluded
        evaluate = partial(self._evaluate, evaluate)
        return self._steps(spacy_steps(nlp, optimizer, batches, evaluate, **settings))

    def _resume(self) -> None:
        now, saved = self._progress, self._load()
        if not isinstance(saved, dict) or saved.keys() != now.keys():
            raise CannotResume(f"{CHECKPOINT} was not written by `torchinc train`.")
        for name in "ranks", "eval_frequency":
            if saved[name] != now[name]:
                raise CannotResume(f"The run had {name} = {saved[name]}, and now has {now[name]}.")
        self._progress = saved
        self._nlp.meta["performance"] = saved["performance"]
        print(f"Resuming from step {saved['step'] + 1}.")

    def _load(self) -> Any:
        try:
            return loads(self._saved, self._nlp, self._optimizer, CHECKPOINT)
        except ValueError as error:
            raise CannotResume(str(error)) from error

    def _save(self) -> None:
        if self._output is not None:
            data = dumps(self._nlp, self._optimizer, self._progress)
            _files.write_bytes(self._output / CHECKPOINT, data)

    def _batches(self, data: Iterable[Any], start_updating: Callable[[], None]) -> Iterator[Any]:
        seed, epoch = self._progress["seed"], 0
        items = balanced(with_own_randomness(data, seed), world_size())
        for self._step, item in enumerate(synchronized(shard(items))):
            epoch, batch = item or (epoch, [])
            if self._step <= self._last_done:
                batch = []
            else:
                start_updating()
                seed_step(seed, self._step)
            yield epoch, batch

    def _subdivide(self, subdivide: Callable, batch: list, *args: Any) -> Iterator[list]:
        """spaCy backpropagates each part that this gives, and then updates the weights."""
        yield from subdivide(batch, *args)
        if self._step > self._last_done:
            average_gradients(self._nlp, weight=bool(batch))
        self._averaged_step = self._step

    def _evaluate(self, evaluate: Callable) -> tuple[float, dict[str, Any]]:
        scores = self._progress["scores"]
        if self._step <= self._last_done:
            return scores[self._step // self._progress["eval_frequency"]], {}
        score, details = evaluate() if rank() == 0 else (None, {})
        scores.append(from_first_rank(score))
        self._optimizer.last_score = scores[-1]
        return scores[-1], details

    def _steps(self, steps: Iterator[Any]) -> Iterator[Any]:
        words_before, seconds_before = self._progress["words"], self._progress["seconds"]
        for batch, info, is_best in steps:
            if self._averaged_step != self._step:
                raise RuntimeError("This spaCy's training loop is not one that torchinc knows.")
            if self._step == self._last_done:
                self._load()  # Again, as the optimizer's schedules have been stepped since.
            if self._step <= self._last_done:
                continue
            if is_best is not None:
                losses, words = zip(*from_each_rank((info["losses"], info["words"])))
                totals: Counter[str] = Counter()
                for each in losses:
                    totals.update(each)
                seconds = seconds_before + info["seconds"]
                self._progress.update(words=words_before + sum(words), seconds=seconds)
                info.update(losses=dict(totals), words=self._progress["words"], seconds=seconds)
            yield batch, info, is_best
            # By now spaCy has saved its models. If it is killed before, this step is taken again.
            if is_best is not None:
                self._progress.update(step=self._step, performance=self._nlp.meta["performance"])
                self._save()
        if self._step < self._last_done:
            self._load()


def _silent_logger() -> Callable:
    return lambda nlp, *streams: (lambda info: None, lambda: None)
