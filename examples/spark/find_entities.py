"""Add the entities of a DataFrame's texts to it, with Spark.

Usage: spark-submit examples/spark/find_entities.py PIPELINE TEXTS OUTPUT [--route ROUTE]

It reads a text to a line, and writes Parquet. The pipeline reaches the workers by one of:

installed   Each machine has the pipeline and torchinc.
pickled     Only this machine has the pipeline. Each has torchinc.
exported    PIPELINE is a zip of the files from `torchinc export`. Each machine has onnxruntime.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import pandas_udf


def start_spark(route: str) -> SparkSession:
    builder = SparkSession.builder.appName("Entities")
    if route == "installed":  # Workers don't inherit this process's environment.
        builder = builder.config("spark.executorEnv.TORCHINC", "1")
    return builder.getOrCreate()


def share_pipeline(spark: SparkSession, pipeline: str, route: str) -> Callable[[], Any]:
    """A function for workers to get the pipeline with. Each loads it only once."""
    if route == "pickled":
        import torchinc

        torchinc.install()  # A pickle made under the hook turns it on in the workers too.
    import worker_pipelines  # After the hook, as it imports spaCy.

    if route == "pickled":
        shared = spark.sparkContext.broadcast(worker_pipelines.installed(pipeline))
        return lambda: shared.value
    spark.sparkContext.addPyFile(worker_pipelines.__file__)
    if route == "exported":
        spark.sparkContext.addArchive(pipeline)
        return partial(worker_pipelines.exported, Path(pipeline).name)
    return partial(worker_pipelines.installed, pipeline)


def with_entities(frame: DataFrame, column: str, get_pipeline: Callable[[], Any]) -> DataFrame:
    """Offsets are in characters. A null text has no entities."""

    @pandas_udf("array<struct<text: string, label: string, start: int, end: int>>")
    def entities(texts: pandas.Series) -> pandas.Series:
        docs = get_pipeline().pipe(texts.fillna(""))
        return pandas.Series(
            [(ent.text, ent.label_, ent.start_char, ent.end_char) for ent in doc.ents]
            for doc in docs
        )

    return frame.withColumn("entities", entities(column))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in "pipeline", "texts", "output":
        parser.add_argument(name)
    parser.add_argument(
        "--route", choices=["installed", "pickled", "exported"], default="installed"
    )
    args = parser.parse_args()
    with start_spark(args.route) as spark:
        get_pipeline = share_pipeline(spark, args.pipeline, args.route)
        texts = spark.read.text(args.texts).withColumnRenamed("value", "text")
        with_entities(texts, "text", get_pipeline).write.parquet(args.output)


if __name__ == "__main__":
    main()
