"""What a checkpoint holds of the models: their bytes, and the training state that those omit."""

from contextlib import ExitStack
from typing import Any

import torch

from .._arrays.bridge import as_tensor
from ..backends._foreign import xp2mxnet, xp2tensorflow
from ..model import _loading
from ..model._collect import labels_of, models_of, nodes_of, shims_of
from ..shims import MXNetShim, PyTorchShim, TensorFlowShim


def capture(model: Any) -> dict[str, Any]:
    nodes = nodes_of(model)
    return {
        "bytes": {name: each.to_bytes() for name, each in models_of(model).items()},
        "labels": labels_of(model),
        "nodes": [_capture_node(node) for node in nodes],
        "shims": [_capture_shim(shim) for shim in shims_of(nodes)],
    }


def _unless_zero(gradient: Any) -> Any:
    """After an update a gradient is zeros, which take no room but keep its parameter moving."""
    return gradient if gradient.any() else None


def _capture_node(node: Any) -> dict[str, Any]:
    # msgpack has no sets, so model bytes lack the classes that spaCy's parser has yet to see.
    sets = {name: value for name, value in node.attrs.items() if isinstance(value, set)}
    return {
        "name": node.name if node.param_names else None,
        "gradients": {name: _unless_zero(node.get_grad(name)) for name in node.grad_names},
        "sets": {k: sorted(v) for k, v in sets.items() if all(type(item) is int for item in v)},
    }


def _capture_shim(shim: Any) -> dict[str, Any] | None:
    if isinstance(shim, TensorFlowShim | MXNetShim):
        return {"pending": _pending_gradients(shim)}
    if not isinstance(shim, PyTorchShim):
        return None
    named = [(name, p.grad) for name, p in shim._model.named_parameters() if p.grad is not None]
    scaler = shim._grad_scaler
    return {
        "gradients": {name: _unless_zero(gradient.to_dense()) for name, gradient in named},
        "scaler": [scaler._scale.item(), scaler._growth_tracker.item(), scaler.found_inf],
    }


def _pending_gradients(shim: TensorFlowShim | MXNetShim) -> list[Any]:
    """Those accumulated since the last update, one for each trainable weight. Or none at all."""
    if isinstance(shim, TensorFlowShim):
        return [gradient.numpy() for gradient in shim.gradients or ()]
    gradients = [each.grad().asnumpy() for each in shim._trainable()]
    return gradients if any(gradient.any() for gradient in gradients) else []


def _restore_pending(shim: TensorFlowShim | MXNetShim, gradients: list[Any]) -> None:
    if isinstance(shim, TensorFlowShim):
        shim.gradients = list(map(xp2tensorflow, gradients)) or None
        return
    for at, parameter in enumerate(shim._trainable()):
        parameter.grad_req = "add"  # Now, as a change of it clears the gradient.
        parameter.grad()[:] = xp2mxnet(gradients[at]) if gradients else 0


def restore(model: Any, saved: dict[str, Any], undo: ExitStack) -> None:
    models, nodes = models_of(model), nodes_of(model)
    if list(models) != list(saved["bytes"]):
        raise ValueError(f"it is for {_describe(saved['bytes'])}, not {_describe(models)}")
    for name, labels in labels_of(model).items():
        if labels != saved["labels"][name]:
            raise ValueError(
                f"'{name}' has labels {saved['labels'][name]} there, and {labels} here"
            )
    if len(nodes) != len(saved["nodes"]):
        raise ValueError(f"it has {len(saved['nodes'])} nodes, and the model {len(nodes)}")
    for node, state in zip(nodes, saved["nodes"]):
        if state["name"] not in (None, node.name):
            raise ValueError(f"it has a '{state['name']}' layer where the model has '{node.name}'")
    for name, each in models.items():
        _loading.load(each, _loading.decode(saved["bytes"][name]), undo)
    for node, state in zip(nodes, saved["nodes"]):
        _restore_node(node, state)  # Loading has arranged for these to be undone too.
    for shim, state in zip(shims_of(nodes), saved["shims"], strict=True):
        if state is not None:
            undo.callback(_restore_shim, shim, _capture_shim(shim))
            _restore_shim(shim, state)


def _describe(models: dict[str, Any]) -> str:
    return "a Model" if list(models) == [""] else f"a pipeline with models in {list(models)}"


def _restore_node(node: Any, state: dict[str, Any]) -> None:
    node.attrs.update({name: set(items) for name, items in state["sets"].items()})
    node._params._grads.clear()
    for name, gradient in state["gradients"].items():
        zeros = node.ops.xp.zeros_like(node.get_param(name))
        node.inc_grad(name, zeros if gradient is None else gradient)


def _restore_shim(shim: Any, state: Any) -> None:
    if "pending" in state:
        return _restore_pending(shim, state["pending"])
    gradients = state["gradients"]
    for name, parameter in shim._model.named_parameters():
        parameter.grad = torch.zeros_like(parameter) if name in gradients else None
        if gradients.get(name) is not None:
            parameter.grad.copy_(as_tensor(gradients[name]))
    scaler = shim._grad_scaler
    scale, good_steps, scaler._found_inf = state["scaler"]
    scaler._scale.fill_(scale)
    scaler._growth_tracker.fill_(good_steps)
