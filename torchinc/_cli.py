"""The `torchinc` command. It imports torch only when a subcommand needs it."""

import argparse
import importlib
import importlib.metadata
import os
import platform
import subprocess
import sys
from collections.abc import Sequence

from . import _hook
from .about import __version__

_RUN_USAGE = "torchinc run [--device D] (-m MODULE | -c CODE | SCRIPT) [ARGS ...]"
_NO_START_UP_FILE = "torchinc.pth is missing, so TORCHINC=1 has no effect: reinstall with pip"


def main(argv: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="torchinc", description="thinc's API on torch.")
    parser.add_argument("--version", action="version", version=f"torchinc {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show versions, devices, threads and the hook's state")
    purpose = "run Python code with `import thinc` served by torchinc"
    run = commands.add_parser("run", help=purpose, description=purpose, usage=_RUN_USAGE)
    # What follows `run` is the program's own, so argparse must not read options from it.
    if arguments[:1] == ["run"] and arguments[1:2] not in (["-h"], ["--help"]):
        _run(arguments[1:], run)
    else:
        parser.parse_args(arguments)
        for label, value in _info().items():
            print(f"{label:<10}{value}")


def _run(arguments: list[str], parser: argparse.ArgumentParser) -> None:
    """Hand over to Python itself, so that the program behaves just as it does without us."""
    environment = {**os.environ, "TORCHINC": "1"}
    if arguments and arguments[0].partition("=")[0] == "--device":
        device = arguments.pop(0).partition("=")[2] or (arguments.pop(0) if arguments else "")
        try:
            importlib.import_module("torchinc._device.naming").find_device(device)
        except ValueError as error:
            parser.error(str(error))
        environment["TORCHINC_DEVICE"] = device
    if not arguments:
        parser.error("name a script, a module after -m, or code after -c")
    if not arguments[0].startswith("-") and not os.path.exists(arguments[0]):
        parser.error(
            f"there is no script {arguments[0]!r}. To run a module, put -m before its name"
        )
    if not _hook.reaches_child_processes():
        parser.error(_NO_START_UP_FILE)
    command = [sys.executable, *arguments]
    if os.name == "nt":  # Where exec would return to the shell at once.
        sys.exit(subprocess.call(command, env=environment))
    os.execve(sys.executable, command, environment)


def _installed_version(distribution: str) -> str:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _info() -> dict[str, str]:
    compat = importlib.import_module("torchinc.compat")
    torch = compat.torch
    devices = ["cpu"]
    for index in range(torch.cuda.device_count()):
        devices.append(f"cuda:{index} ({torch.cuda.get_device_name(index)})")
    if compat.has_torch_mps_gpu:
        devices.append("mps")
    hook = "active" if _hook.is_active() else "not active (set TORCHINC=1, or use `torchinc run`)"
    if not _hook.reaches_child_processes():
        hook += f"; {_NO_START_UP_FILE}"
    return {
        "torchinc": __version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "torch": torch.__version__,
        **{name: _installed_version(name) for name in ("numpy", "spacy", "thinc")},
        "cupy": str(compat.cupy_version) if compat.has_cupy else "not installed",
        "devices": ", ".join(devices),
        "backend": os.environ.get("TORCHINC_DEVICE") or "numpy (TORCHINC_DEVICE is not set)",
        "threads": f"{torch.get_num_threads()} (of {os.cpu_count()} CPUs)",
        "hook": hook,
    }
