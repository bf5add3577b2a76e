"""Show versions, devices, threads and the hook's state."""

import importlib.metadata
import importlib.util
import os
import platform
from argparse import ArgumentParser

from .._startup import hook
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
    from .. import compat
    from .._startup.threads import count

    torch = compat.torch
    devices = ["cpu"]
    for index in range(torch.cuda.device_count()):
        devices.append(f"cuda:{index} ({torch.cuda.get_device_name(index)})")
    if compat.has_torch_mps_gpu:
        devices.append("mps")
    state = "active" if hook.is_active() else "not active (set TORCHINC=1, or use `torchinc run`)"
    if not hook.reaches_child_processes():
        state += f"; {NO_START_UP_FILE}"
    return {
        "torchinc": __version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "torch": torch.__version__,
        **{name: _installed_version(name) for name in ("numpy", "spacy", "thinc")},
        "cupy": str(compat.cupy_version) if compat.has_cupy else "not installed",
        "devices": ", ".join(devices),
        "backend": os.environ.get("TORCHINC_DEVICE") or "numpy (TORCHINC_DEVICE is not set)",
        "threads": count.explanation(),
        "precision": _precision(),
        "hook": state,
        "parser": _parser_steps(),
        "spans": _transformer_spans(),
    }


def _precision() -> str:
    from ..backends._devices import get_torch_default_device
    from ..shims._dense import describe

    try:
        return describe(get_torch_default_device())
    except ValueError as error:  # A bad setting is one of the things that info is run to find.
        return str(error)


def _parser_steps() -> str:
    from .._spacy import patches

    if importlib.util.find_spec("spacy") is None:
        return "spaCy is not installed"
    if hook.is_active():
        reason, when = patches.reason_not_to_patch_parser(), ""
    else:  # Importing spaCy now would load stock thinc.
        version = _installed_version("spacy")
        reason = patches.why_switched_off() or patches.why_unknown_version(version)
        when = ", once the hook is active"
        if not patches.is_known(version):
            when += f", if they agree with spaCy {version}'s on a probe"
    return f"spaCy's steps, as {reason}" if reason else f"torchinc's steps{when}"


def _transformer_spans() -> str:
    from .. import _padding

    states = []
    for plugin in _padding.PLUGINS:
        if _padding.installed_version(plugin.name):
            reason = _padding.why_plugin_stays(plugin)
            when = "" if reason or hook.is_active() else ", once the hook is active"
            which = "" if reason else " in the models that torchinc knows"
            states.append(f"{plugin.name}: {_padding.described(reason)}{which}{when}")
    return "; ".join(states) or "no transformer plugin is installed"
