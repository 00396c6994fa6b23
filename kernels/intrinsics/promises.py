"""What a kernel may promise LLVM, which cannot see it for itself."""

from typing import Any

import numba
from llvmlite import ir
from numba import types

from .emit import Typed, primitive


@primitive
def nothing_raised(_: Any) -> Typed:
    """The calls above this line raise no exception. The function must not return above it.

    A call that is not inlined has a path for an exception, and LLVM then no longer sees that two
    copies get the same random numbers.
    """

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if numba.config.BOUNDSCHECK:  # type: ignore[attr-defined]
            return
        for block in builder.function.blocks:
            if isinstance(block.terminator, ir.Ret):
                block.replace(block.terminator, ir.Unreachable(block))

    return types.void(), lower


@primitive
def unaliased(_: Any, name: Any) -> Typed:
    """The arrays in the function's argument of this name overlap no others, as C's `restrict`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for part in builder.function.args:
            is_named = part.name.startswith(f"arg.{name.literal_value}.")
            if is_named and isinstance(part.type, ir.PointerType):
                part.add_attribute("noalias")

    return types.void(name), lower
