"""Scalar machine operations that Numba does not offer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model

from .emit import Typed, address, array_at, array_in_pool, on_cpu, primitive, unpredictable

i64: Callable[[Any], int] = np.int64  # type: ignore[assignment]

PACKED_PADDING = 3  # items: `load_packed` reads a word, which holds up to four

_I1, _I32, _I64, _I128 = (ir.IntType(size) for size in (1, 32, 64, 128))


@primitive
def load_item(_: Any, array: Any, index: Any) -> Typed:
    """`array[index]` for an index that is known not to be negative."""
    return array.dtype(array, index), lambda c, b, s, args: b.load(address(c, b, s.args, args))


@primitive
def load_packed(_: Any, array: Any, first: Any, k: Any) -> Typed:
    """`array[first + k]`, cut from a word that holds its neighbors too, which saves loads.

    The items are unsigned and at least 16 bits wide, and `PACKED_PADDING` more follow the last.
    """
    bits = array.dtype.bitwidth
    items = _I64(64 // bits)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cpu = on_cpu(context)  # a GPU faults on a misaligned word
        # Words are counted from `first`, or on a GPU from the array's start. Calls with nearby k
        # then load the same word, and LLVM keeps just one of the loads.
        skipped = builder.urem(args[2] if cpu else builder.add(args[1], args[2]), items)
        index = builder.add(args[1], builder.sub(args[2], skipped))
        place = address(context, builder, signature.args, (args[0], index), 64 // bits)
        word = builder.load(builder.bitcast(place, _I64.as_pointer()), align=1 if cpu else 8)
        shifted = builder.lshr(word, builder.mul(skipped, _I64(bits)))
        return builder.and_(shifted, _I64((1 << bits) - 1))

    return types.int64(array, types.int64, types.int64), lower


@primitive
def store_item(_: Any, array: Any, index: Any, value: Any) -> Typed:
    """`array[index] = value` for an index that is known not to be negative."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], address(context, builder, signature.args, args))

    return types.void(array, index, array.dtype), lower


@primitive
def section(_: Any, array: Any, index: Any, count: Any) -> Typed:
    """Part number `index` of an array that is cut into `count` equal parts."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = context.make_array(array)(context, builder, args[0])
        whole.nitems = size = builder.udiv(whole.nitems, args[2])
        whole.shape = cgutils.pack_array(builder, [size])
        whole.data = builder.gep(whole.data, [builder.mul(args[1], size)])
        return whole._getvalue()

    return array(array, types.int64, types.int64), lower


@primitive
def subarray(_: Any, pool: Any, offset: Any, length: Any, like: Any) -> Typed:
    """An array of `length` numbers of the type of `like`, at `offset` in an array of bytes."""
    result = types.Array(like, 1, "C")
    return result(pool, types.int64, types.int64, like), array_in_pool


@primitive
def poll(_: Any, flag: Any) -> Typed:
    """The byte `flag[0]`, read afresh each time because another thread may set it."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = address(context, builder, (flag, types.int64), (args[0], _I64(0)))
        if on_cpu(context):
            return builder.load_atomic(first, "monotonic", 1)
        kind = ir.FunctionType(_I32, [first.type])  # NVVM has no atomic loads
        byte = builder.asm(kind, "ld.volatile.u8 $0, [$1];", "=r,l", [first], side_effect=True)
        return builder.trunc(byte, ir.IntType(8))

    return flag.dtype(flag), lower


@primitive
def prefetch(_: Any, array: Any, index: Any) -> Typed:
    """Start fetching `array[index]` into the cache."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if on_cpu(context):
            item = address(context, builder, signature.args, args)
            target = builder.bitcast(item, cgutils.voidptr_t)
            kind = ir.FunctionType(ir.VoidType(), [target.type, _I32, _I32, _I32])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            builder.call(function, [target, _I32(0), _I32(3), _I32(1)])

    return types.void(array, index), lower


@primitive
def no_inline(_: Any) -> Typed:
    """Stop the calling function from being inlined, so that its loop gets all the registers."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if on_cpu(context):  # PTX cannot pass a vector of more than 128 bytes in a call
            builder.function.attributes.discard("alwaysinline")
            builder.function.attributes.add("noinline")

    return types.void(), lower


@primitive
def keep_serial(_: Any) -> Typed:
    """Stop LLVM from vectorizing the enclosing loop, which it would do with slow gathers."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if on_cpu(context):
            builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return types.void(), lower


@primitive
def pick(_: Any, condition: Any, yes: Any, no: Any) -> Typed:
    """`yes if condition else no` for integers, without a branch to mispredict."""
    signature = types.int64(types.boolean, types.int64, types.int64)
    return signature, lambda c, builder, s, args: unpredictable(builder, *args)


@primitive
def rarely(_: Any, condition: Any) -> Typed:
    """The condition, with a hint that it is false, so that its branch takes no registers."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not on_cpu(context):
            return args[0]
        kind = ir.FunctionType(_I1, [_I1, _I1])
        prefetch_site = cgutils.get_or_insert_function(builder.module, kind, "llvm.expect.i1")
        return builder.call(prefetch_site, [args[0], _I1(0)])

    return types.boolean(types.boolean), lower


@primitive
def scale(_: Any, word: Any, n: Any) -> Typed:
    """The high and low words of `word * n`: an integer below `n`, and the randomness left over."""
    result = types.Tuple([types.int64, types.uint64])

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.mul(*(builder.zext(arg, _I128) for arg in args))
        words = builder.lshr(product, _I128(64)), product
        return context.make_tuple(builder, result, [builder.trunc(word, _I64) for word in words])

    return result(types.uint64, types.uint64), lower


@primitive
def as_word(_: Any, number: Any) -> Typed:
    """An integer as an int64, or the bits of a real number as a float64."""
    wide = types.float64 if isinstance(number, types.Float) else types.int64
    return types.int64(wide), lambda c, builder, s, args: builder.bitcast(args[0], _I64)


@primitive
def from_word(_: Any, word: Any, like: Any) -> Typed:
    """The inverse of `as_word`, for a number that is real if `like` is."""
    wide = types.float64 if isinstance(like, types.Float) else types.int64
    return wide(word, like), lambda c, b, s, args: b.bitcast(args[0], c.get_value_type(wide))


@primitive
def popcount(_: Any, word: Any) -> Typed:
    """The number of set bits."""
    return types.int64(types.int64), lambda c, builder, s, args: builder.ctpop(args[0])


@primitive
def lowest_bit(_: Any, word: Any) -> Typed:
    """The position of the lowest set bit."""
    return types.int64(types.int64), lambda c, builder, s, args: builder.cttz(args[0], _I1(0))


@primitive
def highest_bit(_: Any, word: Any) -> Typed:
    """The position of the highest set bit."""
    return types.int64(types.int64), lambda c, b, s, args: b.sub(_I64(63), b.ctlz(args[0], _I1(0)))


class _SetBits(types.SimpleIteratorType):
    """Numba's type for `set_bits`. Its value points to the bits that are still to come."""


@register_model(_SetBits)
class _SetBitsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _SetBits) -> None:
        super().__init__(manager, kind, _I64.as_pointer())


@lower_builtin("iternext", _SetBits)
def _next_bit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    # The pair (item, is there one) is built here, since numba-cuda ignores an `iternext_impl`.
    rest = builder.load(args[0])
    builder.store(builder.and_(rest, builder.sub(rest, _I64(1))), args[0])
    pair = builder.cttz(rest, _I1(0)), builder.icmp_unsigned("!=", rest, _I64(0))
    return cgutils.make_anonymous_struct(builder, pair)


@primitive
def set_bits(_: Any, word: Any) -> Typed:
    """The positions of the set bits, lowest first, for a `for` loop."""
    result = _SetBits("set_bits", types.int64)
    return result(types.int64), lambda c, b, s, args: cgutils.alloca_once_value(b, args[0])


@primitive
def stack(_: Any, dtype: Any, count: Any) -> Typed:
    """A pointer to `count` items, a constant, that last until the calling function returns."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item = context.get_data_type(dtype.dtype)
        block = cgutils.alloca_once(builder, item, size=count.literal_value)
        block.align = 64
        return block

    return types.CPointer(dtype.dtype)(dtype, count), lower


@primitive
def as_array(_: Any, pointer: Any, count: Any) -> Typed:
    """`numba.carray`, which does not compile without reference counting."""
    kind = types.Array(pointer.dtype, 1, "C")
    return kind(pointer, types.intp), lambda c, b, s, args: array_at(c, b, kind, *args)


@primitive
def read_only(_: Any, array: Any) -> Typed:
    """The same array, with a type that no code can write through. Its `meminfo` must be null."""
    return array.copy(readonly=True)(array), lambda c, b, s, args: args[0]


@primitive
def uncounted(_: Any, value: Any) -> Typed:
    """The same array or tuple with null `meminfo` pointers, so that LLVM drops reference counts."""

    def strip(context: Any, builder: Any, kind: Any, item: Any) -> Any:
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, item)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()
        for i, part in enumerate(getattr(kind, "types", ())):
            stripped = strip(context, builder, part, builder.extract_value(item, i))
            item = builder.insert_value(item, stripped, i)
        return item

    return value(value), lambda c, b, s, args: strip(c, b, value, args[0])
