"""Every patch to spaCy: those of the hook, and those of `torchinc train` for its own process."""

import importlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial, wraps
from typing import Any
from unittest.mock import patch

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from .._plumbing.switches import is_parser_off

# These releases have the compiled rules that `parser/moves.py` describes. Later ones of the series
# have to pass `parser/probe.py`. Earlier ones build their components in another way.
KNOWN_VERSIONS = SpecifierSet(">=3.8.7,<=3.8.21")
_SERIES = SpecifierSet(">=3.8.7,==3.8.*", prereleases=True)

_FACTORIES, _TRANSITION_MODEL = "spacy.pipeline.factories", "spacy.ml.tb_framework"
# The module whose global spaCy reads to build each class, and the module that defines the class.
# The first two are replaced. The third is only checked, as the batched steps don't call it.
_CLASSES = {
    "DependencyParser": (_FACTORIES, "spacy.pipeline.dep_parser"),
    "EntityRecognizer": (_FACTORIES, "spacy.pipeline.ner"),
    "ParserStepModel": (_TRANSITION_MODEL, "spacy.ml.parser_model"),
}
# The methods that the subclasses override, and their parameters.
_PARSER_METHODS = {
    "greedy_parse": ["self", "docs", "drop"],
    "pipe": ["self", "docs", "batch_size"],
    "update": ["self", "examples", "drop", "sgd", "losses"],
}
_replacements: dict[str, Any] = {}
# Set by `replace_steps`. Gives the reason if our classes failed to import or failed the probe.
_why_untrusted: Callable[[], str | None] | None = None

# Each wrapper in `crossings.py`, with the class and the method that it wraps.
_PER_DOCUMENT = {
    "best_classes": ("Tagger", "_scores2guesses"),
    "update_tagger": ("Tagger", "update"),
    "update_encoder": ("Tok2Vec", "update"),
}

# The functions that `torchinc train` wraps.
_TRAINING_FUNCTIONS = {
    "train": "spacy.cli.train",  # To join the ranks, once spaCy has read its arguments.
    "train_nlp": "spacy.cli.train",  # To silence the loggers of all ranks but one.
    "create_train_batches": "spacy.training.loop",  # To see the training data.
    "create_evaluation_callback": "spacy.training.loop",  # To see the evaluation data.
    "train_while_improving": "spacy.training.loop",  # To resume, and to write checkpoints.
    "subdivide_batch": "spacy.training.loop",  # To average gradients before each update.
    "clean_output_dir": "spacy.training.loop",  # To keep the models of a run that is resumed.
    "create_before_to_disk_callback": "spacy.training.loop",  # To replace models in one move.
}


def why_switched_off() -> str | None:
    return "TORCHINC_PARSER is 0" if is_parser_off() else None


def _is_among(version: str, versions: SpecifierSet) -> bool:
    with suppress(InvalidVersion):
        return Version(version) in versions
    return False


@cache
def is_known(version: str) -> bool:
    return _is_among(version, KNOWN_VERSIONS)


def why_unknown_version(version: str) -> str | None:
    """None for a release that is known, or that the probe can check."""
    if _is_among(version, _SERIES):
        return None
    return f"spaCy {version} is not a version that torchinc knows"


def reason_not_to_patch_parser() -> str | None:
    """None if this process uses the batched steps. Imports spaCy, and may run the probe."""
    return _reason_not_to_replace_classes() or (_why_untrusted() if _why_untrusted else None)


def _reason_not_to_replace_classes() -> str | None:
    version = importlib.import_module("spacy").__version__
    try:
        return why_switched_off() or why_unknown_version(version) or _why_classes_differ()
    except (ImportError, AttributeError, ValueError) as error:
        return _describe_mismatch(error)


def _describe_mismatch(error: Exception) -> str:
    return f"spaCy's parser is not built as torchinc expects ({error!r})"


def _why_classes_differ() -> str | None:
    for name, modules in _CLASSES.items():
        used, original = (getattr(importlib.import_module(each), name, None) for each in modules)
        if used is None or used not in (original, _replacements.get(name)):
            return f"something else has replaced spaCy's {name}"
    parser = importlib.import_module("spacy.pipeline.transition_parser").Parser
    for name, parameters in _PARSER_METHODS.items():
        if list(inspect.signature(getattr(parser, name)).parameters) != parameters:
            return f"spaCy's Parser.{name} has other parameters"
    return None


def replace_steps(load: Callable[[], tuple]) -> None:
    """Make spaCy's factories build our parser and entity recognizer, if its release is supported.

    load: imports them. Gives both classes, and a function for the probe's verdict.
    """
    global _why_untrusted
    if _reason_not_to_replace_classes():
        return
    try:
        parser, recognizer, _why_untrusted = load()
    except Exception as error:  # A release that has moved what we import must still load.
        if is_known(importlib.import_module("spacy").__version__):
            raise
        _why_untrusted = partial(_describe_mismatch, error)
        return
    _replacements.update(DependencyParser=parser, EntityRecognizer=recognizer)
    for name, replacement in _replacements.items():
        setattr(importlib.import_module(_FACTORIES), name, replacement)
    # So a pickle names spaCy's global and nothing of ours. Whichever process loads it gets the
    # class that its own factories would build.
    parser.__module__ = recognizer.__module__ = _FACTORIES


def adapt_to_devices(wrappers: Any) -> None:
    """Wrap spaCy's functions with those of `crossings.py`. Classes and pickles don't change."""
    spacy = importlib.import_module("spacy")
    _wrap(wrappers.cuda_stream, spacy.util, "get_cuda_stream")
    # These repeat what spaCy's methods do, and the probe doesn't cover them.
    if is_known(spacy.__version__):
        for wrapper, (component, method) in _PER_DOCUMENT.items():
            _wrap(getattr(wrappers, wrapper), getattr(spacy.pipeline, component), method)


def adapt_pickles(wrappers: Any) -> None:
    """Make pipelines and their components pickle through the functions of `pickles.py`."""
    spacy = importlib.import_module("spacy")
    spacy.Language.__reduce_ex__ = wrappers.reduce_pipeline
    _wrap(wrappers.create_pipe, spacy.Language, "create_pipe")
    wrappers.register_class(spacy.pipeline.TrainablePipe)


def _wrap(wrapper: Callable, owner: Any, name: str) -> None:
    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(lambda *args, **kw: wrapper(original, *args, **kw)))


@contextmanager
def wrapped_dropout_masks(draw: Callable) -> Iterator[None]:
    """Within the block, a parser's dropout masks come from `draw(original, shape, rate)`."""
    ops = importlib.import_module("spacy.ml.parser_model").NUMPY_OPS
    with patch.object(ops, "get_dropout_mask", partial(draw, ops.get_dropout_mask)):
        yield


@contextmanager
def wrapped(**wrappers: Callable) -> Iterator[None]:
    """Within the block, spaCy calls `wrapper(original, ...)` for the function of each name."""
    with ExitStack() as undo:
        for name, wrapper in wrappers.items():
            module = importlib.import_module(_TRAINING_FUNCTIONS[name])
            undo.enter_context(patch.object(module, name, partial(wrapper, getattr(module, name))))
        yield
