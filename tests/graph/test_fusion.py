"""A fused block gives what the layers give one at a time, and hides nothing."""

from functools import partial
from unittest import mock

import numpy
import pytest
import torch
from graphs import assert_same_as_layers, both_passes, fuses, unfused
from helpers import assert_same, ints, keys, rand
from hypothesis import given
from hypothesis import strategies as st
from layer_cases import randomize, window_encoder

from torchinc import api
from torchinc.kernels.tables import distinct_rows


def assert_fusion_changes_nothing(model, X):
    assert fuses(model, X) and fuses(model, X, is_train=True)
    assert_same_as_layers(model, X)


DENSE = st.sampled_from(
    [api.Mish, api.Relu, *(partial(api.Maxout, nP=pieces) for pieces in (1, 2, 3, 5))]
)


@st.composite
def architectures(draw, width, nesting=2):
    """Layers from rows of this width to rows of this width."""
    layers = []
    for _ in range(draw(st.integers(1, 2))):
        if nesting and draw(st.booleans()):
            wrap = draw(st.sampled_from([api.residual, api.with_array]))
            layers.append(wrap(draw(architectures(width, nesting - 1))))
        else:
            window, dropout = draw(st.integers(0, 2)), draw(st.sampled_from([None, 0.0, 0.3]))
            dense = draw(DENSE)(width, width * (2 * window + 1), dropout=dropout)
            layers += [api.expand_window(window), dense, api.LayerNorm(width)]
    return layers[0] if len(layers) == 1 else api.chain(*layers)


@given(st.data(), st.sampled_from([7, 40]), st.sampled_from([1, 2, 300, 2048, 2049, 4500]))
def test_generated_encoders(data, width, rows):
    model = api.chain(api.noop(), data.draw(architectures(width))).initialize()
    assert_fusion_changes_nothing(model, rand(rows, width))


@given(
    st.integers(1, 4),
    st.sampled_from([1, 20, 3000]),
    st.sampled_from([3, 5000]),
    st.integers(0, 1),
    st.sampled_from([0.0, 0.2]),
)
def test_hash_embeddings(columns, rows, vocabulary, window, dropout):
    tables = [
        api.HashEmbed(3 + i, 50 + i, column=columns - i, dropout=dropout)
        for i in range(columns + 1)
    ]
    mix = api.chain(api.expand_window(window), api.Maxout(6, normalize=True, dropout=dropout))
    model = api.chain(api.with_array(api.concatenate(*tables)), api.with_array(mix))
    X = api.Ragged(
        keys(vocabulary, columns + 1)[numpy.random.randint(vocabulary, size=rows)], ints(rows)
    )
    randomize(model.initialize(X))
    assert_fusion_changes_nothing(model, X)


@pytest.mark.parametrize("pad, window", [(0, 1), (1, 2), (4, 1)])
@pytest.mark.parametrize("vocabulary", [7, 9000])
def test_repeated_words_going_into_windows(pad, window, vocabulary):
    tables = api.concatenate(*(api.HashEmbed(4, 50, column=i) for i in range(2)))
    encoder = api.with_array(window_encoder(window=window), pad=pad)
    model, words = api.chain(api.with_array(tables.initialize()), encoder), keys(vocabulary, 2)
    Xs = [words[numpy.random.randint(vocabulary, size=rows)] for rows in (2500, 0, 1, 1800, 0)]
    assert_fusion_changes_nothing(model, Xs)


def test_input_and_output_may_be_reused_before_the_backprop():
    model, X = api.set_dropout_rate(window_encoder(), 0), rand(9, 8)
    Y, backprop = model.begin_update(X)
    expected = backprop(numpy.ones_like(Y))
    X[:] = Y[:] = 0
    assert_same(backprop(numpy.ones_like(Y)), expected, atol=0)
    with pytest.raises(ValueError, match=r"'dY' should have shape \(9, 8\)"):
        backprop(rand(1, 8))


def test_rows_with_one_fingerprint_are_not_merged():
    # Odd multipliers leave a top bit where it is, and two top bits add up to nothing.
    assert distinct_rows(torch.tensor([[0, 0], [-(2**63), -(2**63)]])) is None


def test_callback_of_a_fused_prediction_still_works():
    fused, X, dY = window_encoder(), rand(9, 8), rand(9, 8)
    plain = fused.copy()
    with unfused():
        expected = plain(X, is_train=False)[1](dY)
    assert_same(fused(X, is_train=False)[1](dY), expected, atol=1e-4)
    assert_same(*(list(model.get_gradients().values()) for model in (fused, plain)), atol=1e-4)


def test_edits_to_weights_are_seen_and_outputs_are_fresh():
    model, X = window_encoder(), rand(5, 8)
    first = model.predict(X)
    kept = first.copy()
    next(node for node in model.walk() if node.name == "maxout").get_param("W")[:] *= -1
    with unfused():
        expected = model.predict(X)
    assert_same(model.predict(X), expected)
    assert_same(first, kept, atol=0)


def test_wrapped_callbacks_are_called():
    model, calls = window_encoder(), []
    for node in model.walk():
        if node.name == "layernorm":
            api.with_debug(node, on_forward=lambda *args: calls.append(args))
    model.predict(rand(5, 8))
    assert len(calls) == 2


@pytest.mark.parametrize(
    "method", ["gemm", "affine", "maxout", "seq2col", "backprop_maxout", "backprop_seq2col"]
)
@pytest.mark.parametrize("patched", ["class", "instance"])
def test_replaced_ops_methods_are_called(method, patched):
    model, X, ops = window_encoder(), rand(5, 8), api.NumpyOps()
    expected, spy = both_passes(model.copy(), X), mock.Mock(wraps=getattr(ops, method))
    model._to_ops(ops)
    with mock.patch.object(ops if patched == "instance" else api.NumpyOps, method, spy):
        assert_same(both_passes(model, X), expected, atol=1e-4)
    assert spy.call_count == (6 if method == "gemm" else 2)


def test_one_nodes_own_ops_are_called():
    model, ops = window_encoder(), api.NumpyOps()
    ops.maxout = mock.Mock(wraps=ops.maxout)
    next(node for node in model.walk() if node.name == "maxout").ops = ops
    model.predict(rand(5, 8))
    assert ops.maxout.call_count == 1


def test_bad_input_gets_the_layers_own_error():
    with pytest.raises(ValueError, match="In layer 'maxout'"):
        window_encoder().predict(rand(5, 7))


@given(st.data(), st.integers(0, 6), st.lists(st.integers(0, 9), min_size=1, max_size=3))
def test_short_sequences_with_any_padding(data, pad, lengths):
    encoder = api.with_array(data.draw(architectures(5)), pad=pad)
    after = data.draw(st.sampled_from([api.noop, api.list2array]))
    model = api.chain(api.with_array(api.Gelu(5, 5)), encoder, after()).initialize()
    randomize(model)
    assert_fusion_changes_nothing(model, [rand(length, 5) for length in [*lengths, 1]])


@pytest.mark.parametrize("pad, rows", [(1, [5, 5]), (2, [5, 3]), (3, [7, 5])])
def test_windows_skip_the_padding_that_nobody_reads(pad, rows):
    layers = [api.chain(api.expand_window(1), api.Linear(2, 6)) for _ in rows]
    model = api.chain(api.with_array(api.chain(*layers), pad=pad), api.noop()).initialize()
    with torch.profiler.profile(record_shapes=True) as profile:
        model.predict([rand(3, 2)])
    products = [each for each in profile.events() if each.name == "aten::linear"]
    assert [each.input_shapes[0][0] for each in products] == rows
