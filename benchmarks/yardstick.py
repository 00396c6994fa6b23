"""Time `engine.meeting_times` beside scalar C: same chain, coupling and starts, one thread.

    python -m benchmarks.yardstick [WORD ...]   # the cases whose name holds a WORD

Prints a row a case, and exits 1 if a case is under its target or the two disagree on the mean.
"""

import math
import statistics
import sys
from typing import NamedTuple

import numpy as np

from benchmarks.cases import CASES, parser, select
from benchmarks.couplings import Coupling
from benchmarks.inputs import sized
from benchmarks.timing import ROUNDS, SECONDS, calibrated, in_turn


class Measured(NamedTuple):
    ratio: float  # the engine's speed over C's
    steps_per_second: float
    c_steps_per_second: float
    relative_mean: float  # the engine's mean meeting time over C's
    agree: bool


def measure(coupling: Coupling) -> Measured:
    """Time the two sides in turn, and take the median ratio."""
    coupling.in_engine(1, 0)
    coupling.in_c(0, 0)
    c_count = calibrated(coupling.in_c, SECONDS, least=sized(1, 5000))
    count = calibrated(coupling.in_engine, SECONDS, least=sized(3, 5000))
    c_rounds, rounds = in_turn((coupling.in_c, c_count), (coupling.in_engine, count))

    values = np.concatenate([times.values for times, _ in rounds])
    counts = np.concatenate([times.counts for times, _ in rounds])
    mean = np.average(values, weights=counts)
    c_mean = statistics.mean(steps for steps, _ in c_rounds) / c_count
    variance = np.average((values - mean) ** 2, weights=counts)
    error = math.sqrt(variance * (1 / count + 1 / c_count) / ROUNDS)

    c_speeds = np.array([steps / took for steps, took in c_rounds])
    speeds = np.array([times.mean() * count / took for times, took in rounds])
    # Where the laws may differ, a run is the unit of work, and not a step.
    ratio = np.median(speeds / c_speeds) * (1 if coupling.same_law else c_mean / mean)
    agree = abs(mean - c_mean) <= 5 * error or not coupling.same_law
    return Measured(ratio, np.median(speeds), np.median(c_speeds), mean / c_mean, agree)


def main() -> int:
    ratios, short = [], []
    for name in select(CASES, parser(__doc__).parse_args().words):
        target, build = CASES[name]
        found = measure(build())
        ratios.append(found.ratio)
        wrong = "" if found.agree else "  WRONG MEAN"
        if found.ratio < target or wrong:
            short.append(f"{name} {found.ratio:.2f}/{target}{wrong}")
        print(
            f"{name:34}{found.ratio:6.2f}x C  target {target:>3}x  ns a step: "
            f"{1e9 / found.steps_per_second:9.2f}, C {1e9 / found.c_steps_per_second:9.2f}  "
            f"mean {found.relative_mean:.3f} of C's{wrong}",
            flush=True,
        )
    mean = statistics.geometric_mean(ratios)
    print(f"geometric mean {mean:.1f}x C; short: {', '.join(short) or 'none'}")
    return bool(short)


if __name__ == "__main__":
    sys.exit(main())
