"""Exporting a pipeline, and comparing the folder with the original."""

import json

import pytest
from helpers import ROOT, run

PROGRAM = ROOT / "tests/programs/annotating.py"
ODD_TEXTS = ["", "One", " ", "Zoë  paid €5\n\nin Zürich 😀", ""]


def export(*arguments, status=0):
    return run("-m", "torchinc", "export", *arguments, status=status, timeout=900)


def annotations(pipeline, texts, tmp_path, *before, **options):
    (path := tmp_path / "texts.json").write_text(json.dumps(texts), "utf8")
    return json.loads(run(*before, PROGRAM, pipeline, path, timeout=900, **options))


def agreement(found, expected):
    """For each way of calling: how many tokens have all the original's annotations, of how many."""
    assert found["names"] == expected["names"]
    counts = {}
    for way, docs in expected["results"].items():
        pairs = list(zip(found["results"][way], docs, strict=True))
        for ours, theirs in pairs:
            assert ours["cats"] == pytest.approx(theirs["cats"], abs=1e-4)
        same = [a == b for x, y in pairs for a, b in zip(x["tokens"], y["tokens"], strict=True)]
        counts[way] = sum(same), len(same)
    return counts
