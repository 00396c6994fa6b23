"""What a benchmark is, and how time and memory are measured."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from benchmarks.inputs import TINY, sized

T = TypeVar("T")
Run = Callable[[int, int], Any]  # (count, seed)
SECONDS = 0.3  # for each timing of a target
ROUNDS = sized(3, 1)


class Row(NamedTuple):
    """A line of the target table. `met` is None where nothing could be measured."""

    measured: str
    target: str
    met: bool | None
    detail: str


class Job(NamedTuple):
    run: Run  # makes `count` runs or calls; returns the steps simulated, or None
    judge: Callable[[], Row] | None = None
    peak: Callable[[], int] | None = None  # in bytes, for a job in another process


def repeated(call: Callable[[int], Any]) -> Run:
    """Make `call(seed)` a `Run`."""

    def run(count: int, seed: int) -> None:
        for _ in range(count):
            call(seed)

    return run


def timed(action: Callable[..., T], *args: Any) -> tuple[T, float]:
    """Return the result of a call and its seconds."""
    began = time.perf_counter()
    return action(*args), time.perf_counter() - began


def calibrated(run: Run, seconds: float, least: int = 1) -> int:
    """Return the count for which a run that is already compiled takes about `seconds`."""
    if TINY:
        return least

    def warm_seconds(count: int) -> float:
        run(count, 0)  # a custom chain is checked once for each size of job
        return timed(run, count, 0)[1]

    count = least
    while (took := warm_seconds(count)) < seconds / 4:
        count *= 3 if took > seconds / 100 else 10
    return max(least, round(count * seconds / took))


def in_turn(*runs: tuple[Run, int]) -> list[list[tuple[Any, float]]]:
    """Time (run, count) pairs in interleaved rounds. Return each one's (result, seconds) pairs."""
    rounds = [[timed(*run, seed) for run in runs] for seed in range(1, ROUNDS + 1)]
    return [list(column) for column in zip(*rounds, strict=True)]


def peak_bytes(action: Callable[..., Any], *args: Any) -> int:
    """Return the most memory that a call holds at once in Python objects and NumPy arrays."""
    tracemalloc.start()
    try:
        action(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
