"""The older name of `sigmoid_activation`."""

from ..config import registry
from ..model import Model
from ..types import Floats2d
from .sigmoid_activation import forward


@registry.layers("Logistic.v1")
def Logistic() -> Model[Floats2d, Floats2d]:
    return Model("logistic", forward)
