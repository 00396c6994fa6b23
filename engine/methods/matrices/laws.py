"""The laws from chosen starts of a matrix, and the times at which they surely pass `eps`."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from engine.chains.finite import FiniteChain
from engine.data.matrices import ROUNDOFF
from engine.exact import blocks
from engine.exact.blocks import WIDTH, Block, Propagator
from engine.runtime.batch import Batch
from engine.runtime.budget import PILOT_SHARE
from engine.runtime.scheduling import Resources, Task
from engine.support import machine
from engine.support.errors import TooLargeError

TOLERANCE = 1e-7  # of a computed distance, as a share of eps
_DRIFT = 1e-6  # how far an iterated law may move in as many steps again, as a share of eps
BLOCKS_HELD = 7  # at most, by one thread
_LEAN = 0.9  # a search aims this far towards the crossing, so that it seldom has to go back


class Center(NamedTuple):
    """A law that stands in for the stationary one."""

    law: np.ndarray
    residual: float  # a bound on the distance that it moves in a step
    error: float = math.inf  # a bound on its distance from the stationary law, if one is proven

    def margin(self, t: int, eps: float) -> float:
        """Return how far from `eps` a distance must be by time t, for the true one to be beyond.

        If all starts are within eps < 1/2, then t steps multiply the distance between any two laws
        by 2 eps at most. A law that hardly moves in those steps is then near the stationary one.
        """
        by_contraction = 2 * t * self.residual / (1 - 2 * eps) if eps < 0.5 else math.inf
        return min(self.error, by_contraction)


class Passage(NamedTuple):
    """What is known of the time at which the slowest of some starts gets within `eps`."""

    lower: int
    upper: float  # infinite if it was not reached
    start: int  # the index of the state behind `lower`


def center_of(chain: FiniteChain, eps: float, must_be_proven: bool, max_work: float) -> Center:
    """Return the stationary law by detailed balance, by power iteration, or by solving for it.

    An iterated law serves only for all starts together, and an eps below 1/2. `TooLargeError` is
    raised if no law that serves is found.
    """
    accuracy = blocks.accuracy(chain)
    if (balance := chain.balance()) is not None:
        return Center(balance.law, math.inf if must_be_proven else accuracy, balance.error)
    iterated = None if must_be_proven or eps >= 0.5 else _iterated(chain, eps, max_work)
    if iterated is not None and iterated[1]:
        return iterated[0]
    try:
        law, error = chain.law_and_error()
    except TooLargeError:
        if iterated is None:
            raise
        return iterated[0]
    return Center(law, math.inf, error)


def _iterated(chain: FiniteChain, eps: float, max_work: float) -> tuple[Center, bool]:
    """The law after many steps, and whether it had all but stopped moving."""
    accuracy = blocks.accuracy(chain)
    propagator = Propagator(chain, on_laws=True, tolerance=0)
    block = Block(0, np.full((chain.n_states, 1), 1 / chain.n_states), np.zeros(1))
    while True:
        following = propagator.advance(block, block.t + 1)
        total = block.values.sum()
        moved = float(np.abs(following.values - block.values).sum() / total)
        has_stopped = moved <= max(_DRIFT * eps * (1 - 2 * eps) / (block.t + 1), accuracy)
        if has_stopped or block.work > max_work:
            residual = moved + 4 * accuracy + 256 * ROUNDOFF
            return Center(block.values[:, 0] / total, residual), has_stopped
        block = propagator.advance(following, int(block.t * (1 + PILOT_SHARE)) + 2)


@dataclass(frozen=True, eq=False)
class Laws:
    """Follows laws, as their differences from the center, up to a time and for some work."""

    propagator: Propagator
    center: Center
    eps: float
    horizon: int
    max_work: float  # for one block

    def from_states(self, states: np.ndarray) -> Block:
        """Return a full block with a column for each state. The states repeat to fill it."""
        values = blocks.empty_block(len(self.center.law), WIDTH)
        values[:] = -self.center.law[:, None]
        values[np.resize(states, WIDTH), np.arange(WIDTH)] += 1
        return Block(0, values, np.full(WIDTH, 256 * ROUNDOFF))

    def from_law(self, law: np.ndarray) -> Block:
        return Block(0, (law - self.center.law)[:, None], np.full(1, 256 * ROUNDOFF))

    def at_most(self, block: Block) -> np.ndarray:
        """Return an upper bound on each column's distance, which serves until the horizon."""
        distances = (self.propagator.norms(block.values)[0] + block.error) / 2
        return distances + self.center.margin(self.horizon, self.eps)

    def at_least(self, block: Block) -> np.ndarray:
        """Return a lower bound on each column's distance, unless some start is beyond `eps`."""
        norms = self.propagator.norms(block.values)[0] * (1 - 4 * len(block.values) * ROUNDOFF)
        return (norms - block.error) / 2 - self.center.margin(block.t, self.eps)

    def passage(self, block: Block, states: np.ndarray) -> tuple[Passage, Block | None]:
        """Follow a block until all of it is surely within `eps`, and return it then, if ever."""
        beyond, block = self._cross(block, self.at_least)
        lower = 0 if beyond is None else beyond.t + 1
        column = 0 if beyond is None else int(self.at_least(beyond).argmax())
        start = int(states[column % len(states)])
        del beyond  # to make room
        if (
            block.t < lower
            or self.at_most(block := self._cross(block, self.at_most)[1]).max() > self.eps
        ):
            return Passage(lower, math.inf, start), None
        return Passage(lower, block.t, start), block

    def slowest(self, states: np.ndarray, since: int, resources: Resources) -> Passage:
        """Return the passage of many states, of which only the part after `since` is wanted."""
        n_blocks = -(-len(states) // WIDTH)
        function = functools.partial(self._passages, states, since)
        task, resources = block_task(self.propagator.chain, function, since, resources, n_blocks)
        return latest(*resources.total(task, n_blocks, "exact laws"))

    def _passages(self, states: np.ndarray, since: int, batch: Batch) -> list[Passage]:
        found = []
        for i in batch.runs.tolist():
            some = states[i * WIDTH : (i + 1) * WIDTH]
            block = self.propagator.advance(self.from_states(some), since, batch.raise_if_stopped)
            found.append(self.passage(block, some)[0])
        return found

    def _cross(
        self, block: Block, measure: Callable[[Block], np.ndarray]
    ) -> tuple[Block | None, Block]:
        """Return the block at the last time that its measure exceeds `eps`, and a step later.

        The first is None if it never does. If the search is cut short, both are the last block.
        """
        readings = [(block.t, float(measure(block).max()))]  # those beyond eps
        if readings[-1][1] <= self.eps:
            return None, block
        within = None  # the earliest block that is not
        while within is None or within.t > block.t + 1:
            if within is None:
                t = next_time(self.propagator, readings, self.eps)
                t = affordable_time(self.propagator, block, min(t, self.horizon), self.max_work)
                if t == block.t:
                    return block, block
            else:
                share = share_of_fall(readings[-1][1], self.eps, float(measure(within).max()))
                t = block.t + max(int((within.t - block.t) * max(_LEAN * share, 1 - _LEAN)), 1)
            later = self.propagator.advance(block, t)
            if (value := float(measure(later).max())) > self.eps:
                block = later
                readings.append((t, value))
            else:
                within = later
        return block, within


def latest(*passages: Passage) -> Passage:
    """Return the passage of all the starts of several."""
    slowest = max(passages, key=lambda passage: passage.lower)
    return slowest._replace(upper=max(passage.upper for passage in passages))


def share_of_fall(first: float, target: float, last: float) -> float:
    """Return the share of a geometric fall from `first` to `last` that reaches `target`."""
    if not 0 < last < first:
        return 0.5 if last <= 0 else math.inf
    return math.log(first / target) / math.log(first / last)


def next_time(propagator: Propagator, readings: list[tuple[int, float]], target: float) -> int:
    """Return when the last two readings predict that the target is reached, but not much later.

    Plain steps cost in proportion to the time, and jumps only to its root, so jumps go further.
    """
    t, value = readings[-1]
    longest = t // 2 if propagator.expansion is None else 3 * t
    if len(readings) == 1:
        return t + longest // 64 + 1
    earlier, earlier_value = readings[-2]
    ahead = (share_of_fall(earlier_value, target, value) - 1) * (t - earlier)
    return t + int(min(max(ahead, (t - earlier) / 8), longest)) + 1


def affordable_time(propagator: Propagator, block: Block, t: int, max_work: float) -> int:
    """Return t, or an earlier time if reaching t costs too much. That may be the block's own."""
    while t > block.t and propagator.work(block, t) > max_work:
        t = block.t + (t - block.t) // 2
        if t - block.t < block.t / 8:
            return block.t
    return t


def block_task(
    chain: FiniteChain, function: Callable, key: int, resources: Resources, n_blocks: int
) -> tuple[Task, Resources]:
    """Return a task whose runs are blocks, and resources with no more threads than memory holds."""
    values = BLOCKS_HELD * WIDTH * chain.n_states
    if resources.executor is None:
        fitting = max(int(machine.free_memory() // (16 * values)), 1)
        resources = replace(resources, workers=min(resources.size(), n_blocks, fitting))
    return Task(function, key, values_per_run=values), resources
