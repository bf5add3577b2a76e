"""Optimizers, schedules, losses and initializers."""

import pickle
from itertools import islice

import numpy
import pytest
import thinc.api
import thinc.initializers
from helpers import assert_same, finite_differences, ints, rand
from numpy.testing import assert_allclose

from torchinc import api, initializers


@pytest.mark.parametrize("name", ["SGD", "Adam", "RAdam"])
@pytest.mark.parametrize(
    "options",
    [{}, {"L2": 0.1}, {"L2": 0.1, "L2_is_weight_decay": False}, {"grad_clip": 0.0}],
    ids=str,
)
def test_optimizer_follows_thinc(name, options):
    results, start, gradients = [], rand(5, 3), rand(25, 5, 3) * rand(25, 1, 1)
    for library in api, thinc.api:
        optimizer = getattr(library, name)(library.warmup_linear(0.05, 3, 30), **options)
        weights = start.copy()
        for gradient in gradients.copy():
            weights, cleared = optimizer((1, "W"), weights, gradient, lr_scale=0.5)
            optimizer.step_schedules()
            assert not cleared.any() and not gradient.any()
        state = optimizer.averages, optimizer.mom1, optimizer.mom2, optimizer.nr_update
        results.append([weights, *(list(table.items()) for table in state)])
    assert_same(*results)


@pytest.mark.parametrize("bad", [numpy.nan, numpy.inf])
def test_non_finite_gradient_is_reported_and_dropped(bad):
    optimizer, weights, gradient = api.Adam(), numpy.ones(2, "f"), numpy.array([1, bad], "f")
    with pytest.warns(RuntimeWarning, match=r"\(7, 'W'\) is NaN or infinite"):
        optimizer((7, "W"), weights, gradient)
    assert (weights.tolist(), gradient.tolist()) == ([1, 1], [0, 0])
    assert not optimizer.mom1[7, "W"].any()


def test_optimizer_takes_views_and_read_only_weights():
    table, frozen = numpy.zeros((3, 2), "f"), numpy.zeros(3, "f")
    frozen.flags.writeable = False
    optimizer = api.Adam(numpy.float32(0.1))
    optimizer((0, "a"), table[::-1, 0], numpy.ones(3, "f"))
    assert_allclose(table, [[-0.1, 0]] * 3, atol=1e-5)
    assert_allclose(optimizer((0, "b"), frozen, numpy.ones(3, "f"))[0], [-0.1] * 3, atol=1e-5)
    assert not frozen.any()


SCHEDULES = [
    lambda api: api.constant(0.3),
    lambda api: api.constant_then(0.3, 4, api.decaying(1.0, 0.1, t=2)),
    lambda api: api.compounding(1, 30, 1.1),
    lambda api: api.compounding(30, 1, 0.8),
    lambda api: api.slanted_triangular(0.1, 60, cut_frac=0.2, ratio=10, t=3),
    lambda api: api.warmup_linear(0.1, 7, 40),
    lambda api: api.warmup_linear(0.1, 0, 0),
    lambda api: api.cyclic_triangular(0.1, 0.7, 7),
]


@pytest.mark.parametrize("make", SCHEDULES)
def test_schedule_is_thincs_also_across_pickling(make):
    schedule = make(api)
    values = [*islice(schedule, 10), *islice(pickle.loads(pickle.dumps(schedule)), 40)]
    assert values == list(islice(make(thinc.api), 50))


@pytest.mark.parametrize("steps", [5, 20])
def test_slanted_triangular_is_never_negative(steps):
    rates = list(islice(api.slanted_triangular(1.0, steps), 50))
    assert min(rates) == 0 and max(rates) > 0.5


NAMES = ["a", "b", "c"]


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    "options,truths",
    [
        ({}, [0, 2, 1, 1]),
        ({"missing_value": -1}, [0, -1, 1, 1]),
        ({"missing_value": 1}, ints(0, 2, 1, 1)),
        ({"missing_value": 1}, numpy.eye(3, dtype="f")[[0, 2, 1, 1]]),
        ({"label_smoothing": 0.1}, ints(0, 2, 1, 1)),
        ({"names": NAMES, "neg_prefix": "!"}, ["a", "!b", None, "c"]),
        ({"names": list(ints(2, 0, 1))}, list(ints(0, 2, 1, 1))),
        ({"names": NAMES, "missing_value": ""}, ["a", "", "c", "c"]),
    ],
)
def test_cross_entropy_is_thincs(normalize, options, truths):
    guesses = api.NumpyOps().softmax(rand(4, 3))
    for name, inputs in [
        ("CategoricalCrossentropy", (guesses, truths)),
        ("SequenceCategoricalCrossentropy", ([guesses, guesses[:1]], [truths, truths[:1]])),
    ]:
        losses = (getattr(lib, name)(normalize=normalize, **options) for lib in (api, thinc.api))
        assert_same(*(loss(*inputs) for loss in losses))


def test_labels_outside_the_classes():
    guesses = numpy.full((2, 2), 0.5, "f")
    loss = api.CategoricalCrossentropy(missing_value=-100, normalize=False)
    assert loss.get_grad(guesses, list(ints(1, -100))).tolist() == [[0.5, -0.5], [0, 0]]
    with pytest.raises(IndexError, match="index -3"):
        loss.get_grad(guesses, [0, -3])


@pytest.mark.parametrize(
    "name,options",
    [
        ("L2Distance", {}),
        ("L2Distance", {"normalize": False}),
        ("CosineDistance", {}),
        ("CosineDistance", {"normalize": False, "ignore_zeros": True}),
    ],
)
def test_distance_is_thincs(name, options):
    guesses, truths = rand(5, 4), rand(5, 4)
    truths[2] = 0
    assert_same(*(getattr(lib, name)(**options)(guesses, truths) for lib in (api, thinc.api)))


def test_distance_gradients_are_true():
    guesses, truths = rand(2, 5, 4, dtype="float64")
    for loss, factor in (api.CosineDistance(), 1), (api.L2Distance(normalize=False), 2):
        expected = finite_differences(lambda loss=loss: loss.get_loss(guesses, truths), guesses)
        assert_allclose(factor * loss.get_grad(guesses, truths), expected, atol=1e-7)


@pytest.mark.parametrize("name", thinc.initializers.__all__)
def test_initializer_draws_thincs_weights(name):
    drawn, options = [], {"mean": 0.3} if name == "normal_init" else {}
    for library in api, thinc.api:
        numpy.random.seed(3)
        initializer = library.registry.initializers.get(f"{name}.v1")(**options)
        drawn.append(initializer(library.NumpyOps(), (6, 3, 5)).tobytes())
    assert drawn[0] == drawn[1]
    assert name in initializers.__all__


@pytest.mark.parametrize("make", [api.Adam, api.RAdam, api.SGD])
def test_one_step_for_all_parameters_equals_a_step_for_each(make):
    def train(as_optimizer):
        api.fix_random_seed(0)
        layers = [api.Linear(3, 3).initialize() for _ in range(4)]
        layers[1].set_param("W", layers[0].get_param("W"))
        layers[2].set_param("W", rand(3, 3).T)
        layers[3].set_param("b", rand(3, dtype="float64"))
        model, optimizer = api.chain(*layers), make(0.1, L2=0.01)
        for step in range(8):
            for layer in layers[: 2 + step]:
                layer.inc_grad("W", rand(3, 3) * step / 4)
                layer.inc_grad("b", rand(3))
            model.finish_update(as_optimizer(optimizer))
        keys = [(layer.id, name) for layer in layers for name in "Wb"]
        return list(model.get_gradients().values()), [optimizer.averages[key] for key in keys]

    assert_same(train(lambda optimizer: optimizer), train(lambda optimizer: optimizer.__call__))
