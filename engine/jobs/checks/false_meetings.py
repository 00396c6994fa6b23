"""Finds copies of a user's chain that meet only because a computer's numbers have 64 bits.

Integers that overflow lose their high bits, and real numbers that draw ever closer lose their low
ones. The true laws of such copies need not overlap at all, as those of x / 2 + coin show.
"""

from collections.abc import Iterator

import numpy as np

from engine.chains.custom.step_work import CHECK_WORK, MANY_RUNS, steps_within
from engine.jobs.checks.marginals import start_pairs
from engine.jobs.job import Job
from engine.runtime.batch import LANES, Batch, Stream
from engine.runtime.kernel import Kernel
from engine.support.errors import NoMeetingError
from engine.support.wording import show

REMEDY = (
    "Their true laws may never overlap, so this bounds no total variation. Hold a discrete state "
    "in integers. Otherwise let the copies draw equal values before they come so close: write a "
    "draw as rng.normal(mean, scale), mix more random-walk steps into a move such as HMC, or use "
    "engine.couplings in a coupled_step. wasserstein_bound and unbiased need no true meeting."
)
_HUGE = 2.0**53  # an integer that a step's multiplication may take beyond 64 bits
_TINY = 2.0**-36  # a relative gap that one step's contraction and rounding may close
_WIDENING = 2.0**16  # of such a gap, after which rounding no longer closes it
_STRETCHES = 256  # into which runs are cut, to look for the steps in which coordinates merge


class RoundedMeetingError(NoMeetingError):
    """The copies meet, but only by rounding."""


def refuse_overflow(job: Job, batch: Batch) -> None:
    """Run a few pairs of integer states, and refuse one that meets from a huge gap."""
    xs, ys = map(batch.spread, job.pairs(batch)[:2])
    times = batch.meet(job.kernel, xs, ys, steps_within(job.chain, CHECK_WORK))
    for run in np.flatnonzero(times > 1):
        one = batch.only(batch.runs == run)
        (x,), (y,) = one.evolve(job.kernel, xs[run][None], ys[run][None], 0, int(times[run]) - 1)
        if _gap(x, y) > _HUGE >= _gap(xs[run], ys[run]):
            raise ValueError(
                f"copies at x={show(job.chain.label(x))}, y={show(job.chain.label(y))} meet only "
                "because integers overflow: keep the states bounded, for instance with %"
            )


def by_rounding(job: Job, length: int, batch: Batch) -> str:
    """Describe a pair whose copies merge in some coordinate by rounding, or return "".

    That is where a tiny gap closes and a wider one, on the same draws, does not. A true meeting,
    at a wall or in a maximal draw, closes both. The pairs are followed for up to twice the usual
    `length` of a run.
    """
    kernel = job.kernel
    n_draws = int(np.clip(CHECK_WORK / job.work(2), LANES, MANY_RUNS))
    draws = Batch(batch.key, np.arange(n_draws), batch.stop).on(Stream.LAG)
    for x, y, is_tiny in _tiny_merges(kernel, batch, start_pairs(job, batch), 2 * length):
        widened = np.where(is_tiny, x + _WIDENING * (y - x), y)
        near = np.equal(*draws.evolve(kernel, x[None], y[None], 0, 1)) & is_tiny
        try:
            wide = np.equal(*draws.evolve(kernel, x[None], widened[None], 0, 1))
        except ValueError:  # the step does not accept that state, so it shows nothing
            continue
        # A true meeting is a little less likely from further apart, so a few misses are no proof.
        if (8 * (near & ~wide).sum(axis=0) > near.sum(axis=0)).any():
            place = show(job.chain.label(x))
            return f"copies near {place} meet only because real numbers are rounded"
    return ""


def _tiny_merges(
    kernel: Kernel, batch: Batch, pairs: np.ndarray, steps: int
) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield the copies before each step that closes tiny gaps, and which coordinates those are."""

    def at(rows: np.ndarray, time: int) -> np.ndarray:
        """These runs at a time in the present stretch. Each call follows the same path."""
        ends = batch.only(rows).evolve(kernel, pairs[rows, 0], pairs[rows, 1], begin, time)
        return np.stack(ends, axis=1)

    def bisect(
        rows: np.ndarray, early: int, late: int, before: np.ndarray, after: np.ndarray
    ) -> Iterator[tuple[np.ndarray, ...]]:
        closes = (before[:, 0] != before[:, 1]) & (after[:, 0] == after[:, 1])
        if late - early == 1:
            x, y = before[:, 0], before[:, 1]
            scale = np.maximum(abs(x), abs(after[:, 0]))
            is_tiny = closes & (abs(x - y) <= _TINY * scale + np.finfo(float).smallest_normal)
            yield from ((x[i], y[i], is_tiny[i]) for i in np.flatnonzero(is_tiny.any(axis=1)))
        elif (kept := closes.any(axis=1)).any():
            middle = (early + late) // 2
            between = at(rows[kept], middle)
            yield from bisect(rows[kept], early, middle, before[kept], between)
            yield from bisect(rows[kept], middle, late, between, after[kept])

    stretch = steps // _STRETCHES + 1
    for begin in range(0, steps, stretch):
        rows = np.flatnonzero((pairs[:, 0] != pairs[:, 1]).any(axis=1))
        if not len(rows):
            return
        ends = at(rows, begin + stretch)
        yield from bisect(rows, begin, begin + stretch, pairs[rows], ends)
        pairs[rows] = ends


def _gap(x: np.ndarray, y: np.ndarray) -> float:
    return float(abs(x.astype(float) - y).max())
