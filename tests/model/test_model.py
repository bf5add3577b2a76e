import copy
import cProfile
import gc
import pickle
import pstats
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
import thinc.api
import torch
from helpers import assert_same, rand
from hypothesis import given
from hypothesis import strategies as st
from layer_cases import window_encoder

from torchinc import api
from torchinc.api import Adam, Linear, Model, chain, noop


def step(model, optimizer, scale=1.0):
    Y, backprop = model.begin_update(numpy.ones((2, 3), "float32"))
    backprop(numpy.full_like(Y, scale))
    model.finish_update(optimizer)


@given(st.lists(st.lists(st.integers(0, 99), max_size=3), min_size=1, max_size=12))
def test_walks_shared_graphs_in_thincs_order(children):
    names = []
    for library in api, thinc.api:
        nodes = [library.Model("leaf", None)]
        for number, picks in enumerate(children):
            layers = [nodes[pick % len(nodes)] for pick in picks]
            nodes.append(library.Model(str(number), None, layers=layers))
        orders = "bfs", "dfs_pre", "dfs_post"
        names.append([[node.name for node in nodes[-1].walk(order=order)] for order in orders])
    assert names[0] == names[1]


def test_replacing_by_a_wrapper_twice_makes_no_cycle():
    old = noop()
    model, wrapper = chain(old, old), noop(old)
    model.set_ref("unset", None)
    model.set_ref("old", old)
    assert model.replace_node(old, wrapper) and model.replace_node(old, wrapper)
    assert (model.layers, wrapper.layers) == ([wrapper, wrapper], [old])
    assert model.get_ref("old") is wrapper
    assert not model.replace_node(noop(), wrapper)


def test_removing_a_node_unsets_references_below_it():
    leaf, other = noop(), noop()
    model = chain(noop(leaf), other)
    model.set_ref("leaf", leaf)
    model.set_ref("other", other)
    model.remove_node(model.layers[0])
    assert (model.layers, model.has_ref("leaf"), model.get_ref("other")) == ([other], None, other)


def test_wrapping_reaches_children_that_a_wrapper_took_over():
    calls = []

    def rebuild(node):
        calls.append(node)
        return Model(f"new {node.name}", node._func, layers=node.layers)

    model = api.wrap_model_recursive(chain(noop(), noop(noop())), rebuild)
    assert [node.name.split()[0] for node in model.walk()] == ["new"] * 4
    assert len(calls) == 4


def test_copy_is_whole_and_independent():
    class Special(Model):
        pass

    child = Linear(2, 3).initialize()
    model = Special("top", None, layers=[child, child], refs={"child": child}, ops=api.Ops())
    model.notes, model.attrs["favourite"] = [1], child
    child.inc_grad("b", rand(2))
    twin = model.copy()
    assert type(twin) is Special and twin.ops is model.ops
    assert twin.notes == [1] and twin.notes is not model.notes
    assert twin.layers[0] is twin.layers[1] is twin.get_ref("child") is twin.attrs["favourite"]
    for get in Model.get_param, Model.get_grad:
        assert_same(get(twin.layers[0], "b"), get(child, "b"))
        assert not numpy.shares_memory(get(twin.layers[0], "b"), get(child, "b"))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
@pytest.mark.parametrize("order", [1, -1])
def test_model_cloned_with_its_optimizer_carries_on(clone, order):
    model, optimizer = Linear(2, 3).initialize(), Adam(api.decaying(0.1, 0.5))
    step(model, optimizer)
    twin, twin_optimizer = clone((model, optimizer)[::order])[::order]
    for pair in (model, optimizer), (twin, twin_optimizer):
        pair[1].step_schedules()
        step(*pair, scale=-0.01)
    assert twin.id != model.id
    assert twin.to_bytes() == model.to_bytes()


def test_model_and_optimizer_pickled_apart_still_match():
    model, optimizer = Linear(2, 3).initialize(), Adam()
    step(model, optimizer)
    saved = pickle.dumps(model), pickle.dumps(optimizer)
    assert (model.id, "W") in pickle.loads(saved[1]).mom1
    del model
    gc.collect()
    model, optimizer = map(pickle.loads, saved)
    assert (model.id, "W") in optimizer.mom1


@pytest.mark.parametrize("restore", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_model_and_an_optimizer_restored_apart_go_on_as_the_originals_do(restore):
    def step(model, optimizer, scale):
        Y, backprop = model.begin_update(X)
        backprop(Y * scale)
        model.finish_update(optimizer)
        with model.use_params(optimizer.averages):
            return Y, model.predict(X)

    model = chain(Linear(2, 3), api.PyTorchWrapper(torch.nn.Linear(2, 2))).initialize()
    optimizer, X = api.Adam(0.1), rand(4, 3)
    step(model, optimizer, 1)
    twins = restore(model), restore(optimizer)
    for scale in -0.1, 0.5:
        assert_same(step(*twins, scale), step(model, optimizer, scale))


def test_blocks_restore_their_state_after_an_error():
    model = chain(Linear(2, 3), noop()).initialize()
    layer, ops = model.layers[0], api.get_current_ops()
    W = layer.get_param("W")
    with (
        pytest.raises(ZeroDivisionError),
        model.use_params({(layer.id, "W"): W + 1}),
        Model.define_operators({">>": chain}),
        api.data_validation(True),
        api.use_ops("torch", device="cpu"),
    ):
        assert_same(layer.get_param("W"), W + 1)
        assert (noop() >> noop()).ops.name == "torch"
        raise ZeroDivisionError
    assert layer.get_param("W") is W and api.get_current_ops() is ops
    assert Linear(2).initialize(X=rand(2, 3, dtype="float64"))
    with pytest.raises(TypeError, match="Undefined operator"):
        noop() >> noop()


def test_gradients_have_to_fit_a_parameter():
    model = Linear(2, 3).initialize()
    with pytest.raises(ValueError, match="gradient of W"):
        model.inc_grad("W", rand(4))
    for _ in range(2):
        model.inc_grad("b", numpy.ones((1, 2)))
    assert_same(model.get_grad("b"), numpy.full(2, 2, "float32"))


def test_a_parameter_has_to_be_allocated():
    with pytest.raises(KeyError, match="not been allocated"):
        Linear(2, 3).predict(rand(1, 3))


def test_chosen_backend_reaches_threads_but_a_block_does_not():
    seen, before, chosen = [], api.get_current_ops(), api.Ops()
    api.set_current_ops(chosen)
    try:
        with api.use_ops("numpy"):
            thread = threading.Thread(target=lambda: seen.append(api.get_current_ops()))
            thread.start()
            thread.join()
    finally:
        api.set_current_ops(before)
    assert seen == [chosen]


def test_models_of_both_libraries_train_in_one_tree():
    Model.global_id = thinc.api.Model.global_id = 10**6
    model = chain(
        thinc.api.list2ragged(),
        api.with_array(chain(thinc.api.Relu(5), api.Relu(4))),
        thinc.api.reduce_mean(),
        Linear(2),
    )
    X, optimizer = [rand(3, 3), rand(2, 3)], thinc.api.Adam(0.02)
    model.initialize(X)
    assert len({node.id for node in model.walk()}) == len(list(model.walk()))
    for _ in range(150):
        Y, backprop = model.begin_update(X)
        backprop(Y - 1)
        model.finish_update(optimizer)
    assert_same(model.copy().predict(X), numpy.ones((2, 2), "float32"), atol=0.05)


def test_a_deep_copy_can_use_its_originals_averages():
    model, optimizer = Linear(2, 3).initialize(), Adam()
    step(model, optimizer)
    twin = copy.deepcopy(model)
    with twin.use_params(optimizer.averages):
        assert twin.get_param("W") is optimizer.averages[model.id, "W"]


def test_copy_shares_a_subclass_field_that_cannot_be_copied():
    model = type("Guarded", (Model,), {})("guarded", None)
    model.lock = threading.Lock()
    assert model.copy().lock is model.lock


def test_threads_predict_with_one_model():
    model, Xs = window_encoder(32), [rand(rows, 32) for rows in (1, 7, 300, 2500) * 8]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(model.predict, Xs)), list(map(model.predict, Xs)))


def test_graph_edits_take_linear_time():
    def calls(size, edit):
        model = api.chain(*(api.residual(api.noop()) for _ in range(size)))
        profiler = cProfile.Profile()
        profiler.runcall(edit, model)
        return pstats.Stats(profiler).total_calls

    for edit in (
        lambda model: api.wrap_model_recursive(model, api.with_debug),
        lambda model: api.wrap_model_recursive(model, api.with_array),
        lambda model: model.replace_node(model.layers[-1], api.noop()),
        lambda model: model.remove_node(model.layers[-1]),
        api.Model.copy,
    ):
        assert calls(1000, edit) < 11 * calls(100, edit)
