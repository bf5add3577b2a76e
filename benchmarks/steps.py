"""The parser's and entity recognizer's time and extra peak memory per token, beside spaCy's steps.

Usage: python benchmarks/steps.py [CORPUS] [--only COMPONENT]

Both sides run on torchinc, one with TORCHINC_PARSER=0, so only the steps differ. It needs Linux.
"""

import argparse
import time
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from _corpus import docs_with, read_sentences, read_texts
from _measure import extra_megabytes, in_child


class Case(NamedTuple):
    label: str
    unit: str  # "sentences", "documents", or the "tokens" of one document.
    size: int
    favoured: tuple[str, ...] = ()  # The moves that always win.


SIZES = [
    *(Case("Sentences, {:,} to a batch", "sentences", size) for size in (1, 16, 256)),
    *(Case("Documents, {:,} to a batch", "documents", size) for size in (32, 256, 2560)),
    *(Case("One document of {:,} tokens", "tokens", size) for size in (6000, 50_000, 500_000)),
]
CASES = {
    "ner": [
        *SIZES,
        *(Case("One entity of {:,} tokens", "tokens", n, ("B", "I")) for n in (5000, 50_000)),
    ],
    "parser": [
        *SIZES,
        *(Case("One sentence of {:,} tokens", "tokens", n, ("R-dep",)) for n in (6000, 60_000)),
    ],
}


def per_token(name: str, fields: tuple, corpus: Path | None) -> tuple[float, float]:
    """Microseconds and bytes for `predict`, with the recognizer's own encoder.

    The memory is from the first pass. Short passes are repeated, and the best gives the time.
    """
    import spacy

    case, nlp = Case(*fields), spacy.load("en_core_web_sm")
    component, encoder = nlp.get_pipe(name), nlp.get_pipe("tok2vec")
    for each in range(component.moves.n_moves):
        if component.moves.get_class_name(each).startswith(case.favoured):
            component.model.get_ref("upper").get_param("b")[each] += 1e4
    if case.unit == "tokens":
        words = [token.text for doc in docs_with(case.size, nlp, corpus) for token in doc]
        docs = [spacy.tokens.Doc(nlp.vocab, words[: case.size])]
    else:
        texts = (read_sentences if case.unit == "sentences" else read_texts)(corpus)
        docs = list(map(nlp.make_doc, islice(cycle(texts), max(256, case.size))))
    docs = list(encoder.pipe(docs)) if name == "parser" else docs
    batches = list(spacy.util.minibatch(docs, case.size))
    component.predict([encoder(nlp.make_doc("Warm up. " * 100))])

    def one_pass() -> float:
        start = time.perf_counter()
        for batch in batches:
            component.predict(batch)
        return time.perf_counter() - start

    megabytes, seconds = extra_megabytes(one_pass)
    seconds = min([seconds, *(one_pass() for _ in range(min(3, int(1.5 / seconds))))])
    tokens = [sum(map(len, batch)) for batch in batches]
    return 1e6 * seconds / sum(tokens), 1e6 * megabytes / max(tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    args = parser.parse_args()
    corpus = args.corpus
    for name in args.only:
        print(
            f"\n| `{name}`, per token | spaCy µs | torchinc µs | Ratio | spaCy kB | torchinc kB |"
        )
        print("|---|---|---|---|---|---|")
        for case in CASES[name]:
            (their_time, their_bytes), (our_time, our_bytes) = (
                in_child(per_token, name, tuple(case), corpus, hooked=True, TORCHINC_PARSER=switch)
                for switch in "01"
            )
            times = f"{their_time:.1f} | {our_time:.1f} | {their_time / our_time:.1f}"
            sizes = f"{their_bytes / 1000:.1f} | {our_bytes / 1000:.1f}"
            print(f"| {case.label.format(case.size)} | {times} | {sizes} |", flush=True)


if __name__ == "__main__":
    main()
