"""The Model class: a forward function, with the weights and children that it works on."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from html import escape
from pathlib import Path
from types import MappingProxyType
from typing import Any, Generic, SupportsIndex, TypeVar

from .._arrays.bridge import Array, is_immutable
from .._plumbing.undoing import Swap, swapped
from .._startup import _incidental, hook, pickles
from .._storage import files
from ..backends import NumpyOps, Ops, ParamServer, _identity, get_current_ops
from ..backends._devices import gpu_ops
from ..kernels.memory import check_memory, raising_memory_error
from ..optimizers import _update_parameters
from ..shims import Shim
from ..types._validation import DATA_VALIDATION, validate_fwd_input_output
from . import _diagram, _loading, _outline, _saving, _tree
from ._attrs import deserialize_attr, serialize_attr
from ._collect import shims_of
from ._node import ModelBase
from ._operators import Operators, context_operators
from ._tree import change_attr_values, set_dropout_rate, wrap_model_recursive

__all__ = [
    "Model",
    "change_attr_values",
    "context_operators",
    "deserialize_attr",
    "serialize_attr",
    "set_dropout_rate",
    "wrap_model_recursive",
]

InT = TypeVar("InT")
OutT = TypeVar("OutT")
SelfT = TypeVar("SelfT", bound="Model")

_NOTHING: Mapping[str, Any] = MappingProxyType({})
_UNDER_HOOK = "_under_hook"  # A key of the pickled state.


def empty_init(model: "Model", *args: Any, **kwargs: Any) -> "Model":
    return model


# Off while torchinc builds models for a check of its own, which must not change later ones' seeds.
_is_counting: ContextVar[bool] = ContextVar("is_counting", default=True)


def _next_id(node: ModelBase) -> int:
    if not _is_counting.get():
        return _identity.claim(node, 2 * _identity.ID_RANGE)
    with Model.global_id_lock:
        Model.global_id += 1
        return _identity.claim_counted(node, Model.global_id)


class Model(ModelBase["Model"], Operators, Generic[InT, OutT]):
    """A layer, or a whole network.

    forward: (model, X, is_train) -> (Y, backprop), where backprop(dY) gives dX.
    init: (model, X, Y), which infers dimensions from samples and allocates the weights.
    dims, params, refs: each name with its value, or with None to be set later.
    """

    __slots__ = ()

    global_id: int = 0
    global_id_lock = threading.Lock()

    def __init__(
        self,
        name: str,
        forward: Callable,
        *,
        init: Callable | None = None,
        dims: Mapping[str, int | None] = _NOTHING,
        params: Mapping[str, Array | None] = _NOTHING,
        layers: Sequence["Model"] = (),
        shims: Sequence[Shim] = (),
        attrs: Mapping[str, Any] = _NOTHING,
        refs: Mapping[str, "Model | None"] = _NOTHING,
        ops: Ops | None = None,
    ) -> None:
        self.name = name
        self.id = _next_id(self)
        self.ops = get_current_ops() if ops is None else ops
        self._func, self.init = forward, empty_init if init is None else init
        self._dims, self._attrs, self._refs = dict(dims), dict(attrs), dict(refs)
        self._layers, self._shims = list(layers), list(shims)
        self._params, self._has_params = ParamServer(), {}
        for param_name, value in params.items():
            self.set_param(param_name, value)

    def initialize(self: SelfT, X: InT | None = None, Y: OutT | None = None) -> SelfT:
        """Allocate the weights, inferring missing dimensions from sample input and output."""
        if DATA_VALIDATION.get():
            validate_fwd_input_output(self.name, self._func, X, Y)
        if self.init is not None:
            self.init(self, X=X, Y=Y)
        return self

    def __call__(self, X: InT, is_train: bool) -> tuple[OutT, Callable]:
        """The output, and a callback that takes its gradient and gives the input's."""
        try:
            return self._func(self, X, is_train=is_train)
        except RuntimeError as error:
            check_memory(error)
            raise

    @raising_memory_error
    def begin_update(self, X: InT) -> tuple[OutT, Callable[[OutT], InT]]:
        """Call the model in training mode. The callback adds to the weights' gradients."""
        return self._func(self, X, is_train=True)

    def predict(self, X: InT) -> OutT:
        try:  # `raising_memory_error` written out, which saves a call for each short prediction.
            return self._func(self, X, is_train=False)[0]
        except RuntimeError as error:
            check_memory(error)
            raise

    def finish_update(self, optimizer: Callable[..., tuple[Array, Array]]) -> None:
        """Call `optimizer(key, weights, gradient)` for each parameter that has a gradient."""
        nodes = list(self.walk())
        for shim in shims_of(nodes):
            shim.finish_update(optimizer)
        places = [(node, name) for node in nodes for name in node.grad_names]
        parameters = [((n.id, name), n.get_param(name), n.get_grad(name)) for n, name in places]
        updated = _update_parameters(optimizer, parameters)
        for (node, name), (_, _, gradient), new in zip(places, parameters, updated):
            node.set_param(name, new[0])
            if is_immutable(gradient):  # Any other has been cleared in place.
                node.set_grad(name, new[1])

    def get_gradients(self) -> dict[tuple[int, str], tuple[Array, Array]]:
        """(weights, gradient) by (node id, name), for each parameter that has a gradient."""
        return {
            (node.id, name): (node.get_param(name), node.get_grad(name))
            for node in self.walk()
            for name in node.grad_names
        }

    @contextmanager
    def use_params(self, params: Mapping[tuple[int, str], Array]) -> Iterator[None]:
        """Use other weights within the block, such as `optimizer.averages`."""
        # One list for the whole tree, so that an interrupt can't leave a part of it unrestored.
        swaps, own_ways, seen = self._swaps(params), [], {id(self)}
        parts: list[Any] = [*self.layers, *self.shims]
        for part in parts:
            if id(part) in seen:
                continue
            seen.add(id(part))
            if type(part).use_params in _SWAPPING:
                swaps += part._swaps(params)
                parts += [*part.layers, *part.shims] if isinstance(part, Model) else []
            else:
                own_ways.append(part)
        with swapped(swaps), ExitStack() as others:
            for part in own_ways:
                others.enter_context(part.use_params(params))
            yield

    def _swaps(self, params: Mapping[tuple[int, str], Array]) -> list[Swap]:
        swaps = []
        for name in self.param_names:
            # A deep copy also answers to its original's keys, as it does in thinc.
            keys = ((id_, name) for id_ in (self.id, *getattr(self, "_former_ids", ())))
            if key := next(filter(params.__contains__, keys), None):
                swaps.append(Swap(partial(self.set_param, name), params[key], self.get_param(name)))
        return swaps

    def replace_callbacks(self, forward: Callable, *, init: Callable | None = None) -> None:
        self._func, self.init = forward, init

    def replace_node(self, old: "Model", new: "Model") -> bool:
        """Put `new` wherever `old` is a child or a reference. Says whether `old` was found."""
        return _tree.replace_node(self, old, new)

    def remove_node(self, node: "Model") -> None:
        """Take a node out wherever it is a child, and unset references to what goes with it."""
        _tree.remove_node(self, node)

    def copy(self: SelfT) -> SelfT:
        """An independent model with new ids. Nodes that are shared here are shared there."""
        return self._copy()

    def _copy(self: SelfT, seen: dict[int, Any] | None = None) -> SelfT:
        return _tree.copy_tree(self, {} if seen is None else seen, _next_id)

    def __repr__(self) -> str:
        # A model has no fields while it is being built or unpickled, and debuggers show it then.
        return _outline.one_line(self) if hasattr(self, "_has_params") else object.__repr__(self)

    def _repr_html_(self) -> str:
        """Jupyter's display. `torchinc.inspection` has more."""
        picture = _diagram.draw([("", _outline.Outliner(self).outline(self))])
        return f"<div><code>{escape(repr(self))}</code><br>{picture}</div>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return pickles.with_hook_first(super().__reduce_ex__(protocol))

    def __getstate__(self) -> dict[str, Any]:
        return _identity.get_state(self) | ({_UNDER_HOOK: True} if hook.is_active() else {})

    def __setstate__(self, state: Any) -> None:
        renumbering = _identity.set_state(self, state, obsolete=(_UNDER_HOOK,))
        pickles.check_forward(self._func, self.name, was_under_hook=_UNDER_HOOK in state)
        new_id = _identity.restored_id(self, renumbering)
        if new_id != self.id:
            self._params, self.id = self._params._renumbered(self.id, new_id), new_id

    def to_gpu(self, gpu_id: int) -> None:
        self._to_ops(gpu_ops(gpu_id))

    def to_cpu(self) -> None:
        self._to_ops(NumpyOps())

    def _to_ops(self, ops: Ops) -> None:
        for node in self.walk():
            node.ops = ops
            for name in filter(node.has_param, node.param_names):
                node.set_param(name, ops.asarray_f(node.get_param(name)))
            for name in node.grad_names:
                node.set_grad(name, ops.asarray_f(node.get_grad(name)))
            for shim in node.shims:
                shim._to_ops(ops)

    def to_dict(self) -> dict[str, list[Any]]:
        return _saving.to_dict(self)

    def to_bytes(self) -> bytes:
        """The weights, dimensions and attributes, in thinc's format. The code is not saved."""
        return _saving.to_bytes(self, self.to_dict())

    def to_disk(self, path: Path | str) -> None:
        """Write `to_bytes` to a file. If that fails, any old file is left as it was."""
        files.write_bytes(path, self.to_bytes())

    def from_dict(self: SelfT, msg: dict[str, Any]) -> SelfT:
        """Load into a model of the same architecture, or raise ValueError and change nothing."""
        _loading.load(self, msg)
        return self

    def from_bytes(self: SelfT, bytes_data: bytes) -> SelfT:
        return self.from_dict(_loading.decode(bytes_data))

    def from_disk(self: SelfT, path: Path | str) -> SelfT:
        return self.from_bytes(files.read_bytes(path))

    def can_from_dict(self, msg: dict[str, Any], *, strict: bool = True) -> bool:
        """Whether the data fits. With `strict`, names and attributes have to match too."""
        return _loading.can_load(self, msg, strict)

    def can_from_bytes(self, bytes_data: bytes, *, strict: bool = True) -> bool:
        try:
            return self.can_from_dict(_loading.decode(bytes_data), strict=strict)
        except ValueError:
            return False

    def can_from_disk(self, path: Path | str, *, strict: bool = True) -> bool:
        path = files.as_path(path)
        return path.is_file() and self.can_from_bytes(files.read_bytes(path), strict=strict)


_SWAPPING = Model.use_params, Shim.use_params

_incidental.serve(__name__)
