"""JaxOps beside NumpyOps, with and without JAX's x64 mode."""

import copy
import inspect
import pickle

import jax
import jax.numpy as jnp
import numpy
import pytest
import thinc.api
import torch
from helpers import ROOT, arrays_in, assert_same, ints, keys, rand
from layer_cases import CASES, build, randomize, window_encoder
from ops_cases import METHODS, arguments, is_method

from torchinc import api
from torchinc._graph.blocks import leading_block
from torchinc.backends.numpy_ops import add_gradient_noise, cpu_clip_gradient
from torchinc.checkpoint import load_checkpoint, save_checkpoint
from torchinc.layers.resizable import resize_linear_weighted, resize_model
from torchinc.layers.with_cpu import moved_to
from torchinc.nn import as_module
from torchinc.types import SizedGenerator
from torchinc.util import copy_array

OPS, HOST = api.JaxOps(), api.NumpyOps()
HASHING = "ngrams", "hash", "SparseLinear", "SparseLinear_v2", "strings2arrays"
WITH_INPLACE = [n for n in METHODS if "inplace" in inspect.signature(getattr(HOST, n)).parameters]


@pytest.fixture(params=[False, True], ids=["x32", "x64"])
def x64(request):
    with jax.enable_x64(request.param):
        yield request.param


def fetched(batch):
    """Copies on the host, of what have to be JAX arrays."""
    if isinstance(batch, list | tuple):
        return type(batch)(map(fetched, batch))
    if isinstance(batch, api.Ragged):
        return api.Ragged(fetched(batch.dataXd), fetched(batch.lengths))
    if isinstance(batch, api.Padded):
        return api.Padded(*map(fetched, vars(batch).values()))
    if isinstance(batch, str | int | float | None):
        return batch
    assert isinstance(batch, jax.Array)
    return numpy.array(batch)


def assert_like_numpys(actual, expected, atol=1e-5):
    assert_same(fetched(actual), fetched(moved_to(OPS, expected)), atol)


def call(ops, name, *args, **kwargs):
    result = getattr(ops, name)(*args, **kwargs)
    return list(result) if isinstance(result, SizedGenerator) else result


def check_method(name, args, **options):
    given, before = moved_to(OPS, args), copy.deepcopy(args)
    actual, expected = call(OPS, name, *given, **options), call(HOST, name, *args, **options)
    if name == "to_numpy":
        assert_same(actual, expected)
    else:
        assert_like_numpys(actual, args[0] if name == "update_averages" else expected)
    assert_like_numpys(given, before, atol=0)


@pytest.mark.parametrize("name", [n for n in dir(api.Ops) if is_method(n) and n != "cblas"])
@pytest.mark.parametrize("device", ["jax"])
def test_each_method_on_each_backend(device, name):
    """JaxOps' column in compat_matrix.md comes from this."""
    for x64 in [True] if name in HASHING else [False, True]:
        with jax.enable_x64(x64):
            if name == "get_dropout_mask":
                assert set(fetched(OPS.get_dropout_mask((50, 4), 0.5)).flat) == {0, 2}
            elif name.startswith("alloc"):
                check_method(name, (2, 3, 4, 5)[: int(name[5])] if name[5:6].isdigit() else [(2,)])
            else:
                check_method(name, arguments(ints(2, 3, 1), 4)[name])


@pytest.mark.parametrize("name", WITH_INPLACE)
def test_in_place_gives_a_new_array(name):
    check_method(name, arguments(ints(2, 3, 1), 4)[name], inplace=True)


@pytest.mark.filterwarnings("ignore:'out' is")
def test_unusual_targets():
    check_method("gemm", (rand(2, 3), rand(3, 2), rand(3, 4)))
    check_method("affine", (rand(2, 3), rand(4, 3), rand(1)))
    check_method("scatter_add", (rand(3, 2), (ints(0, 0), ints(1, 1)), rand(2)))
    check_method("scatter_add", (rand(3, 2), numpy.array([True, False, True]), rand(2, 2)))


@pytest.mark.parametrize(
    "write",
    [
        lambda X: copy_array(X, rand(3)),
        lambda X: cpu_clip_gradient(X, 0.1),
        lambda X: add_gradient_noise(X, 1, 1),
    ],
)
def test_functions_that_return_nothing_refuse(write):
    with pytest.raises(TypeError, match="immutable"):
        write(jnp.ones(3))


def test_an_array_doesnt_follow_its_source():
    for source in torch.ones(64, 2), torch.ones(64, 2).numpy():
        made = OPS.asarray(source), OPS.unflatten(source, [64])[0]
        source += 1
        assert all((fetched(array) == 1).all() for array in made)


def test_pending_work_is_waited_for():
    X = jnp.ones((600, 600))
    assert (fetched(OPS.relu(X @ X @ X)) == 600**2).all()


def both_passes(model, X, ops):
    Y, backprop = model.begin_update(X)
    given = fetched((X, Y)) if ops is OPS else None
    results = [model.predict(X), Y]
    if all(array.dtype.kind == "f" for array in arrays_in(Y)):
        results += backprop(Y), model.begin_update(X)[1](Y)  # The second adds to the gradients.
        results += [gradient.copy() for _, gradient in model.get_gradients().values()]
        model.finish_update(api.SGD(0.01))
        results += [model.predict(X), *model.get_gradients().values()]
    if given:
        assert_same(fetched((X, Y)), given, atol=0)
    return results


@pytest.mark.parametrize("fusion", "10", ids=["fused", "unfused"])
@pytest.mark.parametrize("name", CASES)
def test_layer(name, fusion, x64, monkeypatch):
    monkeypatch.setenv("TORCHINC_FUSION", fusion)
    reference, X = build(api, name)
    if name in HASHING and not x64:
        with api.use_ops("jax"), pytest.raises(OverflowError, match="JAX_ENABLE_X64"):
            build(api, name)[0].predict(moved_to(OPS, X))
        return
    with api.use_ops("jax"):
        model, _ = build(api, name)
        if name == "with_cpu":
            model.ops = OPS
        assert model.to_bytes() == reference.to_bytes()
        randomize(reference)
        model.from_bytes(reference.to_bytes())
        actual = both_passes(model, moved_to(OPS, X), OPS)
    expected = both_passes(reference, X, HOST)
    if name == "with_cpu":  # Its child's weights stay numpy's.
        actual = [*actual[:4], *moved_to(OPS, actual[4:])]
    assert_like_numpys(actual, expected)


def make_tagger():
    api.fix_random_seed(0)
    return api.chain(
        api.with_array(api.Embed(8, 20, column=0, dropout=0.1)),
        api.with_padded(api.LSTM(12, 8, bi=True)),
        api.with_array(api.Softmax(3, 12)),
    ).initialize()


def train(model, optimizer, steps):
    chance, losses = numpy.random.default_rng(0), []
    for _ in range(steps):
        X = [chance.integers(0, 20, (size, 1), "int32") for size in chance.integers(1, 7, 8)]
        X, truths = moved_to(model.ops, (X, [x[:, 0] % 3 for x in X]))
        Y, backprop = model.begin_update(X)
        dY, loss = api.SequenceCategoricalCrossentropy()(Y, truths)
        backprop(dY)
        model.finish_update(optimizer)
        losses.append(float(loss))
    return losses


@pytest.mark.parametrize("fusion", "10", ids=["fused", "unfused"])
def test_a_tagger_trains_as_on_numpy_and_saves_the_same(fusion, x64, monkeypatch):
    monkeypatch.setenv("TORCHINC_FUSION", fusion)
    reference = make_tagger()
    expected = train(reference, api.Adam(0.05), 30)
    with api.use_ops("jax"):
        model, optimizer = make_tagger(), api.Adam(0.05)
    held = [node.get_param(name) for node in model.walk() for name in node.param_names]
    before = fetched(held)
    losses = train(model, optimizer, 30)
    assert losses == pytest.approx(expected, rel=1e-4) and losses[-1] < losses[0] / 10
    assert_same(fetched(held), before, atol=0)
    X = [ints(3, 4, 5).reshape(-1, 1)]
    assert_like_numpys(model.predict(moved_to(OPS, X)), reference.predict(X))
    assert make_tagger().from_bytes(model.to_bytes()).to_bytes() == model.to_bytes()
    theirs = thinc.api.chain(
        thinc.api.with_array(thinc.api.Embed(8, 20, column=0)),
        thinc.api.with_padded(thinc.api.LSTM(12, 8, bi=True)),
        thinc.api.with_array(thinc.api.Softmax(3, 12)),
    )
    assert_same(theirs.from_bytes(model.to_bytes()).predict(X), reference.predict(X), atol=1e-4)


def test_checkpoints_copies_and_averages(tmp_path):
    with api.use_ops("jax"):
        (model, optimizer), resumed = ((make_tagger(), api.Adam(0.05)) for _ in range(2))
    train(model, optimizer, 2)
    save_checkpoint(tmp_path / "run", model, optimizer)
    expected = train(model, optimizer, 3)
    load_checkpoint(tmp_path / "run", *resumed)
    assert train(*resumed, 3) == expected
    X = [OPS.asarray([[1], [2]])]
    Y = fetched(model.predict(X))
    for twin in model.copy(), pickle.loads(pickle.dumps(model)):
        assert_same(fetched(twin.predict(X)), Y, atol=0)
    with model.use_params(optimizer.averages):
        assert (fetched(model.predict(X))[0] != Y[0]).any()
    model.to_cpu()
    assert_same(model.predict(fetched(X)), Y)


def test_a_model_and_optimizer_that_a_release_pickled_train_on():
    """The file has a tagger and its Adam after two steps, and the losses of the next three."""
    stored, expected = pickle.loads((ROOT / "tests/data/10.0.0.2.jax.pickle").read_bytes())
    model, optimizer = pickle.loads(stored)
    api.fix_random_seed(0)
    assert model.ops.name == "jax"
    assert train(model, optimizer, 3) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("loss", "truths"),
    [
        (api.CategoricalCrossentropy(missing_value=0), ints(0, 2, 1)),
        (api.CategoricalCrossentropy(missing_value=0), numpy.eye(3, dtype="float32")),
        (api.CategoricalCrossentropy(names="abc", neg_prefix="!"), ["a", "!b", "c"]),
        (api.L2Distance(), rand(3, 3)),
        (api.CosineDistance(), rand(3, 3)),
    ],
)
def test_losses(loss, truths, x64):
    guesses = HOST.softmax(rand(3, 3))
    (gradient, total), expected = loss(*moved_to(OPS, (guesses, truths))), loss(guesses, truths)
    assert_like_numpys(gradient, expected[0])
    assert float(total) == pytest.approx(expected[1], rel=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: OPS.asarray([2**31]),
        lambda: OPS.asarray([-(2**31) - 1]),
        lambda: OPS.asarray([2**32], dtype="uint64"),
        lambda: OPS.asarray(torch.tensor([2**40])),
        lambda: OPS.flatten([keys(2), keys(3)]),
        lambda: OPS.ngrams(2, jnp.arange(4)),
        lambda: api.concatenate(api.noop(), api.noop()).predict(keys(2, 2)),
    ],
)
def test_wide_integers_are_never_cut(make):
    with api.use_ops("jax"), pytest.raises(OverflowError, match="JAX_ENABLE_X64"):
        make()


def test_integers_that_fit_and_hashes_of_numpys_keys_need_no_x64():
    assert fetched(OPS.asarray([2**32 - 1], dtype="uint64")).tolist() == [2**32 - 1]
    assert fetched(OPS.asarray([-(2**31)])).tolist() == [-(2**31)]
    ids = keys(5)
    assert_same(fetched(OPS.hash(ids, 1)), HOST.hash(ids, 1))


def test_an_index_out_of_range_is_an_error():
    with api.use_ops("jax"), pytest.raises(IndexError):
        api.array_getitem((slice(None), 3)).predict(jnp.ones((2, 3)))


def test_resizing_keeps_the_old_outputs():
    with api.use_ops("jax"):
        model = api.resizable(api.Linear(2, 3), resize_linear_weighted).initialize()
    X = OPS.asarray(rand(4, 3))
    before = fetched(model.predict(X))
    assert_same(fetched(resize_model(model, 4).predict(X)), numpy.pad(before, ((0, 0), (0, 2))))


def test_layers_over_lists_are_fused():
    with api.use_ops("jax"):
        model = api.chain(api.with_array(window_encoder()), api.list2ragged(), api.reduce_sum())
    assert leading_block(model, 0, [jnp.ones((3, 8))], False)[0] == 3


def test_what_it_cant_do_is_refused():
    with api.use_ops("jax"), pytest.raises(TypeError, match="to_cpu"):
        as_module(api.Linear(2, 2).initialize())
    with pytest.raises(ValueError, match="runs on the CPU"):
        api.JaxOps("gpu")
