"""Why each of some changed transformer pipelines can't be exported, as JSON. Run it under the hook.

Usage: transformer_refusals.py FOLDER
"""

import json
import sys
from pathlib import Path

import spacy
from thinc.api import Model, chain, noop, reduce_mean

sys.path.append(str(Path(__file__).parents[1] / "support"))
from random_pipelines import named
from transformer_exports import PIPELINES

from torchinc._spacy.export.folder import export
from torchinc.export import ExportError


def node_named(nlp, component, name):
    return next(node for node in nlp.get_pipe(component).model.walk() if node.name == name)


def first_tokens(docs):
    return [[doc[:3]] for doc in docs]


def own_spans(nlp):
    nlp.get_pipe("transformer").model.attrs["get_spans"] = first_tokens


def gaps_between_spans(nlp):
    nlp.get_pipe("transformer").model.attrs["get_spans"].keywords["stride"] = 99


def own_spans_beside_another_network(nlp):
    own_spans(nlp)
    bag = named("TextCatBOW.v3", exclusive_classes=True, ngram_size=1, no_output_layer=False)
    other = spacy.blank("en", vocab=nlp.vocab)
    topics = other.add_pipe("textcat", "topics", config={"model": bag | {"length": 8}})
    topics.add_label("a"), topics.add_label("b")
    other.initialize()
    nlp.add_pipe("topics", source=other)


def own_pooling(nlp):
    pooling = chain(reduce_mean(), noop())
    nlp.get_pipe("ner").model.replace_node(node_named(nlp, "ner", "reduce_mean"), pooling)


def own_tokenizer(nlp):
    tokenizer = nlp.get_pipe("transformer").model.tokenizer
    tokenizer.__class__ = type("Mine", (type(tokenizer),), {})


def own_piece_encoder(nlp):
    encoder = node_named(nlp, "transformer", "byte_bpe_encoder")
    nlp.get_pipe("transformer").model.replace_node(encoder, Model("mine", lambda *_: None))


def branching_on_values(nlp):
    def hook(module, inputs, output):
        return output if output.sum() > 0 else -output

    nlp.get_pipe("transformer").model.transformer.embeddings.register_forward_hook(hook)


def no_transformer(nlp):
    nlp.remove_pipe("transformer")


CHANGES = {
    "distilbert": (
        *(own_spans, own_spans_beside_another_network, own_pooling, own_tokenizer),
        *(gaps_between_spans, branching_on_values, no_transformer),
    ),
    "curated-roberta": (own_piece_encoder,),
}

if __name__ == "__main__":
    root, refusals = Path(sys.argv[1]), {}
    for name, changes in CHANGES.items():
        PIPELINES[name](root / f"{name}-model").to_disk(root / name)
        for change in changes:
            change(nlp := spacy.load(root / name))
            progress = []
            try:
                export(nlp, root / "exported", ["a b"], progress.append)
            except ExportError as error:
                refusals[change.__name__] = str(error), progress
    print(json.dumps(refusals))
