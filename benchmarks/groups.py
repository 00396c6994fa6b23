"""Grouped runs: their gain over independent ones, and their time to an equal bound beside C."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from benchmarks import native
from benchmarks.cases import CASES
from benchmarks.inputs import sized
from benchmarks.rivals import NO_COMPILER, total_steps
from benchmarks.timing import SECONDS, Job, Row, calibrated, timed

N_RUNS = sized(100_000, 6400)
EPS = 0.25
LATEST = 1.02  # that the groups' bound may be, over that of as many independent runs


def _bound(times: Any) -> tuple[int, float]:
    """The certified steps to `EPS`, and how far the band lies above the tail there."""
    bound = times.tv_bound()
    steps = bound.steps_to(EPS)
    return steps, float(bound.upper(steps) - times.tail(steps))


def _grouped(name: str, gain: float) -> Job:
    alone = CASES[name].build()
    grouped = dataclasses.replace(alone, options=alone.options | {"grouped": True})

    def judge() -> Row:
        target = f"{gain}x, within {LATEST - 1:.0%}"
        if native.COMPILER is None:
            return Row("", target, None, NO_COMPILER)
        alone.in_engine(1, 0)
        grouped.in_engine(1, 0)
        times, seconds = timed(grouped.in_engine, N_RUNS, 1)
        alone_times, alone_seconds = timed(alone.in_engine, N_RUNS, 2)
        c_count = calibrated(alone.in_c, SECONDS)
        c_seconds = timed(alone.in_c, c_count, 1)[1] / c_count
        steps, margin = _bound(times)
        alone_steps, alone_margin = _bound(alone_times)
        # The margin of independent runs falls as the root of their number.
        equal_runs = N_RUNS * (alone_margin / margin) ** 2
        found = alone_seconds / seconds
        detail = (
            f"{N_RUNS * c_seconds / seconds:.1f}x C for as many runs, and "
            f"{equal_runs * c_seconds / seconds:.1f}x C to an equal bound, "
            f"for which C needs {equal_runs / N_RUNS:.0%} of them"
        )
        is_met = found >= gain and steps <= LATEST * alone_steps
        return Row(f"{found:.1f}x, {steps / alone_steps - 1:+.1%}", target, is_met, detail)

    return Job(lambda count, seed: total_steps(grouped.in_engine(count, seed)), judge)


JOBS: dict[str, Callable[[], Job]] = {
    "grouped: ising": functools.partial(_grouped, "core: ising", 6),
    "grouped: hard-core": functools.partial(_grouped, "other: hard-core torus", 6),
    "grouped: two colorings": functools.partial(_grouped, "default: swap torus", 4),
    "grouped: all colorings": functools.partial(_grouped, "default: reserve q=17", 2),
}
