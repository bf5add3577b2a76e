"""The device array, which plays cupy's part on any torch device, and its numpy-style namespace.

numpy decides each result's dtype and shape rules, and torch computes it. From the bottom up:

- `dtypes`, `layout`, `indexing`, `ufuncs` and `reductions` work on tensors.
- `array` is the class, which knows its memory and leaves arithmetic to its namespace.
- `round_trip` runs numpy's own function on the host, for calls that torch has no form of.
- `functions/` and `ufunc_objects` have the torch forms, and `namespace` gathers them as `xp`.
"""

from .array import DeviceArray
from .namespace import namespace_for

DeviceArray._namespace_for = staticmethod(namespace_for)
