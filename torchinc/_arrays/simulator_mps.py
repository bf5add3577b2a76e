"""Which operators MPS lacks, by the table from which the installed torch was built."""

import functools
import re
from importlib.resources import files
from typing import Any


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
