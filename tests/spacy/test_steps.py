"""The parser's and the entity recognizer's steps, beside spaCy's own."""

import re
from collections import defaultdict
from xml.etree import ElementTree

import pytest
from helpers import PROGRAMS, run, run_code

STEPS = PROGRAMS / "steps"
# The tests there need the hook, so they can't be imported here.
UNDER_HOOK = [
    f"{path.stem}.{name}"
    for path in sorted(STEPS.glob("*.py"))
    for name in re.findall(r"^def (test_\w+)", path.read_text(), re.MULTILINE)
]


@pytest.fixture(scope="module")
def cases(request, tmp_path_factory):
    """Each selected test's cases, from one pytest under the hook, as starting one takes seconds."""
    selected = [
        item.callspec.params["name"]
        for item in request.session.items
        if getattr(item, "function", None) is test_under_the_hook
    ]
    report = tmp_path_factory.mktemp("steps") / "report.xml"
    tests = [STEPS / name.replace(".", ".py::") for name in selected]
    options = "-q", "--tb=short", "-p", "no:cacheprovider", "-p", "simulator_skips"
    try:
        run("-m", "pytest", *options, "--confcutdir", STEPS, "--junitxml", report, *tests, hook="1")
    except AssertionError:
        # A failed case is reported by its own test. A crash or a failed import fails them all.
        text = report.read_text("utf8") if report.exists() else ""
        if not re.search('<failure|<error message="failed on', text):
            raise
    found = defaultdict(list)
    for case in ElementTree.parse(report).iter("testcase"):
        module = case.get("classname", "").rpartition(".")[2]
        found[f"{module}.{case.get('name', '').partition('[')[0]}"].append(case)
    return found


@pytest.mark.parametrize("name", UNDER_HOOK)
def test_under_the_hook(name, cases):
    assert cases[name], "It didn't run."
    failures = [
        f"{case.get('name')}\n{outcome.text}"
        for case in cases[name]
        for outcome in case
        if outcome.tag in ("failure", "error")
    ]
    if failures:
        pytest.fail("\n\n".join(failures), pytrace=False)
    skips = [case.find("skipped") for case in cases[name]]
    if None not in skips:
        pytest.skip(skips[0].get("message"))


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
    print(run(STEPS / "released.py", pipeline, hook="1", device=device))
