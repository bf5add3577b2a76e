"""Show versions, devices, threads and the hook's state."""

import importlib
import importlib.metadata
import os
import platform
from argparse import ArgumentParser

from .. import _hook
from ..about import __version__
from ._environment import NO_START_UP_FILE


def main(arguments: list[str], parser: ArgumentParser) -> None:
    parser.parse_args(arguments)
    for label, value in _info().items():
        print(f"{label:<10}{value}")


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
        hook += f"; {NO_START_UP_FILE}"
    return {
        "torchinc": __version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "torch": torch.__version__,
        **{name: _installed_version(name) for name in ("numpy", "spacy", "thinc")},
        "cupy": str(compat.cupy_version) if compat.has_cupy else "not installed",
        "devices": ", ".join(devices),
        "backend": os.environ.get("TORCHINC_DEVICE") or "numpy (TORCHINC_DEVICE is not set)",
        "threads": importlib.import_module("torchinc._threads.count").explanation(),
        "hook": hook,
    }
