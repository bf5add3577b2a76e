"""Working on a copy of a model, so that a check changes nothing."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy
import torch

from .._arrays.bridge import Array, to_numpy
from ..backends import Ops
from ..backends._seeding import get_random_state, set_random_state
from ..layers._batches import map_data
from ..model import Model
from ..shims import PyTorchShim


def is_float(array: Array) -> bool:
    return to_numpy(array).dtype.kind == "f"


def map_floats(func: Callable[[Array], Array], value: Any) -> Any:
    return map_data(lambda array: func(array) if is_float(array) else array, value)


def noise_like(Y: Any) -> Any:
    generator = numpy.random.default_rng(0)
    return map_floats(lambda y: generator.normal(size=y.shape).astype(y.dtype), Y)


@contextmanager
def own_random_state() -> Iterator[None]:
    state = get_random_state()
    try:
        yield
    finally:
        set_random_state(state)


def fresh_copy(model: Model, ops: Ops) -> Model:
    twin = copy.deepcopy(model)
    twin._to_ops(ops)
    for node in twin.walk():
        for name in node.grad_names:
            node._params._discard_grad((node.id, name))
    for module in modules_in(twin):
        module.zero_grad()
    return twin


def modules_in(model: Model) -> list[torch.nn.Module]:
    shims = (shim for node in model.walk() for shim in node.shims)
    return [shim._model for shim in shims if isinstance(shim, PyTorchShim)]


class NamedWeights(NamedTuple):
    place: int  # Its node's, in the walk.
    name: str
    label: str
    values: Array
    gradient: Array | None


def weights_in(model: Model) -> Iterator[NamedWeights]:
    """The parameters of floats, and those of wrapped modules that require a gradient."""
    for place, node in enumerate(model.walk()):
        for name in filter(node.has_param, node.param_names):
            values, gradient = node.get_param(name), node.maybe_get_grad(name)
            if is_float(values):
                yield NamedWeights(place, name, f"'{name}' of '{node.name}'", values, gradient)
        for module in (shim._model for shim in node.shims if isinstance(shim, PyTorchShim)):
            for name, each in module.named_parameters():
                if each.requires_grad:
                    yield NamedWeights(
                        place, name, f"'{name}' of a wrapped module", each.data, each.grad
                    )
