"""Parameters as tensors, which are kept between calls where they are views of the same arrays."""

import math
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
_GET_PARAM, _GET_STORED = Model.get_param, ParamServer.get_param


def merged(shape: tuple[int, ...], axes: int | None) -> tuple[int, ...]:
    """The shape with at most this many axes."""
    count = 0 if axes is None else len(shape) - axes + 1
    return (math.prod(shape[:count]), *shape[count:]) if count > 1 else shape


def float32_params(
    layers: Sequence[Any], wanted: Iterable[tuple[int, str, Shape, int | None]]
) -> list[Tensor] | None:
    """Parameters to read from, or None unless each is set, is float32, and has any given shape.

    wanted: for each, an index into `layers`, a name, its shape, and how many axes to give it by
        merging its first ones.

    Edits within an array show through its view, and the store drops the view with the array.
    """
    tensors, is_stock = [], Model.get_param is _GET_PARAM and ParamServer.get_param is _GET_STORED
    for index, name, shape, axes in wanted:
        layer = layers[index]
        store = layer._params
        if is_stock and type(store) is ParamServer and (kept := store._views.get(name)):
            array, dtype, own_shape, view_axes, view = kept
            if (
                store.proxy is None
                and layer._has_params.get(name)
                and boundary(layer.ops) is HOST
                and array.dtype is dtype  # This and the shape can be assigned to.
                and array.shape == own_shape == (shape or own_shape)
                and view_axes == axes
                and store._params.get((layer.id, name)) is array
            ):
                tensors.append(view)
                continue
        if (tensor := float32_param(layer, name, shape, axes)) is None:
            return None
        tensors.append(tensor)
    return tensors


def float32_param(
    layer: Model, name: str, shape: Shape = None, axes: int | None = None
) -> Tensor | None:
    array: Any = layer.maybe_get_param(name)
    if not is_array(array) or shape not in (None, array.shape):
        return None
    crossing, store = boundary(layer.ops), layer._params
    with ordinary_mode():  # A later call may record gradients.
        tensor = crossing.tensor(array.reshape(merged(array.shape, axes)) if axes else array)
    if tensor.dtype is not torch.float32:
        return None
    is_on_host = crossing is HOST and type(array) is numpy.ndarray
    is_stored = type(store) is ParamServer and store._params.get((layer.id, name)) is array
    if is_on_host and is_stored and tensor.data_ptr() == array.ctypes.data:
        store._views[name] = array, array.dtype, shape or array.shape, axes, tensor
    return tensor
