"""The Spark example, against stock thinc in this process.

The master and the driver are on one host, and the worker is on another. TORCH_FREE_PYTHON names a
Python with spaCy, onnxruntime, pandas and pyarrow, and no torch.
"""

import json
import os
import re
import shutil
from pathlib import Path

import pandas
import pytest
import spacy
import thinc
from exported_folders import ODD_TEXTS, export
from helpers import ROOT
from network import network, wait_until
from spacy_jobs import texts

PARTITIONS = 6
TEXTS = [None, *ODD_TEXTS, *texts()[:100]]
MASTER = "spark://192.0.2.1:7077"
SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.executor.memory": "512m",
    "spark.sql.execution.arrow.maxRecordsPerBatch": 10,  # So that a task has several batches.
}


def start(host, *command, **environment):
    own = {"SPARK_LOCAL_IP": host.address, "SPARK_LOCAL_DIRS": host.home / "tmp"}
    own["JAVA_TOOL_OPTIONS"] = f"-XX:-UsePerfData -Djava.io.tmpdir={host.home / 'tmp'}"
    return host.start(*command, ORT_DISABLE_TELEMETRY=1, **own, **environment)


def submit(host, master, *arguments, **environment):
    settings = [f"--conf={key}={value}" for key, value in SETTINGS.items()]
    command = "spark-submit", "--master", master, *settings, *arguments
    return start(host, *command, **environment).finish()


@pytest.fixture(scope="module")
def driver_host(tmp_path_factory):
    with network(tmp_path_factory.mktemp("hosts")) as (alpha, beta):
        deploy = "org.apache.spark.deploy"
        master = start(alpha, "spark-class", f"{deploy}.master.Master", "--host", alpha.address)
        wait_until(lambda: "ALIVE" in master.output(), master)
        options = "--cores", 2, "--memory", "1g", "--work-dir", beta.home / "work"
        worker = start(beta, "spark-class", f"{deploy}.worker.Worker", *options, MASTER)
        wait_until(lambda: "Registering worker" in master.output(), master, worker)
        shutil.copytree(ROOT / "examples/spark", alpha.folder, dirs_exist_ok=True)
        shutil.copy(Path(__file__).with_name("driver.py"), alpha.folder)
        (alpha.folder / "texts.json").write_text(json.dumps(TEXTS))
        yield alpha


@pytest.fixture(scope="module")
def on_thinc(small_pipeline):
    assert thinc.__name__ == "thinc"
    return spacy.load(small_pipeline)


def entities(doc):
    return [[ent.text, ent.label_, ent.start_char, ent.end_char] for ent in doc.ents]


def on_the_cluster(host, on_thinc, pipeline, route, master=MASTER, **environment):
    """Gives the workers' library, whether they began with TORCHINC=1, and torch's threads."""
    (host.folder / "results.json").unlink(missing_ok=True)
    submit(host, master, "driver.py", pipeline, route, PARTITIONS, **environment)
    results = json.loads((host.folder / "results.json").read_text())
    for found, doc in zip(results, on_thinc.pipe(text or "" for text in TEXTS), strict=True):
        assert found["entities"] == entities(doc)
        tokens = [[t.tag_, t.head.i, t.dep_, t.lemma_, t.ent_iob_, t.ent_type_] for t in doc]
        assert found["tokens"] == tokens
    assert {each["host"] for each in results} == {"beta" if master == MASTER else host.name}
    workers, loads = ({each[key] for each in results} for key in ("worker", "load"))
    assert len(loads) == len(workers) < PARTITIONS
    (setting,) = {(each["library"], each["had_variable"], each["threads"]) for each in results}
    return setting


@pytest.mark.parametrize("master", [MASTER, "local[2]"], ids=["standalone", "local"])
def test_workers_load_a_pipeline_under_the_hook(driver_host, on_thinc, master):
    setting = on_the_cluster(driver_host, on_thinc, "en_core_web_sm", "installed", master)
    assert setting == ("torchinc", True, 1)


def test_a_pickled_pipeline_turns_the_hook_on(driver_host, on_thinc):
    on_thinc.to_disk(driver_host.folder / "only-here")
    setting = on_the_cluster(driver_host, on_thinc, "only-here", "pickled")
    assert setting == ("torchinc", False, 1)


def test_an_export_needs_no_torch(driver_host, on_thinc, tmp_path):
    export("en_core_web_sm", tmp_path / "exported")
    shutil.make_archive(driver_host.folder / "exported", "zip", tmp_path / "exported")
    pythons = {"PYSPARK_DRIVER_PYTHON": "python", "PYSPARK_PYTHON": os.environ["TORCH_FREE_PYTHON"]}
    setting = on_the_cluster(driver_host, on_thinc, "exported.zip", "exported", **pythons)
    assert setting == ("thinc", False, None)


def test_the_recipe_in_the_manual(driver_host):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.DOTALL)
    for name, mark in ("tasks.py", "# tasks.py"), ("recipe.py", "pyspark"):
        (block,) = (each for each in blocks if mark in each)
        (driver_host.folder / name).write_text(block)
    log = submit(driver_host, MASTER, "recipe.py")
    assert "[{Ada Lovelace, PERSON}, {London, GPE}]" in log and re.search(r"NULL *\|\[\]", log)


def test_the_example_in_local_mode(driver_host, on_thinc):
    lines = texts()[:30]
    (driver_host.folder / "texts.txt").write_text("\n".join(lines), "utf8")
    submit(driver_host, "local[2]", "find_entities.py", "en_core_web_sm", "texts.txt", "found")
    frame = pandas.read_parquet(driver_host.folder / "found")
    assert list(frame.text) == lines
    found = [[list(entity.values()) for entity in row] for row in frame.entities]
    assert found == list(map(entities, on_thinc.pipe(lines))) and any(found)
