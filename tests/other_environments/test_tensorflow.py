"""On Keras 3, or with TF_USE_LEGACY_KERAS=1 on Keras 2, which stock thinc needs."""

import os

import numpy
import pytest
import tensorflow as tf
from helpers import assert_checkpoint_has_gradients, assert_same, assert_train_alike, rand, run_code
from layouts import LAYOUTS

from torchinc import api

keras = tf.keras
IS_KERAS_2 = os.environ.get("TF_USE_LEGACY_KERAS") == "1"


def sequential(width=5):
    layers = keras.layers
    stack = layers.Dense(width, "tanh"), layers.Dropout(0.0), layers.Dense(2)
    return keras.Sequential([keras.Input((3,)), *stack])


@api.keras_subclass("Twice.v1", X=rand(1, 3), Y=rand(1, 2), input_shape=(1, 3))
class Twice(keras.Model):
    def __init__(self, width=5):
        super().__init__()
        self.first, self.second = keras.layers.Dense(width, "tanh"), keras.layers.Dense(2)

    def call(self, X):
        return self.second(self.first(X))


def test_enabling_reaches_modules_that_are_already_imported():
    code = """
        import numpy
        from thinc import api, compat, util
        assert not util.has_tensorflow
        api.enable_tensorflow()
        print(compat.has_tensorflow, util.has_tensorflow, api.xp2tensorflow(numpy.ones(2)).shape)
    """
    assert run_code(code, hook="1") == "True True (2,)"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_conversion(layout, device):
    X, ops = rand(4, 3), api.TorchOps(device)
    for given in LAYOUTS[layout](X), ops.asarray(X):
        tensor = api.xp2tensorflow(given)
        assert_same(api.tensorflow2xp(tensor), X, atol=0)
    variable = api.xp2tensorflow(X, requires_grad=True, as_variable=True)
    assert isinstance(variable, tf.Variable) and variable.trainable
    assert_same(api.tensorflow2xp(variable, ops=ops).get(), X, atol=0)


def test_trains_as_the_same_native_layer_does():
    native, inner = api.Linear(2, 3).initialize(), keras.layers.Dense(2)
    wrapped = api.TensorFlowWrapper(keras.Sequential([keras.Input((3,)), inner]))
    inner.set_weights([native.get_param("W").T, native.get_param("b")])
    assert_train_alike(native, wrapped)


def test_dropout_ids_and_several_inputs():
    ids, extra = keras.Input((), dtype="int32"), keras.Input((4,))
    total = keras.layers.Embedding(5, 4)(ids) + extra
    model = api.TensorFlowWrapper(keras.Model([ids, extra], keras.layers.Dropout(0.5)(total)))
    X = ([numpy.arange(5, dtype="int32"), rand(5, 4)],)
    Y, backprop = model.begin_update(X)
    ((d_ids, d_extra),) = backprop(numpy.ones_like(Y))
    assert d_ids is None and set(d_extra.flat) == {0, 2}
    before = model.predict(X)
    assert before.all()
    model.finish_update(api.SGD(1, grad_clip=0))
    assert_same(model.predict(X), before - d_extra)


@pytest.mark.parametrize("build", [sequential, Twice])
def test_saving_and_copying(build):
    model, other, X = *(api.TensorFlowWrapper(build()) for _ in range(2)), rand(4, 3)
    expected, before = model.predict(X), other.predict(X)
    with pytest.raises(ValueError, match="Cannot load the saved Keras model"):
        other.from_bytes(api.TensorFlowWrapper(build(6)).to_bytes())
    assert_same(other.predict(X), before, atol=0)
    twin, empty = model.copy(), api.TensorFlowWrapper(build())
    empty.shims[0]._model = None
    loaded = [each.from_bytes(model.to_bytes()) for each in (other, empty)]
    model.begin_update(X)[1](rand(4, 2))
    model.finish_update(api.Adam(0.1))
    assert not numpy.allclose(model.predict(X), expected)
    assert_same([each.predict(X) for each in (twin, *loaded)], [expected] * 3)


def test_what_cannot_be_wrapped():
    class Plain(keras.Model):
        pass

    with pytest.raises(ValueError, match="keras_subclass"):
        api.TensorFlowWrapper(Plain())
    with pytest.raises(ValueError, match=r"Expected a keras\.Model"):
        api.TensorFlowWrapper(api.Linear())
    with pytest.raises(ValueError, match="serializable as JSON"):
        Twice(object())


def test_moving_to_the_cpu():
    model, X = api.TensorFlowWrapper(sequential()), rand(4, 3)
    expected = model.predict(X)
    model.to_cpu()
    assert_same(model.predict(X), expected, atol=0)


ON_STOCK_THINC = """
    import numpy, thinc.compat
    thinc.compat.enable_tensorflow()  # Before the modules that take TensorFlow from there.
    from tensorflow import keras
    from thinc.api import TensorFlowWrapper

    layers = keras.Input((3,)), keras.layers.Dense(5, "tanh"), keras.layers.Dense(2)
    model = TensorFlowWrapper(keras.Sequential(list(layers)))
    model.{}_disk("model")
    outputs = model.shims[0]._model(numpy.eye(3, dtype="float32"))
    numpy.save("outputs", outputs.numpy())
"""


# Keras 2 can't read what Keras 3 writes.
@pytest.mark.parametrize("way", ["to", "from"] if IS_KERAS_2 else ["to"])
def test_bytes_are_exchanged_with_stock_thinc(tmp_path, monkeypatch, way):
    model = api.TensorFlowWrapper(sequential())
    model.to_disk(tmp_path / "model")
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "1")
    run_code(ON_STOCK_THINC.format(way), cwd=tmp_path)
    model.from_disk(tmp_path / "model")
    assert_same(model.predict(numpy.eye(3, dtype="float32")), numpy.load(tmp_path / "outputs.npy"))


def test_a_checkpoint_has_the_gradients_so_far(tmp_path):
    models = (api.TensorFlowWrapper(sequential()) for _ in range(2))
    assert_checkpoint_has_gradients(*models, tmp_path / "saved")
