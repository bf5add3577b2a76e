"""Ops for fully connected layers: products, maxout and softmax."""

import numpy
from torch import Tensor

from .._arrays.bridge import Array, shared_tensor
from .._arrays.dtypes import cast
from .._plumbing.warning import warn_caller
from ..kernels import elementwise, linear, maxout, softmax
from ..kernels.maxout import backprop_maxout
from ..types import ArrayT, Floats2d, Floats3d, Ints2d
from . import _checks
from ._base import BaseOps
from ._boundary import scalar_if_no_axes


def _left_factor(x: Tensor, y: Tensor) -> Tensor:
    """x, checked for the product x @ y."""
    if x.shape[1] == y.shape[0]:
        return x
    if x.shape == (0, 0):  # What `flatten` makes of an empty batch, whose width it can't know.
        return x.new_empty(0, y.shape[0])
    raise ValueError(
        f"Shape mismatch: cannot multiply {tuple(x.shape)} by {tuple(y.shape)}. "
        f"The input has width {x.shape[1]}, where {y.shape[0]} is needed."
    )


def _direct_target(out: Array, *inputs: Array) -> Tensor | None:
    """A tensor on `out`, if it is a plain host array that is clear of the inputs."""
    if any(type(array) is not numpy.ndarray for array in (out, *inputs)):
        return None
    overlaps = any(numpy.may_share_memory(out, array) for array in inputs)
    return shared_tensor(out) if out.flags.c_contiguous and not overlaps else None


class DenseOps(BaseOps):
    def gemm(
        self,
        x: Array,
        y: Array,
        out: Array | None = None,
        trans1: bool = False,
        trans2: bool = False,
    ) -> Floats2d:
        """The matrix product, of either factor transposed if asked, written to `out` if given."""
        left, right = self._boundary.floats(x, y)
        if self._is_generic and right.ndim <= 2 and (left.ndim, right.ndim) != (2, 2):
            left, right = (
                t.permute(*range(t.ndim)[::-1]) if flip else t
                for t, flip in ((left, trans1), (right, trans2))
            )
            return scalar_if_no_axes(self._boundary.deliver(linear.gemm(left, right), out))
        _checks.rank("x", left, 2)
        _checks.rank("y", right, 2)
        right = right.T if trans2 else right
        left = _left_factor(left.T if trans1 else left, right)
        if out is not None:
            rows, columns = left.shape[0], right.shape[1]
            corner = out[:rows, :columns] if out.ndim == 2 else out
            _checks.shape("out", corner, (rows, columns))
            if out.shape != corner.shape:
                warn_caller(
                    f"'out' is {tuple(out.shape)}: only {(rows, columns)} of it is written."
                )
                with (edit := self._boundary.replacing(out)) as (whole,):
                    whole[:rows, :columns].copy_(linear.gemm(left, right))
                return edit.kept[0]
            # spaCy's parser asks for tens of megabytes this way, which a temporary would double.
            target = _direct_target(out, x, y) if left.is_cpu else None
            if target is not None and target.dtype == left.dtype:
                linear.gemm_(target, left, right)
                return out
        return self._boundary.deliver(linear.gemm(left, right), out)

    def affine(self, X: Array, W: Array, b: Array) -> Floats2d:
        """`X @ W.T + b`: (rows, nI), (nO, nI), (nO,) -> (rows, nO)"""
        crossing = self._boundary
        (inputs, weights), bias = crossing.floats(X, W), crossing.tensor(b)
        given, held = tuple(inputs.shape), tuple(weights.shape)
        if not self._is_generic:
            _checks.rank("X", inputs, 2)
        _checks.rank("W", weights, 2)
        is_usual = len(given) == 2 and bias.shape == held[:1]
        if is_usual and getattr(self.gemm, "__func__", None) is _OWN_GEMM:
            inputs = inputs if given[1] == held[1] else _left_factor(inputs, weights.T)
            return crossing.array(linear.fast_affine(inputs, weights, cast(bias, inputs.dtype)))
        # In two steps, for a bias that has to be broadcast or a user's own gemm.
        Y = self.gemm(X, W, trans2=True)
        with (edit := self._boundary.replacing(Y)) as (product,):
            _checks.shape("b", _checks.broadcast(product, bias)[1], product.shape)
            elementwise.add_(product, bias.to(product.device))
        return edit.kept[0]

    def maxout(self, X: Array) -> tuple[Floats2d, Ints2d]:
        """(rows, nO, nP) -> the largest pieces and their positions, each (rows, nO)."""
        if not self._is_generic:
            _checks.rank("X", X, 3)
        if X.shape[-1] == 0:
            raise ValueError(f"maxout needs at least one piece, got shape {tuple(X.shape)}.")
        crossing = self._boundary
        (pieces,) = crossing.floats(X)
        if self._is_generic:
            found = maxout.fast_maxout(pieces.reshape(-1, 1, X.shape[-1]))
            best, which = found[0].view(X.shape[:-1]), found[1].long().view(X.shape[:-1])
        else:
            best, which = maxout.fast_maxout(pieces)
        return crossing.array(best), crossing.array(which, X.shape[-1])

    def backprop_maxout(self, dY: Array, which: Array, P: int) -> Floats3d:
        """(rows, nO), (rows, nO) -> (rows, nO, P)"""
        _checks.rank("dY", dY, 2)
        _checks.same_shape(dY, which)
        positions, _ = self._boundary.checked_ids(which, 0, P, "maxout")
        return self._boundary.call(backprop_maxout, dY, which=positions, pieces=P)

    def softmax(
        self, x: ArrayT, *, inplace: bool = False, axis: int = -1, temperature: float = 1.0
    ) -> ArrayT:
        Y = self._boundary.compute(softmax.softmax, x, axis=axis, temperature=temperature)
        return self._boundary.overwrite(x, Y) if inplace else Y

    def backprop_softmax(
        self, Y: ArrayT, dY: Array, *, axis: int = -1, temperature: float = 1.0
    ) -> ArrayT:
        def kernel(*tensors: Tensor) -> Tensor:
            outputs, gradient = _checks.broadcast(*tensors)
            return softmax.backprop_softmax(outputs, gradient, axis, temperature)

        return self._boundary.compute(kernel, Y, dY)


_OWN_GEMM = DenseOps.gemm
