"""Checkpoints and data parallelism for spaCy's own training loop.

The loop has no way to start part-way through. So a resumed run first replays the steps that it has
done, with empty batches and the recorded scores. That restores the shuffling, the batch sizes, the
patience and the user's callbacks, and shows whether the data is the same.
"""

import importlib
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ...backends._seeding import fix_random_seed
from ...checkpoint._snapshot import dumps, loads
from ...distributed import average_gradients, rank, world_size
from ...distributed._group import from_each_rank, from_first_rank
from ..patches import wrapped
from . import agreement, fingerprints, output, progress, settings
from .agreement import RanksDiffer
from .batches import in_whole_steps, seed_step, with_own_random_state
from .fingerprints import Fingerprint
from .output import CHECKPOINT, CannotStart, Inventory, WriteFailure
from .profiler import StepProfiler
from .progress import Progress

__all__ = ["CannotStart", "RanksDiffer", "Run", "WriteFailure"]


class Run:
    """One training run. The paths `folder` and `profile` are None on all ranks but the first."""

    def __init__(
        self, folder: Path | None, resume: bool, overwrite: bool, profile: Path | None = None
    ) -> None:
        self._profiler = None if profile is None else StepProfiler(profile)
        self._folder, self._resume, self._overwrite = folder, resume, overwrite
        self.has_checkpoint = False  # Whether the folder has a checkpoint of this run.
        self._failure: WriteFailure | None = None
        self._is_evaluated = False  # Whether spaCy has just been given an evaluation's results.
        self._step = self._averaged_step = self._last_done = -1
        self._is_best = False
        self._examples, self._batch_sizes, self._replayed_words = Fingerprint(), Fingerprint(), 0
        self._dev: dict[str, list[Any]] = {}

    @contextmanager
    def within_spacy(self) -> Iterator[None]:
        """Within the block, spaCy's training functions are wrapped by this run's methods."""
        with ExitStack() as stack:
            found: bytes | CannotStart | None = None
            if self._folder is not None:
                try:
                    stack.enter_context(output.locked(self._folder))
                    if self._resume:
                        found = output.read_checkpoint(self._folder)
                    elif not self._overwrite:
                        output.check_unused(self._folder)
                except CannotStart as error:
                    found = error
            self._checkpoint = from_first_rank(found)
            if isinstance(self._checkpoint, CannotStart):
                raise self._checkpoint
            self._saved = None if self._checkpoint is None else Progress.read(self._checkpoint)
            self.has_checkpoint = self._saved is not None
            with wrapped(
                train_nlp=self._train,
                create_train_batches=self._fingerprint_training_data,
                create_evaluation_callback=self._keep_dev_corpus,
                train_while_improving=self._prepare,
                subdivide_batch=self._subdivide,
                clean_output_dir=self._clean_output,
                create_before_to_disk_callback=self._model_saver,
            ):
                yield

    def _train(self, original: Callable, nlp: Any, *args: Any, **kwargs: Any) -> Any:
        if rank() != 0:  # A logger may write files, or report to a server.
            loggers = importlib.import_module("spacy").registry.loggers
            loggers.register("torchinc.Silent.v1", func=_silent_logger)
            nlp.config["training"]["logger"] = {"@loggers": "torchinc.Silent.v1"}
        return original(nlp, *args, **kwargs)

    def _fingerprint_training_data(
        self, create: Callable, nlp: Any, corpus: Callable, *args: Any
    ) -> Any:
        return create(nlp, lambda nlp: self._examples.watch(corpus(nlp)), *args)

    def _keep_dev_corpus(self, create: Callable, nlp: Any, corpus: Callable, *args: Any) -> Any:
        self._dev_corpus = corpus
        return create(nlp, corpus, *args)

    def _prepare(
        self,
        original: Callable,
        nlp: Any,
        optimizer: Any,
        data: Any,
        evaluate: Any,
        **options: Any,
    ) -> Iterator[Any]:
        """Runs before spaCy touches the output folder, so a refusal leaves that as it was."""
        self._nlp, self._optimizer = nlp, optimizer
        self._progress = self._start(options["eval_frequency"])
        # Reading one batch reads all the training data, unless that is streamed.
        data = _begun(with_own_random_state(data, self._progress.seed))
        if world_size() > 1:
            examples = {"training": self._examples.summary(), "evaluation": self._dev["dev"]}
            agreement.check_start(nlp.config, self._progress.setup, examples)
        if self._saved is None:
            agreement.start_alike(nlp)
        else:
            self._check_setup(self._saved)
            # Only the first rank has the settings of a run of format 1.
            joined = progress.joined_epochs(self._saved, self._progress)
            self._progress.joined = from_first_rank(joined)
        data = in_whole_steps(data, world_size(), self._progress.joined)
        data = _begun(agreement.own_batches(data, self._examples))
        # spaCy reads this list on each step. During replay it excludes every component, so that
        # spaCy skips updates.
        frozen, excluded = list(options["exclude"]), list(nlp.pipe_names)
        batches = self._batches(data, partial(excluded.__setitem__, slice(None), frozen))
        options["exclude"] = excluded
        if self._profiler is not None:
            evaluate = partial(self._profiler.unrecorded, evaluate)
        steps = original(nlp, optimizer, batches, partial(self._evaluate, evaluate), **options)
        if self._saved is not None:
            self._replay(self._saved, steps)
        return self._steps(steps if self._profiler is None else self._profiler.steps(nlp, steps))

    def _start(self, eval_frequency: int) -> Progress:
        config = self._nlp.config
        seed = self._saved.seed if self._saved else config.interpolate()["training"]["seed"]
        seed = from_first_rank(secrets.randbits(32) if seed is None else seed)
        setup = {}
        if self._folder is not None or world_size() > 1:
            setup["config"], setup["files"] = settings.of_config(config), settings.of_files(config)
            setup["objects"] = settings.of_objects(self._nlp, self._optimizer)
            fix_random_seed(seed)  # A reader may shuffle or augment.
            self._dev = {"dev": fingerprints.of_examples(self._dev_corpus(self._nlp))}
        return Progress(seed, world_size(), eval_frequency, setup=setup, joined=[0, 0])

    def _check_setup(self, saved: Progress) -> None:
        problems = []
        if self._folder is not None:
            if not saved.setup and saved.step >= 0:
                saved.setup = settings.of_saved_models(self._folder)
            if saved.setup:
                problems = settings.refused_changes(saved.setup, self._progress.setup)
        try:
            self._load()
        except ValueError as error:
            cause = [] if problems else ["The data or the code gives another pipeline now."]
            problems += [*cause, str(error)]
        _stop_if_any(problems + progress.layout_differences(saved, self._progress))

    def _replay(self, saved: Progress, steps: Iterator[Any]) -> None:
        now = self._progress
        self._progress = replace(saved, setup=now.setup, joined=now.joined)
        self._last_done = saved.step
        self._nlp.meta["performance"] = saved.performance
        for _ in islice(steps, saved.step + 1):
            pass
        words = sum(from_each_rank(self._replayed_words))
        now = replace(now, step=self._step, words=words, seen=self._data_fingerprints())
        _stop_if_any(progress.data_differences(saved, now))
        self._load()  # Again, as the optimizer's schedules have been stepped since.
        print(f"Resuming from step {saved.step + 1}.")

    def _data_fingerprints(self) -> list[dict[str, list[Any]]]:
        ours = {"train": self._examples.summary(), "batches": self._batch_sizes.summary()}
        return from_each_rank({**ours, **self._dev} if rank() == 0 else ours)

    def _load(self) -> None:
        loads(self._checkpoint, self._nlp, self._optimizer, CHECKPOINT)

    def _write(self, write: Callable[[Path], None]) -> None:
        """Write to the folder, if this rank has it. After a failure, nothing more is written."""
        if self._folder is not None and self._failure is None:
            try:
                write(self._folder)
            except WriteFailure as failure:
                self._failure = failure

    def _stop_if_failed(self) -> None:
        if failure := from_first_rank(self._failure):
            raise failure

    def _save_checkpoint(self, folder: Path) -> None:
        output.save_checkpoint(folder, dumps(self._nlp, self._optimizer, self._progress.as_extra()))
        self.has_checkpoint = True

    def _clean_output(self, original: Callable, folder: Path | None) -> None:
        self._checkpoint = None  # It is as large as the weights and the optimizer's state.
        self._write(output.recover)
        if self._saved is None:
            self._write(self._start_new_run)
        self._stop_if_failed()

    def _start_new_run(self, folder: Path) -> None:
        earlier = Inventory()
        with suppress(OSError, CannotStart):
            earlier = Progress.read((folder / CHECKPOINT).read_bytes()).inventory
        self._progress.inventory = earlier if earlier.written else output.guess_inventory(folder)
        self._save_checkpoint(folder)  # First, so that no old checkpoint outlasts its models.
        output.remove_models(folder, self._progress.inventory)

    def _model_saver(self, create: Callable, callback: Callable | None) -> Callable:
        """spaCy calls `before_to_disk(nlp).to_disk(folder / "model-last")`."""
        before_to_disk = create(callback)

        def save(nlp: Any, path: Path) -> None:
            is_best, self._is_best = self._is_best, False
            inventory = self._progress.inventory
            self._write(lambda folder: output.save_models(folder, nlp.to_disk, is_best, inventory))
            # After an evaluation, `_steps` is about to stop all ranks together.
            is_final, self._is_evaluated = not self._is_evaluated, False
            if self._failure is not None and is_final:
                raise self._failure

        return lambda nlp: SimpleNamespace(to_disk=partial(save, before_to_disk(nlp)))

    def _batches(self, data: Iterable[Any], start_updating: Callable[[], None]) -> Iterator[Any]:
        for self._step, (epoch, batch) in enumerate(data):
            sizes = list(map(len, batch))
            self._batch_sizes.add(repr(sizes).encode())
            if self._step <= self._last_done:
                self._replayed_words += sum(sizes)
                batch = []
            else:
                start_updating()
                seed_step(self._progress.seed, self._step)
            yield epoch, batch

    def _subdivide(self, subdivide: Callable, batch: list, *args: Any) -> Iterator[list]:
        """spaCy backpropagates each part that this gives, and then updates the weights."""
        yield from subdivide(batch, *args)
        if self._step > self._last_done:
            average_gradients(self._nlp, weight=bool(batch))
        self._averaged_step = self._step

    def _evaluate(self, evaluate: Callable) -> tuple[float, dict[str, Any]]:
        scores = self._progress.scores
        if self._step <= self._last_done:
            return scores[self._step // self._progress.eval_frequency], {}
        score, details = evaluate() if rank() == 0 else (None, {})
        scores.append(from_first_rank(score))
        self._optimizer.last_score = scores[-1]
        return scores[-1], details

    def _steps(self, steps: Iterator[Any]) -> Iterator[Any]:
        done = self._progress
        words_before, seconds_before = done.words, done.seconds
        for batch, info, is_best in steps:
            if self._averaged_step != self._step:
                raise RuntimeError("This spaCy's training loop is not one that torchinc knows.")
            if is_best is None:  # There was no evaluation.
                yield batch, info, None
                continue
            losses, words = zip(*from_each_rank((info["losses"], info["words"])))
            totals: Counter[str] = Counter()
            for each in losses:
                totals.update(each)
            done.words, done.seconds = words_before + sum(words), seconds_before + info["seconds"]
            done.seen = self._data_fingerprints()
            info.update(losses=dict(totals), words=done.words, seconds=done.seconds)
            self._is_best = is_best  # spaCy isn't told: it would delete the old best model first.
            self._is_evaluated = True
            yield batch, info, False
            # By now the models are saved. After a kill before here, this step is taken again.
            done.step, done.performance = self._step, self._nlp.meta["performance"]
            self._write(self._save_checkpoint)
            self._stop_if_failed()


def _begun(items: Iterator[Any]) -> Iterator[Any]:
    """The same items, of which the first has been made already."""
    return chain(list(islice(items, 1)), items)


def _stop_if_any(problems: list[str]) -> None:
    """Raise on all ranks if any of them has found a problem."""
    problems = next(filter(None, from_each_rank(problems)), [])
    if problems:
        listed = "".join(f"\n  {problem}" for problem in dict.fromkeys(problems))
        advice = "Resume it as it was, or train into another folder."
        raise CannotStart(f"Cannot resume this run.{listed}\n{advice}")


def _silent_logger() -> Callable:
    return lambda nlp, *streams: (lambda info: None, lambda: None)
