"""`contraction`: how the mean distance between two coupled copies falls."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from engine.chains.base import Chain
from engine.jobs import pilot
from engine.jobs.job import Job
from engine.jobs.planning import plan
from engine.runtime.batch import LANES, MOST_RUNS, Batch
from engine.runtime.scheduling import Resources, Task
from engine.runtime.seeds import key_from, seed_from
from engine.support import arguments, axes, wording
from engine.support.progress import shown_as

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 101
_FITTED_PRECISION = 0.1  # points with a larger relative standard error are left out of the fit


@dataclass(frozen=True, eq=False, repr=False)
class Contraction:
    """The mean distance between two coupled copies over time: an estimate, not a bound.

    Attributes
    ----------
    t, mean, standard_error : arrays
    chain, unit, coupling : str
    n_runs, seed : int
    """

    t: np.ndarray
    mean: np.ndarray
    standard_error: np.ndarray
    chain: str
    unit: str
    coupling: str
    n_runs: int
    seed: int

    @property
    def rate(self) -> float | None:
        """The a of a least-squares fit of log(mean) to ``C * (1 - a) ** t``.

        It is None if fewer than two means are known well enough to fit.
        """
        known = self.standard_error < _FITTED_PRECISION * self.mean
        if known.sum() < 2:
            return None
        return float(-np.expm1(np.polyfit(self.t[known], np.log(self.mean[known]), 1)[0]))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the mean distance against time on `ax`, or on new axes, and return the axes."""
        return axes.plot_contraction(self, ax)

    def __repr__(self) -> str:
        ends = f"from {self.mean[0]:.4g} to {self.mean[-1]:.4g} in {self.t[-1]:,} {self.unit}"
        rate = "not established" if self.rate is None else f"{self.rate:.4g} a step"
        return wording.lines(
            f"Mean distance between two copies of {self.chain}",
            result=ends,
            rate=f"{rate} (fitted for these starts; it bounds nothing)",
            method=f"the {self.coupling} coupling",
            runs=f"{self.n_runs:,} from seed {self.seed}",
        )


@shown_as("contraction")
def contraction(
    chain: Chain,
    n_runs: int,
    *,
    x0: Any,
    y0: Any,
    coupling: str | None = None,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> Contraction:
    """Estimate the mean distance between coupled copies started at `x0` and `y0`, over time.

    The distance is the number of sites that differ, or Euclidean for real states. It is followed
    for `max_steps`; by default, as long as the slowest run of a short pilot took to meet. The other
    arguments are those of `meeting_times`.

    Examples
    --------
    >>> import engine
    >>> result = engine.contraction(engine.Hypercube(20), 20_000, x0=[0] * 20, y0=[1] * 20, rng=0)
    >>> round(result.rate, 2)  # 1/n
    0.05
    """
    n_runs = arguments.whole("n_runs", n_runs, low=2, high=MOST_RUNS)
    max_steps = arguments.max_steps(max_steps)
    if x0 is None or y0 is None:
        raise ValueError("x0 or y0 is None: pass two states, or engine.RANDOM")
    seed, resources = seed_from(rng), Resources(workers, progress, executor)
    job = plan(chain, resources, x0, y0, coupling=coupling)
    end = pilot.trial(job, resources).values[-1] if max_steps is None else max_steps
    t = np.unique(np.linspace(0, end, _POINTS).round().astype(np.int64))
    task = Task(_Moments(job, t), key_from(seed), LANES, job.chain.state_size)
    mean, square = sum(resources.chunks(task, n_runs), np.zeros((len(t), 2))).T / n_runs
    error = np.sqrt(np.maximum(square - mean**2, 0) / (n_runs - 1))
    return Contraction(t, mean, error, repr(chain), chain.unit, job.coupling, n_runs, seed)


@dataclass(frozen=True)
class _Moments:
    job: Job
    t: np.ndarray

    def __call__(self, batch: Batch) -> np.ndarray:
        chain, (x, y, _), sums = self.job.chain, self.job.pairs(batch), []
        for begin, end in itertools.pairwise([0, *self.t.tolist()]):
            x, y = batch.evolve(chain.pair_kernel(self.job.coupling), x, y, begin, end)
            distances = chain.distance(x, y).astype(float)
            sums.append((distances.sum(), (distances**2).sum()))
        return np.array(sums)
