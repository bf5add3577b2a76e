"""Tools for testing your own layers, with no GPU needed.

The devices "sim" and "sim-mps" are simulated accelerators, which work wherever a device is named.
"""

from .._arrays.simulator import Activity, count_activity
from ._comparison import assert_same_on
from ._gradients import check_gradients

__all__ = ["Activity", "assert_same_on", "check_gradients", "count_activity"]
