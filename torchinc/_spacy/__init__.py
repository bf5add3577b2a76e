"""Everything that depends on spaCy's internals."""

import functools


@functools.cache
def activate() -> None:
    """The import hook calls this as soon as spaCy has been imported. It acts once."""
    from . import layers

    layers.register()
