"""`xp.random`. It draws on the host, so that a seed gives the same numbers on every backend."""

from typing import Any

from .host_fallback import run_on_host

_GENERATOR_FACTORIES = {"default_rng", "RandomState", "Generator"}
# Their arrays are the generator's state, which has to stay on the host.
_NOT_WRAPPED = {"seed", "get_state", "set_state", "get_bit_generator", "set_bit_generator"}


class Random:
    """`numpy.random` or one of its generators, giving arrays on a device."""

    def __init__(self, xp: Any, source: Any) -> None:
        self._xp, self._source = xp, source

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"ops.xp.random has no attribute '{name}'")
        value = getattr(self._source, name)
        if name in _GENERATOR_FACTORIES:
            return _generator_type(self._xp, value)
        if name == "spawn":
            return lambda n_children: [Random(self._xp, each) for each in value(n_children)]
        if name in _NOT_WRAPPED or isinstance(value, type) or not callable(value):
            return value

        def draw(*args: Any, **options: Any) -> Any:
            if name == "shuffle" and args and isinstance(args[0], list):  # Only the list changes.
                return value(*args, **options)
            return run_on_host(self._xp, value, args, options)

        return draw

    def __dir__(self) -> list[str]:
        return [name for name in dir(self._source) if not name.startswith("_")]


class _GeneratorType(type):
    """Makes generators for a device, and recognises them."""

    xp: Any
    make: Any

    def __call__(cls, *args: Any, **options: Any) -> Random:
        if args and isinstance(args[0], Random):
            args = (args[0]._source, *args[1:])
        return Random(cls.xp, cls.make(*args, **options))

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance._source if isinstance(instance, Random) else instance, cls.make)


def _generator_type(xp: Any, make: Any) -> _GeneratorType:
    return _GeneratorType(make.__name__, (), {"xp": xp, "make": staticmethod(make)})
