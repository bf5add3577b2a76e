"""Ranges as Nsight Systems itself records them. `nsys` has to be on the PATH."""

import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

TRAIN = """
import numpy
from thinc.api import Linear, Relu, chain, with_nvtx_range, wrap_model_recursive
from thinc.util import use_nvtx_range

model = chain(Relu(4, 3), Linear(2, 4)).initialize()
wrap_model_recursive(model, lambda node: with_nvtx_range(node, forward_color=1, backprop_color=2))
for _ in range(3):
    with use_nvtx_range("step"):
        Y, backprop = model.begin_update(numpy.ones((5, 3), "f"))
        backprop(Y)
"""


def ranges(folder, *arguments):
    """(start, end, colour, name) of each range of a `torchinc` command, outer ones first."""
    nsys = "nsys", "profile", "--trace=nvtx", "--sample=none", "--export=sqlite", "--output=report"
    subprocess.run([*nsys, sys.executable, "-m", "torchinc", *arguments], cwd=folder, check=True)
    query = """
        SELECT start, end, color, coalesce(text, value) FROM NVTX_EVENTS
        LEFT JOIN StringIds ON id = textId WHERE end IS NOT NULL ORDER BY start
    """
    with closing(sqlite3.connect(folder / "report.sqlite")) as report:
        return report.execute(query).fetchall()


def paths(found):
    return Counter(
        tuple(name for start, end, _, name in found if start <= inner[0] and inner[1] <= end)
        for inner in found
    )


def test_wrapped_layers(tmp_path):
    found, expected = ranges(tmp_path, "run", "-c", TRAIN), [("step",)]
    colours = []
    for phase in "forward", "backprop":
        top = "step", f"relu>>linear {phase}"
        expected += [top, (*top, f"relu {phase}"), (*top, f"linear {phase}")]
        colours += {colour for *_, colour, name in found if name.endswith(phase)}
    assert paths(found) == dict.fromkeys(expected, 3)
    assert len(colours) == len(set(colours)) == 2


def test_the_profile_command(tmp_path, small_pipeline):
    (tmp_path / "texts.txt").write_text("Apple is buying a startup.\nIt is in London.\n")
    found = paths(ranges(tmp_path, "profile", small_pipeline, "texts.txt"))
    assert {"tokenizer", "tok2vec", "tagger", "parser", "ner"} <= {path[0] for path in found}
    assert any(path[0] == "tok2vec" and path[-1].startswith("fused") for path in found)
