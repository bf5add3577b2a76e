"""spacy-curated-transformers, whose wrapper takes and gives a list of unpadded spans."""

from collections.abc import Callable
from typing import Any

import numpy

from ..model import Model
from ..types import ArgsKwargs
from .plugin import Plugin, why_edited


class Curated(Plugin):
    name = "spacy-curated-transformers"
    versions = ("0.3.1",)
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

    def forward(
        self,
        model: Model,
        X: Any,
        lengths: numpy.ndarray,
        groups: list[numpy.ndarray],
        is_train: bool,
        records: bool,
    ) -> tuple[Any, Callable]:
        def run(group: numpy.ndarray) -> tuple[Any, Callable, Callable, Callable]:
            # In prediction, the layers' outputs that nobody asked for are freed on return.
            spans = [X[index] for index in group]
            inputs, backprop_inputs = model.attrs["convert_inputs"](model, spans, records)
            outputs, backprop_module = model.shims[0](inputs, is_train)
            Y, backprop_outputs = model.attrs["convert_outputs"](model, (spans, outputs), records)
            return Y, backprop_inputs, backprop_module, backprop_outputs

        Ys, input_callbacks, module_callbacks, output_callbacks = zip(*map(run, groups))
        places = numpy.concatenate(groups).argsort()

        def in_order(by_group: list[list]) -> list:
            spans = [span for group in by_group for span in group]
            return [spans[place] for place in places]

        def backprop(dY: list) -> list:
            tensors, gradients = [], []
            for group, callback in zip(groups, output_callbacks):
                arguments = callback([dY[index] for index in group])
                tensors += arguments.args[0]
                gradients += arguments.kwargs["grad_tensors"]
            d_inputs = module_callbacks[0](ArgsKwargs((tensors,), {"grad_tensors": gradients}))
            return in_order([callback(d_inputs) for callback in input_callbacks])

        outputs = in_order([Y.all_outputs for Y in Ys])
        return type(Ys[0])(outputs=outputs, last_layer_only=Ys[0].last_layer_only), backprop
