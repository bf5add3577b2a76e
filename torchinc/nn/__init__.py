"""Models as torch modules, and the precision of torch modules within models."""

import torch

from .._plumbing.precision import use_precision
from ..model import Model
from ._module import ModelModule

__all__ = ["ModelModule", "as_module", "use_precision"]

ModelModule.__module__ = __name__  # Pickles name it here.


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
