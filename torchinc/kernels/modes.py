"""torch's inference mode, in blocks that an interrupt can't leave half entered or half left.

`torch.inference_mode` enters and leaves in Python code, where a signal's handler can raise. The
guard that it wraps does both in C++, and also when it is dropped.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch


def inference_mode() -> AbstractContextManager[Any]:
    """Spares each operator some bookkeeping, but makes tensors that refuse later edits."""
    return torch._C._InferenceMode(True)


def ordinary_mode() -> AbstractContextManager[Any]:
    """Makes tensors that can be edited and trained, even under `inference_mode` or `no_grad`."""
    return torch._C._InferenceMode(False)


def with_autograd(backward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a function that runs a backward pass, whatever mode the caller is in."""
    in_threads = torch._C._is_multithreading_enabled()  # Which `ordinary_mode` turns on.
    with ordinary_mode():
        torch._C._set_multithreading_enabled(in_threads)
        return backward(*args, **kwargs)
