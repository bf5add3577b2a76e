"""The program that each server and worker runs. Importing it loads a pipeline and warms it up."""

import json
import os
from pydoc_data.topics import topics

import spacy
import thinc
import torch

# The longest are large enough to be shared out among threads.
TEXTS = ["Ada Lovelace moved to London in 1835.", topics["assert"], topics["class"]]

nlp = spacy.load("en_core_web_sm")
nlp(TEXTS[-1])
loaded_in = os.getpid()


def annotate(text):
    tokens = [[t.tag_, t.head.i, t.dep_, t.lemma_, t.ent_iob_, t.ent_type_] for t in nlp(text)]
    return {
        "tokens": tokens,
        "library": thinc.__name__,
        "threads": torch.get_num_threads(),
        "pid": os.getpid(),
        "is_preloaded": loaded_in != os.getpid(),
    }


def application(environ, start_response):
    text = environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])).decode()
    body = json.dumps(annotate(text)).encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
