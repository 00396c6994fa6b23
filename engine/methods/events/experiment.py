"""A comparison with its times and events, all fixed before the runs that count."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from engine.meeting import confidence
from engine.methods.events import fitting
from engine.methods.events.comparison import Comparison
from engine.methods.events.decay import Decay
from engine.runtime.batch import Batch
from engine.runtime.scheduling import Resources
from engine.runtime.seeds import pilot_key
from engine.runtime.summaries import Sums

_THEIR_SHARE = 0.2  # of the error probability; few runs have only the partner in an event


@dataclass(frozen=True, eq=False)
class Experiment:
    """What to run, when to observe it, and which events to count."""

    comparison: Comparison
    observer: fitting.Observer
    t: np.ndarray
    events: list[fitting.Event]

    @property
    def work(self) -> float:
        """About the work of one run."""
        return self.comparison.work(self.t[-1], len(self.t), self.observer.work)

    @property
    def description(self) -> str:
        """What is watched, and what it is compared with."""
        partners = "older runs" if self.comparison.burn_in else "a second start"
        watched = " and ".join(statistic.name for statistic in self.observer.statistics)
        return f"{watched}, against {'exact draws' if self.comparison.is_exact else partners}"

    def run(self, n_runs: int, key: int, resources: Resources) -> "Observed":
        task = self.comparison.task(self._sums, key, self.work / len(self.t))
        return Observed(self, resources.total(task, n_runs, "lower bound").total, n_runs)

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
        passed = self.experiment.t[
            np.logical_and.accumulate(self._least_distances(alpha, worst) > eps)
        ]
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


def pilot(
    comparison: Comparison,
    observer: fitting.Observer,
    t: np.ndarray,
    level: float,
    n_runs: int,
    resources: Resources,
) -> Observed:
    """Fit events for distances down to `level` to pilot runs, and return what those show.

    An event that is fitted to histograms flatters the runs that it was fitted to. So where there
    are enough for that, a third are held out to judge it.
    """

    def observe(batch: Batch) -> np.ndarray:
        path = comparison.follow(batch, *comparison.begin(batch)[:2], t)
        return np.array([[observer(x), observer(y)] for x, y in path])

    work = comparison.work(t[-1], len(t), observer.work) / len(t)
    task = comparison.task(observe, pilot_key("events", int(t[-1])), work)
    chunks = resources.local().chunks(task, n_runs, label="pilot")
    ours, theirs = np.concatenate(list(chunks), axis=2).swapaxes(0, 1)
    fit = judge = slice(None)
    if n_runs >= fitting.MANY_RUNS:
        fit = slice(2 * n_runs // 3)
        judge = slice(2 * n_runs // 3, None)
    events = fitting.fitted(t, ours[:, fit], theirs[:, fit], level)
    sums = [
        fitting.differences(events, time, x[judge], y[judge], np.ones(1, bool)).sum(axis=0)
        for time, x, y in zip(t.tolist(), ours, theirs, strict=True)
    ]
    return Observed(
        Experiment(comparison, observer, t, events), np.array(sums), len(ours[0, judge])
    )
