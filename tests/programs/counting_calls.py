"""Prints the most calls of torchinc's own Python functions that any unseen sentence takes."""

import os
import sys

import spacy
from spacy_jobs import texts

import torchinc

OURS = os.path.dirname(torchinc.__file__), "<torchinc graph>"


def calls(nlp, sentence):
    files = []
    sys.setprofile(
        lambda frame, event, _: event == "call" and files.append(frame.f_code.co_filename)
    )
    try:
        nlp(sentence)
    finally:
        sys.setprofile(None)
    return sum(name.startswith(OURS) for name in files)


if __name__ == "__main__":
    pipeline = spacy.load(sys.argv[1])
    pipeline("This warms up.")
    sentences = [each for text in texts()[:40] for each in text.split(". ")]
    counts = [calls(pipeline, each) for each in sentences if 0 < len(pipeline.make_doc(each)) <= 64]
    print(len(counts), max(counts))
