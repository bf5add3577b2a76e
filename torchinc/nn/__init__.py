"""Layers from torch functions, models as torch modules, and the precision of wrapped modules."""

import torch

from .._plumbing.precision import use_precision
from ..model import Model
from ._module import ModelModule
from ._torch_forward import torch_forward

__all__ = ["ModelModule", "as_module", "torch_forward", "use_precision"]

ModelModule.__module__ = torch_forward.__module__ = __name__  # Pickles name them here.


def as_module(model: Model) -> torch.nn.Module:
    """An initialized model as a torch module, on the model's own weights.

    It takes what the model takes, with tensors for arrays, and gives tensors where the model gives
    arrays. Autograd reaches its parameters and inputs. Like any new module it is in training mode.

    >>> from torchinc.api import Relu
    >>> module = as_module(Relu(2, 3).initialize())
    >>> module(torch.ones(5, 3)).sum().backward()
    >>> module.relu_0.W.grad.shape
    torch.Size([2, 3])
    """
    return ModelModule(model)
