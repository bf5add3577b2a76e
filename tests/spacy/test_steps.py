"""The parser's and the entity recognizer's steps, beside spaCy's own."""

import pytest
from helpers import PROGRAMS, run, run_code


def test_on_random_weights_and_documents():
    """These need the hook, so they run in a pytest of their own."""
    folder = PROGRAMS / "steps"
    files = [folder / f"{name}.py" for name in ("predicting", "training", "choosing")]
    options = "-q", "--tb=short", "-p", "no:cacheprovider", "-p", "simulator_skips"
    print(run("-m", "pytest", *options, "--confcutdir", folder, *files, hook="1"))


@pytest.mark.slow
def test_the_switch_leaves_spacy_alone(monkeypatch, tmp_path):
    """And a pickle gives the class that the process which loads it would build."""
    write = """
        import pickle, spacy
        nlp = spacy.blank("en")
        nlp.add_pipe("ner").add_label("A")
        nlp.initialize()
        assert type(nlp.get_pipe("ner")) is not spacy.pipeline.EntityRecognizer
        open("nlp", "wb").write(pickle.dumps(nlp))
    """
    read = """
        import pickle, spacy, sys
        assert spacy.ml.tb_framework.ParserStepModel is spacy.ml.parser_model.ParserStepModel
        assert "torchinc._spacy.parser" not in sys.modules
        nlp = pickle.loads(open("nlp", "rb").read())
        assert type(nlp.get_pipe("ner")) is spacy.pipeline.EntityRecognizer
        assert nlp("Some words").has_annotation("ENT_IOB")
        from torchinc._cli import main
        main(["info"])
    """
    run_code(write, hook="1", cwd=tmp_path)
    monkeypatch.setenv("TORCHINC_PARSER", "0")
    assert "spaCy's steps, as TORCHINC_PARSER is 0" in run_code(read, hook="1", cwd=tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("hook, when", [("1", ""), (None, ", once the hook is active")])
def test_info(hook, when):
    assert (
        f"parser    torchinc's steps{when}" in run("-m", "torchinc", "info", hook=hook).splitlines()
    )


@pytest.mark.slow
@pytest.mark.parametrize("device", ["", "sim"], ids=["numpy", "sim"])
def test_released_pipelines(pipeline, device):
    print(run(PROGRAMS / "steps" / "released.py", pipeline, hook="1", device=device))
