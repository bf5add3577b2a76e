"""spacy-transformers, which splits tokens into spans, and then each span's text into pieces."""

from typing import Any

import numpy
from torch import Tensor, nn

from ...._arrays.bridge import to_numpy
from ...._padding.hugging_face import HuggingFace
from ...._padding.plugin import name_of
from ....export import ExportError
from ....model import Model
from ..builder import INT64, OnnxBuilder
from ..loader.pipeline_transformers import TOKENIZER
from .base import Transformer, requirement

_SPAN_KINDS = {
    "spacy_transformers.span_getters.get_strided_spans": "strided",
    "spacy_transformers.span_getters.get_sent_spans": "sentences",
    "spacy_transformers.span_getters.get_doc_spans": "documents",
}
_NO_SETTER = "spacy_transformers.annotation_setters.null_annotation_setter"
_NO_LIMIT = 2**31  # A tokenizer with no limit has a far larger number.
_MEANING = (
    "A span is a sentence, a document, or, if strided, `window` tokens from every `stride`th, "
    "until one reaches the end. Where fewer than `stride` tokens are left, the span is all of "
    "them. Encode each span's text with special tokens, and keep the first `cut_at` pieces."
)


class HuggingFaceTransformer(Transformer):
    component = "spacy_transformers.pipeline_component.Transformer"
    forward = "spacy_transformers.layers.transformer_model.forward"
    allows_no_pieces, layers = True, 1

    def __init__(self, model: Any, owner: Any) -> None:
        """owner: the plugin's component, or the model of another that has this one within it."""
        if not isinstance(owner, Model) and name_of(owner.set_extra_annotations) != _NO_SETTER:
            setter = name_of(owner.set_extra_annotations)
            raise ExportError(f"Its `set_extra_annotations`, {setter}, needs the plugin's data.")
        get_spans = model.attrs["get_spans"]
        if (kind := _SPAN_KINDS.get(name_of(get_spans))) is None:
            raise ExportError(f"Its span getter, {name_of(get_spans)}, is not the plugin's own.")
        sizes = getattr(get_spans, "keywords", {})
        if sizes.get("stride", 0) > sizes.get("window", 0):
            raise ExportError("Its spans' `stride` is above their `window`, so they skip tokens.")
        if name_of(model.layers[0].attrs["convert_inputs"]) != HuggingFace.convert_inputs:
            raise ExportError("Its model is not wrapped as the plugin does it.")
        if model.transformer is None:
            raise ExportError("It has not been initialized.")
        self.module, self.width = model.transformer, model.get_dim("nO")
        tokenizer = model.tokenizer
        self.files = {TOKENIZER: _tokenizer_file(tokenizer)}
        self.requirements = [requirement("tokenizers")]
        limit = tokenizer.model_max_length
        self.settings = {
            "splits": "text",
            "meaning": _MEANING,
            "tokenizer": {
                "file": TOKENIZER,
                "kind": "tokenizers",
                "split_special_tokens": bool(tokenizer.split_special_tokens),
            },
            "spans": {"kind": kind, **sizes},
            "cut_at": limit if limit < _NO_LIMIT else None,
            "max_pieces": _positions(self.module),
        }

    def encode(self, ids: Tensor) -> Tensor:
        return self.module(input_ids=ids).last_hidden_state.unsqueeze(2)

    def add_join(self, op: OnnxBuilder, span_vectors: str) -> str:
        """A token in two spans has its pieces from both, so the pooling joins them."""
        return op.Gather(span_vectors, op.input("rows", INT64, "pieces"))

    def rows_of(self, trf_data: Any) -> numpy.ndarray:
        if "last_hidden_state" not in trf_data.model_output:
            return numpy.zeros((0, self.width), "float32")
        rows = to_numpy(trf_data.model_output.last_hidden_state).reshape(-1, self.width)
        return rows[to_numpy(trf_data.align.dataXd).ravel()]


def _tokenizer_file(tokenizer: Any) -> bytes:
    name = name_of(type(tokenizer))
    if not (name.startswith("transformers.") and getattr(tokenizer, "is_fast", False)):
        raise ExportError(f"Its tokenizer, {name}, is more than one of the `tokenizers` library's.")
    if tokenizer.padding_side != "right":
        raise ExportError("Its tokenizer has padding_side = left, so results depend on the batch.")
    if any(tokenizer("a").get("token_type_ids", ())):
        raise ExportError(f"Its tokenizer, {name}, gives token types other than 0.")
    # That call has also turned off any padding and truncation in the tokenizer within.
    try:
        return tokenizer.backend_tokenizer.to_str().encode()
    except Exception as error:  # The library has no class for its errors.
        raise ExportError(f"Its tokenizer, {name}, can't be saved: {error}") from None


def _positions(module: nn.Module) -> int | None:
    """How many positions the model has embeddings for. RoBERTa's begin after its padding's."""
    table = getattr(getattr(module, "embeddings", None), "position_embeddings", None)
    if not isinstance(table, nn.Embedding):
        return None
    return table.num_embeddings - (0 if table.padding_idx is None else table.padding_idx + 1)
