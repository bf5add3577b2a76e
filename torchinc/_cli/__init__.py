"""The `torchinc` command. It imports torch only when a subcommand needs it."""

import argparse
import sys
from collections.abc import Sequence

from ..about import __version__
from . import export, info, inspect, profile, run, train


def main(argv: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="torchinc", description="thinc's API on torch.")
    parser.add_argument("--version", action="version", version=f"torchinc {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    modules = {
        "info": info,
        "inspect": inspect,
        "run": run,
        "profile": profile,
        "train": train,
        "export": export,
    }
    for name, module in modules.items():
        commands.add_parser(name, help=module.__doc__, description=module.__doc__)
    # Each command reads its own arguments, as some hand them on to another program.
    command = parser.parse_args(arguments[:1]).command
    modules[command].main(arguments[1:], commands.choices[command])
