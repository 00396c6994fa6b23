"""Unbiased estimates beside scalar C, and automatic couplings beside hand-written ones."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import engine
from benchmarks import by_hand, native
from benchmarks.inputs import sized
from benchmarks.rivals import NO_COMPILER, WRONG_MEAN, total_steps
from benchmarks.timing import SECONDS, Job, Row, calibrated, in_turn

_TARGET = 0.7
_AUTOMATIC_TARGET = 1.3  # times the cost of a hand-written step


def _beside_c(name: str, build: Callable[[], Any], size: int, k: int, m: int) -> Job:
    """Both start at all ones, with a lag of 1."""
    settings = {"x0": np.ones(size), "k": k, "m": m, "lag": 1, "workers": 1, "progress": False}
    estimate = functools.partial(engine.unbiased, build(), **settings)

    def in_engine(count: int, seed: int) -> Any:
        return estimate(max(count, 2), rng=seed)

    def in_c(count: int, seed: int) -> np.ndarray:
        total = np.empty(size)
        native.call(name, k, m, total, count, seed)
        return total / count

    def judge() -> Row:
        if native.COMPILER is None:
            return Row("", f"{_TARGET}x", None, NO_COMPILER)
        in_engine(1, 0)
        in_c(1, 0)
        count = calibrated(in_engine, SECONDS, least=sized(100, 2000))
        ours, theirs = in_turn((in_engine, count), (in_c, count))
        found, c_mean = ours[0][0], theirs[0][0]
        if (abs(found.mean - c_mean) > 5 * math.sqrt(2) * found.standard_error).any():
            return Row(WRONG_MEAN, f"{_TARGET}x", False, f"{found.mean} against C's {c_mean}")
        seconds = np.array([[took for _, took in rounds] for rounds in (ours, theirs)])
        ratio = np.median(seconds[1] / seconds[0])
        each, c_each = 1e6 * np.median(seconds, axis=1) / count
        detail = f"{each:.3g} µs an estimate; C {c_each:.3g}"
        return Row(f"{ratio:.2f}x C", f"{_TARGET}x", ratio >= _TARGET, detail)

    return Job(lambda count, seed: round(count * in_engine(count, seed).cost), judge)


def _beside_by_hand(name: str, *args: Any, **starts: Any) -> Job:
    """The cost of a coupled step of an example, over that of its hand-written coupling."""

    def steps(chain: Any, count: int, seed: int) -> int:
        options = {"rng": seed, "workers": 1, "progress": False}
        return total_steps(engine.meeting_times(chain, count, **starts, **options))

    automatic, written = (
        functools.partial(steps, getattr(module, name)(*args))
        for module in (engine.examples, by_hand)
    )

    def judge() -> Row:
        automatic(1, 0)
        written(1, 0)
        count = calibrated(automatic, SECONDS)
        rounds = in_turn((automatic, count), (written, count))
        ours, theirs = (np.median([1e9 * took / n for n, took in each]) for each in rounds)
        ratio = ours / theirs
        detail = f"{ours:.3g} ns a step; by hand {theirs:.3g}"
        return Row(f"{ratio:.2f}x", f"{_AUTOMATIC_TARGET}x", ratio <= _AUTOMATIC_TARGET, detail)

    return Job(automatic, judge)


JOBS: dict[str, Callable[[], Job]] = {
    "unbiased: pumps": lambda: _beside_c("unbiased_pumps", by_hand.pumps, 11, 7, 70),
    "unbiased: metropolis line": lambda: _beside_c("unbiased_line", by_hand.metropolis, 1, 50, 500),
    "automatic: metropolis line": lambda: _beside_by_hand("metropolis", x0=[10.0], y0=[-10.0]),
    "automatic: metropolis 10-D": lambda: _beside_by_hand("metropolis", 10, 0.5, x0=3.0, y0=-3.0),
    "automatic: pumps": lambda: _beside_by_hand("pumps", x0=np.ones(11), y0=np.full(11, 100.0)),
}
