"""A function on tensors is a layer: alone, in a graph, and exported."""

import copy
import pickle

import numpy
import pytest
import srsly
import thinc.api
import torch
import torch.nn.functional as F
from backends import DEVICES
from exporting import ROUTES, assert_close, assert_route_agrees, longer, rows_of
from graphs import assert_same_as_layers, fuses, results
from helpers import assert_same, ints, keys, rand, run_code
from layer_cases import randomize

from torchinc import api
from torchinc._graph import refusals
from torchinc.export import ExportError, to_torch
from torchinc.inspection import summary
from torchinc.layers._batches import map_data
from torchinc.nn import as_module, torch_forward
from torchinc.testing import check_gradients


@torch_forward
def leaky(X, W, b, *, slope):
    return F.leaky_relu(X @ W.T + b, slope)


def Leaky(nO=3, nI=4, slope=0.1):
    params = {"W": rand(nO, nI), "b": rand(nO)}
    return api.Model("leaky", leaky, params=params, attrs={"slope": slope})


def layer(function, rowwise=False, attrs=(), **params):
    return api.Model(
        "own", torch_forward(function, rowwise=rowwise), params=params, attrs=dict(attrs)
    )


def sums_of(X):
    rows, lengths = X
    seq = X.sequence_ids
    return rows.new_zeros(lengths.shape[0], rows.shape[1]).index_add(0, seq, rows), seq


def centered(X):
    sums, seq = sums_of(X)
    return X.data - sums[seq] / X.lengths[seq, None], X.lengths


def seqs():
    return [rand(2, 4), rand(0, 4), rand(3, 4), rand(1, 4)]


def ragged():
    return api.Ragged(rand(6, 4), ints(2, 3, 1))


def gated_by_pooled(X):
    pooled, seqs = X
    return seqs.data * (pooled + sums_of(seqs)[0])[seqs.sequence_ids], seqs.lengths


def each_row():
    return api.with_array(api.Gelu(4, 4))


def scaled(X, gain):
    return X.tanh() * gain


# Layers with neighbours that have weights, and their input.
CASES = {
    "matrix": lambda: ([api.Gelu(4, 4), Leaky(), api.Linear(2, 3)], rand(5, 4)),
    "other rows": lambda: ([api.Gelu(4, 4), layer(lambda X: X - X.mean(0))], rand(5, 4)),
    "fewer rows": lambda: ([api.Gelu(4, 4), layer(lambda X: X[1:] * X[:-1]), Leaky()], rand(5, 4)),
    "in place": lambda: (
        [api.residual(api.chain(layer(lambda X: X.relu_()), api.Gelu(4, 4))), Leaky()],
        rand(5, 4),
    ),
    "ids": lambda: ([layer(lambda X, E: F.embedding(X, E), E=rand(7, 4)), Leaky()], ints(1, 6, 1)),
    "list": lambda: ([each_row(), layer(centered), each_row()], seqs()),
    "ragged": lambda: ([each_row(), layer(centered), api.reduce_max()], ragged()),
    "padded": lambda: ([each_row(), api.with_padded(layer(centered))], seqs()),
    "pooled": lambda: ([each_row(), layer(lambda X: sums_of(X)[0]), Leaky()], seqs()),
    "rowwise": lambda: ([each_row(), layer(scaled, True, gain=rand(4)), each_row()], seqs()),
    "map_list": lambda: ([each_row(), api.map_list(layer(scaled, True, gain=rand(4)))], seqs()),
    "3-d": lambda: (
        [api.with_reshape(api.Gelu(4, 4)), layer(lambda X: X.cumsum(1))],
        rand(2, 3, 4),
    ),
    "pair": lambda: (
        [api.tuplify(api.Gelu(4, 4), Leaky(4)), layer(lambda X: (X[0] * X[1], X[0] + 1))],
        rand(5, 4),
    ),
    "pooled and whole": lambda: (
        [api.tuplify(api.reduce_mean(), each_row()), layer(gated_by_pooled), each_row()],
        ragged(),
    ),
    "rowwise, from 3-d": lambda: (
        [api.with_reshape(api.Gelu(4, 4)), layer(lambda X: X.mean(1), True), Leaky()],
        rand(2, 3, 4),
    ),
    "no signature": lambda: ([api.Gelu(4, 4), layer(torch.tanh)], rand(5, 4)),
    "sparse gradient": lambda: (
        [layer(lambda X, E: F.embedding(X, E, sparse=True), E=rand(7, 4)), Leaky()],
        ints(1, 6, 1),
    ),
    "view": lambda: (
        [layer(lambda X: X.view(-1).view(-1, 4)), Leaky()],
        numpy.asfortranarray(rand(5, 4)),
    ),
    "scalar": lambda: ([api.Gelu(4, 4), layer(scaled, gain=numpy.array(2, "f"))], rand(5, 4)),
    "unused": lambda: (
        [api.Gelu(4, 4), layer(lambda X, W, b: X * 0 + b, W=rand(2), b=rand(4))],
        rand(5, 4),
    ),
}


def built(name):
    layers, X = CASES[name]()
    model = api.chain(*layers).initialize()
    if name != "scalar":
        randomize(model)
    return model, X


def test_it_computes_what_a_hand_written_layer_does():
    ours, theirs, X, dY = (
        Leaky(slope=0.0),
        thinc.api.Relu(3, 4).initialize(),
        rand(5, 4),
        rand(5, 3),
    )
    for name in "W", "b":
        theirs.set_param(name, ours.get_param(name).copy())
    found = []
    for model, optimizer in (ours, api.Adam(0.1)), (theirs, thinc.api.Adam(0.1)):
        Y, backprop = model.begin_update(X)
        dX = backprop(dY)
        model.finish_update(optimizer)
        found.append((Y, dX, model.predict(X)))
    assert_same(*found)


@pytest.mark.parametrize("name", CASES)
def test_in_a_graph(name):
    model, X = built(name)
    assert fuses(model, X) and fuses(model, X, is_train=True)
    for given in X, longer(X):
        assert_same_as_layers(model, given)


@pytest.mark.parametrize("name", [name for name in CASES if name != "scalar"])
def test_gradients(name):
    check_gradients(*built(name))


@pytest.mark.parametrize("name", ["matrix", "ids", "list", "pooled", "rowwise"])
@pytest.mark.parametrize("device", DEVICES)
def test_on_a_device(name, device):
    model, X = built(name)
    expected = results(model, X)
    model._to_ops(ops := api.TorchOps(device))
    X = map_data(ops.asarray, X, ops.asarray)
    assert fuses(model, X)
    assert_same(results(model, X), expected, atol=1e-4)
    assert_same_as_layers(model, X)


@pytest.mark.parametrize("name", CASES)
def test_exported(name):
    model, X = built(name)
    for module in to_torch(model, X), to_torch(model):
        assert_close(module(*module.inputs_for(longer(X))), rows_of(model.predict(longer(X))))


@pytest.mark.skipif(torch.__version__ < "2.13", reason="Tracing needs torch 2.13.")
@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
def test_each_route(route):
    if route == "onnx":
        pytest.importorskip("onnxscript")
    pooled = layer(lambda X: sums_of(X)[0])
    model = api.chain(
        layer(scaled, True, gain=rand(4)), layer(centered), each_row(), pooled, Leaky()
    )
    X = [rand(2, 4), rand(3, 4), rand(4, 4)]
    assert_route_agrees(route, model.initialize(), X, to_torch(model, X))


SUMS = {
    "index_add": lambda sums, seq, X: torch.index_add(sums, 0, seq.int(), X, alpha=2),
    "index_add_": lambda sums, seq, X: sums.T.index_add_(-1, index=seq, source=X.T).T,
    "index_put": lambda sums, seq, X: sums.index_put((seq,), X, accumulate=True),
    "index_put_": lambda sums, seq, X: sums.index_put_((seq - 1, seq % 2), X[:, 0], True),
}


@pytest.mark.skipif(torch.__version__ < "2.13", reason="Tracing needs torch 2.13.")
@pytest.mark.slow
def test_sums_over_repeated_indices_as_onnx():
    pytest.importorskip("onnxscript")

    def all_sums(X):
        shape = X.lengths.shape[0], X.data.shape[1]
        sums = [add(X.data.new_zeros(shape), X.sequence_ids, X.data) for add in SUMS.values()]
        return torch.cat(sums, 1)

    model, X = layer(all_sums), [rand(2, 4), rand(3, 4), rand(4, 4)]
    assert_route_agrees("onnx", model, X, to_torch(model, X))


def test_sequences_keep_their_form():
    model, ops, Xs = layer(centered), api.NumpyOps(), seqs()
    expected = [X - X.sum(0) / max(len(X), 1) for X in Xs]
    for form in list, ops.list2padded, api.list2ragged().predict:
        Y, backprop = model.begin_update(form(Xs))
        assert_same((Y, backprop(form(Xs))), (form(expected), form(expected)))


def test_new_lengths():
    doubled = layer(lambda X: api.Ragged(X.data.repeat_interleave(2, 0), X.lengths * 2))
    model, X = api.chain(doubled, api.reduce_sum()), ragged()
    Y, backprop = model.begin_update(X)
    assert_same(Y, 2 * api.reduce_sum().predict(X))
    assert_same(backprop(numpy.ones_like(Y)).data, numpy.full_like(X.data, 2))
    module = to_torch(model, X)
    assert_close(module(*module.inputs_for(X)), torch.from_numpy(Y))


def test_only_a_rowwise_function_gets_parts_of_a_batch():
    for rowwise in False, True:
        sizes = []
        own = layer(lambda X, *, seen=sizes: seen.append(len(X)) or X.tanh(), rowwise)
        model = api.chain(api.HashEmbed(4, 50), own, api.Gelu(4, 4)).initialize()
        X = keys(9)[numpy.random.randint(9, size=5000)]
        assert fuses(model, X)
        model.predict(X)
        assert sizes[-1] == (9 if rowwise else 5000)


@pytest.mark.parametrize("rowwise", [False, True])
def test_random_draws_are_those_of_the_layer_alone(rowwise):
    own = layer(lambda X, *, is_train: F.dropout(X, 0.5, is_train), rowwise)
    model = api.chain(api.HashEmbed(4, 50), own, api.Gelu(4, 4)).initialize()
    X = keys(9)[numpy.random.randint(9, size=300)]
    assert_same_as_layers(model, X)  # The first of its calls also builds the graph.
    assert fuses(model, X, is_train=True) and own.begin_update(rand(50, 4))[0].all() is numpy.False_


def test_a_random_predictions_callback_has_its_draws():
    model = api.chain(api.Linear(4, 4), layer(lambda X: F.dropout(X, 0.5))).initialize()
    Y, backprop = model(X := rand(50, 4), is_train=False)
    backprop(numpy.ones_like(Y))
    assert_same(model.layers[0].get_grad("W"), (2 * (Y != 0)).astype("f").T @ X, atol=1e-4)


def fails_on_samples(X):
    assert len(X) == 9
    return X


@pytest.mark.parametrize(
    "own, reason",
    [
        (lambda: layer(lambda X: X @ X.T), "width or lengths may vary"),
        (lambda: layer(lambda X: X.double()), "output's type"),
        (lambda: layer(fails_on_samples), "fails on a sample of its input, with AssertionError"),
        (lambda: layer(lambda X, *, by: X * by, attrs={"by": rand(4)}), "make it a number"),
    ],
)
def test_what_runs_alone_says_why(own, reason):
    model, X = api.chain(api.Gelu(4, 4), api.Gelu(4, 4), own()).initialize(), rand(9, 4)
    assert_same_as_layers(model, X)
    assert reason in refusals(model)[model.layers[2]] and reason in str(summary(model))


def test_a_shape_that_the_samples_hid():
    own = layer(lambda X: X[:, :2] if len(X) > 20 else X[X[:, 0] > 0])
    model = api.chain(api.Linear(4, 4), own, api.Logistic()).initialize()
    for rows in 12, 30:
        X = rand(rows, 4)
        assert fuses(model, X)
        assert_same_as_layers(model, X)


def test_an_output_with_no_rows():
    own = layer(lambda X: X[X[:, 0] > 1e9])
    assert_same_as_layers(api.chain(Leaky(4), own, api.Maxout(2, 4)).initialize(), rand(3, 4))


def test_an_output_with_no_axes():
    Y, backprop = layer(lambda X: X.sum()).begin_update(X := rand(2, 4))
    assert_same(backprop(2 * Y), numpy.full_like(X, 2 * X.sum()))


def test_an_array_as_an_attribute():
    by, X = rand(4, 3, dtype="float64"), rand(5, 4)
    own = layer(lambda X, *, by: X @ by, attrs={"by": by})
    assert_same(own.predict(X), X @ by.astype("f"))
    own.attrs["by"] = by.astype("f")
    check_gradients(own, X)
    with torch.inference_mode():
        assert_same(own.predict(X), X @ by.astype("f"))


def test_each_input_has_a_gradient_of_its_own():
    own, X = layer(lambda X: X[0] + X[1]), (rand(2, 4), rand(2, 4))
    for model in own, api.chain(own, api.Logistic()):
        assert not numpy.shares_memory(*model.begin_update(X)[1](rand(2, 4)))


def test_any_attribute_and_any_last_shape_exports():
    own = layer(lambda X, *, by, then: then(X * by) @ X.T, attrs={"by": rand(4), "then": torch.sin})
    model, X = api.chain(api.Gelu(4, 4), own).initialize(), rand(6, 4)
    assert_close(to_torch(model)(torch.from_numpy(X)), rows_of(model.predict(X)))


def test_edits_are_seen():
    own = layer(lambda X, W, b=None, *, by=1: F.linear(X, W, b) * by, W=rand(3, 4))
    model, X = api.chain(api.Linear(4, 4), own).initialize(), rand(5, 4)
    Y = model.predict(X)
    own.attrs["by"] = 2
    assert_same(model.predict(X), 2 * Y)
    own.set_param("b", numpy.ones(3, "f"))
    assert_same(model.predict(X), 2 * Y + 2)


@pytest.mark.parametrize("fusion", [api.noop, api.Logistic])
def test_callers_and_the_function_share_no_memory(fusion):
    own = layer(lambda X, W: (X.zero_(), W), W=rand(2, 4))
    model, X = api.chain(fusion(), own), rand(2, 4)
    before = copy.deepcopy((X, own.get_param("W")))
    for is_train in False, True:
        model(X, is_train)[0][1][:] = 0
    assert_same((X, own.get_param("W")), before, atol=0)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
@pytest.mark.parametrize("is_train", [True, False])
def test_a_callback_works_twice_in_any_of_torchs_modes(mode, is_train):
    model, X = built("matrix")
    expected = model.begin_update(X)[1](dY := rand(5, 2))
    for each in model, api.chain(*(api.with_debug(each.copy()) for each in model.layers)):
        with mode():
            backprop = each(X, is_train)[1]
            assert_same([backprop(dY), backprop(dY)], [expected] * 2)


def test_within_as_module():
    model, X = built("matrix")
    inputs = torch.from_numpy(X).requires_grad_()
    as_module(model)(inputs).sum().backward()
    assert_same(inputs.grad.numpy(), model.begin_update(X)[1](numpy.ones((5, 2), "f")))


def test_empty_batches_and_other_types():
    own = layer(scaled, True, gain=rand(4))
    assert own.predict([rand(0, 4)])[0].shape == (0, 4)
    own = api.Model("own", own._func, dims={"nI": 4}, params={"gain": rand(4)})
    Y, backprop = own.begin_update([])
    assert Y == backprop([]) == []
    assert Leaky().predict(rand(2, 4, dtype="float64")).dtype == "float64"
    assert layer(lambda X: X.argmax(1)).predict(rand(2, 4)).dtype == "int64"


def test_it_saves_copies_and_pickles():
    model, X = api.chain(Leaky(), layer(scaled, True, gain=rand(3))), rand(5, 4)
    twins = [model.copy(), copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    twins += [
        pickle.loads(pickle.dumps(twins[-1], 2)),
        srsly.pickle_loads(srsly.pickle_dumps(model)),
    ]
    fresh = api.chain(Leaky(slope=0.5), layer(scaled, gain=rand(3)))
    for twin in *twins, fresh.from_bytes(model.to_bytes()):
        assert fuses(twin, X)
        assert_same(twin.predict(X), model.predict(X))
    stock = thinc.api.Model("leaky", None, params={"W": None, "b": None}, attrs={"slope": 0})
    assert_same(stock.from_bytes(Leaky(slope=0.3).to_bytes()).attrs["slope"], 0.3)
    local = layer(lambda X: X + 1)
    assert_same(srsly.pickle_loads(srsly.pickle_dumps(local)).predict(X), X + 1)
    module = pickle.loads(pickle.dumps(to_torch(model)))
    assert_close(module(torch.from_numpy(X)), rows_of(model.predict(X)))


def test_a_promise_that_is_added_later_is_pickled():
    for given in leaky, leaky.function:
        forward = pickle.loads(pickle.dumps(torch_forward(given, rowwise=True)))
        model = Leaky()
        model.replace_callbacks(forward)
        Xs = [rand(2, 4), rand(1, 4)]
        assert_same(model.predict(Xs), list(map(model.predict, Xs)))


def test_one_from_a_script_pickles_by_name_or_with_its_code(tmp_path):
    saved = str(tmp_path / "layer")
    code = f"""
        import pickle, srsly
        from torchinc.api import Model
        from torchinc.nn import torch_forward
        @torch_forward
        def double(X):
            return 2 * X
        for protocol in 2, 5, 2, 5:
            twin = pickle.loads(pickle.dumps(Model("double", double), protocol))
            assert twin._func.function is double.function
        open({saved!r}, "wb").write(srsly.pickle_dumps(twin))
    """
    run_code(code)
    X = rand(2, 2)
    assert_same(pickle.loads((tmp_path / "layer").read_bytes()).predict(X), 2 * X)


def test_data_validation_passes_it():
    with api.data_validation(True):
        assert api.chain(Leaky(), api.Linear(2)).initialize(rand(2, 4)).get_dim("nO") == 2


def test_a_missing_name_lists_those_that_there_are():
    X, listed = rand(2, 4), r"Its parameters are \['W'\], .* are \['rate'\]"
    for function, missing in (
        (lambda X, V: X, "parameter 'V'"),
        (lambda X, *, k: X, "attribute 'k'"),
    ):
        model = api.chain(api.Gelu(4, 4), layer(function, attrs={"rate": 1}, W=X)).initialize()
        with pytest.raises(KeyError, match=f"no {missing}.*{listed}"):
            model.predict(X)
        with pytest.raises(ExportError, match=f"no {missing}.*{listed}"):
            to_torch(model)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: torch_forward(lambda *Xs: Xs), TypeError, "name each of its arguments"),
        (lambda: torch_forward(lambda: 0), TypeError, "first argument"),
        (lambda: torch_forward(True), TypeError, "takes a function, got bool"),
        (lambda: Leaky().predict(["text"]), TypeError, "This list is none"),
        (lambda: Leaky().predict(seqs()), TypeError, "RowsWithLengths"),
        (lambda: layer(lambda X, W: X, W=None).predict(rand(1, 1)), KeyError, "Initialize"),
        (lambda: layer(lambda X: None).predict(rand(1, 1)), TypeError, "gave NoneType"),
        (lambda: layer(lambda X: X[1:], True).predict(rand(2, 1)), ValueError, "declared rowwise"),
        (lambda: layer(lambda X: (X.data[1:], X.lengths)).predict(seqs()), ValueError, "sum up"),
        (lambda: Leaky().begin_update(rand(2, 4))[1](rand(3, 3)), ValueError, r"shape \(2, 3\)"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
