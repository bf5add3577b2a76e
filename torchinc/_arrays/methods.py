"""The device array's operators and methods that its namespace, or a host copy, can answer."""

import operator
from collections.abc import Callable
from typing import Any

import numpy

Method = Callable[..., Any]


def _operators(name: str) -> tuple[Method, Method, Method]:
    """The plain, reflected and in-place forms."""

    def plain(self: Any, other: Any) -> Any:
        if getattr(type(other), "__array_ufunc__", True) is None:  # It wants to be asked itself.
            return NotImplemented
        return getattr(self._xp, name)(self, other)

    return (
        plain,
        lambda self, other: getattr(self._xp, name)(other, self),
        lambda self, other: getattr(self._xp, name)(self, other, out=self),
    )


def _function(name: str) -> Method:
    """A method that is the function of that name, with the array as its first argument."""
    return lambda self, *args, **options: getattr(self._xp, name)(self, *args, **options)


def _on_host(name: str) -> Method:
    func = getattr(numpy.ndarray, name)
    return lambda self, *args, **options: self._xp._counterpart(func)(self, *args, **options)


def _of_copy(name: str) -> Method:
    """A method whose purpose is to take the values off the device."""
    return lambda self, *args, **options: getattr(self.get(), name)(*args, **options)


def _part(name: str) -> property:
    def assign(self: Any, values: Any) -> None:
        if name == "imag" and self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        getattr(self, name)[...] = values

    return property(_function(name), assign)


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
    __neg__, __pos__ = _function("negative"), _function("positive")
    __abs__, __invert__ = _function("absolute"), _function("invert")

    def __eq__(self: Any, other: Any) -> Any:
        if other is None or isinstance(other, str | bytes):
            return self._xp.zeros(self.shape, bool) if self.ndim else numpy.False_
        return self._xp.equal(self, other)

    def __ne__(self, other: Any) -> Any:
        return ~self.__eq__(other)

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    all, any, nonzero = _function("all"), _function("any"), _function("nonzero")
    max, min, mean = _function("max"), _function("min"), _function("mean")
    argmax, argmin = _function("argmax"), _function("argmin")
    sum, prod, var, std = _function("sum"), _function("prod"), _function("var"), _function("std")
    cumsum, cumprod, trace = _function("cumsum"), _function("cumprod"), _function("trace")
    argsort, argpartition = _function("argsort"), _function("argpartition")
    take, repeat, searchsorted = _function("take"), _function("repeat"), _function("searchsorted")
    dot, round, diagonal = _function("dot"), _function("round"), _function("diagonal")
    real, imag, mT = _part("real"), _part("imag"), property(_function("matrix_transpose"))

    choose, byteswap = _on_host("choose"), _on_host("byteswap")
    getfield, setfield = _on_host("getfield"), _on_host("setfield")

    item, tolist, tofile = _of_copy("item"), _of_copy("tolist"), _of_copy("tofile")
    dump, dumps = _of_copy("dump"), _of_copy("dumps")
    __bool__, __str__, __format__ = (
        _of_copy("__bool__"),
        _of_copy("__str__"),
        _of_copy("__format__"),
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
