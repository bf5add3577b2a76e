"""Named ranges for NVTX tools, such as Nsight Systems, and for torch.profiler."""

import colorsys
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import torch

try:
    import nvtx
except ModuleNotFoundError:  # It is required only where it has wheels.
    nvtx = None

_TORCH_HAS_NVTX = hasattr(torch._C, "_nvtx")  # Only CUDA and ROCm builds do.
_STOCK_PUSHES = nvtx and nvtx.push_range, torch.cuda.nvtx.range_push
_profiler_is_recording = torch.autograd._profiler_enabled

# What closes an NVTX range, and the torch.profiler range within it, if there is one.
OpenRange = tuple[Callable[[], Any], Any]


@lru_cache(maxsize=1024)
def _colour(colour_id: int) -> int | None:
    """An ARGB value. Steps of the golden ratio around the hues keep nearby ids far apart."""
    if colour_id < 0:
        return None
    # Ids 5, 8 or 13 apart come back to a similar hue, and so differ in brightness.
    brightness = (0.95, 0.75, 0.55)[colour_id % 3]
    channels = colorsys.hsv_to_rgb(colour_id * 0.618034 % 1, 0.8, brightness)
    return int.from_bytes(bytes([255, *(round(255 * value) for value in channels)]), "big")


def _nothing_to_pop() -> None:
    pass


def open_range(message: str, colour_id: int = -1) -> OpenRange:
    if _TORCH_HAS_NVTX and (colour_id < 0 or nvtx is None):
        torch.cuda.nvtx.range_push(message)
        pop = torch.cuda.nvtx.range_pop
    elif nvtx is not None:
        nvtx.push_range(message, color=_colour(colour_id))
        pop = nvtx.pop_range
    else:
        _tool_is_attached()  # For its warning.
        pop = _nothing_to_pop
    if not _profiler_is_recording():
        return pop, None
    try:
        return pop, torch.profiler.record_function(message).__enter__()
    except BaseException:
        pop()
        raise


def close_range(opened: OpenRange) -> None:
    pop, recorded = opened
    try:
        if recorded is not None:
            recorded.__exit__(None, None, None)
    finally:
        pop()


@cache
def _tool_is_attached() -> bool:
    """NVTX too looks for a tool just once."""
    if "NVTX_INJECTION64_PATH" not in os.environ:
        return nvtx is not None and nvtx.get_domain() is not nvtx.nvtx.dummy_domain
    if nvtx is None and not _TORCH_HAS_NVTX:
        warnings.warn(
            "An NVTX tool is attached, but this torch has no NVTX, so the tool gets no ranges. "
            "Run: pip install nvtx",
            stacklevel=1,
        )
        return False
    return True


def is_anyone_listening() -> bool:
    """Whether a range that is opened now would be seen: by a tool, or by a test's mock."""
    return (
        _profiler_is_recording()
        or (nvtx and nvtx.push_range, torch.cuda.nvtx.range_push) != _STOCK_PUSHES
        or _tool_is_attached()
    )


@contextmanager
def use_nvtx_range(message: str, id_color: int = -1) -> Iterator[None]:
    """Mark the block as an NVTX range, and as a torch.profiler range while that is recording."""
    opened = open_range(message, id_color)
    try:
        yield
    finally:
        close_range(opened)
