"""The docstrings' examples run, the pages' links hold, and the architecture lists each folder."""

import doctest
import importlib
import re
from collections import defaultdict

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


def anchors(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf8"))
    titles = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere_and_every_page_is_listed():
    manual, reached = [*ROOT.glob("docs/**/*.md")], defaultdict(set)
    for page in *ROOT.glob("*.md"), *manual:
        for link in re.findall(r"\]\((?!https?:)(\S+?)\)", page.read_text("utf8")):
            path, _, anchor = link.partition("#")
            reached[page.name].add(target := (page.parent / (path or page.name)).resolve())
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, link)
    assert {page.resolve() for page in manual} <= reached["README.md"]
