"""Running a torch module's dense layers in bfloat16, or in oneDNN where that is faster.

A `TorchFunctionMode` replaces the products as they are called. It holds for one thread, and leaves
the module as it is. It also costs a few microseconds on each of torch's other functions, so in
float32 it is entered only for a call that is large enough to gain.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, _get_current_function_mode

from .._plumbing.precision import chosen_precision
from .._plumbing.undoing import Swap, swapped
from .._plumbing.warning import warn_caller
from ..kernels import dense, hardware, tuning
from ..kernels.precision import narrows_float32, recast
from ..types import ArgsKwargs
from ..types._nested import iterate_recursive
from ._cores import rows_in

# Bare `matmul` is left out: modules also use it for what needs every bit, such as rotary positions.
_OTHER_PRODUCTS = {torch.addmm, F.conv1d, F.conv2d, F.conv3d, F.multi_head_attention_forward}
_warned: set[str] = set()


def call_module(module: nn.Module, inputs: ArgsKwargs, device: torch.device) -> Any:
    mode: _Products
    if _uses_bfloat16(device):
        if isinstance(module, torch.jit.ScriptModule):
            return _call_script(module, inputs, device)
        mode = _Bfloat16()
    elif device.type == "cpu" and _gains_from_onednn(module, inputs):
        mode = _OneDNN()
    else:
        return module(*inputs.args, **inputs.kwargs)
    with swapped([Swap(mode.set_active, True, False)]):
        return module(*inputs.args, **inputs.kwargs)


def describe(device: torch.device) -> str:
    """How a large module's dense layers run on this device just now, and why."""
    float32 = "float32, by oneDNN" if device.type == "cpu" and hardware.prefers_onednn() else None
    if chosen_precision() == "float32":
        return float32 or "float32"
    if hardware.has_fast_bfloat16(device):
        return "bfloat16"
    return f"{float32 or 'float32'}, as {_lack(device)}"


def _lack(device: torch.device) -> str:
    return f"{'this CPU' if device.type == 'cpu' else device} has no fast bfloat16"


def _uses_bfloat16(device: torch.device) -> bool:
    if chosen_precision() != "bfloat16" or _is_autocasting(device.type):
        return False
    if hardware.has_fast_bfloat16(device):
        return True
    if (lack := _lack(device)) not in _warned:
        _warned.add(lack)
        warn_caller(f"Wrapped torch modules stay in float32, as {lack}.")
    return False


def _is_autocasting(device_type: str) -> bool:
    """Then `mixed_precision`, the caller or the module has chosen the precision."""
    return torch.amp.is_autocast_available(device_type) and torch.is_autocast_enabled(device_type)


def _call_script(module: nn.Module, inputs: ArgsKwargs, device: torch.device) -> Any:
    """No mode sees into TorchScript, but autocast does, on the devices that have it."""
    if device.type == "sim" or not torch.amp.is_autocast_available(device.type):
        return module(*inputs.args, **inputs.kwargs)
    with torch.autocast(device.type, torch.bfloat16, cache_enabled=False):
        return recast(module(*inputs.args, **inputs.kwargs), torch.bfloat16, torch.float32)


def _gains_from_onednn(module: nn.Module, inputs: ArgsKwargs) -> bool:
    if not hardware.prefers_onednn() or torch.compiler.is_compiling():
        return False
    tensors = iterate_recursive(torch.is_tensor, inputs)
    rows = max(map(rows_in, tensors), default=0)
    if rows < tuning.WRAPPED_MIN_ROWS or narrows_float32():
        return False
    parts, records = list(module.modules()), torch.is_grad_enabled()
    layers = (each for each in parts if isinstance(each, nn.Linear))
    # Not `.weight`, which a parametrization would compute.
    weights: list[Any] = [layer._parameters.get("weight") for layer in layers]
    has_large_layer = any(_is_plain(W) and dense.suits_onednn(rows, W, records) for W in weights)
    return has_large_layer and not any(map(_has_own_kernels, parts))


def _has_own_kernels(module: nn.Module) -> bool:
    """A mode would recompile a compiled module, and turn off torch's fused transformer layers."""
    return (
        (isinstance(module, nn.MultiheadAttention) and not module.training)
        or module._compiled_call_impl is not None
        or type(module).__name__ == "OptimizedModule"
    )


def _is_plain(tensor: Any) -> bool:
    """A subclass, such as a quantized weight, may have a product of its own."""
    return (
        isinstance(tensor, Tensor)
        and (type(tensor) in (Tensor, nn.Parameter) or tensor.device.type == "sim")
        and tensor.dtype is torch.float32
        and tensor.layout is torch.strided
        and not tensor.is_nested
    )


def _may_replace(*tensors: Any) -> bool:
    """Whether a product of these is an ordinary one, that nobody else has taken charge of."""
    return (
        all(map(_is_plain, tensors))
        and not _is_autocasting(tensors[0].device.type)
        and (torch.compiler.is_compiling() or not _is_being_transformed())
    )


def _is_being_transformed() -> bool:
    if torch.jit.is_tracing() or torch._C._are_functorch_transforms_active():
        return True
    if not torch.is_grad_enabled():
        return False
    # Activation checkpointing runs a block again outside the mode, and it has to save the same
    # tensors then. It works by hooks on saved tensors, which make this refuse.
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks(""):
            return False
    except RuntimeError:
        return True


class _Products(TorchFunctionMode):
    def set_active(self, is_active: bool) -> None:
        """Unlike `with`, this can be repeated if an interrupt lands in it."""
        if is_active:
            self.__enter__()
        elif _get_current_function_mode() is self:
            self.__exit__(None, None, None)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is F.linear and len(args) >= 2 and kwargs.keys() <= {"bias"}:
            X, W, b = args[0], args[1], args[2] if len(args) > 2 else kwargs.get("bias")
            given = (X, W) if b is None else (X, W, b)
            # A call whose shapes don't fit is left to torch, for its error.
            if _may_replace(*given) and _fit(X, W, b):
                return self.linear(X, W, b)
        elif func in _OTHER_PRODUCTS:
            return self.other_product(func, args, kwargs)
        return func(*args, **kwargs)

    def linear(self, X: Tensor, W: Tensor, b: Tensor | None) -> Tensor:
        raise NotImplementedError

    def other_product(self, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        return func(*args, **kwargs)


def _fit(X: Tensor, W: Tensor, b: Tensor | None) -> bool:
    return W.ndim == 2 and X.shape[-1:] == W.shape[1:] and (b is None or b.shape == W.shape[:1])


class _OneDNN(_Products):
    def linear(self, X: Tensor, W: Tensor, b: Tensor | None) -> Tensor:
        given = (X, W) if b is None else (X, W, b)
        records = torch.is_grad_enabled() and any(each.requires_grad for each in given)
        if (
            not torch.compiler.is_compiling()
            and all(each.is_cpu for each in given)
            and dense.suits_onednn(X.shape[:-1].numel(), W, records)
        ):
            return dense.onednn_linear(X, W, b, records)
        return F.linear(X, W, b)


class _Bfloat16(_Products):
    def linear(self, X: Tensor, W: Tensor, b: Tensor | None) -> Tensor:
        if torch.compiler.is_compiling():  # Whose shapes are best left symbolic.
            return dense.in_bfloat16(F.linear, X, W, b)
        return dense.bfloat16_linear(X, W, b)

    def other_product(self, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        tensors = [each for each in (*args, *kwargs.values()) if isinstance(each, Tensor)]
        floats = [each for each in tensors if each.is_floating_point()]
        if floats and "out" not in kwargs and _may_replace(*floats):
            kwargs = {
                name: _finite(each) if "mask" in name else each for name, each in kwargs.items()
            }
            return dense.in_bfloat16(func, *args, **kwargs)
        return func(*args, **kwargs)


def _finite(mask: Any) -> Any:
    """float32's lowest value would round to -inf, and make a row that is all masked NaN."""
    if not (isinstance(mask, Tensor) and mask.is_floating_point()):
        return mask
    return mask.where(mask.isinf(), mask.clamp(min=torch.finfo(torch.bfloat16).min))
