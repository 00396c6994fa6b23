"""Exact draws at the stages of a path, and the pilot that decides where the stages go."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.chains.ferromagnets import ClusterSampler
from engine.chains.sites import SiteChain
from engine.chains.starts import Start
from engine.estimators.partition.paths import Path
from engine.jobs.exact_draws import all_drawn, exact_draws, uncapped
from engine.jobs.job import draw, draw_work
from engine.runtime.batch import LANES, Batch, Stream
from engine.runtime.context import Context
from engine.runtime.scheduling import Task
from engine.runtime.seeds import key_from
from engine.support.progress import Progress

_PILOT_DRAWS = 128
_MARGINAL_DRAWS = 256
_FIRST_POINTS = 9
_MOST_POINTS = 40
_PILOT_SHARE = 0.1
_HELD_VALUES = 1 << 21  # of states, at once
_STAGE_WORK = 1e6  # of building a stage, whatever its draws cost


class Point(NamedTuple):
    """What a pilot saw of S at one t, and how it drew there."""

    t: float
    mean: float
    variance: float
    start: Start
    work: float  # of a draw
    seconds: float  # of a draw; only to tell the user


@dataclass(frozen=True)
class Drawing:
    """The options that all draws of a call share."""

    context: Context

    def start(self, chain: SiteChain) -> Start:
        """Return how to draw from a chain. Once a pilot has coalesced, no draw is given up."""
        return uncapped(exact_draws(chain, self.context), self.context)

    def marginals(self, stage: SiteChain, start: Start) -> np.ndarray:
        """Count the values of each site, over some draws."""
        counts = functools.partial(_counts, stage, start)
        task = Task(counts, self.context.key(0), LANES, stage.state_size)
        return self.context.resources.local().total(task, _MARGINAL_DRAWS, "pilot")

    def point(self, path: Path, t: float) -> Point:
        stage = path.stage(t)
        start = self.start(stage)
        energies = functools.partial(_energies, path, stage, start)
        key = self.context.key(0, *t.as_integer_ratio())
        task = Task(energies, key, LANES, stage.state_size)
        chunks = self.context.resources.local().timed_chunks(task, _PILOT_DRAWS, label="pilot")
        parts, seconds = zip(*chunks, strict=True)
        seen = np.concatenate(parts)
        work = draw_work(stage, start) + _STAGE_WORK / _PILOT_DRAWS
        return Point(t, seen.mean(), seen.var(), start, work, sum(seconds) / _PILOT_DRAWS)

    def survey(self, path: Path, width: float, n_draws: int) -> "Survey":
        """Visit a path, from its end, and then halve the pieces that will take the most work.

        That stops when it has cost a fair share of the stages, with `n_draws` each, for `width`.
        """
        with Progress(None, "planning"):
            points = [self.point(path, t) for t in np.linspace(1, 0, _FIRST_POINTS).tolist()][::-1]
            while True:
                survey = Survey.of(path, points)
                spent = _PILOT_DRAWS * survey.works.sum()
                planned = n_draws * survey.cuts(width) @ survey.works
                if len(points) == _MOST_POINTS or spent > _PILOT_SHARE * planned:
                    return survey
                i = int(survey.loads.argmax())
                middle = self.point(path, (points[i].t + points[i + 1].t) / 2)
                points = [*points[: i + 1], middle, *points[i + 1 :]]


@dataclass(frozen=True, eq=False)
class Survey:
    """A path in pieces. Cutting a piece into m equal stages leaves a width of its `spread` / m."""

    path: Path
    points: list[Point]  # the ends of the pieces
    spreads: np.ndarray

    @classmethod
    def of(cls, path: Path, points: list[Point]) -> "Survey":
        ends, means, variances = np.array([point[:3] for point in points]).T
        lengths = np.diff(ends)
        # The mean of S rises at the rate of its variance. The means see a peak between two points.
        rises = np.maximum(np.diff(means), lengths * (variances[1:] + variances[:-1]) / 2)
        return cls(path, points, lengths * rises)

    @property
    def works(self) -> np.ndarray:
        """That of a draw at the upper end of each piece, where draws are usually the slowest."""
        return np.array([point.work for point in self.points[1:]])

    @property
    def loads(self) -> np.ndarray:
        """Each piece's share of the work, whose total is their sum squared over the width."""
        return np.sqrt(self.spreads * self.works)

    def cuts(self, width: float) -> np.ndarray:
        """The number of stages in each piece that leaves `width` for the least work."""
        return np.maximum(np.ceil(self.loads / self.works * self.loads.sum() / width), 1)


@dataclass(frozen=True, eq=False)
class Stages:
    """Work whose runs are stages. Each gives the mean of S over draws of its own."""

    path: Path
    times: np.ndarray
    numbers: np.ndarray  # of the stages at the points of a survey
    starts: list[Start]  # of those points; a stage draws as the next point up did
    n_draws: int

    def __call__(self, batch: Batch) -> list[float]:
        return [self._mean(i, batch) for i in batch.runs.tolist()]

    def _mean(self, i: int, batch: Batch) -> float:
        stage = self.path.stage(float(self.times[i]))
        start = self.starts[np.searchsorted(self.numbers, i)]
        if start.sampler != ClusterSampler.name:  # the stage's own sampler may be another
            start = Start.from_past(*start.tries)
        key = key_from(batch.key % 2**64, i)
        size = max(_HELD_VALUES // stage.state_size // LANES, 1) * LANES
        energies = []
        for first in range(0, self.n_draws, size):
            runs = np.arange(first, min(first + size, self.n_draws))
            energies.append(_energies(self.path, stage, start, Batch(key, runs, batch.stop)))
        return math.fsum(np.concatenate(energies)) / self.n_draws


def _places(stage: SiteChain, start: Start, batch: Batch) -> np.ndarray:
    states = all_drawn(*draw(stage, start, batch, Stream.X_START))
    return (states - stage.site_values.start) // stage.site_values.step


def _energies(path: Path, stage: SiteChain, start: Start, batch: Batch) -> np.ndarray:
    return path.energies(_places(stage, start, batch))


def _counts(stage: SiteChain, start: Start, batch: Batch) -> np.ndarray:
    n = stage.state_size
    q = len(stage.site_values)
    cells = _places(stage, start, batch) + q * np.arange(n)
    return np.bincount(cells.ravel(), minlength=n * q).reshape(n, q)
