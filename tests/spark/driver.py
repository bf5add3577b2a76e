"""Annotate texts.json with the example's functions, and say how each worker did so.

Usage: spark-submit driver.py PIPELINE ROUTE PARTITIONS
"""

import importlib.util
import json
import os
import socket
import sys
import uuid
from pathlib import Path

import find_entities
import pandas
from pyspark.sql.functions import pandas_udf


def described(nlp, doc):
    has_torch = importlib.util.find_spec("torch") is not None
    return {
        "tokens": [[t.tag_, t.head.i, t.dep_, t.lemma_, t.ent_iob_, t.ent_type_] for t in doc],
        "library": sys.modules["thinc"].__name__,
        "had_variable": b"TORCHINC=1" in Path("/proc/self/environ").read_bytes().split(b"\0"),
        "threads": sys.modules["torch"].get_num_threads() if has_torch else None,
        "host": socket.gethostname(),
        "worker": os.getpid(),
        "load": nlp.meta.setdefault("load", uuid.uuid4().hex),
    }


if __name__ == "__main__":
    pipeline, route, partitions = sys.argv[1:]
    with find_entities.start_spark(route) as spark:
        get_pipeline = find_entities.share_pipeline(spark, pipeline, route)

        @pandas_udf("string")
        def details(texts: pandas.Series) -> pandas.Series:
            nlp = get_pipeline()
            docs = nlp.pipe(texts.fillna(""))
            return pandas.Series(json.dumps(described(nlp, doc)) for doc in docs)

        rows = list(enumerate(json.loads(Path("texts.json").read_text())))
        frame = spark.createDataFrame(rows, "id int, text string").repartition(int(partitions))
        frame = find_entities.with_entities(frame, "text", get_pipeline)
        rows = sorted(frame.withColumn("details", details("text")).collect())
    results = [{"entities": row.entities, **json.loads(row.details)} for row in rows]
    Path("results.json").write_text(json.dumps(results))
