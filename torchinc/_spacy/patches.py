"""All that is replaced in spaCy: by the hook, and by `torchinc train` for its own process."""

import importlib
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial, wraps
from typing import Any
from unittest.mock import patch

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

SWITCH = "TORCHINC_PARSER"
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
# Once `replace_steps` has run, this says why our classes can't take their own steps, if they can't.
_why_unproven: Callable[[], str | None] | None = None

# What would wait for a device at each document, by the name of its stand-in in `crossings.py`.
_PER_DOCUMENT = {
    "best_classes": ("Tagger", "_scores2guesses"),
    "update_tagger": ("Tagger", "update"),
    "update_encoder": ("Tok2Vec", "update"),
}

# The functions that `torchinc train` wraps.
_MODULES = {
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
    return f"{SWITCH} is 0" if os.environ.get(SWITCH) == "0" else None


def _is_among(version: str, versions: SpecifierSet) -> bool:
    with suppress(InvalidVersion):
        return Version(version) in versions
    return False


@cache
def is_known(version: str) -> bool:
    return _is_among(version, KNOWN_VERSIONS)


def why_unknown_version(version: str) -> str | None:
    """None for a release that is known, or that the probe can vouch for."""
    if _is_among(version, _SERIES):
        return None
    return f"spaCy {version} is not a version that torchinc knows"


def why_steps_stay() -> str | None:
    """Why this process has spaCy's steps, if it does. Imports spaCy, and may run the probe."""
    return _why_classes_stay() or (_why_unproven() if _why_unproven else None)


def _why_classes_stay() -> str | None:
    version = importlib.import_module("spacy").__version__
    try:
        return why_switched_off() or why_unknown_version(version) or _why_classes_differ()
    except (ImportError, AttributeError, ValueError) as error:
        return _why_unfitting(error)


def _why_unfitting(error: Exception) -> str:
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
    """Have spaCy build our parser and entity recognizer from now on, if they fit it.

    load: imports them. Gives both classes first, and last a function for the probe's verdict.
    """
    global _why_unproven
    if _why_classes_stay():
        return
    try:
        parser, recognizer, *_, _why_unproven = load()
    except Exception as error:  # A release that has moved what we import must still load.
        if is_known(importlib.import_module("spacy").__version__):
            raise
        _why_unproven = partial(_why_unfitting, error)
        return
    _replacements.update(DependencyParser=parser, EntityRecognizer=recognizer)
    for name, replacement in _replacements.items():
        setattr(importlib.import_module(_FACTORIES), name, replacement)
    # So a pickle names spaCy's global and nothing of ours. Whichever process loads it gets the
    # class that its own factories would build.
    parser.__module__ = recognizer.__module__ = _FACTORIES


def adapt_to_devices(stand_ins: Any) -> None:
    """Put the functions of `crossings.py` in front of spaCy's. Classes and pickles don't change."""
    spacy = importlib.import_module("spacy")
    _put_in_front(stand_ins.cuda_stream, spacy.util, "get_cuda_stream")
    # These repeat what spaCy's methods do, and the probe doesn't cover them.
    if is_known(spacy.__version__):
        for stand_in, (component, method) in _PER_DOCUMENT.items():
            _put_in_front(getattr(stand_ins, stand_in), getattr(spacy.pipeline, component), method)


def adapt_pickles(stand_ins: Any) -> None:
    """Have pipelines and their components pickle through the functions of `pickles.py`."""
    spacy = importlib.import_module("spacy")
    spacy.Language.__reduce_ex__ = stand_ins.reduce_pipeline
    _put_in_front(stand_ins.create_pipe, spacy.Language, "create_pipe")
    stand_ins.register_class(spacy.pipeline.TrainablePipe)


def _put_in_front(stand_in: Callable, owner: Any, name: str) -> None:
    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(lambda *args, **kw: stand_in(original, *args, **kw)))


@contextmanager
def drawing_masks(draw: Callable) -> Iterator[None]:
    """Within the block, a parser's dropout masks come from `draw(its_function, shape, rate)`."""
    ops = importlib.import_module("spacy.ml.parser_model").NUMPY_OPS
    with patch.object(ops, "get_dropout_mask", partial(draw, ops.get_dropout_mask)):
        yield


@contextmanager
def wrapped(**wrappers: Callable) -> Iterator[None]:
    """Within the block, spaCy calls `wrapper(its_function, ...)` for the function of each name."""
    with ExitStack() as undo:
        for name, wrapper in wrappers.items():
            module = importlib.import_module(_MODULES[name])
            undo.enter_context(patch.object(module, name, partial(wrapper, getattr(module, name))))
        yield
