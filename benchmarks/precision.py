"""Compare a transformer pipeline's annotations in bfloat16 with float32's, and with a treebank's.

Usage: python benchmarks/precision.py TREEBANK.conllu [--pipeline NAME] [--documents N]

The pipeline gets the treebank's words, ten sentences to a document. Tags are scored against the
XPOS column, and attachment against the heads, without labels or punctuation.

A CPU without fast bfloat16 would stay in float32, so there it is forced on. torch's own emulation
is very slow, so the dense layers round their operands and results to bfloat16, and multiply in
float32. That is what bfloat16 instructions do, but for the order of the sum.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import torch
from _corpus import parsed_docs

import torchinc
from torchinc.kernels import dense, hardware
from torchinc.nn import use_precision

READINGS = {
    "tag": lambda token: token.tag_,
    "head": lambda token: token.head.i,
    "label": lambda token: token.dep_,
    "entity": lambda token: (token.ent_iob_, token.ent_type_),
}


def rounded_linear(*operands: torch.Tensor | None) -> torch.Tensor:
    rounded = (None if each is None else each.bfloat16().float() for each in operands)
    return torch.nn.functional.linear(*rounded).bfloat16().float()


def force_bfloat16() -> None:
    torch.manual_seed(0)
    sample = torch.randn(64, 768), torch.randn(768, 768) / 30, torch.randn(768)
    same = (rounded_linear(*sample) == dense.bfloat16_linear(*sample)).float().mean()
    print(f"Forced on. On a sample, {same:.2%} of the products are torch's own, to the bit.\n")
    hardware.has_fast_bfloat16 = lambda device: True
    dense.bfloat16_linear = rounded_linear


def annotated(nlp, references: list, precision: str) -> Iterator:
    from spacy.tokens import Doc
    from spacy.util import minibatch

    for batch in minibatch(references, 16):
        bare = [
            Doc(nlp.vocab, [t.text for t in d], [bool(t.whitespace_) for t in d]) for d in batch
        ]
        with use_precision(precision):
            docs = list(nlp.pipe(bare))
        for doc in docs:
            doc.user_data.clear()  # The transformer's output.
            yield doc


def agreement(tokens: list, others: list, *readings: str) -> str:
    same = sum(
        all(READINGS[name](token) == READINGS[name](other) for name in readings)
        for token, other in zip(tokens, others, strict=True)
    )
    return f"{same / len(tokens):.2%} ({len(tokens) - same:,} differ)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path)
    parser.add_argument("--pipeline", default="en_core_web_trf")
    parser.add_argument("--documents", type=int, help="default: all")
    args = parser.parse_args()
    torchinc.install()
    import spacy

    if not hardware.has_fast_bfloat16(torch.device("cpu")):
        force_bfloat16()
    nlp, references = spacy.load(args.pipeline), parsed_docs(args.treebank, args.documents)
    gold = [token for doc in references for token in doc]
    words = [place for place, token in enumerate(gold) if token.dep_ != "punct"]
    print(f"{len(gold):,} tokens.\n\n| Precision | Tag accuracy | Attachment |\n|---|---|---|")
    runs = []
    for precision in "float32", "bfloat16":
        runs.append([token for doc in annotated(nlp, references, precision) for token in doc])
        heads = agreement([runs[-1][at] for at in words], [gold[at] for at in words], "head")
        print(f"| {precision} | {agreement(runs[-1], gold, 'tag')} | {heads} |", flush=True)
    print("\n| Annotation | Tokens on which the two agree |\n|---|---|")
    for name in READINGS:
        print(f"| {name} | {agreement(*runs, name)} |")
    print(f"| all four | {agreement(*runs, *READINGS)} |")


if __name__ == "__main__":
    main()
