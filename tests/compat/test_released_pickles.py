"""What users have pickled with a release has to open, and work, in every later one.

To add a release's file, run this as a script. Never write over an earlier one.
"""

import gzip
import importlib
import io
import pickle
import pkgutil
import re
from itertools import islice

import numpy
import pytest
import torch
from helpers import ROOT, assert_same, ints, rand
from layer_cases import CASES, build, randomize
from schedule_cases import SCHEDULES

import torchinc
from torchinc import api, nn, types
from torchinc._startup.moved import MOVED, SPLIT

DATA = ROOT / "tests" / "data"


def predict(model, X):
    return model.predict(X)


def train(model, optimizer, X):
    for _ in range(2):
        Y, backprop = model.begin_update(X)
        backprop(Y)
        model.finish_update(optimizer)
        optimizer.step_schedules()
    with model.use_params(optimizer.averages):
        return api.to_numpy(model.predict(X))


def draw(schedule):
    return list(islice(schedule, 9))


def call_module(module, X):
    return module(X).detach().numpy()


def call_loss(loss, *arguments):
    return loss.get_grad(*arguments)


def shown(*values):
    return list(map(repr, values))


def samples():
    """A name, a function of this module, and arguments for it."""
    for name in CASES:
        model, X = build(api, name)
        randomize(model)
        yield name, predict, (model, X)
    yield "premap_ids", predict, (api.premap_ids({1: 7}), ints(1, 2))
    yield "a range", predict, (api.with_nvtx_range(api.Relu(2, 3)).initialize(), rand(2, 3))
    for name, make in SCHEDULES.items():
        draw(schedule := make())
        yield f"schedule {name}", draw, (schedule,)
    yield "to_generator", draw, (api.decaying(1, 0.1).to_generator(1, 2),)
    for ops in api.NumpyOps(), api.TorchOps("cpu"):
        model = api.chain(api.Relu(4, 3), api.PyTorchWrapper(torch.nn.Linear(4, 2))).initialize()
        model._to_ops(ops)
        run = model, api.Adam(api.plateau(2, 0.5, api.decaying(0.1, 0.1))), ops.asarray(rand(5, 3))
        train(*run)
        yield f"training on {ops.name}", train, run
    yield "module", call_module, (nn.as_module(api.Gelu(2, 3).initialize()), torch.ones(1, 3))
    guesses = numpy.full((2, 2), 0.5, "float32")
    loss = api.SequenceCategoricalCrossentropy(names=["a", "b"], missing_value="")
    yield "cross-entropy", call_loss, (loss, [guesses], [["b", ""]])
    for loss in api.L2Distance(), api.CosineDistance():
        yield type(loss).__name__, call_loss, (loss, guesses, rand(2, 2))
    containers = types.Pairs([1], [2]), api.ArgsKwargs((1,), {"a": 2}), types.Unserializable(1)
    yield "containers", shown, (*containers, api.Config({"a": {"b": 1}}), api.TorchOps("cpu").xp)


def released():
    for path in sorted(DATA.glob("*.pickles.gz")):
        for name, *stored in pickle.loads(gzip.decompress(path.read_bytes())):
            yield pytest.param(*stored, id=f"{path.name.removesuffix('.pickles.gz')} {name}")


@pytest.mark.parametrize(("function", "arguments", "result"), list(released()))
def test_it_opens_and_gives_what_it_gave(function, arguments, result):
    assert_same(globals()[function](*pickle.loads(arguments)), pickle.loads(result))


@pytest.mark.parametrize("release", ["10.0.0.1", "10.0.0.2"])
def test_there_is_a_file(release):
    assert (DATA / f"{release}.pickles.gz").exists()


def test_functions_of_xp_that_were_pickled():
    functions = pickle.loads((DATA / "10.0.0.1.xp.pickle").read_bytes())
    X = rand(3, 3)
    for name in "tanh", "sum", "flip", "tril", "zeros_like":
        assert_same(numpy.asarray(functions[name](X)), numpy.asarray(getattr(numpy, name)(X)))


def listed(name):
    return [line for line in (DATA / name).read_text().splitlines() if line[0] != "#"]


def names_in(pickled):
    found = set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}:{name}")
            return super().find_class(module, name)

    Listing(io.BytesIO(pickled)).load()
    return found


def test_fresh_pickles_name_no_private_code_but_that_listed():
    """Whatever a pickle names has to stay for good, so a new name is a decision."""
    found = set()
    for _, function, arguments in samples():
        function(*arguments)  # Anything that a call leaves on a model counts too.
        found |= names_in(pickle.dumps(arguments))
    private = [name for name in found if name.startswith("torchinc.") and re.search("[.:]_", name)]
    assert sorted(private) == listed("pickled-names.txt")


@pytest.mark.parametrize("old", [*MOVED, *SPLIT])
def test_a_moved_module_is_at_its_old_path(old):
    module = importlib.import_module(f"torchinc.{old}")
    for new in SPLIT.get(old) or [MOVED[old]]:
        for name, value in vars(importlib.import_module(f"torchinc.{new}")).items():
            assert name.startswith("__") or getattr(module, name) is value


def test_released_functions_and_classes_are_where_pickles_look_for_them():
    for name in listed("10.0.0.1.names.txt"):
        assert pkgutil.resolve_name(name).__name__ == name.partition(":")[2]


if __name__ == "__main__":
    entries = [
        (name, function.__name__, pickle.dumps(arguments), pickle.dumps(function(*arguments)))
        for name, function, arguments in samples()
    ]
    with gzip.open(DATA / f"{torchinc.__version__}.pickles.gz", "xb") as file:
        pickle.dump(entries, file)
