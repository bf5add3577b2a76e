"""A model of every layer, built from either library's `api`, with input for it."""

import numpy
import torch
from helpers import ints, keys, rand

from torchinc import api


def array(api):
    return rand(5, 4)


def seqs(api):
    return [rand(2, 4), rand(3, 4), rand(1, 4), rand(2, 4)]


def ragged(api):
    return api.Ragged(rand(6, 4), ints(2, 3, 1))


def padded(api):
    return api.NumpyOps().list2padded(seqs(api))


def cube(api):
    return rand(2, 3, 4)


def pair(api):
    return rand(5, 4), rand(5, 4)


def ids(api):
    return numpy.random.randint(0, 5, (7, 2))


def bag(api):
    return keys(7), rand(7), ints(3, 0, 4)


def nested(api):
    return [[rand(2, 4), rand(1, 4)], [rand(3, 4)]]


def each(api):
    return api.with_array(api.Linear(3, 4))


def pooled(api):
    return api.chain(api.list2ragged(), api.reduce_sum())


def stack(model, rows, is_train):
    return numpy.stack(rows), lambda dY: dY


def dense(name, **options):
    return lambda api: getattr(api, name)(3, 4, **options), array


def plain(name, make_input):
    return lambda api: getattr(api, name)(), make_input


DENSE = "Relu Mish Gelu Dish Swish HardSwish HardSwishMobilenet HardSigmoid HardTanh ReluK Maxout"
SEQUENCES = {"list": seqs, "ragged": ragged, "padded": padded}

CASES = {
    **{name: dense(name) for name in f"{DENSE} Linear Sigmoid Softmax".split()},
    "ClippedLinear": dense("ClippedLinear", slope=0.5, offset=0.1, min_val=-0.5),
    "Softmax_v2": dense("Softmax_v2", temperature=2.0),
    "Maxout with norm": dense("Maxout", nP=4, normalize=True, dropout=0.0),
    "MultiSoftmax": (lambda api: api.MultiSoftmax((2, 3)), array),
    **{name: plain(name, array) for name in ("LayerNorm", "Logistic", "Dropout", "noop")},
    **{name: plain(name, array) for name in ("sigmoid_activation", "softmax_activation")},
    **{
        f"reduce_{k}": plain(f"reduce_{k}", ragged) for k in ("sum", "mean", "max", "first", "last")
    },
    **{f"list2{k}": plain(f"list2{k}", seqs) for k in ("array", "ragged", "padded")},
    "ragged2list": plain("ragged2list", ragged),
    "padded2list": plain("padded2list", padded),
    "expand_window": (lambda api: api.expand_window(2), array),
    "expand_window ragged": plain("expand_window", ragged),
    "ParametricAttention": plain("ParametricAttention", ragged),
    "ParametricAttention_v2": (
        lambda api: api.ParametricAttention_v2(key_transform=api.Gelu(4)),
        ragged,
    ),
    "CauchySimilarity": plain("CauchySimilarity", pair),
    "siamese": (lambda api: api.siamese(api.Linear(3, 4), api.CauchySimilarity()), pair),
    "LSTM": (lambda api: api.LSTM(3), padded),
    "LSTM deep": (lambda api: api.with_padded(api.LSTM(4, bi=True, depth=2)), seqs),
    "PyTorchLSTM": (lambda api: api.PyTorchLSTM(4, 4, bi=True), seqs),
    "PyTorchWrapper": (lambda api: api.PyTorchWrapper(torch.nn.Linear(4, 3)), array),
    "bidirectional": (lambda api: api.bidirectional(api.with_array2d(api.Linear(3, 4))), padded),
    "Embed": (lambda api: api.Embed(3, 5, column=1, dropout=0.0), ids),
    "HashEmbed": (lambda api: api.HashEmbed(3, 5, column=0), ids),
    "uniqued": (lambda api: api.uniqued(api.Embed(3, 5, column=0)), ids),
    "SparseLinear": (lambda api: api.SparseLinear(3, 8), bag),
    "SparseLinear_v2": (lambda api: api.SparseLinear_v2(3, 7), bag),
    "remap_ids": (lambda api: api.remap_ids({"a": 2}, 1), lambda api: ["a", "b"]),
    "remap_ids_v2": (lambda api: api.remap_ids_v2({1: 7}, column=1), ids),
    "strings2arrays": plain("strings2arrays", lambda api: [["a", "héllo", "c"], []]),
    "array_getitem": (lambda api: api.array_getitem((slice(None), slice(1, 3))), array),
    "array_getitem repeated": (lambda api: api.array_getitem([1, 1, 0]), array),
    "chain": (lambda api: api.chain(api.Relu(6), api.chain(api.Mish(5), api.Linear(2))), array),
    "clone": (lambda api: api.clone(api.Gelu(4, 4), 3), array),
    "add": (lambda api: api.add(api.Sigmoid(3), api.Relu(3), api.Linear(3)), array),
    "concatenate": (lambda api: api.concatenate(api.Relu(2), api.Linear(3)), array),
    "tuplify": (lambda api: api.tuplify(api.noop(), api.Linear(3)), array),
    "residual": (lambda api: api.residual(api.Gelu(4)), array),
    "map_list": (lambda api: api.map_list(api.Linear(3)), seqs),
    "resizable": (lambda api: api.resizable(api.Linear(3), len), array),
    "with_reshape": (lambda api: api.with_reshape(api.Linear(3)), cube),
    "with_getitem": (lambda api: api.with_getitem(1, api.Linear(3)), pair),
    "with_cpu": (lambda api: api.with_cpu(api.Linear(3), api.NumpyOps()), array),
    "with_debug": (lambda api: api.with_debug(api.Linear(3)), array),
    "with_nvtx_range": (lambda api: api.with_nvtx_range(api.Linear(3)), array),
    "with_flatten": (lambda api: api.with_flatten(api.Model("stack", stack)), seqs),
    "with_flatten_v2": (lambda api: api.with_flatten_v2(each(api)), nested),
    "with_array pad": (lambda api: api.with_array(api.expand_window(), pad=2), seqs),
    "with_array padded": (lambda api: api.with_array(api.sigmoid_activation()), padded),
    "with_array ragged": (each, ragged),
    "with_padded array": (lambda api: api.with_padded(api.with_array2d(api.Linear(3))), cube),
    "concatenate pooled": (lambda api: api.concatenate(pooled(api), pooled(api)), seqs),
}


def _rowwise(api):
    return api.with_array2d(api.Linear(4, 4))


for _form, _make in SEQUENCES.items():
    CASES |= {
        f"with_array2d {_form}": (_rowwise, _make),
        f"with_list {_form}": (lambda api: api.with_list(each(api)), _make),
        f"with_ragged {_form}": (lambda api: api.with_ragged(api.expand_window()), _make),
        f"with_padded {_form}": (lambda api: api.with_padded(_rowwise(api)), _make),
        f"residual {_form}": (lambda api: api.residual(_rowwise(api)), _make),
        f"tuplify {_form}": (lambda api: api.tuplify(_rowwise(api), _rowwise(api)), _make),
    }
    if _form != "padded":  # Which thinc can't concatenate. `bidirectional` covers it.
        CASES[f"concatenate {_form}"] = (lambda api: api.concatenate(each(api), each(api)), _make)


def build(api, name):
    """The initialized model and its input, the same from either library."""
    api.fix_random_seed(1)
    api.Model.global_id = 100  # HashEmbed's default seed comes from it.
    make_model, make_input = CASES[name]
    model, X = make_model(api), make_input(api)
    return model.initialize(X=X), X


def randomize(model, dtype="float32"):
    """Many layers start from zeros, which would hide errors."""
    for node in model.walk():
        for name in node.param_names:
            weights = rand(*node.get_param(name).shape, dtype=dtype) / 2
            node.set_param(name, abs(weights) if "cauchy" in node.name else weights)
        for shim in node.shims:
            shim._model.to(getattr(torch, dtype))


def window_encoder(width=8, depth=2, window=1, dense=api.Maxout, **options):
    layer = dense(width, width * (2 * window + 1), normalize=True, dropout=0.1, **options)
    block = api.residual(api.chain(api.expand_window(window), layer))
    model = api.chain(api.noop(), api.clone(block, depth)).initialize()
    randomize(model)
    return model
