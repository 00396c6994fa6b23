"""Runs from one start, each coupled with a partner that stands for the stationary law.

An experiment is such a comparison with its times and events, all fixed before the runs that count.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from engine.chains.base import Chain
from engine.chains.protocols import Unverified
from engine.chains.starts import Start
from engine.jobs.job import draw, draw_work
from engine.meeting import confidence
from engine.methods.events import fitting
from engine.methods.events.decay import Decay
from engine.runtime.batch import LANES, Batch, Stream
from engine.runtime.budget import SLIGHT_WORK
from engine.runtime.scheduling import Resources, Task
from engine.runtime.seeds import pilot_key
from engine.runtime.summaries import Sums

_COPY_WORK = 2  # of reading one number of a pair out of a kernel, and putting it back
_RUN_WORK = 150  # of observing one run, whatever its size
_MOST_VALUES = 1 << 19  # of states, in a chunk
_THEIR_SHARE = 0.2  # of the error probability; few runs have only the partner in an event


@dataclass(frozen=True, eq=False)
class Comparison:
    """The partner is a perfect sample, or else another start that is `burn_in` steps ahead.

    The coupling changes neither copy's law. It only takes the noise out of their difference.
    """

    chain: Chain
    start: Start
    partner: Start
    is_exact: bool = False
    burn_in: int = 0

    def begin(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return both copies at time 0, and which runs have a partner."""
        chain = self.chain
        x = batch.spread(chain.draw(self.start, batch.on(Stream.X_START)))
        y, drawn = draw(chain, self.partner, batch, Stream.Y_START)
        drawn = np.broadcast_to(drawn, len(batch))
        y = np.where(drawn[:, None], y, x)
        if self.burn_in:
            y = chain.advance(batch.on(Stream.LAG), y, 0, self.burn_in)
        return x, y, drawn

    def follow(
        self, batch: Batch, x: np.ndarray, y: np.ndarray, t: np.ndarray, now: int = 0
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield both copies at each time, from their states at `now`."""
        chain = self.chain
        if not isinstance(chain, Unverified):
            return batch.follow(chain.compared_kernel(), x, y, t, now)
        # Each copy steps alone on the same draws, so nothing rests on the user's coupling.
        paths = [batch.follow(chain.single_kernel(), copy, copy, t, now) for copy in (x, y)]
        return ((ours[0], theirs[0]) for ours, theirs in zip(*paths, strict=True))

    def work(self, steps: float, observations: int, statistics: float) -> float:
        """About the work of a run of so many steps. `statistics` is theirs, for one state."""
        chain = self.chain
        observing = _COPY_WORK * chain.state_size + 2 * statistics + _RUN_WORK
        moving = chain.work(self.burn_in + steps) + draw_work(chain, self.partner)
        return moving + observations * observing

    def task(self, function: Callable[[Batch], Any], key: int, work: float) -> Task[Any]:
        """A task whose chunks hide the cost of Python, if a run takes `work` an observation."""
        size = self.chain.state_size
        runs = min(2 * SLIGHT_WORK / work, _MOST_VALUES / size)
        return Task(function, key, LANES * max(int(runs / LANES), 1), 4 * size)

    @property
    def caveat(self) -> str:
        """What a bound from these runs assumes."""
        return self.chain.draw_caveat if self.is_exact else ""

    def least_distance(self, t: np.ndarray, apart: np.ndarray, *, worst: bool) -> np.ndarray:
        """Return the least distance d(t) to stationarity, if the copies' laws are so far `apart`.

        That is at most the sum of the copies' distances. The partner's is 0 for a perfect sample,
        and at most d(t) otherwise. From the worst start, a partner k times as old as t is within
        d(t) (2 d(t))^(k-1), by submultiplicativity.
        """
        if self.is_exact:
            return apart
        power = self.burn_in // np.maximum(t, 1) if worst else 0
        low = apart / 2
        high = apart
        for _ in range(40):  # `low` never passes the d at which the two distances add up to it
            middle = (low + high) / 2
            too_small = middle * (1 + np.minimum(2 * middle, 1) ** power) < apart
            low = np.where(too_small, middle, low)
            high = np.where(too_small, high, middle)
        return low


@dataclass(frozen=True, eq=False)
class Experiment:
    """What to run, when to observe it, and which events to count."""

    comparison: Comparison
    observer: fitting.Observer
    t: np.ndarray
    events: Sequence[fitting.Event] = ()  # none until a `pilot` has fitted them

    @property
    def work(self) -> float:
        """About the work of one run."""
        return self.comparison.work(self.t[-1], len(self.t), self.observer.work)

    @property
    def description(self) -> str:
        """What is watched, and what it is compared with."""
        partners = "older runs" if self.comparison.burn_in else "a second start"
        watched = " and ".join(statistic.name for statistic in self.observer.statistics)
        return f"{watched}, against {'perfect samples' if self.comparison.is_exact else partners}"

    def run(self, n_runs: int, key: int, resources: Resources) -> "Observed":
        task = self.comparison.task(self._sums, key, self.work / len(self.t))
        return Observed(self, resources.total(task, n_runs, "lower bound").total, n_runs)

    def pilot(self, level: float, n_runs: int, resources: Resources) -> "Observed":
        """Fit events for distances down to `level` to pilot runs, and return what those show.

        An event that is fitted to histograms flatters the runs that it was fitted to. So where
        there are enough for that, a third are held out to judge it.
        """

        def observe(batch: Batch) -> np.ndarray:
            path = self.comparison.follow(batch, *self.comparison.begin(batch)[:2], self.t)
            return np.array([[self.observer(x), self.observer(y)] for x, y in path])

        key = pilot_key("events", int(self.t[-1]))
        ours, theirs = self.collect(observe, n_runs, key, resources.local()).swapaxes(0, 1)
        fit = judge = slice(None)
        if n_runs >= fitting.MANY_RUNS:
            fit = slice(2 * n_runs // 3)
            judge = slice(2 * n_runs // 3, None)
        events = fitting.fitted(self.t, ours[:, fit], theirs[:, fit], level)
        sums = [
            fitting.differences(events, time, x[judge], y[judge], np.ones(1, bool)).sum(axis=0)
            for time, x, y in zip(self.t.tolist(), ours, theirs, strict=True)
        ]
        return Observed(replace(self, events=events), np.array(sums), len(ours[0, judge]))

    def collect(
        self, function: Callable[[Batch], np.ndarray], n_runs: int, key: int, resources: Resources
    ) -> np.ndarray:
        """Call a function on batches of the runs, and join its arrays along their third axis."""
        task = self.comparison.task(function, key, self.work / len(self.t))
        return np.concatenate(list(resources.chunks(task, n_runs, label="observing")), axis=2)

    def _sums(self, batch: Batch) -> Sums:
        starts, partners, drawn = self.comparison.begin(batch)
        path = self.comparison.follow(batch, starts, partners, self.t)
        return Sums.of(
            fitting.differences(self.events, t, self.observer(x), self.observer(y), drawn)
            for t, (x, y) in zip(self.t.tolist(), path, strict=True)
        )


class Observed:
    """What an experiment's runs showed.

    An event's *difference* is how much likelier it is for a run than for its partner.
    """

    def __init__(self, experiment: Experiment, sums: np.ndarray, n_runs: int) -> None:
        self.experiment = experiment
        self.n_runs = n_runs
        self._sums = sums.reshape(len(experiment.t), len(experiment.events), -1)

    def lower_band(self, alpha: float, *, worst: bool) -> np.ndarray:
        """Bounds on the distance at each time, which all hold but with probability `alpha`."""
        distances = self._least_distances(alpha / len(self.experiment.t), worst)
        return np.maximum.accumulate(distances[::-1])[::-1]  # the distance never rises

    def steps_above(self, eps: float, alpha: float, *, worst: bool) -> int | None:
        """Steps that reaching `eps` takes at least, but with probability `alpha`, if any are shown.

        This is fixed-sequence testing: the times are tested in order, up to the first failure. A
        false claim must pass the first time that is truly within `eps`, and needs no union bound.
        """
        is_above = self._least_distances(alpha, worst) > eps
        passed = self.experiment.t[np.logical_and.accumulate(is_above)]
        return int(passed[-1]) + 1 if len(passed) else None

    def _least_distances(self, alpha: float, worst: bool) -> np.ndarray:
        """A bound on the distance at each time, each of which fails with probability `alpha`.

        A difference is P(only our copy is in the event) - P(only its partner is). Each term has a
        Clopper-Pearson bound, with a union bound over the events.
        """
        n = self.n_runs
        level = alpha / len(self.experiment.events)
        ours = 1 - confidence.upper_limit(n - self._sums[..., 0], n, level * (1 - _THEIR_SHARE))
        theirs = confidence.upper_limit(self._sums[..., 1], n, level * _THEIR_SHARE)
        least = (ours - theirs).max(axis=1).clip(0)
        return self.experiment.comparison.least_distance(self.experiment.t, least, worst=worst)

    @functools.cached_property
    def decays(self) -> list[Decay]:
        """An estimate from each event. The distance is at least the largest."""
        by_event = self._sums.swapaxes(0, 1)
        return [Decay.fit(self.experiment.t, sums, self.n_runs) for sums in by_event]

    def time_to(self, level: float) -> float:
        """When the estimated distance falls to `level`."""
        return max(decay.time_to(level) for decay in self.decays)

    def time_error(self, steps: float) -> float | None:
        """The standard error of a time near `steps`: that of the difference, over its slope."""
        levels = [float(decay.at(steps)) for decay in self.decays]
        event = int(np.argmax(levels))
        decay = self.decays[event]
        # A small difference is extrapolated from where it was last clear, and has the error there.
        level = max(levels[event], min(30 / self.n_runs, 0.5))
        moment = np.searchsorted(self.experiment.t[:-1], decay.time_to(level))
        ours, theirs = self._sums[moment, event, :2] / self.n_runs
        error = math.sqrt((ours + theirs - (ours - theirs) ** 2) / self.n_runs)
        half = max(min(level, 1 - level) / 3, 1 / self.n_runs)
        fall = decay.time_to(level - half) - decay.time_to(level + half)
        return error * fall / (2 * half) if math.isfinite(fall) else None

    @property
    def slowest(self) -> int:
        """The number of the event whose difference is the last to fall far below the noise."""
        return int(np.argmax([decay.time_to(self.n_runs**-2) for decay in self.decays]))
