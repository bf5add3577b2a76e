"""A dense layer with an independent probability for each output."""

from collections.abc import Callable

from .._graph import Batch, Builder, lowering
from ..config import registry
from ..initializers import zero_init
from ..model import Model
from ..types import Floats2d
from ._dense import activated
from .linear import dense, lower_affine
from .sigmoid_activation import SIGMOID
from .softmax import init

InT = Floats2d
OutT = Floats2d


@registry.layers("Sigmoid.v1")
def Sigmoid(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Callable | None = None,
    init_b: Callable | None = None,
) -> Model[InT, OutT]:
    """An affine map, then the logistic function: (batch, nI) -> (batch, nO)."""
    return dense("sigmoid", forward, nO, nI, init_W or zero_init, init_b, init=init)


def forward(model: Model, X: Floats2d, is_train: bool) -> tuple[Floats2d, Callable]:
    return activated(model, X, model.ops.sigmoid, model.ops.backprop_sigmoid, keep="Y")


@lowering(forward, "affine", "gemm", "sigmoid", "backprop_sigmoid")
def _lower(graph: Builder, X: Batch) -> Batch:
    return graph.apply(SIGMOID, lower_affine(graph, X))
