"""Time and memory on an accelerator, measured without waiting for it."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import torch

from ._rows import Cost


class DeviceMeter:
    """Puts an event in the device's queue whenever another row starts to run."""

    def __init__(self, device: torch.device, module: Any) -> None:
        self._device, self._module = device, module
        self._marks: deque[tuple[Any, Cost | None]] = deque()
        self._allocated = 0

    @classmethod
    def for_nodes(cls, nodes: Sequence[Any]) -> "DeviceMeter | None":
        """A meter for the first device of these nodes that has timed events."""
        for device in dict.fromkeys(getattr(node.ops, "_device", None) for node in nodes):
            if device is not None and device.type in ("cuda", "mps", "xpu"):
                return cls(device, torch.get_device_module(device))
        return None

    def charge(self, cost: Cost | None) -> None:
        """Give this row what the device has been asked to do since the last call."""
        event = self._module.Event(enable_timing=True)
        if self._device.type == "mps":  # Which has one device, one queue and its own names.
            event.record()
            allocated = self._module.current_allocated_memory()
        else:
            event.record(self._module.current_stream(self._device))
            allocated = self._module.memory_allocated(self._device)
        if cost is not None:
            cost.memory = (cost.memory or 0) + allocated - self._allocated
        self._allocated = allocated
        self._marks.append((event, cost))
        self.settle(wait=False)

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
