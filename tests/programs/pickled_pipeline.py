"""A tiny pipeline, and what it predicts. Run this under the hook to add a release's pickle."""

import gzip
import pickle
from pathlib import Path

import spacy
from spacy.training import Example

TEXT = "Ada met Bob in Oslo and the firm paid them well"


def build():
    nlp = spacy.blank("xx")
    nlp.tokenizer = spacy.tokenizer.Tokenizer(nlp.vocab)
    encoder = {"@architectures": "spacy.HashEmbedCNN.v2", "width": 8, "depth": 1, "embed_size": 20}
    listener = {"@architectures": "spacy.Tok2VecListener.v1", "width": 8, "upstream": "*"}
    nlp.add_pipe("tok2vec", config={"model": encoder})
    nlp.add_pipe("tagger", config={"model": {"tok2vec": listener}})
    nlp.add_pipe("ner", config={"model": {"tok2vec": encoder, "hidden_width": 8}})
    gold = {"tags": list("NVNPNCDNVNA"), "entities": [(0, 3, "A"), (8, 11, "A"), (15, 19, "B")]}
    examples = [Example.from_dict(nlp.make_doc(TEXT), gold)]
    optimizer = nlp.initialize(lambda: examples)
    optimizer.learn_rate = 0.05
    for _ in range(25):
        nlp.update(examples, sgd=optimizer)
    for listener in nlp.get_pipe("tok2vec").listeners:  # Its callback can't be pickled.
        listener.receive(None, None, None)
    return nlp


def annotations(nlp):
    return [(token.tag_, token.ent_iob_, token.ent_type_) for token in nlp(TEXT)]


if __name__ == "__main__":
    import thinc

    assert thinc.__name__ == "torchinc"
    nlp = build()
    print(annotations(nlp))
    with gzip.open(
        Path(__file__).parents[1] / f"data/{thinc.__version__}.pipeline.gz", "xb"
    ) as file:
        pickle.dump((spacy.__version__, pickle.dumps(nlp), annotations(nlp)), file)
