"""A torch module whose parameters are a model's weights."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._arrays.bridge import Array, as_tensor, is_immutable, shared_tensor, writable_tensor
from ..backends import NumpyOps, TorchOps
from ..backends._boundary import boundary
from ..model import Model
from ..model._collect import nodes_of
from ..shims import PyTorchShim
from . import _autograd

_UNTRACEABLE = (
    "A module from as_module can't be traced, as its layers work on arrays, out of torch's sight. "
    "Use torchinc.export.to_torch(model), which is made of torch operations."
)


def child_name(node: Model, counts: Counter[str]) -> str:
    """`counts` has how many layers of each kind were named before."""
    kind = re.sub(r"\W+", "_", re.split(r"[(>|]", node.name)[0])[:32] or "layer"
    counts[kind] += 1
    return f"{kind}_{counts[kind] - 1}"


def _is_being_traced() -> bool:
    """By torch.jit.trace, torch.export, make_fx or an ONNX exporter."""
    modes = torch._C._TorchDispatchModeKey
    is_recording = any(torch._C._get_dispatch_mode(key) for key in (modes.PROXY, modes.FAKE))
    return is_recording or torch._C._is_tracing()


class ModelModule(torch.nn.Module):
    """Has a child for each layer with weights: `maxout_0`, `maxout_1` and so on, depth first."""

    def __init__(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise TypeError(
                f"Expected a torchinc Model, got {type(model).__module__}.{type(model).__name__}. "
                "For a spaCy component, set TORCHINC=1 and pass the component's `.model`."
            )
        super().__init__()
        self.model = model
        # What each parameter was last made to share memory with, by node and name.
        self._arrays: dict[tuple[Model, str], Array] = {}
        self._layer_names: dict[Model, str] = {}
        self._shim_names: dict[PyTorchShim, str] = {}
        counts, shared = Counter[str](), dict[int, torch.nn.Parameter]()

        def add_child(node: Model, child: torch.nn.Module) -> str:
            self.add_module(name := child_name(node, counts), child)
            return name

        for node in nodes_of(model):
            if node.param_names:
                self._layer_names[node] = add_child(node, self._parameters_of(node, shared))
            for shim in node.shims:
                if not isinstance(shim, PyTorchShim):
                    raise TypeError(
                        f"autograd can't reach into '{node.name}', which isn't torch's."
                    )
                if shim not in self._shim_names:
                    self._shim_names[shim] = add_child(node, shim._model)
        self._follow_changes()

    def _parameters_of(self, node: Model, shared: dict[int, Any]) -> torch.nn.Module:
        holder = torch.nn.Module()
        for name in node.param_names:
            if not node.has_param(name):
                raise ValueError(
                    f"Parameter '{name}' of '{node.name}' has no value. Initialize the model first."
                )
            array = self._arrays[node, name] = node.get_param(name)
            if is_immutable(array):
                raise TypeError(
                    f"'{node.name}' has immutable weights, which torch can't train in place. "
                    "Call the model's to_cpu() first."
                )
            tensor = writable_tensor(array)
            fresh = torch.nn.Parameter(tensor, requires_grad=tensor.is_floating_point())
            holder.register_parameter(name.replace(".", "_"), shared.setdefault(id(array), fresh))
        return holder

    def _weights(self) -> dict[tuple[Model, str], Tensor]:
        return {
            (node, name): getattr(self._modules[self._layer_names[node]], name.replace(".", "_"))
            for node, name in self._arrays
        }

    def _follow_changes(self) -> None:
        """Share memory again wherever one side has replaced a weight, as loading and moving do."""
        if _is_being_traced():  # The tracer is listing the parameters. `forward` will refuse it.
            return
        for (node, name), tensor in self._weights().items():
            if not isinstance(tensor, torch.nn.Parameter):
                continue
            array = node.get_param(name)
            if array is not self._arrays[node, name]:
                _repoint(tensor, writable_tensor(array))
            if not _is_same_memory(shared_tensor(array), tensor):
                node.set_param(name, array := node.ops.asarray(tensor.detach()))
            self._arrays[node, name] = array
        for shim, name in self._shim_names.items():
            self._modules[name] = shim._model

    def forward(self, X: Any, *more: Any) -> Any:
        """Several arguments reach the model as a tuple."""
        if torch.compiler.is_compiling():  # The layers' Python runs as it is, between its graphs.
            return torch.compiler.disable(self._forward)(X, *more)
        return self._forward(X, *more)

    def _forward(self, X: Any, *more: Any) -> Any:
        if _is_being_traced() or isinstance(X, torch.fx.Proxy):
            raise RuntimeError(_UNTRACEABLE)
        self._follow_changes()
        weights, modules = self._weights(), [shim._model for shim in self._shim_names]
        return _autograd.call(
            self.model, (X, *more) if more else X, self.training, weights, modules
        )

    def _apply(self, fn: Callable, recurse: bool = True) -> Any:
        """What `.to()`, `.cuda()`, `.double()` and `.share_memory()` come down to."""
        self._follow_changes()
        moved = fn(torch.empty(0, device=boundary(self.model.ops).device))
        if moved.dtype == torch.bfloat16:
            raise TypeError("A model's weights can't be bfloat16, which numpy has no type for.")
        super()._apply(fn, recurse)
        if moved.device != boundary(self.model.ops).device:
            # Without converting the weights, which `_follow_changes` takes from the parameters.
            ops = NumpyOps() if moved.is_cpu else TorchOps(moved.device)
            for node in self.model.walk():
                node.ops = ops
                node._params._grads = {k: ops.asarray(g) for k, g in node._params._grads.items()}
                for shim in node.shims:
                    shim._to_ops(ops)
        self._follow_changes()
        return self

    def named_modules(self, *args: Any, **kwargs: Any) -> Any:
        self._follow_changes()  # `parameters()` comes this way.
        return super().named_modules(*args, **kwargs)

    def _save_to_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._follow_changes()
        super()._save_to_state_dict(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._follow_changes()
        super()._load_from_state_dict(*args, **kwargs)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._follow_changes()


def _is_same_memory(ours: Tensor | None, theirs: Tensor) -> bool:
    return ours is not None and (
        (ours.device, ours.dtype, ours.shape, ours.stride(), ours.data_ptr())
        == (theirs.device, theirs.dtype, theirs.shape, theirs.stride(), theirs.data_ptr())
    )


def _repoint(parameter: torch.nn.Parameter, data: Tensor) -> None:
    """The parameter stays the same object, which optimizers hold."""
    if (data.device, data.dtype, data.shape) != (
        parameter.device,
        parameter.dtype,
        parameter.shape,
    ):
        parameter.grad = None
    parameter.data = as_tensor(data)
