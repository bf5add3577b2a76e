"""Finding backends, and choosing the one that new models get."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .._arrays.bridge import Array
from .._arrays.jax_arrays import is_jax_array
from ..config import registry
from ._kinds import backend_of
from .numpy_ops import NumpyOps
from .ops import Ops
from .torch_ops import TorchOps

# The backend of the innermost `use_ops` block, if there is one.
context_ops: ContextVar[Ops | None] = ContextVar("context_ops", default=None)


class _Choice(threading.local):
    # The main thread's choice is kept on the class, where every thread without its own finds it.
    ops: Ops | None = None


_choice = _Choice()


def get_ops(name: str, **kwargs: Any) -> Ops:
    """A new backend, by its `name`. "cpu" stands for "numpy"."""
    classes = {cls.name: cls for cls in registry.ops.get_all().values()}
    classes["cpu"] = classes["numpy"]
    if name not in classes:
        raise ValueError(f"Invalid backend: {name}. Available: {', '.join(sorted(classes))}")
    return classes[name](**kwargs)


def ops_of(array: Array) -> Ops:
    """The backend whose results are of the same kind as this array."""
    return backend_of(array) or NumpyOps()


def get_array_ops(arr: Array) -> Ops:
    """The backend that an array belongs to.

    For a JAX array that is NumpyOps, as in thinc, unless JaxOps is the current backend.
    """
    return NumpyOps() if is_jax_array(arr) and get_current_ops().name != "jax" else ops_of(arr)


def get_current_ops() -> Ops:
    """The backend for new models. Until one is chosen, that for TORCHINC_DEVICE, or NumpyOps."""
    ops = context_ops.get() or _choice.ops
    if ops is None:
        device = os.environ.get("TORCHINC_DEVICE")
        ops = _Choice.ops = TorchOps(device) if device else NumpyOps()
    return ops


def set_current_ops(ops: Ops) -> None:
    """Choose the backend: until the enclosing `use_ops` block ends, or else for this thread.

    The main thread's choice also holds in threads that make none.
    """
    if context_ops.get() is not None:
        context_ops.set(ops)
    elif threading.current_thread() is threading.main_thread():
        _Choice.ops = ops
    else:
        _choice.ops = ops


@contextmanager
def use_ops(name: str, **kwargs: Any) -> Iterator[None]:
    """Use another backend within this block, in this thread or task alone."""
    outer = context_ops.get()
    context_ops.set(get_ops(name, **kwargs))
    try:
        yield
    finally:
        context_ops.set(outer)


def contextvars_eq_thread_ops() -> bool:
    """spaCy asks this to learn whether a notebook cell has lost the backend. Here none can."""
    return True
