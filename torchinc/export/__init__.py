"""Models as pure torch modules, which need none of torchinc's machinery to run."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from ..model import Model
from . import _custom
from ._module import ExportedModule
from ._tracing import ExportError

__all__ = ["ExportError", "ExportedModule", "lowering", "to_torch"]

ExportError.__module__ = ExportedModule.__module__ = __name__  # Pickles name them here.
_Build = TypeVar("_Build", bound=Callable[[Model], torch.nn.Module])


def to_torch(model: Model, example: Any = None) -> ExportedModule:
    """An initialized model as an ordinary torch module, on a copy of its weights, in eval mode.

    The module takes a tensor for each array, with 64-bit keys as the int64 of the same bits, and
    rows and lengths for sequences. It gives tensors, and for sequences just their rows.

    example: an input as the model takes it, for where the layers leave its form open.

    >>> from torchinc.api import Relu, chain, reduce_mean, with_array
    >>> module = to_torch(chain(with_array(Relu(2, 3)), reduce_mean()).initialize())
    >>> module(torch.ones(5, 3), torch.tensor([4, 1])).shape
    torch.Size([2, 2])
    """
    if not isinstance(model, Model):
        raise TypeError(
            f"Expected a torchinc Model, got {type(model).__module__}.{type(model).__name__}. "
            "For a spaCy component, set TORCHINC=1 and pass the component's `.model`."
        )
    return ExportedModule(model, example)


def lowering(forward: Callable) -> Callable[[_Build], _Build]:
    """Register `build(layer) -> torch.nn.Module` for exporting layers with this forward function.

    The module takes and gives tensors as those from `to_torch` do, and holds its own weights.

    >>> def forward(model, X, is_train):
    ...     Y = model.ops.xp.tanh(X)
    ...     return Y, lambda dY: dY * (1 - Y**2)
    >>> @lowering(forward)
    ... def build(layer):
    ...     return torch.nn.Tanh()
    >>> to_torch(Model("tanh", forward))(torch.zeros(1, 2))
    tensor([[0., 0.]])
    """

    def register(build: _Build) -> _Build:
        _custom.register(forward, build)
        return build

    return register
