"""Running numpy-based tests on every backend."""

import os
from contextlib import contextmanager

import numpy
import torch

from torchinc._arrays.bridge import is_array
from torchinc.api import CupyOps, NumpyOps, Padded, TorchOps, get_array_module, to_numpy
from torchinc.compat import has_cupy_gpu
from torchinc.layers.with_cpu import moved_to
from torchinc.types import SizedGenerator
from torchinc.util import is_xp_array, iterate_recursive

# `make test-gpu` names the real one here.
DEVICES = os.environ.get("TEST_DEVICES", "cpu sim sim-mps").split()
BACKENDS = ["numpy", *DEVICES, *["cupy"] * has_cupy_gpu]


def has_float64(device):
    return "mps" not in device


@contextmanager
def allowing_tf32():
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


@contextmanager
def deterministic():
    torch._C._set_deterministic_algorithms(True)  # The public function imports torch's compiler.
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(False)


class OnDevice:
    """Ops for numpy arrays that do their work on a device, and write changed arguments back."""

    def __init__(self, device):
        self.ops = CupyOps() if device == "cupy" else TorchOps(device)

    def __getattr__(self, name):
        def call(*args, **kwargs):
            given = moved_to(self.ops, (args, kwargs))
            result = getattr(self.ops, name)(*given[0], **given[1])
            pairs = (iterate_recursive(is_array, each) for each in ((args, kwargs), given))
            for original, used in zip(*pairs):
                if not numpy.array_equal(
                    to_numpy(original).astype(used.dtype), used.get(), equal_nan=True
                ):
                    original[...] = to_numpy(used)
            return result if name == "to_numpy" else self.fetched(result)

        return call

    def fetched(self, result):
        if isinstance(result, SizedGenerator):
            return SizedGenerator(lambda: map(self.fetched, result), len(result))
        for array in iterate_recursive(
            is_xp_array, vars(result) if isinstance(result, Padded) else result
        ):
            assert get_array_module(array) is self.ops.xp
        return moved_to(NumpyOps(), result)


def backend(name):
    return NumpyOps() if name == "numpy" else OnDevice(name)
