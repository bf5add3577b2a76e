"""Annotations that name an array's rank and kind of number, and check them at run time."""

from collections.abc import Callable, Iterator, Sized
from contextvars import ContextVar
from typing import Any, ClassVar, TypeVar

from pydantic_core import core_schema

from .._arrays.bridge import is_xp_array
from ._members import ArrayMembers, RowT

_DTYPES = {"f": ("float32",), "i": ("int32", "int64", "uint32", "uint64")}
# While this is set, an annotation takes anything that has a length.
ANY_ARRAY_FITS = ContextVar("ANY_ARRAY_FITS", default=False)


def validate_array(obj: Any, ndim: int | None = None, dtype: str | None = None) -> Any:
    """Return the array if it has this rank and kind ("f" or "i"), or raise ValueError."""
    if not is_xp_array(obj):
        raise ValueError(f"not a valid numpy or cupy array (got {type(obj).__name__})")
    problems = []
    if ndim not in (None, obj.ndim):
        problems.append(f"wrong array dimensions (expected {ndim}, got {obj.ndim})")
    if dtype is not None and obj.dtype.name not in _DTYPES[dtype]:
        wanted = "/".join(_DTYPES[dtype])
        problems.append(f"wrong array data type (expected {wanted}, got {obj.dtype})")
    if problems:
        raise ValueError(", ".join(problems))
    return obj


class _Array(ArrayMembers[RowT]):
    _rank: ClassVar[int | None] = None
    _kind: ClassVar[str | None] = None

    @classmethod
    def __get_pydantic_core_schema__(cls, source_type: Any, handler: Any) -> core_schema.CoreSchema:
        def validate(value: Any) -> Any:
            if ANY_ARRAY_FITS.get() and isinstance(value, Sized):
                return value
            return validate_array(value, cls._rank, cls._kind)

        return core_schema.no_info_plain_validator_function(validate)

    @classmethod
    def __get_validators__(cls) -> Iterator[Callable[[Any], Any]]:
        """For pydantic's first interface, through which confection 0.1 checks arguments."""
        yield lambda value: validate_array(value, cls._rank, cls._kind)


class _Floats(_Array[RowT]):
    _kind = "f"


class _Ints(_Array[RowT]):
    _kind = "i"


class Floats1d(_Floats[float]):
    _rank = 1


class Floats2d(_Floats[Floats1d]):
    _rank = 2


class Floats3d(_Floats[Floats2d]):
    _rank = 3


class Floats4d(_Floats[Floats3d]):
    _rank = 4


class Ints1d(_Ints[int]):
    _rank = 1


class Ints2d(_Ints[Ints1d]):
    _rank = 2


class Ints3d(_Ints[Ints2d]):
    _rank = 3


class Ints4d(_Ints[Ints3d]):
    _rank = 4


Array1d = Floats1d | Ints1d
Array2d = Floats2d | Ints2d
Array3d = Floats3d | Ints3d
Array4d = Floats4d | Ints4d
FloatsXd = Floats1d | Floats2d | Floats3d | Floats4d
IntsXd = Ints1d | Ints2d | Ints3d | Ints4d
ArrayXd = FloatsXd | IntsXd
List1d = list[Floats1d] | list[Ints1d]
List2d = list[Floats2d] | list[Ints2d]
List3d = list[Floats3d] | list[Ints3d]
List4d = list[Floats4d] | list[Ints4d]
ListXd = List1d | List2d | List3d | List4d
Slicish = slice | list[int] | ArrayXd

ArrayT = TypeVar("ArrayT")
Array1dT = TypeVar("Array1dT", bound=Array1d)
FloatsXdT = TypeVar("FloatsXdT", Floats1d, Floats2d, Floats3d, Floats4d)
