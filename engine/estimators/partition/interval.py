"""An interval for ln Z, from perfect samples along a path. See docs/proofs/counting.md."""

import contextlib
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from engine.chains.clusters import ClusterSampler
from engine.chains.occupancy import Occupancy
from engine.chains.pairwise import Pairwise
from engine.chains.sites import SiteChain
from engine.chains.starts import Start
from engine.chains.statistics import value_indices
from engine.estimators.partition import FIRST_POINTS, PILOT_DRAWS, Interval, Request
from engine.estimators.partition.paths import Path, TermsPath, path_to
from engine.jobs.job import draw, draw_work
from engine.jobs.perfect_samples import all_drawn, perfect_samples, uncapped
from engine.runtime.batch import LANES, Batch, Stream
from engine.runtime.budget import SLIGHT_WORK
from engine.runtime.context import Context
from engine.runtime.scheduling import Task
from engine.runtime.seeds import key_from
from engine.support.errors import NoMeetingError, NoScopeError
from engine.support.memory import require_memory
from engine.support.progress import Progress

_SHARES = 0.9, 0.09, 0.01  # of the error probability, for each attempt
_SLACK = 0.002  # of the width, for a path whose start is not known exactly
_MARGIN = 1.15  # a plan takes this many times the stages that its survey asks for
_MOST_DRAWS = 1e13
_POOLING = 8  # m stages are merged into this many times the root of m
_MOST_POINTS = 40
_PILOT_SHARE = 0.1  # of the planned work, after which a pilot adds no more points
_HELD_VALUES = 1 << 19  # the most sites, over all draws, that a stage holds at once


def simulated(chain: Pairwise | Occupancy, request: Request) -> Interval:
    """Return limits that miss with probability at most `alpha`, planned to be `width` apart.

    If they are further apart, fresh draws follow a better plan. Each attempt's share of `alpha` is
    fixed beforehand, so whichever is returned holds.
    """
    width, alpha, context, announce = request
    try:
        plan = _survey(path_to(chain, _SLACK * width), width, alpha, context)
    except NoMeetingError:
        why = "is too large to sum exactly, so it " if isinstance(chain, Pairwise) else ""
        raise NoMeetingError(
            f"{chain!r} {why}needs perfect samples to be counted, and coupling from the past had "
            "not coalesced in a pilot run. Its interactions or its fugacity may be too strong for "
            "that: try weaker ones, or to wait longer, pass a larger max_steps."
        ) from None
    except NoScopeError as error:
        cause = str(error).partition(":")[0]  # its remedies are for other calls
        raise NoScopeError(
            f"{chain!r} is too large to sum exactly, and has no perfect samples: {cause}"
        ) from None
    least, most = plan.path.known
    attempts = []
    for number, share in enumerate(_SHARES, 1):
        k = _draws_a_stage(width, share * alpha)
        markov = math.log(2 / (share * alpha)) / k
        stages = plan.stages((width - 2 * markov - (most - least)) / _MARGIN, k)
        cuts = np.diff(stages.numbers)
        announce(stages.n_draws * float(cuts @ [point.seconds for point in plan.points[1:]]))
        task = Task(stages, context.key(number), 1, chain.state_size)
        chunks = context.resources.chunks(task, len(stages.times), label="stages")
        averages = Averages(*np.concatenate(list(chunks)).T)
        attempts.append(found := _interval(stages, averages, markov))
        if found.high - found.low <= width:
            break
        # This attempt is a far closer survey than the pilot was.
        gaps = np.diff(stages.times) * np.diff(averages.mean)
        seen = cuts * np.add.reduceat(gaps, stages.numbers[:-1])
        plan = replace(plan, spreads=_MARGIN * np.maximum(plan.spreads, seen))
    best = min(attempts, key=lambda each: each.high - each.low)
    return best._replace(n_draws=sum(each.n_draws for each in attempts))


def _interval(stages: "Stages", averages: "Averages", markov: float) -> Interval:
    """The result of one attempt. `markov` is the term that Markov's inequality adds to a limit."""
    lengths = np.diff(stages.times)
    least, most = stages.path.known
    low = least + math.fsum(averages.after) - markov
    high = most + math.fsum(averages.before) + markov
    # The midpoint is nearly the trapezoid rule for the integral of the mean of S. It is taken
    # before any limit is tightened, since tightening only one would move it.
    weights = np.convolve(lengths, [0.5, 0.5])
    noise = math.sqrt(weights**2 @ averages.variance / stages.n_draws)
    error = math.hypot(noise, (most - least) / 2)
    floor, ceiling = stages.path.bounds
    values = np.clip([low, (low + high) / 2, high], floor, ceiling)
    low, estimate, high = sorted(values.tolist())  # limits that cross have missed already
    error = min(error, (ceiling - floor) / 2)
    return Interval(estimate, low, high, stages.n_draws * len(stages.times), error)


def _draws_a_stage(width: float, alpha: float) -> int:
    """Half of the width goes to Markov's inequality, and the rest to the stages' lengths."""
    return LANES * math.ceil(4 * math.log(2 / alpha) / width / LANES)


def _survey(path: Path, width: float, alpha: float, context: Context) -> "Survey":
    """Survey the path that starts at the model's marginals, which is far shorter, or else `path`.

    Draws by way of clusters need fields of one sign, which the shorter path does not keep.
    """
    plan = width / 2, _draws_a_stage(width, alpha), context
    if isinstance(path, TermsPath) and path.can_be_fitted:
        last = path.stage(1.0)
        start = uncapped(perfect_samples(last, context), context)
        if start.sampler != ClusterSampler.name:
            with contextlib.suppress(NoMeetingError):
                fitted = Survey.refined(path.fitted(_marginals(last, start, context)), *plan)
                if all(point.start.sampler != ClusterSampler.name for point in fitted.points):
                    return fitted
    return Survey.refined(path, *plan)


def _marginals(stage: SiteChain, start: Start, context: Context) -> np.ndarray:
    """Count the values of each site, in a pilot's draws.

    Noise in these adds about (sites / draws) to the variance of S, so each site gets a draw.
    """
    n = stage.state_size
    q = len(stage.site_values)

    def counts(batch: Batch) -> np.ndarray:
        cells = _indices(stage, start, batch) + q * np.arange(n)
        return np.bincount(cells.ravel(), minlength=n * q).reshape(n, q)

    task = Task(counts, context.key(0), LANES, n)
    return context.resources.local().total(task, max(n, PILOT_DRAWS), "pilot")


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
        start = uncapped(perfect_samples(stage, context), context)

        def energies(batch: Batch) -> np.ndarray:
            return path.energies(_indices(stage, start, batch))

        task = Task(energies, context.key(0, *t.as_integer_ratio()), LANES, stage.state_size)
        chunks = context.resources.local().timed_chunks(task, PILOT_DRAWS, label="pilot")
        parts, seconds = zip(*chunks, strict=True)
        seen = np.concatenate(parts)
        work = draw_work(stage, start) + SLIGHT_WORK / PILOT_DRAWS  # building a stage takes some
        return cls(t, seen.mean(), seen.var(), start, work, sum(seconds) / PILOT_DRAWS)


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

    @classmethod
    def refined(cls, path: Path, width: float, n_draws: int, context: Context) -> "Survey":
        """Visit a path from its end, and then halve the pieces that will take the most work.

        The halving stops when the pilot has cost a share of the stages that it plans: enough for
        `width`, with `n_draws` each.
        """
        with Progress(None, "planning"):
            times = np.linspace(1, 0, FIRST_POINTS).tolist()
            points = [PilotPoint.at(path, t, context) for t in times][::-1]
            while True:
                found = cls.of(path, points)
                spent = PILOT_DRAWS * found.works.sum()
                planned = n_draws * found.cuts(width) @ found.works
                if len(points) == _MOST_POINTS or spent > _PILOT_SHARE * planned:
                    return found
                i = int(found.loads.argmax())
                middle = (points[i].t + points[i + 1].t) / 2
                points.insert(i + 1, PilotPoint.at(path, middle, context))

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

    def stages(self, width: float, k: int) -> "Stages":
        """Cut each piece into equal stages of k draws each, enough to leave `width`.

        Building a stage's model costs more than k draws. So j stages are merged into one, with k
        pools of j draws, which leaves the same width while the weights in a pool are much alike.
        """
        cuts = self.cuts(width)
        if not k * cuts.sum() <= _MOST_DRAWS:
            raise ValueError(
                f"rel_error needs about {cuts.sum():.1e} stages of {k:,} perfect samples: raise it"
            )
        pool = max(math.isqrt(int(cuts.sum())) // _POOLING, 1)
        cuts = np.ceil(cuts / pool)
        require_memory("the stages that rel_error needs", 100 * cuts.sum())
        numbers = np.concatenate([[0], np.cumsum(cuts)]).astype(np.int64)
        times = np.interp(np.arange(numbers[-1] + 1), numbers, [point.t for point in self.points])
        starts = [point.start for point in self.points]
        return Stages(self.path, times, numbers, starts, k * pool, pool)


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
            indices = _indices(stage, start, Batch(key, runs, batch.stop))
            energies.append(self.path.energies(indices))
        return np.concatenate(energies)


def _indices(stage: SiteChain, start: Start, batch: Batch) -> np.ndarray:
    """A perfect sample for each run, as the indices of its values."""
    return value_indices(all_drawn(*draw(stage, start, batch, Stream.X_START)), stage.site_values)
