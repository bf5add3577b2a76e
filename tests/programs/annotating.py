"""Print a pipeline's annotations as JSON. It runs on whichever library `thinc` is.

Usage: annotating.py (PIPELINE | EXPORTED_FOLDER) TEXTS.json
"""

import json
import sys
from pathlib import Path

import spacy
from spacy.tokens import Span

ATTRIBUTES = ["TAG", "POS", "MORPH", "LEMMA", "HEAD", "DEP", "SENT_START", "ENT_IOB", "ENT_TYPE"]


def load(name):
    if not Path(name, "pipeline.py").exists():
        return spacy.load(name)
    sys.path.insert(0, name)
    import pipeline  # noqa: F401  It registers the components.

    return spacy.load(name)


def with_presets(doc):
    for token in doc[1:]:
        token.is_sent_start = {0: True, 3: False}.get(token.i % 11)
    entities = [
        Span(doc, i, i + 1 + i % 3, ["ORG", "NEW"][i % 2]) for i in range(0, len(doc) - 3, 13)
    ]
    blocked = [doc[i : i + 1] for i in range(6, len(doc), 13)]
    doc.set_ents(entities, blocked=blocked, default="unmodified")
    return doc


def described(docs):
    return [{"tokens": doc.to_array(ATTRIBUTES).tolist(), "cats": doc.cats} for doc in docs]


if __name__ == "__main__":
    nlp, texts = load(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text("utf8"))
    short = [text for text in texts if len(text) < 10_000]
    results = {
        "batches": described(nlp.pipe(texts)),
        "calls": described(map(nlp, short[:20])),
        "processes": described(nlp.pipe(short[:20], n_process=2, batch_size=4)),
        "presets": described(nlp.pipe(with_presets(nlp.make_doc(text)) for text in short[:60])),
    }
    names = {"all": nlp.component_names, "enabled": nlp.pipe_names}
    print(
        json.dumps(
            {"results": results, "names": names, "has_torch": bool(sys.modules.get("torch"))}
        )
    )
