"""`en_core_web_sm` with a ruler and a span categorizer, from its export to a web server."""

import json
import time

import pytest
import spacy
from exported_folders import export, installed
from helpers import run
from spacy.tokens import DocBin
from spacy.training import Example
from spacy_jobs import texts
from web_servers import ask, serving

SERVICE = """
import json, os, spacy

nlp = spacy.load("en_shipped", config={"onnxruntime.threads": int(os.environ["THREADS"])})
nlp("This warms it up.")

def application(environ, start_response):
    doc = nlp(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])).decode())
    body = json.dumps([os.getpid(), doc.to_json()]).encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
"""


def labelled_by(nlp):
    """The pipeline's own annotations, with its short entities as spans."""
    docs = list(nlp.pipe(texts()))
    for doc in docs:
        doc.spans["sc"] = [span for span in doc.ents if len(span) <= 3]
    return docs


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, nlp = tmp_path_factory.mktemp("wheel"), spacy.load("en_core_web_sm")
    DocBin(docs=(docs := labelled_by(nlp))).to_disk(root / "data.spacy")
    # The ruler contradicts the recognizer on an entity of whichever corpus this is.
    other = max((each for doc in docs for each in doc.ents if each.label_ != "ORG"), key=len)
    patterns = [{"label": "ORG", "pattern": text} for text in ("the US", other.text)]
    nlp.add_pipe("entity_ruler", before="ner").add_patterns(patterns)
    spacy.util.fix_random_seed(0)
    examples = [Example(nlp.make_doc(doc.text), doc) for doc in docs if len(doc) < 80]
    spancat = nlp.add_pipe("spancat", config={"threshold": 0.2})
    spancat.initialize(lambda: examples, nlp=nlp)
    optimizer = nlp.create_optimizer()
    for batch in spacy.util.minibatch(examples * 5, 4):
        spancat.update(batch, sgd=optimizer)
    nlp.to_disk(root / "original")
    export(root / "original", root / "exported")
    return root


@pytest.fixture(scope="module")
def python(root):
    return installed(root / "exported", "shipped", root, "gunicorn")


def test_it_has_the_originals_scores(root, python):
    command = "-m", "spacy", "evaluate"
    run(*command, "original", "data.spacy", "--output", "expected.json", cwd=root)
    run(*command, "en_shipped", "data.spacy", "--output", "found.json", cwd=root, python=python)
    expected, found = (json.loads((root / f"{n}.json").read_text()) for n in ("expected", "found"))
    assert found | {"speed": 0} == expected | {"speed": 0}
    assert 0 < found["spans_sc_f"] < 1 and 0.9 < found["ents_f"] < 1


@pytest.mark.parametrize("threads", ["1", "2"])
def test_a_preloaded_server_answers_and_shuts_down(threads, root, python, capfd):
    (root / "service.py").write_text(SERVICE)
    text = "Ada Lovelace left London for the US in 1835."
    expected = spacy.load(root / "original")(text).to_json()
    options = "--workers 2 --preload --graceful-timeout 300 --bind fd://{fd}"
    workers, deadline = set(), time.monotonic() + 240
    with serving(f"{python} -m gunicorn service {options}", root, THREADS=threads) as port:
        while len(workers) < 2:
            assert time.monotonic() < deadline, "Only one worker ever answered."
            worker, answer = ask(port, text)
            assert answer == expected
            workers.add(worker)
    log = capfd.readouterr().err
    assert log.count("Worker exiting") == 2 and "ERROR" not in log, log
