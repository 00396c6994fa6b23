"""`contraction`: how the mean distance between two coupled copies falls."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.chains.base import Chain, as_chain
from engine.jobs import pilot
from engine.jobs.job import Job, coupling_in_words
from engine.jobs.planning import plan
from engine.runtime.batch import LANES, MOST_RUNS, Batch
from engine.runtime.context import Context
from engine.runtime.scheduling import Task
from engine.runtime.summaries import Sums
from engine.support import arguments, axes, wording
from engine.support.arguments import Coupling
from engine.support.progress import shown_as
from engine.support.result import Result

_POINTS = 101
_FITTED_PRECISION = 0.1  # points with a larger relative standard error are left out of the fit


@dataclass(frozen=True, eq=False, repr=False)
class Contraction(Result):
    """The mean distance between two coupled copies over time: an estimate, not a bound.

    Attributes
    ----------
    t, mean, standard_error : arrays
        The times that were observed, the mean distance at each, and its standard error.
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

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes and the `rate`, as values that JSON can hold."""
        return super().to_dict() | {"rate": self.rate}

    def plot(self, ax: axes.Axes | None = None) -> axes.Axes:
        """Draw the mean distance against time on `ax`, or on new axes, and return the axes."""
        ax = axes.given_or_new(ax)
        mean = axes.positive(self.mean)
        margin = 2 * self.standard_error
        rate = "" if self.rate is None else f", fitted rate {self.rate:.3g}"
        ax.plot(self.t, mean, label=f"{self.coupling} coupling{rate}")
        ax.fill_between(self.t, axes.positive(mean - margin), mean + margin, alpha=0.3)
        ylabel = "mean distance between the copies"
        return axes.finish(ax, self.unit, ylabel, self.chain, yscale="log")

    def __repr__(self) -> str:
        ends = f"from {self.mean[0]:.4g} to {self.mean[-1]:.4g} in {self.t[-1]:,} {self.unit}"
        rate = "not established" if self.rate is None else f"{self.rate:.4g} a step"
        return wording.lines(
            f"Mean distance between two copies of {self.chain}",
            result=ends,
            rate=f"{rate} (fitted for these starts; it bounds nothing)",
            method=coupling_in_words(self.coupling),
            runs=f"{self.n_runs:,} from seed {self.seed}",
        )


@shown_as("contraction")
def contraction(
    chain: Chain,
    n_runs: int,
    *,
    x0: Any,
    y0: Any,
    coupling: Coupling | None = None,
    check: bool = True,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> Contraction:
    """Estimate the mean distance between coupled copies started at `x0` and `y0`, over time.

    The distance is the number of sites that differ, or Euclidean for real states.

    Parameters
    ----------
    max_steps : int, optional
        How long to follow the copies; by default, until the slowest run of a short pilot met.

    Returns
    -------
    Contraction
        The mean distance at each time, and the rate at which it falls.

    Examples
    --------
    >>> import engine
    >>> result = engine.contraction(engine.Hypercube(20), 20_000, x0=[0] * 20, y0=[1] * 20, rng=0)
    >>> round(result.rate, 2)  # 1/n
    0.05
    """
    n_runs = arguments.whole("n_runs", n_runs, low=2, high=MOST_RUNS)
    if x0 is None or y0 is None:
        raise ValueError("x0 or y0 is None: pass two states, or engine.RANDOM")
    context = Context.of(rng, workers, executor, max_steps)
    chain = as_chain(chain, x0, y0, check=check)
    job = plan(chain, context, x0, y0, coupling=coupling, n_runs=n_runs, bounds_tv=False)
    end = context.max_steps or pilot.trial(job, context).values[-1]
    t = np.unique(np.linspace(0, end, _POINTS).round().astype(np.int64))
    task = Task(functools.partial(_moments, job, t), context.key(), LANES, job.chain.state_size)
    mean, square = context.resources.total(task, n_runs).total.reshape(-1, 2).T / n_runs
    error = np.sqrt(np.maximum(square - mean**2, 0) / (n_runs - 1))
    return Contraction(t, mean, error, repr(chain), chain.unit, job.coupling, n_runs, context.seed)


def _moments(job: Job, t: np.ndarray, batch: Batch) -> Sums:
    """The sums of the distances and of their squares, time by time."""
    distances = (job.chain.distance(x, y).astype(float) for x, y in job.follow(batch, t))
    return Sums.of(moment for each in distances for moment in (each, each * each))
