"""Checking a model against finite differences, and against itself on another device."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy
import torch

from .._bridge import Array, to_numpy
from .._device.array import DeviceArray
from .._seeding import fix_random_seed, get_random_state, set_random_state
from ..backends import Ops, get_current_ops, use_ops
from ..layers._batches import data_in, map_data
from ..layers.with_cpu import moved_to
from ..model import Model, set_dropout_rate
from ..shims import PyTorchShim

_CELLS_PER_ARRAY = 24
# The small step is for layers that compute in float64, and seldom crosses a kink. The larger
# ones are for those that round to float32.
_STEPS = (1e-6, 1e-3, 1e-2)


def _is_float(array: Array) -> bool:
    return to_numpy(array).dtype.kind == "f"


def _map_floats(func: Callable[[Array], Array], value: Any) -> Any:
    return map_data(lambda array: func(array) if _is_float(array) else array, value)


def _noise_like(Y: Any) -> Any:
    generator = numpy.random.default_rng(0)
    return _map_floats(lambda y: generator.normal(size=y.shape).astype(y.dtype), Y)


@contextmanager
def _own_random_state() -> Iterator[None]:
    state = get_random_state()
    try:
        yield
    finally:
        set_random_state(state)


def _fresh_copy(model: Model, ops: Ops) -> Model:
    twin = copy.deepcopy(model)
    twin._to_ops(ops)
    for node in twin.walk():
        for name in node.grad_names:
            node.get_grad(name).fill(0)
    for module in _modules(twin):
        module.zero_grad()
    return twin


def _modules(model: Model) -> list[torch.nn.Module]:
    shims = (shim for node in model.walk() for shim in node.shims)
    return [shim._model for shim in shims if isinstance(shim, PyTorchShim)]


def _weights(model: Model) -> Iterator[tuple[str, Array, Array | None]]:
    """Each parameter's description, values and gradient."""
    for node in model.walk():
        for name in filter(node.has_param, node.param_names):
            yield f"'{name}' of '{node.name}'", node.get_param(name), node.maybe_get_grad(name)
    for module in _modules(model):
        for name, parameter in module.named_parameters():
            if parameter.requires_grad:
                yield f"'{name}' of a wrapped module", parameter.data, parameter.grad


def check_gradients(model: Model, X: Any, *, rtol: float = 1e-2, atol: float = 1e-3) -> None:
    """Assert that an initialized model's gradients match finite differences of its output.

    It checks a sample of cells in each parameter that gets a gradient, and in each float array of
    X. It works on a float64 copy on the CPU, in training mode with the same dropout each time.
    Note that `Softmax` leaves its own derivative to the loss, and so fails by design.
    """
    with _own_random_state(), use_ops("numpy"):
        twin = _fresh_copy(model, get_current_ops())
        for node in twin.walk():
            for name in filter(node.has_param, node.param_names):
                node.set_param(name, node.get_param(name).astype("float64"))
        for module in _modules(twin):
            module.double()
        X = _map_floats(lambda x: x.astype("float64"), moved_to(twin.ops, X))

        def forward() -> tuple[Any, Callable]:
            fix_random_seed(0)
            return twin.begin_update(_map_floats(numpy.copy, X))

        Y, backprop = forward()
        dY = _noise_like(Y)
        dXs = data_in(backprop(copy.deepcopy(dY)))

        def objective() -> float:
            pairs = zip(data_in(forward()[0]), data_in(dY))
            return sum(numpy.vdot(d, y.astype("float64")) for y, d in pairs if _is_float(y))

        targets = [entry for entry in _weights(twin) if entry[2] is not None]
        for place, x in enumerate(data_in(X)):
            if _is_float(x):
                dX = dXs[place] if place < len(dXs) else numpy.zeros(0)
                targets.append((f"input array {place}", x, dX))
        if not targets:
            raise AssertionError(
                "Nothing to check: no parameter got a gradient, and X has no floats."
            )
        for label, values, gradient in targets:
            _check_cells(label, to_numpy(values), to_numpy(gradient), objective, rtol, atol)


def _check_cells(
    label: str,
    values: Array,
    gradient: Array,
    objective: Callable[[], float],
    rtol: float,
    atol: float,
) -> None:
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
            raise AssertionError(
                f"The gradient of {label} is {gradient[cell]:.5g} at {cell}, but finite "
                f"differences give {expected:.5g}."
            )


def assert_same_on(
    device: str | torch.device, model: Model, X: Any, *, rtol: float = 1e-4, atol: float = 1e-4
) -> None:
    """Assert that a model gives on the device what it gives on NumpyOps, and keeps it there.

    It compares copies, with dropout off: the prediction, and a training pass with its gradients.
    """
    with _own_random_state():
        with use_ops("numpy"):
            expected = _results(model, X)
        with use_ops("torch", device=device):
            actual, home = _results(model, X), get_current_ops()._device
    if list(actual) != list(expected):
        raise AssertionError(f"On '{device}' there are {list(actual)}, not {list(expected)}.")
    for label, array in actual.items():
        if not isinstance(array, DeviceArray | torch.Tensor) or array.device != home:
            raise AssertionError(
                f"On '{device}', {label} came back on the host, as {type(array).__name__}. "
                "Make arrays with model.ops or model.ops.xp, rather than with numpy."
            )
        wanted, found = to_numpy(expected[label]), to_numpy(array)
        if found.shape != wanted.shape:
            raise AssertionError(f"On '{device}', {label} is {found.shape}, not {wanted.shape}.")
        numpy.testing.assert_allclose(found, wanted, rtol, atol, err_msg=f"{label} on '{device}'")


def _results(model: Model, X: Any) -> dict[str, Array]:
    ops = get_current_ops()
    twin = set_dropout_rate(_fresh_copy(model, ops), 0.0)

    def given() -> Any:
        return _map_floats(lambda x: x.copy(), moved_to(ops, X))

    groups = {"prediction": twin.predict(given())}
    for module in _modules(twin):  # Its own dropout would draw other masks on each device.
        for part in module.modules():
            for rate in ("p",) if "Dropout" in type(part).__name__ else ("dropout",):
                if isinstance(getattr(part, rate, None), float):
                    setattr(part, rate, 0.0)
    groups["output"], backprop = twin.begin_update(given())
    groups["input gradient"] = backprop(moved_to(ops, _noise_like(groups["output"])))
    results = {f"{k} {i}": a for k, group in groups.items() for i, a in enumerate(data_in(group))}
    for place, (label, _, gradient) in enumerate(_weights(twin)):
        if gradient is not None:
            results[f"gradient {place}, {label},"] = gradient
    return results
