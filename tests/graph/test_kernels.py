"""Every forward kernel can be traced, and each faster form gives its kernel's results."""

import importlib
import inspect
import pkgutil
from functools import partial

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.export import Dim, export

from torchinc import api, kernels
from torchinc.kernels import (
    activations,
    elementwise,
    hashing,
    linear,
    losses,
    lstm,
    maxout,
    normalization,
    packing,
    positions,
    segments,
    similarity,
    softmax,
    sparse,
    tables,
    transitions,
    windows,
)

W, TABLE = torch.randn(6, 18), torch.randn(11, 6)
LSTM_WEIGHTS = torch.randn(sum(torch.Size(s).numel() for s in lstm.weight_shapes(2, 2, 3, 6))) / 3


def inputs(rows):
    """Floats, keys, and the lengths of three sequences."""
    keys = torch.randint(-(2**63), 2**63 - 1, (rows, 2))
    return torch.randn(rows, 6), keys, torch.tensor([2, rows - 3, 1])


def sparse_scores(kernel, X, keys, lengths):
    where = sparse.weight_positions(keys[:, 0], 6, 11, False)
    return kernel(X[:, 0], TABLE.flatten(), TABLE[0], where, lengths)


def on_floats(*more):
    return lambda kernel, X, keys, lengths: kernel(X, *more)


def on_keys(*more):
    return lambda kernel, X, keys, lengths: kernel(keys[:, 0], *more)


def on_pair(*more, **options):
    return lambda kernel, X, keys, lengths: kernel(
        X.sigmoid(), X.flip(1).sigmoid(), *more, **options
    )


def on_sequences(kernel, X, keys, lengths):
    return kernel(X, lengths)


def on_lengths(kernel, X, keys, lengths):
    return kernel(lengths)


def each(module, names, call):
    return {getattr(module, name): call for name in names.split()}


CALLS = {
    **each(activations, "sigmoid dsigmoid dtanh sechsq erf relu swish dish gelu", on_floats()),
    **each(activations, "gaussian_cdf gaussian_pdf", on_floats()),
    **each(activations, "hard_swish mish", on_floats(0.4)),
    activations.clipped_linear: on_floats(0.5, 0.1, 0, 1),
    **each(elementwise, "add multiply divide", on_pair()),
    elementwise.sum_rows: on_floats(),
    **each(hashing, "hash_words to_rows ngrams", on_keys(3)),
    hashing.hash_pair: on_keys(),
    hashing.table_rows: lambda f, X, keys, lengths: f(keys, (1, 0), (5, 6), (7, 8)),
    linear.affine: on_floats(W, W[:, 0], 1),
    losses.one_hot: lambda f, X, keys, lengths: f(keys % 4, 4, 0.1),
    losses.difference: on_pair(over=2),
    losses.sum_of_squares: on_floats(),
    **each(losses, "log_loss cosine_similarity", on_pair()),
    losses.cosine_distance: on_pair(True, 2),
    maxout.maxout: lambda f, X, keys, lengths: f(X.unflatten(1, (2, 3))),
    maxout.maxout_values: on_floats(3),
    **each(normalization, "layer_norm normalized broadcast_layer_norm", on_floats(*TABLE[:2])),
    packing.positions_between_gaps: lambda f, X, keys, lengths: f(lengths, X.shape[0], 2),
    packing.add_gaps: lambda f, X, keys, lengths: f(X, lengths, 2, X.shape[0] + 8),
    packing.drop_gaps: lambda f, X, keys, lengths: f(X.repeat(3, 1), lengths, 2, X.shape[0]),
    packing.places_by_step: lambda f, X, keys, lengths: f(lengths, X.shape[0], True),
    packing.to_steps: lambda f, X, keys, lengths: f(X, torch.arange(X.shape[0]), X.shape[0], 2),
    positions.position_encode: lambda f, X, keys, lengths: f(X.shape[0], 4, 100, X.device),
    segments.segment_of_row: lambda f, X, keys, lengths: f(lengths, X.shape[0]),
    **each(segments, "starts", on_lengths),
    **each(segments, "reduce_sum reduce_mean reduce_max reduce_first reduce_last", on_sequences),
    similarity.closeness: on_floats(),
    similarity.cauchy: on_pair(TABLE[0].abs()),
    softmax.softmax: on_floats(-1, 2.0),
    softmax.softmax_sequences: on_sequences,
    softmax.attention: lambda f, X, keys, lengths: f(X, TABLE[0], lengths),
    sparse.weight_positions: on_keys(3, 7, False),
    sparse.sparse_linear: sparse_scores,
    sparse.ngram_features: lambda f, X, keys, lengths: f(keys[:, 0], lengths, 3),
    **each(tables, "gather gather_add", lambda f, X, keys, lengths: f(TABLE, keys % 11)),
    tables.wrap_ids: on_keys(5),
    tables.skip_negative_ids: lambda f, X, keys, lengths: f(keys[:, 0], X),
    tables.first_with_same_key: lambda f, X, keys, lengths: f(keys[:, 0] % 3),
    transitions.token_table: on_floats(),
    transitions.lower_matrix: lambda f, X, keys, lengths: f(
        W.view(2, 3, 2, 9), W[:, :2].reshape(1, 2, 3, 2)
    ),
    transitions.best_valid: lambda f, X, keys, lengths: f(X, X.flip(1) > 0),
    transitions.score_states: lambda f, X, keys, lengths: f(
        TABLE, keys % 11, W[:, :12], W[:2, :3], W[:, :3], W[:, 0]
    ),
    windows.pad_rows: lambda f, X, keys, lengths: (f(X, 1, 2), f(keys, 0, 0)),
    windows.seq2col: lambda f, X, keys, lengths: (f(X, 1), f(X, 2, lengths)),
    lstm.lstm: lambda f, X, keys, lengths: f(LSTM_WEIGHTS, *TABLE[:4].view(2, 2, 2, 3), X, lengths),
}
NOT_FORWARD_KERNELS = {
    "dropout.dropout_mask": "draws from a seeded generator, in training",
    "losses.outside_unit_interval": "a check of the caller's values",
    **dict.fromkeys(
        ("linear.gemm", "windows.whole_windows", "linear.window_products"), "for eager calls"
    ),
    **dict.fromkeys(("tables.distinct", "tables.distinct_rows"), "they read the keys"),
    "lstm.unpack": "views of the weights",
    "lstm.weight_shapes": "no tensors",
}
NOT_FORWARD_MODULES = {
    "cores",
    "dense",
    "devices",
    "hardware",
    "memory",
    "modes",
    "onednn",
    "packed_lstm",
    "precision",
    "tf32",
    "updates",
}


def name_of(kernel):
    return f"{kernel.__module__.rpartition('.')[2]}.{kernel.__name__}"


def test_every_forward_kernel_is_listed():
    found = set()
    for info in pkgutil.iter_modules(kernels.__path__):
        if info.name not in NOT_FORWARD_MODULES:
            module = importlib.import_module(f"torchinc.kernels.{info.name}")
            found |= {
                name_of(function)
                for name, function in inspect.getmembers(module, inspect.isfunction)
                if function.__module__ == module.__name__
                and not (name.startswith(("_", "backprop_", "fast_")) or name.endswith("_"))
            }
    assert found == {*map(name_of, CALLS), *NOT_FORWARD_KERNELS}


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, X, keys, lengths):
        return self.function(X, keys, lengths)


@pytest.mark.skipif(torch.__version__ < "2.11", reason="An older torch.export lacks too much.")
@pytest.mark.parametrize("kernel", CALLS, ids=name_of)
def test_tracing_with_any_number_of_rows(kernel):
    call, other = partial(CALLS[kernel], kernel), inputs(13)
    expected, rows = call(*other), {0: Dim("rows", min=4, max=10**6)}
    traced = export(Calling(call), inputs(7), dynamic_shapes=(rows, rows, None), strict=False)
    torch.testing.assert_close(traced.module()(*other), expected)
    torch.testing.assert_close(call(*other), expected, rtol=0, atol=0)


def test_fake_tensors_leave_nothing_behind():
    keys = inputs(5)[1]
    with FakeTensorMode() as mode:
        hashing.fast_table_rows(mode.from_tensor(keys), (0,), (41,), (97,))
    words = hashing.hash_words(keys[:, 0], 41)
    assert hashing.fast_table_rows(keys, (0,), (41,), (97,))[0].tolist() == (words % 97).tolist()


@pytest.mark.parametrize("count", [0, 1, 64, 65])
@pytest.mark.parametrize("seed", [0, 2**32 - 1])
def test_few_keys_and_many_get_the_same_words(count, seed):
    keys = torch.randint(-(2**63), 2**63 - 1, (count,))
    for _ in range(2):
        words = hashing.fast_hash_words(keys, seed)
        assert torch.equal(words, hashing.hash_words(keys, seed))
        words.zero_()  # The caller's own.


def test_remembered_rows_are_the_hashed_ones_and_are_bounded(monkeypatch):
    monkeypatch.setattr(hashing, "MAX_REMEMBERED_KEYS", 20)
    words = torch.cat((inputs(40)[1], torch.zeros(1, 2, dtype=torch.int64)))
    for turn in range(200):
        keys = words[torch.randint(-5 if turn % 8 else -41, 0, (3,))]
        tables = (1, 0), (turn % 2, 9), (7, 2**40 if turn % 3 == 0 else 8)
        assert torch.equal(
            hashing.fast_table_rows(keys, *tables), hashing.table_rows(keys, *tables)
        )
        assert 0 < len(hashing._memo(9, tables[2][1])) < 23


@pytest.mark.parametrize("rows", [1, 255, 256, 700])
@pytest.mark.parametrize("window", [0, 2])
def test_affine_as_a_convolution(rows, window):
    arguments = torch.randn(rows, 64), torch.randn(70, 64 * (2 * window + 1)) / 8, torch.randn(70)
    found, expected = (each(*arguments, window) for each in (linear.fast_affine, linear.affine))
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("pieces", [1, 2, 3, 4])
@pytest.mark.parametrize("odd", [0, torch.nan, torch.inf])
@pytest.mark.parametrize("rows", [50, 2000])
def test_maxout_by_pooling(pieces, odd, rows):
    X = torch.randint(-2, 3, (rows, 4, pieces)).float()
    X[X == 0] = odd
    same = partial(torch.testing.assert_close, rtol=0, atol=0, equal_nan=True)
    same(maxout.fast_maxout(X), maxout.maxout(X))
    same(maxout.fast_maxout_values(X.flatten(1), pieces), maxout.maxout(X)[0])


@pytest.mark.parametrize("sizes", [[3], [0, 3, 0], [1, 0, 2, 4]])
def test_gaps_by_slices(sizes):
    X, lengths = torch.randn(sum(sizes), 2), torch.tensor(sizes)
    spaced = packing.fast_add_gaps(X, lengths.tolist(), 2)
    assert torch.equal(spaced, packing.add_gaps(X, lengths, 2, len(spaced)))
    assert torch.equal(packing.fast_drop_gaps(spaced, lengths.tolist(), 2), X)
    assert torch.equal(packing.drop_gaps(spaced, lengths, 2, len(X)), X)


def test_sums_of_table_rows():
    ids = torch.randint(11, (9, 4))
    torch.testing.assert_close(tables.fast_gather_add(TABLE, ids), tables.gather_add(TABLE, ids))


@pytest.mark.parametrize("values", [1, 5])
def test_distinct_keys(values):
    keys = torch.randint(values, (30,))
    first, group, _ = tables.distinct(keys)
    assert torch.equal(first[group], tables.first_with_same_key(keys))


def test_lstm_step_by_step():
    model = api.with_padded(api.LSTM(6, 6, bi=True, depth=2)).initialize()
    states, (X, _, lengths) = TABLE[:4].view(2, 2, 2, 3), inputs(9)
    model.layers[0].set_param("LSTM", LSTM_WEIGHTS.numpy())
    model.layers[0].set_param("HC0", states.flip(0).numpy())
    expected = model.ops.flatten(model.predict([x.numpy() for x in X.split(lengths.tolist())]))
    torch.testing.assert_close(lstm.lstm(LSTM_WEIGHTS, *states, X, lengths, 6).numpy(), expected)
