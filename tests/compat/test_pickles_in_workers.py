"""A cluster's workers have the driver's packages, but not its environment."""

import gzip
import json
import os
import pickle

import pytest
import spacy
from helpers import PROGRAMS, ROOT, run_code

from torchinc import api

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="It needs fork.")

OWN_CODE = """
import spacy
from thinc.api import Model, Ragged, chain, with_array, Relu

def forward(model, docs, is_train):
    lengths = model.ops.asarray1i([len(doc) for doc in docs])
    return Ragged(model.ops.alloc2f(int(lengths.sum()), 2) + 1, lengths), None

class Own(spacy.pipeline.TrainablePipe):
    def __init__(self, vocab, model):
        self.vocab, self.model, self.name, self.cfg = vocab, model, "own", {}

@spacy.Language.factory("own")
def make(nlp, name):
    return Own(nlp.vocab, chain(Model("own", forward), with_array(Relu(2, 2).initialize())))
"""

# Each pickle is of something that `results` can use.
DRIVER = f"""
import copy, json, pickle, sys, spacy
import cloudpickle
from thinc.api import Adam, Relu
sys.path.append({str(PROGRAMS)!r})
import own, pickled_pipeline
from results import results

nlp = pickled_pipeline.build()
component = spacy.blank("xx").add_pipe("own")
things = dict(
    pipeline=nlp, copied=copy.deepcopy(nlp), after_optimizer=(Adam(), nlp),
    encoder=nlp.get_pipe("tok2vec"), recognizer=nlp.get_pipe("ner"),
    model=nlp.get_pipe("tok2vec").model, own_component=component, own_model=component.model,
    plain=Relu(2, 2).initialize(),
)
for name, thing in things.items():
    open(name + ".pickle", "wb").write(pickle.dumps(thing))
open("closure.pickle", "wb").write(cloudpickle.dumps((lambda nlp: lambda text: nlp(text))(nlp)))
print(json.dumps({{name: results(thing) for name, thing in [*things.items(), ("closure", nlp)]}}))
"""

RESULTS = """
def results(thing):
    import spacy
    thing = thing[-1] if isinstance(thing, tuple) else thing
    text = "Ada met Bob in Oslo"
    doc = spacy.tokens.Doc(getattr(thing, "vocab", spacy.Vocab()), text.split())
    if getattr(thing, "name", "") == "relu":
        return str(thing.predict(thing.ops.alloc2f(1, 2) + 1))
    if getattr(thing, "name", "") == "ner":
        return str(thing(doc).ents)
    if hasattr(thing, "predict"):
        return str(getattr(thing, "model", thing).predict([doc]))
    return str([(token.tag_, token.ent_type_) for token in thing(text)])
"""

# Each is loaded in a fork, which saves importing torch again.
WORKER = """
import json, os, pickle, sys, torch
from results import results
{first}
for name in {names}:
    if os.fork() == 0:
        try:
            thing = pickle.load(open(name + ".pickle", "rb"))
        except pickle.UnpicklingError as error:
            print(json.dumps([name, str(error)]), flush=True)
        else:
            print(json.dumps([name, results(thing)]), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """The folder of the pickles, and what each gave where it was made."""
    folder = tmp_path_factory.mktemp("pickles")
    (folder / "own.py").write_text(OWN_CODE)
    (folder / "results.py").write_text(RESULTS)
    return folder, json.loads(run_code(DRIVER, hook="1", cwd=folder))


def in_workers(folder, names, first=""):
    lines = run_code(WORKER.format(names=list(names), first=first), cwd=folder).splitlines()
    return dict(map(json.loads, lines))


@pytest.mark.parametrize(
    "names",
    [
        ["pipeline"],
        pytest.param(["copied", "closure", "after_optimizer", "encoder"], marks=pytest.mark.slow),
        pytest.param(["recognizer", "model", "own_component", "own_model"], marks=pytest.mark.slow),
    ],
)
def test_a_pickle_turns_the_hook_on(driver, names):
    folder, expected = driver
    assert in_workers(folder, names) == {name: expected[name] for name in names}


def test_after_stock_thinc_a_pickle_works_or_names_the_variable(driver):
    folder, expected = driver
    found = in_workers(folder, expected, first="import spacy, torchinc.api, own")
    assert found.keys() == expected.keys() and found.pop("plain") == expected["plain"]
    assert all("TORCHINC=1" in error for error in found.values()), found


def test_a_pickle_made_without_the_hook_leaves_it_off():
    assert b"turn_on_hook" not in pickle.dumps(api.Relu(2, 2))


@pytest.mark.parametrize("release", ["10.0.0.2"])
def test_a_releases_pipeline_opens_under_the_hook_and_names_it_elsewhere(release, tmp_path):
    stored = gzip.decompress((ROOT / f"tests/data/{release}.pipeline.gz").read_bytes())
    version, pickled, expected = pickle.loads(stored)
    if spacy.__version__ != version:
        pytest.skip("spaCy's own pickles are for one version.")
    with pytest.raises(pickle.UnpicklingError, match="TORCHINC=1"):
        pickle.loads(pickled)
    (tmp_path / "nlp").write_bytes(pickled)
    code = f"""
        import pickle, pickled_pipeline
        print(pickled_pipeline.annotations(pickle.load(open({str(tmp_path / "nlp")!r}, "rb"))))
    """
    assert run_code(code, hook="1", cwd=PROGRAMS) == str(expected)
