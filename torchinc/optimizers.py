"""SGD, Adam and RAdam, with clipping, weight decay and averaged weights."""

import math
import numbers
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy
import torch
from torch import Tensor

from . import _identity
from ._bridge import Array, is_read_only
from .backends import Ops, get_array_ops
from .config import registry
from .kernels import updates
from .types import Generator

__all__ = ["Adam", "RAdam", "SGD", "Optimizer", "ADAM_DEFAULTS", "SGD_DEFAULTS"]

_MOST_UNCHECKED = 1024

KeyT = tuple[int, str]
FloatOrSeq = float | list[float] | Generator | Iterator[float]
IntOrSeq = int | list[int] | Generator | Iterator[int]

SGD_DEFAULTS: dict[str, Any] = {"L2": 0.0, "L2_is_weight_decay": True, "grad_clip": 1.0}
ADAM_DEFAULTS: dict[str, Any] = {
    "learn_rate": 0.001,
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-08,
    **SGD_DEFAULTS,
}


class Optimizer:
    """Updates one parameter at a time, keeping its state under the parameter's key.

    Each numeric setting may be a schedule, which `step_schedules` advances. A first value is taken
    from it straight away.
    """

    # Slots make a misspelt setting an error.
    __slots__ = (
        "L2",
        "L2_is_weight_decay",
        "_unchecked_norms",
        "averages",
        "b1",
        "b2",
        "eps",
        "grad_clip",
        "last_seen",
        "learn_rate",
        "mom1",
        "mom2",
        "nr_update",
        "schedules",
        "use_radam",
    )

    learn_rate: float
    b1: float
    b2: float
    eps: float
    L2: float
    grad_clip: float

    def __init__(
        self,
        learn_rate: FloatOrSeq,
        *,
        L2: FloatOrSeq = ADAM_DEFAULTS["L2"],
        beta1: FloatOrSeq = ADAM_DEFAULTS["beta1"],
        beta2: FloatOrSeq = ADAM_DEFAULTS["beta2"],
        eps: FloatOrSeq = ADAM_DEFAULTS["eps"],
        grad_clip: FloatOrSeq = ADAM_DEFAULTS["grad_clip"],
        use_averages: bool = True,
        use_radam: bool = False,
        L2_is_weight_decay: bool = True,
    ) -> None:
        self.use_radam = use_radam
        self._unchecked_norms: list[tuple[KeyT, Tensor]] = []
        self.L2_is_weight_decay = L2_is_weight_decay
        self.mom1: dict[KeyT, Array] = {}
        self.mom2: dict[KeyT, Array] = {}
        self.averages: dict[KeyT, Array] | None = {} if use_averages else None
        self.nr_update: dict[KeyT, int] = defaultdict(int)
        self.last_seen: dict[KeyT, int] = defaultdict(int)
        self.schedules: dict[str, Iterator[float]] = {}
        names = "grad_clip", "learn_rate", "b1", "b2", "eps", "L2"
        for name, setting in zip(names, (grad_clip, learn_rate, beta1, beta2, eps, L2)):
            self._set_attr_or_schedule(name, setting)

    def _set_attr_or_schedule(self, name: str, value: Any) -> None:
        if not isinstance(value, numbers.Real):
            schedule = iter(value) if isinstance(value, list | tuple | numpy.ndarray) else value
            try:
                value = next(schedule)
            except (StopIteration, TypeError):
                raise ValueError(
                    f"Invalid schedule for '{name}': expected a number, or a list or iterator "
                    f"with at least one, got {value!r}"
                ) from None
            self.schedules[name] = schedule
        setattr(self, name, value)

    def step_schedules(self) -> None:
        """Move each scheduled setting on. One whose schedule has ended keeps its value."""
        for name, schedule in self.schedules.items():
            setattr(self, name, next(schedule, getattr(self, name)))

    def __call__(
        self, key: KeyT, weights: Array, gradient: Array, *, lr_scale: float = 1.0
    ) -> tuple[Array, Array]:
        """Update the weights and clear the gradient, in place, and return them.

        Read-only arrays are copied first. A gradient that isn't finite counts as zero, and warns.
        """
        if 0 in gradient.shape:
            return weights, gradient
        if math.prod(weights.shape) != math.prod(gradient.shape):
            shapes = f"{tuple(weights.shape)} and {tuple(gradient.shape)}"
            raise ValueError(f"The weights and gradient of {key} have different shapes: {shapes}")
        if self.b1 <= 0 < self.b2 and not self.use_radam:
            raise NotImplementedError("Adam needs beta1 > 0. For plain SGD, set beta2 to 0 too.")
        weights, gradient = (a.copy() if is_read_only(a) else a for a in (weights, gradient))
        ops = get_array_ops(weights)
        with ops._editing(weights, gradient) as (W, dW):
            self._update(
                ops, key, W, dW.reshape(W.shape).to(W.device), float(self.learn_rate * lr_scale)
            )
            dW.zero_()
        return weights, gradient

    def _update(self, ops: Ops, key: KeyT, W: Tensor, dW: Tensor, rate: float) -> None:
        if self.L2 and not self.L2_is_weight_decay:
            updates.add_scaled_(dW, W, self.L2)
        self._sanitize(key, dW)
        self.nr_update[key] += 1
        step = self.nr_update[key]
        if self.use_radam or self.b2 > 0:
            self._step_with_moments(ops, key, W, dW, rate, step)
        else:
            updates.add_scaled_(W, dW, -rate)
        if self.L2 and self.L2_is_weight_decay:
            updates.add_scaled_(W, W, -rate * self.L2)
        if self.averages is not None:
            with ops._editing(_state(ops, self.averages, key, W, W.shape)) as (average,):
                updates.update_average_(average, W, step)

    def _sanitize(self, key: KeyT, dW: Tensor) -> None:
        """Clip the gradient, or clear it if it isn't finite."""
        norm = updates.norm(dW)
        # On the host, looking at the norm spares two passes. An accelerator would have to wait.
        magnitude = norm.item() if norm.is_cpu else math.nan
        if not math.isfinite(magnitude):
            updates.drop_unless_finite_(dW, norm)
            self._unchecked_norms.append((key, norm))
            if norm.is_cpu or len(self._unchecked_norms) >= _MOST_UNCHECKED:
                self._report_dropped_gradients()
        if self.grad_clip and not magnitude <= self.grad_clip:
            updates.clip_(dW, norm, self.grad_clip)

    def _report_dropped_gradients(self) -> None:
        """Read all the norms that are waiting on an accelerator at once."""
        waiting, self._unchecked_norms = self._unchecked_norms, []
        if waiting:
            norms = torch.stack([norm.to(waiting[0][1]) for _, norm in waiting]).tolist()
            for (key, _), norm in zip(waiting, norms):
                if not math.isfinite(norm):
                    problem = f"The gradient of {key} is NaN or infinite, and was taken as zero."
                    warnings.warn(problem, RuntimeWarning, stacklevel=2)

    def _step_with_moments(
        self, ops: Ops, key: KeyT, W: Tensor, dW: Tensor, rate: float, step: int
    ) -> None:
        moments = [_state(ops, table, key, W, (W.numel(),)) for table in (self.mom1, self.mom2)]
        with ops._editing(*moments) as flat:
            mom1, mom2 = (moment.view(W.shape) for moment in flat)
            updates.update_moments_(dW, mom1, mom2, self.b1, self.b2)
            trust: float | None = 1.0
            if self.use_radam:
                # thinc's RAdam counts its first step as the second, and ignores lr_scale.
                step, rate = step + 1, self.learn_rate
                trust = _rectification(self.b2, step)
            rate /= 1 - self.b1**step
            if trust is None:
                updates.add_scaled_(W, mom1, -rate)
            else:
                rate *= trust * math.sqrt(1 - self.b2**step)
                updates.adam_step_(W, mom1, mom2, self.eps, rate)

    def __getstate__(self) -> dict[str, Any]:
        self._report_dropped_gradients()
        return _identity.get_state(self)

    def __setstate__(self, state: Any) -> None:
        self._unchecked_norms = []
        renumbering = _identity.set_state(self, state, obsolete=("_radam_buffer",))
        if renumbering is not None:
            renumbering.follow(self._move_state)

    def _move_state(self, old_id: int, new_id: int) -> None:
        table: dict[Any, Any]
        for table in self.mom1, self.mom2, self.averages or {}, self.nr_update, self.last_seen:
            for key in [key for key in table if isinstance(key, tuple) and key[0] == old_id]:
                table[(new_id, *key[1:])] = table.pop(key)


def _state(
    ops: Ops, table: dict[KeyT, Array], key: KeyT, W: Tensor, shape: tuple[int, ...]
) -> Array:
    """A parameter's entry in one of the optimizer's tables, which starts as zeros."""
    if key not in table:
        table[key] = ops.alloc(shape, dtype="float64" if W.element_size() == 8 else "float32")
    elif table[key].size != W.numel():
        raise ValueError(
            f"The optimizer's state for {key} has {table[key].size} values, but the parameter now "
            f"has {W.numel()}. A parameter that changes size needs a new optimizer."
        )
    table[key] = ops.asarray(table[key])  # The model may have moved to another device.
    return table[key]


def _rectification(beta2: float, step: int) -> float | None:
    """RAdam's factor on the rate, or None while the second moment rests on too few steps."""
    longest = 2 / (1 - beta2) - 1
    length = longest - 2 * step * beta2**step / (1 - beta2**step)
    if length < 5:
        return None
    return math.sqrt(
        (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)
    )


@registry.optimizers("Adam.v1")
def Adam(
    learn_rate: FloatOrSeq = ADAM_DEFAULTS["learn_rate"],
    *,
    L2: FloatOrSeq = ADAM_DEFAULTS["L2"],
    beta1: FloatOrSeq = ADAM_DEFAULTS["beta1"],
    beta2: FloatOrSeq = ADAM_DEFAULTS["beta2"],
    eps: FloatOrSeq = ADAM_DEFAULTS["eps"],
    grad_clip: FloatOrSeq = ADAM_DEFAULTS["grad_clip"],
    L2_is_weight_decay: bool = True,
    use_averages: bool = True,
) -> Optimizer:
    return Optimizer(**locals())


@registry.optimizers("RAdam.v1")
def RAdam(
    learn_rate: FloatOrSeq = ADAM_DEFAULTS["learn_rate"],
    *,
    beta1: FloatOrSeq = ADAM_DEFAULTS["beta1"],
    beta2: FloatOrSeq = ADAM_DEFAULTS["beta2"],
    eps: FloatOrSeq = ADAM_DEFAULTS["eps"],
    L2: FloatOrSeq = ADAM_DEFAULTS["L2"],
    L2_is_weight_decay: bool = True,
    grad_clip: FloatOrSeq = ADAM_DEFAULTS["grad_clip"],
    use_averages: bool = True,
) -> Optimizer:
    return Optimizer(**locals(), use_radam=True)


@registry.optimizers("SGD.v1")
def SGD(
    learn_rate: FloatOrSeq,
    *,
    L2: FloatOrSeq = SGD_DEFAULTS["L2"],
    grad_clip: FloatOrSeq = SGD_DEFAULTS["grad_clip"],
    L2_is_weight_decay: bool = True,
    use_averages: bool = True,
) -> Optimizer:
    return Optimizer(**locals(), beta1=0.0, beta2=0.0)
