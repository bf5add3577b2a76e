"""torch's inference mode, in blocks that an interrupt can't leave half entered or half left.

`torch.inference_mode` enters and leaves in Python code, where a signal's handler can raise. The
guard that it wraps does both in C++, and also when it is dropped.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch

_Mode = Callable[[], AbstractContextManager[Any]]
# Spares each operator some bookkeeping, but makes tensors that refuse later edits.
inference_mode: _Mode = partial(torch._C._InferenceMode, True)
# Makes tensors that can be edited and trained, even under `inference_mode` or `no_grad`.
ordinary_mode: _Mode = partial(torch._C._InferenceMode, False)


def is_for_onnx() -> bool:
    """Whether torch's ONNX exporter is tracing the caller."""
    return not torch.compiler.is_dynamo_compiling() and torch.onnx.is_in_onnx_export()


def with_autograd(backward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a function that runs a backward pass, whatever mode the caller is in."""
    in_threads = torch._C._is_multithreading_enabled()  # Which `ordinary_mode` turns on.
    with ordinary_mode():
        torch._C._set_multithreading_enabled(in_threads)
        return backward(*args, **kwargs)
