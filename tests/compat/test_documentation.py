"""The docstrings' examples run, and the architecture page lists every folder."""

import doctest
import importlib

import pytest
from helpers import ROOT

PACKAGES = "checkpoint distributed export inspection nn profiling testing"


@pytest.mark.parametrize("name", PACKAGES.split())
def test_examples_in_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        outcome = doctest.testmod(importlib.import_module(f"torchinc.{name}"), raise_on_error=True)
    except doctest.UnexpectedException as failure:
        raise failure.exc_info[1] from None
    assert outcome.attempted


def test_every_folder_is_in_the_architecture():
    page = (ROOT / "docs" / "architecture.md").read_text("utf8")
    folders = [path.parent for path in (ROOT / "torchinc").rglob("__init__.py")]
    names = [folder.relative_to(ROOT / "torchinc").as_posix() for folder in folders]
    names += {path.parent.name for path in (ROOT / "tests").glob("*/*.py")}
    assert [name for name in names if name != "." and f"`{name}/`" not in page] == []
