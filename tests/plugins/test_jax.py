"""JAX arrays on the other backends."""

import jax
import jax.numpy as jnp
import numpy
import pytest
from helpers import assert_same, rand, run_code

from torchinc import api


@pytest.mark.parametrize("ops", [api.NumpyOps(), api.TorchOps("cpu"), api.TorchOps("sim")])
def test_arrays_go_in_and_are_never_written(ops):
    X = rand(4, 3)
    given = jnp.array(X)
    model = api.with_array(api.Relu(2, 3, normalize=True)).initialize()
    expected = model.predict(X)
    model._to_ops(ops)
    assert_same(api.to_numpy(model.predict(given)), expected)
    assert_same(api.to_numpy(model.predict([given, given])[1]), expected)
    ops.relu(ops.asarray(given), inplace=True)
    api.xp2torch(given).zero_()
    assert_same(numpy.asarray(given), X, atol=0)


@pytest.mark.parametrize("ops", [api.NumpyOps(), api.TorchOps("cpu")])
def test_arrays_come_out(ops):
    Y = ops.softmax(ops.asarray(rand(4, 3)))
    assert_same(numpy.asarray(jax.dlpack.from_dlpack(Y)), api.to_numpy(Y), atol=0)


def test_in_place_gives_a_new_array():
    X = rand(4, 3)
    given = jnp.array(X)
    assert_same(numpy.asarray(api.NumpyOps().relu(given, inplace=True)), X.clip(0), atol=0)
    assert_same(numpy.asarray(given), X, atol=0)


def test_keys_go_in():
    model, ids = api.HashEmbed(3, 5).initialize(), numpy.arange(4, dtype="int32")
    assert_same(model.predict(jnp.array(ids)), model.predict(ids))


def test_a_loss_gives_numpy_until_the_backend_is_asked_for():
    code = """
        import jax.numpy as jnp
        from torchinc import api
        for _ in range(2):
            gradient = api.CategoricalCrossentropy().get_grad(jnp.full((1, 2), 0.5), [1])
            print(type(gradient).__module__[:3], gradient.tolist())
            api.JaxOps()
    """
    assert run_code(code) == "num [[0.5, -0.5]]\njax [[0.5, -0.5]]"
