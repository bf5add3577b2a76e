import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy
import pytest
from numpy.testing import assert_allclose

from torchinc.api import SGD, Adam, Padded, Ragged
from torchinc.checkpoint import load_checkpoint, save_checkpoint

ROOT = Path(__file__).parents[2]
SUPPORT, PROGRAMS = ROOT / "tests/support", ROOT / "tests/programs"


def missing(reason):
    """Something that a test needs isn't here: a skip for users, and a failure in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def rand(*shape, dtype="float32"):
    return numpy.random.normal(size=shape).astype(dtype)


def ints(*values, dtype="int32"):
    return numpy.array(values, dtype=dtype)


def keys(*shape):
    return numpy.random.randint(0, 2**64, shape, dtype="uint64")


def arrays_in(batch):
    """The data arrays of a batch, in order."""
    if isinstance(batch, list | tuple):
        return [array for item in batch for array in arrays_in(item)]
    return [batch.data if isinstance(batch, Ragged | Padded) else batch]


def assert_same(actual, expected, atol=1e-5):
    """The same structure, shapes, dtypes and values. Integers have to match exactly."""
    assert type(actual).__name__ == type(expected).__name__
    if isinstance(expected, Ragged):
        assert_same((actual.dataXd, actual.lengths), (expected.dataXd, expected.lengths), atol)
    elif isinstance(expected, Padded):
        assert_same(list(vars(actual).values()), list(vars(expected).values()), atol)
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, atol)
    elif isinstance(expected, numpy.ndarray | numpy.generic):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if expected.dtype.kind == "f":
            assert_allclose(actual, expected, atol=atol, rtol=1e-5)
        else:
            assert actual.tolist() == expected.tolist()
    else:
        assert actual == expected


def finite_differences(func, array, step=1e-6):
    """The gradient of func() with respect to a float64 array that it reads."""
    gradient = numpy.zeros(array.shape)
    for cell in numpy.ndindex(array.shape):
        value, sides = array[cell], []
        for offset in step, -step:
            array[cell] = value + offset
            sides.append(func())
        array[cell] = value
        gradient[cell] = (sides[0] - sides[1]) / (2 * step)
    return gradient


def run(*arguments, hook=None, device="", cwd=None, python=sys.executable, status=0, timeout=300):
    """What a child Python prints. It gets TORCHINC=hook, and has to end with this status."""
    env = {name: value for name, value in os.environ.items() if name != "TORCHINC"}
    env["TORCHINC_DEVICE"] = device
    child = subprocess.Popen(
        [python, *map(str, arguments)],
        env=env if hook is None else {**env, "TORCHINC": hook},
        cwd=cwd,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    try:
        output, errors = child.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        os.killpg(child.pid, signal.SIGKILL)  # Its hung workers too.
        raise
    assert child.returncode == status, output[-1500:] + errors[-3000:]
    return (errors if status else output).strip()


def run_code(code, **options):
    return run("-c", textwrap.dedent(code), **options)


def assert_checkpoint_has_gradients(model, fresh, path):
    """Two models of one kind, from width 3 to 2. The first is saved between two backward passes."""
    X, dY, optimizer = rand(4, 3), rand(4, 2), SGD(0.1, grad_clip=0)
    model.begin_update(X)[1](dY)
    save_checkpoint(path, model, optimizer)
    load_checkpoint(path, fresh, optimizer)
    for each in model, fresh:
        each.begin_update(X)[1](dY)
        each.finish_update(optimizer)
    assert_same(fresh.predict(X), model.predict(X))


def assert_train_alike(*models):
    """Models from width 3 to 2 stay alike through accumulated gradients, Adam and averages."""
    batches, results = [(rand(4, 3), rand(4, 2)) for _ in range(2)], []
    for model in models:
        optimizer, seen = Adam(0.1, grad_clip=0), []
        for _ in range(3):
            passes = [(model.begin_update(X), dY) for X, dY in batches]
            seen += [(Y, backprop(dY)) for (Y, backprop), dY in passes]
            model.finish_update(optimizer)
        with model.use_params(optimizer.averages):
            seen.append(model.predict(batches[0][0]))
        results.append([*seen, model.predict(batches[0][0])])
    assert_same(*results, atol=1e-4)
