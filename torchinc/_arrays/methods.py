"""The device array's operators, and methods that delegate to its namespace or a host copy."""

import operator
from collections.abc import Callable
from typing import Any

import numpy

Method = Callable[..., Any]


def _operators(name: str) -> tuple[Method, Method, Method]:
    """The plain, reflected and in-place methods."""

    def plain(self: Any, other: Any) -> Any:
        if getattr(type(other), "__array_ufunc__", True) is None:  # Defer to its reflected method.
            return NotImplemented
        return getattr(self._xp, name)(self, other)

    return (
        plain,
        lambda self, other: getattr(self._xp, name)(other, self),
        lambda self, other: getattr(self._xp, name)(self, other, out=self),
    )


def _xp_method(name: str) -> Method:
    """A method that calls the namespace's function, with the array as its first argument."""
    return lambda self, *args, **options: getattr(self._xp, name)(self, *args, **options)


def _fallback_method(name: str) -> Method:
    func = getattr(numpy.ndarray, name)
    return lambda self, *args, **options: self._xp._wrap(func)(self, *args, **options)


def _host_method(name: str) -> Method:
    """A method that gives host data, so it runs on a host copy without a warning."""
    return lambda self, *args, **options: getattr(self.get(), name)(*args, **options)


def _complex_part(name: str) -> property:
    def assign(self: Any, values: Any) -> None:
        if name == "imag" and self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        getattr(self, name)[...] = values

    return property(_xp_method(name), assign)


class Methods:
    __slots__ = ()

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __divmod__, __rdivmod__ = _operators("divmod")[:2]
    __lt__, __le__ = _operators("less")[0], _operators("less_equal")[0]
    __gt__, __ge__ = _operators("greater")[0], _operators("greater_equal")[0]
    __neg__, __pos__ = _xp_method("negative"), _xp_method("positive")
    __abs__, __invert__ = _xp_method("absolute"), _xp_method("invert")

    def __eq__(self: Any, other: Any) -> Any:
        if other is None or isinstance(other, str | bytes):
            return self._xp.zeros(self.shape, bool) if self.ndim else numpy.False_
        return self._xp.equal(self, other)

    def __ne__(self, other: Any) -> Any:
        return ~self.__eq__(other)

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    all, any, nonzero = _xp_method("all"), _xp_method("any"), _xp_method("nonzero")
    max, min, mean = _xp_method("max"), _xp_method("min"), _xp_method("mean")
    argmax, argmin = _xp_method("argmax"), _xp_method("argmin")
    sum, prod, var, std = (
        _xp_method("sum"),
        _xp_method("prod"),
        _xp_method("var"),
        _xp_method("std"),
    )
    cumsum, cumprod, trace = _xp_method("cumsum"), _xp_method("cumprod"), _xp_method("trace")
    argsort, argpartition = _xp_method("argsort"), _xp_method("argpartition")
    take, repeat, searchsorted = (
        _xp_method("take"),
        _xp_method("repeat"),
        _xp_method("searchsorted"),
    )
    dot, round, diagonal = _xp_method("dot"), _xp_method("round"), _xp_method("diagonal")
    real, imag, mT = (
        _complex_part("real"),
        _complex_part("imag"),
        property(_xp_method("matrix_transpose")),
    )

    choose, byteswap = _fallback_method("choose"), _fallback_method("byteswap")
    getfield, setfield = _fallback_method("getfield"), _fallback_method("setfield")

    item, tolist, tofile = _host_method("item"), _host_method("tolist"), _host_method("tofile")
    dump, dumps = _host_method("dump"), _host_method("dumps")
    __bool__, __str__, __format__ = (
        _host_method("__bool__"),
        _host_method("__str__"),
        _host_method("__format__"),
    )

    def tobytes(self: Any, order: str = "C") -> bytes:
        return self.ravel("C" if order == "K" else order).get().tobytes()

    # These take any array of one value, as cupy's do.

    def __int__(self) -> int:
        return int(self._only_value())

    def __float__(self) -> float:
        return float(self._only_value())

    def __complex__(self) -> complex:
        return complex(self._only_value())

    def _only_value(self: Any) -> Any:
        if self.size != 1:
            raise TypeError(f"An array of shape {self.shape} can't become a Python number.")
        return self.item()

    def __index__(self: Any) -> int:
        if self.ndim:
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(self.get())

    def clip(self: Any, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
        return self._xp.clip(self, min, max, out, **options)

    def compress(self: Any, condition: Any, axis: int | None = None, out: Any = None) -> Any:
        return self._xp.compress(condition, self, axis, out)

    def conjugate(self: Any) -> Any:
        return self._xp.conjugate(self) if self.dtype.kind == "c" else self

    conj = conjugate

    def fill(self: Any, value: Any) -> None:
        self[...] = value

    def put(self: Any, indices: Any, values: Any, mode: str = "raise") -> None:
        self._xp.put(self, indices, values, mode)

    def sort(self: Any, axis: int = -1, *args: Any, **options: Any) -> None:
        self[...] = self._xp.sort(self, operator.index(axis), *args, **options)

    def partition(self: Any, kth: Any, axis: int = -1, *args: Any, **options: Any) -> None:
        self[...] = self._xp.partition(self, kth, operator.index(axis), *args, **options)
