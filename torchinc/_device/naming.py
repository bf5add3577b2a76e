"""Finding a torch device by name."""

import importlib

import torch

# The simulated accelerators are two devices of one torch backend.
SIMULATED = {"sim": 0, "sim-mps": 1}


def name_of(device: torch.device) -> str:
    """The inverse of `find_device`."""
    return list(SIMULATED)[device.index or 0] if device.type == "sim" else str(device)


def has_float64(device: torch.device) -> bool:
    kind = device.type
    return kind != "mps" and not (kind == "sim" and device.index == SIMULATED["sim-mps"])


def available_devices() -> list[str]:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return ["cpu", *gpus, *["mps"] * torch.backends.mps.is_available()]


def missing_device(wanted: str) -> ValueError:
    if wanted.startswith("mps"):
        advice = "MPS needs macOS on Apple silicon, and an arm64 build of Python and torch."
    elif torch.version.cuda or torch.version.hip:
        advice = "Check the GPU's number, its driver, and CUDA_VISIBLE_DEVICES."
    else:
        advice = "Install a CUDA or ROCm build of torch: https://pytorch.org/get-started/locally/"
    found = f"torch {torch.__version__} found: {', '.join(available_devices())}"
    return ValueError(f"Cannot use device '{wanted}'. {found}. {advice}")


def find_device(name: str | torch.device) -> torch.device:
    """The device as its tensors will report it, or a ValueError that says what there is."""
    name = name_of(name) if isinstance(name, torch.device) else name
    if name in SIMULATED:
        # By name, since the simulator is experimental and belongs with the testing tools.
        importlib.import_module("torchinc.testing._simulator").register()
        return torch.device("sim", SIMULATED[name])
    try:
        device = torch.device(name)
    except RuntimeError:
        choices = ", ".join(["cpu", "cuda", "cuda:N", "mps", *SIMULATED])
        raise ValueError(f"Unknown device '{name}'. Use one of: {choices}.") from None
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:  # Each backend has its own.
        raise missing_device(name) from error
