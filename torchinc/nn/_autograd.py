"""One call of a model as one node of autograd's graph."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from .._arrays.bridge import as_tensor, is_torch_array, writable_tensor
from ..layers._batches import data_in, map_data
from ..model import Model
from ..shims.pytorch import UNDER_AUTOGRAD
from ._batches import gradients_for, with_arrays

# Each of the model's own parameters, by its node and its name there.
Weights = Mapping[tuple[Model, str], Tensor]


def call(
    model: Model, X: Any, is_train: bool, weights: Weights, modules: Sequence[torch.nn.Module]
) -> Any:
    """The model's output as tensors. `modules` are those that its shims wrap."""
    ops = model.ops

    def to_array(data: Any) -> Any:
        return ops.asarray(data.detach()) if is_torch_array(data) else data

    arrays, inputs = map_data(to_array, X, to_array), data_in(X)
    places = [(each, name) for top in modules for each in top.modules() for name in _names(each)]
    wrapped = {place: place[0]._parameters[place[1]] for place in places}
    sources: list[Any] = [*inputs, *weights.values(), *wrapped.values()]
    tracked = {id(t): t for t in sources if is_torch_array(t) and t.requires_grad}
    if not (tracked and torch.is_grad_enabled()):
        with _lent(weights):
            return map_data(writable_tensor, model(arrays, is_train)[0])
    # Wrapped modules run an autograd pass of their own. It has to end at stand-ins, so that the
    # real parameters, with any hooks on them, get their gradients just once and from the caller's.
    aliases = {id(t): _alias(t) for t in wrapped.values()}
    stand_ins = {place: aliases[id(tensor)] for place, tensor in wrapped.items()}
    with _lent(weights), _recording(stand_ins):
        Y, backprop = model(arrays, is_train)

    def backward(d_outputs: Sequence[Tensor]) -> list[Tensor | None]:
        # Copies, since some layers write to the gradient that they are given.
        dY = with_arrays(Y, (ops.asarray(each.clone()) for each in d_outputs))
        with _lent(weights), _recording(stand_ins), _fresh_gradients(model):
            gradients = list(gradients_for(arrays, backprop(dY)))
            gradients += [node.maybe_get_grad(name) for node, name in weights]
        for alias in stand_ins.values():
            gradients.append(alias.grad)
            alias.grad = None
        totals: dict[int, Tensor] = {}
        for source, gradient in zip(sources, gradients, strict=True):
            if id(source) in tracked and gradient is not None:
                part = as_tensor(gradient).to(source).reshape(source.shape)
                totals[id(source)] = totals[id(source)] + part if id(source) in totals else part
        return [totals.get(key) for key in tracked]

    return with_arrays(Y, iter(_Attach.apply(Y, backward, *tracked.values())))


class _Attach(torch.autograd.Function):
    """Declares that outputs, which exist already, were computed from these tensors."""

    @staticmethod
    def forward(ctx: Any, Y: Any, backward: Callable, *sources: Tensor) -> tuple[Tensor, ...]:
        ctx.save_for_backward(*sources)
        ctx.run_backward = backward
        # Copies, since layers keep their outputs for the backward pass and callers edit theirs.
        outputs = tuple(as_tensor(array).clone() for array in data_in(Y))
        ctx.mark_non_differentiable(*(each for each in outputs if not each.is_floating_point()))
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        # This raises if a source has changed in place, or the graph has been freed.
        _ = ctx.saved_tensors
        gradients = ctx.run_backward(d_outputs)
        _release_with_graph(ctx)
        return None, None, *gradients


def _release_with_graph(ctx: Any) -> None:
    """Drop the callback unless the graph is retained, or a kept loss would keep each activation."""
    keeps_graph = getattr(torch._C._autograd, "_get_current_graph_task_keep_graph", None)

    def release_if_freed() -> None:
        try:
            _ = ctx.saved_tensors
        except RuntimeError:
            ctx.run_backward = None

    if keeps_graph is None:  # torch 2.4 shows it only once the pass is over.
        torch.autograd.Variable._execution_engine.queue_callback(release_if_freed)
    elif not keeps_graph():
        ctx.run_backward = None


def _names(module: torch.nn.Module) -> list[str]:
    return [name for name, value in module._parameters.items() if value is not None]


def _alias(tensor: Any) -> torch.nn.Parameter:
    return torch.nn.Parameter(tensor.detach(), tensor.requires_grad)


@contextmanager
def _lent(weights: Weights) -> Iterator[None]:
    """`torch.func.functional_call` puts plain tensors in the parameters' places, for one call."""
    with ExitStack() as undo:
        for (node, name), tensor in weights.items():
            if not isinstance(tensor, torch.nn.Parameter):
                undo.callback(node.set_param, name, node.get_param(name))
                node.set_param(name, node.ops.asarray(tensor.detach()))
        yield


@contextmanager
def _recording(stand_ins: Mapping[tuple[torch.nn.Module, str], Any]) -> Iterator[None]:
    with ExitStack() as undo:
        undo.callback(UNDER_AUTOGRAD.reset, UNDER_AUTOGRAD.set(True))
        for (module, name), stand_in in stand_ins.items():
            undo.callback(module._parameters.__setitem__, name, module._parameters[name])
            module._parameters[name] = stand_in
        yield


@contextmanager
def _fresh_gradients(model: Model) -> Iterator[None]:
    """Collect one pass's gradients apart from any that the model holds."""
    with ExitStack() as undo:
        for node in model.walk():
            undo.callback(setattr, node._params, "_grads", node._params._grads)
            node._params._grads = {}
        yield
