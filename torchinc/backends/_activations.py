"""Elementwise ops. With `inplace=True` the result is written into the first argument."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._arrays.bridge import Array
from .._arrays.dtypes import apply_as_signed, cast
from ..kernels import activations as kernels
from ..kernels.activations import HARD_SIGMOID_SLOPE, MOBILENET_SLOPE
from ..types import ArrayT
from . import _checks
from ._base import BaseOps
from ._boundary import scalar_if_no_axes


class ActivationOps(BaseOps):
    def _elementwise(
        self, kernel: Callable[..., Tensor], inplace: bool, arrays: tuple[Array, ...], *options: Any
    ) -> Array:
        result = kernel(*_checks.broadcast(*self._boundary.promoted(*arrays)), *options)
        Y = self._boundary.deliver(result, arrays[0] if inplace else None)
        return Y if inplace else scalar_if_no_axes(Y)

    def _like_first(
        self, kernel: Callable[..., Tensor], inplace: bool, arrays: tuple[Array, ...], *options: Any
    ) -> Array:
        """For those whose result thinc gives as an array of the first argument's float type."""
        result = kernel(*_checks.broadcast(*self._boundary.promoted(*arrays)), *options)
        given = self._boundary.tensor(arrays[0]) if result.dtype is not torch.float32 else result
        if given.is_floating_point():
            result = cast(result, given.dtype)
        return self._boundary.deliver(result, arrays[0] if inplace else None)

    def sigmoid(self, X: ArrayT, *, inplace: bool = False) -> ArrayT:
        """The logistic function, of X clipped to ±20."""
        return self._elementwise(kernels.sigmoid, inplace, (X,))

    def backprop_sigmoid(self, dY: ArrayT, Y: Array, *, inplace: bool = False) -> ArrayT:
        """Unlike the other gradients, in place this one overwrites Y."""
        return self._elementwise(lambda Y, dY: kernels.backprop_sigmoid(dY, Y), inplace, (Y, dY))

    def dsigmoid(self, Y: ArrayT, *, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.dsigmoid, inplace, (Y,))

    def dtanh(self, Y: ArrayT, *, inplace: bool = False) -> ArrayT:
        result = self._elementwise(kernels.dtanh, inplace, (Y,))
        return result if inplace else self._boundary.whole_if_given(result, Y)

    def erf(self, X: ArrayT) -> ArrayT:
        return self._boundary.compute(kernels.erf, X)

    def sechsq(self, X: ArrayT) -> ArrayT:
        return self._boundary.compute(kernels.sechsq, X)

    def relu(self, X: ArrayT, inplace: bool = False) -> ArrayT:
        values = self._boundary.tensor(X)
        is_signed = values.dtype.is_signed
        result = kernels.relu(values) if is_signed else apply_as_signed(values, torch.clone)
        Y = self._boundary.deliver(result, X if inplace else None)
        return Y if inplace or result.is_floating_point() else scalar_if_no_axes(Y)

    def backprop_relu(self, dY: ArrayT, Y: Array, inplace: bool = False) -> ArrayT:
        _checks.same_shape(dY, Y)
        result = self._like_first(kernels.backprop_relu, inplace, (dY, Y))
        if inplace or result.dtype == Y.dtype == "float32":
            return result
        return scalar_if_no_axes(self._boundary.whole_if_given(result, dY))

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
        return self.clipped_linear(X, HARD_SIGMOID_SLOPE, 0.5, 0, 1, inplace)

    def backprop_hard_sigmoid(self, dY: ArrayT, X: Array, inplace: bool = False) -> ArrayT:
        dX = self.backprop_clipped_linear(dY, X, HARD_SIGMOID_SLOPE, 0.5, 0, 1)
        return self._boundary.overwrite(dY, dX) if inplace else dX

    def hard_tanh(self, X: ArrayT, inplace: bool = False) -> ArrayT:
        return self.clipped_linear(X, 1, 0, -1, 1, inplace)

    def backprop_hard_tanh(self, dY: ArrayT, X: Array, inplace: bool = False) -> ArrayT:
        dX = self.backprop_clipped_linear(dY, X, 1, 0, -1, 1)
        return self._boundary.overwrite(dY, dX) if inplace else dX

    def swish(self, X: ArrayT, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.swish, inplace, (X,))

    def backprop_swish(self, dY: ArrayT, X: Array, Y: Array, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.backprop_swish, inplace, (dY, X, Y))

    def hard_swish(self, X: ArrayT, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.hard_swish, inplace, (X,), HARD_SIGMOID_SLOPE)

    def backprop_hard_swish(self, dY: ArrayT, X: Array, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.backprop_hard_swish, inplace, (dY, X), HARD_SIGMOID_SLOPE)

    def hard_swish_mobilenet(self, X: ArrayT, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.hard_swish, inplace, (X,), MOBILENET_SLOPE)

    def backprop_hard_swish_mobilenet(self, dY: ArrayT, X: Array, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.backprop_hard_swish, inplace, (dY, X), MOBILENET_SLOPE)

    def dish(self, X: ArrayT, inplace: bool = False) -> ArrayT:
        return self._like_first(kernels.dish, inplace, (X,))

    def backprop_dish(self, dY: ArrayT, X: Array, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.backprop_dish, inplace, (dY, X))

    def gelu(self, X: ArrayT, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.gelu, inplace, (X,))

    def backprop_gelu(self, dY: ArrayT, X: Array, inplace: bool = False) -> ArrayT:
        return self._elementwise(kernels.backprop_gelu, inplace, (dY, X))

    def gelu_approx(self, X: ArrayT, inplace: bool = False) -> ArrayT:
        return self._like_first(kernels.gelu, inplace, (X,), "tanh")

    def backprop_gelu_approx(self, dY: ArrayT, X: Array, inplace: bool = False) -> ArrayT:
        dX = self._like_first(kernels.backprop_gelu, inplace, (dY, X), "tanh")
        return dX if inplace else scalar_if_no_axes(dX)

    def mish(self, X: ArrayT, threshold: float = 20.0, inplace: bool = False) -> ArrayT:
        return self._like_first(kernels.mish, inplace, (X,), threshold)

    def backprop_mish(
        self, dY: ArrayT, X: Array, threshold: float = 20.0, inplace: bool = False
    ) -> ArrayT:
        _checks.same_shape(dY, X)
        return self._like_first(kernels.backprop_mish, inplace, (dY, X), threshold)
