"""Elementwise ops. With `inplace=True` the result is written into the first argument."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._bridge import Array
from ..kernels import activations as kernels
from ..types import ArrayT
from . import _checks
from ._crossing import Crossing

_HARD_SIGMOID_SLOPE = 0.2
_MOBILENET_SLOPE = 1 / 6


class ActivationOps(Crossing):
    def _elementwise(
        self, kernel: Callable[..., Tensor], inplace: bool, arrays: tuple[Array, ...], *options: Any
    ) -> Array:
        tensors = _checks.broadcast(*self._floats(*arrays))
        return self._deliver(kernel(*tensors, *options), arrays[0] if inplace else None)

    def sigmoid(self, X: ArrayT, *, inplace: bool = False) -> ArrayT:
        """The logistic function, of X clipped to ±20."""
        return self._elementwise(kernels.sigmoid, inplace, (X,))

    def backprop_sigmoid(self, dY: ArrayT, Y: Array, *, inplace: bool = False) -> ArrayT:
        """Unlike the other gradients, in place this one overwrites Y."""
        tensors = _checks.broadcast(*self._floats(dY, Y))
        return self._deliver(kernels.backprop_sigmoid(*tensors), Y if inplace else None)

    def dsigmoid(self, Y: ArrayT, *, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.dsigmoid, inplace, (Y,))

    def dtanh(self, Y: ArrayT, *, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.dtanh, inplace, (Y,))

    def erf(self, X: ArrayT) -> ArrayT:
        return self._apply(kernels.erf, X)

    def sechsq(self, X: ArrayT) -> ArrayT:
        return self._apply(kernels.sechsq, X)

    def relu(self, X: ArrayT, inplace: bool = False) -> ArrayT:
        return self._deliver(kernels.relu(self._tensor(X)), X if inplace else None)

    def backprop_relu(self, dY: ArrayT, Y: Array, inplace: bool = False) -> ArrayT:
        _checks.same_shape(dY, Y)
        return self._elementwise(kernels.backprop_relu, inplace, (dY, Y))

    def clipped_linear(
        self,
        X: ArrayT,
        slope: float = 1.0,
        offset: float = 0.0,
        min_val: float = 0.0,
        max_val: float = 1.0,
        inplace: bool = False,
    ) -> ArrayT:
        """`X * slope + offset`, clipped to [min_val, max_val]."""
        line = slope, offset, min_val, max_val
        return self._elementwise(kernels.clipped_linear, inplace, (X,), *line)

    def backprop_clipped_linear(
        self,
        dY: ArrayT,
        X: Array,
        slope: float = 1.0,
        offset: float = 0.0,
        min_val: float = 0.0,
        max_val: float = 1.0,
        inplace: bool = False,
    ) -> ArrayT:
        line = slope, offset, min_val, max_val
        return self._elementwise(kernels.backprop_clipped_linear, inplace, (dY, X), *line)

    def relu_k(self, X: ArrayT, n: float = 6.0, inplace: bool = False) -> ArrayT:
        return self.clipped_linear(X, 1, 0, 0, n, inplace)

    def backprop_relu_k(
        self, dY: ArrayT, X: Array, n: float = 6.0, inplace: bool = False
    ) -> ArrayT:
        return self.backprop_clipped_linear(dY, X, 1, 0, 0, n, inplace)

    def hard_sigmoid(self, X: ArrayT, inplace: bool = False) -> ArrayT:
        return self.clipped_linear(X, _HARD_SIGMOID_SLOPE, 0.5, 0, 1, inplace)

    def backprop_hard_sigmoid(self, dY: ArrayT, X: Array, inplace: bool = False) -> ArrayT:
        return self.backprop_clipped_linear(dY, X, _HARD_SIGMOID_SLOPE, 0.5, 0, 1, inplace)

    def hard_tanh(self, X: ArrayT, inplace: bool = False) -> ArrayT:
        return self.clipped_linear(X, 1, 0, -1, 1, inplace)

    def backprop_hard_tanh(self, dY: ArrayT, X: Array, inplace: bool = False) -> ArrayT:
        return self.backprop_clipped_linear(dY, X, 1, 0, -1, 1, inplace)

    def swish(self, X: ArrayT, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.swish, inplace, (X,))

    def backprop_swish(self, dY: ArrayT, X: Array, Y: Array, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.backprop_swish, inplace, (dY, X, Y))

    def hard_swish(self, X: ArrayT, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.hard_swish, inplace, (X,), _HARD_SIGMOID_SLOPE)

    def backprop_hard_swish(self, dY: ArrayT, X: Array, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.backprop_hard_swish, inplace, (dY, X), _HARD_SIGMOID_SLOPE)

    def hard_swish_mobilenet(self, X: ArrayT, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.hard_swish, inplace, (X,), _MOBILENET_SLOPE)

    def backprop_hard_swish_mobilenet(self, dY: ArrayT, X: Array, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.backprop_hard_swish, inplace, (dY, X), _MOBILENET_SLOPE)

    def dish(self, X: ArrayT, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.dish, inplace, (X,))

    def backprop_dish(self, dY: ArrayT, X: Array, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.backprop_dish, inplace, (dY, X))

    def gelu(self, X: ArrayT, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.gelu, inplace, (X,))

    def backprop_gelu(self, dY: ArrayT, X: Array, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.backprop_gelu, inplace, (dY, X))

    def gelu_approx(self, X: ArrayT, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.gelu, inplace, (X,), "tanh")

    def backprop_gelu_approx(self, dY: ArrayT, X: Array, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.backprop_gelu, inplace, (dY, X), "tanh")

    def mish(self, X: ArrayT, threshold: float = 20.0, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.mish, inplace, (X,), threshold)

    def backprop_mish(
        self, dY: ArrayT, X: Array, threshold: float = 20.0, inplace: bool = False
    ) -> ArrayT:
        _checks.same_shape(dY, X)
        return self._elementwise(kernels.backprop_mish, inplace, (dY, X), threshold)
