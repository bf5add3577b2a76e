"""Run Python code with `import thinc` served by torchinc."""

import os
import subprocess
import sys
from argparse import ArgumentParser

from .._startup import hook
from ._environment import (
    NO_START_UP_FILE,
    add_device,
    add_precision,
    choose_device,
    choose_precision,
)


def main(arguments: list[str], parser: ArgumentParser) -> None:
    """Hand over to Python itself, so that the program behaves just as it does without us."""
    parser.usage = (
        "torchinc run [--device D] [--precision P] (-m MODULE | -c CODE | SCRIPT) [ARGS ...]"
    )
    if arguments[:1] in (["-h"], ["--help"]):
        _describe_options(parser)
        parser.parse_args(arguments[:1])
    options = {}
    while arguments and arguments[0].partition("=")[0] in ("--device", "--precision"):
        option, _, value = arguments.pop(0).partition("=")
        options[option] = value or (arguments.pop(0) if arguments else "")
    choose_precision(options.get("--precision"), parser)
    if "--device" in options:
        choose_device(options["--device"], parser)
    if not arguments:
        parser.error("name a script, a module after -m, or code after -c")
    if not arguments[0].startswith("-") and not os.path.exists(arguments[0]):
        parser.error(
            f"there is no script {arguments[0]!r}. To run a module, put -m before its name"
        )
    if not hook.reaches_child_processes():
        parser.error(NO_START_UP_FILE)
    command, environment = [sys.executable, *arguments], {**os.environ, "TORCHINC": "1"}
    if os.name == "nt":  # Where exec would return to the shell at once.
        sys.exit(subprocess.call(command, env=environment))
    os.execve(sys.executable, command, environment)


def _describe_options(parser: ArgumentParser) -> None:
    """For the help alone. argparse would also take those that are meant for the program."""
    add = parser.add_argument
    add("script", metavar="SCRIPT", help="a Python file to run")
    add("arguments", metavar="ARGS", help="the program's own, which are passed on as they are")
    add_device(parser)
    add_precision(parser)
    add("-m", metavar="MODULE", help="run a module, such as spacy, in place of a script")
    add("-c", metavar="CODE", help="run a string of Python in place of a script")
