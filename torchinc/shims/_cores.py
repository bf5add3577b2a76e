"""How many threads a wrapped module gets."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from .._arrays.bridge import is_torch_array
from .._startup.threads import count, load
from ..kernels.cores import on_enough_cores, on_one_core
from ..kernels.tuning import ONE_CORE_PRODUCTS, PRODUCTS_PER_VALUE
from ..types._nested import iterate_recursive

_Result = TypeVar("_Result")


def on_cores_for(
    module: Any, inputs: Any, run: Callable[[], _Result], *, is_train: bool
) -> _Result:
    """Call `run`, which is the module's forward or backward pass for these inputs.

    Small operators gain from a second thread only while it spins, so on shared cores they get one.
    Training keeps its count whatever the load, since its results have to repeat.
    """
    count.before_computing()
    threads, may_use_one = torch.get_num_threads(), load.is_shared() and not is_train
    if threads <= (1 if may_use_one else 2) or count.is_users():
        return run()
    products = _largest_operator(module, inputs)
    if products is None:
        return run()
    if may_use_one and products <= ONE_CORE_PRODUCTS:
        return on_one_core(run)
    return on_enough_cores(products, run)


def _largest_operator(module: Any, inputs: Any) -> int | None:
    """An estimate in multiplications, for dense layers on the CPU. None for any other module."""
    tensors = list(iterate_recursive(is_torch_array, inputs))
    if not (isinstance(module, nn.Module) and tensors and all(map(_is_plain, tensors))):
        return None
    weights = [
        parameter
        for part in module.modules()
        if not isinstance(part, nn.Embedding | nn.EmbeddingBag)
        for parameter in part.parameters(recurse=False)
    ]
    if not all(map(_is_plain, weights)):
        return None
    # Sound and images are no rows of vectors, and a convolution's work isn't told by its input.
    widths = {size for W in weights for size in W.shape}
    floats = (X for X in tensors if X.is_floating_point() and X.ndim)
    if any(W.ndim > 2 for W in weights) or not widths.issuperset(X.shape[-1] for X in floats):
        return None
    largest = max(map(Tensor.numel, weights), default=0)
    return max(max(rows_in(X) * largest, X.numel() * PRODUCTS_PER_VALUE) for X in tensors)


def _is_plain(tensor: Tensor) -> bool:
    return tensor.is_cpu and not (tensor.is_nested or nn.parameter.is_lazy(tensor))


def rows_in(X: Tensor) -> int:
    """A guess at how many rows a module's dense layers get: one for each vector, or for each id."""
    if X.is_nested or X.dtype is torch.bool:  # A mask may have a value for each pair.
        return 0
    return X.shape[:-1].numel() if X.is_floating_point() else X.numel()
