"""`mixing_time`: the best lower and upper limits from exact, proven and simulated bounds."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import engine.exact
from engine import checks, lower, pilot, plots, report, simulation, theory
from engine.batch import key_from, seed_from
from engine.bounds import TVBound
from engine.chains.base import Chain, NoScopeError
from engine.errors import TooLargeError
from engine.jobs import Job, stationarity_from
from engine.planning import as_chain, plan
from engine.scheduling import Resources

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_EXACT = "exact computation"
_UPDATES = 5e8  # spent on each simulated limit: a few seconds
_FEWEST_RUNS, _MOST_RUNS, _MOST_COMPARED = 256, 200_000, 8000


@dataclass(frozen=True)
class Bands:
    """The simulated limits, which together hold at the stated confidence."""

    uppers: tuple[TVBound, ...]
    lower: lower.LowerBound | None
    obstacle: str = ""  # why an upper band could not be had


@dataclass(frozen=True, eq=False, repr=False)
class MixingTime:
    """A range that holds the first time at which the distance to stationarity is at most `eps`.

    Attributes
    ----------
    lower, upper : int or None
        The limits, both included; None for one that is not established.
    lower_method, upper_method : str
        How each limit was found, or why it was not.
    exact : bool
        Whether the time was computed, so that no chance is involved.
    eps, confidence_level : float
    scope : {"worst", "start"}
    chain, unit, subject, caveat : str
    seed : int
    """

    lower: int | None
    upper: int | None
    lower_method: str
    upper_method: str
    exact: bool
    eps: float
    confidence_level: float
    scope: str
    chain: str
    unit: str
    subject: str
    caveat: str
    seed: int
    _evidence: Evidence

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the upper and lower bands, the best theorem and the exact curve, where each exists.

        After an exact answer, the first call runs the simulations that were not needed for it.
        """
        return plots.plot_mixing_time(self, ax)

    def __repr__(self) -> str:
        def limit(words: str, steps: int | None, method: str) -> str:
            found = "not established" if steps is None else f"{words} {steps:,} {self.unit}"
            return f"{found}: {method}"

        sure = f"certified with {report.percent(self.confidence_level)} confidence"
        sure = ", ".join(filter(None, (sure, self.caveat, f"from seed {self.seed}")))
        return report.lines(
            f"Mixing time of {self.chain}",
            until=f"{self.subject} is at most {self.eps}",
            lower=limit("at least", self.lower, self.lower_method),
            upper=limit("at most", self.upper, self.upper_method),
            status="exact" if self.exact else sure,
        )


def mixing_time(
    chain: Chain,
    eps: float = 0.25,
    *,
    x0: Any = None,
    confidence_level: float = 0.99,
    exact: bool = True,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> MixingTime:
    """Find how many steps bring the distance to stationarity down to `eps`.

    The time is computed where the chain is small enough. Otherwise the upper limit is the least
    that a theorem or a simulated coupling gives, and the lower limit comes from `lower_bound`. The
    error probability is split evenly among the simulations, whose sizes are fixed beforehand.

    Parameters
    ----------
    chain : Chain
    eps : float
    x0 : state or engine.RANDOM, optional
        The start. By default, the worst one.
    confidence_level : float
        The chance, at least, that both limits hold.
    exact : bool
        False skips the exact computation.
    max_steps, rng, workers, executor, progress
        As for `meeting_times`.

    Examples
    --------
    >>> import engine
    >>> result = engine.mixing_time(engine.Hypercube(64))
    >>> result.lower, result.upper
    (162, 162)
    """
    chain, eps = as_chain(chain, x0), checks.fraction("eps", eps)
    level = checks.fraction("confidence_level", confidence_level)
    max_steps = checks.optional_whole("max_steps", max_steps)
    start, seed = None if x0 is None else chain._start("x0", x0), seed_from(rng)
    evidence = Evidence(chain, x0, level, max_steps, seed, Resources(workers, progress, executor))
    scope = "worst" if start is None else "start"
    about = (
        eps,
        level,
        scope,
        repr(chain),
        chain.unit,
        stationarity_from(start),
        chain._caveat,
        seed,
    )
    if exact:
        with contextlib.suppress(TooLargeError):
            steps = engine.exact.mixing_time(chain, eps, x0)
            return MixingTime(steps, steps, _EXACT, _EXACT, True, *about, evidence)

    bands = evidence.bands
    limits = [(theorem.steps_to(eps), theorem.name) for theorem in evidence.theorems]
    limits += [
        (b.steps_to(eps), f"{b.times.n_runs:,} runs of {b.times.claim.method}")
        for b in bands.uppers
    ]
    unknown = None, bands.obstacle or "too few runs met within max_steps"
    most, upper_method = min((pair for pair in limits if pair[0] is not None), default=unknown)
    least, lower_method = None, "the chain has no statistic to tell its laws apart"
    if bands.lower is not None:
        least, lower_method = bands.lower.steps_to(eps), bands.lower.method
        lower_method = f"{lower_method}, in {bands.lower.n_runs:,} runs"
    return MixingTime(least, most, lower_method, upper_method, False, *about, evidence)


@dataclass(frozen=True)
class Evidence:
    """What is known of one chain's distance, each part found when it is first asked for."""

    chain: Chain
    x0: Any
    level: float
    max_steps: int | None
    seed: int
    resources: Resources

    @functools.cached_property
    def theorems(self) -> list[theory.Theorem]:
        return theory.proven(self.chain)

    def exact(self, t: np.ndarray) -> np.ndarray | None:
        with contextlib.suppress(TooLargeError):
            return engine.exact.tv(self.chain, t, self.x0)
        return None

    @functools.cached_property
    def bands(self) -> Bands:
        # Trial runs alone decide which simulations are made, and how large they are.
        jobs, obstacle, test = [], "", None
        for x0 in [None] if self.x0 is None else [None, self.x0]:
            try:
                job = plan(self.chain, self.resources, x0)
                jobs.append((job, self._usual_steps(job)))
            except (pilot.NoMeetingError, NoScopeError) as error:
                obstacle = str(error)
        with contextlib.suppress(NoScopeError):
            test = lower.design(self.chain, self.x0, self.max_steps, self.resources)
        level = 1 - (1 - self.level) / max(len(jobs) + (test is not None), 1)
        uppers = []
        for part, (job, steps) in enumerate(jobs, start=1):
            times = simulation.run(
                job, self._runs(steps), self.max_steps, self._seed(part), self.resources
            )
            uppers.append(times.tv_bound(level, extrapolate=job.scope == "worst"))
        band = None
        if test is not None:
            n_runs = min(self._runs(test.t[-1]), _MOST_COMPARED)
            band = test.run(n_runs, level, self._seed(0), self.resources)
        return Bands(tuple(uppers), band, obstacle)

    def _usual_steps(self, job: Job) -> int:
        try:
            return int(pilot.trial(job, self.resources).values[-1])
        except pilot.NoMeetingError:
            if (self.max_steps or 0) <= self.chain._patience:
                raise
        return self.max_steps or 0

    def _runs(self, steps: int) -> int:
        cost = max(int(steps) * self.chain._step_cost, 1)
        return int(min(max(_UPDATES / cost, _FEWEST_RUNS), _MOST_RUNS))

    def _seed(self, part: int) -> int:
        return key_from(self.seed, part) % (1 << 53)
