"""Refuses a user's chain whose copies meet only because a computer's numbers have 64 bits.

Integers that overflow lose their high bits, and real numbers that draw ever closer lose their low
ones. The second is harmless if the steps add noise with a density: copies a rounding error apart
then have laws about as close. With discrete noise, as in x / 2 + coin, their laws stay disjoint.
"""

from collections.abc import Callable, Sequence

import numpy as np

from engine._kernels.driver import UNMET
from engine.chains.base import Chain
from engine.chains.custom.step_work import CHECK_WORK, FEW_RUNS, MANY_RUNS
from engine.runtime.batch import Batch, Stream
from engine.runtime.kernel import Kernel
from engine.runtime.scheduling import on_pilot
from engine.support.wording import show

_HUGE = 2.0**53  # an integer that a step's multiplication may take beyond 64 bits
ROUNDING = 2.0**-44  # a relative gap that arithmetic alone may make: a few hundred last places
_WIDENING = 2.0**16  # of such a gap, after which rounding no longer closes it
_FEWEST_MERGES = 32  # to tell discrete noise from noise with a density


def examine(
    chain: Chain, kernel: Kernel, pairs: Callable[[Batch], Sequence[np.ndarray]], steps: int
) -> float:
    """Run a few `pairs` for up to `steps`, and test the step in which each meets.

    Returns the mean number of steps that they took.
    """

    def run_pairs(batch: Batch) -> float:
        xs, ys = map(batch.spread, pairs(batch)[:2])
        times = batch.meet(kernel, xs, ys, steps)
        for run in np.flatnonzero(times > 1):
            one = batch.only(batch.runs == run)
            (x,), (y,) = one.evolve(kernel, xs[run][None], ys[run][None], 0, int(times[run]) - 1)
            if x.dtype.kind == "i":
                is_false = _gap(x, y) > _HUGE >= _gap(xs[run], ys[run])
                cause = "integers overflow: keep the states bounded, for instance with %"
            else:
                is_false = _merges_by_rounding(chain, kernel, x, y, batch)
                cause = (
                    "real numbers are rounded, and with discrete noise their true laws may never "
                    "overlap: hold the state in integers"
                )
            if is_false:
                pair = f"x={show(chain.label(x))}, y={show(chain.label(y))}"
                raise ValueError(f"copies at {pair} meet only because {cause}")
        return float(np.where(times == UNMET, steps, times).mean())

    return on_pilot(run_pairs, FEW_RUNS)


def _gap(x: np.ndarray, y: np.ndarray) -> float:
    return float(abs(x.astype(float) - y).max())


def _merges_by_rounding(
    chain: Chain, kernel: Kernel, x: np.ndarray, y: np.ndarray, batch: Batch
) -> bool:
    """Whether an entry of the pair merges by rounding alone, and then takes only a few values."""
    if (abs(x - y) > ROUNDING * abs(x) + np.finfo(float).smallest_normal).any():
        return False
    steps = 3 * chain.state_size - 2  # noise may reach an entry only through the others
    n_draws = min(int(CHECK_WORK / (steps * chain.update_work)), MANY_RUNS)
    if n_draws < _FEWEST_MERGES:
        return False
    draws = Batch(batch.key, np.arange(n_draws), batch.stop).on(Stream.LAG)
    ends, near = draws.evolve(kernel, x[None], y[None], 0, steps)
    # A true meeting, as at a wall, also happens from a little further apart.
    try:
        same, wider = draws.evolve(kernel, x[None], (x + _WIDENING * (y - x))[None], 0, steps)
    except ValueError:  # the step does not accept that state, so it shows nothing
        return False
    rounded = (ends == near) & (same != wider) & (x != y)
    for site in np.flatnonzero(rounded.sum(axis=0) >= _FEWEST_MERGES):
        values = ends[rounded[:, site], site]
        if 2 * len(np.unique(values)) < len(values):
            return True
    return False
