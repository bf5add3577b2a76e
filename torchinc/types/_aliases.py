"""Annotations for things other than arrays."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

from pydantic_core import core_schema

from ._arrays import ArrayXd
from ._batches import Padded, Ragged
from ._containers import Pairs

XY_YZ_OutT = TypeVar("XY_YZ_OutT")
XY_XY_OutT = TypeVar("XY_XY_OutT")
_Function = TypeVar("_Function")

Xp: TypeAlias = Any
Shape = tuple[int, ...]
DeviceTypes = Literal["cpu", "gpu", "tpu"]
DTypesFloat = Literal["f", "float16", "float32", "float64"]
DTypesInt = Literal["i", "int32", "int64", "uint32", "uint64"]
DTypes = Literal[DTypesFloat, DTypesInt]
Batchable = Pairs | Ragged | Padded | ArrayXd | list | tuple


class Decorator(Protocol):
    """A registry: called with a name, it decorates a function and leaves its type alone."""

    def __call__(self, name: str) -> Callable[[_Function], _Function]: ...


class Generator(Iterator):
    """Annotates an argument that takes any iterable. Validating it consumes nothing."""

    @classmethod
    def validate(cls, v: Any) -> Any:
        if hasattr(v, "__iter__") or hasattr(v, "__next__"):
            return v
        raise ValueError("not a valid iterator")

    @classmethod
    def __get_pydantic_core_schema__(cls, source_type: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(cls.validate)

    @classmethod
    def __get_validators__(cls) -> Iterator[Callable[[Any], Any]]:
        """For pydantic's first interface, through which confection 0.1 checks arguments."""
        yield cls.validate
