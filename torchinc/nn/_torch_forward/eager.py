"""A `torch_forward` layer on its own: between its batches and its function's tensors."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._arrays.bridge import Array, is_array
from ...backends import Ops, _checks
from ...backends._boundary import boundary
from ...kernels.memory import raising_memory_error
from ...layers._batches import from_list, to_list, to_ragged
from ...model import Model
from ...types import Padded, Ragged
from ...types._nested import shallow_copy
from .function import (
    REQUIRED,
    Function,
    Output,
    RowsWithLengths,
    leaves,
    like_tree,
    owned,
    recorded,
)


def forward(function: Function, model: Model, X: Any, is_train: bool) -> tuple[Any, Callable]:
    if problem := function.missing_name(model):
        raise KeyError(f"Cannot call layer '{model.name}': {problem}.")
    ops, crossing, given = model.ops, boundary(model.ops), shallow_copy(X)
    batches = leaves(given)
    arrays, lengths = zip(*(_rows_and_lengths(ops, batch) for batch in batches))
    # An empty batch may not know its width.
    arrays = tuple(
        a.reshape(0, model.maybe_get_dim("nI") or 0) if a.shape == (0, 0) else a for a in arrays
    )
    names = [
        n for n, default in function.params.items() if default is REQUIRED or model.has_param(n)
    ]

    def run(*tensors: Tensor) -> Any:
        items = [t if n is None else RowsWithLengths(t, n) for t, n in zip(tensors, lengths)]
        params = dict(zip(names, tensors[len(items) :]))
        # Converted here, outside the caller's inference mode, so that autograd can save them.
        attrs = {
            name: crossing.tensor(value) if is_array(value := model.attrs[name]) else value
            for name in function.attrs
            if name in model.attrs
        }
        return function(like_tree(given, items), params, attrs, is_train)

    tensors = _tensors(ops, [*arrays, *map(model.get_param, names)])
    result, backprop_tensors = recorded(run, tensors, len(arrays))
    outputs: list[Output] = leaves(result)
    if function.is_rowwise and any(Y.data.shape[:1] != tensors[0].shape[:1] for Y in outputs):
        raise ValueError(f"{function.name}() is declared rowwise, but changes the number of rows.")
    kinds = [(array.shape, array.dtype) for array in map(ops.asarray, arrays)]

    @raising_memory_error
    def backprop(dY: Any) -> Any:
        gradients = backprop_tensors(*_output_gradients(ops, result, dY))
        for name, gradient in zip(names, gradients[len(kinds) :]):
            if gradient is not None:
                model.inc_grad(name, crossing.array(gradient.contiguous()))
        dXs = [_input_gradient(ops, gradient, *kind) for gradient, kind in zip(gradients, kinds)]
        return like_tree(given, [_in_form(ops, *each) for each in zip(dXs, lengths, batches)])

    def as_batch(output: Output) -> Any:
        Y = owned(output.data)
        rows = crossing.array(Y.float() if Y.dtype is torch.bfloat16 else Y)  # numpy has none.
        if output.source is not None:
            return _in_form(ops, rows, lengths[output.source], batches[output.source])
        if output.lengths is None:
            return rows
        sizes = _checks.host_lengths(output.lengths)
        _checks.rows_covered(sizes, len(rows), exactly=True, error=ValueError)
        return Ragged(rows, ops.asarray1i(sizes))

    return like_tree(result, list(map(as_batch, outputs))), backprop


def _rows_and_lengths(ops: Ops, batch: Any) -> tuple[Array, Tensor | None]:
    if is_array(batch):
        return batch, None
    if isinstance(batch, Padded) or (isinstance(batch, list) and all(map(is_array, batch))):
        batch = to_ragged(ops, to_list(ops, batch))
    if not isinstance(batch, Ragged):
        raise TypeError(
            "A torch_forward layer takes an array, a list of arrays, a Ragged, a Padded, or a "
            f"tuple of those. This {type(batch).__name__} is none of them."
        )
    sizes = _checks.host_lengths(batch.lengths)
    _checks.rows_covered(sizes, len(batch.data), exactly=True, error=ValueError)
    return batch.dataXd, torch.from_numpy(sizes)


def _tensors(ops: Ops, arrays: list[Array]) -> list[Tensor]:
    """Floats of the widest type among them, as numpy would compute in, and integers as int64."""
    crossing = boundary(ops)
    tensors = list(map(crossing.tensor, arrays))
    floats = iter(crossing.floats(*filter(Tensor.is_floating_point, tensors)))
    return [
        next(floats) if t.is_floating_point() else t if t.dtype is torch.bool else crossing.ints(t)
        for t in tensors
    ]


def _in_form(ops: Ops, rows: Array, lengths: Tensor | None, like: Any) -> Any:
    """Rows as the kind of batch that another is, which has these lengths."""
    if lengths is None:
        return rows
    _checks.rows_covered(sizes := lengths.tolist(), len(rows), exactly=True, error=ValueError)
    if isinstance(like, Ragged):
        return Ragged(rows, like.lengths)
    return from_list(ops, ops.unflatten(rows, sizes), like)


def _output_gradients(ops: Ops, result: Any, dY: Any) -> list[Tensor | None]:
    if type(result) is tuple:
        if not isinstance(dY, list | tuple) or len(dY) != len(result):
            raise ValueError(f"'dY' should be a tuple of {len(result)} gradients.")
        return [each for pair in zip(result, dY) for each in _output_gradients(ops, *pair)]
    if dY is None or not (result.data.requires_grad and result.data.numel()):
        return [None]
    gradient = boundary(ops).tensor(_rows_and_lengths(ops, dY)[0] if result.data.ndim else dY)
    _checks.shape("dY", gradient, result.data.shape)
    return [gradient]


def _input_gradient(ops: Ops, found: Tensor | None, shape: tuple[int, ...], dtype: Any) -> Array:
    """That of ids is zeros, as from the embedding layers."""
    if found is None:
        return ops.alloc(shape, dtype="int32" if len(shape) == 1 else dtype)
    return boundary(ops).array(found.contiguous())
