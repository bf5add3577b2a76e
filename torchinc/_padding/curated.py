"""spacy-curated-transformers, whose short spans are also packed end to end, several to a row.

Each keeps its own positions and attends only to itself. A batch of sentences then needs one call
and next to no padding, where groups alone would need six calls.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy
import torch
from torch import Tensor, nn

from ..kernels.devices import sent
from ..model import Model
from ..types import ArgsKwargs
from .groups import grouped, packed
from .plugin import Plugin, why_edited


class Curated(Plugin):
    name = "spacy-curated-transformers"
    versions = ((name, "0.3.1"), ("curated-transformers", "0.1.1"))
    convert_inputs = "spacy_curated_transformers.models.architectures._convert_inputs"
    convert_outputs = "spacy_curated_transformers.models.architectures._convert_outputs"
    shim = "torchinc.shims.pytorch.PyTorchShim"

    def lengths(self, X: Any) -> tuple[numpy.ndarray, int]:
        lengths = [span.shape[0] for span in X]
        return numpy.array(lengths), max(lengths, default=0)

    def why_module_unknown(self, model: Model) -> str | None:
        module = model.shims[0]._model
        if reason := why_edited(module, ("curated_transformers.models.",)):
            return reason
        padded_with = getattr(model.attrs["convert_inputs"], "keywords", {}).get("padding_idx")
        if padded_with != module.curated_encoder.padding_idx:
            return "its encoder doesn't mask the id that spans are padded with"
        return None

    def run(self, model: Model, X: Any, inputs: ArgsKwargs, is_train: bool) -> tuple[Any, Callable]:
        (ids,), (lengths, width) = inputs.args, self.lengths(X)
        module = _PackedEncoder(model.shims[0]._model, model.attrs["_all_layer_outputs"])
        shim = _with_module(model.shims[0], module)
        positions = module.encoder.embeddings._get_position_ids(ids).expand_as(ids)
        rows, starts, row_lengths = packed(lengths)
        # For each place in each row, its piece's index in the padded batch, or -1.
        layout = numpy.full((len(row_lengths), width), -1)
        spans, pieces = (numpy.arange(width) < lengths[:, None]).nonzero()
        layout[rows[spans], starts[spans] + pieces] = spans * width + pieces
        outputs_by_row: dict[int, tuple[list[Tensor], int]] = {}
        for group in grouped(row_lengths, ids.device):
            sources = layout[group, : row_lengths[group[0]]]
            # Places that are left over repeat the first piece, in a span of their own.
            owners, index = sent(
                torch.from_numpy(numpy.stack([sources // width, sources.clip(0)])), ids.device
            )
            arguments = ids.flatten()[index], positions.flatten()[index], owners
            layers, backprop = shim(ArgsKwargs(arguments, {}), is_train)
            outputs_by_row |= {row: (layers, place) for place, row in enumerate(group.tolist())}
        places = [(*outputs_by_row[row], start) for row, start in zip(rows, starts.tolist())]
        outputs = [_BySpan(places, layer) for layer in range(len(layers))]
        return SimpleNamespace(all_outputs=outputs), backprop


def _with_module(shim: Any, module: nn.Module) -> Any:
    """A passing twin of a shim, with its precision and its grad scaler. A copy would take an id."""
    twin = object.__new__(type(shim))
    vars(twin).update(vars(shim), _model=module)
    return twin


class _PackedEncoder(nn.Module):
    """Calls an encoder's own embeddings and layers. The encoder itself takes no positions."""

    def __init__(self, transformer: Any, gives_all_layers: bool) -> None:
        super().__init__()
        self.transformer, self.training = transformer, transformer.training
        self.gives_all_layers = gives_all_layers

    @property
    def encoder(self) -> Any:
        return self.transformer.curated_encoder

    def forward(self, ids: Tensor, positions: Tensor, owners: Tensor) -> list[Tensor]:
        """Each is (rows, pieces). `owners` has the number of each piece's span, or -1."""
        encoder = self.encoder
        if hasattr(encoder, "groups"):  # ALBERT calls each of its layers several times.
            repeats = encoder.num_hidden_layers // len(encoder.groups)
            layers = [group for group in encoder.groups for _ in range(repeats)]
        else:
            layers = encoder.layers
        mask = _SpanMask(owners, encoder._create_attention_mask(ids).bool_mask)
        outputs = [encoder.embeddings(ids, None, positions)]
        for layer in layers:
            outputs.append(layer(outputs[-1], mask))
            if not self.gives_all_layers:
                del outputs[0]
        return outputs


class _SpanMask:
    """In place of an AttentionMask, which can't differ from one query to the next.

    The attention adds `mask.logit_mask.view(rows, 1, 1, pieces)` to its scores.
    """

    def __init__(self, owners: Tensor, is_visible: Tensor) -> None:
        self.shape = owners.shape
        # A query with no key to attend to would be NaN in half precision, and spoil its row.
        attends = (owners[:, :, None] == owners[:, None]) & (is_visible | (owners < 0))[:, None]
        logits = (~attends[:, None]).float() * torch.finfo(torch.float32).min
        self.logit_mask = SimpleNamespace(view=lambda *_: logits)

    def dim(self) -> int:
        return len(self.shape)


class _BySpan:
    """In place of a layer's padded output, from which the plugin takes `[span, :length, :]`."""

    def __init__(self, places: list[tuple[list[Tensor], int, int]], layer: int) -> None:
        self._places, self._layer = places, layer

    def __getitem__(self, index: tuple[int, slice, slice]) -> Tensor:
        layers, row, start = self._places[index[0]]
        return layers[self._layer][row, start : start + index[1].stop]
