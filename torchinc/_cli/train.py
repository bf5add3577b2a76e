"""Run `spacy train` with checkpoints, and under torchrun on several processes."""

import importlib
import os
import signal
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from ._environment import add_precision, choose_precision, prepare_spacy

_LINES_KEPT = 50


def main(arguments: list[str], parser: ArgumentParser) -> None:
    parser.usage = (
        "torchinc train CONFIG [--resume | --overwrite] [--precision P] [--profile FILE] "
        "[--timeout SECONDS] [spacy train's options]"
    )
    parser.epilog = (
        "For the other options, such as --output and --code, see: python -m spacy train --help"
    )
    parser.allow_abbrev = False
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--resume", action="store_true", help="go on from --output's checkpoint")
    start.add_argument(
        "--overwrite", action="store_true", help="delete --output's checkpoint and models"
    )
    add_precision(parser)
    parser.add_argument(
        "--profile", metavar="FILE", type=Path, help="write a page that charts ten of the steps"
    )
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=float,
        default=1800,
        help="how long to wait for a silent rank, or for an evaluation (default: %(default)s)",
    )
    options, for_spacy = parser.parse_known_args(arguments)
    if not options.timeout > 0:
        parser.error(f"--timeout has to be above zero, got {options.timeout}")
    choose_precision(options.precision, parser)
    prepare_spacy(parser)
    from .._spacy import patches

    # spaCy reads its own arguments, and then calls its `train`, which is where we come in.
    train = partial(_train, parser, options)
    with patches.wrapped(train=train):
        importlib.import_module("spacy.cli").app(["train", *for_spacy], prog_name="torchinc")


def _train(
    parser: ArgumentParser,
    ours: Namespace,
    spacy_train: Callable,
    config_path: Path,
    output_path: Path | None,
    *,
    use_gpu: int,
    **options: Any,
) -> None:
    from .. import distributed
    from .._spacy import training
    from ..distributed._group import LostContact, VersionsDiffer, leave

    is_first = "WORLD_SIZE" not in os.environ or int(os.environ.get("RANK", 0)) == 0
    output_path, profile = (output_path, ours.profile) if is_first else (None, None)
    if is_first and ours.resume and output_path is None:
        parser.error("--resume needs --output, the folder that has the checkpoint")
    if profile is not None and (problem := _why_unwritable(profile, output_path)):
        parser.error(f"cannot write {profile}: {problem}")
    try:
        distributed.init(gpu_id=use_gpu, timeout=ours.timeout)
    except ValueError as error:
        parser.error(str(error))
    except (LostContact, VersionsDiffer) as error:
        sys.exit(f"{parser.prog}: error: {error}")
    if use_gpu >= 0:
        use_gpu += int(os.environ.get("LOCAL_RANK", 0))
    run = training.Run(output_path, ours.resume, ours.overwrite, profile)
    try:
        with nullcontext() if is_first else _quiet_unless_failing(), run.within_spacy():
            spacy_train(config_path, output_path, use_gpu=use_gpu, **options)
    except (training.CannotStart, training.WriteFailure) as error:
        sys.exit(f"{parser.prog}: error: {error}")
    except (LostContact, training.RanksDiffer) as error:
        can_resume = is_first and run.has_checkpoint
        advice = f"\n{_how_to_go_on(output_path, True, ours)}" if can_resume else ""
        sys.exit(f"{parser.prog}: error: {error}{advice}")
    except KeyboardInterrupt:
        if is_first:
            advice = _how_to_go_on(output_path, run.has_checkpoint, ours)
            print(f"\nInterrupted. {advice}", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    leave()


def _how_to_go_on(output: Path | None, has_checkpoint: bool, ours: Namespace) -> str:
    if output is None:
        return "Nothing was saved: with --output, a run leaves a checkpoint to --resume from."
    if not has_checkpoint:
        return "Training had not begun, so there is nothing new to --resume: run the command again."
    how = "with --resume in place of --overwrite" if ours.overwrite else "with --resume"
    return f"To go on from the checkpoint in {output}, run the same command {how}."


def _why_unwritable(page: Path, output: Path | None) -> str | None:
    """spaCy will make the output folder, if it has to."""
    to_be_made = None if output is None else output.resolve()
    if page.is_dir() or page.resolve() == to_be_made:
        return "it is a folder"
    if not page.parent.is_dir() and page.parent.resolve() != to_be_made:
        return f"there is no folder {page.parent}"
    if page.is_file() and page.stat().st_size and page.suffix not in (".html", ".htm"):
        return "it exists, and is not a web page"  # It may be the run's data, code or checkpoint.
    return None


@contextmanager
def _quiet_unless_failing() -> Iterator[None]:
    """spaCy prints why it exits to stdout, and the cause may be on this rank's machine alone."""
    with tempfile.TemporaryFile("w+", encoding="utf8") as held:
        try:
            with redirect_stdout(held):
                yield
        except SystemExit:
            held.seek(0)
            sys.stderr.writelines(deque(held, _LINES_KEPT))
            raise
