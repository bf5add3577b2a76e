"""Transformer pipelines, each in a child process under the hook."""

import pickle

import numpy
import pytest
from helpers import PROGRAMS, run_code

ANNOTATE = f"""
import pickle, spacy, sys
sys.path.append({str(PROGRAMS)!r})
from spacy_jobs import texts
from thinc.api import to_numpy
docs = spacy.load("en_core_web_trf").pipe([*texts(), "a"])
results = [
    (
        [(t.tag_, t.head.i, t.dep_, t.lemma_, t.ent_iob_, t.ent_type_) for t in doc],
        to_numpy(doc._.trf_data.last_hidden_layer_state.dataXd),
    )
    for doc in docs
]
with open("results", "wb") as file:
    pickle.dump(results, file)
"""


def annotations(folder, **options):
    run_code(ANNOTATE, cwd=folder, timeout=900, **options)
    tokens, states = zip(*pickle.loads((folder / "results").read_bytes()))
    return [token for doc in tokens for token in doc], numpy.concatenate(states)


@pytest.fixture(scope="module")
def on_thinc(tmp_path_factory):
    return annotations(tmp_path_factory.mktemp("thinc"))


@pytest.mark.parametrize("device", ["", "cpu"], ids=["numpy", "torch"])
def test_en_core_web_trf(tmp_path, on_thinc, device):
    tokens, states = annotations(tmp_path, hook="1", device=device)
    assert len(tokens) > 2000
    assert tokens == on_thinc[0]
    numpy.testing.assert_allclose(states, on_thinc[1], rtol=0, atol=1e-4)


TRAIN = """
import spacy, thinc
from spacy.training import Example
from thinc.api import Adam, fix_random_seed
fix_random_seed(0)
nlp = spacy.blank("en")
nlp.add_pipe("transformer", config={"model": {"name": "distilbert/distilbert-base-uncased"}})
listener = {
    "@architectures": "spacy-transformers.TransformerListener.v1",
    "pooling": {"@layers": "reduce_mean.v1"},
}
nlp.add_pipe("tagger", config={"model": {"@architectures": "spacy.Tagger.v2", "tok2vec": listener}})
data = {"I like green eggs": "N V J N", "Eat blue ham": "V J N"}
examples = [Example.from_dict(nlp.make_doc(text), {"tags": data[text].split()}) for text in data]
nlp.initialize(lambda: examples)
module = nlp.get_pipe("transformer").model.transformer
before, optimizer = list(module.parameters())[-1].detach().clone(), Adam(2e-4)
losses = [nlp.update(examples, sgd=optimizer)["tagger"] for _ in range(6)]
assert losses[-1] < losses[0] and not list(module.parameters())[-1].equal(before)
assert [" ".join(token.tag_ for token in doc) for doc in nlp.pipe(data)] == list(data.values())
nlp.to_disk("trained")
print(thinc.__name__)
"""

RELOAD = """
import spacy
print(*(token.tag_ for token in spacy.load("trained")("I like green eggs")))
"""


@pytest.mark.parametrize("device", ["", "cpu"], ids=["numpy", "torch"])
def test_spacy_transformers(tmp_path, device):
    assert run_code(TRAIN, cwd=tmp_path, hook="1", device=device).endswith("torchinc")
    assert run_code(RELOAD, cwd=tmp_path, hook="1", device=device) == "N V J N"
    assert run_code(RELOAD, cwd=tmp_path) == "N V J N"
