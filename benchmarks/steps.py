"""The parser's and entity recognizer's time and extra peak memory per token, beside spaCy's steps.

Usage: python benchmarks/steps.py [CORPUS]

Both sides run on torchinc, one with TORCHINC_PARSER=0, so only the steps differ. It needs Linux.
"""

import sys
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
    *(Case("Batches of {:,} sentences", "sentences", size) for size in (1, 16, 256)),
    *(Case("Batches of {:,} documents", "documents", size) for size in (32, 256, 2560)),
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
    """Microseconds and bytes for `predict`, with the recognizer's own encoder."""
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

    start = time.perf_counter()
    megabytes, _ = extra_megabytes(lambda: [len(component.predict(batch)) for batch in batches])
    seconds, largest = time.perf_counter() - start, max(sum(map(len, each)) for each in batches)
    return 1e6 * seconds / sum(map(len, docs)), 1e6 * megabytes / largest


def main() -> None:
    corpus = Path(sys.argv[1]) if sys.argv[1:] else None
    for name, cases in CASES.items():
        print(
            f"\n| `{name}`, per token | spaCy µs | torchinc µs | Ratio | spaCy kB | torchinc kB |"
        )
        print("|---|---|---|---|---|---|")
        for case in cases:
            (their_time, their_bytes), (our_time, our_bytes) = (
                in_child(per_token, name, tuple(case), corpus, hooked=True, TORCHINC_PARSER=switch)
                for switch in "01"
            )
            times = f"{their_time:.1f} | {our_time:.1f} | {their_time / our_time:.1f}"
            sizes = f"{their_bytes / 1000:.1f} | {our_bytes / 1000:.1f}"
            print(f"| {case.label.format(case.size)} | {times} | {sizes} |", flush=True)


if __name__ == "__main__":
    main()
