"""Pilots that choose an experiment: its partner, its start, its times, its events and its size.

1. A few pairs from two distant starts give the scale of time.
2. The partners are exact draws, or older runs where draws are missing or dear.
3. The first start is followed until it looks like its partners. Any other start that is still apart
   at that time takes its place, and is followed further.
4. Events are fitted to new runs from the slowest start, on a fine grid of times.
5. The runs that count are observed at all of those times near `eps`, and at a few of the others.
"""

import contextlib
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from engine.chains.base import Chain
from engine.chains.protocols import contrasts, direct_draw
from engine.chains.starts import Start
from engine.jobs.exact_draws import exact_draws, sweeps_in
from engine.jobs.job import draw_work
from engine.methods.base import MIXING_EPS, Question
from engine.methods.events import experiment
from engine.methods.events.comparison import Comparison
from engine.methods.events.experiment import Experiment, Observed
from engine.methods.events.survey import FEWEST_PAIRS, Pairs, Survey
from engine.runtime.budget import PILOT_SHARE, SLIGHT_WORK
from engine.runtime.context import Context
from engine.support.errors import NoMeetingError, NoScopeError

SMALL_EPS = 0.01  # below it, the second eigenvalue shows more than any event
_BURN_IN = 5  # the age of an older run, in mixing times
_POINTS = 64  # of the fine grid
_MOST_PAIRS = 2048  # that a pilot holds in memory
_TYPICAL_STARTS = 10


class Design(NamedTuple):
    """An experiment, how many runs it deserves, and what its pilots saw."""

    experiment: Experiment
    n_runs: int
    pilot: Observed
    pairs: Pairs  # from the slowest start
    distant: Pairs  # from the first start and a distant one
    stuck_for: int | None  # the steps that were waited in vain for two starts to look alike
    spread: (
        float  # the time of the slowest start, over that of the fastest that events were fitted for
    )


@dataclass(frozen=True)
class Designer:
    """Designs the experiment for a question."""

    question: Question
    context: Context
    n_runs: int | None = None  # that count, if the user has chosen them

    @property
    def limit(self) -> int:
        """The steps that a run may take."""
        context = self.context
        return context.max_steps or self.question.chain.step_limit(context.budget, FEWEST_PAIRS)

    def design(self) -> Design:
        question = self.question
        chain = question.chain
        direct_draw(chain)  # refuses a matrix that does not converge, before any long wait
        start = question.start or Start("state", chain.extremes()[0])
        origin = _origin(chain, start)
        distant, scale = self._apart(start, [_far_from(chain, origin)])
        comparison = self._with_partner(distant.comparison, scale)
        if question.start and not comparison.is_exact and chain.knows_slow_starts:
            # Nothing else would show a mode that the user's start never leaves.
            others = chain.slow_starts(
                self._steps(scale), FEWEST_PAIRS * chain.work(self._steps(scale))
            )
            distant, scale = self._apart(start, [_far_from(chain, origin), *others])
            comparison = replace(comparison, burn_in=self._burn_in(scale))
        candidates = [(self._pairs(comparison), scale)]
        if comparison is not distant.comparison:
            candidates = self._candidates(self._pairs(comparison), scale)
        pairs, survey = candidates[-1]
        if survey.time == math.inf:
            pilot, n_runs = self._stuck(pairs.comparison, survey)
            return Design(pilot.experiment, n_runs, pilot, pairs, distant, self.limit, math.inf)

        # The survey has few runs, so a start that it prefers to the first must prove itself.
        pilots = {each: self._fitted(each.comparison, its) for each, its in candidates}
        times = {each: pilots[each].time_to(each.level) for each in pilots}
        pairs = max(times, key=times.__getitem__)
        pilot = pilots[pairs]
        planned = replace(pilot.experiment, t=observation_times(pilot, question.eps))
        n_runs = self._n_runs(planned.work, _flatness(pilot))
        # Without exact draws, a start that never meets a distant one may be in a mode of its own.
        stuck_for = None if comparison.is_exact or scale.time < math.inf else self.limit
        spread = max(times[pairs], 1) / max(min(times.values()), 1)
        return Design(planned, n_runs, pilot, pairs, distant, stuck_for, spread)

    def _apart(self, start: Start, others: list[np.ndarray]) -> tuple[Pairs, Survey]:
        """Of the pairs of a start with each of the others, those that are told apart longest."""
        surveys = []
        for other in others:
            comparison = Comparison(self.question.chain, start, Start("state", other))
            if start.kind == "state" and (other == start.array).all():
                # With no distant state at hand, a much older run stands in for one.
                comparison = replace(comparison, burn_in=self.limit // 32)
            pairs = self._pairs(comparison)
            surveys.append((pairs, pairs.survey(pairs.begin(FEWEST_PAIRS), 0, self.limit, 0)))
            if surveys[-1][1].time == math.inf:
                break
        return max(surveys, key=lambda each: each[1].time)

    def _steps(self, survey: Survey) -> int:
        """A survey's time, as a number of steps that a run may take."""
        return max(math.ceil(min(survey.time, self.limit)), 1)

    def _burn_in(self, survey: Survey) -> int:
        return min(_BURN_IN * self._steps(survey), self.limit)

    def _pairs(self, comparison: Comparison) -> Pairs:
        origin = _origin(comparison.chain, comparison.start)
        level = min(max(self.question.eps or 0, MIXING_EPS / 2), 2 * MIXING_EPS)
        return Pairs(comparison, origin, level, self.context.resources)

    def _with_partner(self, distant: Comparison, scale: Survey) -> Comparison:
        """Choose the partners, given how long distant starts are told apart."""
        question = self.question
        chain = question.chain
        # Runs from a distant start show nearly as much as exact draws, if the start is the worst
        # one and eps is ordinary. If they never come close, they show more.
        will_do = question.x0 is None and SMALL_EPS <= (question.eps or 0) <= MIXING_EPS
        if will_do and scale.time == math.inf:
            return distant
        waited = max(4 * self._burn_in(scale), SLIGHT_WORK / chain.work(1))
        context = self.context.limited(sweeps_in(chain, int(min(waited, self.limit))))
        try:
            draws = exact_draws(chain, context, wait=False)
        except (NoMeetingError, NoScopeError):
            draws = None
        burn_in = self._burn_in(scale)
        older = max(chain.work(burn_in), SLIGHT_WORK / 100)
        if draws is not None and not (will_do and draw_work(chain, draws) > 2 * older):
            return replace(distant, partner=draws, is_exact=True)
        if question.start is not None:  # the bound allows only for a partner from the same start
            return replace(distant, partner=question.start, burn_in=burn_in)
        return distant if scale.time == math.inf else replace(distant, burn_in=burn_in)

    def _candidates(self, pairs: Pairs, scale: Survey) -> list[tuple[Pairs, Survey]]:
        """Survey the first start, and return it with any other that is worth fitting events for."""
        chain = self.question.chain
        steps = self._steps(scale)
        run_work = pairs.comparison.work(steps, _POINTS // 2, scale.observer.work)
        flatness = max(scale.relaxation / steps, 1 / math.log(chain.state_size + 1))
        # The surveys take half of the pilots' share, and are about five.
        work = PILOT_SHARE / 2 / 5 * self._n_runs(run_work, flatness) * run_work
        fewest = FEWEST_PAIRS * (2 if scale.time == math.inf else 1)  # half may share a mode
        watching = sum(statistic.work for statistic in pairs.statistics)
        pair_work = pairs.comparison.work(steps, 2, watching)
        n_pairs = int(np.clip(work / pair_work, fewest, _MOST_PAIRS))
        # For a survey, older runs need not be so old.
        young = replace(pairs.comparison, burn_in=pairs.comparison.burn_in // 2)
        x, partners = replace(pairs, comparison=young).begin(n_pairs)
        first = pairs, pairs.survey((x, partners), 0, self.limit, work)
        if self.question.x0 is not None or first[1].time == math.inf:
            return [first]
        return [first, *self._rivals(pairs, partners, self._steps(first[1]), work)]

    def _rivals(
        self, first: Pairs, partners: np.ndarray, steps: int, work: float
    ) -> list[tuple[Pairs, Survey]]:
        """The slowest of the other starts, if it seems to be still apart after so many steps.

        Where the slow starts are not known, the fastest comes before it, to show if starts matter.
        """
        chain = self.question.chain
        starts = {x.tobytes(): x for x in [*chain.slow_starts(steps, work), *_typical(partners)]}
        starts.pop(first.origin.tobytes(), None)
        partners = partners[: max(int(work / chain.work(steps)), FEWEST_PAIRS)]
        excesses = {}
        slower = []
        for origin in starts.values():
            rival = self._pairs(replace(first.comparison, start=Start("state", origin)))
            pair = rival.advance((np.broadcast_to(origin, partners.shape), partners), 0, steps)
            excesses[rival] = rival.excess(pair)
            if excesses[rival] > 0:
                slower.append((rival, rival.survey(pair, steps, self.limit, work)))
                if slower[-1][1].time == math.inf:
                    return slower[-1:]
        found = [max(slower, key=lambda each: each[1].time)] if slower else []
        # An `initial` that always gives one state has named the start that matters.
        if excesses and not chain.knows_slow_starts and np.ptp(chain.extremes(), axis=0).any():
            fastest = min(excesses, key=excesses.__getitem__)
            pair = np.broadcast_to(fastest.origin, partners.shape), partners
            found.insert(0, (fastest, fastest.survey(pair, 0, steps, work)._replace(time=steps)))
        return found

    def _fitted(self, comparison: Comparison, survey: Survey) -> Observed:
        """Fit events up to a time when the difference is well below `eps`, tripling it if not."""
        eps = self.question.eps
        time = max(survey.time, 1)
        # Two states that seldom switch have the flattest curve, whose relaxation is 1.4 times this.
        relaxation = survey.relaxation or 1.4 * time
        if not comparison.is_exact:
            burn_in = max(
                self._burn_in(survey), comparison.burn_in * (self.question.x0 is not None)
            )
            comparison = replace(comparison, burn_in=burn_in)
        falls = math.log(3 * MIXING_EPS / min(max(eps or 0, SMALL_EPS / 10), MIXING_EPS))
        end = 1.1 * time + falls * relaxation + 1
        while True:
            t = grid(min(end, self.limit), 0 if eps is None else time * (1 - eps) / 2)
            work = comparison.work(t[-1], min(len(t), _POINTS // 2), survey.observer.work)
            n_runs = self._n_runs(work, relaxation / time)
            n_pairs = int(np.clip(n_runs * PILOT_SHARE / 4, 2 * FEWEST_PAIRS, 2 * _MOST_PAIRS))
            pilot = experiment.pilot(
                comparison, survey.observer, t, eps or 0, n_pairs, self.context.resources
            )
            visible = min(max(eps or 0, 30 / pilot.n_runs), MIXING_EPS)
            if pilot.time_to(visible) <= t[-1] or t[-1] == self.limit:
                return pilot
            end *= 3

    def _stuck(self, comparison: Comparison, survey: Survey) -> tuple[Observed, int]:
        """The pilot and the runs for copies that stay apart: all that shows is for how long.

        Two distant starts stay apart in every run, so a few will do. Half of all exact draws may
        share the start's mode, which takes more runs, and so shorter ones.
        """
        budget = self.context.budget
        multiple = 4 if comparison.is_exact or comparison.burn_in else 1
        n_runs = multiple * budget.fewest_runs(self.question.confidence_level)
        end = budget.max_steps or self.limit // multiple
        comparison = replace(comparison, burn_in=min(comparison.burn_in, end))
        t = np.unique(np.linspace(0, end, 9).astype(np.int64))
        resources = self.context.resources
        return experiment.pilot(comparison, survey.observer, t, 0, FEWEST_PAIRS, resources), n_runs

    def _n_runs(self, work: float, flatness: float) -> int:
        """The runs that count, if each takes so much work."""
        level = self.question.confidence_level
        tail = self.question.eps or 0
        return self.n_runs or self.context.budget.n_runs(work, level, flatness, tail)


def grid(end: float, begin: float) -> np.ndarray:
    """Return the times of a pilot: a few from 0, and most between `begin` and `end`."""
    times = np.append(np.linspace(0, begin, _POINTS // 8), np.linspace(begin, end, _POINTS))
    return np.unique(np.ceil(times).clip(max=end).astype(np.int64))


def observation_times(pilot: Observed, eps: float | None) -> np.ndarray:
    """Return those of a pilot's times that the runs need: all near `eps`, and every fourth."""
    t = pilot.experiment.t
    if eps is None:
        return t
    # The bound and the estimate lie where the difference is within the noise of eps.
    noise = 1.5 / math.sqrt(pilot.n_runs)
    first = np.searchsorted(t, pilot.time_to(eps + noise)) - 1
    last = np.searchsorted(t, pilot.time_to(max(eps - noise, eps / 2))) + 1
    number = np.arange(len(t))
    return t[(number <= last) & ((number >= first) | (number % 4 == 0))]


def _flatness(pilot: Observed) -> float:
    """The time in which the difference falls by a factor of e, as a share of the mixing time."""
    steps = min(max(pilot.time_to(MIXING_EPS), 1), pilot.experiment.t[-1] + 1)
    return min(max(pilot.time_to(MIXING_EPS / math.e) - steps, 1) / steps, 1.4)


def _origin(chain: Chain, start: Start) -> np.ndarray:
    """The state that statistics are measured from: the start, or a slow one if that is random."""
    return np.asarray(start.array) if start.kind == "state" else chain.extremes()[0]


def _far_from(chain: Chain, origin: np.ndarray) -> np.ndarray:
    """The state's opposite, or else one of the chain's own extremes if it has any."""
    states = contrasts(chain, origin) or [chain.opposite(origin)]
    if (states[0] == origin).all():
        with contextlib.suppress(NoScopeError):
            states += chain.extremes()
    return max(states, key=lambda state: chain.distance(state, origin)[0])


def _typical(partners: np.ndarray) -> list[np.ndarray]:
    """Stationary states, as starts: they can block a hub, for one, as no extreme does."""
    count = min(max(len(partners) // 100, 1), _TYPICAL_STARTS)
    return [state[None] for state in partners[:count]]
