"""Checking a model against itself on another device."""

from typing import Any

import numpy
import torch

from .._arrays.array import DeviceArray
from .._arrays.bridge import Array, to_numpy
from ..backends import get_current_ops, use_ops
from ..backends._boundary import boundary
from ..kernels.tf32 import with_exact_modules
from ..layers._batches import data_in
from ..layers.with_cpu import moved_to
from ..model import Model, set_dropout_rate
from ._copies import fresh_copy, map_floats, modules_in, noise_like, own_random_state, weights_in
from ._gradients import check_gradients  # noqa: F401  Pickles of 10.0.0.1 look for it here.


def assert_same_on(
    device: str | torch.device, model: Model, X: Any, *, rtol: float = 1e-4, atol: float = 1e-4
) -> None:
    """Assert that a model gives on the device what it gives on NumpyOps, and keeps it there.

    It compares copies, with dropout and TF32 off: the prediction, and a training pass with its
    gradients.
    """
    with own_random_state():
        with use_ops("numpy"):
            expected = _results(model, X)
        with use_ops("torch", device=device):
            actual = with_exact_modules(_results, model, X)
            home = boundary(get_current_ops()).device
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
    twin = set_dropout_rate(fresh_copy(model, ops), 0.0)

    def given() -> Any:
        return map_floats(lambda x: x.copy(), moved_to(ops, X))

    groups = {"prediction": twin.predict(given())}
    for module in modules_in(twin):  # Its own dropout would draw other masks on each device.
        for part in module.modules():
            for rate in ("p",) if "Dropout" in type(part).__name__ else ("dropout",):
                if isinstance(getattr(part, rate, None), float):
                    setattr(part, rate, 0.0)
    groups["output"], backprop = twin.begin_update(given())
    groups["input gradient"] = backprop(moved_to(ops, noise_like(groups["output"])))
    results = {f"{k} {i}": a for k, group in groups.items() for i, a in enumerate(data_in(group))}
    for place, (*_, label, _, gradient) in enumerate(weights_in(twin)):
        if gradient is not None:
            results[f"gradient {place}, {label},"] = gradient
    return results
