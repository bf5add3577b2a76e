"""`check_gradients` catches a layer that never learns."""

import pytest
import torch
from helpers import ints, rand

from torchinc import api
from torchinc.testing import check_gradients


def scaler(record):
    """X times a parameter, whose gradient goes to the model's method of this name, if any."""

    def forward(model, X, is_train):
        scale = model.get_param("scale")

        def backprop(dY):
            if record:
                getattr(model, record)("scale", (dY * X).sum(0))
            return dY * scale

        return X * scale, backprop

    return api.Model("scaler", forward, params={"scale": rand(3)})


@pytest.mark.parametrize(("record", "cause"), [(None, "never learns"), ("set_grad", "inc_grad")])
@pytest.mark.parametrize("trained_before", [False, True])
def test_a_gradient_that_is_missing_or_overwritten(record, cause, trained_before):
    check_gradients(scaler("inc_grad"), rand(4, 3))
    layer = scaler(record)
    if trained_before:
        layer.set_grad("scale", rand(3))
    with pytest.raises(AssertionError, match=f"(?s)'scale' of 'scaler'.*{cause}"):
        check_gradients(api.chain(api.Linear(3, 3).initialize(), layer), rand(4, 3))


def test_a_large_table_that_never_learns():
    def forward(model, ids, is_train):
        return model.get_param("E")[ids], lambda dY: []

    with pytest.raises(AssertionError, match="never learns"):
        check_gradients(api.Model("table", forward, params={"E": rand(5000, 2)}), ints(77))


def test_a_child_whose_callback_is_never_called():
    def forward(model, X, is_train):
        return model.layers[0](X, is_train)[0], lambda dY: []

    children = api.Embed(2, 3).initialize(), api.PyTorchWrapper(torch.nn.Embedding(3, 2))
    for child in children:
        model = api.Model("parent", forward, layers=[child])
        with pytest.raises(AssertionError, match="never learns"):
            check_gradients(model, ints(1, dtype="int64"))


def test_frozen_and_unused_parameters():
    first, second = scaler(None), scaler(None)
    model = api.chain(first, second, api.noop(api.Linear(2, 2).initialize()))
    for frozen in "scale", ["scale"], [first, (second, "scale")], model:
        check_gradients(model, rand(4, 3), frozen=frozen)
    with pytest.raises(AssertionError, match="never learns"):
        check_gradients(model, rand(4, 3), frozen=[first])
    with pytest.raises(ValueError, match="parameter 'sacle'"):
        check_gradients(model, rand(4, 3), frozen=["sacle"])


def forgetful():
    return api.Model("forgetful", lambda model, X, is_train: (X + 1, lambda dY: None))


@pytest.mark.parametrize(
    "build",
    [
        forgetful,
        lambda: api.chain(forgetful(), api.Gelu(3, 3)),
        lambda: api.chain(api.Gelu(3, 3), forgetful(), api.Softmax(3, 3)),
        lambda: api.residual(forgetful()),
    ],
    ids=["alone", "first", "within", "beside"],
)
def test_the_layer_that_returns_none_is_named(build):
    with pytest.raises(AssertionError, match="callback of 'forgetful' returned None"):
        check_gradients(build().initialize(), rand(4, 3))


def test_none_will_do_where_no_gradient_is_needed():
    table = rand(5, 3)
    constants = api.Model("constants", lambda model, ids, is_train: (table[ids], lambda dY: None))
    check_gradients(api.chain(constants, forgetful(), api.Gelu(3, 3)).initialize(), ints(4, 0, 2))


def test_softmax_is_blamed_only_where_there_is_one():
    with pytest.raises(AssertionError, match=r"finite differences.*Softmax.*to the loss"):
        check_gradients(api.chain(api.Gelu(3, 3), api.Softmax(2, 3)).initialize(), rand(4, 3))
    wrong = api.Model("softmax", lambda model, X, is_train: (3 * X, lambda dY: dY))
    with pytest.raises(AssertionError, match=r"finite differences give [-.\d]+\.$"):
        check_gradients(wrong, rand(4, 3))
