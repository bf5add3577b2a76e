"""numpy's checks of `axis` arguments, from wherever this numpy keeps them."""

import importlib

import numpy

# numpy 1 is supported for MXNet's sake, which runs on nothing later.
_is_numpy_1 = numpy.__version__.startswith("1.")
_home = importlib.import_module("numpy.core.numeric" if _is_numpy_1 else "numpy.lib.array_utils")
normalize_axis_index, normalize_axis_tuple = _home.normalize_axis_index, _home.normalize_axis_tuple
