"""Annotate texts.json on a cluster, into results.json. Usage: dask_job.py ADDRESS"""

import json
import os
import signal
import socket
import sys
from functools import cache
from pathlib import Path

import dask.bag
import spacy
import thinc
from dask.distributed import Client

load = cache(spacy.load)


def annotate(texts):
    results = [
        {
            "tokens": [[t.tag_, t.head.i, t.dep_, t.lemma_, t.ent_iob_, t.ent_type_] for t in doc],
            "library": thinc.__name__,
            "host": socket.gethostname(),
        }
        for doc in load("en_core_web_sm").pipe(texts)
    ]
    if "HANG" in os.environ:
        Path("hanging").touch()
        signal.pause()
    return results


if __name__ == "__main__":
    import dask_job  # A script's own functions would be sent anew with each task.

    with Client(sys.argv[1], timeout=300) as client:
        client.upload_file(dask_job.__file__)
        client.wait_for_workers(2)
        texts = dask.bag.from_sequence(json.loads(Path("texts.json").read_text()), npartitions=12)
        results = texts.map_partitions(dask_job.annotate).compute()
    Path("results.json").write_text(json.dumps(results))
