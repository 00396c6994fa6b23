"""Pilots that fix an experiment's events, times and size, once `search.py` has found its start.

Events are fitted to new runs, on a fine grid of times. The runs that count are observed at all of
those times near `eps`, and at a few of the others.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.methods.base import MIXING_EPS
from engine.methods.events import experiment
from engine.methods.events.comparison import Comparison
from engine.methods.events.experiment import Experiment, Observed
from engine.methods.events.search import MOST_PAIRS, OBSERVATIONS, SMALL_EPS, Search
from engine.methods.events.survey import FEWEST_PAIRS, Pairs, Survey
from engine.runtime.budget import PILOT_SHARE, SLIGHT_WORK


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
    (distant, scale), candidates = search.run()
    pairs, survey = candidates[-1]
    if survey.time == math.inf:
        return _stuck(search, pairs, distant, survey)
    # A survey has few runs, so a start that it prefers to the first must prove itself.
    pilots = {each: _fitted(search, each.comparison, its) for each, its in candidates}
    times = {each: pilots[each].time_to(each.level) + 1 for each in pilots}
    pairs = max(times, key=times.__getitem__)
    pilot = pilots[pairs]
    if pilot.time_to(max(pairs.level, MIXING_EPS)) > search.limit:
        return _stuck(search, pairs, distant, dict(candidates)[pairs])
    planned = replace(pilot.experiment, t=observation_times(pilot, search.question.eps))
    n_runs = search.n_runs(planned.work, _flatness(pilot))
    errors = {each: pilots[each].time_error(times[each]) or 0 for each in pilots}
    spread = (times[pairs] - errors[pairs]) / min(times[each] + errors[each] for each in pilots)
    return Design(planned, n_runs, pilot, pairs, distant, scale.time == math.inf, spread)


def _fitted(search: Search, comparison: Comparison, survey: Survey) -> Observed:
    """Fit events up to a time when the difference is well below `eps`, and again if it was not."""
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
        t = grid(min(end, search.limit), 0 if eps is None else time * (1 - eps) / 2)
        work = comparison.work(t[-1], min(len(t), OBSERVATIONS), survey.observer.work)
        n_runs = search.n_runs(work, relaxation / time)
        # A tiny chain gets enough runs for histograms, since they cost less than the calls.
        wanted = max(n_runs * PILOT_SHARE / 4, 20 * SLIGHT_WORK / work)
        n_pairs = int(np.clip(wanted, 2 * FEWEST_PAIRS, 2 * MOST_PAIRS))
        pilot = experiment.pilot(
            comparison, survey.observer, t, eps or 0, n_pairs, search.context.resources
        )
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


def _stuck(search: Search, pairs: Pairs, distant: Pairs, survey: Survey) -> Design:
    """The design for copies that stay apart: all that shows is for how long.

    Two distant starts stay apart in every run, so a few will do. Half of all exact draws may
    share the start's mode, which takes more runs, and so shorter ones.
    """
    budget = search.context.budget
    comparison = pairs.comparison
    multiple = 4 if comparison.is_exact or comparison.burn_in else 1
    n_runs = multiple * budget.fewest_runs(search.question.confidence_level)
    end = budget.max_steps or search.limit // multiple
    comparison = replace(comparison, burn_in=min(comparison.burn_in, end))
    t = np.unique(np.linspace(0, end, 9).astype(np.int64))
    n_pairs = multiple * FEWEST_PAIRS
    pilot = experiment.pilot(comparison, survey.observer, t, 0, n_pairs, search.context.resources)
    return Design(pilot.experiment, n_runs, pilot, pairs, distant, True, math.inf)


def grid(end: float, begin: float) -> np.ndarray:
    """Return the times of a pilot: a few from 0, and most from `begin` to `end`."""
    times = np.append(
        np.linspace(0, begin, OBSERVATIONS // 4), np.linspace(begin, end, 2 * OBSERVATIONS)
    )
    return np.unique(np.ceil(times).clip(max=end).astype(np.int64))


def observation_times(pilot: Observed, eps: float | None) -> np.ndarray:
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
