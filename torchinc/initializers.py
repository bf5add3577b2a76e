"""Initial weights.

They are drawn on the host from numpy's global generator, so that one seed gives the same weights
on every backend, and the same as thinc's. Fan-out and fan-in are the shape's first two axes.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy

from ._arrays.bridge import Array
from ._startup import _incidental
from .backends import Ops
from .config import registry
from .types import Shape

__all__ = [
    "glorot_normal_init",
    "glorot_uniform_init",
    "he_normal_init",
    "he_uniform_init",
    "lecun_normal_init",
    "lecun_uniform_init",
    "normal_init",
    "uniform_init",
    "zero_init",
]

_Initializer = Callable[..., Array]
PartialT = TypeVar("PartialT")


def partial(func: Callable[..., PartialT], *args: Any, **kwargs: Any) -> Callable[..., PartialT]:
    """`functools.partial`, with the function's docstring."""
    bound = functools.partial(func, *args, **kwargs)
    bound.__doc__ = func.__doc__
    return bound


def zero_init(ops: Ops, shape: Shape) -> Array:
    return ops.alloc_f(shape)


def uniform_init(ops: Ops, shape: Shape, *, lo: float = -0.1, hi: float = 0.1) -> Array:
    return ops.asarray_f(numpy.random.uniform(lo, hi, shape))


def normal_init(ops: Ops, shape: Shape, *, mean: float = 0) -> Array:
    """Centred on zero. As in thinc, `mean` is really the standard deviation."""
    return ops.asarray_f(numpy.random.normal(0, mean, shape))


def _normal(ops: Ops, shape: Shape, variance: float) -> Array:
    return normal_init(ops, shape, mean=math.sqrt(variance))


def _uniform(ops: Ops, shape: Shape, squared_bound: float) -> Array:
    bound = math.sqrt(squared_bound)
    return uniform_init(ops, shape, lo=-bound, hi=bound)


def lecun_normal_init(ops: Ops, shape: Shape) -> Array:
    return _normal(ops, shape, 1 / shape[1])


def lecun_uniform_init(ops: Ops, shape: Shape) -> Array:
    return _uniform(ops, shape, 3 / shape[1])


def he_normal_init(ops: Ops, shape: Shape) -> Array:
    return _normal(ops, shape, 2 / shape[1])


def he_uniform_init(ops: Ops, shape: Shape) -> Array:
    return _uniform(ops, shape, 6 / shape[1])


def glorot_normal_init(ops: Ops, shape: Shape) -> Array:
    return _normal(ops, shape, 2 / (shape[0] + shape[1]))


def glorot_uniform_init(ops: Ops, shape: Shape) -> Array:
    return _uniform(ops, shape, 6 / (shape[0] + shape[1]))


def _register(initializer: _Initializer) -> Callable[[], _Initializer]:
    """Let configs name an initializer that has no settings."""

    def configure() -> _Initializer:
        return partial(initializer)

    configure.__name__ = configure.__qualname__ = f"configure_{initializer.__name__}"
    return registry.initializers(f"{initializer.__name__}.v1")(configure)


configure_zero_init = _register(zero_init)
configure_lecun_normal_init = _register(lecun_normal_init)
configure_lecun_uniform_init = _register(lecun_uniform_init)
configure_he_normal_init = _register(he_normal_init)
configure_he_uniform_init = _register(he_uniform_init)
configure_glorot_normal_init = _register(glorot_normal_init)
configure_glorot_uniform_init = _register(glorot_uniform_init)


@registry.initializers("uniform_init.v1")
def configure_uniform_init(*, lo: float = -0.1, hi: float = 0.1) -> _Initializer:
    return partial(uniform_init, lo=lo, hi=hi)


@registry.initializers("normal_init.v1")
def configure_normal_init(*, mean: float = 0) -> _Initializer:
    return partial(normal_init, mean=mean)


_incidental.serve(__name__)
