"""Handing arrays to TensorFlow and MXNet, and taking theirs back.

Each way is a copy, through the host. TensorFlow aborts on shared memory that isn't aligned its way,
and MXNet marks shared arrays read-only.
"""

import sys
from typing import Any

from .. import compat
from .._arrays.bridge import Array, to_numpy
from .ops import Ops


def _native(array: Array) -> Array:
    on_host = to_numpy(array)
    return on_host.astype(on_host.dtype.newbyteorder("="), order="C")


def is_tensorflow_array(obj: Any) -> bool:
    tf = sys.modules.get("tensorflow")
    return tf is not None and isinstance(obj, tf.Tensor)


def is_tensorflow_gpu_array(obj: Any) -> bool:
    return is_tensorflow_array(obj) and "GPU:" in obj.device


def xp2tensorflow(xp_tensor: Array, requires_grad: bool = False, as_variable: bool = False) -> Any:
    """A tensor, or a variable that is trainable if it `requires_grad`."""
    compat.enable_tensorflow()
    tensor = compat.tensorflow.convert_to_tensor(_native(xp_tensor))
    return compat.tensorflow.Variable(tensor, trainable=requires_grad) if as_variable else tensor


def tensorflow2xp(tf_tensor: Any, *, ops: Ops | None = None) -> Array:
    """An array of `ops`, or else of numpy."""
    compat.enable_tensorflow()
    array = compat.tensorflow.convert_to_tensor(tf_tensor).numpy()
    return array if ops is None else ops.asarray(array)


def is_mxnet_array(obj: Any) -> bool:
    mx = sys.modules.get("mxnet")
    return mx is not None and isinstance(obj, mx.nd.NDArray)


def is_mxnet_gpu_array(obj: Any) -> bool:
    return is_mxnet_array(obj) and obj.context.device_type == "gpu"


def xp2mxnet(xp_tensor: Array, requires_grad: bool = False) -> Any:
    compat.enable_mxnet()
    values = _native(xp_tensor)
    array = compat.mxnet.nd.array(values, dtype=values.dtype)
    if requires_grad:
        array.attach_grad()
    return array


def mxnet2xp(mx_tensor: Any, *, ops: Ops | None = None) -> Array:
    """An array of `ops`, or else of numpy."""
    array = mx_tensor.asnumpy()
    return array if ops is None else ops.asarray(array)
