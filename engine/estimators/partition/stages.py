"""Exact draws at the stages of a path, and the pilot that decides where the stages go."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from engine.chains.ferromagnets import ClusterSampler
from engine.chains.sites import SiteChain
from engine.chains.starts import Start
from engine.estimators.partition.paths import Path
from engine.jobs.exact_draws import all_drawn, exact_draws, uncapped
from engine.jobs.job import draw, draw_work
from engine.runtime.batch import LANES, Batch, Stream
from engine.runtime.budget import SLIGHT_WORK
from engine.runtime.context import Context
from engine.runtime.scheduling import Task
from engine.runtime.seeds import key_from
from engine.support.progress import Progress

PILOT_DRAWS = 128  # at each point
FIRST_POINTS = 9  # evenly spaced, which every pilot visits
_MOST_POINTS = 40
_PILOT_SHARE = 0.1  # of the planned work, after which a pilot adds no more points
_HELD_VALUES = 1 << 19  # the most sites, over all draws, that a stage holds at once


class PilotPoint(NamedTuple):
    """The mean and the variance of S in a pilot's draws at one t, and how it drew them."""

    t: float
    mean: float
    variance: float
    start: Start
    work: float  # of a draw
    seconds: float  # of a draw; only to tell the user

    @classmethod
    def at(cls, path: Path, t: float, context: Context) -> "PilotPoint":
        stage = path.stage(t)
        start = uncapped(exact_draws(stage, context), context)
        energies = functools.partial(_energies, path, stage, start)
        task = Task(energies, context.key(0, *t.as_integer_ratio()), LANES, stage.state_size)
        chunks = context.resources.local().timed_chunks(task, PILOT_DRAWS, label="pilot")
        parts, seconds = zip(*chunks, strict=True)
        seen = np.concatenate(parts)
        work = draw_work(stage, start) + SLIGHT_WORK / PILOT_DRAWS  # building a stage takes some
        return cls(t, seen.mean(), seen.var(), start, work, sum(seconds) / PILOT_DRAWS)


def marginals(stage: SiteChain, start: Start, context: Context) -> np.ndarray:
    """Count the values of each site, in a pilot's draws.

    Noise in these adds about (sites / draws) to the variance of S, so each site gets a draw.
    """
    task = Task(functools.partial(_counts, stage, start), context.key(0), LANES, stage.state_size)
    return context.resources.local().total(task, max(stage.state_size, PILOT_DRAWS), "pilot")


def survey(path: Path, width: float, n_draws: int, context: Context) -> "Survey":
    """Visit a path from its end, and then halve the pieces that will take the most work.

    The halving stops when the pilot has cost a share of the stages that it plans: enough for
    `width`, with `n_draws` each.
    """
    with Progress(None, "planning"):
        times = np.linspace(1, 0, FIRST_POINTS).tolist()
        points = [PilotPoint.at(path, t, context) for t in times][::-1]
        while True:
            found = Survey.of(path, points)
            spent = PILOT_DRAWS * found.works.sum()
            planned = n_draws * found.cuts(width) @ found.works
            if len(points) == _MOST_POINTS or spent > _PILOT_SHARE * planned:
                return found
            i = int(found.loads.argmax())
            points.insert(i + 1, PilotPoint.at(path, (points[i].t + points[i + 1].t) / 2, context))


@dataclass(frozen=True, eq=False)
class Survey:
    """A path in pieces. Cutting a piece into m equal stages leaves a width of its `spread` / m."""

    path: Path
    points: list[PilotPoint]  # the ends of the pieces
    spreads: np.ndarray

    @classmethod
    def of(cls, path: Path, points: list[PilotPoint]) -> "Survey":
        ends, means, variances = np.array([point[:3] for point in points]).T
        lengths = np.diff(ends)
        # The mean of S rises at the rate of its variance, so there are two estimates of its rise.
        # Only the difference of the means notices a peak of the variance between two points.
        rises = np.maximum(np.diff(means), lengths * (variances[1:] + variances[:-1]) / 2)
        return cls(path, points, lengths * rises)

    @property
    def works(self) -> np.ndarray:
        """The work of a draw at the upper end of each piece, where draws are usually slowest."""
        return np.array([point.work for point in self.points[1:]])

    @property
    def loads(self) -> np.ndarray:
        """Each piece's relative share of the work. The total work is sum(loads) ** 2 / width."""
        return np.sqrt(self.spreads * self.works)

    def cuts(self, width: float) -> np.ndarray:
        """The number of stages in each piece that leaves `width` for the least work."""
        return np.maximum(np.ceil(self.loads / self.works * self.loads.sum() / width), 1)


class Averages(NamedTuple):
    """What the draws of a stage show of S, and of the rise of ln Z on either side of the stage."""

    mean: Any
    variance: Any
    before: Any  # the rise from the stage before, which this overestimates on average
    after: Any  # the rise to the next stage, which this underestimates


@dataclass(frozen=True, eq=False)
class Stages:
    """A task whose runs are stages. Each gives the `Averages` of its draws."""

    path: Path
    times: np.ndarray
    numbers: np.ndarray  # of the stages at the points of a survey
    starts: list[Start]  # of those points; a stage draws in the way of the next point above it
    n_draws: int
    pool: int  # draws whose ratios of weights are averaged before the logarithm is taken

    def __call__(self, batch: Batch) -> list[Averages]:
        return [self._averages(i, batch) for i in batch.runs.tolist()]

    def _averages(self, i: int, batch: Batch) -> Averages:
        seen = self._draw(i, batch)
        mean = math.fsum(seen) / self.n_draws
        pools = (seen - mean).reshape(self.pool, -1)

        def rise_to(other: int) -> float:
            length = self.times[min(max(other, 0), len(self.times) - 1)] - self.times[i]
            logs = np.logaddexp.reduce(length * pools) - math.log(self.pool)
            return length * mean + logs.mean()

        return Averages(mean, seen.var(), -rise_to(i - 1), rise_to(i + 1))

    def _draw(self, i: int, batch: Batch) -> np.ndarray:
        """S for each draw of stage i."""
        stage = self.path.stage(float(self.times[i]))
        start = self.starts[np.searchsorted(self.numbers, i)]
        if start.sampler != ClusterSampler.name:  # the usual sampler changes with the fugacity
            start = Start.from_past(*start.tries)
        key = key_from(batch.key % 2**64, i)
        size = max(_HELD_VALUES // stage.state_size // LANES, 1) * LANES
        energies = []
        for first in range(0, self.n_draws, size):
            runs = np.arange(first, min(first + size, self.n_draws))
            energies.append(_energies(self.path, stage, start, Batch(key, runs, batch.stop)))
        return np.concatenate(energies)


def _indices(stage: SiteChain, start: Start, batch: Batch) -> np.ndarray:
    states = all_drawn(*draw(stage, start, batch, Stream.X_START))
    values = stage.site_values
    return (states - values.start) // values.step if values.start else states


def _energies(path: Path, stage: SiteChain, start: Start, batch: Batch) -> np.ndarray:
    return path.energies(_indices(stage, start, batch))


def _counts(stage: SiteChain, start: Start, batch: Batch) -> np.ndarray:
    n = stage.state_size
    q = len(stage.site_values)
    cells = _indices(stage, start, batch) + q * np.arange(n)
    return np.bincount(cells.ravel(), minlength=n * q).reshape(n, q)
