"""Operations for finding the least of many costs, in one copy or in two at once."""

import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .emit import Typed, on_cpu, primitive
from .vector_type import VecType, shuffle, spread

_I1, _I32, _I64 = (ir.IntType(size) for size in (1, 32, 64))


def _least_in_groups(builder: Any, vec: Any, size: int, compare: Any) -> Any:
    """Emit a vector in which each lane has the least of its group of `size` adjacent lanes."""
    while size := size // 2:
        other = shuffle(builder, vec, vec, (j ^ size for j in range(vec.type.count)))
        vec = builder.select(compare("<", other, vec), other, vec)
    return vec


@primitive
def smallest(_: Any, vec: Any) -> Typed:
    """The least lane of a float vector."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        least = _least_in_groups(builder, args[0], vec.width, builder.fcmp_ordered)
        return builder.extract_element(least, _I32(0))

    return vec.dtype(vec), lower


@primitive
def least_by_half(_: Any, vec: Any) -> Typed:
    """In each lane, the least unsigned integer of that lane's half of `vec`."""
    half = VecType(vec.dtype, vec.width // 2)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        least = args[0]
        if on_cpu(context) and half.width > 8:
            kind = ir.FunctionType(least.type.element, [context.get_value_type(half)])
            name = f"llvm.vector.reduce.umin.v{half.width}i{vec.dtype.bitwidth}"
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            parts = []
            for first in 0, half.width:
                part = shuffle(builder, least, least, range(first, first + half.width))
                item = builder.call(function, [part])
                parts.append(spread(context, builder, item, vec.dtype, half))
            return shuffle(builder, parts[0], parts[1], range(vec.width))
        return _least_in_groups(builder, least, half.width, builder.icmp_unsigned)

    return vec(vec), lower


@primitive
def first_by_half(_: Any, mask: Any) -> Typed:
    """The first true lane of each half of `mask`, which must have one, and the number of all."""
    result = types.UniTuple(types.int64, 3)
    half = mask.width // 2

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if on_cpu(context):
            word = ir.IntType(max(mask.width, 64))
            bits = builder.zext(builder.bitcast(args[0], ir.IntType(mask.width)), word)
            found = [builder.cttz(part, _I1(1)) for part in (bits, builder.lshr(bits, word(half)))]
            found = [builder.trunc(each, _I64) for each in (*found, builder.ctpop(bits))]
            return context.make_tuple(builder, result, found)
        found = [_I64(0)] * 3  # see `bitmask` for why a GPU takes the lanes one by one
        for j in reversed(range(mask.width)):
            holds = builder.extract_element(args[0], _I32(j))
            found[j // half] = builder.select(holds, _I64(j % half), found[j // half])
            found[2] = builder.add(found[2], builder.zext(holds, _I64))
        return context.make_tuple(builder, result, found)

    return result(mask), lower


@primitive
def bits_by_half(_: Any, mask: Any) -> Typed:
    """The `bitmask` of the first 64 lanes of each half of `mask`."""
    result = types.UniTuple(types.int64, 2)
    half = mask.width // 2

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if on_cpu(context):
            word = ir.IntType(max(mask.width, 64))
            bits = builder.zext(builder.bitcast(args[0], ir.IntType(mask.width)), word)
            parts = builder.and_(bits, word((1 << half) - 1)), builder.lshr(bits, word(half))
            return context.make_tuple(builder, result, [builder.trunc(p, _I64) for p in parts])
        found = [_I64(0)] * 2
        for side, j in itertools.product(range(2), range(min(half, 64))):
            holds = builder.extract_element(args[0], _I32(side * half + j))
            found[side] = builder.or_(found[side], builder.select(holds, _I64(1 << j), _I64(0)))
        return context.make_tuple(builder, result, found)

    return result(mask), lower
