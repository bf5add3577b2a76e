"""Named ranges for profilers."""

import colorsys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import nvtx
import torch


def _colour(colour_id: int) -> int | None:
    """An ARGB value. Steps of the golden ratio around the hues keep nearby ids far apart."""
    if colour_id < 0:
        return None
    channels = colorsys.hsv_to_rgb(colour_id * 0.618034 % 1, 0.8, 0.9)
    return int.from_bytes(bytes([255, *(round(255 * value) for value in channels)]), "big")


@contextmanager
def use_nvtx_range(message: str, id_color: int = -1) -> Iterator[None]:
    """Mark the block as an NVTX range, and as a torch.profiler range while that is recording."""
    with ExitStack() as ranges:
        nvtx.push_range(message, color=_colour(id_color))
        ranges.callback(nvtx.pop_range)
        if torch.autograd._profiler_enabled():
            ranges.enter_context(torch.profiler.record_function(message))
        yield
