"""Ways to make do with fewer registers, since those of a multiprocessor limit its threads."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ..intrinsics.emit import Emitter, Value, operation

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
