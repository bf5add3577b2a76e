"""Time and extra peak memory per token in `en_core_web_sm`'s encoder, as its input grows tenfold.

Usage: python benchmarks/scaling.py [CORPUS]

It needs Linux, and about 10 GB for thinc's side.
"""

import sys
import time
from itertools import cycle, islice
from pathlib import Path

from _corpus import docs_with, read_texts
from _measure import extra_megabytes, in_child

CASES = {
    "`predict`, {:,} documents": ("predict", 256),
    "Forward and backward, {:,} documents": ("update", 32),
    "`predict`, one document of {:,} tokens": ("long", 50_000),
}


def per_token(case: str, size: int, corpus: Path | None) -> tuple[float, float]:
    """Microseconds and bytes. The memory is from the first run, and the time from the second."""
    import spacy

    nlp = spacy.load("en_core_web_sm")
    model = nlp.get_pipe("tok2vec").model
    if case == "long":
        words = [token.text for doc in docs_with(size, nlp, corpus) for token in doc]
        docs = [spacy.tokens.Doc(nlp.vocab, words[:size])]
    else:
        docs = list(map(nlp.make_doc, islice(cycle(read_texts(corpus)), size)))

    def work(docs: list) -> None:
        Ys, backprop = model(docs, is_train=case == "update")
        if case == "update":
            backprop(Ys)

    work([nlp.make_doc("Warm up. " * 100)])
    megabytes, _ = extra_megabytes(lambda: work(docs))
    start = time.perf_counter()
    work(docs)
    seconds, tokens = time.perf_counter() - start, sum(map(len, docs))
    return 1e6 * seconds / tokens, 1e6 * megabytes / tokens


def main() -> None:
    corpus = Path(sys.argv[1]) if sys.argv[1:] else None
    print("| Per token | thinc µs | torchinc µs | Ratio | thinc bytes | torchinc bytes | Ratio |")
    print("|---|---|---|---|---|---|---|")
    for label, (case, usual) in CASES.items():
        for size in usual, 10 * usual:
            sides = [in_child(per_token, case, size, corpus, hooked=h) for h in (False, True)]
            (their_time, their_bytes), (our_time, our_bytes) = sides
            times = f"{their_time:.1f} | {our_time:.1f} | {their_time / our_time:.1f}"
            sizes = f"{their_bytes:,.0f} | {our_bytes:,.0f} | {their_bytes / our_bytes:.1f}"
            print(f"| {label.format(size)} | {times} | {sizes} |", flush=True)


if __name__ == "__main__":
    main()
