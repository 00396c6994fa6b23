"""Trial runs that choose an experiment: its start, partner, times, events and size."""

import contextlib
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from engine.chains.base import Chain
from engine.chains.ferromagnets import ClusterSampler
from engine.chains.protocols import contrasts, direct_draw
from engine.chains.starts import Start
from engine.gaps import opposites
from engine.gaps.comparison import Comparison
from engine.gaps.events import MANY_RUNS, Reader
from engine.gaps.experiment import Experiment, Findings, trial
from engine.gaps.large import ORDINARY_EPS, is_large
from engine.jobs.exact_draws import exact_draws, sweeps_in
from engine.jobs.job import draw_work
from engine.runtime.batch import LANES, Batch
from engine.runtime.context import Context
from engine.runtime.scheduling import Resources
from engine.runtime.seeds import PILOT_KEY, PILOT_SEED, key_from
from engine.support.errors import NoMeetingError, NoScopeError

WORK = 5e9  # of the runs that count: a few seconds
SMALL_EPS = 0.01  # below it, the second eigenvalue can show more than any gap
_TRIFLING_WORK = 1e4
_TRIAL_SHARE = 0.04  # of that, for each trial
_USUAL_GAP = 0.25
_BURN_IN = 5  # times the steps to the usual gap
_CHEAP_SWEEPS = 200  # of an exact draw
_DRAW_SHARE = 16  # a dearer draw may still take this many times the steps of a run
_SMALL = 64  # numbers in a state, up to which many starts are tried
_TYPICAL_STARTS = 10
_NOISE = 2.4  # two trials of N runs differ by about this many relaxation times / sqrt(N)
_DEAR = 32  # times `WORK`, for a curve so flat that fewer runs would show little
_FEWEST_RUNS = 256
# Of the usual runs, for a large state: its statistics are nearly normal, and its curve is sharp.
_LARGE_RUNS = 0.5
_LARGE_TRIAL = 0.375
_STUCK_RUNS = 64  # where starts stay apart, the gap is plain
_PLAIN_GAP = 0.75
_MOST_FITTED = 16_384
_MOST_RUNS = 50_000
_LONGEST_RELAXATION = 1.3  # in mixing times: that of two states, or of a critical point
_MARGIN = 5.0  # with N runs, a lower limit is about this many relaxation times / sqrt(N) too low


class Design(NamedTuple):
    """An experiment, how many runs it deserves, and whether its runs will forget their start."""

    experiment: Experiment
    n_runs: int
    stay_apart: bool
    opposites: tuple[Start, Start]


@dataclass(frozen=True)
class Search:
    """Designs the experiment for a start, or for the worst one if `x0` is None."""

    chain: Chain
    x0: Start | None
    limit: int  # steps that a run may take
    effort: float
    resources: Resources

    def design(self, eps: float | None) -> Design:
        """Design for the time at which the distance is `eps`, or else for the whole curve."""
        chain = self.chain
        direct_draw(chain)  # refuses a matrix that does not converge, before any long wait
        is_state = self.x0 is not None and self.x0.kind == "state"
        origins = [np.asarray(self.x0.array)] if self.x0 and is_state else list(chain.extremes())
        origins += contrasts(chain, origins[0])
        start = self.x0 or Start("state", origins[0])
        opposite = Start("state", self._far_from(origins[0]))
        look = opposites.look(
            Comparison(chain, start, opposite), origins[0], self.limit, self.resources
        )
        # Only from the worst start may the partner begin elsewhere than the run itself.
        comparison = self._with_draws(Comparison(chain, start, self.x0 or opposite), look, eps)
        reader = Reader.near(chain, origins[0], look.slow_sites)
        level = _USUAL_GAP if eps is None else min(max(eps, 0.1), 0.9)
        if look.stay_apart and not comparison.is_exact:
            found = self._stuck(comparison, reader)
            return Design(found.experiment, self._scaled(_STUCK_RUNS), True, (start, opposite))

        found = self._until_mixed(comparison, reader, look.horizon, level)
        for origin in [] if self.x0 else origins[1:] + self._typical(found):
            rival = replace(found.experiment.comparison, start=Start("state", origin))
            reader = Reader.near(chain, origin, look.slow_sites)
            other = self._until_mixed(rival, reader, int(found.experiment.t[-1]), level)
            noise = _NOISE * _flatness(found) / math.sqrt(found.n_runs)
            noise *= 1 if found.n_runs >= MANY_RUNS else 2  # a wrong choice would cost more
            if other.time_to(level) > (1 + noise) * found.time_to(level):
                found = other
        stay_apart = found.time_to(level) > self.limit
        stuck_runs = _STUCK_RUNS if found.time_to(_PLAIN_GAP) > self.limit else _FEWEST_RUNS
        n_runs = self._scaled(stuck_runs) if stay_apart else self._size(found)
        experiment = found.experiment if stay_apart else self._focused(found, eps, n_runs)
        return Design(experiment, n_runs, stay_apart, (start, opposite))

    def _far_from(self, origin: np.ndarray) -> np.ndarray:
        """The state's opposite, or else one of the chain's own extremes if it has any."""
        states = contrasts(self.chain, origin) or [self.chain.opposite(origin)]
        if (states[0] == origin).all():
            with contextlib.suppress(NoScopeError):
                states += self.chain.extremes()
        return max(states, key=lambda state: self.chain.distance(state, origin)[0])

    def _with_draws(
        self, comparison: Comparison, look: opposites.Look, eps: float | None
    ) -> Comparison:
        """Take exact draws as partners, unless they cost far more than the runs."""
        worthwhile = 0 if look.stay_apart else sweeps_in(self.chain, _DRAW_SHARE * look.horizon)
        sweeps = min(max(worthwhile or 0, _CHEAP_SWEEPS), sweeps_in(self.chain, self.limit) or 1)
        try:
            draws = exact_draws(self.chain, Context(0, self.resources).limited(sweeps), wait=False)
        except (NoMeetingError, NoScopeError):
            return comparison
        # Older runs show nearly as much, but only of the worst start and of an ordinary eps.
        will_do = self.x0 is None and eps is not None and SMALL_EPS <= eps <= _USUAL_GAP
        burning = max(self.chain.work(_BURN_IN * look.horizon), _TRIFLING_WORK)
        if will_do and not look.stay_apart and draw_work(self.chain, draws) > 2 * burning:
            return comparison
        # Half of all such draws share the start's mode, where an opposite start never does.
        if will_do and look.stay_apart and draws.sampler == ClusterSampler.name:
            return comparison
        return replace(comparison, partner=draws, is_exact=True)

    def _stuck(self, comparison: Comparison, reader: Reader) -> Findings:
        """Where starts stay apart, all that can be shown is that they still are at the limit."""
        t = _whole(np.linspace(0, self.limit, 9))
        burn_in = self.limit if self.x0 else 0  # the run's own start says nothing until it is older
        return self._trial(replace(comparison, burn_in=burn_in), reader, t, LANES // 2, 2048)

    def _until_mixed(
        self, comparison: Comparison, reader: Reader, end: int, level: float
    ) -> Findings:
        """Double the time of a trial until its gap is seen to fall to `level`."""
        while True:
            if not comparison.is_exact:
                comparison = replace(comparison, burn_in=min(_BURN_IN * end, self.limit))
            found = self._trial(comparison, reader, _whole(np.linspace(0, end, 11)), LANES, 4096)
            if found.time_to(min(level, _USUAL_GAP)) <= end or end == self.limit:
                return found
            end = min(2 * end, self.limit)

    def _typical(self, found: Findings) -> list[np.ndarray]:
        """Some distinct partners, as starts. They block a hub, for one, as no extreme does."""
        count = _TYPICAL_STARTS if self.chain.state_size <= _SMALL else 1
        batch = Batch(PILOT_KEY, np.arange(4 * count - 3))
        _, states, _ = found.experiment.comparison.begin(batch)
        if count > 1:  # sorting long rows is slow
            states = np.unique(states, axis=0)
        return [state[None] for state in states[:count]]

    def _size(self, found: Findings) -> int:
        """Runs for a limit within 2% if that is cheap, and within 15% even if that is dear."""
        experiment = found.experiment
        needed = experiment.t.clip(max=int(min(found.time_to(_USUAL_GAP / 2), self.limit)))
        affordable = WORK / experiment.comparison.work(needed)
        loss = _MARGIN * _flatness(found)  # as a share of the time, with a single run
        share = _LARGE_RUNS if is_large(self.chain) else 1
        if_cheap = min(affordable * share, (loss / 0.02) ** 2)
        wanted = max(if_cheap, min(_DEAR * affordable, (loss / 0.15) ** 2))
        return self._scaled(min(max(wanted, _FEWEST_RUNS * share), _MOST_RUNS))

    def _focused(self, found: Findings, eps: float | None, n_runs: int) -> Experiment:
        """Put the times where the answer lies, and fit the events at those."""
        chain = self.chain
        usual = max(found.time_to(_USUAL_GAP), 1)
        faintest = 1 / n_runs if eps is None else max(0.6 * eps, 1 / n_runs)
        # The trials so far may have had few runs, so this one looks further, and is then cut short.
        slack = 1 + _NOISE * _flatness(found) / math.sqrt(found.n_runs)
        latest = usual * (1 + _LONGEST_RELAXATION * math.log(max(_USUAL_GAP / faintest, 1)))
        # A faint slow part can outlast any such rule, and is worth waiting for at a small eps.
        latest = 16 * usual if faintest < SMALL_EPS else latest
        end = min(max(min(found.time_to(faintest), latest) * slack, 2), self.limit)
        begin = 0 if eps is None else min(found.time_to(min(eps + 0.45, (1 + eps) / 2)), end)
        # A look costs about a sweep, so a large state gets only a few in each.
        sweeps = end * chain.updates_per_step / chain.state_size
        points = 72
        if chain.state_size > _SMALL and eps is not None:
            few_will_do = is_large(chain) and eps >= ORDINARY_EPS
            points = 15 if few_will_do else int(np.clip(1.5 * sweeps, 18, 72))
        t = _whole(
            np.append(
                np.linspace(0, begin, points // 3), np.linspace(begin, math.ceil(end), points)
            )
        )
        comparison = found.experiment.comparison
        if not comparison.is_exact:
            burn_in = min(int(max(_BURN_IN * usual, end)) + 1, self.limit)
            comparison = replace(comparison, burn_in=burn_in)
        reader = found.experiment.reader
        fewest = min(max(2 * LANES, n_runs // 12), _MOST_FITTED)
        found = self._trial(comparison, reader, t, fewest, _MOST_FITTED, held_out=False)
        kept = np.searchsorted(t, found.time_to(faintest)) + 2
        return replace(found.experiment, t=t[:kept])

    def _trial(
        self,
        comparison: Comparison,
        reader: Reader,
        t: np.ndarray,
        fewest: int,
        most: int,
        *,
        held_out: bool = True,
    ) -> Findings:
        affordable = _TRIAL_SHARE * WORK * self.effort / comparison.work(t)
        share = _LARGE_TRIAL if is_large(self.chain) else 1
        n_runs = int(min(max(affordable, fewest), most) * share)
        key = key_from(PILOT_SEED, len(t))
        return trial(comparison, reader, t, n_runs, key, self.resources, held_out=held_out)

    def _scaled(self, n_runs: float) -> int:
        return max(int(n_runs * self.effort), LANES)


def _flatness(found: Findings) -> float:
    """The time in which the gap falls by a factor of e, as a share of the mixing time."""
    steps = max(found.time_to(_USUAL_GAP), 1)
    if steps == math.inf:
        return _LONGEST_RELAXATION
    share = found.time_to(_USUAL_GAP / math.e) / steps - 1
    return min(max(share, 1 / steps), _LONGEST_RELAXATION)


def _whole(times: np.ndarray) -> np.ndarray:
    return np.unique(times.round().astype(np.int64))
