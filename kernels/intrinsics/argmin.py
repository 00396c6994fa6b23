"""Operations for finding the least of many costs, in one copy or in two at once."""

from typing import Any

from llvmlite import ir
from numba import types

from .emit import I1, I32, I64, Emitter, Value, operation
from .simd import packed
from .vector_type import VecType, spread


def _least_in_groups(code: Emitter, vec: Value, size: int, compare: Any) -> Value:
    """Emit a vector in which each lane has the least of its group of `size` adjacent lanes."""
    while size := size // 2:
        other = code.shuffle(vec, vec, (j ^ size for j in range(vec.type.count)))
        vec = code.select(compare("<", other, vec), other, vec)
    return vec


@operation(lambda vec: vec.dtype)
def smallest(code: Emitter, vec: Value) -> Value:
    """The least lane of a float vector."""
    least = _least_in_groups(code, vec, vec.type.count, code.fcmp_ordered)
    return code.extract_element(least, I32(0))


@operation(lambda vec: vec)
def least_by_half(code: Emitter, vec: Value) -> Value:
    """In each lane, the least unsigned integer of that lane's half of `vec`."""
    half = VecType(code.result.dtype, vec.type.count // 2)
    if not code.on_cpu or half.width <= 8:
        return _least_in_groups(code, vec, half.width, code.icmp_unsigned)
    parts = []
    for first in 0, half.width:
        part = code.shuffle(vec, vec, range(first, first + half.width))
        name = f"vector.reduce.umin.v{half.width}i{half.dtype.bitwidth}"
        parts.append(spread(code, code.llvm(name, vec.type.element, part), half.dtype, half))
    return code.shuffle(parts[0], parts[1], range(vec.type.count))


@operation(types.UniTuple(types.int64, 3))
def first_by_half(code: Emitter, mask: Value) -> list[Value]:
    """The first true lane of each half of `mask`, which must have one, and the number of all."""
    width = mask.type.count
    half = width // 2
    if code.on_cpu:
        bits = code.zext(code.bitcast(mask, ir.IntType(width)), ir.IntType(max(width, 64)))
        found = [code.cttz(part, I1(1)) for part in (bits, code.lshr(bits, bits.type(half)))]
        return [code.trunc(each, I64) for each in (*found, code.ctpop(bits))]
    found = [I64(0)] * 3  # see `packed` for why a GPU takes the lanes one by one
    for j in reversed(range(width)):
        holds = code.extract_element(mask, I32(j))
        found[j // half] = code.select(holds, I64(j % half), found[j // half])
        found[2] = code.add(found[2], code.zext(holds, I64))
    return found


@operation(types.UniTuple(types.int64, 2))
def bits_by_half(code: Emitter, mask: Value) -> list[Value]:
    """The `bitmask` of the first 64 lanes of each half of `mask`."""
    half = mask.type.count // 2
    return [packed(code, mask, first, min(half, 64)) for first in (0, half)]
