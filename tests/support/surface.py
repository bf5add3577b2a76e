"""What the installed thinc offers, for the tests and for compat_matrix.md."""

import importlib
import inspect
import pkgutil
import symtable
from pathlib import Path

import thinc

MODULES = [
    module.name
    for module in pkgutil.walk_packages(thinc.__path__, "thinc.")
    if ".tests" not in module.name and "._" not in module.name
]
FROM_OTHER_LIBRARIES = {"blis", "table"}  # The second is wasabi's.


def with_counterpart(name):
    """thinc's module of this name, and ours."""
    return [importlib.import_module(each) for each in (name, name.replace("thinc", "torchinc", 1))]


def defined_in(module):
    """Its own public functions and classes."""
    members = {name: value for name, value in vars(module).items() if name[0] != "_"}
    return {
        name: value
        for name, value in members.items()
        if (inspect.isclass(value) or inspect.isroutine(value) or "cython" in type(value).__name__)
        and getattr(value, "__module__", None) == module.__name__
    }


def assigned_in(module):
    """The public names that its source binds, other than by importing them."""
    if not module.__file__.endswith(".py"):
        return {"InT", "OutT", "has_blis"} & set(vars(module))
    table = symtable.symtable(Path(module.__file__).read_text("utf8"), module.__file__, "exec")
    names = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned()}
    return {name for name in names if name[0] != "_" and hasattr(module, name)}


def importable_from(module):
    """Every public name that it holds, but for those of libraries that we don't depend on."""
    return {name for name in vars(module) if name[0] != "_"} - FROM_OTHER_LIBRARIES - {"tests"}


def names_of(module):
    return {*getattr(module, "__all__", ()), *defined_in(module), *assigned_in(module)}
