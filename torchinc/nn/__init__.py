"""Models as torch modules."""

import torch

from ..model import Model
from ._module import ModelModule

__all__ = ["ModelModule", "as_module"]

ModelModule.__module__ = __name__  # Pickles name it here.


def as_module(model: Model) -> torch.nn.Module:
    """An initialized model as a torch module, on the model's own weights.

    It takes what the model takes, with tensors for arrays, and gives tensors where the model gives
    arrays. Autograd reaches its parameters and inputs. Like any new module it is in training mode.
    """
    return ModelModule(model)
