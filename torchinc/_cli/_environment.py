"""What the commands need from the environment that they run in."""

import importlib
import importlib.util
import os
from argparse import ArgumentParser

from .._plumbing import precision
from .._startup import hook

NO_START_UP_FILE = "torchinc.pth is missing, so TORCHINC=1 has no effect: reinstall with pip"


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", metavar="D", help="a torch device, such as cuda:0 or mps")


def choose_device(name: str, parser: ArgumentParser) -> None:
    """Make this the default device, here and in child processes."""
    from .._arrays.lookup import find_device

    try:
        find_device(name)
    except ValueError as error:
        parser.error(str(error))
    os.environ["TORCHINC_DEVICE"] = name


def add_precision(parser: ArgumentParser) -> None:
    explanation = f"of a transformer's dense layers: {' or '.join(precision.PRECISIONS)}"
    parser.add_argument("--precision", metavar="P", help=explanation)


def choose_precision(name: str | None, parser: ArgumentParser) -> None:
    """Make this the default, here and in child processes. None only checks the default."""
    try:
        if name is not None:
            os.environ[precision.VARIABLE] = precision.checked(name, "--precision")
        precision.chosen_precision()
    except ValueError as error:
        parser.error(str(error))


def prepare_spacy(parser: ArgumentParser) -> None:
    """Make sure that spaCy can be imported, and will run on torchinc."""
    if importlib.util.find_spec("spacy") is None:
        parser.error("this command needs spaCy: pip install spacy")
    hook.install()
