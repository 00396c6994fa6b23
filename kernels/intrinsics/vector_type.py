"""Fixed-width vectors for Numba, on LLVM's portable vector types, and their operators.

LLVM maps them to whatever registers the target has, so results never depend on the processor.
Arithmetic keeps the element type and wraps; a scalar operand is converted to it.
"""

import operator
from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

_I32 = ir.IntType(32)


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


def shuffle(builder: Any, a: Any, b: Any, order: Iterable[int]) -> Any:
    """Emit the vector of the lanes in `order`, where those of `b` are numbered after `a`'s."""
    places = list(order)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, len(places)), places))


def spread(context: Any, builder: Any, value: Any, source: Any, vec: VecType) -> Any:
    """Emit a scalar of type `source` in every lane of a `vec`. A vector stays as it is."""
    if isinstance(source, VecType):
        return value
    blank = ir.Constant(context.get_value_type(vec), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, source, vec.dtype), _I32(0))
    return shuffle(builder, first, blank, [0] * vec.width)


def operands(context: Any, builder: Any, kinds: Any, values: Any) -> tuple[VecType, list[Any]]:
    """The vector type among `kinds`, and each value as such a vector."""
    vec = next(kind for kind in kinds if isinstance(kind, VecType))
    return vec, [spread(context, builder, *pair, vec) for pair in zip(values, kinds, strict=True)]


def _define(symbol: str, functions: list[Any], names: tuple[str, str, str] | None = None) -> None:
    """Define an operator by its unsigned, signed and float instructions, or a comparison."""

    def typer(a: Any, b: Any) -> VecType | None:
        vecs = {kind for kind in (a, b) if isinstance(kind, VecType)}
        if len(vecs) != 1:
            return None
        vec = vecs.pop()
        return vec if names else VecType(types.boolean, vec.width)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vec, pair = operands(context, builder, signature.args, args)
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
