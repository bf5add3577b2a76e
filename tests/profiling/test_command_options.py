"""What the commands' options have in common."""

import re
from argparse import ArgumentParser

import pytest
from helpers import run

from torchinc._cli import export, info, inspect, main, profile, train
from torchinc._cli import run as run_command

FACTORY = """
from spacy import Language

@Language.component("shouting")
def shout(doc):
    print(doc.text.upper())
    return doc
"""
SAVING = "import loud, spacy; (nlp := spacy.blank('de')).add_pipe('shouting'); nlp.to_disk('saved')"


@pytest.mark.parametrize("command", [export, info, inspect, profile, run_command, train])
def test_each_option_has_help(command):
    parser = ArgumentParser()
    with pytest.raises(SystemExit):
        command.main(["--help"], parser)
    assert [each.dest for each in parser._actions if not each.help] == []


def test_run_lists_what_it_takes(capsys):
    with pytest.raises(SystemExit):
        main(["run", "--help"])
    listed = re.findall(r"^  ([-\w]+)", capsys.readouterr().out, re.M)
    assert listed == ["SCRIPT", "ARGS", "-h", "--device", "--precision", "-m", "-c"]


@pytest.mark.slow
@pytest.mark.parametrize("command", [["inspect", "saved"], ["profile", "saved", "texts"]])
def test_code_is_imported_before_the_pipeline_loads(tmp_path, command):
    (tmp_path / "loud.py").write_text(FACTORY)
    (tmp_path / "texts").write_text("One sentence.")
    run("-c", SAVING, cwd=tmp_path)
    assert "ONE SENTENCE." in run("-m", "torchinc", *command, "--code", "loud.py", cwd=tmp_path)
