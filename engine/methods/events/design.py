"""Pilots that fix an experiment: its partners and its start, and then its events, times and size.

1. A few pairs from two distant starts give the scale of time.
2. The partners are perfect samples, or older runs where draws are missing or dear.
3. The first start is followed until it looks like its partners. Any other start that is still apart
   at that time is followed further.
4. Events are fitted to new runs, on a fine grid of times. The runs that count are observed at all
   of those times near `eps`, and at a few of the others.
"""

import contextlib
import itertools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from engine.chains.base import Chain
from engine.chains.starts import Start
from engine.jobs.job import draw_work
from engine.jobs.perfect_samples import perfect_samples, sweeps_in
from engine.methods.base import MIXING_EPS, Question
from engine.methods.events.experiment import Comparison, Experiment, Observed
from engine.methods.events.survey import FEWEST_PAIRS, Pairs, Survey
from engine.runtime.budget import PILOT_SHARE, SLIGHT_WORK
from engine.runtime.context import Context
from engine.support.errors import NoMeetingError, NoScopeError

SMALL_EPS = 0.01  # below it, the second eigenvalue shows more than any event
_OBSERVATIONS = 32  # about, of a run that counts
_MOST_PAIRS = 2048  # that a survey holds in memory
_BURN_IN = 5  # the age of an older run, in mixing times


@dataclass(frozen=True)
class Search:
    """Looks for the comparison that answers a question best."""

    question: Question
    context: Context
    chosen_runs: int | None = None  # that count, if the user has chosen them

    @property
    def limit(self) -> int:
        """The steps that a run may take."""
        context = self.context
        return context.max_steps or self.question.chain.step_limit(context.budget, FEWEST_PAIRS)

    def n_runs(self, work: float, flatness: float) -> int:
        """The runs that count, if each takes so much work."""
        level = self.question.confidence_level
        tail = self.question.eps or 0
        budget = self.context.budget
        # With fewer, the least that the pilots need would be more than their share.
        fewest = int(4 * FEWEST_PAIRS / PILOT_SHARE)
        return self.chosen_runs or max(budget.n_runs(work, level, flatness, tail), fewest)

    def run(self) -> tuple[Survey, list[Survey]]:
        """Return two distant starts, and the comparisons that may be slowest, likeliest last."""
        question = self.question
        chain = question.chain
        chain.direct_draw()  # refuses a matrix that does not converge, before any long wait
        start = question.start or Start("state", chain.extremes()[0])
        opposite = _far_from(chain, _origin(chain, start))
        scale = self._apart(start, [opposite])
        comparison = self._with_partner(scale.pairs.comparison, scale.time)
        if comparison is scale.pairs.comparison:
            return scale, [scale]
        if question.start and not comparison.is_exact and chain.knows_slow_starts:
            # Nothing else would show a mode that the user's start never leaves.
            steps = self._steps(scale.time)
            others = chain.slow_starts(steps, FEWEST_PAIRS * chain.work(steps))
            scale = self._apart(start, [opposite, *others])
            comparison = replace(comparison, burn_in=self.burn_in(scale.time))
        return scale, self._candidates(self._pairs(comparison), scale)

    def _apart(self, start: Start, others: list[np.ndarray]) -> Survey:
        """Of the pairs of a start with each of the others, those that are told apart longest."""
        chain = self.question.chain
        # More pairs see a mode that only some of them are in, so a small chain gets more.
        work = 20 * SLIGHT_WORK * self.context.budget.effort
        affordable = work / chain.work(100 * chain.sweep_steps)
        n_pairs = int(np.clip(affordable, FEWEST_PAIRS, 8 * FEWEST_PAIRS))
        surveys = []
        for other in others:
            comparison = Comparison(chain, start, Start("state", other))
            if start.kind == "state" and (other == start.array).all():
                # With no distant state at hand, a much older run stands in for one.
                comparison = replace(comparison, burn_in=self.limit // (2 * n_pairs))
            pairs = self._pairs(comparison)
            surveys.append(pairs.survey(pairs.begin(n_pairs), 0, self.limit, work, FEWEST_PAIRS))
            if surveys[-1].time == math.inf:
                break
        return max(surveys, key=lambda each: each.time)

    def _steps(self, time: float) -> int:
        """A time, as a number of steps that a run may take."""
        return max(math.ceil(min(time, self.limit)), 1)

    def burn_in(self, time: float) -> int:
        """The age at which a run can stand in for a perfect sample, if mixing takes `time`."""
        return min(_BURN_IN * self._steps(time), self.limit)

    def _pairs(self, comparison: Comparison) -> Pairs:
        """Pilot runs that are followed down to `eps`, as far as a few runs can show it."""
        origin = _origin(comparison.chain, comparison.start)
        level = min(max(self.question.eps or 0, MIXING_EPS / 2), 2 * MIXING_EPS)
        return Pairs(comparison, origin, level, self.context.resources)

    def _with_partner(self, distant: Comparison, time: float) -> Comparison:
        """Choose the partners, given how long distant starts are told apart."""
        question = self.question
        chain = question.chain
        # Runs from a distant start show nearly as much as perfect samples, if the start is the
        # worst one and eps is ordinary. If they never come close, they show more.
        older_suffice = question.x0 is None and SMALL_EPS <= (question.eps or 0) <= MIXING_EPS
        if older_suffice and time == math.inf:
            return distant
        burn_in = self.burn_in(time)
        waited = max(4 * burn_in, SLIGHT_WORK / chain.work(1))
        context = self.context.limited(sweeps_in(chain, int(min(waited, self.limit))))
        with contextlib.suppress(NoMeetingError, NoScopeError):
            draws = perfect_samples(chain, context, wait=False)
            older = max(chain.work(burn_in), SLIGHT_WORK / 100)
            if not (older_suffice and draw_work(chain, draws) > 2 * older):
                return replace(distant, partner=draws, is_exact=True)
        if question.start is not None:  # the bound allows only for a partner from the same start
            return replace(distant, partner=question.start, burn_in=burn_in)
        return distant if time == math.inf else replace(distant, burn_in=burn_in)

    def _candidates(self, pairs: Pairs, scale: Survey) -> list[Survey]:
        """Survey the first start, and return it with any other that is worth fitting events for."""
        chain = self.question.chain
        steps = self._steps(scale.time)
        run_work = pairs.comparison.work(steps, _OBSERVATIONS, scale.observer.work)
        flatness = max(scale.relaxation / steps, 1 / math.log(chain.state_size + 1))
        # The surveys take half of the pilots' share, and are about five.
        work = PILOT_SHARE / 2 / 5 * self.n_runs(run_work, flatness) * run_work
        fewest = FEWEST_PAIRS * (2 if scale.time == math.inf else 1)  # half may share a mode
        watching = sum(statistic.work for statistic in pairs.statistics)
        pair_work = pairs.comparison.work(steps, 2, watching)
        n_pairs = int(np.clip(work / pair_work, fewest, _MOST_PAIRS))
        # For a survey, older runs need not be so old.
        young = replace(pairs.comparison, burn_in=pairs.comparison.burn_in // 2)
        x, partners = replace(pairs, comparison=young).begin(n_pairs)
        survey = pairs.survey((x, partners), 0, self.limit, work, 2 * FEWEST_PAIRS)
        if self.question.x0 is not None or survey.time == math.inf:
            return [survey]
        # One of two distant starts takes about half as long to mix as they take to look alike, at
        # least. A few partners can hide that, if most happen to share the start's mode.
        survey = survey._replace(time=max(survey.time, steps / 2))
        return [survey, *self._rivals(pairs, partners, self._steps(survey.time), work)]

    def _rivals(self, first: Pairs, partners: np.ndarray, steps: int, work: float) -> list[Survey]:
        """The slowest of the other starts, if it seems to be still apart after so many steps.

        Where the slow starts are not known, the fastest comes before it, to show if starts matter.
        """
        chain = self.question.chain
        # Stationary states are tried too, and more of them where runs are cheap. They can block a
        # hub, for one, as no extreme does.
        typical = partners[: max(10 * len(partners) // _MOST_PAIRS, 1), None]
        starts = {x.tobytes(): x for x in [*chain.slow_starts(steps, work), *typical]}
        starts.pop(first.origin.tobytes(), None)
        partners = partners[: max(int(work / chain.work(steps)), FEWEST_PAIRS)]
        excesses = {}
        slower = []
        for origin in starts.values():
            rival = self._pairs(replace(first.comparison, start=Start("state", origin)))
            pair = np.broadcast_to(origin, partners.shape), partners
            # Most starts are far faster, and are dropped halfway.
            for now, end in itertools.pairwise([0, steps // 2, steps]):
                pair = rival.advance(pair, now, end)
                excesses[rival] = rival.excess(pair)
                if excesses[rival] <= 0:
                    excesses[rival] -= steps - end  # it ranks below any that lasted longer
                    break
            if excesses[rival] > 0:
                slower.append(rival.survey(pair, steps, self.limit, work, 2 * FEWEST_PAIRS))
                if slower[-1].time == math.inf:
                    return slower[-1:]
        found = [max(slower, key=lambda each: each.time)] if slower else []
        # An `initial` that always gives one state has named the start that matters.
        if excesses and not chain.knows_slow_starts and np.ptp(chain.extremes(), axis=0).any():
            fastest = min(excesses, key=excesses.__getitem__)
            pair = np.broadcast_to(fastest.origin, partners.shape), partners
            found.insert(0, fastest.survey(pair, 0, steps, work, FEWEST_PAIRS)._replace(time=steps))
        return found


def _origin(chain: Chain, start: Start) -> np.ndarray:
    """The state that statistics are measured from: the start, or a slow one if that is random."""
    return np.asarray(start.array) if start.kind == "state" else chain.extremes()[0]


def _far_from(chain: Chain, origin: np.ndarray) -> np.ndarray:
    """The state's opposite, or else one of the chain's own extremes if it has any."""
    states = chain.contrasts(origin) or [chain.opposite(origin)]
    if (states[0] == origin).all():
        with contextlib.suppress(NoScopeError):
            states += chain.extremes()
    return max(states, key=lambda state: chain.distance(state, origin)[0])


class Design(NamedTuple):
    """An experiment, how many runs it deserves, and what its pilots saw."""

    experiment: Experiment
    n_runs: int
    pilot: Observed
    pairs: Pairs  # from the slowest start
    distant: Pairs  # from the first start and a distant one
    has_modes: bool  # whether some copies still looked unlike when the pilots gave up
    spread: float  # the slowest start's time over the fastest's, beyond noise; infinite if stuck


def design_for(search: Search) -> Design:
    """Return the experiment for the slowest comparison that the search finds."""
    distant, candidates = search.run()
    if candidates[-1].time == math.inf:
        return _stuck(search, candidates[-1], distant.pairs)
    # A survey has few runs, so a start that it prefers to the first must prove itself.
    surveys = {each.pairs: each for each in candidates}
    pilots = {each: _fitted(search, surveys[each]) for each in surveys}
    times = {each: pilots[each].time_to(each.level) + 1 for each in pilots}
    pairs = max(times, key=times.__getitem__)
    pilot = pilots[pairs]
    if pilot.time_to(max(pairs.level, MIXING_EPS)) > search.limit:
        return _stuck(search, surveys[pairs], distant.pairs)
    planned = replace(pilot.experiment, t=_observation_times(pilot, search.question.eps))
    n_runs = search.n_runs(planned.work, _flatness(pilot))
    errors = {each: pilots[each].time_error(times[each]) or 0 for each in pilots}
    spread = (times[pairs] - errors[pairs]) / min(times[each] + errors[each] for each in pilots)
    return Design(planned, n_runs, pilot, pairs, distant.pairs, distant.time == math.inf, spread)


def _fitted(search: Search, survey: Survey) -> Observed:
    """Fit events up to a time when the difference is well below `eps`, and again if it was not."""
    comparison = survey.pairs.comparison
    eps = search.question.eps
    time = max(survey.time, 1)
    # Two states that seldom switch have the flattest curve, whose relaxation is 1.4 times this.
    relaxation = survey.relaxation or 1.4 * time
    if not comparison.is_exact:
        # A partner from the user's start must also have had the time to find any other mode.
        least = 0 if search.question.x0 is None else comparison.burn_in
        comparison = replace(comparison, burn_in=max(search.burn_in(time), least))
    falls = math.log(3 * MIXING_EPS / min(max(eps or 0, SMALL_EPS / 10), MIXING_EPS))
    # The fewer runs a survey had, the more it may have erred.
    end = (1 + 1 / math.sqrt(survey.n_runs)) * time + falls * relaxation + 1
    while True:
        # A few of the times are before `begin`, and most are from there to the end.
        begin = 0 if eps is None else time * (1 - eps) / 2
        last = min(end, search.limit)
        early = np.linspace(0, begin, _OBSERVATIONS // 4)
        times = np.append(early, np.linspace(begin, last, 2 * _OBSERVATIONS))
        t = np.unique(np.ceil(times).clip(max=last).astype(np.int64))
        work = comparison.work(t[-1], min(len(t), _OBSERVATIONS), survey.observer.work)
        n_runs = search.n_runs(work, relaxation / time)
        # A tiny chain gets enough runs for histograms, since they cost less than the calls.
        wanted = max(n_runs * PILOT_SHARE / 4, 20 * SLIGHT_WORK / work)
        n_pairs = int(np.clip(wanted, 2 * FEWEST_PAIRS, 2 * _MOST_PAIRS))
        experiment = Experiment(comparison, survey.observer, t)
        pilot = experiment.pilot(eps or 0, n_pairs, search.context.resources)
        visible = min(max(eps or 0, 30 / pilot.n_runs), MIXING_EPS)
        is_short = pilot.time_to(visible) > t[-1] < search.limit
        # A young partner from the same start shares its slow modes, and so hides a part of them.
        age = search.burn_in(min(pilot.time_to(MIXING_EPS / 2), 3 * end))
        is_young = search.question.x0 is not None and 0 < 2 * comparison.burn_in < age
        if not (is_short or is_young):
            return pilot
        end = min(1.5 * max(pilot.time_to(visible), end), 4 * end)
        if is_young:
            comparison = replace(comparison, burn_in=age)


def _stuck(search: Search, survey: Survey, distant: Pairs) -> Design:
    """The design for copies that stay apart: all that shows is for how long.

    Two distant starts stay apart in every run, so a few will do. Half of all perfect samples may
    share the start's mode, which takes more runs, and so shorter ones.
    """
    budget = search.context.budget
    comparison = survey.pairs.comparison
    multiple = 4 if comparison.is_exact or comparison.burn_in else 1
    n_runs = multiple * budget.fewest_runs(search.question.confidence_level)
    end = budget.max_steps or search.limit // multiple
    comparison = replace(comparison, burn_in=min(comparison.burn_in, end))
    t = np.unique(np.linspace(0, end, 9).astype(np.int64))
    experiment = Experiment(comparison, survey.observer, t)
    pilot = experiment.pilot(0, multiple * FEWEST_PAIRS, search.context.resources)
    return Design(pilot.experiment, n_runs, pilot, survey.pairs, distant, True, math.inf)


def _observation_times(pilot: Observed, eps: float | None) -> np.ndarray:
    """Return those of a pilot's times that the runs need: all near `eps`, and a few before."""
    t = pilot.experiment.t
    if eps is None:
        return t
    # The bound and the estimate lie where the difference is within the noise of eps. The first
    # event is the one that flatters a small pilot least.
    noise = 1.5 / math.sqrt(pilot.n_runs)
    first = np.searchsorted(t, pilot.decays[0].time_to(eps + noise)) - 1
    last = np.searchsorted(t, pilot.time_to(max(eps - noise, eps / 2))) + 1
    number = np.arange(len(t))
    # Few runs cannot tell neighboring times apart, so they skip some.
    stride = math.ceil(3 * noise)
    last = np.minimum(last, len(t) - 1)
    is_near = (number >= first) & ((last - number) % stride == 0)
    return t[(number <= last) & (is_near | (number % 6 == 0))]


def _flatness(pilot: Observed) -> float:
    """The time in which the difference falls by a factor of e, as a share of the mixing time."""
    steps = min(max(pilot.time_to(MIXING_EPS), 1), pilot.experiment.t[-1] + 1)
    fall = pilot.time_to(MIXING_EPS / 2) - min(pilot.time_to(2 * MIXING_EPS), steps)
    return min(max(fall / math.log(4), 1) / steps, 1.4)
