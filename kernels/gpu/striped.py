"""Arrays that the threads of a warp keep side by side, and other views of a card's memory.

A *stripe* holds a few adjacent items of each of the 32 threads in turn. In main memory, threads
that read the same item then touch a few sectors between them, and not 32. In shared memory each
thread keeps to banks of its own, whichever items it reads.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from ..intrinsics.emit import Typed, address, array_in_pool, primitive

WARP = 32

_I64 = ir.IntType(64)


class Striped(types.Array):
    """One thread's items, of which `together` are adjacent.

    Only the operations of `intrinsics/` that take an index know this layout. Numba's own indexing
    and slicing do not, so `layout.py` stripes only the arrays of code that does without them.
    """

    def __init__(self, dtype: Any, together: int) -> None:
        self.together = together
        super().__init__(dtype, 1, "C", name=f"Striped({dtype}, {together})")

    @property
    def key(self) -> Any:
        return self.dtype, self.together

    @property
    def mangling_args(self) -> Any:
        return "Striped", self.key

    def place(self, builder: Any, index: Any, count: int) -> Any:
        """Emit how far item `index`, the first of `count`, lies from the thread's first."""
        # Items that are not adjacent are no error yet: a rule emits its branch for a dense graph
        # even where that is never taken.
        if count > self.together:
            builder.asm(ir.FunctionType(ir.VoidType(), []), "trap;", "", [], side_effect=True)
        stripe = builder.and_(index, _I64(-self.together))
        within = builder.and_(index, _I64(self.together - 1))
        return builder.add(builder.mul(stripe, _I64(WARP)), within)


register_model(Striped)(models.ArrayModel)


@primitive
def zeros_at(_: Any, pool: Any, offset: Any, length: Any, like: Any, together: Any) -> Typed:
    """Zeros of the type of `like` from byte `offset` on, in stripes of `len(together)` if any."""
    result = Striped(like, len(together)) if len(together) else types.Array(like, 1, "C")

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = array_in_pool(context, builder, signature, args)
        with cgutils.for_range(builder, args[2]) as loop:
            item = address(context, builder, (result, types.int64), (array, loop.index))
            builder.store(context.get_constant(like, 0), item)
        return array

    return result(pool, types.int64, types.int64, like, together), lower


@primitive
def rows(_: Any, array: Any, first: Any, count: Any) -> Typed:
    """`array[first : first + count]` with no clipping, so that a constant count stays one."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        part = context.make_array(array)(context, builder, args[0])
        width = builder.extract_value(part.shape, 1) if array.ndim > 1 else _I64(1)
        start = builder.mul(args[1], width)
        part.data = address(context, builder, signature.args, (args[0], start))
        part.nitems = builder.mul(args[2], width)
        part.shape = cgutils.pack_array(builder, [args[2], width][: array.ndim])
        return part._getvalue()

    return array(array, types.int64, types.int64), lower
