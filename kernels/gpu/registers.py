"""Ways to make do with fewer registers, since those of a multiprocessor limit its threads."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ..intrinsics.emit import Typed, on_cpu, primitive

# A count of this type takes one register, where an `int` takes two.
i32: Callable[[Any], int] = np.int32  # type: ignore[assignment]


@primitive
def opaque(_: Any, number: Any) -> Typed:
    """The same number, hidden from the optimizer, which then hoists nothing that depends on it.

    Otherwise each use of Philox keeps its round keys in registers, however seldom it is reached.
    """

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if on_cpu(context):  # tests run the per-thread schemes there too
            return args[0]
        kind = ir.FunctionType(args[0].type, [args[0].type])
        return builder.asm(kind, "mov.b64 $0, $1;", "=l,l", args, side_effect=True)

    return types.int64(types.int64), lower
