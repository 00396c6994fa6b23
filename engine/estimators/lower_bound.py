"""`lower_bound`: a certified lower band, from a statistic that tells two laws apart."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from engine.chains.base import Chain, as_chain
from engine.chains.starts import Start
from engine.jobs.claim import stationarity_from
from engine.jobs.job import draw, draw_work
from engine.jobs.planning import exact_draws, sweeps_in
from engine.runtime.batch import LANES, MOST_RUNS, Batch, Stream
from engine.runtime.scheduling import Resources, Task
from engine.runtime.seeds import PILOT_KEY, key_from, seed_from
from engine.support import arguments, axes, wording
from engine.support.curves import as_steps, plain
from engine.support.errors import NoMeetingError, NoScopeError
from engine.support.progress import shown_as
from engine.support.status import Status

_TRIAL_RUNS = 64
_TRIAL_NOISE = 0.3  # a gap that two trial samples of one law seldom reach
_THRESHOLDS = 1024
_CHEAP_SWEEPS = 200  # of an exact draw
_DRAW_SHARE = 8  # a dearer draw may still take this many times the steps of a run


@dataclass(frozen=True, eq=False, repr=False)
class LowerBound:
    """A lower bound on the distance to stationarity, which holds at all times at once.

    Attributes
    ----------
    t, values : arrays
        The times that were looked at, and the bound at each.
    scope : {"worst", "start"}
    status : Status
    chain, unit, subject, method, caveat : str
    confidence_level : float
    n_runs, seed : int
    """

    t: np.ndarray
    values: np.ndarray
    scope: str
    chain: str
    unit: str
    subject: str
    method: str
    confidence_level: float
    n_runs: int
    seed: int
    status: Status
    caveat: str

    def lower(self, t: ArrayLike) -> Any:
        """Return the bound after `t` steps: a float for a number, or an array for an array."""
        return plain(np.append(self.values, 0)[np.searchsorted(self.t, as_steps(t))])

    def steps_to(self, eps: float) -> int | None:
        """Return a number of steps that reaching `eps` takes at least, or None if none is shown."""
        above = self.t[self.values > arguments.fraction("eps", eps)]
        return int(above[-1]) + 1 if len(above) else None

    def plot(self, ax: axes.Axes | None = None) -> axes.Axes:
        """Draw the bound against time on `ax`, or on new axes, and return the axes."""
        ax = axes.given_or_new(ax)
        label = f"lower bound, {wording.percent(self.confidence_level)} confidence"
        ax.step(self.t, self.values, where="pre", label=label)
        title = self.chain, f"Lower bound on {self.subject}"
        return axes.finish(ax, self.unit, axes.DISTANCE, *title)

    def __repr__(self) -> str:
        steps = self.steps_to(0.25)
        found = f"reaching 0.25 takes at least {steps or 0:,} {self.unit}"
        return wording.lines(
            f"Lower bound for {self.chain}",
            bounding=self.subject,
            result=found if steps else "a distance above 0.25 is not established",
            status=wording.surety(
                self.status, self.confidence_level, self.caveat, wording.AT_ALL_TIMES
            ),
            method=self.method,
            runs=f"{self.n_runs:,} from seed {self.seed}",
        )


@shown_as("lower bound")
def lower_bound(
    chain: Chain,
    n_runs: int,
    *,
    x0: Any = None,
    confidence_level: float = 0.99,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> LowerBound:
    """Bound the distance to stationarity from below, from `x0` or from the worst start.

    The largest gap between the distribution functions of a statistic under two laws is at most
    their distance, and the Dvoretzky-Kiefer-Wolfowitz inequality bounds its sampling error. Runs
    are compared with exact stationary draws. Where there are none, they are compared with runs from
    another start, or with themselves at a later time, which gives half the gap.

    The statistic is the number of sites that differ from the start; for a matrix, a ranking of the
    states by how near the start they are. The times, up to `max_steps`, are chosen by trial runs on
    streams of their own. The other arguments are those of `meeting_times`.

    Examples
    --------
    >>> import engine
    >>> 140 < engine.lower_bound(engine.Hypercube(64), 20_000, rng=0).steps_to(0.25) <= 162
    True
    """
    n_runs = arguments.whole("n_runs", n_runs, low=1, high=MOST_RUNS)
    level = arguments.fraction("confidence_level", confidence_level)
    max_steps = arguments.max_steps(max_steps)
    seed = seed_from(rng)
    resources = Resources(workers, executor)
    return design(as_chain(chain, x0), x0, max_steps, resources).run(n_runs, level, seed, resources)


@dataclass(frozen=True, eq=False)
class Comparison:
    """A test that is fixed before its runs. Called on a batch, it counts values by threshold."""

    chain: Chain
    x0: Start | None
    start: Start
    other: Start | None  # None compares the runs with themselves at the last time
    is_stationary: bool
    statistic: Callable[[np.ndarray], np.ndarray]
    t: np.ndarray
    thresholds: np.ndarray

    def values(self, batch: Batch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """At each time, the statistic of the runs and of what they are compared with."""
        starts = self.chain.draw(self.start, batch.on(Stream.X_START))
        ours = self._path(batch, starts)
        if self.other is None:
            return zip(ours, itertools.repeat(np.empty(0)))
        others, drawn = draw(self.chain, self.other, batch, Stream.Y_START)
        if not self.is_stationary:
            return zip(ours, self._path(batch, others), strict=True)
        known = self.statistic(batch.spread(others))[np.broadcast_to(drawn, len(batch))]
        return zip(ours, itertools.repeat(known))

    def _path(self, batch: Batch, starts: np.ndarray) -> Iterator[np.ndarray]:
        path = batch.follow(self.chain.single_kernel(), starts, starts, self.t)
        return (self.statistic(x) for x, _ in path)

    def __call__(self, batch: Batch) -> np.ndarray:
        return np.array([[self.count(side) for side in sides] for sides in self.values(batch)])

    def listed(self, batch: Batch) -> list[np.ndarray]:
        """The values themselves, for a trial."""
        return [side for sides in self.values(batch) for side in sides]

    def count(self, values: np.ndarray) -> np.ndarray:
        """How many values are at most each threshold, and then how many there are."""
        return np.append(np.searchsorted(np.sort(values), self.thresholds, "right"), len(values))

    def gaps(self, counts: np.ndarray, n_runs: int) -> np.ndarray:
        """The largest gap between the two distribution functions at each time."""
        ours = counts[:, 0]
        theirs = counts[-1:, 0] if self.other is None else counts[:, 1]
        missing = n_runs - theirs[:, -1]  # a draw that did not finish could have been anything
        return (abs(ours - theirs)[:, :-1].max(axis=1) - missing) / n_runs

    def work(self) -> float:
        """About the work of one run."""
        if self.other is not None and self.is_stationary:
            return self.chain.work(self.t[-1]) + draw_work(self.chain, self.other)
        return self.chain.work(self.t[-1]) * (1 if self.other is None else 2)

    def task(self, function: Callable[[Batch], Any], key: int) -> Task[Any]:
        return Task(function, key, LANES, self.chain.state_size)

    def run(self, n_runs: int, level: float, seed: int, resources: Resources) -> LowerBound:
        counts = resources.total(self.task(self, key_from(seed)), n_runs)
        # Half of the error probability goes to each side, and is shared among that side's samples.
        samples = len(self.t), 1 if self.is_stationary or self.other is None else len(self.t)
        noise = sum(math.sqrt(math.log(4 * k / (1 - level)) / (2 * n_runs)) for k in samples)
        values = (self.gaps(counts, n_runs) - noise).clip(0) / (1 if self.is_stationary else 2)
        values = np.maximum.accumulate(values[::-1])[::-1]  # the distance never rises
        against = "a later time" if self.other is None else "a second start"
        method = f"{self.chain.statistic_name}, against "
        method += "exact draws" if self.is_stationary else against
        scope = "start"
        subject = stationarity_from(self.x0)
        if self.x0 is None:
            scope = "worst"
            subject = "the distance to stationarity from the worst start"
        return LowerBound(
            t=self.t,
            values=values,
            scope=scope,
            chain=repr(self.chain),
            unit=self.chain.unit,
            subject=subject,
            method=method,
            confidence_level=level,
            n_runs=n_runs,
            seed=seed,
            status=Status.CERTIFIED,
            caveat=self.chain.draw_caveat if self.is_stationary else "",
        )


def design(chain: Chain, x0: Any, max_steps: int | None, resources: Resources) -> Comparison:
    """Choose the start, the comparison, the times and the thresholds."""
    given = None if x0 is None else chain.read_start("x0", x0)
    limit = chain.pilot_max_steps if max_steps is None else max_steps
    if given is not None and given.kind == "state" and given.array is not None:
        origin = given.array
        second = None
    else:
        origin, second = chain.extremes()[:2]
    nothing = np.empty(0)
    test = Comparison(
        chain=chain,
        x0=given,
        start=given or Start("state", origin),
        other=Start("state", second) if given is None else None,
        is_stationary=False,
        statistic=chain.statistic(origin),
        t=nothing,
        thresholds=nothing,
    )
    most_sweeps = sweeps_in(chain, limit) or 1
    test = _with_draws(test, min(_CHEAP_SWEEPS, most_sweeps), resources)
    test = _with_times(test, limit, resources)
    sweeps = min(sweeps_in(chain, _DRAW_SHARE * int(test.t[-1])) or 1, most_sweeps)
    if not test.is_stationary and sweeps > _CHEAP_SWEEPS:
        return _with_draws(test, sweeps, resources)
    return test


def _with_draws(test: Comparison, sweeps: int, resources: Resources) -> Comparison:
    """Compare with exact draws, if they can be had in so many sweeps."""
    try:
        draws = exact_draws(test.chain, resources, sweeps, wait=False)
    except (NoMeetingError, NoScopeError):
        return test
    return replace(test, other=draws, is_stationary=True)


def _with_times(test: Comparison, limit: int, resources: Resources) -> Comparison:
    """Double the time until trial runs show no gap, and choose times and thresholds from them."""
    chain = test.chain
    end = min(max(4 * chain.state_size // chain.updates_per_step, 4), limit)
    while True:
        test = replace(test, t=np.array([0, end // 8, end // 4, end // 2, end]))
        chunks = list(
            resources.local().chunks(test.task(test.listed, PILOT_KEY), _TRIAL_RUNS, label="pilot")
        )
        values = [np.concatenate(parts) for parts in zip(*chunks, strict=True)]
        seen = np.unique(np.concatenate(values))
        test = replace(test, thresholds=seen[:: len(seen) // _THRESHOLDS + 1])
        counts = np.array([test.count(part) for part in values]).reshape(len(test.t), 2, -1)
        if (
            test.gaps(counts, _TRIAL_RUNS)[2 if test.other is None else -1] < _TRIAL_NOISE
            or end == limit
        ):
            break
        end = min(2 * end, limit)
    end = min(2 * end, limit)
    times = np.concatenate(
        [[0], np.geomspace(end / 1024, end / 32, 12), np.geomspace(end / 32, end, 80)]
    )
    return replace(test, t=np.unique(times.round().astype(np.int64)))
