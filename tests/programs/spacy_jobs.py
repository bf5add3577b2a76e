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
import torch
from spacy.tokens import Doc
from spacy.training import Example
from thinc.api import get_current_ops, to_numpy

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
    return tokens, to_numpy(doc.tensor)


def saved_models(nlp):
    models = {name: getattr(pipe, "model", None) for name, pipe in nlp.components}
    return {name: model.to_bytes() for name, model in models.items() if model is not None}


def annotate_corpus(pipeline):
    if not os.environ.get("TORCHINC_DEVICE"):
        torch.set_num_threads(2)
    nlp = spacy.load(pipeline)
    odd = [*map(nlp, ODD_TEXTS), *nlp.pipe(ODD_TEXTS), *nlp.pipe(["", ""])]
    docs = {"corpus": nlp.pipe(texts()), "odd": odd}
    return {
        **{name: list(map(annotations, docs[name])) for name in docs},
        "bytes": saved_models(nlp),
        "handled": handle_docs(nlp),
    }


def annotate(pipeline):
    nlp = spacy.load(pipeline)
    return {
        **annotate_corpus(pipeline),
        "long": [annotations(nlp(" ".join(texts())))],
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
    torch.set_num_threads(2)  # `make test` gives each process one.
    nlp = spacy.load(pipeline)
    nlp.add_pipe("note_library")
    here = list(nlp.pipe(texts()[:40]))  # This also starts the thread pool.
    there = list(nlp.pipe(texts()[:40], n_process=2, batch_size=10))
    libraries = {doc.user_data["library"] for doc in there}
    return libraries, list(map(annotations, here)), list(map(annotations, there))


def labelled(nlp, text, length=40):
    """An example whose labels follow from the spelling."""
    doc = Doc(nlp.vocab, words=text.split()[:length])
    gold = {
        "tags": [f"<{token.shape_[:3]}>" for token in doc],
        "heads": [token.i + 1 if token.i % 2 and token.i + 1 < len(doc) else 0 for token in doc],
        "deps": ["next" if token.i else "ROOT" for token in doc],
        "entities": ["U-NAME" if token.is_title else "O" for token in doc],
        "lemmas": [token.lower_ for token in doc],
        "spans": {"sc": [(t.idx, t.idx + len(t), "NAME") for t in doc if t.is_title]},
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
    cats = [list(map(float, doc.cats.values())) for doc in docs]
    return {"docs": list(map(annotations, docs)), "cats": cats, "bytes": saved_models(nlp)}


def handle_docs(nlp):
    doc, other = nlp("New York is larger than Oslo."), nlp("Trains are fast.")
    copies = Doc(nlp.vocab).from_bytes(doc.to_bytes()), pickle.loads(pickle.dumps(doc))
    scores = doc.similarity(other), doc[0].similarity(other[0]), doc[:2].similarity(other[1:])
    with doc.retokenize() as retokenizer:
        retokenizer.merge(doc[:2])
    with other.retokenize() as retokenizer:
        retokenizer.split(other[0], ["Train", "s"], heads=[(other[0], 1), other[1]])
    return list(map(annotations, (*copies, doc, other))), list(map(float, scores))


def count_reads(pipeline):
    from torchinc.api import Adam
    from torchinc.testing import count_activity

    nlp = spacy.load(pipeline)
    encoder, reads = nlp.get_pipe("tok2vec").model, []
    for size in 8, 256:
        docs = [nlp.make_doc(text[:60]) for text in (texts() * 2)[:size]]
        with count_activity() as passes:
            Y, backprop = encoder.begin_update(docs)
            backprop(Y)
        with count_activity() as step:
            encoder.finish_update(Adam())
        reads.append((passes.to_host, step.to_host))
    return reads


def train_all(folder):
    """Each kind of component, on a few examples."""
    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")
    for name in "tagger", "parser", "ner", "textcat", "spancat", "trainable_lemmatizer":
        settings = {"parser": {"min_action_freq": 1}, "trainable_lemmatizer": {"min_tree_freq": 1}}
        nlp.add_pipe(name, config=settings.get(name, {}))
    examples = [labelled(nlp, text, length=9) for text in texts()[:12]]
    optimizer = nlp.initialize(lambda: examples)
    losses = [nlp.update(examples, drop=0.1, sgd=optimizer) for _ in range(16)]
    nlp.to_disk(folder)
    return {"losses": [{k: float(v) for k, v in step.items()} for step in losses], **use(folder)}


if __name__ == "__main__":
    result, job, *arguments = sys.argv[1:]
    output = globals()[job](*arguments)
    used = thinc.__name__, repr(get_current_ops().xp)
    Path(result).write_bytes(pickle.dumps((used, output)))
