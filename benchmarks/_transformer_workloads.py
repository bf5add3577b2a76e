"""Transformer pipelines, on whichever library `thinc` is.

Each workload takes documents, as lists of sentences. It gives its cost, and a row of annotations
for each token, to compare.
"""

import time
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy
import spacy
import torch
from _measure import extra_megabytes, median_seconds
from spacy.cli.init_config import init_config
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import load_model_from_config, registry
from thinc import api

TRF, DISTILBERT = "en_core_web_trf", "distilbert/distilbert-base-uncased"
_NEEDS = {TRF: (TRF, "spacy_curated_transformers"), DISTILBERT: ("spacy_transformers",)}
_LONG_ENOUGH = 4  # Seconds for which one pass is a fair measure.
_CALLS, _LONG_DOCUMENT = 40, 1000  # Sentences, and words.
_WARM_UP = ["This warms it up.", "And so does this longer sentence."]
Documents = list[list[str]]
Result = tuple[float, numpy.ndarray | None]


def is_installed(name: str) -> bool:
    return all(map(find_spec, _NEEDS[name]))


def sample(documents: Documents, count: int | None) -> Documents:
    """Evenly spaced, since a corpus may be ordered by genre."""
    count = min(count or len(documents), len(documents))
    return [documents[index * len(documents) // count] for index in range(count)]


def _sentences(documents: Documents) -> list[str]:
    return [sentence for sentences in documents for sentence in sentences]


def _examples(nlp: spacy.Language, texts: list[str]) -> list[Example]:
    """The tags are made up, from the words' lengths."""

    def tagged(doc: Doc) -> Example:
        words, spaces = [t.text for t in doc], [bool(t.whitespace_) for t in doc]
        return Example(doc, Doc(nlp.vocab, words, spaces, tags=[str(len(w) % 5) for w in words]))

    return [tagged(nlp.make_doc(text)) for text in texts]


def _distilbert() -> spacy.Language:
    """spaCy's default config for a transformer and a tagger. The tagger's weights are random."""
    config = init_config(lang="en", pipeline=["tagger"], gpu=True)
    config["components"]["transformer"]["model"]["name"] = DISTILBERT
    config["training"]["gpu_allocator"] = None
    nlp = load_model_from_config(config, auto_fill=True)
    api.fix_random_seed(0)
    nlp.initialize(lambda: _examples(nlp, _WARM_UP))
    softmax = nlp.get_pipe("tagger").model.get_ref("softmax")
    weights = numpy.random.default_rng(0).normal(0, 0.05, softmax.get_param("W").shape)
    softmax.set_param("W", softmax.ops.asarray2f(weights))
    return nlp


@cache
def _pipeline(name: str) -> spacy.Language:
    nlp = spacy.load(name) if name == TRF else _distilbert()
    list(nlp.pipe(_WARM_UP))
    return nlp


def _annotations(docs: list[Doc]) -> numpy.ndarray:
    attributes = "TAG", "HEAD", "DEP", "ENT_IOB", "ENT_TYPE"
    return numpy.concatenate([doc.to_array(attributes) for doc in docs])


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    def to_the_end() -> Any:
        result = work()
        api.to_numpy(api.get_current_ops().alloc1f(1))  # A read waits for a device.
        return result

    start = time.perf_counter()
    result = to_the_end()
    seconds = time.perf_counter() - start
    return seconds if seconds > _LONG_ENOUGH else median_seconds(to_the_end), result


def _piped(name: str, texts: list[str]) -> Result:
    nlp = _pipeline(name)
    return _timed(lambda: _annotations(list(nlp.pipe(texts))))


def on_documents(documents: Documents, name: str) -> Result:
    return _piped(name, list(map(" ".join, documents)))


def on_sentences(documents: Documents, name: str) -> Result:
    return _piped(name, _sentences(documents))


def one_sentence_a_call(documents: Documents, name: str) -> Result:
    nlp, sentences = _pipeline(name), _sentences(documents)[:_CALLS]
    return _timed(lambda: _annotations(list(map(nlp, sentences))))


def one_long_document(documents: Documents, name: str) -> Result:
    words = " ".join(_sentences(documents)).split()
    return _piped(name, [" ".join(words[:_LONG_DOCUMENT])])


def update(documents: Documents, name: str) -> Result:
    """The two libraries draw different masks for dropout, so there is nothing to compare."""
    nlp = _pipeline(name)
    training = nlp.config.interpolate()["training"]
    tools = registry.resolve({key: training[key] for key in ("batcher", "optimizer")})
    batches = list(tools["batcher"](_examples(nlp, list(map(" ".join, documents)))))

    def one_pass(batches: list) -> None:
        for batch in batches:
            nlp.update(batch, sgd=tools["optimizer"], drop=training["dropout"])

    one_pass([_examples(nlp, _WARM_UP)])
    return _timed(lambda: one_pass(batches))[0], None


def peak_memory(documents: Documents, name: str) -> Result:
    """On the host, or on the GPU where that is CUDA's."""
    nlp, texts = _pipeline(name), list(map(" ".join, documents))

    def work() -> numpy.ndarray:
        return _annotations(list(nlp.pipe(texts, batch_size=len(texts))))

    if api.get_torch_default_device().type != "cuda":
        return extra_megabytes(work)
    torch.cuda.reset_peak_memory_stats()
    before, annotations = torch.cuda.memory_allocated(), work()
    return (torch.cuda.max_memory_allocated() - before) / 1e6, annotations


def each_of(jobs: list[tuple[Callable, Documents, str, str]], use_cupy: bool) -> list[Result]:
    """Workloads in one process, each with its documents, pipeline and precision."""
    if use_cupy:
        api.require_gpu()
    results = []
    for workload, documents, name, precision in jobs:
        if precision == "float32":
            results.append(workload(documents, name))
        else:
            from torchinc.nn import use_precision

            with use_precision(precision):
                results.append(workload(documents, name))
    return results
