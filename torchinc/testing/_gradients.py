"""Checking a model's gradients against finite differences."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import numpy

from .._arrays.bridge import Array, to_numpy
from ..backends import get_current_ops, use_ops
from ..backends._seeding import fix_random_seed
from ..layers._batches import data_in
from ..layers.with_cpu import moved_to
from ..model import Model
from ._causes import WrongGradient, explaining_failures
from ._copies import (
    NamedWeights,
    fresh_copy,
    is_float,
    map_floats,
    modules_in,
    noise_like,
    own_random_state,
    weights_in,
)

_CELLS_PER_ARRAY = 24
# The small step is for layers that compute in float64, and seldom crosses a kink. The larger
# ones are for those that round to float32.
_STEPS = (1e-6, 1e-3, 1e-2)


def check_gradients(
    model: Model,
    X: Any,
    *,
    rtol: float = 1e-2,
    atol: float = 1e-3,
    frozen: Iterable[str | Model | tuple[Model, str]] = (),
) -> None:
    """Assert that an initialized model's gradients match finite differences of its output.

    It checks a sample of cells in each parameter and in each float array of X, and that a second
    backward pass adds to the parameters' gradients. It works on a float64 copy on the CPU, in
    training mode with the same dropout each time. Note that `Softmax` leaves its own derivative to
    the loss, and so fails by design.

    frozen: the parameters that aren't meant to learn. Each item is a parameter's name, a layer
        with all that is within it, or a (layer, name) pair.

        check_gradients(model, X, frozen=["scale", model.get_ref("embed")])
    """
    is_frozen = _frozen_places(model, frozen)
    with own_random_state(), use_ops("numpy"):
        twin = fresh_copy(model, get_current_ops())
        for node in twin.walk():
            for name in filter(node.has_param, node.param_names):
                node.set_param(name, map_floats(_as_float64, node.get_param(name)))
        for module in modules_in(twin):
            module.double()
        X = map_floats(_as_float64, moved_to(twin.ops, X))
        with explaining_failures(twin):
            _check(twin, X, is_frozen, rtol, atol)


def _check(twin: Model, X: Any, is_frozen: set[tuple[int, str]], rtol: float, atol: float) -> None:
    def forward() -> tuple[Any, Callable]:
        fix_random_seed(0)
        return twin.begin_update(map_floats(numpy.copy, X))

    Y, backprop = forward()
    dY = noise_like(Y)
    dXs = data_in(backprop(copy.deepcopy(dY)))

    def objective() -> float:
        pairs = zip(data_in(forward()[0]), data_in(dY))
        return sum(numpy.vdot(d, y.astype("float64")) for y, d in pairs if is_float(y))

    weights = [each for each in weights_in(twin) if (each.place, each.name) not in is_frozen]
    targets = [(each.label, each.values, _gradient_of(each)) for each in weights]
    for place, x in enumerate(data_in(X)):
        if is_float(x):
            dX = dXs[place] if place < len(dXs) else numpy.zeros(0)
            targets.append((f"input array {place}", x, to_numpy(dX)))
    if not targets:
        raise AssertionError("Nothing to check: no parameter learns, and X has no floats.")
    for label, values, gradient in targets:
        _check_cells(label, to_numpy(values), gradient, objective, rtol, atol)
    forward()[1](copy.deepcopy(dY))
    doubled = [each for each in weights_in(twin) if (each.place, each.name) not in is_frozen]
    for (label, _, once), twice in zip(targets, map(_gradient_of, doubled)):
        _check_doubled(label, once, twice, rtol, atol)


def _frozen_places(model: Model, frozen: Iterable[Any]) -> set[tuple[int, str]]:
    """Each frozen parameter, by its name and its node's place in the walk."""
    weights, nodes = list(weights_in(model)), list(model.walk())
    # As in thinc, an LSTM's first states are stored with its parameters, and never trained.
    found = {(w.place, w.name) for w in weights if (nodes[w.place].name, w.name) == ("lstm", "HC0")}
    for item in [frozen] if isinstance(frozen, str | Model) else frozen:
        layer, name = _layer_and_name(model, item)
        within = set(map(id, layer.walk()))
        matches = {
            (w.place, w.name)
            for w in weights
            if id(nodes[w.place]) in within and name in (None, w.name)
        }
        if not matches:
            wanted = "parameters" if name is None else f"parameter '{name}'"
            raise ValueError(f"Cannot freeze {wanted} of '{layer.name}': the model has none such.")
        found |= matches
    return found


def _layer_and_name(model: Model, item: Any) -> tuple[Model, str | None]:
    if isinstance(item, str):
        return model, item
    return item if isinstance(item, tuple) else (item, None)


def _gradient_of(weights: NamedWeights) -> Array | None:
    return None if weights.gradient is None else to_numpy(weights.gradient).copy()


def _check_cells(
    label: str,
    values: Array,
    gradient: Array | None,
    objective: Callable[[], float],
    rtol: float,
    atol: float,
) -> None:
    if gradient is None:
        _check_unused(label, values, objective)
        return
    if gradient.shape != values.shape:
        raise AssertionError(f"The gradient of {label} is {gradient.shape}, not {values.shape}.")
    # The largest cells as well as random ones, since a table's gradient is mostly zeros.
    shuffled = numpy.random.default_rng(0).permutation(values.size)
    largest = numpy.argsort(-abs(gradient), axis=None)
    for position in {*shuffled[: _CELLS_PER_ARRAY // 2], *largest[: _CELLS_PER_ARRAY // 2]}:
        cell = tuple(map(int, numpy.unravel_index(position, values.shape)))
        for step in _STEPS:
            original, sides = values[cell], []
            for offset in step, -step:
                values[cell] = original + offset
                sides.append(objective())
            values[cell] = original
            expected = (sides[0] - sides[1]) / (2 * step)
            # A step too small to move a float32 output proves nothing about a zero.
            if numpy.isclose(gradient[cell], expected, rtol, atol) and (expected or step > 1e-4):
                break
        else:
            raise WrongGradient(
                f"The gradient of {label} is {gradient[cell]:.5g} at {cell}, but finite "
                f"differences give {expected:.5g}."
            )


def _check_doubled(label: str, once: Array, twice: Array, rtol: float, atol: float) -> None:
    if once is not None and not numpy.allclose(
        twice, 2 * once, rtol, atol * abs(once).max(initial=0)
    ):
        raise AssertionError(
            f"A second backward pass doesn't add to the gradient of {label}, so all but the last "
            "batch before an update is lost. Use inc_grad, rather than set_grad."
        )


def _check_unused(label: str, values: Array, objective: Callable[[], float]) -> None:
    """A parameter that gets no gradient must not affect the output."""
    original, before = values.copy(), objective()
    # All cells at once, since a sample could miss the few rows of a table that are in use.
    values += numpy.random.default_rng(0).normal(size=values.shape) * _STEPS[-1]
    after = objective()
    values[...] = original
    if after != before:
        raise AssertionError(
            f"The output depends on {label}, which gets no gradient and so never learns. Call "
            "inc_grad in the backward pass, or list it in `frozen` if that is by design."
        )


def _as_float64(array: Array) -> Array:
    return array.astype("float64")
