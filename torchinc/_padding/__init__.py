"""Running the transformers of spaCy's two plugins on groups of spans of similar length.

Both plugins pad a batch to its longest span, and hand it to a PyTorch wrapper. The wrapper's
forward function asks here first. A plugin is recognised by the wrapper's converters, so none is
imported or patched, and nothing is stored on a model.
"""

import os
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from ..kernels.modes import ordinary_mode
from ..model import Model
from .curated import Curated
from .groups import grouped
from .hugging_face import HuggingFace
from .plugin import Plugin, name_of

SWITCH = "TORCHINC_REGROUP"
PLUGINS = Curated(), HuggingFace()


def regrouped(
    model: Model, X: object, is_train: bool, records: bool
) -> tuple[object, Callable] | None:
    """The wrapper's output and callback, or None if it should take the batch as it is."""
    plugin = plugin_of(model)
    if plugin is None or why_plugin_stays(plugin):
        return None
    lengths, width = plugin.lengths(X)
    if len(lengths) < 2 or width == 0:
        return None
    shim: Any = model.shims[0]
    is_one_full_group = lengths.min() == width and len(grouped(lengths, shim.device)) == 1
    if is_one_full_group or plugin.why_unknown(model):
        return None
    inputs, backprop_inputs = model.attrs["convert_inputs"](model, X, records)
    with ordinary_mode() if records else nullcontext():
        outputs, backprop_module = plugin.run(model, X, inputs, is_train)
    Y, backprop_outputs = model.attrs["convert_outputs"](model, (X, outputs), records)
    return Y, lambda dY: backprop_inputs(backprop_module(backprop_outputs(dY)))


def plugin_of(model: Model) -> Plugin | None:
    """The plugin whose transformer this layer wraps, if any."""
    converter = name_of(model.attrs.get("convert_inputs"))
    return next((each for each in PLUGINS if converter == each.convert_inputs), None)


def why_plugin_stays(plugin: Plugin) -> str | None:
    """Why all of a plugin's models keep their padding, if they do."""
    if os.environ.get(SWITCH) == "0":
        return f"{SWITCH} is 0"
    for name, known in plugin.versions:
        if (installed := installed_version(name)) != known:
            return f"{name} {installed or 'here'} is not a version that torchinc knows"
    return None


@cache
def installed_version(distribution: str) -> str | None:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return None


def described(reason: str | None) -> str:
    """For `torchinc info` and the profile."""
    return "grouped by length" if reason is None else f"padded to the longest, as {reason}"
