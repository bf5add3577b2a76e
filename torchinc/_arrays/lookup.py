"""Finding a torch device by name."""

import torch

from .naming import SIMULATED, name_of


def available_devices() -> list[str]:
    # The count comes from NVML, and includes GPUs whose driver is too old for this build of torch.
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = [f"cuda:{index}" for index in range(count)]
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
        from . import simulator  # Only when asked for, as it uses an experimental part of torch.

        simulator.register()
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
