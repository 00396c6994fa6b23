"""What the curves of a distance over time have in common."""

from bisect import bisect_left
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from engine.support.arguments import LARGEST, refusal


def as_steps(t: ArrayLike) -> NDArray[np.int64]:
    """Return the time or times `t` as whole steps, rounded down and capped at `LARGEST`."""
    array = np.asarray(t)
    if array.dtype.kind == "O" and all(isinstance(item, Integral) for item in array.flat):
        array = np.asarray(np.clip(array, -1, LARGEST), np.int64)  # integers beyond 64 bits
    if array.dtype.kind not in "iuf" or not np.all(array >= 0):
        raise refusal("t", t, "a number of steps, 0 or more, or an array of them")
    wide = array.astype(np.float64 if array.dtype.kind == "f" else np.uint64)
    return np.asarray(np.minimum(wide, LARGEST), np.int64)


def plain(result: NDArray | np.generic) -> Any:
    """Return a Python number for a result with no dimensions, and an array as it is."""
    return result.item() if result.ndim == 0 else result


def first_below(curve: Callable[[int], float], eps: float, end: int = LARGEST) -> int | None:
    """Return the first t up to `end` at which a curve that never rises is at most `eps`."""
    t = min(1, end)
    while curve(t) > eps:
        if t == end:
            return None
        t = min(16 * t, end)
    return bisect_left(range(t), True, key=lambda earlier: curve(earlier) <= eps)


def never_zero(bounds: ArrayLike) -> NDArray[np.float64]:
    """Keep bounds within (0, 1]: an underflow to 0 would claim that the chain is stationary."""
    return np.clip(bounds, np.finfo(float).tiny, 1.0)
