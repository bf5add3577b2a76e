"""SGD, Adam and RAdam, with clipping, weight decay and averaged weights."""

import copy
import math
import numbers
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy
from torch import Tensor

from ._arrays.bridge import Array
from ._startup import _incidental
from .backends import _identity
from .backends._borrowing import copy_borrowed
from .backends._boundary import HOST
from .backends._current import ops_of
from .config import registry
from .kernels import updates
from .kernels.memory import raising_memory_error
from .schedules import Schedule, as_schedule
from .types import Generator

__all__ = ["Adam", "RAdam", "SGD", "Optimizer", "ADAM_DEFAULTS", "SGD_DEFAULTS"]

KeyT = tuple[int, str]
Parameter = tuple[KeyT, Array, Array]  # With its weights and its gradient.
_NO_KEY = 0, ""  # What a schedule is given between updates.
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


class _Entry(NamedTuple):
    key: KeyT
    W: Tensor
    dW: Tensor  # In the weights' shape, and on their device.
    given: Tensor  # The caller's gradient.
    state: list[Tensor]  # Both moments if they are used, then the average if that is.


class Optimizer:
    """Updates parameters, keeping the state of each under its key.

    Each numeric setting may be a schedule, which `step_schedules` advances. A first value is taken
    from it straight away.
    """

    # Slots make a misspelt setting an error.
    __slots__ = (
        "L2",
        "L2_is_weight_decay",
        "_last_score",
        "_restored_keys",
        "_step",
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
        self._step = 0
        self._last_score: tuple[int, float] | None = None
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
            try:
                is_series = isinstance(value, list | tuple | numpy.ndarray | Iterator)
                schedule = as_schedule(value if is_series or hasattr(value, "__next__") else ())
                value = schedule._draw(key=_NO_KEY, last_score=self._last_score)
            except StopIteration:
                raise ValueError(
                    f"Invalid schedule for '{name}': expected a number, or a list or iterator "
                    f"with at least one, got {value!r}"
                ) from None
            self.schedules[name] = schedule
        setattr(self, name, value)

    def step_schedules(self) -> None:
        """Move each scheduled setting on. One whose schedule has ended keeps its value."""
        self._step += 1
        for name, schedule in self._schedules().items():
            with suppress(StopIteration):
                setattr(self, name, schedule._draw(key=_NO_KEY, last_score=self._last_score))

    @property
    def step(self) -> int:
        """How many times `step_schedules` has been called."""
        return self._step

    @property
    def last_score(self) -> tuple[int, float] | None:
        """(step, score) of the last evaluation, for schedules like `plateau`. Assign the score."""
        return self._last_score

    @last_score.setter
    def last_score(self, score: float) -> None:
        self._last_score = self._step, score
        self._reread_schedules(_NO_KEY)

    def _schedules(self) -> dict[str, Schedule]:
        """Users, and stock thinc's pickles, put plain iterators in the table too."""
        self.schedules.update({name: as_schedule(each) for name, each in self.schedules.items()})
        return self.schedules  # type: ignore[return-value]

    def _reread_schedules(self, key: KeyT) -> None:
        """Ask again for the values at this step, which may depend on the score or the parameter."""
        for name, schedule in self._schedules().items():
            if schedule._position and schedule._takes_extras():
                value = schedule(schedule._position - 1, key=key, last_score=self._last_score)
                setattr(self, name, value)

    def __call__(
        self, key: KeyT, weights: Array, gradient: Array, *, lr_scale: float = 1.0
    ) -> tuple[Array, Array]:
        """Update the weights and clear the gradient, in place, and return them.

        Read-only and immutable arrays are copied first. A gradient that isn't finite counts as
        zero, and warns.
        """
        return self._update_all([(key, weights, gradient)], lr_scale)[0]

    @raising_memory_error
    def _update_all(
        self, parameters: Sequence[Parameter], lr_scale: float = 1.0
    ) -> list[tuple[Array, Array]]:
        """Everything is checked before anything changes."""
        if self.b1 <= 0 < self.b2 and not self.use_radam:
            raise NotImplementedError("Adam needs beta1 > 0. For plain SGD, set beta2 to 0 too.")
        results = [(weights, gradient) for _, weights, gradient in parameters]
        places = [place for place, (_, gradient) in enumerate(results) if 0 not in gradient.shape]
        keys = [parameters[place][0] for place in places]
        if getattr(self, "_restored_keys", None):
            self._inherit_state(keys)
        arrays = [array for place in places for array in self._arrays_of(*parameters[place])]
        size = len(arrays) // max(len(places), 1)

        def step(*tensors: Tensor) -> None:
            entries = [
                _entry(key, *tensors[i * size : (i + 1) * size]) for i, key in enumerate(keys)
            ]
            self._update_in_groups(entries, lr_scale)

        copy_borrowed()
        kept = iter(HOST.update(arrays, step))
        for place, key in zip(places, keys):
            results[place] = next(kept), next(kept)
            for table in self._tables():
                table[key] = next(kept)
        return results

    def _tables(self) -> list[dict[KeyT, Array]]:
        """Both moments if they are used, then the averages if those are."""
        moments = [self.mom1, self.mom2] if self._has_moments else []
        return moments if self.averages is None else [*moments, self.averages]

    def _arrays_of(self, key: KeyT, weights: Array, gradient: Array) -> list[Array]:
        """The weights, the gradient, and the parameter's entry in each table."""
        if math.prod(weights.shape) != math.prod(gradient.shape):
            shapes = f"{tuple(weights.shape)} and {tuple(gradient.shape)}"
            raise ValueError(f"The weights and gradient of {key} have different shapes: {shapes}")
        state = (_state(table, key, weights, table is self.averages) for table in self._tables())
        return [weights, gradient, *state]

    def _update_in_groups(self, entries: list[_Entry], lr_scale: float) -> None:
        groups, uses = defaultdict(list), Counter[Any]()
        by_key = any(schedule._takes_extras() for schedule in self._schedules().values())
        for entry in entries:
            # Tied weights go in separate groups, as a device updates a group all at once.
            uses[place := entry.W.data_ptr() or id(entry.W)] += 1
            kind = entry.W.device, entry.W.dtype, entry.dW.dtype, by_key and entry.key
            groups[kind, self.nr_update.get(entry.key, 0) + 1, uses[place]].append(entry)
        for (_, step, _), group in groups.items():
            if by_key:
                self._reread_schedules(group[0].key)
            self._update(group, step, float(self.learn_rate * lr_scale))

    @property
    def _has_moments(self) -> bool:
        return self.use_radam or self.b2 > 0

    def _update(self, entries: list[_Entry], step: int, rate: float) -> None:
        keys, W, dW, given, states = map(list, zip(*entries))
        state = list(map(list, zip(*states)))
        if self.L2 and not self.L2_is_weight_decay:
            updates.add_scaled_(dW, W, self.L2)
        self._sanitize(keys, dW)
        self.nr_update.update(dict.fromkeys(keys, step))
        if self._has_moments:
            self._step_with_moments(W, dW, state[0], state[1], rate, step)
        else:
            updates.add_scaled_(W, dW, -rate)
        if self.L2 and self.L2_is_weight_decay:
            updates.add_scaled_(W, W, -rate * self.L2)
        if self.averages is not None:
            updates.update_averages_(state[-1], W, step)
        updates.clear_(given)

    def _sanitize(self, keys: list[KeyT], gradients: list[Tensor]) -> None:
        """Clip each gradient, or clear it if it isn't finite. This is the one wait for a device."""
        norms = updates.norms(gradients).tolist()
        for key, gradient, norm in zip(keys, gradients, norms):
            if not math.isfinite(norm):
                updates.clear_([gradient])
                problem = f"The gradient of {key} is NaN or infinite, and was taken as zero."
                warnings.warn(problem, RuntimeWarning, stacklevel=2)
        if self.grad_clip:
            updates.clip_(gradients, norms, self.grad_clip)

    def _step_with_moments(
        self,
        W: list[Tensor],
        dW: list[Tensor],
        mom1: list[Tensor],
        mom2: list[Tensor],
        rate: float,
        step: int,
    ) -> None:
        trust: float | None = 1.0
        if self.use_radam:
            # thinc's RAdam counts its first step as the second, and ignores lr_scale.
            step, rate = step + 1, self.learn_rate
            trust = _rectification(self.b2, step)
        rate /= 1 - self.b1**step
        adaptive_rate = rate * (trust or 0) * math.sqrt(1 - self.b2**step)
        updates.adam_(W, dW, mom1, mom2, (self.b1, self.b2), self.eps, adaptive_rate)
        if trust is None:
            updates.add_scaled_(W, mom1, -rate)

    def __getstate__(self) -> dict[str, Any]:
        state = _identity.get_state(self)
        state.pop("_restored_keys", None)
        return state

    def __setstate__(self, state: Any) -> None:
        self._step, self._last_score = 0, None  # Which stock thinc's pickles lack.
        renumbering = _identity.set_state(self, state, obsolete=("_radam_buffer",))
        if renumbering is not None:
            renumbering.follow(self._move_state)
        self._restored_keys = set(self.nr_update)  # Those that haven't been updated since.

    def _all_state(self) -> tuple[dict[Any, Any], ...]:
        return self.mom1, self.mom2, self.averages or {}, self.nr_update, self.last_seen

    def _inherit_state(self, keys: list[KeyT]) -> None:
        """A model that was restored apart from this optimizer may have been given a new id."""
        for key in keys:
            if isinstance(key, tuple) and key and key not in self.nr_update:
                formers = ((old_id, *key[1:]) for old_id in _identity.former_ids(key[0]))
                former = next(filter(self._restored_keys.__contains__, formers), None)
                for table in self._all_state():
                    if former in table:
                        table[key] = copy.deepcopy(table[former])
        self._restored_keys.difference_update(keys)

    def _move_state(self, old_id: int, new_id: int) -> None:
        for table in self._all_state():
            for key in [key for key in table if isinstance(key, tuple) and key[0] == old_id]:
                table[(new_id, *key[1:])] = table.pop(key)


_OWN_CALL = Optimizer.__call__


def _update_parameters(optimizer: Callable, parameters: Sequence[Parameter]) -> list[Any]:
    """Each one's new weights and gradient: from one step, unless `optimizer` is the user's own."""
    if isinstance(optimizer, Optimizer) and type(optimizer).__call__ is _OWN_CALL:
        return optimizer._update_all(parameters)
    return [optimizer(*parameter) for parameter in parameters]


def _entry(key: KeyT, W: Tensor, given: Tensor, *state: Tensor) -> _Entry:
    dW = given.reshape(W.shape).to(W.device)
    return _Entry(key, W, dW, given, [each.view(W.shape) for each in state])


def _state(table: dict[KeyT, Array], key: KeyT, weights: Array, is_shaped: bool) -> Array:
    """A parameter's entry in one of the optimizer's tables, which starts as zeros."""
    ops, size = ops_of(weights), math.prod(weights.shape)
    if key not in table:
        dtype: Any = "float64" if weights.dtype.itemsize == 8 else "float32"
        table[key] = ops.alloc(tuple(weights.shape) if is_shaped else (size,), dtype=dtype)
    elif table[key].size != size:
        raise ValueError(
            f"The optimizer's state for {key} has {table[key].size} values, but the parameter now "
            f"has {size}. A parameter that changes size needs a new optimizer."
        )
    return ops.asarray(table[key])  # The model may have moved to another device.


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


_incidental.serve(__name__)
