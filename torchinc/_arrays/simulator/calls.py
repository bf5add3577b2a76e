"""One call of an operator, as the simulator's rules see it."""

import functools
from typing import Any, NamedTuple

from torch import Tensor


class Call(NamedTuple):
    func: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tensors: list[Tensor]  # Every tensor among the arguments, in order.

    @property
    def name(self) -> str:
        """The same for an operator's in-place variant."""
        return self.func.overloadpacket.__name__.removesuffix("_")

    def argument(self, name: str) -> Any:
        """None if the operator has no such parameter."""
        position, default = _parameters(self.func).get(name, (len(self.args), None))
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)


@functools.cache
def _parameters(func: Any) -> dict[str, tuple[int, Any]]:
    return {
        p.name: (position, p.default_value) for position, p in enumerate(func._schema.arguments)
    }
