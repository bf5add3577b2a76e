"""Calling a user's function on tensors, and taking its gradients by autograd."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...kernels.modes import ordinary_mode, with_autograd
from ...kernels.segments import segment_of_row
from ...model import Model
from ...types import Ragged

REQUIRED = inspect.Parameter.empty


@dataclass
class RowsWithLengths:
    """Sequences, as a `torch_forward` function gets them. Unpack it: `rows, lengths = X`.

    It is no tuple, so that `X * 2` is an error.
    """

    data: Tensor
    lengths: Tensor

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.data, self.lengths))

    @property
    def sequence_ids(self) -> Tensor:
        """(rows,): each row's sequence. Unlike `repeat_interleave`, it exports well."""
        return segment_of_row(self.lengths, self.data.shape[0])


class Output(NamedTuple):
    """One tensor of a function's result.

    source: if it is sequences with the lengths of an input, that input's place.
    lengths: if it is sequences with new lengths, those.
    """

    data: Tensor
    source: int | None = None
    lengths: Tensor | None = None


def leaves(tree: Any) -> list[Any]:
    """The items of nested plain tuples."""
    return [leaf for item in tree for leaf in leaves(item)] if type(tree) is tuple else [tree]


def map_leaves(convert: Callable, tree: Any) -> Any:
    return (
        tuple([map_leaves(convert, item) for item in tree])
        if type(tree) is tuple
        else convert(tree)
    )


def like_tree(tree: Any, items: Sequence[Any]) -> Any:
    """The items, nested as the tree's leaves are."""
    remaining = list(items)
    return map_leaves(lambda _: remaining.pop(0), tree)


class Function:
    """params, attrs: the names that it asks for, each with its default or REQUIRED."""

    def __init__(self, code: Callable, is_rowwise: bool) -> None:
        self.code, self.is_rowwise = code, is_rowwise
        self.name = getattr(code, "__name__", type(code).__name__)
        kinds = inspect.Parameter
        try:
            arguments = list(inspect.signature(code).parameters.values())
        except ValueError:  # Those written in C, such as `torch.tanh`, get just the input.
            arguments = [kinds("X", kinds.POSITIONAL_ONLY)]
        if any(each.kind in (kinds.VAR_POSITIONAL, kinds.VAR_KEYWORD) for each in arguments):
            raise TypeError(f"{self.name} has to name each of its arguments, without * or **.")
        if not arguments or arguments[0].kind is kinds.KEYWORD_ONLY:
            raise TypeError(f"{self.name} has to take the layer's input as its first argument.")
        self.params = {a.name: a.default for a in arguments[1:] if a.kind is not kinds.KEYWORD_ONLY}
        self.attrs = {a.name: a.default for a in arguments if a.kind is kinds.KEYWORD_ONLY}
        self._takes_mode = "is_train" in self.attrs
        self.attrs.pop("is_train", None)

    def missing_name(self, layer: Model, _: str = "") -> str | None:
        """What the function asks for and the layer lacks, if anything. Guards also pass a name."""
        for kind, wanted, held in (
            ("parameter", self.params, layer.param_names),
            ("attribute", self.attrs, layer.attrs),
        ):
            for name, default in wanted.items():
                if default is REQUIRED and name not in held:
                    return (
                        f"it has no {kind} '{name}' for {self.name}(). Its parameters are "
                        f"{list(layer.param_names)}, and its attributes, which come after a * in "
                        f"the signature, are {list(layer.attrs)}"
                    )
        return None

    def __call__(self, X: Any, params: dict[str, Tensor], attrs: dict, is_train: bool) -> Any:
        """From tensors and RowsWithLengths to Outputs, each perhaps within tuples."""
        # Copies, as the function may write to its input. Contiguous ones, so that `view` works.
        items: list[Any] = []
        lengths: list[Any] = []
        for item in leaves(X):
            is_array = isinstance(item, Tensor)
            rows = (item if is_array else item.data).clone(memory_format=torch.contiguous_format)
            if is_array or self.is_rowwise:
                items.append(rows)
                lengths.append(None if is_array else item.lengths)
            else:
                lengths.append(item.lengths.to(rows.device, copy=True))
                items.append(RowsWithLengths(rows, lengths[-1]))
        weights = [params.get(name, default) for name, default in self.params.items()]
        tensors = [*(x if isinstance(x, Tensor) else x.data for x in items), *params.values()]
        attrs = {name: _like(value, tensors) for name, value in attrs.items()}
        mode = {"is_train": is_train} if self._takes_mode else {}
        return self._outputs(self.code(like_tree(X, items), *weights, **attrs, **mode), lengths)

    def _outputs(self, result: Any, lengths: list[Tensor | None]) -> Any:
        sources = [place for place, each in enumerate(lengths) if each is not None]
        if isinstance(result, Tensor):
            return Output(result, sources[0] if self.is_rowwise and sources else None)
        if type(result) is Ragged:
            result = RowsWithLengths(result.dataXd, result.lengths)  # type: ignore[arg-type]
        items = (result.data, result.lengths) if type(result) is RowsWithLengths else result
        if not isinstance(items, tuple) or not items:
            raise TypeError(
                f"{self.name}() gave {type(result).__name__}. It has to give a tensor, "
                "`rows, lengths` for sequences, or a tuple of those."
            )
        for place in sources:
            if len(items) == 2 and items[1] is lengths[place] and isinstance(items[0], Tensor):
                return Output(items[0], place)
        if type(result) is RowsWithLengths:
            return Output(result.data, None, result.lengths)
        return tuple([self._outputs(item, lengths) for item in items])


def _like(value: Any, tensors: list[Tensor]) -> Any:
    """An attribute. A tensor goes to the others' device, and to their type of floats."""
    if not isinstance(value, Tensor):
        return value
    floats = [each.dtype for each in tensors if each.is_floating_point()]
    dtype = floats[0] if floats and value.is_floating_point() else value.dtype
    return value.to(tensors[0].device, dtype)


def recorded(
    run: Callable[..., Any], tensors: Sequence[Tensor], inputs: int
) -> tuple[Any, Callable]:
    """`run(*tensors)`, which gives Outputs, and a callback from their gradients to the tensors'.

    Those of the first tensors, the inputs, are zeros where they aren't used, and the others None.
    """
    with ordinary_mode():
        # `data` has its own version counter, so an optimizer's step is no error on any backend.
        sources = [each.clone() if each.is_inference() else each.data for each in tensors]
        wanted = [each.requires_grad_() for each in sources if each.is_floating_point()]
        result = run(*sources)
    outputs = [output.data for output in leaves(result)]

    def backprop(*dYs: Tensor | None) -> tuple[Tensor | None, ...]:
        pairs = [(Y, dY) for Y, dY in zip(outputs, dYs) if Y.requires_grad and dY is not None]
        found: Sequence[Tensor | None] = ()
        if pairs and wanted:
            Ys, given = zip(*((Y, dY.to(Y.dtype, copy=True)) for Y, dY in pairs))
            # The graph is retained, since a callback may be called again.
            found = torch.autograd.grad(Ys, wanted, given, retain_graph=True, allow_unused=True)
        gradients: dict[int, Tensor] = {}
        for source, gradient in zip(wanted, found):
            if gradient is not None:
                gradients[id(source)] = gradient.to_dense()
        for source in sources[:inputs]:
            if source.requires_grad and id(source) not in gradients:
                gradients[id(source)] = torch.zeros_like(source)
            elif source.requires_grad and source is not sources[0]:
                # The terms of a sum get the same tensor, and a layer may write to its gradient.
                gradients[id(source)] = gradients[id(source)].clone()
        return tuple([gradients.get(id(source)) for source in sources])

    return result, partial(with_autograd, backprop)


def owned(tensor: Tensor) -> Tensor:
    """A copy for the caller, since the function may give a weight, or what autograd has saved."""
    return tensor.detach().clone(memory_format=torch.contiguous_format)
