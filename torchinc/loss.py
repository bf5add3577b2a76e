"""Losses.

As in thinc, cross-entropy's gradient is that of the scores *before* a softmax, and the "loss"
reported by it and by L2Distance is the sum of the squared gradient.
"""

from abc import abstractmethod
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Generic, TypeVar

import numpy

from ._arrays.array import DeviceArray
from ._arrays.bridge import Array, to_numpy
from ._startup import _incidental
from .backends._boundary import boundary
from .backends._categorical import to_categorical
from .backends._current import ops_of
from .config import registry
from .kernels import elementwise, losses
from .kernels.memory import raising_memory_error
from .types import Floats2d, Ints1d

__all__ = [
    "CategoricalCrossentropy",
    "CosineDistance",
    "L2Distance",
    "SequenceCategoricalCrossentropy",
]

GuessT = TypeVar("GuessT")
TruthT = TypeVar("TruthT")
GradT = TypeVar("GradT")
LossT = TypeVar("LossT")
IntsOrFloats = Ints1d | Floats2d
IntsOrFloatsOrStrs = IntsOrFloats | Sequence[int] | Sequence[str]


class Loss(Generic[GuessT, TruthT, GradT, LossT]):
    """Subclasses define `get_grad` and `get_loss`. Calling one gives both."""

    def __init__(self, **kwargs: Any) -> None:
        pass

    def __call__(self, guesses: GuessT, truths: TruthT) -> tuple[GradT, LossT]:
        return self.get_grad(guesses, truths), self.get_loss(guesses, truths)

    @abstractmethod
    def get_grad(self, guesses: GuessT, truths: TruthT) -> GradT: ...

    @abstractmethod
    def get_loss(self, guesses: GuessT, truths: TruthT) -> LossT: ...


class _SquaredGradientLoss(Loss):
    def __call__(self, guesses: Any, truths: Any) -> tuple[Any, float]:
        gradient = self.get_grad(guesses, truths)
        return gradient, self._get_loss_from_grad(gradient)

    def get_loss(self, guesses: Any, truths: Any) -> float:
        return self._get_loss_from_grad(self.get_grad(guesses, truths))

    def _get_loss_from_grad(self, gradient: Any) -> float:
        total = boundary(ops_of(gradient)).compute(losses.sum_of_squares, gradient)
        return total.astype("int64") if _is_whole(gradient) else total


def _check_shapes(what: str, guesses: Array, truths: Array) -> None:
    if guesses.shape != truths.shape:
        raise ValueError(
            f"Cannot calculate {what}: mismatched shapes: {guesses.shape} vs {truths.shape}."
        )


def _is_whole(array: Array) -> bool:
    return getattr(array.dtype, "kind", None) == "i"


def _divisor(normalize: bool, batch: Any) -> int:
    return max(len(batch), 1) if normalize else 1


class CategoricalCrossentropy(_SquaredGradientLoss):
    """Truths are distributions, class numbers, or class names from `names`.

    A row whose label is `missing_value` gets no gradient. A name that starts with `neg_prefix`
    says only that the row is not of that class.
    """

    def __init__(
        self,
        *,
        normalize: bool = True,
        names: Sequence[str] | None = None,
        missing_value: str | int | None = None,
        neg_prefix: str | None = None,
        label_smoothing: float = 0.0,
    ) -> None:
        self.normalize = normalize
        self.names = names
        self.missing_value = missing_value
        self.neg_prefix = neg_prefix
        self.label_smoothing = label_smoothing
        self._name_to_i: dict[Any, Any] = {
            name: i for i, name in enumerate(() if names is None else names)
        }

    def convert_truths(self, truths: Any, guesses: Array) -> tuple[Array, Array]:
        """The target distributions and a mask of the cells that count, shaped like the guesses."""
        edge = boundary(ops_of(guesses))
        return edge.with_numpy_indexing(self._target_and_mask, truths, guesses)

    def _target_and_mask(self, truths: Any, guesses: Array) -> tuple[Array, Array]:
        ops = ops_of(guesses)
        mask = ops.xp.ones(guesses.shape, dtype="float32")
        if len(truths) != len(guesses):
            raise ValueError(
                "Cannot calculate CategoricalCrossentropy loss: mismatched shapes: "
                f"{len(truths)} truths for {len(guesses)} rows of guesses."
            )
        if getattr(truths, "ndim", None) == guesses.ndim:
            if self.missing_value is not None:
                mask[self._is_missing(to_numpy(truths).argmax(-1))] = 0
            return self._unsmoothed(truths), mask
        labels, missing, negated = self._read_labels(truths)
        mask[missing] = 0
        if labels.ndim == guesses.ndim:  # One probability for each row, and a list of 0 and 1.
            return self._unsmoothed(ops.asarray1i(labels)), mask
        classes = guesses.shape[-1]
        # A missing row's target is masked out, so it needn't be a class, and may be negative.
        is_class = (-classes <= labels) & (labels < classes)
        labels = numpy.where(missing, numpy.where(is_class, labels % max(classes, 1), 0), labels)
        target = to_categorical(ops.asarray(labels), classes, label_smoothing=self.label_smoothing)
        if negated:
            target[negated] = mask[negated] = 0
            mask[negated, labels[negated]] = 1
        return target, mask

    def _unsmoothed(self, distributions: Array) -> Array:
        if self.label_smoothing:
            raise ValueError("Label smoothing needs labels, but the truths are distributions.")
        return distributions

    def _is_missing(self, labels: Array) -> Array:
        if self.missing_value is None or isinstance(self.missing_value, str):
            return numpy.zeros(labels.shape, dtype=bool)
        return labels == self.missing_value

    def _read_labels(self, truths: Any) -> tuple[Array, Array, list[int]]:
        """Class numbers, which rows are missing, and the negated rows."""
        if not isinstance(truths, list | tuple):
            labels = to_numpy(truths)
            return labels, self._is_missing(labels), []
        numbers, negated = [], []
        absent = [truth == self.missing_value for truth in truths]
        for row, truth in enumerate(truths):
            if absent[row]:
                truth = truth if isinstance(truth, Integral) else 0
            elif isinstance(truth, numpy.integer):
                truth = self._name_to_i.get(truth, truth)  # `names` may be numbers too.
            elif not isinstance(truth, int):
                if self.neg_prefix and truth and truth.startswith(self.neg_prefix):
                    negated.append(row)
                    truth = truth.removeprefix(self.neg_prefix)
                truth = self._class_number(truth)
            numbers.append(truth)
        return numpy.array(numbers, dtype="int64"), numpy.array(absent, dtype=bool), negated

    def _class_number(self, name: Any) -> int:
        if self.names is None:
            raise ValueError(
                f"Cannot calculate loss from the label {name!r} without the classes' names. "
                "Give them as in CategoricalCrossentropy(names=['NOUN', 'VERB'])."
            )
        return self._name_to_i[name]

    @raising_memory_error
    def get_grad(self, guesses: Array, truths: Any) -> Array:
        target, mask = self.convert_truths(truths, guesses)
        _check_shapes("CategoricalCrossentropy loss", guesses, target)
        ops = ops_of(guesses)
        tensors = [*boundary(ops).promoted(guesses, target), boundary(ops).tensor(mask)]
        for what, tensor in zip(("guesses", "truth values"), tensors):
            if losses.outside_unit_interval(tensor):
                raise ValueError(
                    f"Cannot calculate CategoricalCrossentropy loss with {what} outside [0, 1]."
                )
        return boundary(ops).array(
            losses.difference(*tensors, over=_divisor(self.normalize, guesses))
        )


class SequenceCategoricalCrossentropy(_SquaredGradientLoss):
    """CategoricalCrossentropy over a list of sequences. `normalize` divides by their number."""

    def __init__(
        self,
        *,
        normalize: bool = True,
        names: Sequence[str] | None = None,
        missing_value: str | int | None = None,
        neg_prefix: str | None = None,
        label_smoothing: float = 0.0,
    ) -> None:
        self.normalize = normalize
        self.cc = CategoricalCrossentropy(
            names=names,
            normalize=False,
            neg_prefix=neg_prefix,
            missing_value=missing_value,
            label_smoothing=label_smoothing,
        )

    def get_grad(self, guesses: Sequence[Array], truths: Sequence[Any]) -> list[Array]:
        if len(guesses) != len(truths):
            raise ValueError(
                "Cannot calculate SequenceCategoricalCrossentropy loss: "
                f"got {len(guesses)} sequences of guesses and {len(truths)} of truths."
            )
        all_truths = _joined_truths(guesses, truths) if self._can_join(guesses) else None
        if all_truths is not None:
            ops = ops_of(guesses[0])
            gradient = self.cc.get_grad(ops.xp.concatenate(guesses), all_truths)
            if self.normalize:
                gradient = boundary(ops).call(elementwise.divide, gradient, by=len(guesses))
            return ops.unflatten(gradient, list(map(len, guesses)))
        gradients = [self.cc.get_grad(*pair) for pair in zip(guesses, truths)]
        if not self.normalize:
            return gradients
        return [boundary(ops_of(d)).call(elementwise.divide, d, by=len(guesses)) for d in gradients]

    def _get_loss_from_grad(self, gradient: Sequence[Array]) -> float:
        if self._can_join(gradient):
            gradient = [ops_of(gradient[0]).xp.concatenate(gradient)]
        return sum(map(self.cc._get_loss_from_grad, gradient), 0.0)

    def _can_join(self, arrays: Sequence[Array]) -> bool:
        """Whether to treat the sequences as one, so as to wait for an accelerator only once."""
        is_plain = type(self.cc) is CategoricalCrossentropy and not self.cc.normalize
        if not (is_plain and isinstance(arrays, list | tuple) and _are_alike(arrays)):
            return False
        first = arrays[0]
        return type(first) is DeviceArray and first.ndim == 2 and first.device.type != "cpu"


def _are_alike(arrays: Sequence[Any]) -> bool:
    if not all(type(x) in (DeviceArray, numpy.ndarray) and x.ndim for x in arrays):
        return False
    return len({(type(x), getattr(x, "device", None), x.dtype, x.shape[1:]) for x in arrays}) == 1


def _joined_truths(guesses: Sequence[Array], truths: Sequence[Any]) -> Any:
    """None if they are of mixed kinds, or if a sequence has the wrong number of them."""
    if any(len(labels) != len(rows) for rows, labels in zip(guesses, truths)):
        return None
    if all(isinstance(labels, list | tuple) for labels in truths):
        return [label for labels in truths for label in labels]
    return numpy.concatenate(list(truths)) if _are_alike(truths) else None


class L2Distance(_SquaredGradientLoss):
    __call__ = Loss.__call__  # As in thinc, it goes through a subclass's `get_loss`.

    def __init__(self, *, normalize: bool = True) -> None:
        self.normalize = normalize

    def get_grad(self, guesses: Array, truths: Array) -> Array:
        _check_shapes("L2 distance", guesses, truths)
        ops, over = ops_of(guesses), _divisor(self.normalize, guesses)
        gradient = boundary(ops).compute(losses.difference, guesses, truths, over=over)
        return (
            gradient if self.normalize else boundary(ops).whole_if_given(gradient, guesses, truths)
        )


class CosineDistance(Loss):
    """One minus each row's cosine. `ignore_zeros` leaves out rows whose truth is all zeros."""

    def __init__(self, *, normalize: bool = True, ignore_zeros: bool = False) -> None:
        self.normalize = normalize
        self.ignore_zeros = ignore_zeros

    def get_similarity(self, guesses: Array, truths: Array) -> Array:
        """(rows, width), (rows, width) -> (rows, 1)"""
        _check_shapes("cosine similarity", guesses, truths)
        return boundary(ops_of(guesses)).compute(losses.cosine_similarity, guesses, truths)

    def _run(self, kernel: Any, guesses: Array, truths: Array) -> Array:
        _check_shapes("cosine similarity", guesses, truths)
        options = {"ignore_zeros": self.ignore_zeros, "over": _divisor(self.normalize, guesses)}
        return boundary(ops_of(guesses)).compute(kernel, guesses, truths, **options)

    def get_grad(self, guesses: Array, truths: Array) -> Array:
        return self._run(losses.backprop_cosine_distance, guesses, truths)

    def get_loss(self, guesses: Array, truths: Array) -> float:
        return self._run(losses.cosine_distance, guesses, truths)


@registry.losses("CategoricalCrossentropy.v1")
def configure_CategoricalCrossentropy_v1(
    *,
    normalize: bool = True,
    names: Sequence[str] | None = None,
    missing_value: str | int | None = None,
) -> CategoricalCrossentropy:
    return CategoricalCrossentropy(**locals())


@registry.losses("CategoricalCrossentropy.v2")
def configure_CategoricalCrossentropy_v2(
    *,
    normalize: bool = True,
    names: Sequence[str] | None = None,
    missing_value: str | int | None = None,
    neg_prefix: str | None = None,
) -> CategoricalCrossentropy:
    return CategoricalCrossentropy(**locals())


@registry.losses("CategoricalCrossentropy.v3")
def configure_CategoricalCrossentropy_v3(
    *,
    normalize: bool = True,
    names: Sequence[str] | None = None,
    missing_value: str | int | None = None,
    neg_prefix: str | None = None,
    label_smoothing: float = 0.0,
) -> CategoricalCrossentropy:
    return CategoricalCrossentropy(**locals())


@registry.losses("SequenceCategoricalCrossentropy.v1")
def configure_SequenceCategoricalCrossentropy_v1(
    *, normalize: bool = True, names: Sequence[str] | None = None
) -> SequenceCategoricalCrossentropy:
    return SequenceCategoricalCrossentropy(**locals())


@registry.losses("SequenceCategoricalCrossentropy.v2")
def configure_SequenceCategoricalCrossentropy_v2(
    *, normalize: bool = True, names: Sequence[str] | None = None, neg_prefix: str | None = None
) -> SequenceCategoricalCrossentropy:
    return SequenceCategoricalCrossentropy(**locals())


@registry.losses("SequenceCategoricalCrossentropy.v3")
def configure_SequenceCategoricalCrossentropy_v3(
    *,
    normalize: bool = True,
    names: Sequence[str] | None = None,
    missing_value: str | int | None = None,
    neg_prefix: str | None = None,
    label_smoothing: float = 0.0,
) -> SequenceCategoricalCrossentropy:
    return SequenceCategoricalCrossentropy(**locals())


@registry.losses("L2Distance.v1")
def configure_L2Distance(*, normalize: bool = True) -> L2Distance:
    return L2Distance(normalize=normalize)


@registry.losses("CosineDistance.v1")
def configure_CosineDistance(
    *, normalize: bool = True, ignore_zeros: bool = False
) -> CosineDistance:
    return CosineDistance(normalize=normalize, ignore_zeros=ignore_zeros)


_incidental.serve(__name__)
