"""Operations on fixed-width vectors, beyond the operators of `vector_type.py`.

A `width` is an integer constant, or a vector or tuple of that length. A *mask* is a vector of
booleans, as a comparison gives.
"""

import math
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types

from . import processor
from .emit import I32, I64, Emitter, Value, operation
from .vector_type import VecType, filled, operands, spread

Vec: TypeAlias = Any  # exists only in compiled code


def _width(width: Any) -> int:
    if isinstance(width, types.BaseTuple):
        return len(width)
    return width.width if isinstance(width, VecType) else width.literal_value


@operation(lambda value, dtype, width: VecType(dtype.dtype, _width(width)))
def splat(code: Emitter, value: Value, dtype: Value, width: Value) -> Value:
    """`value` in every lane."""
    return spread(code, value, code.kinds[0], code.result)


@operation(lambda vec: vec)
def zeros_like(code: Emitter, vec: Value) -> Value:
    """Zeros, of the type and width of `vec`."""
    return filled(vec, 0)


@operation(lambda width: VecType(types.uint64, _width(width)))
def iota(code: Emitter, width: Value) -> Value:
    """0, 1, 2, ... as unsigned 64-bit integers."""
    return code.result_type(list(range(code.result.width)))


def _accessors(in_rows: bool) -> tuple[Any, Any]:
    def locate(code: Emitter, array: Value, index: Value, kind: Any) -> tuple[Value, int]:
        """A pointer to a vector of this type, and the alignment to promise."""
        pointer = code.bitcast(code.address(array, index, kind.count), kind.as_pointer())
        # A GPU faults on a misaligned access, so with no promise it would move a byte at a time.
        # There, every array begins at a multiple of 4 bytes.
        item = code.kinds[0].dtype.bitwidth // 8
        return pointer, 1 if code.on_cpu else max(item, math.gcd(item * kind.count, 4) * in_rows)

    @operation(lambda array, index, width: VecType(array.dtype, _width(width)))
    def load(code: Emitter, array: Value, index: Value, width: Value) -> Value:
        """`array[index : index + width]`."""
        pointer, alignment = locate(code, array, index, code.result_type)
        return code.load(pointer, align=alignment)

    @operation(types.void)
    def store(code: Emitter, array: Value, index: Value, vec: Value) -> None:
        """`array[index : index + width] = vec`, for items of the same size."""
        if code.kinds[0].dtype.bitwidth != code.kinds[2].dtype.bitwidth:
            raise TypeError(f"{code.kinds[2]} does not fit {code.kinds[0]}")
        code.store(vec, *locate(code, array, index, vec.type))

    return load, store


load, store = _accessors(in_rows=False)
load_row, store_row = _accessors(in_rows=True)  # the index is a multiple of the width


@operation(lambda array, indices: VecType(array.dtype, indices.width))
def gather(code: Emitter, array: Value, indices: Value) -> Value:
    """`array[indices]`."""
    result = code.result_type(ir.Undefined)
    for j in map(I32, range(code.result.width)):
        index = code.extract_element(indices, j)
        index = code.context.cast(code.builder, index, code.kinds[1].dtype, types.int64)
        result = code.insert_element(result, code.load(code.address(array, index)), j)
    return result


@operation(lambda table, indices: table)
def lookup(code: Emitter, table: Value, indices: Value) -> Value:
    """`table[indices]`, for two vectors of 32 bytes. An index of 255 gives 0."""
    result = filled(table, 0)
    if code.on_cpu and processor.REGISTER_BITS >= 256:
        # AVX2 looks up in 16 bytes, and gives 0 for an index whose top bit is set.
        for first in 0, 16:
            half = code.shuffle(table, table, [*range(first, first + 16)] * 2)
            places = code.sub(indices, filled(table, first))
            outside = code.icmp_unsigned(">=", places, filled(table, 16))
            places = code.or_(places, code.sext(outside, table.type))
            result = code.or_(result, code.llvm("x86.avx2.pshuf.b", table.type, half, places))
        return result
    places = code.and_(indices, filled(table, 31))
    for j in map(I32, range(32)):
        item = code.extract_element(table, code.extract_element(places, j))
        result = code.insert_element(result, item, j)
    return code.select(code.icmp_unsigned("==", places, indices), result, filled(table, 0))


@operation(lambda vec, dtype: VecType(dtype.dtype, vec.width))
def convert(code: Emitter, vec: Value, dtype: Value) -> Value:
    """Integers widened or truncated to another integer type."""
    growth = code.result.dtype.bitwidth - vec.type.element.width
    widen = code.sext if code.kinds[0].dtype.signed else code.zext
    change = widen if growth > 0 else code.trunc if growth else code.bitcast
    return change(vec, code.result_type)


@operation(lambda vec, dtype: VecType(dtype.dtype, vec.width))
def cast(code: Emitter, vec: Value, dtype: Value) -> Value:
    """Signed integers as floats, or floats as signed integers, rounded toward 0."""
    change = code.sitofp if isinstance(code.result.dtype, types.Float) else code.fptosi
    return change(vec, code.result_type)


@operation(lambda vec, to: VecType(to.dtype, vec.width * vec.dtype.bitwidth // to.dtype.bitwidth))
def bitcast(code: Emitter, vec: Value, to: Value) -> Value:
    """The same bits as lanes of another type."""
    return code.bitcast(vec, code.result_type)


@operation(lambda vec, width: VecType(vec.dtype, _width(width)))
def resized(code: Emitter, vec: Value, width: Value) -> Value:
    """The first `width` lanes of `vec` repeated."""
    return code.shuffle(vec, vec, (j % vec.type.count for j in range(code.result.width)))


@operation(lambda vec: VecType(types.float64, vec.width))
def to_float(code: Emitter, vec: Value) -> Value:
    """Integers below 2**53 as floats."""
    # AVX2 converts signed integers a lane at a time, but LLVM has a trick for unsigned ones.
    change = code.uitofp if vec.type.count > 1 else code.sitofp
    return change(vec, code.result_type)


@operation(lambda x, y: VecType(x.dtype, 2 * x.width))
def join(code: Emitter, x: Value, y: Value) -> Value:
    """`x` followed by `y`."""
    return code.shuffle(x, y, range(code.result.width))


@operation(lambda vec: types.UniTuple(VecType(vec.dtype, vec.width // 2), 2))
def halves(code: Emitter, vec: Value) -> list[Value]:
    """The low lanes, and the high ones."""
    half = vec.type.count // 2
    return [code.shuffle(vec, vec, range(first, first + half)) for first in (0, half)]


@operation(lambda vec: types.UniTuple(VecType(vec.dtype, vec.width // 2), 2))
def unzip(code: Emitter, vec: Value) -> list[Value]:
    """The even lanes, and the odd ones."""
    return [code.shuffle(vec, vec, range(first, vec.type.count, 2)) for first in (0, 1)]


@operation(lambda vec, index: vec.dtype)
def lane(code: Emitter, vec: Value, index: Value) -> Value:
    """`vec[index]`."""
    if code.on_cpu:
        return code.extract_element(vec, index)
    item = code.extract_element(vec, I32(0))  # a GPU cannot index its registers
    for j in range(1, vec.type.count):
        wanted = code.icmp_unsigned("==", index, index.type(j))
        item = code.select(wanted, code.extract_element(vec, I32(j)), item)
    return item


@operation(lambda vec, index, value: vec(vec, types.int64, vec.dtype))
def with_lane(code: Emitter, vec: Value, index: Value, value: Value) -> Value:
    """A copy of `vec` with one lane changed."""
    wanted = spread(code, index, types.int64, VecType(types.uint16, vec.type.count))
    chosen = code.icmp_unsigned("==", wanted.type(list(range(vec.type.count))), wanted)
    return code.select(chosen, spread(code, value, code.result.dtype, code.result), vec)


@operation(types.int64)
def lanes(code: Emitter, vec: Value) -> Value:
    """The width of `vec`."""
    return I64(vec.type.count)


@operation(lambda mask, yes, no: yes if isinstance(yes, VecType) else no)
def where(code: Emitter, mask: Value, yes: Value, no: Value) -> Value:
    """`yes` in the lanes where `mask` holds, else `no`."""
    choices = operands(code, yes, no)
    if mask.type.count > 1:
        return code.select(mask, *choices)
    scalars = [code.extract_element(vec, I32(0)) for vec in (mask, *choices)]
    return code.insert_element(choices[0], code.unpredictable(*scalars), I32(0))


def packed(code: Emitter, mask: Value, first: int, count: int) -> Value:
    """Emit the `bitmask` of `count` lanes from `first` on."""
    if code.on_cpu:
        # The bits are cut out of a whole word, or LLVM would shift them in a mask register.
        word = ir.IntType(max(mask.type.count, 64))
        bits = code.zext(code.bitcast(mask, ir.IntType(mask.type.count)), word)
        return code.trunc(code.and_(code.lshr(bits, word(first)), word((1 << count) - 1)), I64)
    # A GPU keeps a lane of a mask in a byte, and its compiler can mistake a cast between a mask and
    # packed bits for a cast of those bytes. So there the lanes are taken one by one.
    word = I32 if count <= 32 else I64
    bits = word(0)
    for j in range(count):
        holds = code.extract_element(mask, I32(first + j))
        bits = code.or_(bits, code.select(holds, word(1 << j), word(0)))
    return code.zext(bits, I64)


@operation(types.int64)
def bitmask(code: Emitter, mask: Value) -> Value:
    """An integer whose bit j is lane j of `mask`, for at most 64 lanes."""
    return packed(code, mask, 0, mask.type.count)


@operation(lambda vec: VecType(types.boolean, vec.width * vec.dtype.bitwidth))
def as_mask(code: Emitter, vec: Value) -> Value:
    """A mask with a lane for each bit of `vec`, whose bits 2j and 2j + 1 must be equal."""
    if code.on_cpu and processor.REGISTER_BITS == 512:
        return code.bitcast(vec, code.result_type)
    # With no mask registers, each pair of lanes tests its bit in a copy of the word.
    size = vec.type.element.width
    width = code.result.width
    words = code.shuffle(vec, vec, (j // size for j in range(0, width, 2)))
    probes = words.type([1 << j % size for j in range(0, width, 2)])
    pairs = code.icmp_unsigned("==", code.and_(words, probes), probes)
    if not code.on_cpu:  # see `packed`
        return code.shuffle(pairs, pairs, (j // 2 for j in range(width)))
    both = code.bitcast(code.sext(pairs, words.type), ir.VectorType(ir.IntType(size // 2), width))
    return code.icmp_signed("<", both, filled(both, 0))


@operation(lambda places: places)
def bit(code: Emitter, places: Value) -> Value:
    """In each lane, the word with just that bit set; 0 if the word has no such bit."""
    inside = code.icmp_unsigned("<", places, filled(places, places.type.element.width))
    return code.select(inside, code.shl(filled(places, 1), places), filled(places, 0))


@operation(lambda vec, height: vec)
def transposed(code: Emitter, vec: Value, height: Value) -> Value:
    """A matrix with `height` rows, read by columns."""
    width = vec.type.count
    length = width // _width(code.kinds[1])
    return code.shuffle(vec, vec, (j for k in range(length) for j in range(k, width, length)))


def _in_each_lane(code: Emitter, name: str, *args: Value) -> Value:
    """Emit a call of LLVM's intrinsic `name`, which works lane by lane."""
    vec = code.result
    element = ("f" if isinstance(vec.dtype, types.Float) else "i") + str(vec.dtype.bitwidth)
    return code.llvm(f"{name}.v{vec.width}{element}", code.result_type, *operands(code, *args))


@operation(lambda vec: vec)
def popcounts(code: Emitter, vec: Value) -> Value:
    """The number of set bits in each lane."""
    return _in_each_lane(code, "ctpop", vec)


@operation(lambda x, y, z: x)
def fma(code: Emitter, x: Value, y: Value, z: Value) -> Value:
    """`x * y + z`, rounded once. Devices differ on whether they fuse the two-step form."""
    return _in_each_lane(code, "fma", x, y, z)


@operation(lambda vec: vec)
def floor(code: Emitter, vec: Value) -> Value:
    """Each lane rounded down."""
    return _in_each_lane(code, "floor", vec)


@operation(lambda vec: vec)
def sqrt(code: Emitter, vec: Value) -> Value:
    """The square root of each lane."""
    return _in_each_lane(code, "sqrt", vec)
