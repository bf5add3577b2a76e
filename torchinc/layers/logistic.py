"""The older name of `sigmoid_activation`."""

from ..config import registry
from ..model import Model
from ..types import Floats2d
from .sigmoid_activation import forward

InT = Floats2d
OutT = Floats2d


@registry.layers("Logistic.v1")
def Logistic() -> Model[InT, OutT]:
    return Model("logistic", forward)
