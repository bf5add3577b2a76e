"""Functions that give views, or read only shapes and dtypes. numpy runs them on layout proxies."""

import functools
from typing import Any

import numpy

from .. import layout
from ..array import DeviceArray
from ..axes import index_on_axis
from ..host_fallback import HostFallback
from ._registry import Implementation, Registry

REGISTRY = Registry()

# Each with the name of its array parameter, or None if every positional argument is an array.
_VIEWS = {
    **dict.fromkeys(("moveaxis", "rollaxis"), "a"),
    **dict.fromkeys(("flip", "fliplr", "flipud", "rot90"), "m"),
    **dict.fromkeys(("hsplit", "vsplit", "dsplit"), "ary"),
    **dict.fromkeys(("matrix_transpose", "unstack"), "x"),
    **dict.fromkeys(("linalg.matrix_transpose", "linalg.diagonal"), "x"),
    **dict.fromkeys(("lib.stride_tricks.sliding_window_view", "lib.stride_tricks.as_strided"), "x"),
    **dict.fromkeys(("atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays"), None),
    **dict.fromkeys(("real", "imag"), "val"),
    **dict.fromkeys(("diag_indices_from", "tril_indices_from", "triu_indices_from"), "arr"),
    "diagonal": "a",
    "broadcast_to": "array",
}


def view_by_numpy(
    xp: Any, func: Implementation, arrays: Any, args: Any = (), options: Any = None
) -> Any:
    """Call a function that reads no values of the arrays, which are its first arguments."""
    fallback = HostFallback(xp)
    # A 0-d array needs its value, because numpy may return it as a scalar, which is a copy.
    proxies = [fallback.host_copy(a, None if a.ndim else a.get()) for a in map(xp.asarray, arrays)]
    return fallback.upload(
        func(*proxies, *fallback.download(args), **fallback.download(options or {}))
    )


def _gives_scalars(path: str, array: Any) -> bool:
    if path == "unstack":
        return numpy.ndim(array) == 1
    return path in ("real", "imag") and numpy.isscalar(array)


def _view_function(path: str, parameter: str | None) -> Implementation:
    def implementation(xp: Any, *args: Any, **options: Any) -> Any:
        func: Any = numpy
        for name in path.split("."):
            func = getattr(func, name)
        if not args and parameter in options:
            args = (options.pop(parameter),)
        count = 1 if parameter else len(args)
        if args and _gives_scalars(path, args[0]):
            return func(numpy.asarray(args[0])[()], *args[1:], **options)
        return view_by_numpy(xp, func, args[:count], args[count:], options)

    return implementation


REGISTRY.update({path: _view_function(path, parameter) for path, parameter in _VIEWS.items()})


@REGISTRY.add
def transpose(xp: Any, a: Any, axes: Any = None) -> DeviceArray:
    return xp.asarray(a).transpose(axes)


@REGISTRY.add
def swapaxes(xp: Any, a: Any, axis1: int, axis2: int) -> DeviceArray:
    return xp.asarray(a).swapaxes(axis1, axis2)


@REGISTRY.add
def squeeze(xp: Any, a: Any, axis: Any = None) -> DeviceArray:
    return xp.asarray(a).squeeze(axis)


@REGISTRY.add
def expand_dims(xp: Any, a: Any, axis: Any) -> DeviceArray:
    a = xp.asarray(a)
    return a.reshape(numpy.expand_dims(layout.shape_only(a.shape), axis).shape)


def _split(
    name: str, xp: Any, ary: Any, indices_or_sections: Any, axis: int = 0
) -> list[DeviceArray]:
    """By slices, which cost less than proxies. spaCy splits a batch into its documents."""
    array = xp.asarray(ary)
    indices = numpy.arange(array.shape[axis])
    parts = getattr(numpy, name)(indices, numpy.asarray(indices_or_sections))
    spans = (slice(int(x[0]), int(x[-1]) + 1) if len(x) else slice(0) for x in parts)
    return [array[index_on_axis(axis, array.ndim, span)] for span in spans]


REGISTRY.update({name: functools.partial(_split, name) for name in ("split", "array_split")})


@REGISTRY.add
def ravel(xp: Any, a: Any, order: str = "C") -> DeviceArray:
    return xp.asarray(a).ravel(order)


@REGISTRY.add
def reshape(xp: Any, a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    return xp.asarray(a).reshape(shape, order=order, copy=copy)


def _metadata_function(name: str) -> Implementation:
    def proxy_of(value: Any) -> Any:
        return layout.LayoutProxy(value._layout).array if isinstance(value, DeviceArray) else value

    def implementation(xp: Any, *args: Any, **options: Any) -> Any:
        named = {key: proxy_of(value) for key, value in options.items()}
        return getattr(numpy, name)(*map(proxy_of, args), **named)

    return implementation


_METADATA = "shape ndim size result_type can_cast common_type iscomplexobj isrealobj"
REGISTRY.update({name: _metadata_function(name) for name in _METADATA.split()})


def _overlap_function(name: str) -> Implementation:
    def implementation(xp: Any, a: Any, b: Any, /, *args: Any, **options: Any) -> bool:
        (space, first), (other_space, second) = (
            layout.addresses(x._layout) if isinstance(x, DeviceArray) else (None, x) for x in (a, b)
        )
        return space == other_space and getattr(numpy, name)(first, second, *args, **options)

    return implementation


REGISTRY.update({name: _overlap_function(name) for name in ("shares_memory", "may_share_memory")})
