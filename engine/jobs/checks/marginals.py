"""The laws that are compared: of a coupled copy, or of a stationary draw, with plain steps.

If a bound is too low by d at time t, the laws of the two copies at time t are wrong by d in all. So
they are compared at several times up to the length of the runs, over which a small fault adds up.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.chains.base import Chain
from engine.chains.custom.step_work import CHECK_WORK
from engine.chains.starts import Start
from engine.jobs.checks.screening import Samples
from engine.jobs.job import Job
from engine.runtime.batch import LANES, Batch, Stream
from engine.runtime.budget import PILOT_WORK

_RATIO = 4  # of one time to the one before
_MOST_DRAWS = 32_768  # at one time, unless the job's size pays for more
_VALUE_WORK = 500  # that is charged for each number in a state that is drawn and counted


class Runs(NamedTuple):
    """The runs that rest on a test: how many they are, and how long."""

    n: int
    mean: float = 0  # steps
    length: int = 0  # steps, that nearly all of them stay within


@dataclass(frozen=True, eq=False)
class Marginals:
    """Each copy after some coupled `steps`, and after as many plain ones.

    Every draw starts from a random one of the `pairs`, which have the shape (pairs, 2, size).
    """

    job: Job
    pairs: np.ndarray
    steps: int
    n_draws: int

    def samples(self, batch: Batch) -> list[Samples]:
        picks = batch.on(Stream.LAG).words(2) % np.uint64(len(self.pairs))
        x, y = (self.pairs[picks[:, 0], side] for side in range(2))
        coupled = batch.evolve(self.job.kernel, x, y, 0, self.steps)
        apart = self.pairs[0, 0] != self.pairs[0, 1]
        found = []
        for side, stream in enumerate((Stream.X_START, Stream.Y_START)):
            starts = self.pairs[picks[:, 1], side]
            plain = self.job.chain.advance(batch.on(stream), starts, 0, self.steps)
            found.append(Samples("xy"[side], coupled[side], plain, self.pairs[0, side], apart))
        return found


@dataclass(frozen=True, eq=False)
class Stationarity:
    """Draws of `start`, and independent ones that have taken some `steps`."""

    chain: Chain
    start: Start
    steps: int
    n_draws: int

    def samples(self, batch: Batch) -> list[Samples]:
        before = self.chain.draw(self.start, batch.on(Stream.X_START))
        others = self.chain.draw(self.start, batch.on(Stream.Y_START))
        after = self.chain.advance(batch, others, 0, self.steps)
        return [Samples("x", before, after, before[0])]


def counting_work(chain: Chain) -> float:
    """Return the work of finding the events that a state is in."""
    return _VALUE_WORK * (chain.state_size + 8)


def schedule(runs: Runs, end: int, step_work: float, draw_work: float) -> list[tuple[int, int]]:
    """Return the times up to `end` at which laws are compared, each with its number of draws.

    A fault gives a false bound only if it outweighs the bound's margin, which few runs make wide.
    So a time gets four draws for each run while that is cheap, and otherwise an eighth of the work
    of the runs. A time beyond their length gets less, and is left out if that buys too few draws.

    Examples
    --------
    >>> schedule(Runs(10_000, mean=50, length=100), end=100, step_work=1e6, draw_work=0)
    [(1, 40000), (6, 10416), (25, 2500), (100, 625)]
    """
    found = []
    steps = max(end, 1)
    while steps:
        work = steps * step_work + draw_work
        is_within = steps <= runs.length
        cheap = min(PILOT_WORK / (8 if is_within else 32) / work, _MOST_DRAWS)
        paid = runs.n * runs.mean * step_work / (8 * work) if is_within else 0
        n = int(max(min(max(cheap, paid), 4 * runs.n), min(CHECK_WORK / work, _MOST_DRAWS)))
        if is_within or steps == 1 or n >= LANES:
            found.append((steps, max(n, LANES)))
        steps = steps // _RATIO or int(steps > 1)
    return found[::-1]
