"""Briefly fine-tune DistilBERT with a recognizer and a text categorizer. Usage: FOLDER

The entities are model-labelled, by `en_core_web_sm`. The category is whether there are any.
"""

import random
import sys

import spacy
from spacy.cli.init_config import init_config
from spacy.training import Example
from spacy_jobs import texts
from thinc.api import Adam

STEPS, BATCH_SIZE = 60, 8

if __name__ == "__main__":
    config = init_config(lang="en", pipeline=["ner", "textcat"], optimize="accuracy", gpu=True)
    config["components"]["transformer"]["model"]["name"] = "distilbert/distilbert-base-uncased"
    config["training"]["gpu_allocator"] = config["paths"]["vectors"] = None
    nlp = spacy.util.load_model_from_config(config, auto_fill=True)
    spacy.util.fix_random_seed(0)
    labelled = spacy.load("en_core_web_sm").pipe(texts())
    sentences = [each.as_doc() for doc in labelled for each in doc.sents if 4 < len(each) < 25]
    examples = []
    for doc in sorted(sentences, key=lambda doc: len(doc.ents) * random.random())[-400:]:
        entities = [(each.start_char, each.end_char, each.label_) for each in doc.ents]
        cats = {"several": float(len(entities) > 1), "few": float(len(entities) <= 1)}
        gold = {"entities": entities, "cats": cats}
        examples.append(Example.from_dict(nlp.make_doc(doc.text), gold))
    nlp.initialize(lambda: examples)
    optimizers = {"transformer": Adam(3e-5), "ner": Adam(3e-3), "textcat": Adam(1e-3)}
    for _ in range(STEPS):
        nlp.update(random.sample(examples, BATCH_SIZE), sgd=False)
        for name, optimizer in optimizers.items():
            nlp.get_pipe(name).finish_update(optimizer)
    nlp.to_disk(sys.argv[1])
