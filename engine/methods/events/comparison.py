"""Runs from one start, each coupled with a partner that stands for the stationary law."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from engine.chains.base import Chain
from engine.chains.protocols import Unverified
from engine.chains.starts import Start
from engine.jobs.job import draw, draw_work
from engine.runtime.batch import LANES, Batch, Stream
from engine.runtime.budget import SLIGHT_WORK
from engine.runtime.scheduling import Task

_COPY_WORK = 2  # of reading one number of a pair out of a kernel, and putting it back
_RUN_WORK = 150  # of observing one run, whatever its size
_MOST_VALUES = 1 << 19  # of states, in a chunk

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Comparison:
    """The partner is an exact draw, or else another start that is `burn_in` steps ahead.

    The coupling changes neither copy's law. It only takes the noise out of their difference.
    """

    chain: Chain
    start: Start
    partner: Start
    is_exact: bool = False
    burn_in: int = 0

    def begin(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return both copies at time 0, and which runs have a partner."""
        chain = self.chain
        x = batch.spread(chain.draw(self.start, batch.on(Stream.X_START)))
        y, drawn = draw(chain, self.partner, batch, Stream.Y_START)
        drawn = np.broadcast_to(drawn, len(batch))
        y = np.where(drawn[:, None], y, x)
        if self.burn_in:
            y = chain.advance(batch.on(Stream.LAG), y, 0, self.burn_in)
        return x, y, drawn

    def follow(
        self, batch: Batch, x: np.ndarray, y: np.ndarray, t: np.ndarray, now: int = 0
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield both copies at each time, from their states at `now`."""
        chain = self.chain
        if not isinstance(chain, Unverified):
            return batch.follow(chain.compared_kernel(), x, y, t, now)
        # Each copy steps alone on the same draws, so nothing rests on the user's coupling.
        paths = [batch.follow(chain.single_kernel(), copy, copy, t, now) for copy in (x, y)]
        return ((ours[0], theirs[0]) for ours, theirs in zip(*paths, strict=True))

    def work(self, steps: float, observations: int, statistics: float) -> float:
        """About the work of a run of so many steps. `statistics` is theirs, for one state."""
        chain = self.chain
        observing = _COPY_WORK * chain.state_size + 2 * statistics + _RUN_WORK
        moving = chain.work(self.burn_in + steps) + draw_work(chain, self.partner)
        return moving + observations * observing

    def task(self, function: Callable[[Batch], R], key: int, work: float) -> Task[R]:
        """A task whose chunks hide the cost of Python, if a run takes `work` an observation."""
        size = self.chain.state_size
        runs = min(2 * SLIGHT_WORK / work, _MOST_VALUES / size)
        return Task(function, key, LANES * max(int(runs / LANES), 1), 4 * size)

    @property
    def caveat(self) -> str:
        """What a bound from these runs assumes."""
        return self.chain.draw_caveat if self.is_exact else ""

    def least_distance(self, t: np.ndarray, apart: np.ndarray, *, worst: bool) -> np.ndarray:
        """Return the least distance d(t) to stationarity, if the copies' laws are so far `apart`.

        That is at most the sum of the copies' distances. The partner's is 0 for an exact draw, and
        at most d(t) otherwise. From the worst start, a partner k times as old as t is within
        d(t) (2 d(t))^(k-1), by submultiplicativity.
        """
        if self.is_exact:
            return apart
        power = self.burn_in // np.maximum(t, 1) if worst else 0
        low = apart / 2
        high = apart
        for _ in range(40):  # `low` never passes the d at which the two distances add up to it
            middle = (low + high) / 2
            too_small = middle * (1 + np.minimum(2 * middle, 1) ** power) < apart
            low = np.where(too_small, middle, low)
            high = np.where(too_small, high, middle)
        return low
