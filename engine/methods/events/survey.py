"""A first pilot: pairs of copies are followed until no statistic tells them apart."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from engine._kernels.driver import UNMET
from engine.chains.statistics import Statistic, agreement_at
from engine.methods.events.experiment import Comparison
from engine.methods.events.fitting import MANY_RUNS, Observer, list_shift, normal_shift, shifts
from engine.runtime.batch import Batch
from engine.runtime.scheduling import Resources
from engine.runtime.seeds import pilot_key

FEWEST_PAIRS = 8
_GROWTH = 1.3  # of the time, from one observation to the next
_SIGNIFICANCE = 0.01  # of each test of whether the copies differ

Pair = tuple[np.ndarray, np.ndarray]


class Survey(NamedTuple):
    """How long the runs from a start are told apart from their partners, and by what."""

    pairs: "Pairs"
    time: float  # at which their distance falls to the level; infinite if it has not by the limit
    relaxation: float  # the steps in which it then falls by a factor of e
    observer: Observer
    n_runs: int  # that were followed to the end


@dataclass(frozen=True, eq=False)
class Pairs:
    """Some pilot runs of a comparison, which are kept in memory between observations."""

    comparison: Comparison
    origin: np.ndarray  # the start, or a slow state if the start is random
    level: float  # the distance above which the copies count as apart
    resources: Resources

    def begin(self, n_runs: int) -> Pair:
        """Both copies of each run at time 0."""
        return self._map(lambda batch: self.comparison.begin(batch)[:2], n_runs, 0)

    def advance(self, pair: Pair, now: int, end: int) -> Pair:
        """The same at the time `end`, from their states at `now`."""

        def steps(batch: Batch) -> Pair:
            x, y = (states[batch.runs] for states in pair)
            return next(self.comparison.follow(batch, x, y, np.array([end]), now))

        return self._map(steps, len(pair[0]), end - now)

    def median_meeting(self, pair: Pair, limit: int) -> float:
        """The median time that the pairs take to meet; infinite if that is beyond the limit."""
        chain = self.comparison.chain

        def starts(batch: Batch) -> list[np.ndarray]:
            return [states[batch.runs % len(states)] for states in pair]

        coupling = chain.tuned_coupling(chain.couplings[0], starts, limit * len(pair[0]))

        def meet(batch: Batch) -> list[np.ndarray]:
            return [batch.meet(*chain.meeting(coupling, *starts(batch)), limit)]

        (times,) = self._map(meet, len(pair[0]), limit)
        return float(np.median(np.where(times == UNMET, np.inf, times)))

    def have_contracted(self, pair: Pair, steps: int) -> bool:
        """Whether real-valued copies, which may never be equal, are all but so after `steps`."""
        if pair[0].dtype.kind != "f":
            return False
        distance = self.comparison.chain.distance
        x, y = self.advance(pair, 0, steps)
        return np.median(distance(x, y)) < 1e-3 * np.median(distance(y, np.roll(y, 1, axis=0)))

    def excess(self, pair: Pair) -> float:
        """By how much the largest shift exceeds that of the level, less a part of its margin."""
        statistics = [*self.statistics, agreement_at(self.origin, self._slow_sites(pair)), None]
        measured = (self._shift(statistic, pair) for statistic in statistics)
        return max(shift - margin / 3 for shift, margin in measured) - normal_shift(self.level)

    def survey(self, pair: Pair, now: int, limit: int, work: float, fewest: int) -> Survey:
        """Follow pairs from the time `now` until they are alike, for at most `limit` steps.

        Pairs are dropped on the way, down to `fewest`, so that the others take about `work`.
        """
        chain = self.comparison.chain
        statistics = list(self.statistics)
        slow_part = agreement_at(self.origin, np.arange(0))
        history: list[tuple[int, float]] = []  # each time, with the shift that was seen then
        last = pair
        while True:
            # The statistic that last told the copies apart is tried first, and is mostly enough.
            shift = 0.0
            for statistic in [*statistics, slow_part, None]:
                seen, margin = self._shift(statistic, pair)
                shift = max(shift, seen)
                if is_apart := seen > max(normal_shift(self.level), margin):
                    statistics.sort(key=lambda each: each is not statistic)
                    break
            history.append((now, shift))
            # A start may look typical at first, and show its nature only after a sweep.
            if now == limit or (now and not is_apart):
                break
            last = pair
            if len(sites := self._slow_sites(pair)):
                slow_part = agreement_at(self.origin, sites)
            end = min(max(math.ceil(_GROWTH * now), chain.sweep_steps // 2, 1), limit)
            n_runs = max(int(work / chain.work(end)), fewest)
            pair = self.advance((pair[0][:n_runs], pair[1][:n_runs]), now, end)
            now = end
        observer = Observer(self._useful(last), slow_part)
        time, relaxation = crossing(history, normal_shift(self.level))
        return Survey(self, math.inf if is_apart else time, relaxation, observer, len(pair[0]))

    @functools.cached_property
    def statistics(self) -> list[Statistic]:
        """All that the chain offers, for this origin."""
        return self.comparison.chain.statistics(self.origin)

    def _useful(self, pair: Pair) -> list[Statistic]:
        """The chain's first statistic and, if another shows more, all that show half as much."""
        first, *others = self.statistics
        sizes = {each: self._shift(each, pair)[0] for each in self.statistics}
        largest = max(sizes.values())
        return [first, *(each for each in others if sizes[first] < largest <= 2 * sizes[each])]

    def _shift(self, statistic: Statistic | None, pair: Pair) -> tuple[float, float]:
        """The largest shift among a statistic's columns, and its margin by Student's t-test.

        With no statistic, it is that of a list of states.
        """
        quantile = special.stdtrit(len(pair[0]) - 1, 1 - _SIGNIFICANCE)
        if statistic is None:
            size, error = list_shift(*pair) if len(pair[0]) >= MANY_RUNS else (0, 0)
            return size, quantile * error
        sizes, errors = shifts(statistic(pair[0]), statistic(pair[1]))
        best = np.argmax(sizes - quantile * errors)
        return sizes[best], quantile * errors[best]

    def _slow_sites(self, pair: Pair) -> np.ndarray:
        """The sites that keep their first value far more often than the average site does.

        A small slow part, such as a clique or a hub, hardly moves a statistic of the whole state.
        """
        ours, theirs = (states == self.origin for states in pair)
        kept = (ours > theirs).sum(axis=0, dtype=np.int16)
        surplus = kept - (ours < theirs).sum(axis=0, dtype=np.int16)
        top = int(surplus.max())
        by_chance = special.bdtrc(max(top - 1, 0), len(ours), kept.mean() / len(ours))
        if top < 1 or by_chance * len(kept) > _SIGNIFICANCE:
            return np.arange(0)
        return np.flatnonzero(surplus > 2 * top / 3)

    def _map(self, function: Callable[[Batch], Any], n_runs: int, steps: int) -> Any:
        """Call a function on batches of the runs, and join each of the arrays that it returns."""
        work = self.comparison.work(steps, 1, 0)
        task = self.comparison.task(function, pilot_key("survey"), work)
        chunks = self.resources.local().chunks(task, n_runs, label="pilot")
        return tuple(np.concatenate(arrays) for arrays in zip(*chunks, strict=True))


def crossing(history: list[tuple[int, float]], level: float) -> tuple[float, float]:
    """Return when a falling shift reaches `level`, and the steps of its last fall by a factor of e.

    Examples
    --------
    >>> history = [(t, 8 * math.exp(-t / 10)) for t in (0, 10, 20, 30)]
    >>> [round(steps, 1) for steps in crossing(history, 1)]
    [20.8, 10.0]
    """
    t = np.array([time for time, _ in history], float)
    # A shift that is far below the level is mostly noise, and one far above it tells no rate.
    logs = np.log(np.clip([shift / level for _, shift in history], math.exp(-1), math.exp(3)))
    logs = np.maximum.accumulate(logs[::-1])
    time, earlier = np.interp([0, 1], logs, t[::-1])
    return float(time), float(time - earlier)
