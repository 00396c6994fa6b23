"""Ways to make do with fewer registers, since those of a multiprocessor limit its threads."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ..intrinsics.emit import I64, Emitter, Value, operation

# A count of this type takes one register, where an `int` takes two.
i32: Callable[[Any], int] = np.int32  # type: ignore[assignment]


@operation(types.int64(types.int64))
def opaque(code: Emitter, number: Value) -> Value:
    """The same number, hidden from the optimizer, which then hoists nothing that depends on it.

    Otherwise each use of Philox keeps its round keys in registers, however seldom it is reached.
    """
    if code.on_cpu:  # tests run the per-thread schemes there too
        return number
    kind = ir.FunctionType(number.type, [number.type])
    return code.asm(kind, "mov.b64 $0, $1;", "=l,l", [number], side_effect=True)


@operation(lambda array, first, count: array(array, types.int64, types.int64))
def rows(code: Emitter, array: Value, first: Value, count: Value) -> Value:
    """`array[first : first + count]` with no clipping, so that a constant count stays one."""
    part = code.fields(code.result, array)
    width = code.extract_value(part.shape, 1) if code.result.ndim > 1 else I64(1)
    part.data = code.address(array, code.mul(first, width))
    part.nitems = code.mul(count, width)
    part.shape = cgutils.pack_array(code.builder, [count, width][: code.result.ndim])
    return part._getvalue()
