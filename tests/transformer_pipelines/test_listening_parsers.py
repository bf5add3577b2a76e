"""A parser that listens to a transformer keeps its batches whole, unless its pooling could tell."""

from helpers import run_code

LISTENERS = """
import spacy
from spacy.ml.models.parser import build_tb_parser_model
from spacy_curated_transformers.models import listeners, scalar_weight
from spacy_transformers.architectures import transformer_listener_tok2vec_v1
from thinc.api import Linear, chain, expand_window, reduce_mean
from torchinc._spacy.parser.batching import allows_any_batch

def hugging_face(pooling):
    listener = transformer_listener_tok2vec_v1(pooling)
    listener.get_ref("listener").set_dim("nO", 8)
    return listener

def curated(pooling):
    return listeners.build_last_transformer_layer_listener_v1(8, pooling)

def weighted(pooling):
    weighting = scalar_weight.build_scalar_weight_v1(num_layers=2)
    return listeners.build_scalar_weighting_listener_v1(8, weighting, pooling)

for listener in hugging_face, curated, weighted:
    windowed = chain(reduce_mean(), expand_window(1), Linear(8, 24).initialize())
    for pooling in reduce_mean(), windowed:
        model = build_tb_parser_model(listener(pooling), "ner", False, 8, 2, True)
        model.layers[0].layers[-1].initialize(X=model.ops.alloc2f(1, 8))
        print(allows_any_batch(model), allows_any_batch(model))
"""


def test_which_listeners_allow_any_batch():
    whole, cut = "True True", "False False"
    assert run_code(LISTENERS, hook="1").splitlines() == [whole, cut, whole, cut, cut, cut]
