"""The device array, like cupy's but for any torch device, and its numpy-style namespace.

numpy decides each result's dtype and shape rules, and torch computes it. From the bottom up:

- `dtypes`, `layout`, `indexing`, `ufuncs` and `reductions` work on tensors.
- `array` is the class. It handles views and indexing, and leaves arithmetic to its namespace.
- `host_fallback` runs numpy's own function on the host, for calls with no torch implementation.
- `functions/` and `ufunc_objects` have the torch implementations. `namespace` exposes them as `xp`.
"""

from .array import DeviceArray
from .namespace import namespace_for

DeviceArray._namespace_for = staticmethod(namespace_for)
