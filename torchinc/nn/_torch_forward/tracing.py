"""A `torch_forward` layer as one node of a graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._arrays.bridge import as_tensor, is_array
from ..._graph import (
    FLOATS,
    LENGTHS,
    UNKNOWN,
    Bag,
    Batch,
    Declined,
    Operation,
    Recorded,
    Samples,
    Sequences,
    Tracer,
    Value,
    sampled,
    values_in,
)
from ...kernels.modes import ordinary_mode
from ...model import Model
from .function import (
    REQUIRED,
    Function,
    RowsWithLengths,
    leaves,
    like_tree,
    map_leaves,
    owned,
    recorded,
)


def trace(function: Function, g: Tracer, X: Batch) -> Batch:
    problem = g.guarded(function.missing_name, "")
    g.require(problem is None, problem)
    g.require(not any(isinstance(item, Bag) for item in leaves(X)), "its input is n-grams")
    params = {
        name: g.param(name)
        for name, default in function.params.items()
        if default is REQUIRED or g.guarded(Model.has_param, name)
    }
    attrs = {name: g.attr(name) for name in function.attrs if g.guarded(_has_attribute, name)}
    node = _Node(function, X, params, attrs, g.is_train)
    samples = sampled(g, node.run, X, *params.values())
    # A fused prediction's callback computes the activations again, and would get other draws.
    is_repeatable = g.is_train or g.is_for_export or not samples.is_random
    g.require(is_repeatable, "it draws random numbers in prediction")
    Y = node.describe_outputs(g, samples)
    operation = Operation(
        function.name,
        node.forward,
        node.record,
        fast=node.fast,
        # Equal rows would share their draws, if each distinct row were computed once.
        is_rowwise=function.is_rowwise and node.has_one_kind_of_rows() and not samples.is_random,
        is_random=samples.is_random,
        may_mix_sequences=not function.is_rowwise,
        gives_tuple=True,
    )
    g.add(operation, node.inputs, *node.outputs)
    return Y


def _has_attribute(layer: Model, name: str) -> bool:
    return name in layer.attrs


class _Node:
    """The function as an operation, for one kind of input. Its outputs are learnt from samples, and
    an eager call that gives others is declined."""

    def __init__(
        self, function: Function, X: Batch, params: dict[str, Value], attrs: dict, is_train: bool
    ) -> None:
        self._function, self._X, self._names, self._is_train = function, X, list(params), is_train
        self._attrs = {k: as_tensor(v) if is_array(v) else v for k, v in attrs.items()}
        self._forms = [item.form if isinstance(item, Sequences) else "array" for item in leaves(X)]
        self._tree = map_leaves(lambda _: None, X)
        self.inputs = [*values_in(X), *params.values()]
        self.outputs: list[Value] = []
        self._is_3d: list[bool] = []
        self._expected: Any = None

    def run(self, *tensors: Tensor) -> Any:
        remaining, items = list(tensors), []
        for form in self._forms:
            item: Any = remaining.pop(0)
            if form == "3d":
                item = item.reshape(remaining.pop(0).shape[0], -1, item.shape[1])
            elif form != "array":
                item = RowsWithLengths(item, remaining.pop(0))
            items.append(item)
        params = dict(zip(self._names, remaining))
        return self._function(like_tree(self._tree, items), params, self._attrs, self._is_train)

    def describe_outputs(self, g: Tracer, samples: Samples) -> Batch:
        self._expected, other = map(_structure, samples.results)
        g.require(self._expected == other, "what it gives depends on its input's size")
        inputs, batches, new_lengths = leaves(self._X), [], []
        for output, twin in zip(*map(leaves, samples.results)):
            tensors, source = [output.data, twin.data], output.source
            is_3d = "3d" in self._forms and all(
                Y.ndim == 3 and Y.shape[:2] == (len(n), n[0])
                for Y, n in zip(tensors, samples.lengths)
            )
            if is_3d:
                tensors, source = [Y.flatten(0, 1) for Y in tensors], self._forms.index("3d")
            Y: Batch = samples.described(g, self._X, tensors)
            is_known = Y.dtype != UNKNOWN and output.lengths is None
            g.require(is_known or g.is_for_export, "its output's type, width or lengths may vary")
            if source is not None or (self._function.is_rowwise and "3d" not in self._forms):
                pairs = zip(tensors, samples.lengths)
                keeps_rows = all(each.shape[:1] == (sum(n),) for each, n in pairs)
                g.require(keeps_rows, "it changes the number of rows")
            if source is not None:
                Y = inputs[source].with_data(Value(Y.dtype, inputs[source].data.batch_dim, Y.shape))
            elif output.lengths is not None:
                new_lengths.append(Value(LENGTHS, object()))
                Y = Sequences("ragged", Value(Y.dtype, object(), Y.shape), new_lengths[-1])
            batches.append(Y)
            self._is_3d.append(is_3d)
        self.outputs = [*(values_in(Y)[0] for Y in batches), *new_lengths]
        return like_tree(samples.results[0], batches)

    def has_one_kind_of_rows(self) -> bool:
        data = [value for value in (*self.inputs, *self.outputs) if value.dtype != LENGTHS]
        return "3d" not in self._forms and len({value.batch_dim for value in data} - {None}) == 1

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        outputs = leaves(self.run(*tensors))
        rows = [Y.data.flatten(0, 1) if is_3d else Y.data for Y, is_3d in zip(outputs, self._is_3d)]
        return *rows, *[Y.lengths for Y in outputs if Y.lengths is not None]

    def fast(self, *tensors: Tensor) -> list[Tensor]:
        # Outside inference mode, so that the function can keep a tensor for a later training step.
        with ordinary_mode(), torch.no_grad():
            # Detached, as the weights' views are kept between calls.
            return self._checked(self.run(*[each.detach() for each in tensors]), tensors)

    def record(self, _: Any, *tensors: Tensor) -> Recorded:
        result, backprop = recorded(self.run, tensors, len(tensors) - len(self._names))
        shapes = [output.data.shape for output in leaves(result)]
        return self._checked(result, tensors), lambda *dYs: backprop(
            *(None if dY is None else dY.reshape(shape) for dY, shape in zip(dYs, shapes))
        )

    def _checked(self, result: Any, tensors: Sequence[Tensor]) -> list[Tensor]:
        if _structure(result) != self._expected:
            raise Declined
        sizes = {
            v.batch_dim: len(t) for v, t in zip(self.inputs, tensors) if v.batch_dim is not None
        }
        Ys = []
        for value, is_3d, (Y, _, _) in zip(self.outputs, self._is_3d, leaves(result)):
            if is_3d:
                seqs = sizes[leaves(self._X)[self._forms.index("3d")].lengths.batch_dim]
                if Y.ndim != 3 or len(Y) != seqs:
                    raise Declined
                Y = Y.flatten(0, 1)
            dtype = torch.float32 if value.dtype == FLOATS else torch.int64
            rows = sizes.get(value.batch_dim, len(Y) if Y.ndim else 0)
            # The other operations count on having rows, as a graph takes no empty input.
            if Y.dtype is not dtype or Y.shape != (rows, *value.shape) or not rows:
                raise Declined
            Ys.append(owned(Y))
        return Ys


def _structure(result: Any) -> Any:
    return map_leaves(lambda output: [output.source, output.lengths is None], result)
