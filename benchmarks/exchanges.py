"""The bytes that a host sends in a step of `torchinc train`, as its network interface counts them.

Usage: python benchmarks/exchanges.py CORPUS.conllu [--transformer NAME] [--steps N]

Two network namespaces stand for two hosts, as in `make test-hosts`. They train spaCy's default
tagger and parser, on its efficiency CNN and on a transformer, which needs spacy-transformers.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from _corpus import parsed_docs
from _transformer_workloads import DISTILBERT
from spacy.cli.init_config import init_config
from spacy.tokens import DocBin
from transformers import AutoModel, AutoTokenizer

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/support"))
from network import INTERFACE, Unavailable, network

METER = f"""
import json, pathlib, spacy, torch
from torchinc.nn import as_module

@spacy.registry.callbacks("meter")
def make():
    readings, words = [], []

    def before_update(nlp, info):
        if info["step"] == 0:  # It has an evaluation, and so is left out.
            update = nlp.update

            def counting(examples, **options):
                words.append(sum(map(len, examples)))
                return update(examples, **options)

            nlp.update = counting
            return
        torch.distributed.barrier()  # By now, all of the last step's bytes have left.
        counters = pathlib.Path("/proc/net/dev").read_text().split("{INTERFACE}:")[1].split()
        weights = sum(p.numel() for _, c in nlp.pipeline for p in as_module(c.model).parameters())
        readings.append({{"bytes": int(counters[8]), "words": sum(words), "weights": weights}})
        pathlib.Path("readings.json").write_text(json.dumps(readings))
    return before_update
"""


def write_project(folder: Path, corpus: Path, transformer: str | None) -> None:
    config = init_config(lang="en", pipeline=["tagger", "parser"], gpu=transformer is not None)
    config["paths"].update(train="train.spacy", dev="dev.spacy")
    config["training"].update(gpu_allocator=None, before_update={"@callbacks": "meter"})
    if transformer is not None:
        config["components"]["transformer"]["model"]["name"] = "transformer"
        for kind in AutoModel, AutoTokenizer:  # The hosts can't download it.
            kind.from_pretrained(transformer).save_pretrained(folder / "transformer")
    config.to_disk(folder / "config.cfg")
    docs = parsed_docs(corpus, 1000)
    DocBin(docs=docs).to_disk(folder / "train.spacy")
    DocBin(docs=docs[:2]).to_disk(folder / "dev.spacy")
    (folder / "meter.py").write_text(METER)


def measure(corpus: Path, transformer: str | None, steps: int) -> tuple[int, float, float]:
    """The number of weights, and a host's mean words and bytes sent in a step."""
    with tempfile.TemporaryDirectory() as scratch, network(Path(scratch)) as hosts:
        write_project(hosts[0].folder, corpus, transformer)
        shutil.copytree(hosts[0].folder, hosts[1].folder, dirs_exist_ok=True)
        train = "-m", "torchinc", "train", "config.cfg", "--code", "meter.py"
        for job in [host.torchrun(*train, f"--training.max_steps={steps + 1}") for host in hosts]:
            job.finish(within=3600)
        logs = [json.loads((host.folder / "readings.json").read_text()) for host in hosts]
    words, sent = (sum(log[-1][key] - log[0][key] for log in logs) for key in ("words", "bytes"))
    return logs[0][0]["weights"], words / steps / len(logs), sent / steps / len(logs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--transformer", default=DISTILBERT)
    parser.add_argument("--steps", type=int, default=4)
    args = parser.parse_args()
    print("| Pipeline | Weights | Words a step | Bytes sent a step |\n|---|---|---|---|")
    for transformer in None, args.transformer:
        try:
            weights, words, sent = measure(args.corpus, transformer, args.steps)
        except Unavailable as error:
            sys.exit(str(error))
        print(f"| {transformer or 'CNN'} | {weights:,} | {words:,.0f} | {sent:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
