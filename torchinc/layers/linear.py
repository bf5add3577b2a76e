"""The affine layer, on which all the dense layers build."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .._graph.operations import AFFINE
from ..config import registry
from ..initializers import glorot_uniform_init, zero_init
from ..model import Model
from ..model._fitting import expect_shapes
from ..types import Floats2d
from ._definition import Builder, definition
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


@definition
def forward(g: Builder, X: Floats2d) -> Floats2d:
    return affine(g, X)


def affine(g: Builder, X: Any) -> Any:
    """A layer's affine map: (batch, nI) -> (batch, b.size)."""
    return g.apply(AFFINE, X, g.param("W", 2), g.param("b", 1))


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


expect_shapes(init, **SHAPES)
