"""Published transformers, each in a child process. The small random ones run in CI."""

import pickle

import numpy
import pytest
from helpers import PROGRAMS, assert_same, run_code

SAVE = """
parameters = next(node for node in model.walk() if node.shims).shims[0]._model.parameters()
gradients = [to_numpy(each.grad.flatten()[::97]) for each in parameters if each.grad is not None]
with open("results", "wb") as file:
    pickle.dump((tokens, numpy.concatenate(states), gradients), file)
"""
PREPARE = f"""
import numpy, pickle, spacy, sys, torch
sys.path.append({str(PROGRAMS)!r})
from spacy_jobs import texts
from thinc.api import Ragged, get_current_ops, to_numpy

ops, chance, sample = get_current_ops(), numpy.random.default_rng(0), texts()[::-3]
words = numpy.cumsum([len(text.split()) for text in sample])
texts = [*sample[: words.searchsorted(2000) + 1], "", "a"]
few = [" ".join(text.split()[:size]) for text, size in zip(texts, (70, 2, 30, 5, 9, 3))]

def without_dropout(model):
    for module in next(node for node in model.walk() if node.shims).shims[0]._model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    return model

def noise(*shape):
    return ops.asarray(chance.normal(size=shape).astype("float32"))
"""
CURATED = """
nlp = spacy.load("en_core_web_trf")
docs = list(nlp.pipe(texts))
tokens = [(t.tag_, t.head.i, t.dep_, t.lemma_, t.ent_iob_, t.ent_type_) for d in docs for t in d]
states = [to_numpy(doc._.trf_data.last_hidden_layer_state.dataXd) for doc in docs]
model = without_dropout(nlp.get_pipe("transformer").model)
Y, backprop = model.begin_update(list(map(nlp.make_doc, few)))
backprop([[Ragged(noise(*y.dataXd.shape), y.lengths) for y in layers] for layers in Y.all_outputs])
"""
DISTILBERT = """
nlp = spacy.blank("en")
nlp.add_pipe("transformer", config={"model": {"name": "distilbert/distilbert-base-uncased"}})
nlp.initialize()
data = [doc._.trf_data for doc in nlp.pipe(texts) if len(doc)]
tokens = [piece for each in data for span in each.wordpieces.strings for piece in span]
states = [to_numpy(each.tensors[0])[each.wordpieces.attention_mask > 0] for each in data]
model = without_dropout(nlp.get_pipe("transformer").model)
Y, backprop = model.begin_update(list(map(nlp.make_doc, few)))
mask = ops.asarray(Y.wordpieces.attention_mask[..., None])
backprop(Y.unsplit_by_doc([[noise(*Y.tensors[0].shape) * mask]]))
"""


def results(code, folder, **options):
    run_code(PREPARE + code + SAVE, cwd=folder, timeout=900, **options)
    return pickle.loads((folder / "results").read_bytes())


@pytest.fixture(scope="module", params=[CURATED, DISTILBERT], ids=["en_core_web_trf", "distilbert"])
def on_thinc(request, tmp_path_factory):
    return request.param, results(request.param, tmp_path_factory.mktemp("thinc"))


@pytest.mark.parametrize("device", ["", "sim"], ids=["numpy", "sim"])
def test_annotations_states_and_gradients(tmp_path, on_thinc, device, monkeypatch):
    if device:  # transformers' search for faster kernels refuses a device that it doesn't know.
        monkeypatch.setenv("USE_HUB_KERNELS", "NO")
    code, expected = on_thinc
    tokens, states, gradients = results(code, tmp_path, hook="1", device=device)
    assert len(tokens) > 2000
    assert tokens == expected[0]
    numpy.testing.assert_allclose(states, expected[1], rtol=0, atol=1e-4)
    largest = max(abs(gradient).max() for gradient in expected[2])
    assert largest > 1
    assert_same(gradients, expected[2], atol=1e-5 * largest)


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
