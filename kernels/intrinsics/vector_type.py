"""Fixed-width vectors for Numba, on LLVM's portable vector types, and their operators.

LLVM maps them to whatever registers the target has, so results never depend on the processor.
Arithmetic keeps the element type and wraps; a scalar operand is converted to it.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from .emit import I32, Emitter, Value


class VecType(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype = dtype
        self.width = width
        super().__init__(f"Vec({dtype} x {width})")


@register_model(VecType)
class _VecModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vec: VecType) -> None:
        element = manager.lookup(vec.dtype).get_value_type()
        super().__init__(manager, vec, ir.VectorType(element, vec.width))


def spread(code: Emitter, value: Value, source: Any, vec: VecType) -> Value:
    """Emit a scalar of type `source` in every lane of a `vec`. A vector stays as it is."""
    if isinstance(source, VecType):
        return value
    blank = code.context.get_value_type(vec)(ir.Undefined)
    item = code.context.cast(code.builder, value, source, vec.dtype)
    return code.shuffle(code.insert_element(blank, item, I32(0)), blank, [0] * vec.width)


def operands(code: Emitter, *values: Value) -> list[Value]:
    """The operation's last arguments, each as a vector of the type that one of them has."""
    kinds = code.kinds[-len(values) :]
    vec = next(kind for kind in kinds if isinstance(kind, VecType))
    return [spread(code, *pair, vec) for pair in zip(values, kinds, strict=True)]


def filled(like: Value, number: int) -> Value:
    """A constant vector of the type of `like`, with this number in every lane."""
    return like.type([number] * like.type.count)


def _define(symbol: str, functions: list[Any], names: tuple[str, str, str] | None = None) -> None:
    """Define an operator by its unsigned, signed and float instructions, or a comparison."""

    def typer(a: Any, b: Any) -> VecType | None:
        vecs = {kind for kind in (a, b) if isinstance(kind, VecType)}
        if len(vecs) != 1:
            return None
        vec = vecs.pop()
        return vec if names else VecType(types.boolean, vec.width)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pair = operands(Emitter(context, builder, signature), *args)
        vec = next(kind for kind in signature.args if isinstance(kind, VecType))
        kind = 2 if isinstance(vec.dtype, types.Float) else getattr(vec.dtype, "signed", 0)
        if names:
            return getattr(builder, names[kind])(*pair)
        compare = (builder.icmp_unsigned, builder.icmp_signed, builder.fcmp_ordered)[kind]
        return compare(symbol, *pair)

    for function in functions:
        type_callable(function)(lambda context: typer)
        for kinds in (VecType, VecType), (VecType, types.Number), (types.Number, VecType):
            lower_builtin(function, *kinds)(lower)


_define("+", [operator.add, operator.iadd], ("add", "add", "fadd"))
_define("-", [operator.sub], ("sub", "sub", "fsub"))
_define("*", [operator.mul], ("mul", "mul", "fmul"))
_define("/", [operator.truediv], ("", "", "fdiv"))
_define("&", [operator.and_, operator.iand], ("and_", "and_", ""))
_define("|", [operator.or_, operator.ior], ("or_", "or_", ""))
_define("^", [operator.xor], ("xor", "xor", ""))
_define("<<", [operator.lshift], ("shl", "shl", ""))
_define(">>", [operator.rshift], ("lshr", "ashr", ""))
_define("==", [operator.eq])
_define("!=", [operator.ne])
_define("<", [operator.lt])
_define("<=", [operator.le])
_define(">", [operator.gt])
_define(">=", [operator.ge])
