"""Class labels as distributions."""

from .._arrays.bridge import Array
from .._plumbing.warning import warn_caller
from ..kernels.losses import one_hot
from ..kernels.memory import raising_memory_error
from ..kernels.tables import wrap_ids
from ._current import ops_of


@raising_memory_error
def to_categorical(
    Y: Array, n_classes: int | None = None, *, label_smoothing: float = 0.0
) -> Array:
    """(...) labels -> float32 (..., n_classes). The other classes share `label_smoothing`."""
    ops = ops_of(Y)
    labels = ops._boundary.ints(Y)
    classes = int(labels.max()) + 1 if n_classes is None else n_classes
    _check_smoothing(label_smoothing, classes)
    _, may_be_negative = ops._boundary.checked_ids(Y, -classes, classes, "a set of classes")
    if may_be_negative and labels.numel() and (lowest := int(labels.min())) < 0:
        warn_caller(f"The label {lowest} counts from the end, and so is class {classes + lowest}.")
        labels = wrap_ids(labels, classes)
    return ops._boundary.array(one_hot(labels, classes, label_smoothing))


def _check_smoothing(smoothing: float, classes: int) -> None:
    if smoothing < 0:
        raise ValueError(f"The label_smoothing parameter can't be negative, got {smoothing}.")
    if smoothing and classes < 2:
        raise ValueError(
            f"n_classes should be greater than 1 for label smoothing, but {classes} was given."
        )
    if classes < 1:
        raise ValueError(f"n_classes should be at least 1, got {classes}.")
    limit = (classes - 1) / classes
    if smoothing and smoothing >= limit:
        raise ValueError(
            f"With {classes} classes the label_smoothing parameter must be below {limit}, or the "
            f"true class would not be the likeliest. Got {smoothing}."
        )
