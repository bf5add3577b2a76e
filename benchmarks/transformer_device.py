"""The rows of transformer_speed.py on a device, for the pipelines that are here already.

They run beside torchinc with its padding kept, which is thinc's arithmetic, and beside thinc itself
if cupy is installed. Nothing is downloaded.

Usage: python benchmarks/transformer_device.py DEVICE [--documents N] [--corpus FILE] [--json FILE]
"""

import argparse
import json
import os
from collections.abc import Iterator
from pathlib import Path

import _transformer_workloads as work
from _measure import in_child
from transformer_speed import ROWS, Row, agreement

from torchinc import api, compat
from torchinc.kernels import hardware


def applies(row: Row, device: str) -> bool:
    if not work.is_installed(row.pipeline) or (row.unit == "MB" and not device.startswith("cuda")):
        return False
    if row.pipeline == work.DISTILBERT:
        from huggingface_hub import try_to_load_from_cache

        return isinstance(try_to_load_from_cache(row.pipeline, "model.safetensors"), str)
    return row.precision == "float32" or hardware.has_fast_bfloat16(api.TorchOps(device).device)


def results(device: str, corpus: Path | None, documents: int) -> Iterator[dict]:
    rows = [row for row in ROWS.values() if applies(row, device)]
    if not rows:
        return
    jobs = [(*row.job(corpus, documents), row.precision) for row in rows]
    ours = in_child(work.each_of, jobs, False, hooked=True, TORCHINC_DEVICE=device)
    plain_jobs = [(*job[:-1], "float32") for job in jobs]
    baselines = {"torchinc with padding kept": False}
    if compat.has_cupy_gpu and device.startswith("cuda"):
        baselines["thinc with cupy"] = True
    for baseline, is_thinc in baselines.items():
        settings = {"TORCHINC_DEVICE": device, "TORCHINC_REGROUP": "0"}
        theirs = in_child(work.each_of, plain_jobs, is_thinc, hooked=not is_thinc, **settings)
        for row, (their_cost, expected), (cost, output) in zip(rows, theirs, ours):
            yield {
                "workload": row.label,
                "baseline": baseline,
                "seconds" if row.unit == "s" else "megabytes": cost,
                "ratio": their_cost / cost,
                "same tokens": agreement(row, expected, output),
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    parser.add_argument("--documents", type=int, default=128)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--json", type=Path)
    args, done = parser.parse_args(), []
    os.environ.update(HF_HUB_OFFLINE="1", USE_HUB_KERNELS="NO")
    for row in results(args.device, args.corpus, args.documents):
        print("{workload}: {baseline} costs {ratio:.2f} times as much".format(**row))
        done.append(row)
        if args.json:
            args.json.write_text(json.dumps(done))


if __name__ == "__main__":
    main()
