"""A tagger with a new layer. Run it with TORCHINC=1: docs/layers.md goes on to export it."""

import spacy
import torch
from spacy.ml.models import MultiHashEmbed
from spacy.training import Example

from torchinc import api
from torchinc.nn import torch_forward


@torch_forward(rowwise=True)
def gate(X, W):
    return torch.nn.functional.glu(X @ W.T)


def init(model, X=None, Y=None):
    shape = 2 * model.get_dim("nO"), model.get_dim("nI")
    model.set_param("W", api.glorot_uniform_init(model.ops, shape))


@spacy.registry.architectures("GatedEncoder.v1")
def GatedEncoder(width: int) -> api.Model:
    layer = api.Model("gate", gate, init=init, dims={"nO": width, "nI": 3 * width})
    encode = api.with_array(api.chain(api.expand_window(1), layer), pad=1)
    return api.chain(MultiHashEmbed(width, ["NORM"], [500], False), encode)


if __name__ == "__main__":
    nlp, encoder = spacy.blank("en"), {"@architectures": "GatedEncoder.v1", "width": 32}
    nlp.add_pipe("tagger", config={"model": {"tok2vec": encoder}})
    tagged = {"we can fish": ["PRON", "AUX", "VERB"], "a fish can": ["DET", "NOUN", "NOUN"]}
    data = [Example.from_dict(nlp.make_doc(text), {"tags": tags}) for text, tags in tagged.items()]
    optimizer = nlp.initialize(lambda: data)
    for _ in range(50):
        nlp.update(data, sgd=optimizer)
    print([token.tag_ for token in nlp("we can fish")])
    nlp.to_disk("gated_tagger")
