"""Tracing a torch module to ONNX, and writing the file."""

import io
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxscript import ir, rewriter
from torch import Tensor

from ...export import ExportError
from .builder import OnnxBuilder

OPSET, _IR_VERSION = 18, 10
# Protobuf holds 2 GiB at most. This leaves room for the nodes, and for what is added to them.
MAX_BYTES_IN_GRAPH = 1_900_000_000
_END = 2**62
# Maxout picks by `Where`, which takes onnxruntime a quarter of an encoder's time. `Max` differs
# only if some pieces are NaN and others are not.
_FASTER_MAXOUT = rewriter.pattern.RewriteRule(
    lambda op, a, b: op.Where(op.Greater(a, b), a, b), lambda op, a, b: op.Max(a, b)
)
# onnxruntime runs a GELU and its bias as one operator, but only if the factors come in this order.
_FUSABLE_GELU = rewriter.pattern.RewriteRule(
    lambda op, x, half, root, one: op.Mul(x, op.Mul(half, op.Add(op.Erf(op.Div(x, root)), one))),
    lambda op, x, half, root, one: op.Mul(op.Mul(x, half), op.Add(op.Erf(op.Div(x, root)), one)),
)


def trace(
    module: torch.nn.Module, sample: Sequence[Tensor], shapes: Any, names: Sequence[str]
) -> ir.Model:
    """shapes: torch's `dynamic_shapes`. names: the inputs', and then the one output's."""
    try:
        with _without_warnings():
            program: Any = torch.onnx.export(
                module,
                tuple(sample),
                input_names=names[:-1],
                output_names=names[-1:],
                dynamic_shapes=shapes,
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ExportError(f"Its model can't be traced to ONNX: {cause:.300}") from error
    for value in program.model.graph.inputs:
        if isinstance(value.shape[0], int):
            raise ExportError(f"Its model can be traced for only one size of '{value.name}'.")
    return rewriter.rewrite(program.model, [_FASTER_MAXOUT, _FUSABLE_GELU])


@contextmanager
def _without_warnings() -> Iterator[None]:
    """The exporter warns of its own internals, and prints its graph if it fails."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


@contextmanager
def written(path: Path, traced: ir.Model | None = None) -> Iterator[OnnxBuilder]:
    """Write a traced graph or a new one, with whatever the block adds to it."""
    if traced is None:
        graph, opsets = onnx.helper.make_graph([], path.stem, [], []), [("", OPSET)]
        imports = [onnx.helper.make_opsetid(*each) for each in opsets]
        model = onnx.helper.make_model(graph, opset_imports=imports, ir_version=_IR_VERSION)
    else:
        weights = (each.const_value for each in traced.graph.initializers.values())
        if sum(each.nbytes for each in weights if each is not None) > MAX_BYTES_IN_GRAPH:
            ir.external_data.unload_from_model(
                traced, path.parent, f"{path.name}.data", size_threshold_bytes=1024
            )
        model = ir.to_proto(traced)
    op = OnnxBuilder(model.graph)
    _tidy(op)
    yield op
    path.write_bytes(model.SerializeToString())
    onnx.checker.check_model(path)


def _tidy(op: OnnxBuilder) -> None:
    graph = op.graph
    # The exporter's metadata has stack traces, with the paths of the exporting machine.
    parts: Any = graph, *graph.node, *graph.input, *graph.output, *graph.value_info
    for part in *parts, *graph.initializer:
        del part.metadata_props[:]
    nodes = list(graph.node)
    del graph.node[:]
    for node in nodes:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _tidy(OnnxBuilder(attribute.g, op))
        reduction = next((each.s for each in node.attribute if each.name == "reduction"), b"none")
        if node.op_type == "ScatterND" and reduction != b"none":
            result = _scatter_elements(op, *node.input, reduction=reduction)
            node = onnx.helper.make_node("Identity", [result], node.output)
        graph.node.append(node)


def _scatter_elements(
    op: OnnxBuilder, data: str, indices: str, updates: str, *, reduction: bytes
) -> str:
    """In place of ScatterND, which loses updates to a repeated index on onnxruntime's threads."""
    shape, depth = op.Shape(data), op.Shape(indices, start=-1)
    indexed, rest = op.Slice(shape, [0], depth), op.Slice(shape, depth, [_END])
    # Each indexed axis's stride is the product of those after it.
    places = op.arange(depth)
    is_later = op.Greater(places, op.Unsqueeze(places, [1]))
    strides = op.ReduceProd(op.Where(is_later, indexed, 1), [1], keepdims=0)
    rows = op.Reshape(op.ReduceSum(op.Mul(op.Mod(indices, indexed), strides), [-1]), [-1, 1])
    width = op.ReduceProd(rest)
    given = op.Concat(op.Shape(rows, end=1), width, axis=0)
    table = op.Reshape(data, op.Concat(op.ReduceProd(indexed), width, axis=0), allowzero=1)
    values = op.Reshape(updates, given, allowzero=1)
    scattered = op.ScatterElements(table, op.Expand(rows, given), values, reduction=reduction)
    return op.Reshape(scattered, shape, allowzero=1)


def name_axes(value: onnx.ValueInfoProto, *names: str) -> None:
    for axis, name in zip(value.type.tensor_type.shape.dim, names):
        axis.dim_param = name


def signature(
    graph: onnx.GraphProto, meanings: Mapping[str, str], details: Mapping[str, Any]
) -> dict[str, Any]:
    """The inputs and outputs, as pipeline.json lists them. details: more on some, by name."""

    def described(value: onnx.ValueInfoProto, **known: Any) -> dict[str, Any]:
        tensor, more = value.type.tensor_type, known | details.get(value.name, {})
        return {
            "name": value.name,
            "dtype": onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name,
            "shape": [each.dim_param or each.dim_value for each in tensor.shape.dim],
            **more,
            "meaning": meanings[more.get("source", value.name)],
        }

    return {
        "inputs": [described(each, source=each.name) for each in graph.input],
        "outputs": list(map(described, graph.output)),
    }
