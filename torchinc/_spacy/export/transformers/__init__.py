"""The transformers of spaCy's two plugins, and the layers that read them.

The plugins' layers are recognised by the names of their forward functions, so neither is imported.
"""

from typing import Any

from ...._padding.plugin import name_of
from ....export import ExportError
from ....model import Model
from .base import Transformer, forward_name
from .curated import CuratedTransformer
from .hugging_face import HuggingFaceTransformer
from .listeners import stand_in_for

__all__ = ["Transformer", "of_component", "stand_in_for", "within"]

_PLUGINS = CuratedTransformer, HuggingFaceTransformer


def of_component(component: Any) -> Transformer | None:
    """Raises ExportError if it is one of the plugins' components, but can't be exported."""
    for plugin in _PLUGINS:
        if name_of(type(component)) == plugin.component:
            if forward_name(component.model) != plugin.forward:
                raise ExportError(f"Its model, '{component.model.name}', is not the plugin's own.")
            return plugin(component.model, component)
    return None


def within(model: Model) -> Transformer | None:
    """The transformer that a component has to itself, if any."""
    by_forward = {plugin.forward: plugin for plugin in _PLUGINS}
    own = [node for node in model.walk() if forward_name(node) in by_forward]
    if len(own) > 1:
        raise ExportError("It has more than one transformer.")
    return by_forward[forward_name(own[0])](own[0], model) if own else None
