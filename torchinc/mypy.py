"""A mypy plugin that checks every layer given to a combinator, however many there are.

Turn it on with `plugins = ["torchinc.mypy"]`. To have a combinator of your own checked, give
`XY_YZ_OutT` as its output type if it works like `chain`, or `XY_XY_OutT` if like `add`.
"""

from collections.abc import Callable
from itertools import pairwise

from mypy.checker import TypeChecker
from mypy.errorcodes import ErrorCode
from mypy.nodes import ARG_POS, CallExpr, Decorator, Expression, FuncDef, RefExpr
from mypy.plugin import CheckerPluginInterface, FunctionContext, Plugin
from mypy.subtypes import is_equivalent, is_subtype
from mypy.types import CallableType, Instance, Type, TypeVarType, get_proper_type

from ._startup import _incidental

error_layer_input = ErrorCode("layer-mismatch-input", "A layer's input doesn't fit", "Thinc")
error_layer_output = ErrorCode("layer-mismatch-output", "A layer's output doesn't fit", "Thinc")

# Under the hook, mypy still reads stock thinc's source. Our own names count as these too.
thinc_model_fullname = "thinc.model.Model"
chained_out_fullname = "thinc.types.XY_YZ_OutT"
intoin_outtoout_out_fullname = "thinc.types.XY_XY_OutT"

# thinc's subclass adds nothing, and today's compiled mypy refuses to instantiate any subclass.
IntrospectChecker = TypeChecker


class ThincPlugin(Plugin):
    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type]:
        return function_hook


def plugin(version: str) -> type[Plugin]:
    return ThincPlugin


def check_chained(
    *,
    l1_arg: Expression,
    l1_type: Instance,
    l2_arg: Expression,
    l2_type: Instance,
    api: CheckerPluginInterface,
) -> None:
    """Report the second layer if it can't take the first one's output."""
    given, wanted = l1_type.args[1], l2_type.args[0]
    if not is_subtype(given, wanted):
        problem = f"This layer takes {wanted}, but the one before it gives {given}"
        api.fail(problem, l2_arg, code=error_layer_input)


def check_intoin_outtoout(
    *,
    l1_arg: Expression,
    l1_type: Instance,
    l2_arg: Expression,
    l2_type: Instance,
    api: CheckerPluginInterface,
) -> None:
    """Report the second layer if its input or its output is not the first one's."""
    sides = ("takes", error_layer_input), ("gives", error_layer_output)
    for (verb, code), first, second in zip(sides, l1_type.args, l2_type.args):
        if not is_equivalent(first, second):
            problem = f"This layer {verb} {second}, but the one beside it {verb} {first}"
            api.fail(problem, l2_arg, code=code)


_Check = Callable[..., None]
_BY_MARKER: dict[str, _Check] = {
    chained_out_fullname: check_chained,
    intoin_outtoout_out_fullname: check_intoin_outtoout,
}
# These have no marker, which would need an annotation from those who don't use the plugin.
_BY_NAME: dict[str, _Check] = {
    "torchinc.layers.chain.chain": check_chained,
    "torchinc.layers.add.add": check_intoin_outtoout,
    "torchinc.layers.concatenate.concatenate": check_intoin_outtoout,
}


def _as_model(annotation: Type) -> Instance | None:
    model = get_proper_type(annotation)
    names = "torchinc.model.Model", thinc_model_fullname
    return model if isinstance(model, Instance) and model.type.fullname in names else None


def _check_for(callee: Expression) -> _Check | None:
    """How the function's layers have to fit together, if it is a combinator."""
    if not (isinstance(callee, RefExpr) and isinstance(callee.node, FuncDef | Decorator)):
        return None
    signature = get_proper_type(callee.node.type)
    result = _as_model(signature.ret_type) if isinstance(signature, CallableType) else None
    marker = result.args[1].name if result and isinstance(result.args[1], TypeVarType) else None
    return _BY_MARKER.get(f"thinc.types.{marker}") or _BY_NAME.get(callee.fullname)


def get_reducers_type(ctx: FunctionContext) -> Type:
    """Check a combinator's layers, and give its type. Any other call keeps the type that it has."""
    call = ctx.context
    if not isinstance(call, CallExpr) or set(call.arg_kinds) != {ARG_POS}:
        return ctx.default_return_type
    if (check := _check_for(call.callee)) is None:
        return ctx.default_return_type
    given = [_as_model(each) for group in ctx.arg_types for each in group]
    layers = [layer for layer in given if layer is not None]
    if not layers or len(layers) != len(given):
        return ctx.default_return_type
    for (l1_arg, l1_type), (l2_arg, l2_type) in pairwise(zip(call.args, layers)):
        check(l1_arg=l1_arg, l1_type=l1_type, l2_arg=l2_arg, l2_type=l2_type, api=ctx.api)
    return layers[0].copy_modified(args=[layers[0].args[0], layers[-1].args[1]])


function_hook = get_reducers_type


_incidental.serve(__name__)
