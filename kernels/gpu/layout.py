"""Where each of a thread's `Work` arrays lies: in shared or main memory, and striped or not.

Shared memory is fast, but what each thread takes of it decides how many can run at once. So the
small arrays go there, while they fit in `MOST_SHARED` bytes, and the others go to main memory.

A *stripe* holds a few adjacent items of each of the 32 threads in turn. In main memory, threads
that read the same item then touch a few sectors between them, and not 32. In shared memory each
thread keeps to banks of its own, whichever items it reads.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from ..driver import Work
from ..intrinsics.emit import I64, Emitter, Value, operation
from ..jit import Constant, constant, inline

WARP = 32
# Every card lets a block have 48 KB, which is this much for each thread of one warp. A
# multiprocessor of an A100 then holds three warps, and one of an H100 four.
MOST_SHARED = (48 << 10) // WARP
_BANK = 4  # bytes


class Placement(NamedTuple):
    """Where one of the `Work` arrays lies in a pool of memory that n threads share.

    The arrays of all threads fill `n * stride` bytes from `n * offset` on.
    """

    like: Any  # a number of the array's type
    items: int
    offset: int
    stride: int
    gap: int  # bytes from the first item of a thread to that of the next in its warp
    together: Constant  # a thread's items in each stripe; none if the array is not striped
    on_chip: Constant
    used: Constant  # it has items


class Pool(NamedTuple):
    """Memory, and a thread's place among those that share it. They are a whole number of warps."""

    memory: np.ndarray
    place: int
    sharers: int


class Layout(NamedTuple):
    """A `Work` of `Placement`s, and the bytes that they take for each thread."""

    parts: Any
    shared_bytes: int
    main_bytes: int


def lay_out(work: Work, stripes: dict[str, int], in_step: bool) -> Layout:
    """Place the arrays.

    `stripes` names those that may be striped, with the items that are read as one. In main memory
    that pays only if a warp's threads are `in_step`, reading the same item. Otherwise each touches
    sectors of its own, and they are fewest if its items are adjacent.
    """
    parts: dict[str, Any] = {}
    taken = {True: 0, False: 0}  # bytes, by whether they are on the chip
    for name, array in sorted(work._asdict().items(), key=lambda pair: pair[1].nbytes):
        unit = max(stripes.get(name, 1) * array.itemsize, _BANK)
        # At an odd stride, a warp's threads find the same item in different banks.
        stride = (-(-array.nbytes // unit) | 1) * unit if len(array) else 0
        on_chip = taken[True] + stride <= MOST_SHARED
        in_stripes = name in stripes and (on_chip or in_step)
        parts[name] = Placement(
            like=array.dtype.type(0),
            items=len(array),
            offset=taken[on_chip],
            stride=stride,
            gap=unit if in_stripes else stride,
            together=constant(unit // array.itemsize if in_stripes else 0),
            on_chip=constant(on_chip),
            used=constant(len(array) > 0),
        )
        taken[on_chip] += stride
    return Layout(Work(**parts), taken[True], taken[False])


class Striped(types.Array):
    """One thread's items, of which `together` are adjacent.

    Only the operations of `intrinsics/` that take an index know this layout. Numba's own indexing
    and slicing do not, so only the arrays of code that does without them are striped.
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
def _zeros_at(
    code: Emitter, pool: Value, offset: Value, length: Value, like: Value, together: Value
) -> Value:
    """Zeros of the type of `like` from byte `offset` on, in stripes of `len(together)` if any."""
    array = code.array_at(code.address(pool, offset), length)
    with cgutils.for_range(code.builder, length) as loop:
        code.store(like.type(0), code.address(array, loop.index, kind=code.result))
    return array


@inline
def _locate(
    part: Placement, shared: Pool, main: Pool
) -> tuple[np.ndarray, int, int, Any, Constant]:
    """The arguments of `_zeros_at` for a thread's array."""
    pool = shared if len(part.on_chip) else main
    lane = pool.place & (WARP - 1)
    first = pool.sharers * part.offset + (pool.place - lane) * part.stride + lane * part.gap
    return pool.memory, first, part.items * len(part.used), part.like, part.together


@inline
def own_work(parts: Any, shared: Pool, main: Pool) -> Work:
    """The workspace of one thread."""
    return Work(
        _zeros_at(*_locate(parts.cells, shared, main)),
        _zeros_at(*_locate(parts.trace, shared, main)),
        _zeros_at(*_locate(parts.sites, shared, main)),
        _zeros_at(*_locate(parts.values, shared, main)),
        _zeros_at(*_locate(parts.words, shared, main)),
        _zeros_at(*_locate(parts.ints, shared, main)),
        _zeros_at(*_locate(parts.reals, shared, main)),
        _zeros_at(*_locate(parts.notes, shared, main)),
    )
