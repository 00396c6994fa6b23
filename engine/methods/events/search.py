"""Pilots that choose what to compare: the partners, and the slowest start.

1. A few pairs from two distant starts give the scale of time.
2. The partners are exact draws, or older runs where draws are missing or dear.
3. The first start is followed until it looks like its partners. Any other start that is still apart
   at that time is followed further.
"""

import contextlib
import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from engine.chains.base import Chain
from engine.chains.starts import Start
from engine.jobs.exact_draws import exact_draws, sweeps_in
from engine.jobs.job import draw_work
from engine.methods.base import MIXING_EPS, Question
from engine.methods.events.comparison import Comparison
from engine.methods.events.survey import FEWEST_PAIRS, Pairs, Survey
from engine.runtime.budget import PILOT_SHARE, SLIGHT_WORK
from engine.runtime.context import Context
from engine.support.errors import NoMeetingError, NoScopeError

SMALL_EPS = 0.01  # below it, the second eigenvalue shows more than any event
OBSERVATIONS = 32  # about, of a run that counts
MOST_PAIRS = 2048  # that a survey holds in memory
_BURN_IN = 5  # the age of an older run, in mixing times

Candidate = tuple[Pairs, Survey]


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

    def run(self) -> tuple[Candidate, list[Candidate]]:
        """Return two distant starts, and the comparisons that may be slowest, likeliest last."""
        question = self.question
        chain = question.chain
        chain.direct_draw()  # refuses a matrix that does not converge, before any long wait
        start = question.start or Start("state", chain.extremes()[0])
        opposite = _far_from(chain, _origin(chain, start))
        distant, scale = self._apart(start, [opposite])
        comparison = self._with_partner(distant.comparison, scale)
        if comparison is distant.comparison:
            return (distant, scale), [(distant, scale)]
        if question.start and not comparison.is_exact and chain.knows_slow_starts:
            # Nothing else would show a mode that the user's start never leaves.
            steps = self._steps(scale.time)
            others = chain.slow_starts(steps, FEWEST_PAIRS * chain.work(steps))
            distant, scale = self._apart(start, [opposite, *others])
            comparison = replace(comparison, burn_in=self.burn_in(scale.time))
        return (distant, scale), self._candidates(self._pairs(comparison), scale)

    def _apart(self, start: Start, others: list[np.ndarray]) -> Candidate:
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
            survey = pairs.survey(pairs.begin(n_pairs), 0, self.limit, work, FEWEST_PAIRS)
            surveys.append((pairs, survey))
            if surveys[-1][1].time == math.inf:
                break
        return max(surveys, key=lambda each: each[1].time)

    def _steps(self, time: float) -> int:
        """A time, as a number of steps that a run may take."""
        return max(math.ceil(min(time, self.limit)), 1)

    def burn_in(self, time: float) -> int:
        """The age at which a run can stand in for an exact draw, if mixing takes `time`."""
        return min(_BURN_IN * self._steps(time), self.limit)

    def _pairs(self, comparison: Comparison) -> Pairs:
        """Pilot runs that are followed down to `eps`, as far as a few runs can show it."""
        origin = _origin(comparison.chain, comparison.start)
        level = min(max(self.question.eps or 0, MIXING_EPS / 2), 2 * MIXING_EPS)
        return Pairs(comparison, origin, level, self.context.resources)

    def _with_partner(self, distant: Comparison, scale: Survey) -> Comparison:
        """Choose the partners, given how long distant starts are told apart."""
        question = self.question
        chain = question.chain
        # Runs from a distant start show nearly as much as exact draws, if the start is the worst
        # one and eps is ordinary. If they never come close, they show more.
        older_suffice = question.x0 is None and SMALL_EPS <= (question.eps or 0) <= MIXING_EPS
        if older_suffice and scale.time == math.inf:
            return distant
        waited = max(4 * self.burn_in(scale.time), SLIGHT_WORK / chain.work(1))
        context = self.context.limited(sweeps_in(chain, int(min(waited, self.limit))))
        try:
            draws = exact_draws(chain, context, wait=False)
        except (NoMeetingError, NoScopeError):
            draws = None
        burn_in = self.burn_in(scale.time)
        older = max(chain.work(burn_in), SLIGHT_WORK / 100)
        if draws is not None and not (older_suffice and draw_work(chain, draws) > 2 * older):
            return replace(distant, partner=draws, is_exact=True)
        if question.start is not None:  # the bound allows only for a partner from the same start
            return replace(distant, partner=question.start, burn_in=burn_in)
        return distant if scale.time == math.inf else replace(distant, burn_in=burn_in)

    def _candidates(self, pairs: Pairs, scale: Survey) -> list[Candidate]:
        """Survey the first start, and return it with any other that is worth fitting events for."""
        chain = self.question.chain
        steps = self._steps(scale.time)
        run_work = pairs.comparison.work(steps, OBSERVATIONS, scale.observer.work)
        flatness = max(scale.relaxation / steps, 1 / math.log(chain.state_size + 1))
        # The surveys take half of the pilots' share, and are about five.
        work = PILOT_SHARE / 2 / 5 * self.n_runs(run_work, flatness) * run_work
        fewest = FEWEST_PAIRS * (2 if scale.time == math.inf else 1)  # half may share a mode
        watching = sum(statistic.work for statistic in pairs.statistics)
        pair_work = pairs.comparison.work(steps, 2, watching)
        n_pairs = int(np.clip(work / pair_work, fewest, MOST_PAIRS))
        # For a survey, older runs need not be so old.
        young = replace(pairs.comparison, burn_in=pairs.comparison.burn_in // 2)
        x, partners = replace(pairs, comparison=young).begin(n_pairs)
        survey = pairs.survey((x, partners), 0, self.limit, work, 2 * FEWEST_PAIRS)
        if self.question.x0 is not None or survey.time == math.inf:
            return [(pairs, survey)]
        # One of two distant starts takes about half as long to mix as they take to look alike, at
        # least. A few partners can hide that, if most happen to share the start's mode.
        survey = survey._replace(time=max(survey.time, steps / 2))
        return [(pairs, survey), *self._rivals(pairs, partners, self._steps(survey.time), work)]

    def _rivals(
        self, first: Pairs, partners: np.ndarray, steps: int, work: float
    ) -> list[Candidate]:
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
            pair = np.broadcast_to(origin, partners.shape), partners
            # Most starts are far faster, and are dropped halfway.
            for now, end in itertools.pairwise([0, steps // 2, steps]):
                pair = rival.advance(pair, now, end)
                excesses[rival] = rival.excess(pair)
                if excesses[rival] <= 0:
                    excesses[rival] -= steps - end  # it ranks below any that lasted longer
                    break
            if excesses[rival] > 0:
                slower.append(
                    (rival, rival.survey(pair, steps, self.limit, work, 2 * FEWEST_PAIRS))
                )
                if slower[-1][1].time == math.inf:
                    return slower[-1:]
        found = [max(slower, key=lambda each: each[1].time)] if slower else []
        # An `initial` that always gives one state has named the start that matters.
        if excesses and not chain.knows_slow_starts and np.ptp(chain.extremes(), axis=0).any():
            fastest = min(excesses, key=excesses.__getitem__)
            pair = np.broadcast_to(fastest.origin, partners.shape), partners
            survey = fastest.survey(pair, 0, steps, work, FEWEST_PAIRS)
            found.insert(0, (fastest, survey._replace(time=steps)))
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


def _typical(partners: np.ndarray) -> list[np.ndarray]:
    """Stationary states, as starts: they can block a hub, for one, as no extreme does."""
    count = max(10 * len(partners) // MOST_PAIRS, 1)  # more where runs are cheap
    return [state[None] for state in partners[:count]]
