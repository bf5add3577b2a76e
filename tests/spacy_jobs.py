"""Work that the spaCy tests run in a child process, on whichever library it has been given.

Usage: spacy_jobs.py RESULT_FILE JOB [ARGS ...]
"""

import multiprocessing
import os
import pickle
import sys
from pathlib import Path

if os.environ.get("TORCHINC") == "call" and __name__ == "__main__":
    __import__("torchinc").install()

import spacy
import thinc
from spacy.tokens import Doc
from spacy.training import Example

ODD_TEXTS = ["", " ", "\n\n", "a", "\N{SNOWMAN} naïve 東京 😀", "x" * 5000]


def texts():
    """The documents of the CoNLL-U file in TEST_CORPUS, or else paragraphs of Python's help."""
    if "TEST_CORPUS" not in os.environ:
        from pydoc_data.topics import topics

        paragraphs = (" ".join(p.split()) for text in topics.values() for p in text.split("\n\n"))
        return [text for text in paragraphs if len(text) > 200][:150]
    documents = Path(os.environ["TEST_CORPUS"]).read_text("utf8").split("# newdoc")[1:]
    return [
        " ".join(line[9:] for line in document.splitlines() if line.startswith("# text = "))
        for document in documents
    ]


def annotations(doc):
    tokens = [(t.tag_, t.head.i, t.dep_, t.lemma_, t.ent_iob_, t.ent_type_) for t in doc]
    return tokens, doc.tensor


def saved_models(nlp):
    models = {name: getattr(pipe, "model", None) for name, pipe in nlp.components}
    return {name: model.to_bytes() for name, model in models.items() if model is not None}


def annotate(pipeline):
    nlp = spacy.load(pipeline)
    odd = [*map(nlp, ODD_TEXTS), *nlp.pipe(ODD_TEXTS), *nlp.pipe(["", ""])]
    return {
        "corpus": list(map(annotations, nlp.pipe(texts()))),
        "odd": list(map(annotations, odd)),
        "long": [annotations(nlp(" ".join(texts())))],
        "bytes": saved_models(nlp),
        "pickle": pickle.dumps(nlp) if pipeline.endswith("sm") else None,
    }


def unpickle(path):
    nlp = pickle.loads(Path(path).read_bytes())
    return list(map(annotations, nlp.pipe(texts())))


@spacy.Language.component("note_library")
def note_library(doc):
    doc.user_data["library"] = thinc.__name__
    return doc


def in_workers(pipeline, method):
    multiprocessing.set_start_method(method)
    nlp = spacy.load(pipeline)
    nlp.add_pipe("note_library")
    here = list(nlp.pipe(texts()[:40]))  # This also starts the thread pool.
    there = list(nlp.pipe(texts()[:40], n_process=2, batch_size=10))
    libraries = {doc.user_data["library"] for doc in there}
    return libraries, list(map(annotations, here)), list(map(annotations, there))


def labelled(nlp, text):
    """An example whose labels follow from the spelling."""
    doc = Doc(nlp.vocab, words=text.split()[:40])
    gold = {
        "tags": [f"<{token.shape_[:3]}>" for token in doc],
        "heads": [token.i + 1 if token.i % 2 and token.i + 1 < len(doc) else 0 for token in doc],
        "deps": ["next" if token.i else "ROOT" for token in doc],
        "entities": ["U-NAME" if token.is_title else "O" for token in doc],
        "cats": {"short": float(len(text) < 300), "long": float(len(text) >= 300)},
    }
    return Example.from_dict(doc, gold)


def train(folder, *components):
    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")
    for name in components:
        nlp.add_pipe(name)
    examples = [labelled(nlp, text) for text in texts()[:80]]
    optimizer = nlp.initialize(lambda: examples)
    initial, batches = saved_models(nlp), spacy.util.minibatch(examples, 4)
    losses = [nlp.update(batch, drop=0.0, sgd=optimizer) for batch in batches]
    nlp.to_disk(folder)
    return {"initial": initial, "losses": losses, **use(folder)}


def use(folder):
    nlp = spacy.load(folder)
    docs = list(nlp.pipe(texts()[80:110]))
    cats = [list(doc.cats.values()) for doc in docs]
    return {"docs": list(map(annotations, docs)), "cats": cats, "bytes": saved_models(nlp)}


if __name__ == "__main__":
    result, job, *arguments = sys.argv[1:]
    Path(result).write_bytes(pickle.dumps((thinc.__name__, globals()[job](*arguments))))
