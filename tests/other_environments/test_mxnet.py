import mxnet
import numpy
import pytest
from helpers import assert_checkpoint_has_gradients, assert_same, assert_train_alike, rand
from layouts import LAYOUTS

from torchinc import api


def block(width=5):
    net = mxnet.gluon.nn.Sequential()
    net.add(mxnet.gluon.nn.Dense(4, in_units=3), mxnet.gluon.nn.BatchNorm(in_channels=4))
    net.add(mxnet.gluon.nn.Dropout(0.5), mxnet.gluon.nn.Dense(width, in_units=4))
    net.initialize()
    return net


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_conversion(layout, dtype):
    X = (rand(4, 3) * 9).astype(dtype)
    assert_same(api.mxnet2xp(api.xp2mxnet(LAYOUTS[layout](X))), X, atol=0)
    api.xp2mxnet(X)
    assert X.flags.writeable


def test_trains_as_the_same_native_layer_does():
    native, inner = api.Linear(2, 3).initialize(), mxnet.gluon.nn.Dense(2, in_units=3)
    inner.initialize()
    inner.weight.set_data(api.xp2mxnet(native.get_param("W")))
    assert_train_alike(native, api.MXNetWrapper(inner))
    assert not mxnet.autograd.is_recording() and not mxnet.autograd.is_training()


def test_saving_copying_and_moving():
    model, other, X = api.MXNetWrapper(block()), api.MXNetWrapper(block()), rand(6, 3)
    expected, before = model.predict(X), other.predict(X)
    with pytest.raises(ValueError, match="Cannot load the saved MXNet parameters"):
        other.from_bytes(api.MXNetWrapper(block(6)).to_bytes())
    assert_same(other.predict(X), before, atol=0)
    other.from_bytes(model.to_bytes()).to_cpu()
    twin = model.copy()
    twin.begin_update(X)[1](rand(6, 5))
    twin.finish_update(api.Adam(0.1))
    weights = [each.shims[0]._model[3].weight.data().asnumpy() for each in (twin, model)]
    assert not numpy.allclose(*weights)
    assert_same([model.predict(X), other.predict(X)], [expected] * 2)


def test_torch_ops_refuses_mxnets_numpy():
    with pytest.raises(ImportError, match=r"numpy 2\.1 and later, not of 1\."):
        api.TorchOps("cpu")


def test_a_checkpoint_has_the_gradients_so_far(tmp_path):
    layers = [mxnet.gluon.nn.Dense(2, in_units=3) for _ in range(2)]
    for layer in layers:
        layer.initialize()
    assert_checkpoint_has_gradients(*map(api.MXNetWrapper, layers), tmp_path / "saved")
