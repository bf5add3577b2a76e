"""A Dask scheduler with a worker on each host, against stock thinc in this process."""

import json
import shutil

import dask_job
import pytest
from network import wait_until
from spacy_jobs import texts


@pytest.fixture(scope="module")
def on_thinc(small_pipeline):
    results = dask_job.annotate(texts())
    assert {each["library"] for each in results} == {"thinc"}
    return [each["tokens"] for each in results]


@pytest.mark.parametrize("is_killed", [False, True], ids=["unbroken", "killed"])
def test_a_corpus_gets_thincs_annotations(hosts, on_thinc, is_killed):
    alpha, beta = hosts
    (alpha.folder / "texts.json").write_text(json.dumps(texts()))
    shutil.copy(dask_job.__file__, alpha.folder)
    address = f"tcp://{alpha.address}:8786"
    web_page = "--no-dashboard", "--dashboard-address=127.0.0.1:0"
    running = [alpha.start("dask", "scheduler", f"--host={address}", *web_page)]
    for host in hosts:
        hang = {"HANG": 1} if is_killed and host is beta else {}
        worker = "dask", "worker", address, "--nthreads=1", f"--host={host.address}", *web_page
        running.append(host.start(*worker, TORCHINC=1, **hang))
    client = alpha.start("python", "dask_job.py", address)
    if is_killed:
        wait_until((beta.folder / "hanging").exists, client, *running)
        beta.kill()
    client.finish()
    results = json.loads((alpha.folder / "results.json").read_text())
    assert [each["tokens"] for each in results] == on_thinc
    assert {each["library"] for each in results} == {"torchinc"}
    assert {each["host"] for each in results} == ({"alpha"} if is_killed else {"alpha", "beta"})
