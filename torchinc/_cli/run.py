"""Run Python code with `import thinc` served by torchinc."""

import os
import subprocess
import sys
from argparse import ArgumentParser

from .._startup import hook
from ._environment import NO_START_UP_FILE, choose_device, choose_precision


def main(arguments: list[str], parser: ArgumentParser) -> None:
    """Hand over to Python itself, so that the program behaves just as it does without us."""
    parser.usage = (
        "torchinc run [--device D] [--precision P] (-m MODULE | -c CODE | SCRIPT) [ARGS ...]"
    )
    if arguments[:1] in (["-h"], ["--help"]):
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
