"""`ops.xp` for a torch device: the part of numpy that makes sense there."""

import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy
import srsly
import torch
from torch import Tensor

from ..kernels.precision import ignoring_autocast
from . import composites, dtypes, host, reductions, ufuncs
from .array import UFUNC_NAMES, DeviceArray, call_ufunc, deliver, operand, product, to_tensor
from .axes import is_fortran
from .dtypes import NUMPY_DTYPES, bits, cast, from_bits, moved
from .naming import find_device, name_of

# Names that hold no data.
_FROM_NUMPY = {
    *(dtype.name for dtype in NUMPY_DTYPES.values()),
    *"bool_ intp int_ floating integer number dtype finfo iinfo issubdtype".split(),  # noqa: SIM905
    *"inf nan pi e newaxis s_ isscalar ndim shape size errstate testing".split(),  # noqa: SIM905
}
# Functions that call the array's method of the same name.
_METHODS = (
    *("sum", "prod", "mean", "var", "std", "cumsum", "max", "min", "argmax", "argmin", "any"),
    *("all", "argsort", "copy", "ravel", "reshape", "squeeze", "swapaxes", "transpose", "repeat"),
    *("take", "nonzero", "dot", "round"),
)
_ALIASES = {
    "abs": "absolute",
    "true_divide": "divide",
    "mod": "remainder",
    "amax": "max",
    "amin": "min",
    "around": "round",
    "asanyarray": "asarray",
}
_DRAWS = ("uniform", "normal", "rand", "randn", "random", "randint", "permutation", "choice")


@functools.cache
def namespace_for(device: torch.device) -> "Namespace":
    # Not on import, which has to leave other libraries as they were.
    srsly.msgpack_encoders.register("torchinc", func=_encode_for_msgpack)
    return Namespace(device)


def _encode_for_msgpack(obj: Any, chain: Any = None) -> Any:
    """As a numpy array, which is how it will load."""
    if isinstance(obj, DeviceArray):
        encoders = srsly.msgpack_encoders  # A catalogue in srsly 2, and a class of its own in 3.
        return (encoders.get("numpy") if hasattr(encoders, "get") else encoders._run)(obj.get())
    return obj if chain is None else chain(obj)


def _named_namespace(device: str) -> "Namespace":
    return namespace_for(find_device(device))


def _shape(shape: Any) -> tuple[int, ...]:
    return numpy.broadcast_to(0, shape).shape  # numpy reads it, and raises its errors.


class _ArrayType(type):
    """`xp.ndarray`: it recognises device arrays, and makes them on its own namespace's device."""

    empty: Callable[..., DeviceArray]

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, DeviceArray)

    def __call__(cls, shape: Any, dtype: Any = None) -> DeviceArray:
        return cls.empty(shape, dtype)


class Namespace:
    """Its functions take numpy's arguments, and host data, and give arrays on one device."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.__name__ = f"torchinc.xp[{name_of(device)}]"
        functions: dict[str, Any] = vars(self)
        functions.update({name: getattr(numpy, name) for name in _FROM_NUMPY})
        functions.update({name: functools.partial(self._ufunc, name) for name in UFUNC_NAMES})
        functions.update({name: functools.partial(self._method, name) for name in _METHODS})
        for name in composites.__all__:
            functions[name] = functools.partial(getattr(composites, name), self)
        functions.update({alias: getattr(self, name) for alias, name in _ALIASES.items()})
        functions["add"].at = self._add_at
        self.ndarray = _ArrayType("ndarray", (), {"empty": self.empty})
        self.linalg = SimpleNamespace(norm=self._norm)
        # Drawn on the host, so that a seed gives the same numbers on every backend.
        draws = {name: self._on_host(getattr(numpy.random, name)) for name in _DRAWS}
        self.random = SimpleNamespace(seed=numpy.random.seed, **draws)
        for name in "arange", "linspace", "eye", "identity", "load":
            functions[name] = self._on_host(getattr(numpy, name))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"ops.xp doesn't support '{name}' on a torch device.")

    def __repr__(self) -> str:
        return f"<{self.__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _named_namespace, (name_of(self.device),)

    def _ufunc(self, name: str, *values: Any, out: Any = None) -> Any:
        count = getattr(numpy, name).nin
        return call_ufunc(name, self.device, *values[:count], out=values[count:] or out)

    def _method(self, name: str, a: Any, *args: Any, **options: Any) -> Any:
        return getattr(self.asarray(a), name)(*args, **options)

    def _on_host(self, func: Callable[..., Any]) -> Callable[..., Any]:
        def upload(*args: Any, **options: Any) -> Any:
            result = func(*args, **options)
            is_array = isinstance(result, numpy.ndarray)
            return self.asarray(result, options.get("dtype")) if is_array else result

        return upload

    # Creation.

    def asarray(self, a: Any, dtype: Any = None) -> DeviceArray:
        """Shares memory wherever it can, with host arrays too if the device is the CPU."""
        wanted = None if dtype is None else dtypes.requested(dtype, self.device)
        if isinstance(a, DeviceArray) and a.device == self.device:
            return a if dtype is None else a.astype(dtype, copy=False)
        if isinstance(a, list | tuple) and a and all(isinstance(x, DeviceArray) for x in a):
            return self.asarray(self.stack(a), dtype)
        if isinstance(a, DeviceArray | Tensor):
            # `.data` cuts the link by which autograd would object to edits in place.
            tensor = a.tensor if isinstance(a, DeviceArray) else a.data
            tensor = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
        else:
            array = a if isinstance(a, numpy.ndarray) else numpy.array(a, dtype)
            shared = host.shared(array)
            tensor = host.copied(array) if shared is None else shared
        if tensor.dtype not in NUMPY_DTYPES:
            raise TypeError(f"Device arrays don't support dtype {tensor.dtype}.")
        return DeviceArray(moved(tensor if wanted is None else cast(tensor, wanted), self.device))

    def array(self, object: Any, dtype: Any = None, *, copy: bool | None = True) -> DeviceArray:
        result = self.asarray(object, dtype)
        return result.copy() if copy else result

    def ascontiguousarray(self, a: Any, dtype: Any = None) -> DeviceArray:
        result = self.asarray(a, dtype)
        result = result if result.flags.c_contiguous else result.copy()
        return result if result.ndim else result.reshape(1)

    def _allocate(
        self, factory: Callable[..., Tensor], shape: Any, dtype: Any, order: str
    ) -> DeviceArray:
        if is_fortran(order):
            return self._allocate(factory, _shape(shape)[::-1], dtype, "C").T
        wanted = dtypes.requested(dtype, self.device, "float64")
        signed = dtypes.SIGNED.get(wanted, wanted)
        return DeviceArray(
            from_bits(factory(_shape(shape), dtype=signed, device=self.device), wanted)
        )

    def empty(self, shape: Any, dtype: Any = None, order: str = "C") -> DeviceArray:
        return self._allocate(torch.empty, shape, dtype, order)

    def zeros(self, shape: Any, dtype: Any = None, order: str = "C") -> DeviceArray:
        return self._allocate(torch.zeros, shape, dtype, order)

    def ones(self, shape: Any, dtype: Any = None, order: str = "C") -> DeviceArray:
        return self._allocate(torch.ones, shape, dtype, order)

    def full(self, shape: Any, fill_value: Any, dtype: Any = None) -> DeviceArray:
        result = self.empty(shape, self.asarray(fill_value).dtype if dtype is None else dtype)
        result.fill(fill_value)
        return result

    def full_like(self, a: Any, fill_value: Any, dtype: Any = None) -> DeviceArray:
        a = self.asarray(a)
        return self.full(a.shape, fill_value, a.dtype if dtype is None else dtype)

    def zeros_like(self, a: Any, dtype: Any = None) -> DeviceArray:
        return self.full_like(a, 0, dtype)

    empty_like = zeros_like

    def ones_like(self, a: Any, dtype: Any = None) -> DeviceArray:
        return self.full_like(a, 1, dtype)

    def copyto(self, dst: Any, src: Any) -> None:
        deliver(to_tensor(src, self.device), dst)

    def save(self, file: Any, arr: Any, allow_pickle: bool = True) -> None:
        numpy.save(file, numpy.asarray(arr), allow_pickle=allow_pickle)

    def vectorize(self, pyfunc: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        """A Python function can only run on the host, so the arrays go there and back."""
        vectorized = self._on_host(numpy.vectorize(pyfunc, **options))
        return lambda *arrays: vectorized(*map(numpy.asarray, arrays))

    # Shapes.

    def concatenate(self, arrays: Sequence[Any], axis: int | None = 0) -> DeviceArray:
        tensors = [to_tensor(array, self.device) for array in arrays]
        if not tensors:
            raise ValueError("need at least one array to concatenate")
        if len({tensor.dtype for tensor in tensors}) > 1:
            tensors = ufuncs.promoted(self.device, *tensors)
        parts, axes = zip(*(reductions.along(bits(tensor), axis) for tensor in tensors))
        at = axes[0]
        if len({(part.shape[:at], part.shape[at + 1 :]) for part in parts}) > 1:
            shapes = sorted({tuple(part.shape) for part in parts})
            raise ValueError(f"Cannot concatenate along axis {axis} arrays of shapes {shapes}.")
        return DeviceArray(from_bits(torch.cat(parts, at), tensors[0].dtype))

    def expand_dims(self, a: Any, axis: Any) -> DeviceArray:
        a = self.asarray(a)
        return a.reshape(numpy.expand_dims(numpy.broadcast_to(0, a.shape), axis).shape)

    def _at_least(self, a: Any, rank: int) -> DeviceArray:
        a = self.asarray(a)
        return a if a.ndim >= rank else a.reshape((1,) * (rank - a.ndim) + a.shape)

    def stack(self, arrays: Sequence[Any], axis: int = 0) -> DeviceArray:
        return self.concatenate([self.expand_dims(array, axis) for array in arrays], axis)

    def vstack(self, tup: Sequence[Any]) -> DeviceArray:
        return self.concatenate([self._at_least(array, 2) for array in tup])

    def hstack(self, tup: Sequence[Any]) -> DeviceArray:
        parts = [self._at_least(array, 1) for array in tup]
        return self.concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0)

    def split(self, ary: Any, indices_or_sections: Any, axis: int = 0) -> list[DeviceArray]:
        array = self.asarray(ary)
        pieces = numpy.split(numpy.arange(array.shape[axis]), numpy.asarray(indices_or_sections))
        spans = (slice(piece[0], piece[-1] + 1) if len(piece) else slice(0) for piece in pieces)
        return [array[(*[slice(None)] * (axis % array.ndim), span)] for span in spans]

    def tile(self, A: Any, reps: Any) -> DeviceArray:
        counts = tuple(numpy.atleast_1d(reps).tolist())
        return DeviceArray(dtypes.rearranged(to_tensor(A, self.device), lambda t: t.tile(counts)))

    # Choosing and ordering.

    def where(self, condition: Any, *choices: Any) -> Any:
        if not choices:
            return self.asarray(condition).nonzero()
        x, y = ufuncs.promoted(self.device, *(operand(each, self.device) for each in choices))
        mask = to_tensor(condition, self.device, torch.bool)
        numpy.broadcast_shapes(mask.shape, x.shape, y.shape)  # For numpy's ValueError.
        return DeviceArray(from_bits(torch.where(mask, bits(x), bits(y)), x.dtype))

    def clip(self, a: Any, a_min: Any = None, a_max: Any = None, out: Any = None) -> Any:
        return self.asarray(a).clip(a_min, a_max, out)

    def take_along_axis(self, arr: Any, indices: Any, axis: int = -1) -> DeviceArray:
        array = self.asarray(arr)
        index: list[Any] = list(numpy.indices(array.shape, sparse=True))
        index[axis] = indices
        return array[tuple(index)]

    def sort(self, a: Any, axis: int | None = -1, kind: Any = None) -> DeviceArray:
        return DeviceArray(reductions.sort(to_tensor(a, self.device), axis)[0])

    def partition(self, a: Any, kth: Any, axis: int | None = -1) -> DeviceArray:
        """A full sort, which is one of the orders that a partition may give."""
        return self.sort(a, axis)

    def argpartition(self, a: Any, kth: Any, axis: int | None = -1) -> DeviceArray:
        return self.asarray(a).argsort(axis)

    def unique(
        self,
        ar: Any,
        return_index: bool = False,
        return_inverse: bool = False,
        return_counts: bool = False,
    ) -> Any:
        values, *extras = map(DeviceArray, reductions.unique(to_tensor(ar, self.device)))
        wanted = [x for x, on in zip(extras, (return_index, return_inverse, return_counts)) if on]
        return (values, *wanted) if wanted else values

    # Arithmetic.

    def _add_at(self, a: DeviceArray, indices: Any, b: Any) -> None:
        cells = self.arange(a.size).reshape(a.shape)[indices]
        positions, dtype = to_tensor(cells, self.device), a.tensor.dtype
        values = bits(to_tensor(b, self.device, dtype)).expand(positions.shape).reshape(-1)
        total = bits(a.tensor).reshape(-1).index_add(0, positions.reshape(-1), values)
        a[...] = from_bits(total.view(a.shape), dtype)

    def _norm(self, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
        return deliver(reductions.norm(to_tensor(x, self.device), ord, axis, keepdims))

    def count_nonzero(self, a: Any, axis: Any = None) -> Any:
        return (self.asarray(a) != 0).sum(axis)

    def outer(self, a: Any, b: Any) -> DeviceArray:
        return self.asarray(a).reshape(-1, 1) * self.asarray(b).reshape(1, -1)

    def einsum(self, subscripts: str, *operands: Any) -> Any:
        contract = ignoring_autocast(lambda *tensors: torch.einsum(subscripts, *tensors))
        return deliver(product(contract, self.device, *operands))

    def isclose(self, a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
        x, y = ufuncs.promoted(
            self.device, to_tensor(a, self.device), operand(b, self.device), 1.0
        )[:2]
        return deliver(torch.isclose(x, y, rtol, atol))

    def allclose(self, a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
        return bool(self.isclose(a, b, rtol, atol).all())

    def array_equal(self, a1: Any, a2: Any) -> bool:
        x, y = self.asarray(a1), self.asarray(a2)
        return x.shape == y.shape and bool((x == y).all())
