"""Sums over repeated indices, in a form that onnxruntime gets right.

torch exports `index_add` and an accumulating `index_put` as ScatterND, which loses updates on
onnxruntime's threads. It exports `scatter_add` as ScatterElements, which doesn't.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


def _index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Any = 1) -> Tensor:
    shape = [1] * source.ndim
    shape[dim] = -1
    places = index.long().reshape(shape).expand_as(source)
    return input.scatter_add(dim, places, source if alpha == 1 else source * alpha)


def _index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    if not accumulate:
        return input.index_put(tuple(indices), values)
    places = torch.arange(input.numel(), device=input.device).view_as(input)[tuple(indices)]
    sums = input.flatten().scatter_add(0, places.flatten(), values.expand_as(places).flatten())
    return sums.view_as(input)


def _in_place(compute: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda input, *args, **kwargs: input.copy_(compute(input, *args, **kwargs))


_REPLACEMENTS: dict[Any, Callable] = {
    **dict.fromkeys((torch.index_add, Tensor.index_add), _index_add),
    **dict.fromkeys((torch.index_put, Tensor.index_put), _index_put),
    Tensor.index_add_: _in_place(_index_add),
    **dict.fromkeys((torch.index_put_, Tensor.index_put_), _in_place(_index_put)),
}


class AddingByScatter(TorchFunctionMode):
    """It reaches users' functions and modules, as well as the kernels."""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        return _REPLACEMENTS.get(func, func)(*args, **(kwargs or {}))
