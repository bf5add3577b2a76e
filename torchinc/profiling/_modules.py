"""Timing the parts of wrapped torch modules.

torch's global hooks do it, so nothing is put on a module, to be saved with it or to turn off its
fused kernels. Each step of the backward pass is charged to the part that recorded it.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from ..model import Model
from ..model._collect import shims_of
from ..model._parts import Part, Repeat, parts_of, torch_modules
from ..shims import PyTorchShim
from ..shims._dense import describe
from ..types._nested import iterate_recursive
from ._recorder import Recorder
from ._rows import Cost, Row


def watch_modules(nodes: Sequence[Model], recorder: Recorder, undo: ExitStack) -> None:
    parts = [part for node in nodes for module in torch_modules(node) for part in parts_of(module)]
    if not parts:
        return
    hooks = _Hooks(dict(_names(parts)), recorder)
    undo.enter_context(register_module_forward_pre_hook(hooks.before))
    undo.enter_context(register_module_forward_hook(hooks.after, always_call=True))
    if recorder.has_accelerator:  # Whose backward pass would be in another thread, and count twice.
        undo.enter_context(torch.autograd.set_multithreading_enabled(False))


def notes_on_dense_layers(nodes: Sequence[Model]) -> list[str]:
    ways = (
        describe(shim.device)
        for shim in shims_of(nodes)
        if isinstance(shim, PyTorchShim) and isinstance(shim._model, nn.Module)
        if any(isinstance(each, nn.Linear) for each in shim._model.modules())
    )
    return [f"Large dense layers in torch modules: {way}." for way in dict.fromkeys(ways)]


def _names(parts: Sequence[Part | Repeat], rounds: int = 1) -> Iterator[tuple[int, tuple]]:
    """Each module and its row's name, by `id()`. Modules share a row by sharing its name."""
    for part in parts:
        if isinstance(part, Repeat):
            yield from _names(part.children, part.rounds)
            continue
        name = f"{part.name} ({part.kind})"
        if rounds > 1:
            name = f"{part.name} and {rounds - 1} more ({part.kind})"
        yield from ((id(module), (module, name)) for module in part.modules)
        yield from _names(part.children)


class _Calls(threading.local):
    def __init__(self) -> None:
        # The module, its row, the recorder's depth, and how many steps autograd had recorded.
        self.open: list[tuple[nn.Module, Row, int, int]] = []


class _Hooks:
    def __init__(self, names: dict[int, tuple], recorder: Recorder) -> None:
        self._names, self._recorder, self._calls = names, recorder, _Calls()

    def before(self, module: nn.Module, inputs: Any) -> None:
        recorder = self._recorder
        if torch.compiler.is_compiling() or id(module) not in self._names:
            return
        # Activation checkpointing calls modules within the backward pass.
        if recorder.is_recording and recorder.depth and torch._C._current_graph_task_id() < 0:
            row = recorder.running_row()._child(self._names[id(module)][1], "layer")
            self._calls.open.append(
                (module, row, recorder.depth, torch._C._autograd._get_sequence_nr())
            )
            recorder.enter(row.forward, 1)

    def after(self, module: nn.Module, inputs: Any, outputs: Any) -> None:
        if torch.compiler.is_compiling():
            return
        if self._calls.open and self._calls.open[-1][0] is module:
            _, row, depth, first_step = self._calls.open.pop()
            self._recorder.unwind(depth)
            self._watch_backward(outputs, first_step, row.backprop)

    def _watch_backward(self, outputs: Any, first_step: int, cost: Cost) -> None:
        waiting = [each.grad_fn for each in iterate_recursive(torch.is_tensor, outputs)]
        seen: set[Any] = set()
        while waiting:
            step = waiting.pop()
            # A step with no inputs adds to a parameter's gradient, and outlives this call.
            if step is None or step in seen or not step.next_functions:
                continue
            if step._sequence_nr() >= first_step:
                if not seen:
                    step.register_prehook(lambda _: self._recorder.call(cost, 1, _nothing))
                seen.add(step)
                waiting += [earlier for earlier, _ in step.next_functions]
                if step.metadata.setdefault(id(self), cost) is cost:  # Inner parts come first.
                    self._time(step, cost)

    def _time(self, step: Any, cost: Cost) -> None:
        recorder, depths = self._recorder, []

        def start(*_: Any) -> None:
            if recorder.is_recording and recorder.depth:
                depths.append(recorder.depth)
                recorder.enter(cost, 0)

        def stop(*_: Any) -> None:
            if depths:
                recorder.unwind(depths.pop())

        step.register_prehook(start)
        step.register_hook(stop)


def _nothing() -> None:
    pass
