"""Resident memory over 2,000 batches of `en_core_web_sm`'s encoder. It should stay flat.

Usage: python benchmarks/long_run.py [CORPUS]

It needs Linux. Batches have from 1 to 8 random documents, so that few shapes repeat.
"""

import random
import sys
from pathlib import Path

from _corpus import read_texts
from _measure import in_child, resident_megabytes

MARKS = 100, 500, 1000, 1500, 2000


def memory_at_marks(is_train: bool, corpus: Path | None) -> list[float]:
    import spacy
    from thinc.api import Adam, set_dropout_rate

    nlp, optimizer, chance = spacy.load("en_core_web_sm"), Adam(1e-6), random.Random(0)
    model = set_dropout_rate(nlp.get_pipe("tok2vec").model, 0.1)
    docs, readings = list(map(nlp.make_doc, read_texts(corpus))), []
    for _ in range(MARKS[-1]):
        Ys, backprop = model(chance.sample(docs, chance.randint(1, 8)), is_train)
        if is_train:
            backprop(Ys)
            model.finish_update(optimizer)
        del Ys, backprop
        readings.append(resident_megabytes())
    # The allocator gives memory back and takes it again, so each figure is the peak so far.
    return [max(readings[:mark]) for mark in MARKS]


def main() -> None:
    corpus = Path(sys.argv[1]) if sys.argv[1:] else None
    print(f"| Peak MB by batch | {' | '.join(f'{mark:,}' for mark in MARKS)} |")
    print("|---" * (len(MARKS) + 1) + "|")
    for is_train, activity in enumerate(("Prediction", "Training")):
        for hooked, library in enumerate(("thinc", "torchinc")):
            peaks = in_child(memory_at_marks, bool(is_train), corpus, hooked=bool(hooked))
            cells = " | ".join(f"{peak:.0f}" for peak in peaks)
            print(f"| {activity}, {library} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
