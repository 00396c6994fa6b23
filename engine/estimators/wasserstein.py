"""`wasserstein_bound`: how far a chain is from stationarity, in the units of its states."""

import contextlib
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from engine._kernels.chains.custom.walks import Window
from engine._kernels.driver import UNMET
from engine.chains.base import Chain, as_chain
from engine.jobs.job import Job
from engine.jobs.planning import plan_lagged
from engine.jobs.walks import LaggedRuns, StateFunction, first_state, step_cap
from engine.meeting import confidence
from engine.meeting.result import MeetingTimes
from engine.runtime.batch import LANES, MOST_RUNS, Batch
from engine.runtime.context import Context
from engine.runtime.scheduling import Task
from engine.runtime.summaries import Tally
from engine.support import arguments, axes, wording
from engine.support.arguments import Coupling, Lag
from engine.support.curves import as_steps, plain
from engine.support.memory import require_memory
from engine.support.progress import shown_as
from engine.support.result import Result, Status, as_json

_ENOUGH = 30  # runs that have not met, to estimate the size of B_t in such a run
_SHORTEST_ROW = 64
_LONGEST_ROW = 1 << 18
_POWERS = {"euclidean": 2, "l1": 1, "hamming": 0}


@dataclass(frozen=True, eq=False, repr=False)
class WassersteinBound(Result):
    """An estimated bound on the 1-Wasserstein distance to stationarity, at every time.

    Attributes
    ----------
    times : MeetingTimes
        Those of the same runs, so ``times.tv_bound()`` gives their total variation bound.
    metric : str
        The distance between two states.
    confidence_level : float
        That of the margin in `upper`, at each time on its own.
    status : Status
        Always "estimate".
    """

    times: MeetingTimes
    metric: str
    confidence_level: float
    _moments: np.ndarray  # the mean of B_t and that of its square, up to the last meeting
    status: Status = Status.ESTIMATE

    @property
    def lag(self) -> int:
        """The lag that was used."""
        return self.times.claim.lag or 0

    def estimate(self, t: ArrayLike) -> Any:
        """Return the bound after `t` steps, with no margin. It is infinite if a run is unmet."""
        return self._at(self._moments[0], t)

    def upper(self, t: ArrayLike) -> Any:
        """Return `estimate` with a margin for sampling error, which is never 0."""
        return self._at(self._upper, t)

    def steps_to(self, eps: float) -> int | None:
        """Return the first t from which `upper` stays at most `eps`, or None if there is none.

        Unlike total variation, this distance can rise for a while.
        """
        eps = arguments.positive("eps", eps)
        if self.upper(arguments.LARGEST) > eps:
            return None
        return int(np.flatnonzero(self._upper > eps).max(initial=-1)) + 1

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes, the lag and both curves, as values that JSON can hold.

        `estimate` and `upper` have an entry for each t from 0, and keep their last value after it.
        """
        t = np.arange(len(self._upper))
        curves = {"lag": self.lag, "estimate": self.estimate(t), "upper": self.upper(t)}
        return super().to_dict() | as_json(curves)

    def plot(self, ax: axes.Axes | None = None) -> axes.Axes:
        """Draw `upper` and `estimate` against time on `ax`, or on new axes, and return the axes."""
        ax = axes.given_or_new(ax)
        claim = self.times.claim
        t = np.unique(as_steps(np.linspace(0, len(self._upper), 500)))
        label = f"with a {wording.percent(self.confidence_level)} margin"
        (line,) = ax.plot(t, self.upper(t), label=label)
        estimate = axes.positive(self.estimate(t))
        ax.plot(t, estimate, color=line.get_color(), alpha=0.5, linewidth=1, label="L-lag estimate")
        title = claim.chain, f"Bound on {claim.subject}", f"({self._assurance})"
        distance = f"Wasserstein distance ({self.metric})"
        scale = "log" if math.isfinite(self.upper(0)) else "linear"
        return axes.finish(ax, claim.unit, distance, *title, yscale=scale)

    def __repr__(self) -> str:
        claim = self.times.claim
        if math.isfinite(first := self.upper(0)):
            reached = [(first / 10**power, self.steps_to(first / 10**power)) for power in range(4)]
            parts = [
                f"{wording.round_up(distance)} after {steps:,}"
                for distance, steps in reached
                if steps is not None
            ]
            result = f"estimated at most {', '.join(parts)} {claim.unit}"
        else:
            cause = "raise max_steps" if self.times.n_unmet else "no run was seen apart"
            result = f"not established: {cause}"
        return wording.lines(
            f"Wasserstein bound for {claim.chain}",
            bounding=f"{claim.subject}, in the metric {self.metric}",
            result=result,
            status=self._assurance,
            **self.times._evidence(),
        )

    @property
    def _assurance(self) -> str:
        return wording.surety(self.status, self.confidence_level, self.times.claim.caveat)

    def _at(self, curve: np.ndarray, t: ArrayLike) -> Any:
        values = curve[np.minimum(as_steps(t), len(curve) - 1)]
        return plain(values + np.inf if self.times.n_unmet else values)

    @functools.cached_property
    def _upper(self) -> np.ndarray:
        """The mean of B_t plus the margin of the L-lag total variation estimate, rescaled.

        The scale is the typical B_t of a run that has not met. Where few such runs are left, it is
        taken from the last time at which there were enough.
        """
        mean, square = self._moments
        apart = self.times.n_apart(np.arange(len(mean)))
        known = np.flatnonzero((apart >= min(_ENOUGH, apart[0])) & (mean > 0))
        if not len(known):
            return np.full(len(mean), np.inf)
        unit = np.divide(square, mean, out=np.zeros(len(mean)), where=mean > 0)
        is_few = (apart < apart[known[-1]]) | (mean == 0)
        unit[is_few] = np.maximum(unit[is_few], unit[known[-1]])
        variance = np.maximum(square - mean**2, 0)
        alpha = 1 - self.confidence_level
        return mean + confidence.margin(variance, self.times.n_runs, alpha, unit)


@shown_as("Wasserstein bound")
def wasserstein_bound(
    chain: Chain,
    n_runs: int,
    *,
    x0: Any,
    lag: Lag = "auto",
    metric: Literal["euclidean", "l1", "hamming"] | Callable[..., Any] = "euclidean",
    confidence_level: float = 0.99,
    coupling: Coupling | None = None,
    check: bool = True,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> WassersteinBound:
    """Estimate a bound on the 1-Wasserstein distance between the chain from `x0` and stationarity.

    One copy is `lag` steps ahead of the other. With d_s their distance after s coupled steps, the
    distance after t steps is at most the mean of B_t = d_t + d_{t + lag} + d_{t + 2 lag} + ...
    That mean is of an unbounded term, so no number of runs certifies it: a distant state that is
    too rare for any run to reach can put the truth above `upper`.

    Parameters
    ----------
    lag : int or "auto"
        The steps by which one copy leads. "auto" leaves it to a pilot.
    metric : {"euclidean", "l1", "hamming"} or function
        A function is ``metric(x, y, params)`` or ``metric(x, y)``, and must obey the triangle
        inequality. Use one to leave out a part of the state, such as a cached log density.
    confidence_level : float
        That of the margin for sampling error, at each time on its own.

    Returns
    -------
    WassersteinBound

    References
    ----------
    Biswas, Jacob and Vanetti (2019), Estimating convergence of Markov chains with L-lag couplings.

    Examples
    --------
    >>> import engine
    >>> bound = wasserstein_bound(engine.Hypercube(8), 1000, x0=0, metric="hamming", rng=0)
    >>> round(bound.estimate(0)), bound.steps_to(1.0) < 15
    (4, True)
    """
    n_runs = arguments.whole("n_runs", n_runs, low=1, high=MOST_RUNS)
    level = arguments.fraction("confidence_level", confidence_level)
    if not callable(metric):
        arguments.choice("metric", metric, _POWERS)
    context = Context.of(rng, workers, executor, max_steps)
    chain = as_chain(chain, x0, check=check)
    job = plan_lagged(chain, context, x0, lag, coupling, n_runs)
    cap = step_cap(job, context)
    power = None if callable(metric) else _POWERS[metric]
    walk = LaggedRuns(job, Window(job.lag, 0, job.lag, 1, cap), _observer(job, metric), power)
    # Each run records its distances in a row of this width, which an automatic lag makes enough
    # for nearly all. A block with a longer run is simulated again.
    width = min(max(job.lag, _SHORTEST_ROW), _LONGEST_ROW, cap)
    sums = functools.partial(_sums, walk, width)
    task = Task(sums, context.key(), max(walk.min_batch, LANES), chain.state_size + width)
    tally = Tally()
    total = np.zeros((2, 1))
    with contextlib.closing(context.resources.chunks(task, n_runs)) as chunks:
        for met, blocks in chunks:
            tally += met
            for block in blocks:  # one by one, so that no total depends on the chunks
                if (longer := block.shape[1] - total.shape[1]) > 0:
                    total = np.pad(total, [(0, 0), (0, longer)])
                total[:, : block.shape[1]] += block
    times = MeetingTimes(tally.values, tally.counts, tally.n_unmet, cap, context.seed, job.claim())
    name = getattr(metric, "__name__", "given") if callable(metric) else metric
    return WassersteinBound(times, name, level, total / n_runs)


@functools.cache
def _norm(power: int) -> Callable[..., float]:
    """The metric that is this norm of the copies' difference; 0 gives the Hamming distance."""

    def metric(x: np.ndarray, y: np.ndarray, params: Any) -> float:
        total = 0.0
        for i in range(len(x)):
            total += abs(float(x[i]) - y[i]) ** power if power else x[i] != y[i]
        return math.sqrt(total) if power == 2 else total

    return metric


def _observer(job: Job, metric: Any) -> StateFunction:
    if callable(metric):
        return StateFunction.of(job, "metric", metric)
    if metric != "hamming" and (state := first_state(job)).dtype == np.object_:
        raise ValueError(
            f"states such as {state[0]!r} have no {metric} distance: pass metric='hamming', or a "
            "function"
        )
    return StateFunction.own("metric", _norm(_POWERS[metric]), sees_labels=metric != "hamming")


def _sums(walk: LaggedRuns, width: int, batch: Batch) -> tuple[Tally, list[np.ndarray]]:
    """The meeting times, and the sums of B_t and its square over each block of `LANES` runs."""
    met, rows = walk(batch, width)
    blocks = []
    for first in range(0, len(batch), LANES):
        runs = np.arange(first, min(first + LANES, len(batch)))
        longest = 0 if (met[runs] == UNMET).any() else int(met[runs].max())
        distances = rows[first : first + LANES, :longest]
        if longest > width:
            require_memory("the distances along the runs", 24 * LANES * longest)
            _, distances = walk(batch.only(runs), longest)
        blocks.append(_block(distances, walk.window.lag))
    return Tally.of(met), blocks


def _block(distances: np.ndarray, lag: int) -> np.ndarray:
    """The sums of some runs, with a last column of zeros for all later times."""
    if not 0 <= distances.min(initial=0) <= distances.max(initial=0) < np.inf:
        raise ValueError("metric returned NaN, an infinity or a negative number: return a distance")
    n_runs, length = distances.shape
    stride = min(lag, length + 1)
    terms = np.zeros((n_runs, length // stride + 1, stride))
    flat = terms.reshape(n_runs, -1)[:, : length + 1]
    flat[:, :length] = distances
    if length >= stride:  # B_t = d_t + B_{t + lag}
        np.cumsum(terms[:, ::-1], axis=1, out=terms[:, ::-1])
    return np.array([flat.sum(axis=0), np.einsum("ij,ij->j", flat, flat)])
