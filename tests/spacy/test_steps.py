"""The parser's and the entity recognizer's steps, beside spaCy's own."""

import pytest
from helpers import PROGRAMS, run, run_code


def test_on_random_weights_and_documents():
    """These need the hook, so they run in a pytest of their own."""
    folder = PROGRAMS / "steps"
    names = "predicting", "training", "choosing", "batching", "mending", "probing"
    files = [folder / f"{name}.py" for name in names]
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
        nlp.set_error_handler(spacy.util.ignore_error)
        assert type(nlp.get_pipe("ner")) is not spacy.pipeline.EntityRecognizer
        open("nlp", "wb").write(pickle.dumps(nlp))
    """
    read = """
        import pickle, spacy, sys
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


NEXT_RELEASE = """
    import sys
    from torchinc import install
    from torchinc._spacy import patches
    patches.KNOWN_VERSIONS = patches.SpecifierSet("==3.8.0")
    install()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "change, steps",
    [
        ("", "torchinc's steps"),
        (
            "sys.modules['torchinc._spacy.parser.arcs'] = None",
            "spaCy's steps, as spaCy's parser is",
        ),
    ],
    ids=["the same rules", "a failed import"],
)
def test_an_unknown_release(change, steps):
    code = f"""{NEXT_RELEASE}
    {change}
    import spacy
    assert not hasattr(spacy.pipeline.Tagger.update, "__wrapped__")  # No stand-in for devices.
    from torchinc._cli import main
    main(["info"])
    nlp = spacy.blank("en")
    nlp.add_pipe("ner").add_label("A")
    nlp.initialize()
    assert nlp("Some words").has_annotation("ENT_IOB")
    """
    assert f"parser    {steps}" in run_code(code)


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
