"""spaCy's small pipeline on a GPU, with whichever library `thinc` is."""

from collections.abc import Callable
from pathlib import Path

import numpy
import spacy
from _corpus import read_texts
from _measure import median_seconds
from spacy.training import Example
from spacy.util import minibatch
from thinc import api


def timings(corpus: Path | None, use_cupy: bool) -> tuple[dict[str, float], numpy.ndarray]:
    """Seconds for each workload, and the token vectors, to compare."""
    if use_cupy:
        api.require_gpu()
    nlp, texts, ops = spacy.load("en_core_web_sm"), read_texts(corpus), api.get_current_ops()
    annotated = list(nlp.pipe(texts))
    vectors = numpy.concatenate([api.to_numpy(doc.tensor) for doc in annotated])
    batches = list(minibatch(map(nlp.make_doc, texts), 256))
    encoder, recognizer = nlp.get_pipe("tok2vec"), nlp.get_pipe("ner")
    examples = [Example(nlp.make_doc(doc.text), doc) for doc in annotated[:16]]  # Model-labelled.
    optimizer = nlp.resume_training()

    def seconds(work: Callable[[], object]) -> float:
        def to_the_end() -> None:
            work()
            api.to_numpy(ops.alloc1f(1))  # A read waits for the device.

        to_the_end()
        return median_seconds(to_the_end)

    workloads = {
        "Encoder": lambda: list(map(encoder.predict, batches)),
        "Entities": lambda: list(map(recognizer.predict, batches)),
        "Whole pipeline": lambda: list(nlp.pipe(texts)),
        "Update on 16 documents": lambda: nlp.update(examples, sgd=optimizer, drop=0.1),
    }
    return {name: seconds(work) for name, work in workloads.items()}, vectors
