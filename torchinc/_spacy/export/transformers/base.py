"""What the two plugins' exports share: an encoder for spans, and a graph that joins the spans."""

from abc import ABC, abstractmethod
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

import numpy
import torch
from onnxscript import ir
from packaging.version import Version
from torch import Tensor, nn

from ...._padding.plugin import name_of
from ....export import ExportError
from ....model import Model
from ....model._observers import forward_of
from .. import onnx_files
from ..builder import FLOAT, OnnxBuilder
from ..loader.pipeline_transformers import ENCODER, JOIN

_MEANINGS = {
    "ids": "The piece ids of spans that have the same length. There is no padding.",
    "span_vectors": "Each piece's vector, from the last layer or from each. For the join, one "
    "document's spans lie end to end.",
    "span_lengths": "Each span's number of pieces.",
    "rows": "For each token in turn, the rows of `span_vectors` for its pieces in every span. A "
    "piece belongs to the tokens that its offsets overlap, or else to the one whose space it is.",
    "pieces": "Each token's pieces in turn.",
}


def forward_name(layer: Model) -> str:
    return name_of(forward_of(layer))


def requirement(library: str) -> str:
    """Pinned to the installed minor version, as APIs change: tokenizers 1.0 gives no offsets."""
    installed = Version(version(library))
    return f"{library}>={installed},<{installed.major}.{installed.minor + 1}"


class Transformer(ABC):
    """Making one raises ExportError, if it has a part that the loader has no counterpart of."""

    component: ClassVar[str]  # The full name of the plugin's component,
    forward: ClassVar[str]  # and of its model's forward function.
    allows_no_pieces: ClassVar[bool]

    module: Any
    width: int
    layers: int  # How many of them the listeners get.
    requirements: list[str]
    settings: dict[str, Any]  # How the loader makes spans of pieces.
    files: dict[str, bytes]  # The tokenizer's.

    @abstractmethod
    def encode(self, ids: Tensor) -> Tensor:
        """(spans, pieces) -> (spans, pieces, layers, width)"""

    @abstractmethod
    def add_join(self, op: OnnxBuilder, span_vectors: str) -> str:
        """One document's spans, end to end -> its tokens' pieces. It adds any other input."""

    @abstractmethod
    def rows_of(self, trf_data: Any) -> numpy.ndarray:
        """What the loader's "vectors" should be, from the plugin's `doc._.trf_data`."""

    def trace(self) -> ir.Model:
        encoder, ids = _Encoder(self).eval(), torch.zeros(2, 5, dtype=torch.int64)
        shapes = ({0: "spans", 1: "pieces"},)
        traced = onnx_files.trace(encoder, [ids], shapes, ["ids", "span_vectors"])
        if isinstance(traced.graph.inputs[0].shape[1], int):  # type: ignore[index]
            raise ExportError("Its model can be traced for only one length of span.")
        return traced

    def write(self, traced: ir.Model | None, folder: Path) -> dict[str, Any]:
        """Write the graphs and the tokenizer, and give their description."""
        with onnx_files.written(folder / ENCODER, traced) as encoder:
            onnx_files.name_axes(encoder.graph.output[0], "spans", "pieces")
        with onnx_files.written(folder / JOIN) as join:
            vectors = join.input("span_vectors", FLOAT, "rows", self.layers, self.width)
            pieces = self.add_join(join, vectors)
            join.output("pieces", pieces, FLOAT, "pieces", self.layers, self.width)
        for name, content in self.files.items():
            (folder / name).write_bytes(content)
        return {
            **self.settings,
            "layers": self.layers,
            "width": self.width,
            "encoder": {"file": ENCODER, **onnx_files.signature(encoder.graph, _MEANINGS, {})},
            "join": {"file": JOIN, **onnx_files.signature(join.graph, _MEANINGS, {})},
        }


class _Encoder(nn.Module):
    def __init__(self, transformer: Transformer) -> None:
        super().__init__()
        self.module, self._encode = transformer.module, transformer.encode

    def forward(self, ids: Tensor) -> Tensor:
        return self._encode(ids)
