"""A dense layer whose outputs are probabilities."""

from collections.abc import Callable
from typing import Any

from .._arrays.bridge import Array
from .._graph import Operation, Recorded
from ..backends._boundary import boundary
from ..config import registry
from ..initializers import zero_init
from ..kernels.elementwise import divide
from ..kernels.softmax import backprop_softmax, softmax
from ..model import Model
from ..model._fitting import expect_shapes
from ..shims.pytorch import UNDER_AUTOGRAD
from ..types import Floats2d
from ..types._validation import check_gradient_shape
from . import linear
from ._definition import Builder, definition

InT = Floats2d
OutT = Floats2d


@registry.layers("Softmax.v1")
def Softmax(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Callable | None = None,
    init_b: Callable | None = None,
) -> Model[InT, OutT]:
    """An affine map, then softmax: (batch, nI) -> (batch, nO).

    The backward pass leaves out the softmax's derivative: cross-entropy's gradient includes it.
    """
    return Softmax_v2(nO, nI, init_W=init_W, init_b=init_b)


@registry.layers("Softmax.v2")
def Softmax_v2(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Callable | None = None,
    init_b: Callable | None = None,
    normalize_outputs: bool = True,
    temperature: float = 1.0,
) -> Model[InT, OutT]:
    """Softmax with a temperature. Without `normalize_outputs`, prediction gives the raw scores."""
    validate_temperature(temperature)
    attrs = {"softmax_normalize": normalize_outputs, "softmax_temperature": temperature}
    init_W = init_W or zero_init
    return linear.dense("softmax", forward, nO, nI, init_W, init_b, init=init, attrs=attrs)


def validate_temperature(temperature: float) -> None:
    if temperature <= 0:
        raise ValueError(f"softmax temperature must be above zero, got {temperature}")


@definition
def forward(g: Builder, X: Floats2d) -> Floats2d:
    temperature = g.number("softmax_temperature")
    validate_temperature(temperature)
    scores = linear.affine(g, X)
    if g.is_train or g.attr("softmax_normalize"):
        return g.apply(_PROBABILITIES, scores, temperature=temperature)
    return g.apply(_RAW_SCORES, scores)


def _record(ops: Any, scores: Array, temperature: float) -> Recorded:
    Y = ops.softmax(scores, temperature=temperature)

    def backprop(dY: Array) -> tuple[Array]:
        check_gradient_shape(Y.shape, dY)
        # thinc's cross-entropy includes the softmax's derivative, and torch's losses don't.
        if UNDER_AUTOGRAD.get():
            return (boundary(ops).call(backprop_softmax, Y, dY, axis=-1, temperature=temperature),)
        return (dY if temperature == 1 else boundary(ops).call(divide, dY, by=temperature),)

    return Y, backprop


def _backprop_raw_scores(dY: Array) -> tuple[Array]:
    if UNDER_AUTOGRAD.get():
        return (dY,)
    raise ValueError("backprop is not supported for a Softmax layer's unnormalized predictions")


_PROBABILITIES = Operation("softmax", softmax, _record, {"softmax": softmax}, is_rowwise=True)
_RAW_SCORES = Operation(
    "raw_scores", lambda X: X, lambda _, X: (X, _backprop_raw_scores), is_rowwise=True
)


def init(init_W: Callable, init_b: Callable, model: Model, X: Any = None, Y: Any = None) -> None:
    """An output layer keeps the dimensions that it has: sample labels may not cover each class."""
    X, Y = None if model.has_dim("nI") else X, None if model.has_dim("nO") else Y
    linear.init(init_W, init_b, model, X, Y)


expect_shapes(init, **linear.SHAPES)
