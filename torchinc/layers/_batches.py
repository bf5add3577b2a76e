"""Working on a batch whatever its form: an array, a list, a tuple, Ragged or Padded."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from numbers import Real
from typing import Any

from .._arrays.bridge import Array, is_array, to_numpy
from .._arrays.dtypes import cast
from .._plumbing.warning import warn_caller
from ..backends import NumpyOps, Ops, _checks
from ..backends._boundary import Boundary, boundary
from ..kernels import elementwise
from ..kernels.memory import raising_memory_error
from ..model import Model
from ..types import Padded, Ragged
from ..types._nested import convert_recursive, iterate_recursive

_Converter = Callable[[Array], Any]

NUMPY_OPS = NumpyOps()  # Several layer modules export it, as thinc's do.


def with_data(batch: Any, data: Array) -> Any:
    """Other data, laid out as this Ragged or Padded is."""
    if isinstance(batch, Ragged):
        return Ragged(data, batch.lengths)
    return Padded(data, batch.size_at_t, batch.lengths, batch.indices)


def paired(*sequences: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """`zip`, which warns if it leaves items out. An empty gradient is no mistake."""
    lengths = list(map(len, sequences))
    if 0 < min(lengths) < max(lengths):
        warn_caller(f"Got batches of different lengths, {lengths}. The extra items are ignored.")
    return zip(*sequences)


def map_arrays(func: Callable[..., Array], batch: Any, *others: Any) -> Any:
    """Apply `func` to the corresponding arrays of batches of one form, and keep that form."""
    if is_array(batch) or isinstance(batch, Real):
        return func(batch, *others)
    if isinstance(batch, Ragged | Padded):
        return with_data(batch, func(*(each.data for each in (batch, *others))))
    if not isinstance(batch, list | tuple):
        raise TypeError(f"Expected an array, a list, Ragged or Padded, got {type(batch).__name__}.")
    items = [map_arrays(func, *group) for group in paired(batch, *others)]
    return tuple(items) if isinstance(batch, tuple) else items


@raising_memory_error
def add_batches(ops: Ops, first: Any, second: Any) -> Any:
    """The sum of two batches, which are left as they are."""
    return map_arrays(partial(_add_arrays, boundary(ops)), first, second)


def _add_arrays(crossing: Boundary, X: Array, Y: Array) -> Array:
    if not (is_array(X) or is_array(Y)):
        return X + Y
    left, right = crossing.tensor(X), crossing.tensor(Y)
    if left.dtype is not right.dtype:
        common = crossing.common_type(X, Y)
        left, right = cast(left, common), cast(right, common)
    try:
        return crossing.array(elementwise.add(left, right))
    except RuntimeError:
        _checks.same_shape(left, right)
        raise


def _is_absent(gradient: Any) -> bool:
    return gradient is None or (isinstance(gradient, list | tuple) and not gradient)


def is_batch(value: Any) -> bool:
    return is_array(value) or isinstance(value, Ragged | Padded)


def data_in(value: Any) -> list[Array]:
    """The data of each batch within nested containers, in `convert_recursive`'s order."""
    return [
        batch if is_array(batch) else batch.data for batch in iterate_recursive(is_batch, value)
    ]


def map_data(convert: _Converter, value: Any, convert_layout: _Converter | None = None) -> Any:
    """Convert each array that `data_in` finds. `convert_layout` is for lengths and indices."""

    def convert_batch(batch: Any) -> Any:
        if is_array(batch):
            return convert(batch)
        twin = copy.copy(batch)
        twin.data = convert(batch.data)
        if convert_layout is not None:
            for field in {"lengths", "size_at_t", "indices"} & vars(batch).keys():
                setattr(twin, field, convert_layout(getattr(batch, field)))
        return twin

    return convert_recursive(is_batch, convert_batch, value)


def sum_gradients(ops: Ops, X: Any, gradients: list[Any]) -> Any:
    """The total of several branches' gradients for X. A branch may give None or an empty list."""
    if isinstance(X, list | tuple):
        # Branches at the start of a model give anything where nobody will read it: for Docs or
        # strings, which have no gradient, or for just the items that they used.
        whole = [d for d in gradients if isinstance(d, list | tuple) and len(d) == len(X)]
        if not whole or next(iterate_recursive(is_batch, X), None) is None:
            return gradients[0]
        gradients = whole

    def add(total: Any, gradient: Any) -> Any:
        if _is_absent(total) or _is_absent(gradient):
            return total if gradient is None or not _is_absent(total) else gradient
        if isinstance(total, list | tuple):
            items = [add(*pair) for pair in zip(total, gradient, strict=True)]
            return tuple(items) if isinstance(total, tuple) else items
        if isinstance(total, dict):
            return {key: add(total.get(key), gradient.get(key)) for key in total | gradient}
        if is_batch(total):
            return add_batches(ops, total, gradient)
        return total + gradient if hasattr(total, "__add__") else total

    return reduce(add, gradients)


def as_array(ops: Ops, batch: Any, pad: int = 0) -> Array:
    """A batch's data as one array."""
    if isinstance(batch, list | tuple):
        return ops.flatten(batch, pad=pad)
    if isinstance(batch, Ragged):
        return batch.dataXd
    return batch.data if isinstance(batch, Padded) else batch


def to_list(ops: Ops, batch: Any) -> Any:
    if isinstance(batch, Ragged):
        return ops.unflatten(batch.data, batch.lengths)
    return ops.padded2list(batch) if isinstance(batch, Padded) else batch


def to_ragged(ops: Ops, seqs: list[Array]) -> Ragged:
    return Ragged(ops.flatten(seqs), ops.asarray1i([len(seq) for seq in seqs]))


def from_list(ops: Ops, seqs: list[Array], like: Any) -> Any:
    """The sequences, in the form of another batch."""
    if isinstance(like, Ragged):
        is_alike = list(map(len, seqs)) == to_numpy(like.lengths).tolist()
        return with_data(like, ops.flatten(seqs)) if is_alike else to_ragged(ops, seqs)
    return pad_like(ops, seqs, like) if isinstance(like, Padded) else seqs


def pad_like(ops: Ops, seqs: list[Array], like: Padded) -> Padded:
    """Pad in the order of an existing batch, which `list2padded` may not choose, if they fit it."""
    ranks = to_numpy(like.indices).argsort().argsort()  # A slice of a Padded has gaps in these.
    ordered = [seqs[rank] for rank in ranks] if len(seqs) == len(ranks) else []
    if not ordered or list(map(len, ordered)) != to_numpy(like.lengths).tolist():
        return ops.list2padded(seqs)
    data = ops.insert_into((len(seqs), len(like.data), *seqs[0].shape[1:]), ordered)
    return with_data(like, ops.as_contig(data.swapaxes(0, 1)))


def as_rows(X: Array) -> Array:
    """(..., width) -> (rows, width)"""
    return X.reshape(math.prod(X.shape[:-1]), X.shape[-1])


def through(
    layer: Model,
    X: Any,
    is_train: bool,
    inwards: Callable[[Any], Any],
    outwards: Callable[[Any], Any],
) -> tuple[Any, Callable]:
    """Call a layer that works on another form of batch, converting both ways in both passes."""
    Y, backprop_layer = layer(inwards(X), is_train)
    # For an empty batch, an empty list is a true gradient, not the lack of one.
    has_items = not isinstance(X, Ragged | Padded) or len(X) > 0
    # Nor can an empty batch's gradient say how wide it is, so the output stands in for it.
    empty = Y if is_array(Y) and 0 in Y.shape else None

    def backprop(dY: Any) -> Any:
        dX = backprop_layer(inwards(dY) if empty is None else empty)
        return dX if _is_absent(dX) and has_items else outwards(dX)

    return outwards(Y), backprop
