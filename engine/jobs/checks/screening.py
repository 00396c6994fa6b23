"""Tests whether two samplers have one law: screen many events, and retest the most suspicious.

1. A small trial sample chooses the events of each comparison.
2. The screen counts all of them. The widest gaps are the suspects.
3. Each suspect gets Fisher's exact test on fresh draws, with Bonferroni's correction.

Only the last step can convict. So however many events were screened, equal laws are found to differ
with probability at most `FALSE_ALARM`.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from engine.chains.base import Chain
from engine.chains.custom.step_work import CHECK_WORK, HELD_VALUES
from engine.jobs.checks.marginal_events import Events
from engine.runtime.batch import LANES, Batch
from engine.runtime.context import Context
from engine.runtime.scheduling import Task
from engine.support.wording import round_up

FALSE_ALARM = 1e-9
_SUSPICIOUS = 2.5  # standard errors
_TRIAL_DRAWS = 512
_DRAWS_A_UNIT = 16  # of a job's size
_VALUE_WORK = 500  # that is charged for each number in a state that is drawn and counted

Samples = list[tuple[np.ndarray, np.ndarray]]


class Experiment(Protocol):
    """Draws that serve one comparison of two laws, or several."""

    @property
    def n_draws(self) -> int:
        """The size of each sample in the screen."""

    def samples(self, batch: Batch) -> Samples:
        """For each comparison, two independent samples with a state for each run."""

    def events(self, trial: Samples) -> list[Events]:
        """For each comparison, the events to count."""


class Counts(NamedTuple):
    """How many of `n` draws from each of two laws are in each event."""

    hits: np.ndarray  # a row for each law
    n: int

    def z_scores(self) -> np.ndarray:
        """How far the first law exceeds the second at each event, in standard errors."""
        first, second = self.hits
        total = first + second
        return (first - second) / np.sqrt(np.maximum(total * (1 - total / (2 * self.n)), 1))


class Difference(NamedTuple):
    """An event whose shares of two samples of `n_draws` differ by more than chance allows."""

    first: float
    second: float
    n_draws: int
    p_value: float


def wanted_draws(job_size: float | None, draw_work: float) -> float:
    """Return the draws that a job deserves. A job of unknown size gets all that a check allows.

    A fault gives a false bound only if it outweighs the bound's margin, which a small job makes
    wide. To convict such a fault takes a multiple of the job's own size, since the verdict must be
    far surer than the bound. Any job gets a few hundredths of a second. The result is rounded down
    to a power of two, so that jobs of about one size share a verdict.

    Examples
    --------
    >>> wanted_draws(100, draw_work=1e6), wanted_draws(100, draw_work=1e3)
    (1024, 16384)
    """
    if job_size is None:
        return math.inf
    return 2 ** int(math.log2(max(_DRAWS_A_UNIT * job_size, 3 * CHECK_WORK / draw_work, 1)))


def affordable_draws(chain: Chain, draw_work: float, work: float) -> float:
    """Return the draws that `work` pays for, with the counting of their events."""
    return work / (draw_work + _VALUE_WORK * (chain.state_size + 8))


def differences(
    chain: Chain, experiments: Sequence[Experiment], rounds: int, context: Context
) -> Iterator[tuple[int, int, str, Difference]]:
    """Yield each difference that is confirmed, after its experiment, comparison and event.

    The retest of a suspect takes up to `rounds` times the draws of the screen. The event is in
    words.
    """
    block = max(HELD_VALUES // chain.state_size, LANES)

    def total(function: Callable[..., Any], blocks: list[Any], *name: str | int) -> Any:
        # Each "run" of the task is a block of draws that fits in memory.
        work = functools.partial(function, blocks, block)
        task = Task(work, context.key(*name), 1, LANES * chain.state_size)
        return context.resources.total(task, len(blocks), "checking")

    def count(chosen: Sequence[int], *name: str | int) -> list[list[Counts]]:
        blocks = [
            (row, experiments[i], events[i], min(block, experiments[i].n_draws - first))
            for row, i in enumerate(chosen)
            for first in range(0, experiments[i].n_draws, block)
        ]
        rows = zip(chosen, total(_hits, blocks, *name), strict=True)
        return [[Counts(hits, experiments[i].n_draws) for hits in row] for i, row in rows]

    def recount(suspects: list[int], round_: int) -> list[Counts]:
        rows = count([i // n_sides for i in suspects], "retest", round_)
        return [row[i % n_sides] for i, row in zip(suspects, rows, strict=True)]

    events = total(_chosen_events, list(experiments), "trial")
    n_sides = len(events[0])
    screened = [counts for row in count(range(len(experiments)), "screen") for counts in row]
    for i, event, difference in confirmed(screened, recount, rounds):
        number, side = divmod(i, n_sides)
        yield number, side, events[number][side].describe(event, chain.label), difference


def confirmed(
    screened: list[Counts], recount: Callable[[list[int], int], list[Counts]], rounds: int
) -> Iterator[tuple[int, int, Difference]]:
    """Yield the comparison, the event and the difference of each suspect that its retest confirms.

    A comparison's widest gap is a suspect if it is `_SUSPICIOUS`, and among the widest sixteenth.
    `recount(comparisons, round)` counts fresh draws. A suspect is cleared as soon as the gap that
    they show would not be suspicious even after all rounds. That spares most of the retest where
    the laws are equal, and can only lower the probability of a false alarm.
    """
    scores = [counts.z_scores() for counts in screened]
    events = [int(abs(z).argmax()) for z in scores]
    gaps = np.array([z[event] for z, event in zip(scores, events, strict=True)])
    widest = np.argsort(-abs(gaps), kind="stable")[: max(len(gaps) // 16, 2)].tolist()
    suspects = {i: Counts(np.zeros(2, np.int64), 0) for i in widest if abs(gaps[i]) > _SUSPICIOUS}
    n_suspects = len(suspects)
    for done in range(1, rounds + 1):
        if not suspects:
            return
        for i, fresh in zip(list(suspects), recount(list(suspects), done), strict=True):
            hits, n = suspects[i]
            suspects[i] = Counts(hits + fresh.hits[:, events[i]], n + fresh.n)
            if suspects[i].z_scores() * np.sign(gaps[i]) * math.sqrt(rounds / done) < _SUSPICIOUS:
                del suspects[i]
    for i, (hits, n) in suspects.items():
        from scipy.stats import fisher_exact  # slow to import, and seldom needed

        a, b = hits.tolist()
        p = float(fisher_exact([[a, n - a], [b, n - b]]).pvalue)
        if p * n_suspects <= FALSE_ALARM:
            yield i, events[i], Difference(a / n, b / n, n, p)


def strength(n_draws: int, p_value: float) -> str:
    """Put the weight of a difference's evidence in words."""
    return f"({n_draws:,} draws each, p < {round_up(max(p_value, 1e-300), 1)})"


def _draws(batch: Batch, first: int, n: int) -> Batch:
    return Batch(batch.key, np.arange(first, first + n), batch.stop)


def _chosen_events(experiments: list[Experiment], block: int, batch: Batch) -> list[list[Events]]:
    """The events of each experiment that the batch numbers."""
    chosen = []
    for run in batch.runs.tolist():
        experiment = experiments[run]
        n = min(max(experiment.n_draws // 4, LANES // 2), _TRIAL_DRAWS, block)
        chosen.append(experiment.events(experiment.samples(_draws(batch, run * block, n))))
    return chosen


def _hits(blocks: list[Any], block: int, batch: Batch) -> np.ndarray:
    """Counts by row, comparison, law and event, from the blocks that the batch numbers."""
    last_row, _, sides, _ = blocks[-1]
    hits = np.zeros((last_row + 1, len(sides), 2, len(sides[0])), np.int64)
    for run in batch.runs.tolist():
        row, experiment, sides, n = blocks[run]
        samples = experiment.samples(_draws(batch, run * block, n))
        for side, (events, both) in enumerate(zip(sides, samples, strict=True)):
            hits[row, side] += [events.count(states) for states in both]
    return hits
