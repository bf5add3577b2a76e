"""What the lowerings of the sequence layers share."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._graph import Batch, Builder, Sequences, Value
from ..kernels.devices import sent

FORMS = "list", "ragged", "padded"
# The methods by which layers convert between those forms.
CONVERSIONS = "flatten", "unflatten", "list2padded", "padded2list", "pad", "unpad", "insert_into"


def in_form(graph: Builder, X: Batch, form: str, *others: str) -> Batch:
    """Lower the only child on sequences in one form, and give its output the form that X has."""
    given = graph.sequences(X, *FORMS, *others)
    if given.form == form:
        return graph.child(0, given)
    graph.require(given.data.shape, "its sequences are vectors")
    if form == "padded":
        graph.padded_with_zeros.add(given.data)
    Y = graph.sequences(graph.child(0, given.as_form(form)), form)
    graph.require(Y.lengths is given.lengths and Y.data.shape, "its child changes the sequences")
    return Y.as_form(given.form)


def combined(graph: Builder, Ys: list[Batch], combine: Callable[..., Value]) -> Batch:
    """`combine(*matrices)` for batches of one form and with the same rows."""
    first = Ys[0]
    if isinstance(first, Sequences):
        data = [graph.sequences(Y, first.form).data for Y in Ys]
        return first.with_data(combined(graph, data, combine))
    matrices = list(map(graph.floats, Ys))
    graph.require(all(Y.rows == first.rows for Y in matrices), "its branches' rows differ")
    return combine(*matrices)


def with_lengths_on_device(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """For a `kernel(X, lengths)` that computes on lengths, which a graph keeps on the host."""

    def run(X: Tensor, lengths: Tensor, **options: Any) -> Any:
        return kernel(X, lengths=sent(lengths, X.device), **options)

    return run
