"""spacy-curated-transformers, which splits tokens into pieces, and then pieces into spans."""

import json
from typing import Any

import numpy
import torch
from torch import Tensor

from ...._arrays.bridge import to_numpy
from ...._padding.curated import Curated
from ...._padding.plugin import name_of
from ....export import ExportError
from ....model import Model
from ....types import Ragged
from ..builder import INT64, OnnxBuilder
from ..loader.pipeline_transformers import SENTENCEPIECE, TOKENIZER
from .base import Transformer, forward_name, requirement

MODELS = "spacy_curated_transformers.models"
_TOKENIZATION = "spacy_curated_transformers.tokenization"
_ADAPTERS = [
    f"{_TOKENIZATION}.sentencepiece_adapters.{name}_adapter_forward"
    for name in ("xlmr", "camembert")
]
# The plugin's ways of splitting a token before it is split into word pieces.
_SPLITS_PUNCTUATION = {
    f"{_TOKENIZATION}.wordpiece_encoder._bert_preprocess": True,
    f"{_TOKENIZATION}.wordpiece_encoder.build_wordpiece_encoder_v1.<locals>.<lambda>": False,
}
_MEANING = (
    "Split each token into pieces, and put `first_id` and `last_id` around the document's. A span "
    "of up to `window` pieces starts at every `stride`th piece. Whitespace has no pieces, unless "
    "they are characters. For byte_bpe, a token's text includes the space before it."
)


class CuratedTransformer(Transformer):
    component = "spacy_curated_transformers.pipeline.transformer.CuratedTransformer"
    forward = f"{MODELS}.architectures.transformer_model_forward"
    allows_no_pieces = False

    def __init__(self, model: Model, owner: Any) -> None:
        """owner: the plugin's component, or the model of another that has this one within it."""
        try:
            piece_encoder, spanner, _ = model.layers[0].layers[0].layers
        except (IndexError, ValueError):
            raise ExportError("Its layers are not arranged as the plugin does it.") from None
        if forward_name(spanner) != f"{MODELS}.with_strided_spans.with_strided_spans_forward":
            raise ExportError(f"Its `with_spans`, '{spanner.name}', is not the plugin's own.")
        wrapper = spanner.layers[0]
        converter: Any = wrapper.attrs.get("convert_inputs")
        parts = converter, *map(type, wrapper.shims)
        if list(map(name_of, parts)) != [Curated.convert_inputs, Curated.shim]:
            raise ExportError(
                "Its encoder is TorchScript, or is not wrapped as the plugin does it."
            )
        self.module, self.width = wrapper.shims[0]._model, wrapper.get_dim("nO")
        self._gives_all_layers = _needs_all_layers(owner)
        self._window, self._stride = spanner.attrs["window"], spanner.attrs["stride"]
        tokenizer, self.files, self._id_table = _tokenizer(piece_encoder)
        needs_library = tokenizer["kind"] != "characters"
        self.requirements = [requirement("curated-tokenizers")] if needs_library else []
        self.settings = {
            "splits": "tokens",
            "meaning": _MEANING,
            "tokenizer": {"file": next(iter(self.files)), **tokenizer},
            "spans": {"window": self._window, "stride": self._stride},
            "max_pieces": converter.keywords["max_model_seq_len"],
        }
        with torch.no_grad():
            self.layers = self.encode(torch.zeros(1, 1, dtype=torch.int64)).shape[2]

    def encode(self, ids: Tensor) -> Tensor:
        ids = ids if self._id_table is None else self._id_table[ids]
        # A text can have the padding's piece. The mask's own sum of ints and floats doesn't export.
        mask = self.module.curated_encoder._create_attention_mask(ids)
        mask._logit_mask = (~mask.bool_mask).float() * torch.finfo(torch.float32).min
        layers = self.module(ids, mask).all_outputs
        return torch.stack(layers, 2) if self._gives_all_layers else layers[-1].unsqueeze(2)

    def add_join(self, op: OnnxBuilder, span_vectors: str) -> str:
        """Where spans overlap, the plugin averages each with the result for those before it."""
        lengths = op.input("span_lengths", INT64, "spans")
        starts = op.CumSum(lengths, 0, exclusive=1)
        last_start = op.Mul(op.Sub(op.Size(lengths), 1), self._stride)
        # All but the document's first and last pieces, which stand for no token.
        pieces = op.Range(1, op.Sub(op.Add(last_start, op.Gather(lengths, -1)), 1), 1)
        span, offset = op.Div(pieces, self._stride), op.Mod(pieces, self._stride)
        rows = [op.Add(op.Gather(starts, span), offset)]
        for back in range(1, -(-self._window // self._stride)):
            earlier, further = op.Sub(span, back), op.Add(offset, back * self._stride)
            is_covered = op.And(op.GreaterOrEqual(earlier, 0), op.Less(further, self._window))
            row = op.Add(op.Gather(starts, op.Max(earlier, 0)), further)
            rows.append(op.Where(is_covered, row, rows[-1]))  # A row's mean with itself is itself.
        joined = op.Gather(span_vectors, rows.pop())
        for row in reversed(rows):
            joined = op.Mul(op.Add(joined, op.Gather(span_vectors, row)), numpy.float32(0.5))
        return joined

    def rows_of(self, trf_data: Any) -> numpy.ndarray:
        return to_numpy(trf_data.last_hidden_layer_state.dataXd)


def _needs_all_layers(owner: Any) -> bool:
    if not isinstance(owner, Model):
        return owner.all_layer_outputs
    weighing = f"{MODELS}.listeners.scalar_weighting_listener_forward"
    return weighing in map(forward_name, owner.walk())


def _tokenizer(model: Model) -> tuple[dict[str, Any], dict[str, bytes], Tensor | None]:
    """The loader's settings, its file, and any table from the tokenizer's ids to the model's."""
    adapter, settings = None, dict[str, Any]()
    if len(model.layers) == 2 and forward_name(model.layers[1]) in _ADAPTERS:
        model, adapter = model.layers
    attrs, name = model.attrs, forward_name(model).removeprefix(f"{_TOKENIZATION}.")
    if name == "sentencepiece_encoder.sentencepiece_encoder_forward":
        processor, table = attrs["sentencepiece_processor"], None
        if adapter is not None:
            ids = Ragged(numpy.arange(len(processor)), numpy.array([len(processor)]))
            table = torch.from_numpy(to_numpy(adapter.predict([ids])[0].dataXd)).long()
        ends = {"first_id": processor.bos_id(), "last_id": processor.eos_id()}
        return {"kind": "sentencepiece", **ends}, {SENTENCEPIECE: processor.to_protobuf()}, table
    if adapter is None and name == "bbpe_encoder.byte_bpe_encoder_forward":
        processor = attrs["byte_bpe_processor"]
        settings, id_of = {"kind": "byte_bpe"}, processor.piece_id
        content: Any = {"vocab": processor.vocab, "merges": processor.merges}
    elif adapter is None and name == "wordpiece_encoder.wordpiece_encoder_forward":
        if (splits := _SPLITS_PUNCTUATION.get(name_of(attrs["preprocess"]))) is None:
            raise ExportError(f"Its tokenizer's `preprocess` is {name_of(attrs['preprocess'])}.")
        options = {key: attrs[key] for key in ("lowercase", "strip_accents")}
        settings = {"kind": "wordpiece", "split_punctuation": splits, **options}
        processor = attrs["wordpiece_processor"]
        content, id_of = processor.to_list(), processor.get_initial
    elif adapter is None and name == "char_encoder.char_encoder_forward":
        settings, content = {"kind": "characters", "normalize": attrs["normalize"]}, attrs["vocab"]
        id_of = content.__getitem__
    else:
        raise ExportError(f"Its `piece_encoder`, '{model.name}', is not the plugin's own.")
    names = {"first_id": "bos_piece", "last_id": "eos_piece", "unknown_id": "unk_piece"}
    special = {key: id_of(attrs[piece]) for key, piece in names.items()}
    return settings | special, {TOKENIZER: json.dumps(content).encode()}, None
