"""Stopwatches."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from benchmarks.inputs import sized

T = TypeVar("T")


def timed(action: Callable[..., T], *args: Any) -> tuple[T, float]:
    """Return the result of a call and its seconds."""
    began = time.perf_counter()
    return action(*args), time.perf_counter() - began


def calibrated(action: Callable[[int], Any], seconds: float, least: int = 1) -> int:
    """Return the count for which `action(count)` takes about `seconds`. It must be compiled."""
    count = least
    while (took := timed(action, count)[1]) < sized(seconds, 0) / 4:
        count *= 3 if took > seconds / 100 else 10
    return sized(max(least, round(count * seconds / took)), 50)
