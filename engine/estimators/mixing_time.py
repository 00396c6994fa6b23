"""`mixing_time`: the best lower and upper limits from exact, proven and simulated bounds."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import engine.exact
from engine.chains.base import Chain, as_chain
from engine.estimators import lower_bound
from engine.jobs import pilot
from engine.jobs.claim import scope_of, stationarity_from
from engine.jobs.job import Job
from engine.jobs.planning import plan
from engine.meeting import simulation
from engine.meeting.tv_bound import TVBound, shortfall
from engine.runtime.scheduling import Resources
from engine.runtime.seeds import SHORT_SEEDS, key_from, seed_from
from engine.support import arguments, axes, wording
from engine.support.errors import NoMeetingError, NoScopeError, TooLargeError
from engine.support.progress import shown_as
from engine.support.status import Status
from engine.theory import builders

_WORK = 5e9  # spent on each simulated limit: a few seconds
_SLOWER = 16
_FEWEST_RUNS = 256
_MOST_RUNS = 200_000
_MOST_COMPARED = 8000


class Limit(NamedTuple):
    """One end of a range, how surely it holds, and how it was found or why it was not."""

    steps: int | None
    status: Status
    method: str
    caveat: str = ""


@dataclass(frozen=True)
class Bands:
    """The simulated limits, which together hold at the stated confidence."""

    uppers: tuple[TVBound, ...]
    lower: lower_bound.LowerBound | None
    obstacle: str = ""  # why an upper band could not be had


@dataclass(frozen=True, eq=False, repr=False)
class MixingTime:
    """A range that holds the first time at which the distance to stationarity is at most `eps`.

    Attributes
    ----------
    lower, upper : int or None
        The limits, both included; None for one that is not established.
    lower_status, upper_status : Status
        "exact", "proven", "certified" or "not established".
    lower_method, upper_method : str
        How each limit was found, or why it was not.
    exact : bool
        Whether the time was computed, so that no chance is involved.
    eps, confidence_level : float
    scope : {"worst", "start"}
    chain, unit, subject : str
    caveat : str
        What the limits assume.
    seed : int
    """

    lower: int | None
    upper: int | None
    lower_status: Status
    upper_status: Status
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
    _limits: tuple[Limit, Limit]
    _evidence: Evidence

    @shown_as("plotting")
    def plot(self, ax: axes.Axes | None = None) -> axes.Axes:
        """Draw the upper and lower bands, the best theorem and the exact curve, where each exists.

        After an exact answer, the first call runs the simulations that were not needed for it.
        """
        ax = axes.given_or_new(ax)
        known = self._evidence
        ends = [bound.steps_to(self.eps) for bound in known.bands.uppers]
        end = max(filter(None, [*ends, self.upper, 2 * (self.lower or 1)]))
        t = np.unique(np.linspace(0, 1.4 * end + 1, 200).astype(np.int64))
        for label, (status, values) in known.upper_curves(t, self.eps).items():
            axes.above(
                ax, t, values, linestyle="--" if status is Status.PROVEN else "-", label=label
            )
        if (band := known.bands.lower) is not None:
            ax.step(band.t, band.values, where="pre", label="lower band")
        if self.exact and (curve := known.exact(t)) is not None:
            ax.plot(t, curve, color="black", linewidth=1, label="exact")
        ax.axhline(self.eps, color="gray", linestyle=":", label=f"eps = {self.eps}")
        if self.lower is not None and self.upper is not None:
            ax.axvspan(self.lower, self.upper, color="gray", alpha=0.25, label="mixing time")
        ax.set_xlim(0, t[-1])
        title = self.chain, self.subject.capitalize()
        yscale = "log" if self.eps < 0.01 else "linear"
        return axes.finish(ax, self.unit, axes.DISTANCE, *title, yscale=yscale)

    def __repr__(self) -> str:
        def line(words: str, limit: Limit) -> str:
            sure = wording.surety(limit.status, self.confidence_level, limit.caveat)
            if limit.steps is None:
                return f"{sure}: {limit.method}"
            return f"{words} {limit.steps:,} {self.unit} ({sure}): {limit.method}"

        rows = {
            "until": f"{self.subject} is at most {self.eps}",
            "lower": line("at least", self._limits[0]),
            "upper": line("at most", self._limits[1]),
        }
        if not self.exact:
            rows["seed"] = str(self.seed)
        return wording.lines(f"Mixing time of {self.chain}", **rows)


@shown_as("mixing time")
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
    chain = as_chain(chain, x0)
    eps = arguments.fraction("eps", eps)
    level = arguments.fraction("confidence_level", confidence_level)
    max_steps = arguments.max_steps(max_steps)
    start = None if x0 is None else chain.read_start("x0", x0)
    seed = seed_from(rng)
    evidence = Evidence(chain, x0, level, max_steps, seed, Resources(workers, executor))
    computed = evidence.exact_limit(eps) if exact else None
    least = computed or evidence.lower_limit(eps)
    most = computed or evidence.upper_limit(eps)
    return MixingTime(
        lower=least.steps,
        upper=most.steps,
        lower_status=least.status,
        upper_status=most.status,
        lower_method=least.method,
        upper_method=most.method,
        exact=computed is not None,
        eps=eps,
        confidence_level=level,
        scope=scope_of(x0),
        chain=repr(chain),
        unit=chain.unit,
        subject=stationarity_from(start),
        caveat=most.caveat or least.caveat,  # an upper limit assumes all that a lower one does
        seed=seed,
        _limits=(least, most),
        _evidence=evidence,
    )


def curves_of(result: MixingTime, t: np.ndarray) -> dict[str, np.ndarray]:
    """The curves behind a result: "exact", or "upper" and "lower". They need no more runs."""
    known = result._evidence
    if result.exact:
        curves = {"exact": known.exact(t)}
    else:
        uppers = [values for _, values in known.upper_curves(t, result.eps).values()]
        lower = known.bands.lower
        curves = {"upper": np.min(uppers, axis=0) if uppers else None}
        curves["lower"] = None if lower is None else lower.lower(t)
    return {name: values for name, values in curves.items() if values is not None}


@dataclass(frozen=True)
class Evidence:
    """What is known of one chain's distance, each part found when it is first asked for."""

    chain: Chain
    x0: Any
    level: float
    max_steps: int | None
    seed: int
    resources: Resources

    def exact_limit(self, eps: float) -> Limit | None:
        with contextlib.suppress(TooLargeError):
            steps = engine.exact.mixing_time(self.chain, eps, self.x0)
            return Limit(steps, Status.EXACT, "exact computation")
        return None

    def lower_limit(self, eps: float) -> Limit:
        band = self.bands.lower
        if band is None:
            reason = "the chain has no start or statistic to tell its laws apart"
            return Limit(None, Status.NOT_ESTABLISHED, reason)
        method = f"{band.method}, in {band.n_runs:,} runs"
        if (steps := band.steps_to(eps)) is None:
            return Limit(None, Status.NOT_ESTABLISHED, f"no gap above {eps} is shown by {method}")
        return Limit(steps, band.status, method, band.caveat)

    def upper_limit(self, eps: float) -> Limit:
        limits = []
        if proven := builders.best(self.chain, eps):
            limits.append(Limit(proven[1], Status.PROVEN, proven[0].name))
        for bound in self.bands.uppers:
            claim = bound.times.claim
            method = f"{bound.times.n_runs:,} runs of {claim.method}"
            limits.append(Limit(bound.steps_to(eps), bound.status, method, claim.caveat))
        reasons = [shortfall(bound) for bound in self.bands.uppers]
        unknown = Limit(None, Status.NOT_ESTABLISHED, "".join(reasons[-1:]) or self.bands.obstacle)
        found = [limit for limit in limits if limit.steps is not None]
        return min(found, key=lambda limit: limit.steps or 0, default=unknown)

    def upper_curves(self, t: np.ndarray, eps: float) -> dict[str, tuple[Status, np.ndarray]]:
        """Each simulated upper band, and the theorem that is best at `eps`, by name."""
        curves = {
            f"upper band ({b.scope} scope)": (b.status, b.upper(t)) for b in self.bands.uppers
        }
        if proven := builders.best(self.chain, eps):
            curves[proven[0].name] = Status.PROVEN, proven[0].upper(t)
        return curves

    def exact(self, t: np.ndarray) -> np.ndarray | None:
        with contextlib.suppress(TooLargeError):
            return engine.exact.tv(self.chain, t, self.x0)
        return None

    @functools.cached_property
    def bands(self) -> Bands:
        # Trial runs alone decide which simulations are made, and how large they are.
        jobs = []
        obstacle = ""
        test = None
        for x0 in [None] if self.x0 is None else [None, self.x0]:
            try:
                job = plan(self.chain, self.resources, x0, max_steps=self._worth_waiting)
                jobs.append((job, self._work(job)))
            except (NoMeetingError, NoScopeError) as error:
                obstacle = str(error)
        with contextlib.suppress(NoScopeError):
            test = lower_bound.design(self.chain, self.x0, self.max_steps, self.resources)
        level = 1 - (1 - self.level) / max(len(jobs) + (test is not None), 1)
        uppers = []
        for part, (job, work) in enumerate(jobs, start=1):
            cap = self.max_steps or pilot.step_cap(job, self.resources, self._worth_waiting)
            times = simulation.run(job, _runs(work), cap, self._seed(part), self.resources)
            uppers.append(times.tv_bound(level, extrapolate=job.scope == "worst"))
        band = None
        if test is not None:
            n_runs = min(_runs(test.work()), _MOST_COMPARED)
            band = test.run(n_runs, level, self._seed(0), self.resources)
        return Bands(tuple(uppers), band, obstacle)

    @functools.cached_property
    def _worth_waiting(self) -> int | None:
        """The steps that a pilot run may take: a coupling far slower than a theorem is no use."""
        proven = builders.best(self.chain, 0.25)
        most = _SLOWER * proven[1] if proven and proven[1] else arguments.LARGEST
        return most if most < (self.max_steps or self.chain.pilot_max_steps) else self.max_steps

    def _work(self, job: Job) -> float:
        """The work of one run."""
        try:
            return pilot.work(job, self.resources, self._worth_waiting)
        except NoMeetingError:
            # Most runs may still meet within a cap that the user chose.
            if not self.max_steps or pilot.patience(job, self._worth_waiting) != self.max_steps:
                raise
            return self.chain.work(self.max_steps)

    def _seed(self, part: int) -> int:
        return key_from(self.seed, part) % SHORT_SEEDS


def _runs(work: float) -> int:
    """How many runs to make, if each takes so much work."""
    return int(min(max(_WORK / max(work, 1), _FEWEST_RUNS), _MOST_RUNS))
