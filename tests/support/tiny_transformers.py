"""Small random transformer pipelines, whose pieces are letters, on whichever library `thinc` is."""

import random
import string
from pathlib import Path

import spacy
import tokenizers
import torch
import transformers
from spacy.tokens import Doc
from spacy.training import Example
from spacy_curated_transformers.pipeline import transformer as curated_component
from thinc.api import fix_random_seed, get_torch_default_device

# Its `update` calls float() on an array of one element, which numpy 2.4 refuses.
curated_component.float = lambda array: array.item()

WIDTH = 16
PIECES = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *string.ascii_lowercase]
PIECES += [f"##{letter}" for letter in string.ascii_lowercase]
SIZES = {"vocab_size": len(PIECES), "num_hidden_layers": 2, "num_attention_heads": 2}
RELATIVE = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}
# What the published models of an architecture set, and its defaults leave out.
SETTINGS = {
    "Albert": {"embedding_size": 24},
    "Deberta": RELATIVE,
    "DebertaV2": {**RELATIVE, "position_buckets": 8, "position_biased_input": False},
    "DistilBert": {"hidden_dim": 24},
    "ModernBert": {"local_attention": 8}
    | {f"{name}_token_id": 0 for name in ("bos", "eos", "cls", "sep")},
}


def texts(count=18):
    """From one word to several spans' worth, with an empty text and a blank one."""
    chance = random.Random(0)

    def word():
        return "".join(chance.choices(string.ascii_lowercase, k=chance.randint(1, 6)))

    sizes = [chance.choice([1, 2, 3, 5, 9, 20, 50]) for _ in range(count)]
    return ["a short one", "", " ", *(" ".join(word() for _ in range(size)) for size in sizes)]


def examples(nlp, texts):
    def tagged(doc):
        words, spaces = [t.text for t in doc], [bool(t.whitespace_) for t in doc]
        tags = ["ABC"[len(word) % 3] for word in words]
        return Example(doc, Doc(nlp.vocab, words, spaces, tags=tags))

    return [tagged(nlp.make_doc(text)) for text in texts]


def letter_tokenizer(**options):
    vocabulary = {piece: index for index, piece in enumerate(PIECES)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    backend.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    names = {f"{piece[1:-1].lower()}_token": piece for piece in PIECES[:4]}
    return transformers.BertTokenizerFast(
        vocab=vocabulary, tokenizer_object=backend, **names, **options
    )


def hugging_face_module(architecture, head="Model", **settings):
    config = getattr(transformers, f"{architecture}Config")(
        **SIZES,
        **SETTINGS.get(architecture, {}),
        **settings,
        hidden_size=WIDTH,
        intermediate_size=24,
        pad_token_id=1,
        initializer_range=0.3,  # Large enough for attention to matter.
    )
    torch.manual_seed(0)
    return getattr(transformers, architecture + head)(config).to(get_torch_default_device())


def _with_tagger(nlp, listener):
    listener["pooling"] = {"@layers": "reduce_mean.v1"}
    model = {"@architectures": "spacy.Tagger.v2", "tok2vec": listener}
    nlp.add_pipe("tagger", config={"model": model})
    return nlp


def hugging_face_pipeline(name=""):
    nlp = spacy.blank("xx")
    spans = {"@span_getters": "spacy-transformers.strided_spans.v1", "window": 24, "stride": 18}
    nlp.add_pipe("transformer", config={"model": {"name": name, "get_spans": spans}})
    return _with_tagger(nlp, {"@architectures": "spacy-transformers.TransformerListener.v1"})


def curated_pipeline(architecture, all_layers=False):
    """It reads its pieces from a file, which it leaves in the working directory."""

    def named(name, **settings):
        return {"@architectures": f"spacy-curated-transformers.{name}.v1", **settings}

    nlp = spacy.blank("xx")
    model = named(
        f"{architecture}Transformer",
        **SIZES,
        hidden_width=WIDTH,
        intermediate_width=24,
        padding_idx=1,
        piece_encoder=named("CharEncoder"),
        with_spans=named("WithStridedSpans", window=96, stride=72, batch_size=22),
    )
    config = {"model": model, "all_layer_outputs": all_layers}
    nlp.add_pipe("curated_transformer", name="transformer", config=config)
    Path("pieces").write_text("\n".join(PIECES))
    loader = {"@model_loaders": "spacy-curated-transformers.CharEncoderLoader.v1", "path": "pieces"}
    nlp.config["initialize"]["components"]["transformer"] = {"piecer_loader": loader}
    if not all_layers:
        return _with_tagger(nlp, named("LastTransformerLayerListener", width=WIDTH))
    weighting = named("ScalarWeight", num_layers=2, dropout_prob=0.0)
    return _with_tagger(nlp, named("ScalarWeightingListener", width=WIDTH, weighting=weighting))


def wrapper_of(nlp):
    return next(node for node in nlp.get_pipe("transformer").model.walk() if node.shims)


def initialized(nlp):
    """With no dropout, and a tagger that has opinions."""
    fix_random_seed(0)
    nlp.initialize(lambda: examples(nlp, ["a bc def"]))
    for module in wrapper_of(nlp).shims[0]._model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    softmax = nlp.get_pipe("tagger").model.get_ref("softmax")
    weights = torch.randn(3, WIDTH, generator=torch.Generator().manual_seed(0))
    softmax.set_param("W", softmax.ops.asarray(weights.numpy()))
    return nlp
