"""What the operations of this folder share: how one is declared, and how it emits LLVM IR.

An operation takes the types of its arguments. It returns its signature, and a function
`lower(context, builder, signature, args)` that emits it; a lambda calls those `c, b, s, args`.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Typed: TypeAlias = tuple[Any, Callable[..., Any]]

_I64 = ir.IntType(64)


def primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Make an operation of compiled code from a function that types it and emits its LLVM IR."""
    return intrinsic(prefer_literal=True)(definition)


def on_cpu(context: Any) -> bool:
    """Whether code is being emitted for the CPU, and not for CUDA."""
    return "cuda" not in type(context).__name__.lower()


def address(context: Any, builder: Any, kinds: Any, args: Any, count: int = 1) -> Any:
    """Point at `array[index]`, the first of `count` items; honours Numba's bounds checks."""
    array = context.make_array(kinds[0])(context, builder, args[0])
    index = context.cast(builder, args[1], kinds[1], types.int64)
    if context.enable_boundscheck:
        for end in index, builder.add(index, _I64(count - 1)):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    if hasattr(kinds[0], "place"):  # its items are not side by side: see `gpu/striped.py`
        index = kinds[0].place(builder, index, count)
    return builder.gep(array.data, [index])


def array_at(context: Any, builder: Any, kind: Any, first: Any, length: Any) -> Any:
    """Emit a 1-D array of type `kind`, with no owner, from a pointer to its first item."""
    array = context.make_array(kind)(context, builder)
    array.data = builder.bitcast(first, array.data.type)
    array.nitems = length
    array.itemsize = _I64(kind.dtype.bitwidth // 8)
    array.shape = cgutils.pack_array(builder, [length])
    array.strides = cgutils.pack_array(builder, [array.itemsize])
    return array._getvalue()


def array_in_pool(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit the 1-D array that `signature` returns, from the arguments (pool, offset, length)."""
    first = address(context, builder, signature.args, args)
    return array_at(context, builder, signature.return_type, first, args[2])


def unpredictable(builder: Any, condition: Any, yes: Any, no: Any) -> Any:
    """Emit a choice between scalars that LLVM will not turn into a branch."""
    choice = builder.select(condition, yes, no)
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice
