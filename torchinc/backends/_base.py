"""What each family of operations builds on."""

from collections.abc import Mapping
from types import FunctionType, MappingProxyType
from typing import Any

import numpy

from ..kernels.memory import raising_memory_error
from ._boundary import HOST


class BaseOps:
    """Backends differ only in `xp`, `asarray` and `_boundary`. These are the host's."""

    xp: Any = numpy
    _boundary: Any = HOST
    _is_generic = True  # thinc's base class takes some arguments that its backends refuse.
    # Overrides that give the base class's values, and so needn't keep layers from being fused.
    _equivalents: Mapping[str, Any] = MappingProxyType({})

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith(f"{__package__}."):
            for name, member in list(vars(cls).items()):
                if isinstance(member, FunctionType) and name[0] != "_":
                    setattr(cls, name, raising_memory_error(member))


def is_equivalent(ops: BaseOps, name: str) -> bool:
    """Whether its class overrides this method only with one that gives the same values."""
    return getattr(type(ops), name) is ops._equivalents.get(name)
