"""A dense layer whose outputs are probabilities."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._arrays.bridge import Array
from .._graph import Batch, Builder, lowering
from .._graph.operations import activation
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


def forward(model: Model, X: Floats2d, is_train: bool) -> tuple[Floats2d, Callable]:
    temperature = model.attrs["softmax_temperature"]
    validate_temperature(temperature)
    scores, backprop_affine = linear.affine(model, X)
    if not (is_train or model.attrs["softmax_normalize"]):
        return scores, lambda dY: backprop_affine(_backprop_raw_scores(dY))
    Y = model.ops.softmax(scores, temperature=temperature)
    shape = Y.shape

    def backprop(dY: Array) -> Array:
        check_gradient_shape(shape, dY)
        if temperature != 1 or UNDER_AUTOGRAD.get():
            options = {"Y": boundary(model.ops).tensor(Y), "axis": -1, "temperature": temperature}
            dY = boundary(model.ops).call(_backprop, dY, **options)
        return backprop_affine(dY)

    return Y, backprop


def _backprop(dY: Tensor, Y: Tensor, axis: int, temperature: float) -> Tensor:
    """thinc's cross-entropy includes the softmax's derivative, and torch's losses don't."""
    if UNDER_AUTOGRAD.get():
        return backprop_softmax(Y, dY, axis, temperature)
    return divide(dY, temperature)


def _backprop_raw_scores(dY: Any) -> Any:
    if UNDER_AUTOGRAD.get():
        return dY
    raise ValueError("backprop is not supported for a Softmax layer's unnormalized predictions")


_PROBABILITIES = activation("softmax", softmax, _backprop, keep="Y")
_RAW_SCORES = activation("raw_scores", lambda X: X, _backprop_raw_scores, keep="")


@lowering(forward, "affine", "gemm", "softmax")
def _lower(graph: Builder, X: Batch) -> Batch:
    temperature, scores = graph.number("softmax_temperature"), linear.lower_affine(graph, X)
    graph.require(temperature > 0, "its temperature is not above zero")
    if not (graph.is_train or graph.attr("softmax_normalize")):
        return graph.apply(_RAW_SCORES, scores)
    return graph.apply(_PROBABILITIES, scores, axis=-1, temperature=temperature)


def init(init_W: Callable, init_b: Callable, model: Model, X: Any = None, Y: Any = None) -> None:
    """An output layer keeps the dimensions that it has: sample labels may not cover each class."""
    X, Y = None if model.has_dim("nI") else X, None if model.has_dim("nO") else Y
    linear.init(init_W, init_b, model, X, Y)


expect_shapes(init, **linear.SHAPES)
