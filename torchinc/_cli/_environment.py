"""What the commands need from the environment that they run in."""

import importlib
import importlib.util
import os
from argparse import ArgumentParser

from .._startup import hook

NO_START_UP_FILE = "torchinc.pth is missing, so TORCHINC=1 has no effect: reinstall with pip"


def choose_device(name: str, parser: ArgumentParser) -> None:
    """Make this the default device, here and in child processes."""
    from .._arrays.lookup import find_device

    try:
        find_device(name)
    except ValueError as error:
        parser.error(str(error))
    os.environ["TORCHINC_DEVICE"] = name


def prepare_spacy(parser: ArgumentParser) -> None:
    """Make sure that spaCy can be imported, and will run on torchinc."""
    if importlib.util.find_spec("spacy") is None:
        parser.error("this command needs spaCy: pip install spacy")
    hook.install()
