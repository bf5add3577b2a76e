"""Parameters as tensors, which are kept between calls where they are views of the same arrays."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy
import torch
from torch import Tensor

from .._arrays.bridge import is_array
from ..backends import ParamServer
from ..backends._boundary import HOST, boundary
from ..kernels.modes import ordinary_mode
from . import Model

Shape = tuple[int, ...] | None
_STOCK_GETTERS = Model.get_param, ParamServer.get_param


def has_stock_getters() -> bool:
    return (Model.get_param, ParamServer.get_param) == _STOCK_GETTERS


def float32_params(
    layers: Sequence[Any], wanted: Iterable[tuple[int, str, Shape, Shape]]
) -> list[Tensor] | None:
    """Parameters to read from, or None unless each is set, is float32, and has any given shape.

    wanted: for each, an index into `layers`, a name, its shape, and another one to give it.

    Edits within an array show through its view, and the store drops the view with the array.
    """
    tensors, is_stock = [], has_stock_getters()
    for index, name, shape, as_shape in wanted:
        layer = layers[index]
        store = layer._params
        is_plain = is_stock and type(store) is ParamServer and store.proxy is None
        if is_plain and (kept := store._views.get(name)) and layer._has_params.get(name):
            array, layout, view = kept
            # An array's shape and dtype can be assigned to.
            is_same = layout == (array.shape, array.dtype, shape, as_shape, boundary(layer.ops))
            if is_same and store._params.get((layer.id, name)) is array:
                tensors.append(view)
                continue
        if (tensor := float32_param(layer, name, shape, as_shape)) is None:
            return None
        tensors.append(tensor)
    return tensors


def float32_param(
    layer: Model, name: str, shape: Shape = None, as_shape: Shape = None
) -> Tensor | None:
    array: Any = layer.maybe_get_param(name)
    if not is_array(array) or shape not in (None, array.shape):
        return None
    crossing, store = boundary(layer.ops), layer._params
    with ordinary_mode():  # A later call may record gradients.
        tensor = crossing.tensor(array if as_shape is None else array.reshape(as_shape))
    if tensor.dtype is not torch.float32:
        return None
    is_on_host = crossing is HOST and type(array) is numpy.ndarray
    is_stored = type(store) is ParamServer and store._params.get((layer.id, name)) is array
    if is_on_host and is_stored and tensor.data_ptr() == array.ctypes.data:
        store._views[name] = array, (array.shape, array.dtype, shape, as_shape, HOST), tensor
    return tensor
