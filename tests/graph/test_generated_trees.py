"""Random models give the same outputs and gradients as a graph and layer by layer, also after each
kind of edit."""

import random
from unittest import mock

import numpy
import pytest
from backends import DEVICES
from graphs import assert_same_as_layers, fuses, results
from helpers import rand
from layer_cases import randomize
from trees import WIDTH, random_tree

from torchinc import api
from torchinc.layers._batches import data_in, map_data


@pytest.mark.parametrize("seed", range(120))
def test_trees(seed):
    model, X = random_tree(seed)
    assert fuses(model, X)
    assert_same_as_layers(model, X)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("device", DEVICES)
def test_trees_on_a_device(seed, device):
    with api.use_ops("torch", device=device):
        model, X = random_tree(seed)
        X = map_data(model.ops.asarray, X, model.ops.asarray)
        assert fuses(model, X)
        assert_same_as_layers(model, X)


def weighted(model, pick):
    return pick([node for node in model.walk() if node.has_param("W")])


def scale_weights_in_place(model, pick):
    weighted(model, pick).get_param("W")[...] *= -1.5


def replace_weights(model, pick):
    node = weighted(model, pick)
    node.set_param("W", rand(*node.get_param("W").shape))


def widen_weights(model, pick):
    node = weighted(model, pick)
    node.set_param("W", rand(*node.get_param("W").shape, dtype="float64") / 2)


def load_other_weights(model, pick):
    other = model.copy()
    randomize(other)
    model.from_bytes(other.to_bytes())


def change_attributes(model, pick):
    api.set_dropout_rate(model, 0.6)
    changes = {"seed": 99, "pad": 3, "slope": 0.3, "softmax_temperature": 3.0, "is_enabled": False}
    for node in model.walk():
        node.attrs.update({k: v for k, v in changes.items() if k in node.attrs and pick([0, 1])})


def replace_child(model, pick):
    old = pick([node for node in model.walk() if node.name == "marker"])
    model.replace_node(old, api.Dish(WIDTH, WIDTH).initialize())


def wrap_child(model, pick):
    parent = pick([n for n in model.walk() if any(c.name == "marker" for c in n.layers)])
    parent.layers[:] = [api.residual(c) if c.name == "marker" else c for c in parent.layers]


def add_child(model, pick):
    parent = pick([n for n in model.walk() if any(c.name == "marker" for c in n.layers)])
    parent.layers.append(api.softmax_activation())


def remove_child(model, pick):
    model.remove_node(pick([node for node in model.walk() if node.name == "marker"]))


def replace_callback(model, pick):
    node = pick([node for node in model.walk() if node.name == "marker"])
    node.replace_callbacks(lambda model, X, is_train: (X * 2, lambda dY: dY * 2))


def swap_for_another_layers_callback(model, pick):
    node = pick([node for node in model.walk() if node.name == "marker"])
    node.replace_callbacks(api.Sigmoid()._func)


class Doubling(api.NumpyOps):
    def affine(self, X, W, b):
        return super().affine(X, W, b) * 2


def replace_one_nodes_ops(model, pick):
    weighted(model, pick).ops = Doubling()


def replace_all_ops(model, pick):
    model._to_ops(Doubling())


def patch_an_ops_method(model, pick):
    model.ops.affine = mock.Mock(wraps=Doubling().affine)


EDITS = [
    *(scale_weights_in_place, replace_weights, widen_weights, load_other_weights),
    *(change_attributes, replace_child, wrap_child, add_child, remove_child),
    *(replace_callback, swap_for_another_layers_callback),
    *(replace_one_nodes_ops, replace_all_ops, patch_an_ops_method),
]


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("seed", range(200, 206))
def test_edits_are_noticed(seed, edit):
    with api.use_ops("numpy"):  # Ops of its own, which an edit may patch.
        model, X = random_tree(seed)
        before = results(model, X)
        edit(model, random.Random(seed).choice)
        assert_same_as_layers(model, X)
        with pytest.raises(AssertionError):
            numpy.testing.assert_equal(data_in(results(model, X)), data_in(before))
