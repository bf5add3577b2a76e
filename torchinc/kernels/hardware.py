"""Which matrix products are fast on which hardware.

These are fixed rules, and no timings: the products round differently, and every process on a
machine has to choose alike.
"""

import platform
from functools import cache
from pathlib import Path

import torch

from . import onednn


@cache
def _cpu_description() -> str:
    """It names the maker on Linux and Windows, and lists the instruction sets on Linux."""
    try:
        with Path("/proc/cpuinfo").open(encoding="utf8", errors="replace") as file:
            return file.read(2**14)
    except OSError:
        return platform.processor()


@cache
def _mkl_neglects_cpu() -> bool:
    """torch multiplies with MKL, which uses AVX-512 only on Intel's CPUs."""
    return (
        torch.backends.mkl.is_available()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and "AuthenticAMD" in _cpu_description()
    )


def prefers_onednn() -> bool:
    """Whether oneDNN's float32 products are faster than torch's own."""
    return _mkl_neglects_cpu() and onednn.is_enabled()


def has_fast_bfloat16(device: torch.device) -> bool:
    return _multiplies_bfloat16(device) and (device.type != "cpu" or onednn.is_enabled())


@cache
def _multiplies_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    if device.type == "mps":
        return torch.backends.mps.is_macos_or_newer(14, 0)
    if device.type != "cpu":
        return device.type == "sim"
    # torch's own test also passes a CPU on which oneDNN emulates it, which is slower than float32.
    is_native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)() or (
        not {"avx512_bf16", "bf16"}.isdisjoint(_cpu_description().split())
    )
    return (
        is_native
        and torch.backends.mkldnn.is_available()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )
