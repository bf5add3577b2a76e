"""What users have pickled with a release has to open, and work, in every later one.

To add a release's files, run this as a script. It never writes over one.
"""

import gzip
import importlib
import inspect
import io
import pickle
import pkgutil
import re
from itertools import islice

import numpy
import own_layer
import pytest
import torch
from exporting import EXPORTED, exported_case
from helpers import ROOT, assert_same, ints, rand
from layer_cases import CASES, build, randomize
from schedule_cases import SCHEDULES

import torchinc
from torchinc import api, nn, types
from torchinc._startup.moved import MOVED
from torchinc.export import to_torch

DATA = ROOT / "tests" / "data"
RELEASES = "10.0.0.1", "10.0.0.2"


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


def call_exported(module, X):
    Y = module(*module.inputs_for(X))
    outputs = [each.detach().numpy() for each in (Y if isinstance(Y, tuple) else [Y])]
    return outputs, list(module.state_dict())


def load_bytes(name, data, X):
    return build(api, name)[0].from_bytes(data).predict(X)


def call_xp(function, *arguments):
    return numpy.asarray(function(*arguments))


def draw_normal(generator):
    return numpy.asarray(generator.normal(size=3))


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


def exported_samples():
    for name in EXPORTED:
        _, X, module = exported_case(name)
        yield name, call_exported, (module, X)
    own = api.Model("scaled", own_layer.forward, params={"scale": rand(3)})
    model = api.chain(api.with_array(api.chain(api.Gelu(3, 4), own)), api.reduce_sum())
    module = to_torch(model.initialize())  # With no example, it takes each kind of input that fits.
    yield "a user's layer", call_exported, (module, api.Ragged(rand(5, 4), ints(2, 3)))


def bytes_samples():
    for name in CASES:
        model, X = build(api, name)
        randomize(model)
        yield name, load_bytes, (name, model.to_bytes(), X)


def xp_samples():
    xp = api.TorchOps("cpu").xp
    for function in xp.tanh, xp.flip, xp.asarray, xp.linalg.norm:
        yield function.__name__, call_xp, (function, xp.asarray(rand(3, 3)))
    yield "a generator", draw_normal, (xp.random.default_rng(0),)


FILES = {
    "pickles.gz": samples,
    "exported.pickles.gz": exported_samples,
    "bytes.pickles.gz": bytes_samples,
    "xp.pickles.gz": xp_samples,
}


def released():
    for path in sorted(DATA.glob("*.pickles.gz")):
        for name, *stored in pickle.loads(gzip.decompress(path.read_bytes())):
            yield pytest.param(*stored, id=f"{path.name.removesuffix('.pickles.gz')} {name}")


@pytest.mark.parametrize(("function", "arguments", "result"), list(released()))
def test_it_opens_and_gives_what_it_gave(function, arguments, result):
    assert_same(globals()[function](*pickle.loads(arguments)), pickle.loads(result))


def test_each_release_has_its_files():
    assert (DATA / f"{RELEASES[0]}.pickles.gz").exists()
    for release in RELEASES[1:]:
        assert [kind for kind in FILES if not (DATA / f"{release}.{kind}").exists()] == []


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


@pytest.mark.parametrize("release", RELEASES)
def test_released_functions_and_classes_are_where_pickles_look_for_them(release):
    for name in listed(f"{release}.names.txt"):
        assert pkgutil.resolve_name(name).__name__ == name.partition(":")[2]


def test_each_moved_module_is_named_by_what_a_release_stored():
    names = {name for release in RELEASES for name in listed(f"{release}.names.txt")}
    for stored in released():
        names |= names_in(stored.values[1])
    modules = {name.partition(":")[0] + "." for name in names}
    needed = [old for old in MOVED if any(m.startswith(f"torchinc.{old}.") for m in modules)]
    assert needed == list(MOVED)


def public_names_in_private_modules():
    paths = (each.name for each in pkgutil.walk_packages(torchinc.__path__, "torchinc."))
    modules = [importlib.import_module(path) for path in paths if "._" not in path]
    values = [getattr(each, name) for each in modules for name in getattr(each, "__all__", ())]
    defined = filter(lambda value: inspect.isfunction(value) or inspect.isclass(value), values)
    names = {f"{value.__module__}:{value.__qualname__}" for value in defined}
    return sorted(name for name in names if re.fullmatch(r"torchinc[\w.]*\._[\w.]*:\w+", name))


if __name__ == "__main__":
    for kind, make in FILES.items():
        if not (path := DATA / f"{torchinc.__version__}.{kind}").exists():
            entries = [
                (name, call.__name__, pickle.dumps(arguments), pickle.dumps(call(*arguments)))
                for name, call, arguments in make()
            ]
            path.write_bytes(gzip.compress(pickle.dumps(entries)))
    if not (path := DATA / f"{torchinc.__version__}.names.txt").exists():
        heading = "# The public functions and classes that this release defined in private modules."
        path.write_text("\n".join([heading, *public_names_in_private_modules(), ""]))
