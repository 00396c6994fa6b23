"""Operations on fixed-width vectors, beyond the operators of `vector_type.py`.

A `width` is an integer constant, or a vector or tuple of that length. A *mask* is a vector of
booleans, as a comparison gives.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils

from . import processor
from .emit import Typed, address, on_cpu, primitive, unpredictable
from .vector_type import VecType, operands, shuffle, spread

Vec: TypeAlias = Any  # exists only in compiled code

_I32 = ir.IntType(32)
_I64 = ir.IntType(64)


def _alignment(context: Any, vec: VecType, in_rows: bool) -> int:
    # A GPU faults on a misaligned access, so with no promise it would move a byte at a time.
    # There, every array begins at a multiple of 4 bytes.
    item = vec.dtype.bitwidth // 8
    return 1 if on_cpu(context) else max(item, math.gcd(item * vec.width, 4) * in_rows)


def _width(width: Any) -> int:
    if isinstance(width, types.BaseTuple):
        return len(width)
    return width.width if isinstance(width, VecType) else width.literal_value


@primitive
def splat(_: Any, value: Any, dtype: Any, width: Any) -> Typed:
    """`value` in every lane."""
    vec = VecType(dtype.dtype, _width(width))
    return vec(value, dtype, width), lambda c, b, s, args: spread(c, b, args[0], value, vec)


@primitive
def zeros_like(_: Any, vec: Any) -> Typed:
    """Zeros, of the type and width of `vec`."""
    return vec(vec), lambda c, b, s, args: args[0].type([0] * vec.width)


@primitive
def iota(_: Any, width: Any) -> Typed:
    """0, 1, 2, ... as unsigned 64-bit integers."""
    vec = VecType(types.uint64, _width(width))
    return vec(width), lambda c, b, s, a: ir.Constant(c.get_value_type(vec), list(range(vec.width)))


def _accessors(in_rows: bool) -> tuple[Any, Any]:
    def load(_: Any, array: Any, index: Any, width: Any) -> Typed:
        """`array[index : index + width]`."""
        vec = VecType(array.dtype, _width(width))

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            first = address(context, builder, signature.args, args, vec.width)
            pointer = builder.bitcast(first, context.get_value_type(vec).as_pointer())
            return builder.load(pointer, align=_alignment(context, vec, in_rows))

        return vec(array, index, width), lower

    def store(_: Any, array: Any, index: Any, vec: Any) -> Typed | None:
        """`array[index : index + width] = vec`, for items of the same size."""

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
            first = address(context, builder, signature.args, args, vec.width)
            pointer = builder.bitcast(first, args[2].type.as_pointer())
            builder.store(args[2], pointer, align=_alignment(context, vec, in_rows))

        fits = array.dtype.bitwidth == vec.dtype.bitwidth
        return (types.void(array, index, vec), lower) if fits else None

    return primitive(load), primitive(store)


load, store = _accessors(in_rows=False)
load_row, store_row = _accessors(in_rows=True)  # the index is a multiple of the width


@primitive
def gather(_: Any, array: Any, indices: Any) -> Typed:
    """`array[indices]`."""
    vec = VecType(array.dtype, indices.width)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = ir.Constant(context.get_value_type(vec), ir.Undefined)
        for j in map(_I32, range(vec.width)):
            place = args[0], builder.extract_element(args[1], j)
            item = builder.load(address(context, builder, (array, indices.dtype), place))
            result = builder.insert_element(result, item, j)
        return result

    return vec(array, indices), lower


@primitive
def convert(_: Any, vec: Any, dtype: Any) -> Typed:
    """Integers widened or truncated to another integer type."""
    result = VecType(dtype.dtype, vec.width)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        growth = result.dtype.bitwidth - vec.dtype.bitwidth
        widen = builder.sext if vec.dtype.signed else builder.zext
        change = widen if growth > 0 else builder.trunc if growth else builder.bitcast
        return change(args[0], context.get_value_type(result))

    return result(vec, dtype), lower


@primitive
def cast(_: Any, vec: Any, dtype: Any) -> Typed:
    """Signed integers as floats, or floats as signed integers, rounded toward 0."""
    result = VecType(dtype.dtype, vec.width)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        change = builder.fptosi if isinstance(vec.dtype, types.Float) else builder.sitofp
        return change(args[0], context.get_value_type(result))

    return result(vec, dtype), lower


@primitive
def bitcast(_: Any, vec: Any, dtype: Any) -> Typed:
    """The same bits as lanes of another type."""
    result = VecType(dtype.dtype, vec.width * vec.dtype.bitwidth // dtype.dtype.bitwidth)
    return result(vec, dtype), lambda c, b, s, args: b.bitcast(args[0], c.get_value_type(result))


@primitive
def resized(_: Any, vec: Any, width: Any) -> Typed:
    """The first `width` lanes of `vec` repeated."""
    result = VecType(vec.dtype, _width(width))
    order = [j % vec.width for j in range(result.width)]
    return result(vec, width), lambda c, b, s, args: shuffle(b, args[0], args[0], order)


@primitive
def to_float(_: Any, vec: Any) -> Typed:
    """Integers below 2**53 as floats."""
    result = VecType(types.float64, vec.width)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # AVX2 converts signed integers a lane at a time, but LLVM has a trick for unsigned ones.
        change = builder.uitofp if vec.width > 1 else builder.sitofp
        return change(args[0], context.get_value_type(result))

    return result(vec), lower


@primitive
def join(_: Any, x: Any, y: Any) -> Typed:
    """`x` followed by `y`."""
    vec = VecType(x.dtype, 2 * x.width)
    return vec(x, y), lambda c, b, s, args: shuffle(b, args[0], args[1], range(vec.width))


def _splitter(first: Callable[[int], range], second: Callable[[int], range]) -> Any:
    def split(_: Any, vec: Any) -> Typed:
        pair = types.UniTuple(VecType(vec.dtype, vec.width // 2), 2)

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            parts = [
                shuffle(builder, args[0], args[0], part(vec.width)) for part in (first, second)
            ]
            return context.make_tuple(builder, pair, parts)

        return pair(vec), lower

    return primitive(split)


halves = _splitter(lambda n: range(n // 2), lambda n: range(n // 2, n))  # low, high
unzip = _splitter(lambda n: range(0, n, 2), lambda n: range(1, n, 2))  # even, odd


@primitive
def lane(_: Any, vec: Any, index: Any) -> Typed:
    """`vec[index]`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if on_cpu(context):
            return builder.extract_element(*args)
        item = builder.extract_element(args[0], _I32(0))  # a GPU cannot index its registers
        for j in range(1, vec.width):
            wanted = builder.icmp_unsigned("==", args[1], args[1].type(j))
            item = builder.select(wanted, builder.extract_element(args[0], _I32(j)), item)
        return item

    return vec.dtype(vec, index), lower


@primitive
def with_lane(_: Any, vec: Any, index: Any, value: Any) -> Typed:
    """A copy of `vec` with one lane changed."""
    signature = vec(vec, types.int64, vec.dtype)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = ir.Constant(ir.VectorType(ir.IntType(16), vec.width), list(range(vec.width)))
        wanted = spread(context, builder, args[1], types.int64, VecType(types.uint16, vec.width))
        values = spread(context, builder, args[2], vec.dtype, vec)
        return builder.select(builder.icmp_unsigned("==", places, wanted), values, args[0])

    return signature, lower


@primitive
def lanes(_: Any, vec: Any) -> Typed:
    """The width of `vec`."""
    return types.int64(vec), lambda c, b, s, args: _I64(vec.width)


@primitive
def where(_: Any, mask: Any, yes: Any, no: Any) -> Typed:
    """`yes` in the lanes where `mask` holds, else `no`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choices = operands(context, builder, (yes, no), args[1:])[1]
        if mask.width > 1:
            return builder.select(args[0], *choices)
        scalars = [builder.extract_element(vec, _I32(0)) for vec in (args[0], *choices)]
        return builder.insert_element(choices[0], unpredictable(builder, *scalars), _I32(0))

    return (yes if isinstance(yes, VecType) else no)(mask, yes, no), lower


# A GPU keeps a lane of a mask in a byte, and its compiler can mistake a cast between a mask and
# packed bits for a cast of those bytes. So there the next two take the lanes one by one.


@primitive
def bitmask(_: Any, mask: Any) -> Typed:
    """An integer whose bit j is lane j of `mask`, for at most 64 lanes."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if on_cpu(context):
            return builder.zext(builder.bitcast(args[0], ir.IntType(mask.width)), _I64)
        word = _I32 if mask.width <= 32 else _I64
        bits = word(0)
        for j in range(mask.width):
            holds = builder.extract_element(args[0], _I32(j))
            bits = builder.or_(bits, builder.select(holds, word(1 << j), word(0)))
        return builder.zext(bits, _I64)

    return types.int64(mask), lower


@primitive
def as_mask(_: Any, vec: Any) -> Typed:
    """A mask with a lane for each bit of `vec`, whose bits 2j and 2j + 1 must be equal."""
    size = vec.dtype.bitwidth
    mask = VecType(types.boolean, vec.width * size)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if on_cpu(context) and processor.REGISTER_BITS == 512:
            return builder.bitcast(args[0], context.get_value_type(mask))
        # With no mask registers, each pair of lanes tests its bit in a copy of the word.
        evens = range(0, mask.width, 2)
        words = shuffle(builder, args[0], args[0], (j // size for j in evens))
        probes = words.type([1 << j % size for j in evens])
        pairs = builder.icmp_unsigned("==", builder.and_(words, probes), probes)
        if not on_cpu(context):
            return shuffle(builder, pairs, pairs, (j // 2 for j in range(mask.width)))
        halved = ir.VectorType(ir.IntType(size // 2), mask.width)
        both = builder.bitcast(builder.sext(pairs, words.type), halved)
        return builder.icmp_signed("<", both, halved([0] * mask.width))

    return mask(vec), lower


@primitive
def popcounts(_: Any, vec: Any) -> Typed:
    """The number of set bits in each lane."""
    return vec(vec), lambda c, b, s, args: _call(c, b, "ctpop", s.args, args)


@primitive
def bit(_: Any, places: Any) -> Typed:
    """In each lane, the word with just that bit set; 0 if the word has no such bit."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero, one, size = (args[0].type([k] * places.width) for k in (0, 1, places.dtype.bitwidth))
        inside = builder.icmp_unsigned("<", args[0], size)
        return builder.select(inside, builder.shl(one, args[0]), zero)

    return places(places), lower


@primitive
def transposed(_: Any, vec: Any, height: Any) -> Typed:
    """A matrix with `height` rows, read by columns."""
    length = vec.width // _width(height)
    order = [j for k in range(length) for j in range(k, vec.width, length)]
    return vec(vec, height), lambda c, b, s, args: shuffle(b, args[0], args[0], order)


def _call(context: Any, builder: Any, name: str, kinds: Any, args: Any) -> Any:
    """Emit a call of LLVM's intrinsic `name`, which works lane by lane."""
    vec, values = operands(context, builder, kinds, args)
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    element = ("f" if isinstance(vec.dtype, types.Float) else "i") + str(vec.dtype.bitwidth)
    name = f"llvm.{name}.v{vec.width}{element}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


@primitive
def fma(_: Any, x: Any, y: Any, z: Any) -> Typed:
    """`x * y + z`, rounded once. Devices differ on whether they fuse the two-step form."""
    return x(x, y, z), lambda c, b, s, args: _call(c, b, "fma", s.args, args)


@primitive
def floor(_: Any, vec: Any) -> Typed:
    """Each lane rounded down."""
    return vec(vec), lambda c, b, s, args: _call(c, b, "floor", s.args, args)


@primitive
def sqrt(_: Any, vec: Any) -> Typed:
    """The square root of each lane."""
    return vec(vec), lambda c, b, s, args: _call(c, b, "sqrt", s.args, args)
