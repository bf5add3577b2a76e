"""What the two plugins have in common, and telling a stock model from an edited one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy
from torch import nn

from ..model import Model
from ..types import ArgsKwargs

# Each of these treats every position separately, or only holds other modules.
_POSITIONWISE = {
    *(nn.Linear, nn.Embedding, nn.LayerNorm, nn.Dropout, nn.Identity, nn.ModuleList),
    *(nn.GELU, nn.ReLU, nn.SiLU, nn.Tanh),
}
_HOOKS = "_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"
# transformers collects hidden states through hooks, and our profiler times modules.
_KNOWN_HOOKS = "torchinc.", "transformers."
# "kernels" is the package with which transformers decorates some of its classes.
_KNOWN_FORWARDS = *_KNOWN_HOOKS, "torch.", "curated_transformers.", "kernels."


class Plugin(ABC):
    name: str
    versions: tuple[tuple[str, str], ...]  # The distributions whose insides are relied on.
    # The full names of the wrapper's parts.
    convert_inputs: str
    convert_outputs: str
    shim: str

    @abstractmethod
    def lengths(self, X: Any) -> tuple[numpy.ndarray, int]:
        """The pieces in each span, and the width that the plugin would pad them to."""

    @abstractmethod
    def run(self, model: Model, X: Any, inputs: ArgsKwargs, is_train: bool) -> tuple[Any, Callable]:
        """In place of one call of the shim on `inputs`, X's padded tensors: one for each group.

        The shim's callback runs autograd from whichever tensors it is given, so one group's serves
        for all. Then there is one backward pass, and a grad scaler unscales and checks once.
        """

    @abstractmethod
    def why_module_unknown(self, model: Model) -> str | None: ...

    def why_unknown(self, model: Model) -> str | None:
        """Why this wrapper's results might depend on padding or on grouping, if they might."""
        parts = model.attrs.get("convert_outputs"), type(model.shims[0])
        if tuple(map(name_of, parts)) != (self.convert_outputs, self.shim):
            return f"its wrapper is not the one that {self.name} makes for a plain torch module"
        return self.why_module_unknown(model)


def name_of(definition: Any) -> str:
    """A function's or class's module and name."""
    if isinstance(definition, partial):
        return name_of(definition.func)
    # `functools.wraps` copies a function's __module__, but not its globals.
    home = getattr(definition, "__globals__", {}).get("__name__")
    home = home or getattr(definition, "__module__", "")
    return f"{home}.{getattr(definition, '__qualname__', '')}"


def why_edited(root: nn.Module, homes: tuple[str, ...]) -> str | None:
    """What a module holds besides plain layers and the classes whose names start with `homes`.

    A user's hook counts: it would be called for each group, and might keep only the last.
    """
    global_hooks = [getattr(nn.modules.module, f"_global{kind}") for kind in _HOOKS]
    for path, module in root.named_modules(prefix=type(root).__name__):
        kind = type(module)
        if kind not in _POSITIONWISE and not name_of(kind).startswith(homes):
            return f"{path} is a {name_of(kind)}, which may depend on padding"
        # On a GPU, transformers may give an activation or a norm a faster kernel from its hub.
        has_hub_kernel = "_kernel_repo" in vars(module) and not module._modules
        if not (has_hub_kernel or name_of(module.forward).startswith(_KNOWN_FORWARDS)):
            return f"{path} has had its forward method replaced"
        for hooks in *global_hooks, *(getattr(module, kind) for kind in _HOOKS):
            if hooks and not all(name_of(each).startswith(_KNOWN_HOOKS) for each in hooks.values()):
                return f"{path} has a hook, which expects whole batches"
    return None
