"""Making runs repeatable."""

import random

import numpy
import torch

from . import compat


def fix_random_seed(seed: int = 0) -> None:
    """Seed Python, numpy, torch and cupy. Initial weights and dropout follow numpy's seed."""
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed % (2**64 - 1))
    if compat.has_cupy_gpu:
        compat.cupy.random.seed(seed)
    if compat.has_torch_cuda_gpu:
        torch.backends.cudnn.benchmark = False
        torch.backends.cudnn.deterministic = True
