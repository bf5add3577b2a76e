"""Each of spaCy's functions that `torchinc train` wraps, for its own process alone."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import patch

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


@contextmanager
def wrapped(**wrappers: Callable) -> Iterator[None]:
    """Within the block, spaCy calls `wrapper(its_function, ...)` for the function of each name."""
    with ExitStack() as undo:
        for name, wrapper in wrappers.items():
            module = importlib.import_module(_MODULES[name])
            undo.enter_context(patch.object(module, name, partial(wrapper, getattr(module, name))))
        yield
