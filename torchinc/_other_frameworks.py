"""thinc's TensorFlow and MXNet names, which are not implemented.

They can be imported, so that a module that merely mentions one still loads. Calling one raises
ImportError, as it does on a thinc without these frameworks.
"""

from typing import Any

from .compat import enable_mxnet, enable_tensorflow
from .config import registry


def _needs_tensorflow(*args: Any, **kwargs: Any) -> None:
    enable_tensorflow()


def _needs_mxnet(*args: Any, **kwargs: Any) -> None:
    enable_mxnet()


TensorFlowWrapper = TensorFlowShim = tensorflow2xp = xp2tensorflow = _needs_tensorflow
keras_subclass = keras_model_fns = maybe_handshake_model = _needs_tensorflow
assert_tensorflow_installed = use_tensorflow_for_gpu_memory = _needs_tensorflow
MXNetWrapper = MXNetShim = mxnet2xp = xp2mxnet = assert_mxnet_installed = _needs_mxnet

# spaCy lists this key among its layers. A config that uses it is told why it can't work.
registry.layers("MXNetWrapper.v1", func=MXNetWrapper)
