"""Running an exported module by each of torch's routes."""

import numpy
import torch
from layer_cases import CASES, build, randomize
from torch.export import Dim

from torchinc import api
from torchinc.export import to_torch
from torchinc.layers._batches import as_array


def rows_of(Y):
    """A model's output as an exported module gives it."""
    if isinstance(Y, tuple):
        return tuple(map(rows_of, Y))
    ops = api.NumpyOps()
    return torch.from_numpy(as_array(ops, ops.padded2list(Y) if isinstance(Y, api.Padded) else Y))


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def longer(X):
    """Another input of the same kind, with other counts of rows and of sequences."""
    ops = api.NumpyOps()
    if isinstance(X, api.Padded):
        return ops.list2padded(longer(ops.padded2list(X)))
    if isinstance(X, api.Ragged):
        seqs = longer(ops.unflatten(X.data, X.lengths))
        return api.Ragged(ops.flatten(seqs), ops.asarray1i(list(map(len, seqs))))
    if isinstance(X, list):
        return [numpy.concatenate([X[0], *X])[::-1].copy(), *X]
    if isinstance(X, tuple) and len(X) == 3:  # Keys, values and lengths.
        return tuple(numpy.tile(each, 2) for each in X)
    return tuple(map(longer, X)) if isinstance(X, tuple) else numpy.concatenate([X[::-1], X, X[:1]])


def dynamic(inputs):
    return (tuple({0: Dim.AUTO} for _ in inputs),)


def by_export(module, inputs):
    return torch.export.export(module, inputs, dynamic_shapes=dynamic(inputs)).module()


def by_compile(module, inputs):
    torch._dynamo.reset()
    compiled = torch.compile(module, fullgraph=True, dynamic=True, backend="eager")
    compiled(*inputs)
    return compiled


def by_onnx(module, inputs):
    program = torch.onnx.export(module, inputs, dynamic_shapes=dynamic(inputs), verbose=False)
    # On threads, onnxruntime loses the updates that this operator makes to a repeated index.
    for node in program.model.graph.all_nodes():
        if node.op_type == "ScatterND":
            assert node.attributes.get_string("reduction", "none") == "none"

    def run(*tensors):
        outputs = program(*tensors)
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    return run


ROUTES = {"export": by_export, "compile": by_compile, "onnx": by_onnx}

# By the cases' names. The matrix lists these.
NOT_EXPORTED = {
    "remap_ids": "It looks Python objects up in a dict.",
    "remap_ids_v2": "It looks Python objects up in a dict.",
    "premap_ids": "It looks keys up in a table on the host.",
    "strings2arrays": "It takes strings.",
    "with_flatten": "It takes lists of lists of Python objects.",
    "with_flatten_v2": "It takes lists of lists of Python objects.",
    "with_debug": "It calls Python functions.",
    "with_signpost_interval": "It calls Python functions.",
    "TensorFlowWrapper": "It runs another framework.",
    "MXNetWrapper": "It runs another framework.",
    "array_getitem repeated": "Only an index that keeps all rows and picks columns is exported.",
    "with_array padded": "It is not exported on a `Padded`, whose data is 3-d. `with_array2d` is.",
}
# `to_torch` takes these, but torch's tracers fix the number of steps of a torch RNN.
NOT_TRACED = "PyTorchLSTM", "PyTorchRNNWrapper"
EXPORTED = [name for name in CASES if name not in NOT_EXPORTED]


def exported_case(name):
    """The model, its input, and its module."""
    model, X = build(api, name)
    randomize(model)
    return model, X, to_torch(model, X)


def assert_route_agrees(route, model, X, module):
    traced, other = ROUTES[route](module, module.inputs_for(X)), longer(X)
    assert_close(traced(*module.inputs_for(other)), rows_of(model.predict(other)))
