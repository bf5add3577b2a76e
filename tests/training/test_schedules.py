"""Schedules as functions of the step, and the optimizer's part in that."""

import pickle
from itertools import islice

import numpy
import pytest
from schedule_cases import SCHEDULES

from torchinc import api


@pytest.mark.parametrize("name", SCHEDULES)
def test_next_and_a_call_agree_and_do_not_disturb_each_other(name):
    expected, schedule = list(islice(SCHEDULES[name](), 40)), SCHEDULES[name]()
    for step in range(40):
        assert schedule(39 - step) == pytest.approx(expected[39 - step], rel=1e-12)
        assert next(schedule) == expected[step]
    strided = pickle.loads(pickle.dumps(schedule.to_generator(3, 2)))
    assert list(islice(strided, 5)) == pytest.approx(expected[3:13:2], rel=1e-12)
    with pytest.raises(ValueError, match="non-negative"):
        schedule(-1)
    schedule.close()
    assert list(schedule) == []


def test_compounding_far_ahead():
    assert (api.compounding(1, 9, 2)(10**9), api.compounding(9, 1, 0.5)(10**9)) == (9, 1)


def test_plateau_follows_the_optimizers_scores():
    config = {"@schedules": "plateau.v1", "max_patience": 2, "scale": 0.5}
    config["schedule"] = {"@schedules": "constant.v1", "rate": 8.0}
    made = api.registry.resolve({"sgd": {"@optimizers": "SGD.v1", "learn_rate": config}})
    optimizer, rates = made["sgd"], []
    assert (optimizer.step, optimizer.last_score) == (0, None)
    for score in 1, 3, 2, 3, 2, 4, 1, 1, 1, 1:
        optimizer.step_schedules()
        optimizer.step_schedules()
        optimizer.last_score = score
        rates.append(optimizer.learn_rate)
    assert rates == [8, 8, 8, 4, 4, 4, 4, 2, 2, 1]
    assert (optimizer.step, optimizer.last_score) == (20, (20, 1))


def test_a_schedule_may_depend_on_the_parameter():
    def slow_biases(schedule, step, *, key, **extra):
        return schedule.attrs["rate"] * (step + 1) / (10 if key[1] == "b" else 1)

    optimizer = api.SGD(api.Schedule("slow_biases", slow_biases, attrs={"rate": 1}), grad_clip=0)
    model = api.Linear(1, 1, init_W=api.zero_init).initialize()
    for _ in range(2):
        model.begin_update(numpy.ones((1, 1), "f"))[1](numpy.ones((1, 1), "f"))
        model.finish_update(optimizer)
        optimizer.step_schedules()
    assert [model.get_param(name).item() for name in "Wb"] == pytest.approx([-3, -0.3])
