"""Running a line of numpy code on the host and on a device, and comparing what comes of it."""

import contextlib
import warnings

import numpy
import pytest
import torch
from numpy.testing import assert_allclose

from torchinc.util import is_xp_array

ERRORS = (numpy.linalg.LinAlgError, IndexError, TypeError, ValueError, ArithmeticError)
HOST_WARNING = ".* ran on the host"


def assert_like_numpy(ops, actual, expected):
    if isinstance(expected, tuple | list):
        assert type(actual) is type(expected)
        for pair in zip(actual, expected, strict=True):
            assert_like_numpy(ops, *pair)
        return
    assert is_xp_array(actual) == is_xp_array(expected)
    if is_xp_array(actual):
        assert actual.device == ops.device
    actual, expected = numpy.asarray(actual), numpy.asarray(expected)
    if expected.dtype in ("float64", "complex128") and ops.xp.zeros(1).dtype == "float32":
        narrow = "float32" if expected.dtype == "float64" else "complex64"
        actual = actual.astype(narrow) if actual.dtype == expected.dtype else actual
        expected = expected.astype(narrow)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind in "fc":
        tolerance = 10 * float(numpy.finfo(expected.dtype).resolution)
        assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    else:
        assert actual.tolist() == expected.tolist()


class Twins:
    """The same variables on the host and on a device."""

    def __init__(self, ops, **arrays):
        self.ops = ops
        self.host = {name: array.copy() for name, array in arrays.items()}
        self.device = {name: ops.xp.array(array) for name, array in arrays.items()}
        self.lines = []
        self.took_host_route = False

    def run(self, line, module=None):
        """Both raise the same kind of error or neither does, and then every variable agrees.

        `xp` is the device's namespace, or `module`. Gives whether the line ran without an error.
        """
        self.lines.append(line)
        try:
            return self._compared(line, module or self.ops.xp)
        except BaseException:
            print("\n".join(self.lines), self.host, sep="\n")
            raise

    def _compared(self, line, xp):
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            try:
                exec(line, {"xp": numpy, "numpy": numpy}, self.host)
            except ERRORS as error:
                with pytest.raises(tuple(kind for kind in ERRORS if isinstance(error, kind))):
                    exec(line, {"xp": xp, "numpy": numpy}, self.device)
                succeeded = False
            else:
                exec(line, {"xp": xp, "numpy": numpy}, self.device)
                succeeded = True
        self.took_host_route |= any("ran on the host" in str(each.message) for each in seen)
        assert self.device.keys() == self.host.keys()
        for name, expected in self.host.items():
            assert_like_numpy(self.ops, self.device[name], expected)
        return succeeded


def sample(generator, shape, dtype):
    """Small values with many ties, whose sums and products are exact."""
    kind = numpy.dtype(dtype).kind
    values = generator.integers(-6 * (kind in "fic"), 7, shape)
    if kind == "c":
        values = values + 1j * generator.integers(-3, 4, shape)
    return numpy.asarray(
        values % 2 if kind == "b" else values / 2 if kind == "f" else values, dtype
    )


@contextlib.contextmanager
def default_dtype(dtype):
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
