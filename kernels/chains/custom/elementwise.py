"""Turns a variate of two numbers into one that takes arrays and a `size`, as NumPy's do."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from ...parts import PartCompiler

ALLOCATING: Any = {
    "_nrt": True,
    "error_model": "numpy",
    "forceinline": True,
    "pipeline_class": PartCompiler,
}


def by_types(choose: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels, whose code `choose` returns when it is given the arguments' types."""

    def function(*args: Any) -> Any:
        raise NotImplementedError("only kernels can call this")

    overload(function, strict=False, jit_options=ALLOCATING)(choose)
    return function


def elementwise(dtype: Any, fill: Any = None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make `draw(rng, a, b)` into `draw(rng, a, b, size)`, whose arrays hold `dtype`.

    An array is drawn an entry at a time, or else by `fill(rng, a, b, values)`.
    """

    def decorate(draw: Callable[..., Any]) -> Callable[..., Any]:
        one = register_jitable(**ALLOCATING)(draw)

        def each(rng: Any, a: Any, b: Any, values: np.ndarray) -> None:
            for i in range(values.size):
                values.flat[i] = one(rng, entry(a, i), entry(b, i))

        filled = register_jitable(**ALLOCATING)(fill or each)

        def many(rng: Any, a: Any, b: Any, size: Any) -> Any:
            values = np.empty(_shape(a, b, size), dtype)
            _require_shape(a, values)
            _require_shape(b, values)
            filled(rng, a, b, values)
            return values

        @by_types
        def either(rng: Any, a: Any, b: Any, size: Any) -> Any:
            if _is_array(a) or _is_array(b) or size != types.none:
                return many
            return lambda rng, a, b, size: one(rng, a, b)

        return either

    return decorate


def _is_array(kind: Any) -> bool:
    return isinstance(kind, types.Array)


@by_types
def _shape(a: Any, b: Any, size: Any) -> Any:
    if size != types.none:
        return lambda a, b, size: size
    return (lambda a, b, size: a.shape) if _is_array(a) else (lambda a, b, size: b.shape)


@by_types
def _require_shape(a: Any, values: Any) -> Any:
    def require(a: Any, values: np.ndarray) -> None:
        if a.shape != values.shape:
            raise ValueError("rng needs its array arguments and size to have one shape")

    return require if _is_array(a) else lambda a, values: None


def entry(a: Any, i: int) -> Any:
    """Entry i of an array, or else its one number, which stands for all."""
    return np.ravel(a)[i] if np.ndim(a) else a


@overload(entry, strict=False, jit_options=ALLOCATING)
def _entry_of(a: Any, i: Any) -> Any:
    return (lambda a, i: a.flat[min(i, a.size - 1)]) if _is_array(a) else (lambda a, i: a)
