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
            values = np.empty(shape_of(a, b, size), dtype)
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


@register_jitable(**ALLOCATING)
def shape_of(a: Any, b: Any, size: Any) -> Any:
    """The one shape of `size` and of any arrays, or None if there is just a number to draw."""
    shape = _first_shape(a, b, size)
    _require_shape(a, shape)
    _require_shape(b, shape)
    return shape


@by_types
def _first_shape(a: Any, b: Any, size: Any) -> Any:
    if isinstance(size, types.Integer):
        return lambda a, b, size: (size,)
    if size != types.none or not (_is_array(a) or _is_array(b)):
        return lambda a, b, size: size
    return (lambda a, b, size: a.shape) if _is_array(a) else (lambda a, b, size: b.shape)


@by_types
def _require_shape(a: Any, shape: Any) -> Any:
    def require(a: Any, shape: Any) -> None:
        if a.shape != shape:
            raise ValueError("rng needs its array arguments and size to have one shape")

    return require if _is_array(a) else lambda a, shape: None


def entry(a: Any, i: int) -> Any:
    """Entry i of an array, or else its one number, which stands for all."""
    return np.ravel(a)[i] if np.ndim(a) else a


@overload(entry, strict=False, jit_options=ALLOCATING)
def _entry_of(a: Any, i: Any) -> Any:
    return (lambda a, i: a.flat[min(i, a.size - 1)]) if _is_array(a) else (lambda a, i: a)
