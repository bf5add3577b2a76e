"""spacy-transformers, whose wrapper takes a padded batch and gives padded tensors."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy
import torch
from torch import Tensor

from ..kernels.devices import sent
from ..model import Model
from ..types import ArgsKwargs
from .groups import grouped
from .plugin import Plugin, why_edited

# The tests run each of these with and without padding, with each head.
ARCHITECTURES = (
    *("Albert", "Bert", "Camembert", "Deberta", "DebertaV2", "DistilBert", "Electra", "Ernie"),
    *("MegatronBert", "ModernBert", "MPNet", "RemBert", "Roberta", "RoFormer", "XLMRoberta"),
)
HEADS = "Model", "ForSequenceClassification", "ForTokenClassification"
_CLASSES = {architecture + head for architecture in ARCHITECTURES for head in HEADS}
# A decoder also gives its cache, and chunks have to divide the padded length.
_UNKNOWN_SETTINGS = "is_decoder", "chunk_size_feed_forward"


class HuggingFace(Plugin):
    name = "spacy-transformers"
    versions = ((name, "2.0.3"),)
    convert_inputs = "spacy_transformers.layers.transformer_model._convert_transformer_inputs"
    convert_outputs = "spacy_transformers.layers.transformer_model._convert_transformer_outputs"
    shim = "spacy_transformers.layers.hf_shim.HFShim"

    def lengths(self, X: Any) -> tuple[numpy.ndarray, int]:
        # X.lengths would do, but that it counts padding once a batch has been truncated.
        mask = X.attention_mask
        if not isinstance(mask, numpy.ndarray) or not mask.size:
            return numpy.array([]), 0
        return mask.shape[1] - (mask[:, ::-1] != 0).argmax(axis=1), mask.shape[1]

    def why_module_unknown(self, model: Model) -> str | None:
        shim: Any = model.shims[0]
        module, tokenizer = shim._model, shim._hfmodel.tokenizer
        if module is None:
            return "it has not been initialized"
        home, name = type(module).__module__, type(module).__name__
        if name not in _CLASSES or not home.startswith("transformers.models."):
            return f"{name} is not known to be independent of its padding"
        if getattr(tokenizer, "padding_side", "right") != "right":
            return "its tokenizer pads on the left"
        for setting in _UNKNOWN_SETTINGS:
            if getattr(module.config, setting, None):
                return f"its config sets {setting}"
        return why_edited(module, (f"{home}.", "transformers.activations."))

    def run(self, model: Model, X: Any, inputs: ArgsKwargs, is_train: bool) -> tuple[Any, Callable]:
        shim, (lengths, width), parts = model.shims[0], self.lengths(X), []
        device = inputs.kwargs["input_ids"].device
        groups = grouped(lengths, device)
        for group in groups:
            index, longest = sent(torch.from_numpy(group), device), int(lengths[group[0]])
            spans = {name: tensor[index, :longest] for name, tensor in inputs.kwargs.items()}
            if _takes_ready_mask(shim._model):
                is_full = X.attention_mask[group, :longest].all()
                spans["attention_mask"] = _ready_mask(spans["attention_mask"], is_full)
            part, backprop = shim(ArgsKwargs((), spans), is_train)
            parts.append(part)
        return _Layout(lengths, width, groups, device).join(parts), backprop


def _takes_ready_mask(module: Any) -> bool:
    """Whether a model passes a 4-d mask straight to torch's attention, in all of its layers.

    Given a 2-d mask, it reads it back to see if there is any padding, and so waits for the device.
    """
    code = vars(sys.modules[type(module).__module__])
    return (
        module.config._attn_implementation == "sdpa"
        and "create_bidirectional_mask" in code
        and "create_bidirectional_sliding_window_mask" not in code
    )


def _ready_mask(mask: Tensor, is_full: bool) -> Tensor | None:
    """(spans, pieces) -> (spans, 1, pieces, pieces), or None if it would hide nothing."""
    return None if is_full else mask.bool()[:, None, None].expand(-1, 1, mask.shape[1], -1)


class _Layout:
    """Puts the groups' outputs where the whole batch's would be, with zeros for padding."""

    def __init__(
        self, lengths: numpy.ndarray, width: int, groups: list[numpy.ndarray], device: torch.device
    ) -> None:
        order = numpy.concatenate(groups)
        widths = numpy.concatenate([numpy.full(len(each), lengths[each[0]]) for each in groups])
        places, positions = order.argsort(), numpy.arange(width)
        # With the groups' rows end to end after a row of zeros, the row for each position.
        rows = (1 + widths.cumsum() - widths)[places, None] + positions
        rows[positions >= lengths[:, None]] = 0
        self._rows = sent(torch.from_numpy(rows), device)
        self._places = sent(torch.from_numpy(places), device)

    def join(self, outputs: Sequence[Any]) -> Any:
        """One ModelOutput from the groups'."""
        fields = {}
        for name, first in outputs[0].items():
            parts = [output[name] for output in outputs]
            is_by_layer = isinstance(first, tuple)
            fields[name] = tuple(map(self._any, zip(*parts))) if is_by_layer else self._any(parts)
        return type(outputs[0])(**fields)

    def _any(self, parts: Sequence[Tensor]) -> Tensor:
        if parts[0].ndim == 2:  # (spans, width): a pooler's output, or a classifier's.
            return torch.cat(list(parts)).index_select(0, self._places)
        if parts[0].ndim == 3:
            return self._by_piece(parts)
        # Attentions: (spans, heads, queries, keys).
        width = self._rows.shape[1]
        padded = (torch.nn.functional.pad(part, (0, width - part.shape[3])) for part in parts)
        by_query = self._by_piece([part.transpose(1, 2) for part in padded])
        return by_query.transpose(1, 2).contiguous()

    def _by_piece(self, parts: Sequence[Tensor]) -> Tensor:
        """Each (spans, pieces, ...) -> (all spans, padded width, ...)."""
        zeros = parts[0].new_zeros(1, *parts[0].shape[2:])
        rows = torch.cat([zeros, *(part.flatten(0, 1) for part in parts)])
        return rows.index_select(0, self._rows.flatten()).unflatten(0, self._rows.shape)
