"""A comparison with its times and events, all fixed before the runs that count."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from engine.gaps import events
from engine.gaps.comparison import Comparison
from engine.gaps.decay import Decay
from engine.meeting import confidence
from engine.runtime.batch import Batch
from engine.runtime.scheduling import Resources
from engine.runtime.sums import Sums

_SECANT = 3  # a gap's fall is measured over this part of its distance from 0 or 1, on each side
_THEIR_SHARE = 0.2  # of the error probability; few runs have only the partner in an event


@dataclass(frozen=True, eq=False)
class Experiment:
    """What to run and what to look for."""

    comparison: Comparison
    reader: events.Reader
    t: np.ndarray
    events: list[events.Event]

    def run(self, n_runs: int, key: int, resources: Resources) -> "Findings":
        task = self.comparison.task(self._sums, key, self.t)
        return Findings(self, resources.total(task, n_runs, "lower limit").total, n_runs)

    def _sums(self, batch: Batch) -> Sums:
        starts, partners, drawn = self.comparison.begin(batch)
        path = self.comparison.follow(batch, starts, partners, self.t)
        return Sums.of(
            events.differences(self.events, i, self.reader(x), self.reader(y), drawn)
            for i, (x, y) in enumerate(path)
        )


class Findings:
    """What an experiment's runs showed."""

    def __init__(self, experiment: Experiment, sums: np.ndarray, n_runs: int) -> None:
        self.experiment = experiment
        self.n_runs = n_runs
        self._sums = sums.reshape(len(experiment.t), len(experiment.events), -1)

    def lower_band(self, alpha: float, *, worst: bool) -> np.ndarray:
        """Limits on the distance at each time, which all hold but with probability `alpha`."""
        distances = self._least_distances(alpha / len(self.experiment.t), worst)
        return np.maximum.accumulate(distances[::-1])[::-1]  # the distance never rises

    def steps_above(self, eps: float, alpha: float, *, worst: bool) -> int | None:
        """Steps that reaching `eps` takes at least, but with probability `alpha`, if any are shown.

        The times are tested in order, up to the first failure. A false claim must pass the first
        time that is truly within `eps`, so the times need no union bound.
        """
        passed = self.experiment.t[
            np.logical_and.accumulate(self._least_distances(alpha, worst) > eps)
        ]
        return int(passed[-1]) + 1 if len(passed) else None

    def _least_distances(self, alpha: float, worst: bool) -> np.ndarray:
        """A limit on the distance at each time, each of which fails with probability `alpha`.

        An event's gap is P(only our copy is in it) - P(only theirs is). Each has an exact binomial
        limit, with a union bound over the events.
        """
        n = self.n_runs
        level = alpha / len(self.experiment.events)
        ours = 1 - confidence.upper_limit(n - self._sums[..., 0], n, level * (1 - _THEIR_SHARE))
        theirs = confidence.upper_limit(self._sums[..., 1], n, level * _THEIR_SHARE)
        gaps = (ours - theirs).max(axis=1).clip(0)
        return self.experiment.comparison.least_distance(self.experiment.t, gaps, worst=worst)

    @functools.cached_property
    def decays(self) -> list[Decay]:
        """An estimate from each event. The distance is at least the largest."""
        by_event = self._sums.swapaxes(0, 1)
        return [Decay.fit(self.experiment.t, sums, self.n_runs) for sums in by_event]

    def time_to(self, level: float) -> float:
        """When the estimated distance falls to `level`."""
        return max(decay.time_to(level) for decay in self.decays)

    def time_error(self, steps: float) -> float | None:
        """The standard error of a time near `steps`: that of the gap there, over the gap's fall."""
        gaps = [float(decay.at(steps)) for decay in self.decays]
        event = int(np.argmax(gaps))
        decay = self.decays[event]
        # A faint gap is not read off the runs, but carried on from where it was last plain.
        level = max(gaps[event], min(30 / self.n_runs, 0.5))
        moment = np.searchsorted(self.experiment.t[:-1], decay.time_to(level))
        ours, theirs = self._sums[moment, event, :2] / self.n_runs
        error = math.sqrt((ours + theirs - (ours - theirs) ** 2) / self.n_runs)
        half = max(min(level, 1 - level) / _SECANT, 1 / self.n_runs)
        fall = decay.time_to(level - half) - decay.time_to(level + half)
        return error * fall / (2 * half) if math.isfinite(fall) else None

    def slowest(self, level: float) -> int:
        """The number of the event that is the last to fall to `level`."""
        return int(np.argmax([decay.time_to(level) for decay in self.decays]))

    def relaxation(self, level: float) -> float:
        """The steps in which the estimate falls by a factor of e, in the end."""
        rate = self.decays[self.slowest(level)].rate
        return 1 / rate if rate else math.inf


def trial(
    comparison: Comparison,
    reader: events.Reader,
    t: np.ndarray,
    n_runs: int,
    key: int,
    resources: Resources,
    *,
    held_out: bool = True,
) -> Findings:
    """Fit events to trial runs, and say what they show.

    Events that are fitted to histograms flatter the runs that they were fitted to. So with
    `held_out`, half of many runs are kept for judging.
    """

    def read(batch: Batch) -> np.ndarray:
        path = comparison.follow(batch, *comparison.begin(batch)[:2], t)
        return np.array([[reader(x), reader(y)] for x, y in path])

    task = comparison.task(read, key, t)
    chunks = resources.local().chunks(task, n_runs, label="pilot")
    ours, theirs = np.concatenate(list(chunks), axis=2).swapaxes(0, 1)
    fit = judge = slice(None)
    if held_out and n_runs >= 2 * events.MANY_RUNS:
        fit, judge = slice(n_runs // 2), slice(n_runs // 2, None)
    found = events.fitted(ours[:, fit], theirs[:, fit])
    drawn = np.ones(1, bool)
    sums = [
        events.differences(found, i, ours[i, judge], theirs[i, judge], drawn).sum(axis=0)
        for i in range(len(t))
    ]
    return Findings(
        Experiment(comparison, reader, t, found), np.array(sums), ours[0, judge].shape[0]
    )
