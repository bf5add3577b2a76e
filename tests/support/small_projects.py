"""Code that writes a config and its data to the working directory, to be run under the hook."""

import srsly
from training_jobs import saved_models

# A tagger and a parser, with model-labelled data.
MAKE_CNN_PROJECT = """
import spacy
from pydoc_data.topics import topics
from spacy.cli.init_config import init_config
from spacy.tokens import DocBin

texts = (" ".join(p.split()) for text in topics.values() for p in text.split("\\n\\n"))
texts = [text for text in texts if 60 < len(text) < 200 and text[0].isalpha()]
docs = list(spacy.load({pipeline!r}, enable=["tok2vec", "tagger", "parser"]).pipe(texts[:100]))
DocBin(docs=docs[:70]).to_disk("train.spacy")
DocBin(docs=docs[70:]).to_disk("dev.spacy")
config = init_config(lang="en", pipeline=["tagger", "parser"], optimize="efficiency")
config["paths"].update(train="train.spacy", dev="dev.spacy")
config["components"]["parser"]["min_action_freq"] = 1
config["components"]["parser"]["model"]["hidden_width"] = 16
config["components"]["tok2vec"]["model"]["encode"].update(width=32, depth=1)
training = config["training"]
training.update(max_steps=26, eval_frequency=8, accumulate_gradient=2)
training["before_update"] = {{"@callbacks": "crash"}}
rate = {{"@schedules": "decaying.v1", "base_rate": 0.01, "decay": 0.1}}
training["optimizer"].update(use_averages=True, learn_rate=rate)
config.to_disk("config.cfg")
"""

MAKE_TRANSFORMER_PROJECT = """
import tiny_transformers as tiny
from spacy.tokens import DocBin

if {plugin!r} == "curated":
    nlp = tiny.curated_pipeline("Roberta")
else:
    tiny.hugging_face_module("Bert").save_pretrained("bert")
    tiny.letter_tokenizer().save_pretrained("bert")
    nlp = tiny.hugging_face_pipeline("bert")
DocBin(docs=[each.reference for each in tiny.examples(nlp, tiny.texts(40))]).to_disk("docs.spacy")
config = nlp.config
config["paths"].update(train="docs.spacy", dev="docs.spacy")
config["training"].update(max_steps=6, eval_frequency=3, accumulate_gradient=2)
config["training"]["batcher"]["size"] = 250
config["training"]["before_update"] = {{"@callbacks": "note"}}
config.to_disk("config.cfg")
"""


def learned(project):
    """Of a transformer, only its weights: spacy-transformers rewrites its settings as it loads."""
    files = saved_models(project / "out")
    for name in files.keys() & {"model-best/transformer/model", "model-last/transformer/model"}:
        shims = [shim for node in srsly.msgpack_loads(files[name])["shims"] for shim in node]
        (files[name],) = (srsly.msgpack_loads(shim)["state"] for shim in shims)
    return files
