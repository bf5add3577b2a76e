"""Array annotations, and the containers that carry batches between layers."""

from typing import Any

from .._arrays import bridge
from .._startup import _incidental
from ._aliases import (
    Batchable,
    Decorator,
    DeviceTypes,
    DTypes,
    DTypesFloat,
    DTypesInt,
    Generator,
    Shape,
    Xp,
    XY_XY_OutT,
    XY_YZ_OutT,
)
from ._arrays import (
    Array1d,
    Array1dT,
    Array2d,
    Array3d,
    Array4d,
    ArrayT,
    ArrayXd,
    Floats1d,
    Floats2d,
    Floats3d,
    Floats4d,
    FloatsXd,
    FloatsXdT,
    Ints1d,
    Ints2d,
    Ints3d,
    Ints4d,
    IntsXd,
    List1d,
    List2d,
    List3d,
    List4d,
    ListXd,
    Slicish,
    _Array,
    _Floats,
    _Ints,
    validate_array,
)
from ._batches import Padded, Ragged
from ._containers import ArgsKwargs, Pairs, SizedGenerator, Unserializable
from ._members import Fal, FourAx, OneAx, SelfT, ThreeAx, Tru, TwoAx

# Pickles name a class by its module, and must go on loading however these files are arranged.
for _container in (ArgsKwargs, Padded, Pairs, Ragged, SizedGenerator, Unserializable):
    _container.__module__ = __name__

__all__ = [
    "get_array_module",
    "Batchable",
    "Decorator",
    "DeviceTypes",
    "DTypes",
    "DTypesFloat",
    "DTypesInt",
    "Generator",
    "Shape",
    "Xp",
    "XY_XY_OutT",
    "XY_YZ_OutT",
    "Array1d",
    "Array1dT",
    "Array2d",
    "Array3d",
    "Array4d",
    "ArrayT",
    "ArrayXd",
    "Floats1d",
    "Floats2d",
    "Floats3d",
    "Floats4d",
    "FloatsXd",
    "FloatsXdT",
    "Ints1d",
    "Ints2d",
    "Ints3d",
    "Ints4d",
    "IntsXd",
    "List1d",
    "List2d",
    "List3d",
    "List4d",
    "ListXd",
    "Slicish",
    "_Array",
    "_Floats",
    "_Ints",
    "validate_array",
    "Padded",
    "Ragged",
    "ArgsKwargs",
    "Pairs",
    "SizedGenerator",
    "Unserializable",
    "Fal",
    "FourAx",
    "OneAx",
    "SelfT",
    "ThreeAx",
    "Tru",
    "TwoAx",
]


def get_array_module(obj: Any) -> Any:
    """`util.get_array_module`, whose argument has another name here in thinc."""
    return bridge.get_array_module(obj)


_incidental.serve(__name__)
