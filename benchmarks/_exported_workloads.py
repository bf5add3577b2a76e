"""A pipeline or its export at work. This imports no torch, so it can run where there is none."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import spacy
from _corpus import read_sentences, read_texts
from _measure import median_seconds, resident_megabytes

Source = str | tuple[Path, int]  # A pipeline's name, or an export's folder and its threads.
Costs = dict[str, float]


def _load(source: Source) -> spacy.Language:
    if isinstance(source, str):
        return spacy.load(source)
    folder, threads = source
    sys.path.insert(0, str(folder))
    return __import__("pipeline").load(folder, threads=threads)


def small(corpus: Path | None, source: Source) -> Costs:
    nlp, texts, sentences = _load(source), read_texts(corpus), read_sentences(corpus)[:500]
    encode = nlp.get_pipe("tok2vec").model.predict
    batches = list(spacy.util.minibatch(map(nlp.make_doc, texts), 256))
    singles = [[nlp.make_doc(text)] for text in sentences]
    passes: dict[str, Callable] = {
        "Whole `nlp(sentence)`, 500 sentences": lambda: list(map(nlp, sentences)),
        "Whole `nlp.pipe`": lambda: list(nlp.pipe(texts)),
        "Encoder, 500 sentences, one a call": lambda: list(map(encode, singles)),
        "Encoder, batches of 256 documents": lambda: list(map(encode, batches)),
    }
    list(map(nlp, sentences))
    return {f"{label}, s": median_seconds(one_pass) for label, one_pass in passes.items()}


def transformer(corpus: Path | None, source: Source) -> Costs:
    nlp, texts, sentences = _load(source), read_texts(corpus), read_sentences(corpus)[:40]
    nlp("This warms it up.")
    calls = median_seconds(lambda: list(map(nlp, sentences)))
    start = time.perf_counter()
    for _ in nlp.pipe(texts):
        pass
    return {
        "`nlp.pipe` on documents, s": time.perf_counter() - start,
        "`nlp(sentence)`, 40 sentences, s": calls,
        "The process's peak memory, MB": resident_megabytes("VmHWM"),
    }
