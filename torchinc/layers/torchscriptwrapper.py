"""TorchScript modules as layers."""

from collections.abc import Callable
from typing import Any

import torch
from torch.jit._script import script  # From torch 2.16, `torch.jit` lacks it.

from ..model import Model
from ..shims import PyTorchGradScaler, PyTorchShim, TorchScriptShim
from .pytorchwrapper import forward, wrap_shim

__all__ = ["TorchScriptWrapper_v1", "forward", "pytorch_to_torchscript_wrapper"]


def TorchScriptWrapper_v1(
    torchscript_model: torch.jit.ScriptModule | None = None,
    convert_inputs: Callable | None = None,
    convert_outputs: Callable | None = None,
    mixed_precision: bool = False,
    grad_scaler: PyTorchGradScaler | None = None,
    device: torch.device | None = None,
) -> Model[Any, Any]:
    """PyTorchWrapper_v2 for a scripted module. With None for it, the layer is one to load into."""
    shim = TorchScriptShim(torchscript_model, None, None, mixed_precision, grad_scaler, device)
    return wrap_shim("pytorch_script", shim, convert_inputs, convert_outputs)


def pytorch_to_torchscript_wrapper(model: Model) -> Model[Any, Any]:
    """A wrapper like this PyTorch one, around its module compiled to TorchScript."""
    shim = model.shims[0] if model.shims else None
    if not isinstance(shim, PyTorchShim) or not isinstance(shim._model, torch.nn.Module):
        raise ValueError(f"Expected a PyTorchShim that holds a module in '{model.name}'.")
    converters = model.attrs["convert_inputs"], model.attrs["convert_outputs"]
    return TorchScriptWrapper_v1(
        script(shim._model), *converters, shim._mixed_precision, shim._grad_scaler, shim.device
    )
