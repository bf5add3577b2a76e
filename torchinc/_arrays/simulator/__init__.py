"""Two simulated accelerators: torch devices of their own, whose values are in host memory.

torch's interface for backends written in Python is experimental, so all use of it is here.
`unsupported` and `rounding` have the real devices' rules, and `activity` counts their work.
"""

import functools
from contextlib import nullcontext
from typing import Any

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from ...kernels.devices import is_like_cuda
from ..naming import has_float64, name_of
from . import activity, rounding, unsupported
from .activity import Activity as Activity
from .activity import count_activity as count_activity
from .calls import Call

aten = torch.ops.aten
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd

IS_AVAILABLE = hasattr(backend_registration, "_setup_privateuseone_for_python_backend")
NEEDS_NEWER_TORCH = "The simulated devices need torch 2.10 or newer"

# Ops that make the host wait for the device, to learn a value or the size of their result.
_SYNCHRONIZING = {
    "_local_scalar_dense",
    "equal",
    "nonzero",
    "masked_select",
    "_unique2",
    "unique_dim",
    "unique_consecutive",
    "bincount",
    "_linalg_check_errors",
}
_INDEXING = "index", "index_put", "_index_put_impl"
_FACTORIES = (
    "empty.memory_format empty_strided arange arange.start arange.start_step eye eye.m linspace "
    "rand.generator randperm"
)


class SimTensor(torch.Tensor):
    _host: torch.Tensor

    @staticmethod
    def __new__(cls, values: torch.Tensor, device: torch.device) -> "SimTensor":
        if values.dtype in (torch.float64, torch.complex128) and not has_float64(device):
            raise TypeError(f"MPS doesn't support {values.dtype}, and so nor does sim-mps.")
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            values.shape,
            values.stride(),
            values.storage_offset(),
            dtype=values.dtype,
            device=torch.device("sim", device.index or 0),
        )
        tensor._host = values
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"{repr(self._host)[:-1]}, device='{name_of(self.device)}')"

    def tolist(self) -> Any:
        return self.cpu().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        if not force:
            raise TypeError(
                f"can't convert {name_of(self.device)} tensor to numpy. Use .cpu() first."
            )
        return self.detach().cpu().numpy()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._keep_parameter_type(self.detach().cpu()).__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return memo.setdefault(id(self), self._keep_parameter_type(self.detach().clone()))

    def _keep_parameter_type(self, copy: torch.Tensor) -> torch.Tensor:
        """Make the copy of a parameter a parameter too."""
        is_parameter = isinstance(self, torch.nn.Parameter)
        return torch.nn.Parameter(copy, self.requires_grad) if is_parameter else copy

    # `Tensor.data = ...` swaps the metadata only, and would leave the old values behind.
    def _set_data(self, other: "SimTensor") -> None:
        torch.Tensor.data.__set__(self, other)  # type: ignore[attr-defined]
        self._host = other._host

    data = property(torch.Tensor.data.__get__, _set_data)  # type: ignore[attr-defined]

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if _is_composite(func):  # Outside inference mode, autograd has decomposed it.
            return func._op_dk(_COMPOSITE, *args, **kwargs or {})
        if (cell := _RNN_CELLS.get(func.overloadpacket.__name__)) is not None:
            return cell(*args)
        return _dispatch(func, args, kwargs or {})


@functools.cache
def _is_composite(func: Any) -> bool:
    return func.has_kernel_for_dispatch_key(_COMPOSITE)


def _unwrapped(value: Any) -> Any:
    if isinstance(value, SimTensor):
        return value._host
    return torch.device("cpu") if isinstance(value, torch.device) else value


def _indices(call: Call) -> list[torch.Tensor]:
    return [each for each in call.args[1] if each is not None] if call.name in _INDEXING else []


def _common_device(call: Call) -> torch.device:
    """As on CUDA, only host scalars and host indices may meet a device's tensors."""
    indices = _indices(call)
    devices = {
        tensor.device
        for tensor in call.tensors
        if not (tensor.is_cpu and (tensor.ndim == 0 or any(tensor is each for each in indices)))
    }
    if len(devices) > 1:
        names = " and ".join(sorted(map(name_of, devices)))
        raise RuntimeError(
            f"Expected all tensors of {call.name} to be on the same device, got {names}."
        )
    return devices.pop()


def _count_copy(call: Call) -> torch.device:
    """Count a copy, and return its target device."""
    source = call.args[1 if call.name == "copy" else 0].device
    target = call.args[0].device if call.name == "copy" else call.kwargs.get("device") or source
    if not call.args[0].numel():
        return target  # torch doesn't ask the device to copy nothing.
    if target.type == "cpu":
        activity.count_read()
    elif source.type == "cpu":
        activity.count_upload(is_blocking=not call.argument("non_blocking"))
    else:
        activity.count_launch()
    return target


def _count_operator(call: Call) -> None:
    if not call.func.is_view:
        activity.count_launch()
    if call.name in _SYNCHRONIZING or (
        call.name == "repeat_interleave" and call.argument("output_size") is None
    ):
        activity.count_read()
    for index in _indices(call):
        if index.is_cpu:
            activity.count_upload(is_blocking=True)
        elif index.dtype == torch.bool and not _fills_with_scalar(call):
            activity.count_read()


def _fills_with_scalar(call: Call) -> bool:
    """If so, torch uses a masked fill, and needn't count the elements that the mask selects."""
    values = call.argument("values")
    return values is not None and values.is_cpu and not call.argument("accumulate")


def _dispatch(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    call, host_args = Call(func, args, kwargs, tensors), tree_map(_unwrapped, args)
    if call.name in ("copy", "_to_copy"):
        device = _count_copy(call)
    else:
        source = _common_device(call)
        device = kwargs.get("device") or source
        unsupported.check(call, source)
        if is_like_cuda(source):
            rounding.check_determinism(call)
            host_args = rounding.with_tf32_factors(call.name, host_args)
        _count_operator(call)
    result = func(*host_args, **tree_map(_unwrapped, kwargs))
    if device.type == "cpu":
        return result
    if func._schema.is_mutable:
        return _wrap_in_place_result(result, tensors)
    # A view is an inference tensor if its base is one, whatever the mode.
    with torch.inference_mode(args[0].is_inference()) if func.is_view else nullcontext():
        wrapped = tree_map_only(torch.Tensor, lambda values: SimTensor(values, device), result)
    return return_and_correct_aliasing(func, args, kwargs, wrapped) if func.is_view else wrapped


def _wrap_in_place_result(result: Any, tensors: list[torch.Tensor]) -> Any:
    """Map an in-place op's results back to its arguments, and follow any that it resized."""
    owners = {id(tensor._host): tensor for tensor in tensors if isinstance(tensor, SimTensor)}
    for tensor in owners.values():
        if tensor.shape != tensor._host.shape:
            tensor.data = SimTensor(tensor._host, tensor.device)
    return tree_map_only(torch.Tensor, lambda values: owners.get(id(values), values), result)


def _create(func: Any, *args: Any, device: torch.device, **kwargs: Any) -> SimTensor:
    return SimTensor(func(*args, device="cpu", **kwargs), device)


def _copy_from(source: torch.Tensor, target: torch.Tensor, non_blocking: bool = False) -> Any:
    """`torch.tensor(..., device=...)` copies with Python dispatch turned off, and ends up here."""
    return _dispatch(aten.copy_.default, (target, source, non_blocking), {})


# On accelerators torch's recurrent modules call fused kernels, which have no version for the host.


def _gru_cell(
    from_input: Any, from_hidden: Any, hidden: Any, input_bias: Any = None, hidden_bias: Any = None
) -> tuple[Any, ...]:
    (reset_x, update_x, new_x), (reset_h, update_h, new_h) = (
        (gates if bias is None else gates + bias).chunk(3, 1)
        for gates, bias in ((from_input, input_bias), (from_hidden, hidden_bias))
    )
    candidate = (new_x + (reset_x + reset_h).sigmoid() * new_h).tanh()
    return candidate + (update_x + update_h).sigmoid() * (hidden - candidate), candidate


def _lstm_cell(from_input: Any, from_hidden: Any, cell: Any, *biases: Any) -> tuple[Any, ...]:
    gates = sum((bias for bias in biases if bias is not None), from_input + from_hidden)
    input_gate, forget_gate, candidate, output_gate = gates.chunk(4, 1)
    cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
    return output_gate.sigmoid() * cell.tanh(), cell, gates


_RNN_CELLS: dict[str, Any] = {
    "_thnn_fused_gru_cell": _gru_cell,
    "_thnn_fused_lstm_cell": _lstm_cell,
}


@functools.cache
def register() -> torch.library.Library:
    """Make "sim" a torch device. The result has to be kept alive, which the cache does."""
    if not IS_AVAILABLE:
        raise ValueError(
            f"{NEEDS_NEWER_TORCH}, and this is {torch.__version__}. Upgrade torch, or use the "
            "device 'cpu', which has the same array type but lets host and device arrays mix."
        )
    backend_registration._setup_privateuseone_for_python_backend("sim")
    # It has no autocast, but torch's activation checkpointing asks, even for tensors on the host.
    torch.get_device_module("sim").get_amp_supported_dtype = list
    # autograd made its threads for the devices that it knew of, and has none for these.
    torch.autograd.set_multithreading_enabled(False)
    library = torch.library.Library("aten", "IMPL")
    for name in _FACTORIES.split():
        packet, _, overload = name.partition(".")
        func = getattr(getattr(aten, packet), overload or "default")
        library.impl(name, functools.partial(_create, func), "PrivateUse1")
    library.impl("_copy_from", _copy_from, "PrivateUse1")
    for name, cell in _RNN_CELLS.items():
        library.impl(name, cell, "AutogradPrivateUse1")
    return library
