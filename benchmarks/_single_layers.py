"""Layers called alone on a sentence, on whichever library `thinc` is."""

import timeit
from collections.abc import Callable
from typing import Any

import numpy
from thinc import api

_ROWS, _WIDTH = 16, 96


def _cases() -> dict[str, tuple[Any, Any]]:
    X = numpy.random.default_rng(0).normal(size=(_ROWS, _WIDTH)).astype("float32")
    ids, ragged = numpy.arange(_ROWS), api.Ragged(X, numpy.array([6, 10], "int32"))
    dense = "Linear", "Relu", "Gelu", "Maxout", "Softmax"
    return {
        **{name: (getattr(api, name)(_WIDTH, _WIDTH), X) for name in dense},
        "LayerNorm": (api.LayerNorm(_WIDTH), X),
        "Embed": (api.Embed(_WIDTH, 500), ids),
        "HashEmbed": (api.HashEmbed(_WIDTH, 500), ids),
        "expand_window": (api.expand_window(1), X),
        "reduce_mean": (api.reduce_mean(), ragged),
        "ParametricAttention": (api.ParametricAttention(_WIDTH), ragged),
        "Dropout": (api.Dropout(0.1), X),
        "residual": (api.residual(api.Linear(_WIDTH, _WIDTH)), X),
        "concatenate": (api.concatenate(api.Linear(_WIDTH, _WIDTH), api.noop()), X),
    }


def _microseconds(call: Callable[[], Any]) -> float:
    """The least of many short runs, since noise is as large as these calls' differences."""
    return min(timeit.repeat(call, number=10, repeat=60)) / 10 * 1e6


def microseconds() -> dict[str, tuple[float, float]]:
    """For each layer: a prediction, and a forward and backward pass."""

    def both(layer: Any, X: Any) -> tuple[float, float]:
        dY = layer.initialize().predict(X)
        return (
            _microseconds(lambda: layer.predict(X)),
            _microseconds(lambda: layer.begin_update(X)[1](dY)),
        )

    return {name: both(*case) for name, case in _cases().items()}
