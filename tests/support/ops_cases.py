"""Arguments for each method of Ops."""

import numpy
from helpers import ints, keys

from torchinc import api

OPS = api.NumpyOps()
WITHOUT_ARRAYS = "alloc", "cblas", "get_dropout_mask"


def floats(*shape):
    """Values that float16 holds exactly, and that are clear of every activation's corners."""
    return (numpy.random.randint(-40, 40, shape) / 16 + 1 / 32).astype("float32")


def arguments(lengths, width):
    """Arguments for each method that takes an array, for sequences of these lengths."""
    rows, count = int(lengths.sum()), len(lengths)
    X, dY, Y = (floats(rows, width) for _ in range(3))
    pooled, which = floats(count, width), numpy.zeros((count, width), "int32")
    seqs = [floats(length, width) for length in lengths]
    ids = numpy.random.randint(0, rows, (3, 2)).astype("int32")
    sizes = ints(*sorted(lengths)[::-1])
    weights = floats(8 * (width + 4)) / 8
    lstm = weights, floats(1, 1, 2), floats(1, 1, 2), X, sizes
    table = {
        "adam": (X, dY, Y, abs(floats(rows, width)) + 1, 0.9, 0.99, 1e-3, 0.1),
        "affine": (X, floats(3, width), floats(3)),
        "as_contig": (X,),
        "backprop_lstm": (floats(rows, 2), sizes, weights, OPS.lstm_forward_training(*lstm)[1]),
        "backprop_maxout": (pooled, which + 1, 3),
        "backprop_reduce_first": (pooled, OPS.reduce_first(X, lengths)[1]),
        "backprop_reduce_last": (pooled, OPS.reduce_last(X, lengths)[1]),
        "backprop_reduce_max": (pooled, which, lengths),
        "backprop_reduce_mean": (pooled, lengths),
        "backprop_reduce_sum": (pooled, lengths),
        "backprop_seq2col": (floats(rows, 3 * width), 1),
        "backprop_softmax_sequences": (dY, Y / 8, lengths),
        "backprop_softmax": (Y / 8, dY),
        "backprop_swish": (dY, X, Y),
        "clip_gradient": (X, 0.5),
        "flatten": (seqs, None, 1),
        "gather_add": (X, ids),
        "gemm": (X, floats(width, 3), floats(rows, 3)),
        "hash": (keys(rows), 1),
        "insert_into": ((count, int(lengths.max()), width), seqs),
        "list2padded": (seqs,),
        "logloss": (abs(X) / 4, abs(Y) / 4),
        "lstm_forward_inference": lstm,
        "lstm_forward_training": lstm,
        "maxout": (floats(rows, width, 3),),
        "minibatch": (2, X),
        "multibatch": (2, X, Y),
        "ngrams": (2, keys(rows)),
        "pad": (seqs,),
        "padded2list": (OPS.list2padded(seqs),),
        "position_encode": (rows, width, 10, X),
        "scatter_add": (X, ids[:, 0], floats(3, width)),
        "seq2col": (X, 1),
        "softmax_sequences": (X, lengths),
        "tile": (X, 2),
        "to_numpy": (X,),
        "unflatten": (X, lengths),
        "unpad": (OPS.pad(seqs), lengths),
        "update_averages": (X, Y, 3),
    }
    for name in METHODS:
        data = ids if name.endswith("i") else X
        if name.startswith("reshape"):
            shape = (-1, 1, 1, 1)[: int(name[7])] if name[7:8].isdigit() else [(-1,)]
            table[name] = data, *shape
        elif name.startswith("reduce_"):
            table[name] = X, lengths
        else:  # The conversions and the elementwise functions.
            table.setdefault(name, (dY, X) if name.startswith("backprop_") else (data,))
    return table


def is_method(name):
    return name[0] != "_" and callable(getattr(api.Ops, name))


METHODS = [name for name in dir(api.Ops) if is_method(name) and not name.startswith(WITHOUT_ARRAYS)]
