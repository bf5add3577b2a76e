"""A released pipeline's annotations with our steps and with spaCy's, on the same vectors.

Usage: released.py PIPELINE. It fails unless fewer than 1 token in 5,000 differs.
"""

import os
import sys
from pathlib import Path
from unittest.mock import patch

import numpy
import spacy

from torchinc._spacy.parser.network import MoveScorer

sys.path.append(str(Path(__file__).parent.parent))
from spacy_jobs import texts

NAMES = ["HEAD", "DEP", "SENT_START", "ENT_IOB", "ENT_TYPE"]


def annotations(nlp, docs):
    docs = [doc.copy() for doc in docs]
    for name in "parser", "ner":
        docs = list(nlp.get_pipe(name).pipe(docs))
    return numpy.concatenate([doc.to_array(NAMES) for doc in docs])


def compare(nlp, inputs):
    docs = list(nlp.pipe(inputs, disable=["parser", "ner", "attribute_ruler", "lemmatizer"]))
    with patch.object(
        MoveScorer, "best_moves", autospec=True, side_effect=MoveScorer.best_moves
    ) as calls:
        ours = annotations(nlp, docs)
    assert {call.args[0].features for call in calls.call_args_list} == {3, 8}
    with patch.dict(os.environ, TORCHINC_PARSER="0"):
        differing = (ours != annotations(nlp, docs)).any(axis=1).sum()
    print(f"{differing} of {len(ours)} tokens differ")
    assert differing < len(ours) / 5000


if __name__ == "__main__":
    pipeline = spacy.load(sys.argv[1])
    compare(pipeline, texts())
    if "senter" in pipeline.disabled:  # With preset sentences and entities, in one long document.
        pipeline.enable_pipe("senter")
        ruler = pipeline.add_pipe("entity_ruler", first=True)
        ruler.add_patterns([{"label": "NEW", "pattern": text} for text in ("of the", "that")])
        compare(pipeline, [" ".join(texts())])
