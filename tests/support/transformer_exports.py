"""Small random transformer pipelines of each kind that can be exported, or must be refused."""

import string

import numpy
import spacy
import tokenizers
import torch
import transformers
from curated_tokenizers import ByteBPEProcessor, SentencePieceProcessor, WordPieceProcessor
from random_pipelines import gold, named
from spacy.training import Example
from tiny_transformers import PIECES, SIZES, WIDTH, hugging_face_module, letter_tokenizer


def pooling(name):
    return {"@layers": f"reduce_{name}.v1"}


def curated(name, **settings):
    return {"@architectures": f"spacy-curated-transformers.{name}.v1", **settings}


def curated_model(architecture, encoder, window=16, stride=12, **settings):
    sizes = {**SIZES, "vocab_size": 1100, "hidden_width": WIDTH, "intermediate_width": 24}
    spans = curated("WithStridedSpans", window=window, stride=stride)
    parts = {"piece_encoder": curated(f"{encoder}Encoder"), "with_spans": spans}
    return curated(f"{architecture}Transformer", padding_idx=1, **sizes, **parts, **settings)


def last_layer(pool="mean"):
    return curated("LastTransformerLayerListener", width=WIDTH, pooling=pooling(pool))


def weighted_layers():
    weighting = curated("ScalarWeight", num_layers=2)
    return curated(
        "ScalarWeightingListener", width=WIDTH, pooling=pooling("sum"), weighting=weighting
    )


def spans(kind, **settings):
    return {"@span_getters": f"spacy-transformers.{kind}_spans.v1", **settings}


def listener(pool="mean"):
    return {"@architectures": "spacy-transformers.TransformerListener.v1", "pooling": pooling(pool)}


def byte_tokenizer():
    """Like RoBERTa's, with a piece for each byte. A lone space's piece has empty offsets."""
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "Ġa"]
    pieces += sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    return transformers.RobertaTokenizerFast(vocab=vocabulary, merges=[("Ġ", "a")])


def saved_model(folder, architecture, limit=None, positions=512):
    """The name of a new Hugging Face model."""
    tokenizer = byte_tokenizer() if architecture == "Roberta" else letter_tokenizer()
    tokenizer.model_max_length = limit or tokenizer.model_max_length
    module = hugging_face_module(architecture, max_position_embeddings=positions)
    module.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    for weights in module.parameters():  # Biases and the padding's embedding start as zeros.
        weights.data += 0.05 * torch.randn_like(weights)
    for part in tokenizer, module:
        part.save_pretrained(folder)
    return str(folder)


def _fill_piece_encoders(model):
    letters = [*string.ascii_letters, *"!.,"]
    for attrs in (node.attrs for node in model.walk()):
        if "vocab" in attrs:
            attrs["vocab"] = {piece: index for index, piece in enumerate(PIECES)}
        if "wordpiece_processor" in attrs:
            attrs["wordpiece_processor"] = WordPieceProcessor([*PIECES, ".", "the", "##ts"])
            attrs["lowercase"] = attrs["strip_accents"] = True
        if "byte_bpe_processor" in attrs:
            pieces = ["<s>", "<pad>", "</s>", "<unk>", "Ġt", *letters]
            pieces += sorted({*tokenizers.pre_tokenizers.ByteLevel.alphabet()} - {*letters})
            vocabulary = {piece: index for index, piece in enumerate(pieces)}
            attrs["byte_bpe_processor"] = ByteBPEProcessor(vocabulary, [("Ġ", "t")])
        if "sentencepiece_processor" in attrs:
            attrs["sentencepiece_processor"] = SentencePieceProcessor.from_protobuf(
                _unigrams(letters)
            )


def _unigrams(letters):
    """A sentencepiece model's bytes: a protobuf list of pieces, each with a score and a type."""
    unknown, control, normal = 2, 3, 1
    pieces = [("<unk>", unknown), ("<s>", control), ("</s>", control)]
    content = b""
    for piece, kind in pieces + [(each, normal) for each in ("▁", "▁the", *letters)]:
        text = piece.encode()
        fields = bytes([0x0A, len(text)]) + text + b"\x15\x00\x00\x80\xbf" + bytes([0x18, kind])
        content += bytes([0x0A, len(fields)]) + fields
    return content


def pipeline(transformer, **listeners):
    """transformer: its factory and config, or None. listeners: each component's `tok2vec`."""
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    if transformer:
        nlp.add_pipe(transformer[0], name="transformer", config=transformer[1])
    for factory, tok2vec in listeners.items():
        model = {"tok2vec": tok2vec}
        if factory == "textcat":
            poolings = {f"use_reduce_{n}": n == "mean" for n in ("first", "last", "max", "mean")}
            model = named("TextCatReduce.v1", exclusive_classes=True, **poolings, **model)
        options = {"min_action_freq": 1} if factory == "parser" else {}
        nlp.add_pipe(factory, config={"model": model, **options})
    models = [each.model for _, each in nlp.components if hasattr(each, "model")]
    for model in models:
        _fill_piece_encoders(model)
    spacy.util.fix_random_seed(0)
    doc, rng = gold(nlp.vocab), numpy.random.default_rng(0)
    nlp.initialize(lambda: [Example(nlp.make_doc(doc.text), doc)])
    for node in (node for model in models for node in model.walk()):
        for name in filter(node.has_param, node.param_names):
            node.set_param(name, rng.normal(0, 0.3, node.get_param(name).shape).astype("f"))
        for module in (shim._model for shim in node.shims):
            if hasattr(module, "layer_weights"):
                module.layer_weights.data, module.scale.data = torch.randn(3), torch.tensor([0.7])
    return nlp


def _curated(model, all_layers=False):
    return "curated_transformer", {"model": model, "all_layer_outputs": all_layers}


def _hugging_face(name, get_spans):
    return "transformer", {"model": {"name": name, "get_spans": get_spans}}


def _own(name, get_spans):
    settings = {"name": name, "get_spans": get_spans, "tokenizer_config": {}}
    architecture = "spacy-transformers.Tok2VecTransformer.v3"
    return {"@architectures": architecture, "pooling": pooling("mean"), **settings}


def _without_listener(nlp):
    nlp.replace_listeners("transformer", "tagger", ["model.tok2vec"])
    nlp.remove_pipe("transformer")
    return nlp


# Each takes a folder that it may use.
PIPELINES = {
    "curated-roberta": lambda _: pipeline(
        _curated(curated_model("Roberta", "ByteBpe")), tagger=last_layer(), parser=last_layer("sum")
    ),
    # With an odd window and half of it for a stride, some pieces are in three spans.
    "curated-bert": lambda _: pipeline(
        _curated(curated_model("Bert", "BertWordpiece", window=9, stride=4), all_layers=True),
        tagger=weighted_layers(),
        senter=last_layer(),
    ),
    "curated-own": lambda _: _without_listener(
        pipeline(_curated(curated_model("Xlmr", "XlmrSentencepiece")), tagger=last_layer("max"))
    ),
    "curated-past-its-limit": lambda _: pipeline(
        _curated(curated_model("Albert", "Char", window=200, stride=200, model_max_length=150)),
        tagger=last_layer("last"),
    ),
    "distilbert": lambda folder: pipeline(
        _hugging_face(saved_model(folder, "DistilBert", 40), spans("strided", window=12, stride=8)),
        ner=listener(),
        textcat=listener(),
    ),
    "roberta-past-its-limit": lambda folder: pipeline(
        _hugging_face(saved_model(folder, "Roberta", positions=150), spans("sent")),
        tagger=listener("sum"),
    ),
    "bert-own": lambda folder: pipeline(
        None, tagger=_own(saved_model(folder, "Bert", 64), spans("doc"))
    ),
}


def with_architecture(architecture, folder):
    model = saved_model(folder, architecture, 60)
    return pipeline(_hugging_face(model, spans("strided", window=9, stride=6)), tagger=listener())
