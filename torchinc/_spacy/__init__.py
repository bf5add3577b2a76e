"""Everything that depends on spaCy's internals."""

import functools
import importlib.util
from collections.abc import Callable

from .._startup import hook


@functools.cache
def activate() -> None:
    """The import hook calls this as soon as spaCy has been imported. It acts once."""
    from . import patches, pickles

    patches.adapt_pickles(pickles)
    # In another series, its layers may be elsewhere, or compute something else.
    if importlib.import_module("spacy").__version__.startswith(("3.7.", "3.8.")):
        from . import crossings, layers

        layers.register()
        patches.adapt_to_devices(crossings)
    patches.replace_steps(_load_steps)


def _load_steps() -> tuple[type, type, Callable]:
    from .parser.components import DependencyParser, EntityRecognizer, why_release_differs

    return DependencyParser, EntityRecognizer, why_release_differs


# Otherwise a submodule's own import of spaCy would have `activate` find that submodule half-loaded.
if hook.is_active() and importlib.util.find_spec("spacy"):
    importlib.import_module("spacy")
