"""A model's line, table and picture."""

import re
from xml.etree import ElementTree

import pytest
import torch
from helpers import ROOT, rand, run
from layer_cases import CASES, build, window_encoder

from torchinc import api
from torchinc.inspection import summary
from torchinc.profiling import profile


def texts_in(svg):
    return [
        each.text for each in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    ]


def row(model, name):
    return next(" ".join(line.split()) for line in str(summary(model)).splitlines() if name in line)


def test_repr_is_one_short_line():
    assert repr(api.Linear(2)) == "<Model 'linear' nI=? nO=2, not initialized>"
    assert repr(api.Maxout(2, 4).initialize()) == "<Model 'maxout' nI=4 nO=2 nP=3, 30 parameters>"
    assert repr(api.PyTorchWrapper(torch.nn.Linear(4, 3))) == "<Model 'pytorch', 15 parameters>"
    assert len(repr(window_encoder(depth=50))) < 80
    assert repr(object.__new__(api.Model)).startswith("<torchinc.model.Model object")


@pytest.mark.parametrize("name", CASES)
def test_every_layer_is_shown_and_left_as_it_was(name):
    model, _ = build(api, name)
    before, found = (api.Model.global_id, model.to_bytes()), summary(model)
    assert "#1" in str(found) and any("#" in text for text in texts_in(found.to_svg()))
    assert "<svg" in model._repr_html_() and (api.Model.global_id, model.to_bytes()) == before


def test_repeats_are_folded_and_counted_in_full():
    model = window_encoder(depth=5)
    assert str(summary(model)).count("maxout#") == 1
    assert re.fullmatch(r"5 times: #4 to #43 3,080", row(model, "times"))
    assert {"5 times", "residual", "+"} <= set(texts_in(summary(model).to_svg()))
    list(model.walk(order="dfs_pre"))[-2].set_param("G", rand(8, dtype="float64"))
    assert "4 times" in row(model, "times") and "not float32" in row(model, "float64")


def test_numbers_are_the_profilers():
    model = api.chain(api.Relu(3, 4, normalize=True), api.concatenate(api.Gelu(2, 3), api.noop()))
    with profile(model.initialize(), each_node=True) as report:
        model.predict(rand(2, 4))
    leaves = {each.name for each in report.rows if each.kind == "layer" and not each.children}
    assert len(leaves) == 4 and leaves <= set(str(summary(model)).split())


def test_a_shared_layer_is_marked_and_counted_once():
    layer = api.Linear(3, 3).initialize()
    model = api.chain(layer, api.Logistic(), layer)
    assert "(shared: the same as #2)" in str(summary(model))
    assert str(summary(model)).endswith("12 parameters in 3 layers.")


def test_it_says_what_is_fused_and_why_not():
    own = api.Model("own", lambda model, X, is_train: (X, None))
    picker = api.array_getitem([0, 1])
    model = api.chain(api.Gelu(3, 3), api.Swish(3, 3), picker, own, api.Linear(3, 3)).initialize()
    model.predict(rand(2, 3))
    assert row(model, "gelu#").endswith("float32 cpu fused")
    assert "alone: its index picks rows" in row(model, "getitem#")
    assert row(model, "own#").endswith(
        "alone: its backprop is hand-written; torchinc.nn.torch_forward would let it fuse"
    )
    assert row(model, "linear#").endswith("alone: no neighbour to fuse with")


def test_the_device_is_named():
    with api.use_ops("torch", device="sim"):
        assert "float32 sim" in row(api.Linear(2, 2).initialize(), "linear#")


def test_an_uninitialized_model():
    found = summary(api.chain(api.Relu(3), api.Softmax()))
    assert "nI=? nO=3" in str(found) and "not initialized" in str(found)
    assert "? \u2192 3" in texts_in(found.to_svg())


@pytest.mark.parametrize("nest", [api.chain, lambda a, b: api.concatenate(b, a)])
def test_thousands_of_layers_however_nested(nest):
    model = api.Linear(1, 1)
    for width in range(1000):
        model = nest(model, api.Linear(width + 1, 1))
        model.name = "deep"
    assert str(summary(model)).endswith("in 2,001 layers. Some layers are not initialized.")
    assert texts_in(summary(model).to_svg())


def test_names_stay_text():
    layer = api.Linear(2, 2).initialize()
    layer.name = '<b a="$x">{0}&\x1b\n\ud800'
    with profile(layer) as report:
        layer.predict(rand(1, 2))
    found = summary(layer)
    for page in found.to_html(title=layer.name[:9]), layer._repr_html_(), report._repr_html_():
        assert "<b a" not in page and "&lt;b a" in page and page.encode("utf8")
    assert texts_in(found.to_svg())[0] == '<b a="$x">{0}&\ufffd \ufffd #1'
    assert "\x1b" not in str(found) + repr(layer)


@pytest.mark.slow
def test_the_command(small_pipeline, tmp_path):
    table = run("-m", "torchinc", "inspect", small_pipeline, "--html", path := tmp_path / "a.html")
    assert table.count("(listens to tok2vec)") == 2 and "senter (disabled)" in table
    assert re.search(r"maxout#39 +nI=288 nO=96 nP=3 +83,232 +float32 +cpu +fused", table)
    page = path.read_text("utf8")
    assert "<svg" in page and "<table" in page and not re.search(r"src=|href=|<script", page)
    assert "Can't find model" in run("-m", "torchinc", "inspect", tmp_path / "none", status=1)


@pytest.mark.slow
def test_the_notebook():
    nbformat, nbclient = map(pytest.importorskip, ("nbformat", "nbclient"))
    notebook = nbformat.read(ROOT / "examples/seeing_a_model.ipynb", 4)
    cells = nbclient.NotebookClient(notebook, timeout=300).execute().cells[1:]
    model, found, report = (cell.outputs[-1].data["text/html"] for cell in cells)
    assert "<svg" in model and "bidirectional" in model
    assert "<svg" in found and "<table" in found
    assert "<table" in report and "lstm#" in report
