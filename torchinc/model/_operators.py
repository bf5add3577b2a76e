"""Python operators between models, bound to combinators for the length of a block."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_Bindings = Mapping[str, Callable[..., Any]]
context_operators: ContextVar[_Bindings] = ContextVar("context_operators", default={})  # noqa: B039


def _operator(symbol: str) -> Callable[[Any, Any], Any]:
    def apply(self: Any, other: Any) -> Any:
        bound = context_operators.get().get(symbol)
        if bound is None:
            raise TypeError(f"Undefined operator: {symbol}. Bind it with Model.define_operators.")
        return bound(self, other)

    return apply


class Operators:
    __slots__ = ()
    _context_operators = context_operators

    @classmethod
    @contextmanager
    def define_operators(cls, operators: _Bindings) -> Iterator[None]:
        """Within the block, and in this thread alone, `{">>": chain}` makes `a >> b` a chain."""
        token = context_operators.set(dict(operators))
        try:
            yield
        finally:
            context_operators.reset(token)

    __add__ = _operator("+")
    __sub__ = _operator("-")
    __mul__ = _operator("*")
    __matmul__ = _operator("@")
    __truediv__ = __div__ = _operator("/")
    __floordiv__ = _operator("//")
    __mod__ = _operator("%")
    __pow__ = _operator("**")
    __lshift__ = _operator("<<")
    __rshift__ = _operator(">>")
    __and__ = _operator("&")
    __xor__ = _operator("^")
    __or__ = _operator("|")
