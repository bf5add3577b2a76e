"""Config files, and the registries of functions that they can name."""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar

import catalogue
import confection
from confection import VARIABLE_RE, ConfigValidationError, Promise

from ._plumbing.warning import warn_caller
from ._startup import _incidental, hook
from ._storage import files
from ._storage.comments import find_comments

__all__ = ["Config", "registry", "ConfigValidationError", "Promise", "VARIABLE_RE"]


_Function = TypeVar("_Function")


def _check_for_comments(text: str, source: str, overrides: Mapping[str, Any]) -> None:
    advice = "Put the comment on a line of its own, or quote the whole value."
    for section, key, value, is_certain in find_comments(text, source, overrides):
        if is_certain:
            error = {"loc": [section, key], "msg": f"{value!r} has a comment. {advice}"}
            raise ConfigValidationError(errors=[error])
        warn_caller(f"{source}: all of {value!r} is the value of {section}.{key}. {advice}")


class _ConfigType(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        # confection and weasel build the base class, and spaCy must still take it for a Config.
        if cls is Config:
            return isinstance(instance, confection.Config)
        return type.__instancecheck__(cls, instance)


class Config(confection.Config, metaclass=_ConfigType):
    """confection's Config, which also reads UTF-16 and UTF-32, and never half-writes a file."""

    def from_str(self, text: str, **options: Any) -> Any:
        return self._from_text(text, None, **options)

    def _from_text(self, text: str, source: str | None, **options: Any) -> Any:
        # Parsing into a scratch config leaves this one as it was if the text is bad.
        scratch = confection.Config(section_order=self.section_order)
        try:
            _check_for_comments(text, source or "<string>", options.get("overrides") or {})
            parsed = scratch.from_str(text, **options)
        except ConfigValidationError as error:
            if source is None:
                raise
            raise ConfigValidationError.from_error(error, f"{error.title} ({source})") from None
        self.clear()
        self.update(parsed)
        vars(self).update(vars(parsed))
        return self

    def from_bytes(
        self,
        bytes_data: bytes,
        *,
        interpolate: bool = True,
        overrides: Mapping[str, Any] = MappingProxyType({}),
    ) -> Any:
        text = files.decode_text(bytes_data, "The config")
        return self.from_str(text, interpolate=interpolate, overrides=dict(overrides))

    def from_disk(
        self,
        path: str | Path,
        *,
        interpolate: bool = True,
        overrides: Mapping[str, Any] = MappingProxyType({}),
    ) -> Any:
        text = files.decode_text(files.read_bytes(path), str(path))
        return self._from_text(text, str(path), interpolate=interpolate, overrides=dict(overrides))

    def to_disk(self, path: str | Path, *, interpolate: bool = True) -> None:
        files.write_bytes(path, self.to_bytes(interpolate=interpolate))


class _Registry(catalogue.Registry):
    """catalogue's table is process-wide, so without the hook our functions sit in a namespace of
    their own, apart from stock thinc's. Plugins still declare thinc's entry-point groups."""

    def __init__(self, name: str, entry_points: bool = True) -> None:
        super().__init__(
            ("thinc" if hook.is_active() else "torchinc", name), entry_points=entry_points
        )
        self.entry_point_namespace = f"thinc_{name}"

    if TYPE_CHECKING:  # catalogue has no annotations, and would hide those of what it registers.

        def __call__(self, name: str, func: Any = None) -> Callable[[_Function], _Function]: ...

    def find(self, name: str) -> dict[str, Any]:
        # `spacy package` derives requirements from this module name. A pipeline that uses thinc's
        # layers runs on either library, and shouldn't come to require torchinc.
        found = super().find(name)
        module = str(found["module"])
        if hook.is_active() and module.startswith("torchinc."):
            found["module"] = "thinc" + module.removeprefix("torchinc")
        return found


class registry(confection.registry):
    optimizers = _Registry("optimizers")
    schedules = _Registry("schedules")
    layers = _Registry("layers")
    losses = _Registry("losses")
    initializers = _Registry("initializers")
    datasets = _Registry("datasets")
    ops = _Registry("ops")

    @classmethod
    def create(cls, registry_name: str, entry_points: bool = False) -> None:
        """Add a registry, which configs can then name as `@registry_name`."""
        if hasattr(cls, registry_name):
            raise ValueError(f"Registry '{registry_name}' already exists")
        setattr(cls, registry_name, _Registry(registry_name, entry_points))

    @classmethod
    def fill(
        cls,
        config: Any,
        *,
        schema: Any = None,
        overrides: Mapping[str, Any] = MappingProxyType({}),
        interpolate: bool = False,
        validate: bool = True,
    ) -> Config:
        """The config, with the defaults of the functions that it names filled in."""
        # confection 0.1, which spaCy up to 3.8.11 installs, takes no `interpolate` and no None.
        options: Any = {"validate": validate}
        if schema is not None:
            options["schema"] = schema
        if interpolate:
            options["interpolate"] = True
        return Config(super().fill(config, overrides=dict(overrides), **options))


_incidental.serve(__name__)
