"""A mypy plugin that checks every layer given to a combinator, however many there are.

Turn it on with `plugins = ["torchinc.mypy"]`. To have a combinator of your own checked, give
`XY_YZ_OutT` as its output type if it works like `chain`, or `XY_XY_OutT` if like `add`.
"""

from collections.abc import Callable
from itertools import pairwise

from mypy.errorcodes import ErrorCode
from mypy.nodes import ARG_POS, CallExpr, Decorator, FuncDef, RefExpr
from mypy.plugin import FunctionContext, Plugin
from mypy.subtypes import is_equivalent, is_subtype
from mypy.types import CallableType, Instance, Type, TypeVarType, get_proper_type

error_layer_input = ErrorCode("layer-mismatch-input", "A layer's input doesn't fit", "Thinc")
error_layer_output = ErrorCode("layer-mismatch-output", "A layer's output doesn't fit", "Thinc")

_IN_TURN, _SIDE_BY_SIDE = "XY_YZ_OutT", "XY_XY_OutT"
# These say `Any`, which needs no annotation from those who don't use the plugin.
_COMBINATORS = {
    "torchinc.layers.chain.chain": _IN_TURN,
    "torchinc.layers.add.add": _SIDE_BY_SIDE,
    "torchinc.layers.concatenate.concatenate": _SIDE_BY_SIDE,
}


class ThincPlugin(Plugin):
    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type]:
        return function_hook


def plugin(version: str) -> type[Plugin]:
    return ThincPlugin


def _as_model(annotation: Type) -> Instance | None:
    """As `Model[InT, OutT]`. Under the hook, mypy still reads stock thinc's source."""
    model = get_proper_type(annotation)
    names = "torchinc.model.Model", "thinc.model.Model"
    return model if isinstance(model, Instance) and model.type.fullname in names else None


def _arrangement(call: CallExpr) -> str | None:
    if not isinstance(call.callee, RefExpr) or not isinstance(
        call.callee.node, FuncDef | Decorator
    ):
        return None
    signature = get_proper_type(call.callee.node.type)
    result = _as_model(signature.ret_type) if isinstance(signature, CallableType) else None
    marker = result.args[1].name if result and isinstance(result.args[1], TypeVarType) else None
    return marker if marker in (_IN_TURN, _SIDE_BY_SIDE) else _COMBINATORS.get(call.callee.fullname)


def function_hook(ctx: FunctionContext) -> Type:
    call = ctx.context
    if not isinstance(call, CallExpr) or set(call.arg_kinds) != {ARG_POS}:
        return ctx.default_return_type
    arrangement = _arrangement(call)
    given = [_as_model(each) for group in ctx.arg_types for each in group] if arrangement else []
    layers = [layer for layer in given if layer is not None]
    if not layers or len(layers) != len(given):
        return ctx.default_return_type
    for (before, after), expression in zip(pairwise(layers), call.args[1:]):
        (first_input, output), (next_input, next_output) = before.args, after.args
        if arrangement == _IN_TURN:
            if not is_subtype(output, next_input):
                problem = f"This layer takes {next_input}, but the one before it gives {output}"
                ctx.api.fail(problem, expression, code=error_layer_input)
            continue
        for verb, ours, theirs, code in [
            ("takes", next_input, first_input, error_layer_input),
            ("gives", next_output, output, error_layer_output),
        ]:
            if not is_equivalent(ours, theirs):
                problem = f"This layer {verb} {ours}, but the one beside it {verb} {theirs}"
                ctx.api.fail(problem, expression, code=code)
    return layers[0].copy_modified(args=[layers[0].args[0], layers[-1].args[1]])
