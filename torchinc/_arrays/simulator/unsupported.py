"""The operators and dtypes that CUDA and MPS refuse, by torch's own data.

`.ci/refused_dtypes.py` makes the table of dtypes. Operators that MPS lacks altogether are found in
the table from which the installed torch was built.
"""

import functools
import json
import re
from importlib.resources import files
from typing import Any

import torch

from ...kernels.devices import is_like_mps
from .calls import Call


def check(call: Call, device: torch.device) -> None:
    """Raise NotImplementedError if the real device would."""
    on_mps = is_like_mps(device)
    if on_mps and missing_on_mps(call.func):
        raise NotImplementedError(f"MPS doesn't implement {call.func}, and so nor does sim-mps.")
    name = call.name
    if name in ("scatter_reduce", "index_reduce"):
        name += f".{call.argument('reduce')}"
    dtype = call.tensors[0].dtype
    if dtype in _refused_dtypes("mps" if on_mps else "cuda").get(name, ()):
        real, simulated = ("MPS on macOS 14", "sim-mps") if on_mps else ("CUDA", "sim")
        raise NotImplementedError(
            f"{real} doesn't implement {name} for {dtype}, and so nor does {simulated}."
        )


@functools.cache
def _refused_dtypes(kind: str) -> dict[str, set[torch.dtype]]:
    table = json.loads((files(__package__) / "refused_dtypes.json").read_text("utf8"))[kind]
    return {key: {getattr(torch, name) for name in names.split()} for key, names in table.items()}


@functools.cache
def _entries() -> dict[str, str]:
    table = files("torchgen") / "packaged" / "ATen" / "native" / "native_functions.yaml"
    text = re.sub(r"#.*", "", table.read_text("utf8"))
    return {entry.partition("(")[0].strip(): entry for entry in text.split("- func:")[1:]}


@functools.cache
def missing_on_mps(func: Any) -> bool:
    """Whether the operator has a kernel for the CPU, but neither one for MPS nor a general one."""
    entry = _entries().get(func.name().removeprefix("aten::"), "")
    if delegate := re.search(r"structured_delegate: (\S+)", entry):
        entry += _entries()[delegate[1]]
    backends = {
        name for line in re.findall(r"^ {4}([\w, ]+):", entry, re.M) for name in line.split(", ")
    }
    return "CPU" in backends and not any(name.startswith(("MPS", "Composite")) for name in backends)
