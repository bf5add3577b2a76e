"""What saves, loads: as on thinc, in any thread, and without touching the garbage collector."""

import gc
import threading

import numpy
import pytest
import srsly
import thinc.api
import torch
from helpers import assert_same, rand

from torchinc import api
from torchinc._storage import decoding
from torchinc.checkpoint import load_checkpoint, save_checkpoint

DTYPES = [*"?bBhHiIlLefdFD", ">f4", ">c8", "U3", "S3", "i4,f4"]
PLAIN_VALUES = [3, True, 0.5, 1j, [], [1, 2], (0.5, 1), [[1], [2]], [1j], ["a"], numpy.int8(3)]


def holder(library=api, **fields):
    return library.Model("holder", lambda model, X, is_train: (X, None), **fields)


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


def wrapped(**options):
    return holder(shims=[api.PyTorchShim(torch.nn.Linear(2, 2), **options)], attrs={"a": [1]})


@pytest.mark.parametrize(
    "value",
    [*(numpy.ones((2, 3), dtype) for dtype in DTYPES), *PLAIN_VALUES, [rand(2), rand(2)]],
    ids=lambda value: str(getattr(value, "dtype", type(value).__name__)),
)
def test_parameters_load_as_on_thinc(value):
    ours, theirs = (holder(library, params={"W": value}) for library in (api, thinc.api))
    data = ours.to_bytes()
    assert data == theirs.to_bytes() and ours.can_from_bytes(data)
    expected = theirs.from_bytes(data).get_param("W")
    for model in ours, holder(params={"W": None}):
        assert_same(model.from_bytes(data).get_param("W"), expected, atol=0)


@pytest.mark.parametrize("value", [3, [1j], [0.5], numpy.ones(2, "uint64"), numpy.array(["a"])])
def test_parameters_load_on_a_device(value):
    with api.use_ops("torch", device="cpu"):
        loaded = holder().from_bytes(holder(params={"W": value}).to_bytes())
        assert_same(api.to_numpy(loaded.get_param("W")), numpy.array(value))
        assert holder().from_bytes(loaded.to_bytes()).to_bytes() == loaded.to_bytes()


@pytest.mark.parametrize("value", [{1: "a", None: 2.0}, nested(100), 1j, b"\xff", numpy.int8(3)])
@pytest.mark.parametrize("name", ["x", 7])
def test_attributes_load(name, value):
    assert holder().from_bytes(holder(attrs={name: value}).to_bytes()).attrs == {name: value}


def test_only_a_table_of_almost_nothing_is_past_the_limit(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_CONTAINERS", 100)
    table = [[1000 + row, row] for row in range(1000)]
    assert holder().from_bytes(holder(attrs={"x": table}).to_bytes()).attrs["x"] == table
    for model in holder(attrs={"x": [[]] * 1000}), holder(params={"W": [[]] * 1000}):
        with pytest.raises(ValueError, match="would not load: more than 100 lists"):
            model.to_bytes()


def linear_with(**params):
    model = api.Linear(2, 3).initialize()
    for name, value in params.items():
        model.set_param(name, value)
    return model


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (holder(attrs={"x": nested(101)}), "attribute 'x' of 'holder'.*100 deep"),
        (holder(attrs={"x": {(1, 2): 3}}), "attribute 'x'"),
        (holder(attrs={"x": numpy.array([{}])}), "attribute 'x'"),
        (holder(params={"W": numpy.array([{}])}), "parameter 'W'"),
        (holder(params={"W": [[1], [1, 2]]}), "parameter 'W'"),
        (holder(params={"W": {"a": 1}}), "parameter 'W'"),
        (holder(params={"W": "text"}), "parameter 'W'"),
        (holder(attrs={("a", "b"): 1}), "'holder', as it would not load"),
        (holder(dims={"nV": 2**41}), "dimension 'nV'"),
        (linear_with(b=rand(7)), "parameter 'b'"),
        (wrapped(config={"x": {(1, 2): 3}}), "config of a PyTorchShim"),
    ],
)
def test_what_would_not_load_is_refused_at_saving(model, cause, tmp_path):
    (tmp_path / "model").write_bytes(b"old")
    with pytest.raises(ValueError, match=f"Cannot save .*{cause}"):
        model.to_disk(tmp_path / "model")
    assert (tmp_path / "model").read_bytes() == b"old"


class Secret:
    pass


def test_state_that_torch_loads_only_if_allowed_warns_at_saving():
    class Module(torch.nn.Identity):
        def get_extra_state(self):
            return Secret()

    with pytest.warns(UserWarning, match="_extra_state.*add_safe_globals"):
        api.PyTorchWrapper(Module()).to_bytes()


@pytest.mark.parametrize(
    ("change", "doubt"),
    [
        (lambda params: params.pop("b"), "no parameter 'b', which stays"),
        (lambda params: params.update(b=rand(1)), r"'b' is \(1,\)"),
        (lambda params: params.update(b=rand(1, 2)), r"'b' is \(1, 2\)"),
        (lambda params: params.update(W=rand(5, 3), b=rand(5)), "in the data, and not"),
    ],
)
def test_odd_weights_that_thinc_can_use_load_with_a_warning(change, doubt):
    message, X = linear_with().to_dict(), rand(4, 3)
    change(message["params"][0])
    data = srsly.msgpack_dumps(message)
    with pytest.warns(UserWarning, match=doubt) as caught:
        ours = linear_with().from_bytes(data)
    assert caught[0].filename == __file__
    assert_same(ours.predict(X), thinc.api.Linear(2, 3).initialize().from_bytes(data).predict(X))


def test_a_layer_that_has_gained_a_parameter_and_a_shim_loads_its_old_file():
    data = holder(params={"W": (W := rand(2))}).to_bytes()
    model = holder(params={"W": None, "extra": None}, shims=wrapped().shims)
    with pytest.warns(UserWarning) as caught:
        assert_same(model.from_bytes(data).get_param("W"), W)
    assert "0 of its 1 shims" in str(caught[0].message) and "'extra'" in str(caught[1].message)


@pytest.fixture
def loaders(tmp_path):
    """Makes a function for each route by which msgpack is decoded, on a model of its own."""
    save_checkpoint(tmp_path / "saved", saved := wrapped(), api.Adam())
    data, shim_data = saved.to_bytes(), saved.shims[0].to_bytes()

    def loaders():
        model, optimizer = wrapped(), api.Adam()
        return [
            lambda: model.from_bytes(data),
            lambda: model.can_from_bytes(data[:-1]),
            lambda: model.shims[0].from_bytes(shim_data),
            lambda: load_checkpoint(tmp_path / "saved", model, optimizer),
        ]

    return loaders


def test_loading_never_switches_the_garbage_collector(loaders, monkeypatch):
    switches = []
    for name in "enable", "disable":
        monkeypatch.setattr(gc, name, lambda name=name: switches.append(name))
    for load in loaders():
        load()
    wrapped().to_bytes()
    assert switches == []


@pytest.mark.parametrize("is_collecting", [True, False])
def test_loading_in_threads_leaves_the_garbage_collector_as_it_was(loaders, is_collecting):
    def repeat(load):
        done.extend(load() for _ in range(10))

    threads, done = [threading.Thread(target=repeat, args=[loaders()[i]]) for i in range(4)], []
    (gc.enable if is_collecting else gc.disable)()
    try:
        for action in threading.Thread.start, threading.Thread.join:
            for thread in threads:
                action(thread)
        assert gc.isenabled() == is_collecting and len(done) == 40
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "step", ["torchinc._storage.decoding._loads", "torch.load", "torch.nn.Module.load_state_dict"]
)
@pytest.mark.parametrize("library", [numpy, torch])
def test_a_lack_of_memory_is_not_taken_for_damage(loaders, monkeypatch, step, library):
    load_model, _, *others = loaders()
    monkeypatch.setattr(step, lambda *args, **kwargs: library.empty(2**57))
    for load in load_model, *others:
        with pytest.raises(MemoryError):
            load()


def test_a_lack_of_memory_in_an_attribute_changes_nothing():
    class Huge:
        pass

    api.deserialize_attr.register(Huge, lambda *args: numpy.empty(2**57))
    model = holder(attrs={"first": 1, "x": Huge()})
    with pytest.raises(MemoryError):
        model.from_bytes(holder(attrs={"first": 2, "x": 0}).to_bytes())
    assert model.attrs["first"] == 1
