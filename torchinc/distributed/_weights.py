"""Keeping the ranks' weights identical."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .._arrays.bridge import as_tensor
from ..backends._boundary import boundary
from ..kernels import elementwise
from ..model._collect import labels_of, nodes_of, shims_of
from ..shims import PyTorchShim
from ._group import combined, communicating, is_same_everywhere, wire_device, world_size

_BUCKET_BYTES = 25 * 2**20


class ModelsDiffer(ValueError):
    """The ranks' weights can't be exchanged."""


class _NodeParameter:
    def __init__(self, node: Any, name: str) -> None:
        self.node, self.name = node, name
        self.weights = as_tensor(node.get_param(name))

    def gradient(self) -> Tensor | None:
        held = self.node.maybe_get_grad(self.name)
        return as_tensor(held) if getattr(held, "shape", ()) else None

    def set_weights(self, values: Tensor) -> None:
        held = self.node.get_param(self.name)
        (kept,) = boundary(self.node.ops).update([held], lambda weights: weights.copy_(values))
        if kept is not held:
            self.node.set_param(self.name, kept)

    def set_gradient(self, values: Tensor) -> None:
        self.node.set_grad(self.name, self.node.ops.asarray(values))


class _TorchParameter:
    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.weights = tensor, tensor.detach()

    def gradient(self) -> Tensor | None:
        return None if self.tensor.grad is None else self.tensor.grad.to_dense()

    def set_weights(self, values: Tensor) -> None:
        self.weights.copy_(values)

    def set_gradient(self, values: Tensor) -> None:
        self.tensor.grad = values.to(self.tensor.device)


def _parameters(model: Any, with_buffers: bool) -> tuple[list[Any], list[PyTorchShim]]:
    nodes = nodes_of(model)
    found: list[Any] = [
        _NodeParameter(node, name)
        for node in nodes
        for name in filter(node.has_param, node.param_names)
    ]
    shims = shims_of(nodes)
    for shim in shims:
        if not isinstance(shim, PyTorchShim):
            raise TypeError(f"Distributed training can't reach into a {type(shim).__name__}.")
        tensors = [*shim._model.parameters(), *(shim._model.buffers() if with_buffers else ())]
        found += map(_TorchParameter, tensors)
    # Buffers of different sizes would abort the process, so the ranks first compare their layouts.
    layout = [(each.weights.shape, each.weights.dtype) for each in found], labels_of(model)
    if not is_same_everywhere(layout):
        raise ModelsDiffer(
            "The ranks' models differ in their weights' shapes or types, or in their labels. "
            "Build and initialize each from the same data."
        )
    return found, shims


def _buckets(tensors: Sequence[Tensor]) -> Iterator[list[int]]:
    """Positions of tensors that travel together."""
    filling: dict[torch.dtype, list[int]] = defaultdict(list)
    sizes: dict[torch.dtype, int] = defaultdict(int)
    for position, tensor in enumerate(tensors):
        filling[tensor.dtype].append(position)
        sizes[tensor.dtype] += tensor.nbytes
        if sizes[tensor.dtype] >= _BUCKET_BYTES:
            del sizes[tensor.dtype]
            yield filling.pop(tensor.dtype)
    yield from filling.values()


def _exchanged(tensors: Sequence[Tensor], start: Callable[[Tensor], Any]) -> list[Tensor]:
    """Run a collective on copies of the tensors. A bucket travels while the next is filled."""
    device, travelling, results = wire_device(), [], list(tensors)
    with communicating():
        for bucket in _buckets(tensors):
            flat = torch.cat([tensors[position].to(device).reshape(-1) for position in bucket])
            travelling.append(start(flat))
            for position, part in zip(bucket, flat.split([tensors[p].numel() for p in bucket])):
                results[position] = part.view(tensors[position].shape)
        for work in travelling:
            work.wait()
    return results


def broadcast_weights(model: Any) -> None:
    """Give each rank the weights of rank 0's Model or pipeline, and its torch modules' buffers."""
    if world_size() > 1:
        parameters, _ = _parameters(model, with_buffers=True)
        weights = [each.weights for each in parameters]
        received = _exchanged(weights, lambda flat: dist.broadcast(flat, 0, async_op=True))
        for parameter, values in zip(parameters, received):
            parameter.set_weights(values)


def average_gradients(model: Any, *, weight: float = 1.0) -> None:
    """Replace each gradient by its mean over the ranks. Every rank calls it before each update.

    weight: how much this rank counts: 0 if it had no batch, say.

    A parameter with no gradient on some ranks has zeros there. One with none anywhere keeps none.
    """
    if not weight >= 0:
        raise ValueError(f"A rank's weight can't be negative, got {weight}.")
    if world_size() == 1:
        return
    parameters, shims = _parameters(model, with_buffers=False)
    gradients, scalers = [p.gradient() for p in parameters], [shim._grad_scaler for shim in shims]
    flags = [*(each.found_inf for each in scalers), *(each is not None for each in gradients)]
    total_weight, *counts = combined([weight, *flags])
    for scaler, overflows in zip(scalers, counts):
        scaler._found_inf = bool(overflows)  # If one rank skips this update, all must.
    trained = [pair for pair, n in zip(zip(parameters, gradients), counts[len(shims) :]) if n]
    tensors = [
        torch.zeros_like(p.weights) if gradient is None else gradient.to(p.weights.dtype)
        for p, gradient in trained
    ]

    def start(flat: Tensor) -> Any:
        elementwise.scale_(flat, weight / total_weight if weight else 0)
        return dist.all_reduce(flat, async_op=True)

    for (parameter, _), mean in zip(trained, _exchanged(tensors, start)):
        parameter.set_gradient(mean)
