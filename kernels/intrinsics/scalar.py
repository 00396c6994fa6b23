"""Scalar machine operations that Numba does not offer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.types import boolean, float64, int64, uint64, void
from numba.extending import lower_builtin, models, register_model

from .emit import I1, I32, I64, Emitter, Value, operation

i64: Callable[[Any], int] = np.int64  # type: ignore[assignment]

PACKED_PADDING = 3  # items: `load_packed` reads a word, which holds up to four


@operation(lambda array, index: array.dtype)
def load_item(code: Emitter, array: Value, index: Value) -> Value:
    """`array[index]` for an index that is known not to be negative."""
    return code.load(code.address(array, index))


@operation(lambda array, first, k: int64(array, int64, int64))
def load_packed(code: Emitter, array: Value, first: Value, k: Value) -> Value:
    """`array[first + k]`, cut from a word that holds its neighbors too, which saves loads.

    The items are unsigned and at least 16 bits wide, and `PACKED_PADDING` more follow the last.
    """
    bits = code.kinds[0].dtype.bitwidth
    # Words are counted from `first`, or from the array's start on a GPU, which faults on a
    # misaligned word. Calls with nearby k then load the same word, and LLVM keeps just one load.
    skipped = code.urem(k if code.on_cpu else code.add(first, k), I64(64 // bits))
    place = code.address(array, code.add(first, code.sub(k, skipped)), 64 // bits)
    word = code.load(code.bitcast(place, I64.as_pointer()), align=1 if code.on_cpu else 8)
    return code.and_(code.lshr(word, code.mul(skipped, I64(bits))), I64((1 << bits) - 1))


@operation(lambda array, index, value: void(array, index, array.dtype))
def store_item(code: Emitter, array: Value, index: Value, value: Value) -> None:
    """`array[index] = value` for an index that is known not to be negative."""
    code.store(value, code.address(array, index))


@operation(lambda array, index, count: array(array, int64, int64))
def section(code: Emitter, array: Value, index: Value, count: Value) -> Value:
    """Part number `index` of an array that is cut into `count` equal parts."""
    whole = code.fields(code.result, array)
    size = code.udiv(whole.nitems, count)
    return code.array_at(code.gep(whole.data, [code.mul(index, size)]), size)


@operation(lambda pool, offset, length, like: like[::1](pool, int64, int64, like))
def subarray(code: Emitter, pool: Value, offset: Value, length: Value, like: Value) -> Value:
    """An array of `length` numbers of the type of `like`, at `offset` in an array of bytes."""
    return code.array_at(code.address(pool, offset), length)


@operation(lambda flag: flag.dtype)
def poll(code: Emitter, flag: Value) -> Value:
    """The byte `flag[0]`, read afresh each time because another thread may set it."""
    first = code.address(flag, I64(0))
    if code.on_cpu:
        return code.load_atomic(first, "monotonic", 1)
    kind = ir.FunctionType(I32, [first.type])  # NVVM has no atomic loads
    byte = code.asm(kind, "ld.volatile.u8 $0, [$1];", "=r,l", [first], side_effect=True)
    return code.trunc(byte, code.result_type)


@operation(void)
def prefetch(code: Emitter, array: Value, index: Value) -> None:
    """Start fetching `array[index]` into the cache."""
    if code.on_cpu:
        target = code.bitcast(code.address(array, index), cgutils.voidptr_t)
        code.llvm("prefetch.p0", ir.VoidType(), target, I32(0), I32(3), I32(1))


@operation(void)
def no_inline(code: Emitter) -> None:
    """Stop the calling function from being inlined, so that its loop gets all the registers."""
    if code.on_cpu:  # PTX cannot pass a vector of more than 128 bytes in a call
        code.function.attributes.discard("alwaysinline")
        code.function.attributes.add("noinline")


@operation(void)
def keep_serial(code: Emitter) -> None:
    """Stop LLVM from vectorizing the enclosing loop, which it would do with slow gathers."""
    if code.on_cpu:
        code.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


@operation(int64(boolean, int64, int64))
def pick(code: Emitter, condition: Value, yes: Value, no: Value) -> Value:
    """`yes if condition else no` for integers, without a branch to mispredict."""
    return code.unpredictable(condition, yes, no)


@operation(boolean(boolean))
def rarely(code: Emitter, condition: Value) -> Value:
    """The condition, with a hint that it is false, so that its branch takes no registers."""
    return code.llvm("expect.i1", I1, condition, I1(0)) if code.on_cpu else condition


@operation(types.Tuple([int64, uint64])(uint64, uint64))
def scale(code: Emitter, word: Value, n: Value) -> list[Value]:
    """The high and low words of `word * n`: an integer below `n`, and the randomness left over."""
    wide = ir.IntType(128)
    product = code.mul(code.zext(word, wide), code.zext(n, wide))
    return [code.trunc(code.lshr(product, wide(64)), I64), code.trunc(product, I64)]


@operation(lambda number: int64(float64 if isinstance(number, types.Float) else int64))
def as_word(code: Emitter, number: Value) -> Value:
    """An integer as an int64, or the bits of a real number as a float64."""
    return code.bitcast(number, I64)


@operation(lambda word, like: float64 if isinstance(like, types.Float) else int64)
def from_word(code: Emitter, word: Value, like: Value) -> Value:
    """The inverse of `as_word`, for a number that is real if `like` is."""
    return code.bitcast(word, code.result_type)


@operation(int64(int64))
def popcount(code: Emitter, word: Value) -> Value:
    """The number of set bits."""
    return code.ctpop(word)


@operation(int64(int64))
def lowest_bit(code: Emitter, word: Value) -> Value:
    """The position of the lowest set bit."""
    return code.cttz(word, I1(0))


@operation(int64(int64))
def highest_bit(code: Emitter, word: Value) -> Value:
    """The position of the highest set bit."""
    return code.sub(I64(63), code.ctlz(word, I1(0)))


class _SetBits(types.SimpleIteratorType):
    """Numba's type for `set_bits`. Its value points to the bits that are still to come."""


@register_model(_SetBits)
class _SetBitsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _SetBits) -> None:
        super().__init__(manager, kind, I64.as_pointer())


@lower_builtin("iternext", _SetBits)
def _next_bit(context: Any, builder: Any, signature: Any, args: Any) -> Value:
    # The pair (item, is there one) is built here, since numba-cuda ignores an `iternext_impl`.
    rest = builder.load(args[0])
    builder.store(builder.and_(rest, builder.sub(rest, I64(1))), args[0])
    pair = builder.cttz(rest, I1(0)), builder.icmp_unsigned("!=", rest, I64(0))
    return cgutils.make_anonymous_struct(builder, pair)


@operation(_SetBits("set_bits", int64)(int64))
def set_bits(code: Emitter, word: Value) -> Value:
    """The positions of the set bits, lowest first, for a `for` loop."""
    return cgutils.alloca_once_value(code.builder, word)


@operation(lambda dtype, count: types.CPointer(dtype.dtype))
def stack(code: Emitter, dtype: Value, count: Value) -> Value:
    """A pointer to `count` items, a constant, that last until the calling function returns."""
    item = code.context.get_data_type(code.result.dtype)
    block = cgutils.alloca_once(code.builder, item, size=code.kinds[1].literal_value)
    block.align = 64
    return block


@operation(lambda pointer, count: pointer.dtype[::1](pointer, types.intp))
def as_array(code: Emitter, pointer: Value, count: Value) -> Value:
    """`numba.carray`, which does not compile without reference counting."""
    return code.array_at(pointer, count)


@operation(lambda array: array.copy(readonly=True))
def read_only(code: Emitter, array: Value) -> Value:
    """The same array, with a type that no code can write through. Its `meminfo` must be null."""
    return array


@operation(lambda value: value)
def uncounted(code: Emitter, value: Value) -> Value:
    """The same array or tuple with null `meminfo` pointers, so that LLVM drops reference counts."""
    return _stripped(code, code.result, value)


def _stripped(code: Emitter, kind: Any, value: Value) -> Value:
    if isinstance(kind, types.Array):
        array = code.fields(kind, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()
    for i, part in enumerate(getattr(kind, "types", ())):
        value = code.insert_value(value, _stripped(code, part, code.extract_value(value, i)), i)
    return value
