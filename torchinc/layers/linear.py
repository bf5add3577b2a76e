"""The affine layer, on which all the dense layers build."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .._arrays.bridge import Array
from .._graph import Batch, Builder, Value, lowering
from .._graph.operations import AFFINE
from ..backends import _checks
from ..backends._boundary import boundary
from ..config import registry
from ..initializers import glorot_uniform_init, zero_init
from ..kernels.elementwise import sum_rows
from ..model import Model
from ..model._fitting import expect_shapes
from ..types import Floats2d
from ._dims import infer_dims

SHAPES = {"W": ("nO", "nP", "nI"), "b": ("nO", "nP")}  # Only Maxout has nP.
InT = Floats2d
OutT = Floats2d


@registry.layers("Linear.v1")
def Linear(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Callable | None = None,
    init_b: Callable | None = None,
) -> Model[InT, OutT]:
    """`X @ W.T + b`: (batch, nI) -> (batch, nO)."""
    return dense("linear", forward, nO, nI, init_W or glorot_uniform_init, init_b)


def forward(model: Model, X: Floats2d, is_train: bool) -> tuple[Floats2d, Callable]:
    return affine(model, X)


def init(init_W: Callable, init_b: Callable, model: Model, X: Any = None, Y: Any = None) -> None:
    infer_dims(model, X, Y)
    outputs = [model.get_dim(name) for name in ("nO", "nP") if name in model.dim_names]
    model.set_param("W", init_W(model.ops, (*outputs, model.get_dim("nI"))))
    model.set_param("b", init_b(model.ops, tuple(outputs)))


def dense(
    name: str,
    forward: Callable,
    nO: int | None,
    nI: int | None,
    init_W: Callable,
    init_b: Callable | None,
    *,
    init: Callable = init,
    attrs: dict[str, Any] | None = None,
    **more_dims: int | None,
) -> Model:
    """A node with weights W and a bias b."""
    return Model(
        name,
        forward,
        params=dict.fromkeys(("W", "b")),
        dims={"nO": nO, "nI": nI, **more_dims},
        attrs=attrs or {},
        init=partial(init, init_W, init_b or zero_init),
    )


def affine(model: Model, X: Array) -> tuple[Array, Callable]:
    """A node's affine map: (batch, nI) -> (batch, b.size). The callback adds to its gradients."""
    ops, W, b = model.ops, model.get_param("W"), model.get_param("b")
    matrix = W if W.ndim == 2 else W.reshape(-1, W.shape[-1])
    if getattr(X, "shape", None) == (0, 0):
        X = X.reshape(0, W.shape[-1])
    try:
        Y = ops.affine(X, matrix, b if b.ndim == 1 else b.reshape(-1))
    except ValueError as error:
        raise ValueError(f"In layer '{model.name}': {error}") from error
    output_shape = Y.shape

    def backprop(dY: Array) -> Array:
        _checks.shape("dY", dY, output_shape)
        model.inc_grad("b", boundary(ops).call(sum_rows, dY).reshape(b.shape))
        model.inc_grad("W", ops.gemm(dY, X, trans1=True).reshape(W.shape))
        return ops.gemm(dY, matrix)

    return Y, backprop


@lowering(forward, "affine", "gemm")
def lower_affine(graph: Builder, X: Batch) -> Value:
    W, b = graph.parameter("W", 2), graph.parameter("b", 1)
    graph.require(b.shape == W.shape[:1], "its bias doesn't fit its weights")
    return graph.apply(AFFINE, graph.floats(X, W.width), W, b, width=b.width, window=0)


expect_shapes(init, **SHAPES)
