"""The simulations behind `mixing_time` and `relaxation_time`, which share one error probability."""

import contextlib
import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import engine.exact
from engine.chains.base import Chain
from engine.chains.protocols import Unverified
from engine.chains.starts import RANDOM, Start
from engine.estimators.lower_bound import LowerBound, band_of
from engine.gaps import correlation
from engine.gaps.design import SMALL_EPS, WORK, Design, Search
from engine.gaps.experiment import Findings
from engine.gaps.large import ORDINARY_EPS, is_large
from engine.jobs import pilot
from engine.jobs.job import Job
from engine.jobs.planning import plan
from engine.meeting import simulation
from engine.meeting.tv_bound import TVBound, shortfall
from engine.runtime.budget import Budget
from engine.runtime.context import Context
from engine.runtime.scheduling import Resources
from engine.runtime.seeds import PILOT_KEY, SHORT_SEEDS, key_from
from engine.support import wording
from engine.support.errors import NoMeetingError, NoRoomError, NoScopeError, TooLargeError
from engine.support.status import Status
from engine.theory import builders
from engine.theory.theorem import Theorem

_SLOWER = 16  # a coupling this many times slower than a theorem is not waited for
_FEWEST_RUNS = 256
_LARGE_SHARE = 0.25  # of the usual runs, for a large state, whose meeting times differ little
_MOST_RUNS = 200_000
_OPPOSITE_PAIRS = 64
_LAGGED_RUNS = 2048
_LOWER, _RATE, _UPPER = range(3)  # parts of the seed


class Limit(NamedTuple):
    """One figure of a range, how surely it holds, and how it was found or why it was not."""

    value: Any
    status: Status
    method: str
    caveat: str = ""
    error: float | None = None  # the standard error of a simulated value, if it is known

    @property
    def standard_error(self) -> float | None:
        return 0.0 if self.status in (Status.EXACT, Status.PROVEN) else self.error

    @classmethod
    def missing(cls, reason: str) -> "Limit":
        return cls(None, Status.NOT_ESTABLISHED, reason)

    def line(self, words: str, unit: str, level: float, style: str = ",") -> str:
        is_estimate = self.status is Status.ESTIMATE  # it has no confidence to state
        sure = self.status if is_estimate else wording.surety(self.status, level, self.caveat)
        if self.value is None:
            return f"{sure}: {self.method}"
        return f"{words} {self.value:{style}} {unit} ({sure}): {self.method}"


class Simulations(NamedTuple):
    """The simulated limits, which together hold at the stated confidence."""

    uppers: list[TVBound]
    obstacle: str  # why there is no upper band, or why it stops where it does
    lack: str = ""  # why there is no design, and so none of the following
    design: Design | None = None
    found: Findings | None = None
    lower: LowerBound | None = None
    fastest_rate: correlation.Rate | None = None  # that -ln(second eigenvalue) may be


@dataclass(frozen=True)
class Evidence:
    """What runs show of a chain's distance near `eps`. They are made when first asked for."""

    chain: Chain
    x0: Any
    eps: float
    level: float
    effort: float
    max_steps: int | None
    seed: int
    resources: Resources
    trusts_reversibility: bool = False  # of a user's chain, which cannot be checked

    @functools.cached_property
    def start(self) -> Start | None:
        return None if self.x0 is None else self.chain.read_start("x0", self.x0)

    @functools.cached_property
    def proven(self) -> tuple[Theorem, int] | None:
        """The theorem that reaches `eps` first, and its steps."""
        return builders.best(self.chain, self.eps)

    @functools.cached_property
    def is_reversible(self) -> bool:
        if isinstance(self.chain, Unverified):
            return self.trusts_reversibility
        with contextlib.suppress(TooLargeError):
            return self.chain.reversible or engine.exact.is_reversible(self.chain)
        return False

    @functools.cached_property
    def runs(self) -> Simulations:
        # Trial runs alone decide which simulations are made, and how large they are.
        jobs, obstacle = self._upper_jobs()
        design, lack = self._design()
        seeks_rate = design is not None and self._seeks_rate(design)
        alpha = (1 - self.level) / max(len(jobs) + (design is not None) + seeks_rate, 1)

        uppers = []
        for part, (job, work) in enumerate(jobs, start=_UPPER):
            n_runs = self._upper_runs(work)
            cap = self.max_steps or pilot.cap_from(
                pilot.trial(job, self._within(self._worth_waiting(job)))
            )
            times = simulation.run(job, n_runs, cap, self._seed(part), self.resources)
            uppers.append(TVBound(times, 1 - alpha, job.scope == "worst", focus=self.eps))
            obstacle = shortfall(uppers[-1])
        if design is None:
            return Simulations(uppers, obstacle, lack)
        seed = self._seed(_LOWER)
        found = design.experiment.run(design.n_runs, key_from(seed), self.resources)
        rate = None
        if seeks_rate:
            rate = correlation.fastest_rate(
                found, alpha, key_from(self._seed(_RATE)), self.resources
            )
        lower = band_of(found, self.start, 1 - alpha, seed)
        return Simulations(uppers, obstacle, lack, design, found, lower, rate)

    @functools.cached_property
    def doubt(self) -> str:
        """Why no estimate can be made from the runs, or "" if one can."""
        design, found = self.runs.design, self.runs.found
        if design is None or found is None:
            return self.runs.lack
        if design.stay_apart or not found.time_to(self.eps) < 2.0**62:
            watched = f"{found.experiment.t[-1]:,} {self.chain.unit}"
            return f"the starts that were tried stay apart for {watched}"
        has_coalesced = any(bound.times.values.size for bound in self.runs.uppers)
        if design.experiment.comparison.is_exact or has_coalesced:
            return ""
        # The partners are only older runs, which may share a class or a mode with ours.
        try:
            self.chain.require_convergence()
        except ValueError as error:
            return "" if self.proven else str(error)
        return self._hidden_mode() if isinstance(self.chain, Unverified) else ""

    def opposites_meet(self) -> int | None:
        """The median time that two opposite starts take to meet, if most of them do."""
        design, found = self.runs.design, self.runs.found
        if design is None or found is None or self.doubt or isinstance(self.chain, Unverified):
            return None
        job = Job(self.chain, "pair", design.opposites, self.chain.couplings[0])
        cap = min(self._limit, 64 * int(found.experiment.t[-1]))
        tally = self.resources.total(job.task(PILOT_KEY, cap), _OPPOSITE_PAIRS, "opposite starts")
        times = np.repeat(tally.values, tally.counts)
        return int(times[_OPPOSITE_PAIRS // 2]) if len(times) > _OPPOSITE_PAIRS // 2 else None

    def _hidden_mode(self) -> str:
        """A user's chain has no opposite start, but a few of many lagged runs may find a mode."""
        x0 = RANDOM if self.x0 is None else self.x0
        try:
            job = plan(self.chain, self._within(self.max_steps), x0, lag="auto")
        except NoMeetingError as error:
            return str(error)
        tally = self.resources.total(job.task(PILOT_KEY, 2 * job.lag), _LAGGED_RUNS, "lagged runs")
        if tally.n_unmet:
            return (
                f"{tally.n_unmet:,} of {_LAGGED_RUNS:,} lagged runs stay apart, as in another mode"
            )
        return ""

    def _design(self) -> tuple[Design | None, str]:
        """The experiment for the lower limit and the estimate, or why there can be none."""
        search = Search(self.chain, self.start, self._limit, self.effort, self.resources)
        try:
            return search.design(self.eps), ""
        except NoScopeError:
            return None, "the chain has no start of its own: pass x0"
        except NoRoomError as error:
            return None, str(error)

    def _upper_runs(self, work: float) -> int:
        """How many runs of so much work each an upper limit gets."""
        affordable = WORK / max(work, 1)
        fewest: float = _FEWEST_RUNS
        if is_large(self.chain):
            fewest *= _LARGE_SHARE
            affordable *= _LARGE_SHARE if self.eps >= ORDINARY_EPS else 1
        return int(min(max(affordable, fewest), _MOST_RUNS) * self.effort) + 1

    def _seeks_rate(self, design: Design) -> bool:
        is_exact = design.experiment.comparison.is_exact
        return self.x0 is None and self.eps < SMALL_EPS and is_exact and self.is_reversible

    def _upper_jobs(self) -> tuple[list[tuple[Job, float]], str]:
        """The couplings that are worth running, each with the work of a run; and what stops one."""
        jobs = []
        obstacle = ""
        for x0 in [None] if self.x0 is None else [None, self.x0]:
            try:
                steps = self._worth_waiting(None)
                wait = self.max_steps is not None
                job = plan(self.chain, self._within(steps), x0, wait=wait)
                waiting = self._worth_waiting(job)
                try:
                    times = pilot.trial(job, self._within(waiting)).values
                except NoMeetingError:
                    if (
                        not self.max_steps
                        or pilot.step_limit(job, Budget(1, waiting)) != self.max_steps
                    ):
                        raise
                    # Most runs may still meet within a cap that the user chose. A few will tell.
                    jobs.append((job, WORK))
                    continue
                # A limit lies beyond most runs, so costly ones must beat the theorem as a rule.
                is_costly = is_large(self.chain) and self.eps <= 0.25
                hoped = times.mean() if is_costly else times[0]
                if self.proven is None or hoped < self.proven[1]:
                    jobs.append((job, pilot.work(job, self._within(waiting))))
            except (NoMeetingError, NoRoomError, NoScopeError) as error:
                obstacle = str(error)
        return jobs, obstacle

    @property
    def _limit(self) -> int:
        return self.max_steps or max(int(self.chain.step_limit(Budget()) * self.effort), 1)

    def _worth_waiting(self, job: Job | None) -> int:
        """The steps that a pilot run may take."""
        usual = (
            self.chain.step_limit(Budget()) if job is None else pilot.default_limit(job, Budget())
        )
        steps = self.max_steps or max(int(usual * self.effort), 1)
        return min(steps, self._slowest_useful or steps)

    @functools.cached_property
    def _slowest_useful(self) -> int | None:
        """The steps beyond which a coupling is far slower than a theorem, if there is one."""
        proven = builders.best(self.chain, 0.25)
        return max(_SLOWER * proven[1], 1) if proven else None

    def _within(self, steps: int | None) -> Context:
        return Context(self.seed, self.resources).limited(steps)

    def _seed(self, part: int) -> int:
        return key_from(self.seed, part) % SHORT_SEEDS
