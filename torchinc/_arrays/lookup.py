"""Finding a torch device by name."""

import torch

from .. import compat
from .naming import SIMULATED, name_of


def available_devices() -> list[str]:
    # The count comes from NVML, and includes GPUs whose driver is too old for this build of torch.
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = [f"cuda:{index}" for index in range(count)]
    return ["cpu", *gpus, *["mps"] * torch.backends.mps.is_available()]


def reason_not_to_use_mps() -> str | None:
    """Why MPS isn't picked by default. A user may still ask for it, as for a wrapped module."""
    if compat.torch_version.release >= (2, 10):
        return None
    return (
        f"torch {compat.torch_version} has no embedding_bag for MPS, which embeddings need. "
        "Upgrade it: pip install 'torch>=2.10'"
    )


def default_device() -> str:
    """The first GPU that can run any model, or else the CPU."""
    gpus = [
        name for name in available_devices()[1:] if name != "mps" or not reason_not_to_use_mps()
    ]
    return gpus[0] if gpus else "cpu"


def missing_device_error(wanted: str) -> ValueError:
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
        raise missing_device_error(name) from error
