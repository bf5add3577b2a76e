"""Make the simulators' table of refused dtypes from the operator data of the installed torch.

Usage: pip install expecttest && python .ci/refused_dtypes.py

torch's own test suite imports expecttest, and takes too long to load for the simulators to ask it.
"""

import ast
import json
import re
from collections import defaultdict
from pathlib import Path

import torch
from torch.testing._internal import common_mps, common_utils

OLDEST_MACOS = 14.0
TABLE = Path(__file__).parents[1] / "torchinc/_arrays/simulator/refused_dtypes.json"
# Without bfloat16, for which the data depend on the GPU that is present.
NAMES = "bool uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128"
DTYPES = {name: getattr(torch, name) for name in NAMES.split()}
# Each of their reductions is a variant in torch's data, with dtypes of its own.
REDUCING = "scatter_reduce", "index_reduce"
WITH_KERNELS = {
    name
    for key in ("CPU", "CompositeExplicitAutograd")
    for name in torch._C._dispatch_get_registrations_for_dispatch_key(key)
}


def unimplemented_on_mps():
    """Dtypes by operator and variant. The table is local to a function that only Macs define."""
    for node in ast.walk(ast.parse(Path(common_mps.__file__).read_text("utf8"))):
        if isinstance(node, ast.AnnAssign) and node.target.id == "UNIMPLEMENTED_XFAILLIST":
            table = eval(ast.unparse(node.value), {"torch": torch, "MACOS_VERSION": OLDEST_MACOS})
            table.pop("bincount", None)  # It runs, and is listed for giving no float64.
            return table
    raise LookupError(f"{common_mps.__file__} no longer has its table of unimplemented operators.")


def dispatched_name(info):
    """The name under which a device gets the operator. It never gets one that is made of others."""
    name = (info.aten_name or info.name).removeprefix("nn.functional.").replace(".", "_")
    if re.fullmatch(r"conv(_transpose)?\dd", name):
        return "convolution"
    packet = getattr(torch.ops.aten, name, None)
    overloads = [getattr(packet, each) for each in packet.overloads()] if packet else []
    return name if any(each.name() in WITH_KERNELS for each in overloads) else None


def refused(operators, device, also):
    """The dtypes that the CPU takes, and that no variant of the operator takes on the device."""
    on_cpu, on_device = defaultdict(set), defaultdict(set)
    for info in operators:
        if name := dispatched_name(info):
            key = f"{name}.{info.variant_test_name}" if name in REDUCING else name
            # An operator that is missing altogether shows in the installed torch's dispatch table.
            missing = also.get(info.name + info.variant_test_name) or ()
            on_cpu[key] |= info.supported_dtypes("cpu")
            on_device[key] |= info.supported_dtypes(device) - set(missing)
    impossible = {torch.float64, torch.complex128} if device == "mps" else set()
    lacking = {key: on_cpu[key] - on_device[key] - impossible for key in sorted(on_cpu)}
    names = {key: [n for n, d in DTYPES.items() if d in found] for key, found in lacking.items()}
    return {key: " ".join(found) for key, found in names.items() if found}


def main():
    common_utils.MACOS_VERSION = OLDEST_MACOS
    from torch.testing._internal.common_methods_invocations import op_db

    table = {
        "source": f"torch {torch.__version__.partition('+')[0]}, for macOS {OLDEST_MACOS:g}",
        "cuda": refused(op_db, "cuda", {}),
        "mps": refused(op_db, "mps", unimplemented_on_mps()),
    }
    TABLE.write_text(json.dumps(table, indent=1) + "\n")


if __name__ == "__main__":
    main()
