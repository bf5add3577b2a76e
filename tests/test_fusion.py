"""Fused prediction gives what the layers give one at a time, and hides nothing."""

from unittest import mock

import numpy
import pytest
import torch
from helpers import assert_same, ints, keys, rand
from hypothesis import given
from hypothesis import strategies as st
from layer_cases import randomize, window_encoder

from torchinc import api
from torchinc.kernels.tables import distinct_rows
from torchinc.layers import _fusion


def unfused():
    return mock.patch.dict("os.environ", TORCHINC_FUSION="0")


def fuses(layers, X):
    return _fusion.predict(layers, X)[0] == len(layers)


@given(
    st.sampled_from([4, 40]),
    st.integers(1, 3),
    st.integers(0, 2),
    st.sampled_from([(api.Maxout, {"nP": 2}), (api.Maxout, {}), (api.Mish, {}), (api.Relu, {})]),
    st.sampled_from([1, 2, 300, 2048, 2049, 4090, 4500]),
)
def test_window_blocks(width, depth, window, dense, rows):
    model, X = window_encoder(width, depth, window, dense[0], **dense[1]), rand(rows, width)
    assert fuses(model.layers[1:], X)
    with unfused():
        assert not fuses(model.layers[1:], X)
        expected = model.predict(X)
    assert_same(model.predict(X), expected, atol=1e-4)


@given(st.integers(1, 4), st.sampled_from([1, 20, 3000]), st.sampled_from([3, 5000]), st.booleans())
def test_hash_embeddings(columns, rows, vocabulary, with_window):
    tables = [api.HashEmbed(3 + i, 50 + i, column=columns - i) for i in range(columns + 1)]
    mix = api.chain(api.expand_window(int(with_window)), api.Maxout(6, normalize=True))
    model = api.chain(api.with_array(api.concatenate(*tables)), api.with_array(mix))
    X = api.Ragged(
        keys(vocabulary, columns + 1)[numpy.random.randint(vocabulary, size=rows)], ints(rows)
    )
    randomize(model.initialize(X))
    assert fuses(model.layers, X)
    with unfused():
        expected = model.predict(X)
    assert_same(model.predict(X), expected, atol=1e-4)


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


@pytest.mark.parametrize("method", ["gemm", "affine", "maxout", "seq2col"])
@pytest.mark.parametrize("patched", ["class", "instance"])
def test_replaced_ops_methods_are_called(method, patched):
    model, X, ops = window_encoder(), rand(5, 8), api.NumpyOps()
    expected, spy = model.predict(X), mock.Mock(wraps=getattr(ops, method))
    model._to_ops(ops)
    with mock.patch.object(ops if patched == "instance" else api.NumpyOps, method, spy):
        assert_same(model.predict(X), expected)
    assert spy.call_count == 2


def test_bad_input_gets_the_layers_own_error():
    with pytest.raises(ValueError, match="In layer 'maxout'"):
        window_encoder().predict(rand(5, 7))
