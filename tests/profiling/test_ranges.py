"""Ranges as an NVTX tool and torch.profiler see them."""

import copy
import itertools
import json
import math
import pickle
import shutil
import subprocess
from collections import Counter, defaultdict
from importlib.metadata import PackageNotFoundError, files
from typing import NamedTuple

import pytest
import torch
from graphs import fuses
from helpers import SUPPORT, assert_same, missing, rand, run_code
from layer_cases import window_encoder

from torchinc import api

UNCOLOURED_INTERFACE = "core" if torch.version.cuda else "domain"


class Range(NamedTuple):
    thread: str
    interface: str
    colour: int
    path: tuple


@pytest.fixture(scope="session")
def listener(tmp_path_factory):
    try:
        header = next(file for file in files("nvidia-nvtx") if file.name == "nvToolsExt.h")
    except PackageNotFoundError:
        missing("The NVTX headers are not installed: pip install nvidia-nvtx")
    if not shutil.which("cc"):
        missing("There is no C compiler to build the NVTX listener with.")
    library = tmp_path_factory.mktemp("nvtx") / "listener.so"
    options = "-shared", "-fPIC", f"-I{header.locate().parent.parent}"
    subprocess.run(["cc", *options, SUPPORT / "nvtx_listener.c", "-o", library], check=True)
    return library


@pytest.fixture
def listen(listener, tmp_path, monkeypatch):
    """Run code with the tool attached. Gives its output and ranges, which have to be balanced."""

    def run(code):
        monkeypatch.setenv("NVTX_INJECTION64_PATH", str(listener))
        monkeypatch.setenv("NVTX_LOG", str(tmp_path / "log"))
        output, ranges, stacks = run_code(code, hook="1"), [], defaultdict(list)
        for line in (tmp_path / "log").read_text().splitlines():
            thread, interface, *pushed = line.split("\t")
            stack = stacks[thread]
            if pushed:
                path = (*(stack[-1].path if stack else ()), pushed[1])
                stack.append(Range(thread, interface, int(pushed[0]), path))
                ranges.append(stack[-1])
            else:
                assert stack.pop().interface == interface
        assert not any(stacks.values())
        return output, ranges

    return run


def test_a_tool_sees_the_tree_of_a_pipeline(listen, small_pipeline):
    output, ranges = listen(f"""
        import json, spacy
        nlp = spacy.load({small_pipeline!r})
        spacy.registry.callbacks.get("spacy.models_with_nvtx_range.v1")(1, 2)(nlp)
        encoder = nlp.get_pipe("tok2vec").model
        Y, backprop = encoder.begin_update([nlp.make_doc("A short text.")])
        backprop(Y)

        def paths(node):
            return [[node.name], *([node.name, *p] for child in node.layers for p in paths(child))]

        print(json.dumps(paths(encoder)))
    """)
    paths, colours = json.loads(output), set()
    assert len(paths) > 50
    for phase in "forward", "backprop":
        seen = [each for each in ranges if each.path[-1].endswith(phase)]
        expected = [tuple(f"{name} {phase}" for name in path) for path in paths]
        assert Counter(each.path for each in seen) == Counter(expected)
        (colour,) = {each.colour for each in seen}
        colours.add(colour)
    assert len(colours) == 2
    assert len(ranges) == 2 * len(paths)


def test_spacys_callback_from_a_config(listen, small_pipeline):
    output, ranges = listen(f"""
        import spacy, warnings
        warnings.simplefilter("ignore")  # spaCy can't wrap the methods of its Cython classes.
        callback = {{"@callbacks": "spacy.models_and_pipes_with_nvtx_range.v1"}}
        config = {{"nlp": {{"after_pipeline_creation": callback}}}}
        nlp = spacy.load({small_pipeline!r}, config=config)
        print(nlp("Apple is buying a startup.").ents)
    """)
    assert output == "(Apple,)"
    assert {each.interface for each in ranges} == {UNCOLOURED_INTERFACE}
    maxouts = Counter(each.path[0] for each in ranges if each.path[-1] == "maxout forward")
    assert maxouts["tok2vec predict"] == 5
    assert maxouts.total() == 10


def test_the_recipe_with_a_dummy_model_wraps_shared_nodes_once(listen):
    _, ranges = listen("""
        import numpy
        from thinc.api import Linear, Model, Relu, chain, with_nvtx_range
        shared = Linear(2, 2)
        models = [chain(shared, Relu(2, 2)).initialize(), chain(Relu(2, 2), shared).initialize()]
        for node in Model("dummy", None, layers=models).walk():
            with_nvtx_range(node)
        for model in models:
            model.predict(numpy.ones((1, 2), "f"))
    """)
    assert [each.path[1:] for each in ranges] == [
        *[(), ("linear forward",), ("relu forward",)],
        *[(), ("relu forward",), ("linear forward",)],
    ]


def test_ranges_balance_after_errors_and_across_threads(listen):
    _, ranges = listen("""
        import contextlib, threading, numpy
        from thinc.api import Linear, with_nvtx_range
        from thinc.util import use_nvtx_range
        model = with_nvtx_range(Linear(2, 3), backprop_color=4).initialize()
        together = threading.Barrier(4)

        def work():
            for width in [3, 9] * 25:
                with contextlib.suppress(ValueError), use_nvtx_range("step"):
                    together.wait()
                    model.begin_update(numpy.ones((1, width), "f"))[1](numpy.ones((5, 5), "f"))

        for _ in range(4):
            threading.Thread(target=work).start()
    """)
    assert len({each.thread for each in ranges}) == 4
    assert Counter((each.path, each.interface) for each in ranges) == {
        (("step",), UNCOLOURED_INTERFACE): 200,
        (("step", "linear forward"), UNCOLOURED_INTERFACE): 200,
        (("step", "linear backprop"), "domain"): 100,
    }


def test_colours_are_far_apart(listen):
    _, ranges = listen("""
        from thinc.util import use_nvtx_range
        for colour in range(12):
            with use_nvtx_range("block", colour):
                pass
    """)
    colours = [each.colour.to_bytes(4, "big") for each in ranges]
    assert [colour[0] for colour in colours] == [255] * 12
    assert min(itertools.starmap(math.dist, itertools.combinations(colours, 2))) > 50


def wrapped(model):
    for number, node in enumerate(model.walk()):
        api.with_nvtx_range(node, f"node{number}")
    return model


@pytest.mark.parametrize("is_train", [False, True])
def test_torch_profiler_has_a_range_for_each_node_and_pass(is_train):
    model, X = api.set_dropout_rate(window_encoder(), 0), rand(5, 8)
    expected, saved = model.predict(X), model.to_bytes()
    wrapped(model)
    with torch.profiler.profile() as profiler:
        Y, backprop = model(X, is_train)
        backprop(Y)
    ranges = [event for event in profiler.events() if event.name.startswith("node")]
    numbers, phases = range(len(list(model.walk()))), ("forward", "backprop")
    assert sorted(event.name for event in ranges) == sorted(
        f"node{number} {phase}" for number in numbers for phase in phases
    )
    norms = [event for event in profiler.events() if event.name == "aten::native_layer_norm"]
    assert [event.cpu_parent in ranges for event in norms] == [True, True]
    assert_same(Y, expected)
    assert model.to_bytes() == saved


@pytest.mark.parametrize("push", ["torch.cuda.nvtx.range_push", "nvtx.push_range"])
def test_wrapped_layers_fuse_only_while_nobody_listens(monkeypatch, push):
    model, X = wrapped(window_encoder()), rand(5, 8)
    assert fuses(model, X)
    monkeypatch.setattr(push, lambda *args, **kwargs: None)
    assert not fuses(model, X)


@pytest.mark.parametrize(
    "clone", [api.Model.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_copy_keeps_its_ranges_and_has_its_own_weights(clone):
    layer, X = api.Linear(2, 3).initialize(), rand(4, 3)
    assert api.with_nvtx_range(layer, "head") is layer
    twin, expected = clone(layer), layer.predict(X)
    layer.get_param("W")[:] = 0
    with torch.profiler.profile() as profiler:
        assert_same(twin.predict(X), expected)
    assert "head forward" in {event.name for event in profiler.events()}


WITHOUT_NVTX = """
import sys, warnings
sys.modules["nvtx"] = None  # As where it isn't installed.
import numpy, torch
from torchinc.api import Linear, with_nvtx_range
model = with_nvtx_range(Linear(2, 3), "head", forward_color=1).initialize()
with warnings.catch_warnings(record=True) as caught, torch.profiler.profile() as profiler:
    for _ in range(2):
        Y, backprop = model.begin_update(numpy.ones((4, 3), "f"))
        backprop(Y)
print(*sorted(event.name for event in profiler.events() if event.name.startswith("head")), sep=",")
print(sum("pip install nvtx" in str(warning.message) for warning in caught))
"""
PROFILED = ",".join(["head backprop"] * 2 + ["head forward"] * 2)


def test_torch_profiler_has_the_ranges_without_the_nvtx_package():
    assert run_code(WITHOUT_NVTX).splitlines() == [PROFILED, "0"]


def test_without_the_nvtx_package_a_tool_gets_ranges_from_torch_or_a_warning(listen, tmp_path):
    (tmp_path / "log").touch()
    output, ranges = listen(WITHOUT_NVTX)
    through_torch = [("head forward",), ("head backprop",)] * 2 if torch.version.cuda else []
    assert [each.path for each in ranges] == through_torch
    assert output.splitlines() == [PROFILED, "0" if through_torch else "1"]
