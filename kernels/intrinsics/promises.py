"""What a kernel may promise LLVM, which cannot see it for itself."""

from llvmlite import ir
from numba import config, types

from .emit import Emitter, Value, operation


@operation(types.void())
def nothing_raised(code: Emitter) -> None:
    """The calls above this line raise no exception. The function must not return above it.

    A call that is not inlined has a path for an exception, and LLVM then no longer sees that two
    copies get the same random numbers.
    """
    if config.BOUNDSCHECK:  # type: ignore[attr-defined]
        return
    for block in code.function.blocks:
        if isinstance(block.terminator, ir.Ret):
            block.replace(block.terminator, ir.Unreachable(block))


@operation(types.void)
def unaliased(code: Emitter, name: Value) -> None:
    """The arrays in the function's argument of this name overlap no others, as C's `restrict`."""
    prefix = f"arg.{code.kinds[0].literal_value}."
    for part in code.function.args:
        if part.name.startswith(prefix) and isinstance(part.type, ir.PointerType):
            part.add_attribute("noalias")
