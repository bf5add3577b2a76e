"""Tools for testing your own layers, with no GPU needed.

The devices "sim" and "sim-mps" are simulated accelerators, which work wherever a device is named.

>>> import numpy
>>> from torchinc.api import Gelu, TorchOps
>>> model, X = Gelu(2, 3).initialize(), numpy.ones((4, 3), "float32")
>>> check_gradients(model, X)
>>> assert_same_on("sim", model, X)
>>> with count_activity() as activity:
...     on_device = TorchOps("sim").asarray(X)
>>> activity.to_device
1
"""

from .._arrays.simulator import Activity, count_activity
from ._comparison import assert_same_on
from ._gradients import check_gradients

__all__ = ["Activity", "assert_same_on", "check_gradients", "count_activity"]
