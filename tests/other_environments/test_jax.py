"""JAX arrays on the other backends."""

import jax
import jax.numpy as jnp
import numpy
import pytest
import thinc.api
import thinc.backends
from helpers import assert_same, rand, run_code

from torchinc import api, backends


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


@pytest.mark.parametrize("x64", [False, True])
def test_sharded_and_complex_arrays_go_in(x64):
    code = f"""
        import jax, numpy
        from jax.sharding import Mesh, NamedSharding, PartitionSpec
        jax.config.update("jax_num_cpu_devices", 2)
        jax.config.update("jax_enable_x64", {x64})
        from torchinc import api

        mesh = Mesh(jax.devices("cpu"), ["x"])
        places = [NamedSharding(mesh, PartitionSpec(*axes)) for axes in (["x"], [None, "x"], [])]
        real = numpy.arange(8, dtype="float32").reshape(4, 2) - 3
        for ops in api.NumpyOps(), api.TorchOps("cpu"), api.TorchOps("sim"), api.JaxOps():
            for place in *places, *jax.devices("cpu"):
                for X in real, real.astype("int32"), real * (1 + 2j):
                    for given in X, jax.device_put(X, place):
                        result = api.to_numpy(ops.asarray(given))
                        assert result.dtype == X.dtype and (result == X).all(), (ops, place)
                given = jax.device_put(real, place)
                assert (api.to_numpy(ops.relu(ops.asarray(given))) == real.clip(0)).all()
                assert (api.to_numpy(ops.asarray(given, "complex64")) == real).all()
        print(api.JaxOps().asarray(numpy.ones(2, "complex128")).dtype)
    """
    assert run_code(code) == ("complex128" if x64 else "complex64")


def test_making_the_backend_changes_no_other_result():
    code = """
        import jax, jax.numpy as jnp
        from torchinc import api, backends
        guesses = jnp.full((1, 2), 0.5)
        for _ in range(2):
            gradient = api.CategoricalCrossentropy().get_grad(guesses, [1])
            name = backends.get_array_ops(guesses).name
            print(isinstance(gradient, jax.Array), gradient, name)
            api.JaxOps()
        with api.use_ops("jax"):
            print(backends.get_array_ops(guesses).name)
    """
    assert run_code(code).splitlines() == [*["True [[ 0.5 -0.5]] numpy"] * 2, "jax"]


def test_what_thinc_takes_jax_arrays_for_gives_the_same_types():
    guesses, truths = jnp.array(rand(4, 3)), jnp.array(rand(4, 3))
    assert backends.get_array_ops(guesses).name == thinc.backends.get_array_ops(guesses).name
    ours, theirs = (each.L2Distance().get_grad(guesses, truths) for each in (api, thinc.api))
    assert type(ours) is type(theirs)
    assert_same(numpy.asarray(ours), numpy.asarray(theirs))


def test_a_model_on_numpy_learns_from_a_jax_gradient():
    X, labels = rand(4, 3), [0, 1, 1, 0]
    weights = []
    for convert in numpy.asarray, jnp.asarray:
        model = api.Softmax(2, 3).initialize()
        Y, backprop = model.begin_update(X)
        backprop(api.CategoricalCrossentropy().get_grad(convert(Y), labels))
        model.finish_update(api.Adam())
        weights.append(model.get_param("W"))
    assert weights[0].any()
    assert_same(*weights)
