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
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from engine.chains.base import Chain
from engine.chains.custom.step_work import CHECK_WORK, HELD_VALUES
from engine.jobs.checks.events import EventSet
from engine.runtime.batch import LANES, Batch
from engine.runtime.context import Context
from engine.runtime.scheduling import Task
from engine.support.wording import round_up

FALSE_ALARM = 1e-9
_SUSPICIOUS = 2.5  # standard errors
_TRIAL_DRAWS = 512
_DRAWS_A_UNIT = 16  # of a job's size

Samples = dict[str, tuple[np.ndarray, np.ndarray]]


class TwoSampleDesign(Protocol):
    """Draws that compare two laws, for each of some named `sides`, such as the copies x and y."""

    sides: ClassVar[tuple[str, ...]]

    @property
    def n_draws(self) -> int:
        """The size of each sample in the screen."""

    def samples(self, batch: Batch, sides: Sequence[str]) -> Samples:
        """For each of these sides, two independent samples with a state for each run."""

    def events(self, side: str, first: np.ndarray, second: np.ndarray) -> EventSet:
        """The events to count, from a side's two trial samples."""


class _Row(NamedTuple):
    design: TwoSampleDesign
    events: dict[str, EventSet]  # of the sides that are counted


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
    """An event whose shares of two samples of `n_draws` differ significantly."""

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


def differences(
    chain: Chain, designs: Sequence[TwoSampleDesign], rounds: int, context: Context
) -> Iterator[tuple[int, str, str, Difference]]:
    """Yield each difference that is confirmed, after its design's number, its side and its event.

    The retest of a suspect takes up to `rounds` times the draws of the screen. The event is in
    words.
    """
    block = max(HELD_VALUES // chain.state_size, LANES)

    def total(function: Callable[..., Any], blocks: list[Any], *name: str | int) -> Any:
        # Each "run" of the task is a block of draws that fits in memory.
        work = functools.partial(function, blocks, block)
        task = Task(work, context.key(*name), 1, LANES * chain.state_size)
        return context.resources.total(task, len(blocks), "checking")

    def count(rows: list[_Row], *name: str | int) -> list[Counts]:
        blocks = [
            (number, row, min(block, row.design.n_draws - first))
            for number, row in enumerate(rows)
            for first in range(0, row.design.n_draws, block)
        ]
        counted = zip(rows, total(_hits, blocks, *name), strict=True)
        return [Counts(hits, row.design.n_draws) for row, sides in counted for hits in sides]

    def recount(suspects: list[int], round_: int) -> list[Counts]:
        chosen = [comparisons[i] for i in suspects]
        rows = [_Row(designs[i], {side: events[i][side]}) for i, side in chosen]
        return count(rows, "retest", round_)

    events = total(_chosen_events, list(designs), "trial")
    comparisons = [(i, side) for i, design in enumerate(designs) for side in design.sides]
    screened = count(list(map(_Row, designs, events)), "screen")
    for suspect, event, difference in confirmed(screened, recount, rounds):
        i, side = comparisons[suspect]
        yield i, side, events[i][side].describe(event, chain.label), difference


def confirmed(
    screened: list[Counts], recount: Callable[[list[int], int], list[Counts]], rounds: int
) -> Iterator[tuple[int, int, Difference]]:
    """Yield the comparison, the event and the difference of each suspect that its retest confirms.

    A comparison's widest gap is a suspect if it is `_SUSPICIOUS`, and among the widest 5%.
    `recount(comparisons, round)` counts fresh draws. A suspect is cleared as soon as the gap that
    they show would not be suspicious even after all rounds. That spares most of the retest where
    the laws are equal, and can only lower the probability of a false alarm.
    """
    scores = [counts.z_scores() for counts in screened]
    events = [int(abs(z).argmax()) for z in scores]
    gaps = np.array([z[event] for z, event in zip(scores, events, strict=True)])
    widest = np.argsort(-abs(gaps), kind="stable")[: max(len(gaps) // 20, 2)].tolist()
    suspects = {i: Counts(np.zeros(2, np.int64), 0) for i in widest if abs(gaps[i]) > _SUSPICIOUS}
    n_suspects = len(suspects)
    done = 0
    while suspects and done < rounds:
        done += 1
        for i, fresh in zip(list(suspects), recount(list(suspects), done), strict=True):
            hits, n = suspects[i]
            suspects[i] = Counts(hits + fresh.hits[:, events[i]], n + fresh.n)
            if suspects[i].z_scores() * np.sign(gaps[i]) * math.sqrt(rounds / done) < _SUSPICIOUS:
                del suspects[i]
    if not suspects:
        return
    from scipy.stats import fisher_exact  # slow to import, and seldom needed

    for i, (hits, n) in suspects.items():
        a, b = hits.tolist()
        p = float(fisher_exact([[a, n - a], [b, n - b]]).pvalue)
        if p * n_suspects <= FALSE_ALARM:
            yield i, events[i], Difference(a / n, b / n, n, p)


def strength(n_draws: int, p_value: float) -> str:
    """Put the weight of a difference's evidence in words."""
    return f"({n_draws:,} draws each, p < {round_up(max(p_value, 1e-300), 1)})"


def _draws(batch: Batch, first: int, n: int) -> Batch:
    return Batch(batch.key, np.arange(first, first + n), batch.stop)


def _chosen_events(designs: list[TwoSampleDesign], block: int, batch: Batch) -> list[Any]:
    """The events of each side, for each design that the batch numbers."""
    chosen = []
    for run in batch.runs.tolist():
        design = designs[run]
        n = min(max(design.n_draws // 4, LANES // 2), _TRIAL_DRAWS, block)
        trial = design.samples(_draws(batch, run * block, n), design.sides)
        chosen.append({side: design.events(side, *trial[side]) for side in design.sides})
    return chosen


def _hits(blocks: list[tuple[int, _Row, int]], block: int, batch: Batch) -> np.ndarray:
    """Counts by row, side, law and event, from the blocks that the batch numbers."""
    last, row, _ = blocks[-1]
    n_events = max(map(len, row.events.values()))
    hits = np.zeros((last + 1, len(row.events), 2, n_events), np.int64)
    for run in batch.runs.tolist():
        number, (design, events), n = blocks[run]
        samples = design.samples(_draws(batch, run * block, n), list(events))
        hits[number] += [[events[side].count(x) for x in samples[side]] for side in events]
    return hits
