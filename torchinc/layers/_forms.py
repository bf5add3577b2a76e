"""How a graph sees the layers that change the form of sequences, or take any form.

In a graph, sequences are always rows with lengths, so a change of form computes nothing.
"""

from collections.abc import Callable

from .._graph import Batch, Sequences, Tracer, Value, traced_as

_FORMS = "list", "ragged", "padded"


def converts(forward: Callable, given: str, form: str) -> None:
    """Declare that a layer only gives sequences another form."""
    traced_as(forward)(lambda g, X: _as_form(g, g.sequences(X, given), form))


def _as_form(g: Tracer, X: Sequences, form: str) -> Batch:
    if form == "padded":
        g.padded_with_zeros.add(X.data)
    return X.data if form == "array" else X.as_form(form)


def runs_child_on(forward: Callable, form: str, *more_forms: str) -> None:
    """Declare that a layer gives its child this form, and gives the output the input's form."""

    @traced_as(forward)
    def trace(g: Tracer, X: Batch) -> Batch:
        given = g.sequences(X, *_FORMS, *more_forms)
        if given.form == form:
            return g.child(0, given)
        g.require(given.data.shape, "its sequences are vectors")
        Y = g.sequences(g.child(0, _as_form(g, given, form)), form)
        g.require(Y.lengths is given.lengths and Y.data.shape, "its child changes the sequences")
        return Y.as_form(given.form)


def on_matrices(g: Tracer, Ys: tuple[Batch, ...], combine: Callable[..., Value]) -> Batch:
    """`combine(*matrices)` for batches of one form and with the same rows."""
    first = Ys[0]
    if isinstance(first, Sequences):
        data = tuple(g.sequences(Y, first.form).data for Y in Ys)
        return first.with_data(on_matrices(g, data, combine))
    matrices = list(map(g.floats, Ys))
    g.require(all(Y.batch_dim == first.batch_dim for Y in matrices), "its branches' rows differ")
    return combine(*matrices)
