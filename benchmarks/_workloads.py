"""Each workload runs on whichever library `thinc` is. It gives its cost, and output to compare."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy
import spacy
from _corpus import docs_with, parsed_docs, read_sentences, read_texts
from _measure import extra_megabytes, median_seconds
from spacy.cli.init_config import init_config
from spacy.training import Example
from spacy.util import load_model_from_config, minibatch
from thinc import api

SMALL = "en_core_web_sm"
Result = tuple[float, numpy.ndarray]


def _joined(arrays: list) -> numpy.ndarray:
    return numpy.concatenate([api.to_numpy(array) for array in arrays])


def _timed(one_pass: Callable[[], list]) -> Result:
    """The first pass warms up, and gives the output."""
    output = _joined(one_pass())
    return median_seconds(one_pass), output


def _encoder_and_batches(pipeline: str, texts: list[str], size: int) -> tuple[api.Model, list]:
    nlp = spacy.load(pipeline)
    return nlp.get_pipe("tok2vec").model, list(minibatch(map(nlp.make_doc, texts), size))


def _predict(model: api.Model, batches: list) -> Result:
    return _timed(lambda: [Y for batch in batches for Y in model.predict(batch)])


def encoder(corpus: Path | None, pipeline: str = SMALL) -> Result:
    return _predict(*_encoder_and_batches(pipeline, read_texts(corpus), 256))


def sentence(corpus: Path | None) -> Result:
    return _predict(*_encoder_and_batches(SMALL, read_sentences(corpus)[:1000], 1))


def new_sentence(corpus: Path | None) -> Result:
    """One pass, after a warm-up on other sentences, so that its new words really are new."""
    model, batches = _encoder_and_batches(SMALL, read_sentences(corpus)[:1100], 1)
    for batch in batches[-100:]:
        model.predict(batch)
    start = time.perf_counter()
    Ys = [Y for batch in batches[:-100] for Y in model.predict(batch)]
    return time.perf_counter() - start, _joined(Ys)


def encoder_update(corpus: Path | None) -> Result:
    model, batches = _encoder_and_batches(SMALL, read_texts(corpus), 32)
    optimizer = api.Adam(1e-6)
    api.set_dropout_rate(model, 0.0)  # The two draw different masks, and could not be compared.

    def one_pass() -> list:
        outputs = []
        for batch in batches:
            Ys, backprop = model.begin_update(batch)
            backprop(Ys)
            model.finish_update(optimizer)
            outputs.append(Ys)
        return outputs[0]  # Later batches depend on how rounding has steered Adam.

    return _timed(one_pass)


def pipe(corpus: Path | None, pipeline: str = SMALL, n_process: int = 1) -> Result:
    nlp, texts = spacy.load(pipeline), read_texts(corpus)
    options = {"n_process": n_process, "batch_size": 32} if n_process > 1 else {}
    return _timed(lambda: [doc.tensor for doc in nlp.pipe(texts, **options)])


def _annotated(one_pass: Callable[[], list]) -> Result:
    """Gives each token's head, and its labels as numbers that floats hold exactly."""
    attributes = "HEAD", "DEP", "ENT_IOB", "ENT_TYPE"
    output = numpy.concatenate([doc.to_array(attributes) % 2**32 for doc in one_pass()])
    return median_seconds(one_pass), output.astype("float64")


def only(corpus: Path | None, *components: str) -> Result:
    nlp, texts = spacy.load(SMALL, enable=components), read_texts(corpus)
    return _annotated(lambda: list(nlp.pipe(texts)))


def call(corpus: Path | None) -> Result:
    nlp, sentences = spacy.load(SMALL), read_sentences(corpus)[:500]
    return _annotated(lambda: list(map(nlp, sentences)))


def tagger_and_parser(corpus: Path | None, documents: int) -> tuple:
    """spaCy's efficiency pipeline, its optimizer, and batches of 8 ten-sentence examples."""
    config = init_config(lang="en", pipeline=["tagger", "parser"], optimize="efficiency")
    nlp = load_model_from_config(config, auto_fill=True)
    examples = [Example(nlp.make_doc(doc.text), doc) for doc in parsed_docs(corpus, documents)]
    api.fix_random_seed(0)
    return nlp, nlp.initialize(lambda: examples), list(minibatch(examples, 8))


def nlp_update(corpus: Path | None) -> Result:
    nlp, optimizer, batches = tagger_and_parser(corpus, 64)
    losses = [nlp.update(batch, sgd=optimizer, drop=0.0) for batch in batches[:2]]

    def one_pass() -> None:
        for batch in batches:
            nlp.update(batch, sgd=optimizer, drop=0.1)

    one_pass()
    return median_seconds(one_pass), numpy.log([each["tagger"] for each in losses])


def bilstm(corpus: Path | None) -> Result:
    api.fix_random_seed(0)
    lengths = numpy.random.randint(5, 41, 64)
    Xs = [numpy.random.normal(size=(length, 128)).astype("float32") for length in lengths]
    model = api.with_padded(api.LSTM(256, 128, bi=True, depth=2)).initialize(X=Xs)

    def one_pass() -> list:
        Ys, backprop = model.begin_update(Xs)
        backprop(Ys)  # Timed, but not compared: thinc's gradients are wrong.
        return Ys

    return _timed(one_pass)


def bag_of_words(corpus: Path | None, ngram_size: int = 1) -> Result:
    nlp = spacy.blank("en")
    build = spacy.registry.architectures.get("spacy.TextCatBOW.v3")
    model = build(exclusive_classes=True, ngram_size=ngram_size, no_output_layer=False, nO=4)
    batches = list(minibatch(map(nlp.make_doc, read_texts(corpus)), 256))
    api.fix_random_seed(0)
    for node in model.initialize(X=batches[0]).walk():
        if node.has_param("W"):
            node.get_param("W")[:] = numpy.random.normal(0, 0.05, node.get_param("W").shape)
    return _timed(lambda: list(map(model.predict, batches)))


def peak_memory(corpus: Path | None) -> Result:
    nlp = spacy.load(SMALL)
    model, docs = nlp.get_pipe("tok2vec").model, docs_with(100_000, nlp, corpus)
    model.predict(docs[:1])
    megabytes, Ys = extra_megabytes(lambda: model.predict(docs))
    return megabytes, _joined(Ys)


def start_up(corpus: Path | None) -> Result:
    code = f"import spacy; print(spacy.load({SMALL!r})('One sentence.').tensor[0, 0])"
    return _timed(lambda: [[float(subprocess.check_output([sys.executable, "-c", code]))]])


def arithmetic_rates(corpus: Path | None) -> dict[str, float]:
    """GFLOP/s of the whole encoder, and of torch's best product of its shape."""
    import torch

    model, batches = _encoder_and_batches(SMALL, read_texts(corpus), 256)
    embed, encode = model.get_ref("embed"), model.get_ref("encode")
    seconds, output = _predict(model, batches)
    tokens = len(output)

    def operations(part: api.Model) -> int:
        return sum(2 * node.get_param("W").size for node in part.walk() if node.has_param("W"))

    rates = {
        "encoder": tokens * (operations(embed) + operations(encode)) / seconds,
        "window layers": tokens * operations(encode) / seconds,
    }
    for rows in 1024, 2048, 16384:
        X, W = torch.rand(rows, 288), torch.rand(288, 288)
        image = torch.rand(1, 96, 1, rows).contiguous(memory_format=torch.channels_last)
        filters = torch.rand(288, 96, 1, 3).contiguous(memory_format=torch.channels_last)
        products = {
            "`mm`": lambda X=X, W=W: X @ W.T,
            "`conv2d`": lambda X=image, W=filters: torch.conv2d(X, W, padding=(0, 1)),
        }
        for name, product in products.items():
            rates[name] = max(rates.get(name, 0), 2 * rows * W.numel() / median_seconds(product))
    return {name: rate / 1e9 for name, rate in rates.items()}
