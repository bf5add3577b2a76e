"""What mypy, with and without the plugin, and pyright make of a user's code."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec

import pytest
from helpers import ROOT, missing

# Each line that is wrong says who can tell.
PROGRAM = """
from typing import Any, cast
import numpy
from torchinc.api import Linear, Model, Relu, Softmax, add, chain, concatenate, reduce_max
from torchinc.api import HashEmbed, list2array, list2ragged, ragged2list, with_array
from torchinc.types import Floats1d, Floats2d, Floats3d, Ints2d, Ragged, XY_YZ_OutT

def in_turn(first: Model, *rest: Model) -> Model[Any, XY_YZ_OutT]:  # pyright: ignore
    return first

X, Xr = cast(Floats2d, None), cast(Ragged, None)
dense: Model[Floats2d, Floats2d] = Linear().initialize(X=X).copy()
pooled: Model[Ragged, Floats2d] = chain(reduce_max(), Relu(), Relu(), Softmax())
branches = concatenate(add(Relu(), Relu(), Linear()), Relu())
Y: Floats2d = pooled.predict(Xr)
Y, backprop = pooled.begin_update(Xr)
dXr: Ragged = backprop(Y)
pooled.predict(X)  # everyone
backprop(Xr)  # everyone
swapped: Model[Floats2d, Ragged] = reduce_max()  # everyone
chain(Relu(), reduce_max())  # everyone
chain(Relu(), Relu(), Relu(), reduce_max(), Softmax())  # plugin
add(Relu(), Relu(), reduce_max())  # plugin
concatenate(Relu(), Relu(), reduce_max())  # plugin
in_turn(Relu(), Relu(), reduce_max())  # plugin
wrong: Ragged = chain(Relu(), Relu(), Softmax()).predict(X)  # plugin

def backward(model: Model, X: Floats2d, dY: Floats2d) -> Floats2d:
    row: Floats1d = X[0] / X.sum(axis=0)
    dX: Floats2d = model.ops.alloc2f(*X.shape)
    dX += -2 * model.ops.gemm(dY, X.T)[1:] - row
    dX[0] = numpy.tanh(dX).reshape(-1, 2).mean(axis=1)
    cube: Floats3d = model.ops.swish(X) * 2  # everyone
    ids: Ints2d = model.ops.asarray2f([[0]])  # everyone
    row = X[1:]  # everyone
    return model.ops.softmax(dX) * dY.copy()

encoder = cast(Model[list[str], list[Floats2d]], None)
flat: Model[list[str], Floats2d] = chain(encoder, list2array(), Linear())
to_ragged: Model[list[Floats2d], Ragged] = list2ragged()
to_list: Model[Ragged, list[Floats2d]] = ragged2list()
embed: Model[Ragged, Ragged] = with_array(HashEmbed(4, 10))
with_array(reduce_max())  # everyone
"""


def lines_marked(*marks):
    return {n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith(marks)}


def check(checker, folder, *options):
    if find_spec(checker) is None:
        missing(f"{checker} is not installed.")
    (folder / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", checker, *options, "program.py"]
    return subprocess.run(command, cwd=folder, text=True, capture_output=True, check=False).stdout


@pytest.mark.parametrize("plugin", ["", "torchinc.mypy"])
def test_mypy(tmp_path, tmp_path_factory, plugin):
    # The program uses nothing of torch's, and reading torch would take most of the time.
    settings = f"[mypy]\nplugins = {plugin}\n[mypy-torch.*]\nfollow_imports = skip"
    (tmp_path / "mypy.ini").write_text(settings)
    cache = tmp_path_factory.getbasetemp() / "mypy"
    output = check("mypy", tmp_path, f"--cache-dir={cache}")
    errors = set(map(int, re.findall(r"^program.py:(\d+): error", output, re.M)))
    assert errors == lines_marked("everyone", *["plugin"] * bool(plugin)), output
    if plugin:
        assert "takes torchinc.types._batches.Ragged, but the one before it gives" in output


def test_pyright(tmp_path):
    output = check("pyright", tmp_path, "--outputjson", "--pythonpath", sys.executable)
    problems = json.loads(output)["generalDiagnostics"]
    errors = {
        each["range"]["start"]["line"] + 1 for each in problems if each["severity"] == "error"
    }
    assert errors == lines_marked("everyone"), output


def test_the_package_says_that_it_is_typed():
    assert (ROOT / "torchinc/py.typed").exists()
