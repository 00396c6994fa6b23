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

from ..intrinsics.emit import I64, Emitter, Value, operation

WARP = 32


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
        stripe = builder.and_(index, I64(-self.together))
        within = builder.and_(index, I64(self.together - 1))
        return builder.add(builder.mul(stripe, I64(WARP)), within)


register_model(Striped)(models.ArrayModel)


def _zeros_signature(pool: Any, offset: Any, length: Any, like: Any, together: Any) -> Any:
    result = Striped(like, len(together)) if len(together) else types.Array(like, 1, "C")
    return result(pool, types.int64, types.int64, like, together)


@operation(_zeros_signature)
def zeros_at(
    code: Emitter, pool: Value, offset: Value, length: Value, like: Value, together: Value
) -> Value:
    """Zeros of the type of `like` from byte `offset` on, in stripes of `len(together)` if any."""
    array = code.array_at(code.address(pool, offset), length)
    with cgutils.for_range(code.builder, length) as loop:
        code.store(like.type(0), code.address(array, loop.index, kind=code.result))
    return array


@operation(lambda array, first, count: array(array, types.int64, types.int64))
def rows(code: Emitter, array: Value, first: Value, count: Value) -> Value:
    """`array[first : first + count]` with no clipping, so that a constant count stays one."""
    part = code.fields(code.result, array)
    width = code.extract_value(part.shape, 1) if code.result.ndim > 1 else I64(1)
    part.data = code.address(array, code.mul(first, width))
    part.nitems = code.mul(count, width)
    part.shape = cgutils.pack_array(code.builder, [count, width][: code.result.ndim])
    return part._getvalue()
