"""A bound on the distance from every start at once, from a Cauchy sketch.

Take a column of independent standard Cauchy numbers, center it, and multiply it by P^t. Its entry
at x is then a Cauchy number whose scale is twice the distance from x, and so is within that scale
with probability 1/2. In the same way, a difference of entries measures the distance from one
start's law to a mixture of others, the anchors. docs/proofs/large-matrices.md shows why no union
bound over the starts is needed.
"""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from engine._kernels import sketching
from engine._kernels.jit import call
from engine.data.matrices import ROUNDOFF, TINY
from engine.exact import blocks
from engine.exact.blocks import WIDTH, Block, Propagator
from engine.methods.matrices import laws
from engine.methods.matrices.laws import Laws
from engine.runtime.batch import Batch
from engine.runtime.scheduling import Resources

TOLERANCE = 0.004  # of an entry of the sketch, as a share of eps
_GRID = 10  # times, after the first
_SPARE = 1.2  # the distance falls by this factor more than the noise of the counts needs
_OVERSHOT = 4  # a pilot goes back if the distance has fallen this far below its level
_MOST_ROUNDING = 0.25  # of a typical column, as a share of eps


class Anchors(NamedTuple):
    """A few slow starts whose laws differ, as a pilot sketch shows them."""

    states: np.ndarray
    pairs: np.ndarray  # for each state, the places in `states` of two that mix to about its law
    shares: np.ndarray  # of the second in that mixture
    unexplained: float  # the most that the sketch must measure, as a share of the largest distance
    t: int  # at which the pilot ended
    obstacle: str  # why it ended before all starts seemed near stationarity, if it did


def cauchy_block(batch: Batch, law: np.ndarray) -> Block:
    """Return the columns of a batch of one run, less their means under `law`."""
    n = len(law)
    values = blocks.empty_block(n, WIDTH)
    # The run's stream seeds NumPy's generator, which is several times as fast on one long stream.
    words = np.random.PCG64(batch.words(4).ravel()).random_raw((n, WIDTH))
    # An angle near 0 keeps its digits, so the cotangent is accurate far into the tails.
    np.add(words.view(np.int64), 0.5, out=values)
    values *= math.pi / 2.0**64
    np.reciprocal(np.tan(values, out=values), out=values)
    moduli = np.abs(values)
    largest = 1 + moduli.max(axis=0)
    error = 32 * ROUNDOFF * largest + 2.0**-60 * largest**2
    error += 2 * (n + 256) * ROUNDOFF * np.einsum("x,xj->j", law, moduli)
    values -= np.einsum("x,xj->j", law, values)
    return Block(0, values, error)


def find_anchors(
    propagator: Propagator, law: np.ndarray, level: float, key: int, max_work: float
) -> Anchors:
    """Advance a block until every start seems within `level`, and take the slowest that differ."""
    block = cauchy_block(Batch(key, np.arange(1)), law)
    readings = [(0, float(_sizes(block).max()))]
    latest = propagator.last_time
    while readings[-1][1] > level:
        t = min(laws.next_time(propagator, readings, level / _SPARE), latest)
        if (t := laws.affordable_time(propagator, block, t, max_work)) == block.t:
            return _chosen(block, "work")
        later = propagator.advance(block, t)
        if not np.median(later.error) <= _MOST_ROUNDING * level:
            return _chosen(block, "rounding")
        size = float(_sizes(later).max())
        if (
            size < level / _OVERSHOT and t > block.t + 1
        ):  # it no longer shows which starts were slow
            latest = (block.t + t) // 2
            block = block._replace(work=later.work)
            continue
        block = later
        readings.append((t, size))
        latest = latest if t < latest else propagator.last_time
    return _chosen(block)


def _chosen(block: Block, obstacle: str = "") -> Anchors:
    """Choose anchors in turn, each the start that those before it explain the least.

    The sketch's noise is in proportion to what it measures. That is a start's own distance, or its
    distance from a mixture of two anchors, whichever is less.
    """
    sizes = _sizes(block)
    n = len(sizes)
    largest = sizes.max() + TINY
    misfits = np.full(n, np.inf)
    pairs = np.zeros((n, 2), np.uint8)
    shares = np.zeros(n)
    weights = 1 / (np.einsum("xj,xj->j", block.values, block.values) + TINY)
    states: list[int] = []
    # In a second round, each start can pair the anchor that proved nearest with any other.
    for place in 2 * list(range(min(WIDTH, n))):
        if place == len(states):
            states.append(int(np.minimum(sizes, misfits).argmax()))
            sizes[states[-1]] = -1  # so that it is not chosen again
        fit = weights, block.values[states].ravel(), place, pairs, shares, misfits
        call(sketching.try_anchor, block.values.ravel(), *fit)
    unexplained = float(np.minimum(sizes, misfits).max(initial=0) / largest)
    return Anchors(np.array(states), pairs, shares, unexplained, block.t, obstacle)


def _sizes(block: Block) -> np.ndarray:
    """About each start's distance to stationarity."""
    sizes = np.empty(len(block.values))
    call(sketching.row_sizes, block.values.ravel(), sizes)
    return sizes


def noise_factor(n_states: int, n_columns: int, alpha: float) -> float:
    """Return the factor by which distances must be below `eps` for all starts to pass."""
    deviations = -special.ndtri(alpha / 2) - special.ndtri(1 / (n_states + 1))
    return _SPARE * math.exp(deviations * math.pi / 2 / math.sqrt(n_columns))


def grid_for(followed: Laws, block: Block, factor: float) -> dict[int, np.ndarray]:
    """Return the times of a sketch, with bounds on the anchors' distances at each.

    It begins where `block`, the anchors' laws, is first within eps. It ends when they have fallen
    by `factor`, which they do in equal stages.
    """
    propagator = followed.propagator
    grid = {block.t: followed.at_most(block)}
    readings = [(block.t, float(grid[block.t].max()))]
    for j in range(2 * _GRID):  # more times are taken only if the fall slows down
        target = followed.eps / factor ** min(j / _GRID, 1)
        if j > _GRID and readings[-1][1] < target * _SPARE**0.5:
            break
        if j and readings[-1][1] <= target:
            continue
        t = min(laws.next_time(propagator, readings, target), followed.horizon)
        if (t := laws.affordable_time(propagator, block, t, followed.max_work)) == block.t:
            break
        block = propagator.advance(block, t)
        grid[t] = followed.at_most(block)
        readings.append((t, float(grid[t].max())))
    return grid


def least_count(n_columns: int, alpha: float) -> int:
    """Return the least count that fair coins reach with probability `alpha` at most.

    Examples
    --------
    >>> least_count(128, 0.005)
    80
    """
    tails = special.bdtrc(np.arange(-1, n_columns), n_columns, 0.5)
    return int(np.count_nonzero(tails * (1 + 1e-9) > alpha))


@dataclass(frozen=True, eq=False)
class Sketch:
    """All that is fixed before the columns are drawn."""

    propagator: Propagator
    followed: Laws
    anchors: Anchors
    grid: dict[int, np.ndarray]

    def clear(
        self, n_blocks: int, n_doubtful: int, alpha: float, key: int, resources: Resources
    ) -> tuple[float, np.ndarray]:
        """Return a time by which all starts are within eps, but for the anchors and those returned.

        The time is infinite if too many are doubtful at the end of the grid.
        """
        function = functools.partial(Sketch._counts, self)
        chain = self.propagator.chain
        task, resources = laws.block_task(chain, function, key, resources, n_blocks)
        counts = resources.total(task, n_blocks, "sketch")
        fails = counts.max(axis=1) < least_count(n_blocks * WIDTH, alpha / 2)
        # A start is cleared from the time after its last failure. An earlier pass shows nothing.
        cleared = (fails * np.arange(1, len(fails) + 1, dtype=np.int8)[:, None]).max(axis=0)
        slowness = -counts[:, 0].sum(axis=0, dtype=np.int64)
        others = np.setdiff1d(np.arange(chain.n_states), self.anchors.states, assume_unique=True)
        others = others[np.lexsort((slowness[others], cleared[others]))[::-1]]
        place = cleared[others[n_doubtful:]].max(initial=0)
        return [*self.grid, math.inf][place], others[:n_doubtful]

    def _counts(self, batch: Batch) -> np.ndarray:
        """Count the columns that are surely small, by time, test and start."""
        followed = self.followed
        law = followed.center.law
        counts = np.zeros((len(self.grid), 2, len(law)), np.uint16)
        level = followed.eps - followed.center.margin(followed.horizon, followed.eps)
        states = self.anchors.states
        mixtures = self.anchors.pairs, self.anchors.shares
        for i in range(len(batch)):
            block = cauchy_block(batch.only(np.array([i])), law)
            for (t, distances), found in zip(self.grid.items(), counts, strict=True):
                block = self.propagator.advance(block, t, batch.raise_if_stopped)
                anchors = block.values[states]
                # The terms in ROUNDOFF cover these few operations, and the mixing.
                radius = 2 * level * (1 - 8 * ROUNDOFF) - block.error
                error = block.error + 32 * ROUNDOFF * (1 + np.abs(anchors).max(axis=0))
                radii = radius - 2 * distances[: len(states), None] - error
                tests = radius, anchors.ravel(), radii.ravel(), *mixtures
                call(sketching.count_near, block.values.ravel(), *tests, found)
        return counts
