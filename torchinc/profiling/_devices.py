"""Time and memory on an accelerator."""

from collections import deque
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import torch

from ..backends._boundary import boundary
from ._rows import Cost


class DeviceMeter:
    """Puts an event in the device's queue whenever another row starts to run, and never waits."""

    def __init__(self, device: torch.device, module: Any) -> None:
        self._device, self._module = device, module
        self._marks: deque[tuple[Any, Cost | None]] = deque()
        self._allocated = 0

    @classmethod
    def for_nodes(cls, nodes: Sequence[Any]) -> "DeviceMeter | None":
        """A meter for the first device of these nodes that is a real accelerator."""
        for device in dict.fromkeys(boundary(node.ops).device for node in nodes):
            if device.type in ("cuda", "mps", "xpu"):
                meter = _WaitingMeter if device.type == "mps" else cls
                return meter(device, torch.get_device_module(device))
        return None

    def charge(self, cost: Cost | None) -> None:
        """Give this row what the device has been asked to do since the last call."""
        event = self._module.Event(enable_timing=True)
        event.record(self._module.current_stream(self._device))
        self._charge_memory(cost, self._module.memory_allocated(self._device))
        self._marks.append((event, cost))
        self.settle(wait=False)

    def _charge_memory(self, cost: Cost | None, allocated: int) -> None:
        if cost is not None:
            cost.memory = (cost.memory or 0) + allocated - self._allocated
        self._allocated = allocated

    def wait(self) -> None:
        self._marks[-1][0].synchronize()

    def settle(self, wait: bool) -> None:
        """Read the events that the device has passed, so that they don't pile up."""
        if wait:
            self.wait()
        while len(self._marks) > 1 and self._marks[1][0].query():
            start, _ = self._marks.popleft()
            end, cost = self._marks[0]
            if cost is not None:
                cost.device_time = (cost.device_time or 0) + start.elapsed_time(end) / 1000


class _WaitingMeter(DeviceMeter):
    """For MPS, where timing an event can hang (pytorch/pytorch#162872). It waits for the device at
    each switch, and reads the host's clock."""

    _since = 0.0

    def charge(self, cost: Cost | None) -> None:
        self.wait()
        now = perf_counter()
        if cost is not None:
            cost.device_time = (cost.device_time or 0) + now - self._since
        self._since = now
        self._charge_memory(cost, self._module.current_allocated_memory())

    def wait(self) -> None:
        self._module.synchronize()
