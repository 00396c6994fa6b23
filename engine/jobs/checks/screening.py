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
from typing import Any, NamedTuple

import numpy as np

from engine.chains.base import Chain
from engine.chains.custom.step_work import HELD_VALUES
from engine.jobs.checks.events import EventSet
from engine.runtime.batch import LANES, Batch
from engine.runtime.context import Context
from engine.runtime.scheduling import Task
from engine.support.wording import round_up

FALSE_ALARM = 1e-9
_SUSPICIOUS = 2.5  # standard errors
_TRIAL_DRAWS = 512


class Samples(NamedTuple):
    """Two independent samples with a state for each run, which should have one law."""

    name: str  # that a message calls the state
    first: np.ndarray
    second: np.ndarray
    origin: np.ndarray  # a state to measure distances from
    apart: Any = False  # which coordinates deserve a closer look


class Design(NamedTuple):
    """A way to draw samples. Each of a chain's designs gives as many pairs of them."""

    samples: Callable[[int, Batch], list[Samples]]  # to compare, after so many steps
    steps: int
    n_draws: int  # in each sample of the screen

    def draw(self, batch: Batch, first: int, n: int) -> list[Samples]:
        """The samples of `n` runs, from the number `first` on."""
        return self.samples(self.steps, Batch(batch.key, np.arange(first, first + n), batch.stop))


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


def differences(
    chain: Chain, designs: Sequence[Design], rounds: int, context: Context
) -> Iterator[tuple[int, str, str, Difference]]:
    """Yield each confirmed difference, after its design's number, its state's name and its event.

    The retest of a suspect takes up to `rounds` times the draws of the screen.
    """
    block = max(HELD_VALUES // chain.state_size, LANES)

    def total(function: Callable[..., Any], blocks: list[Any], *name: str | int) -> Any:
        # Each "run" of the task is a block of draws that fits in memory.
        work = functools.partial(function, blocks, block)
        task = Task(work, context.key(*name), 1, LANES * chain.state_size)
        return context.resources.total(task, len(blocks), "checking")

    def count(chosen: Sequence[int], round_: int) -> list[Counts]:
        """Count fresh draws for these comparisons. Those of one design share their draws."""
        blocks = [
            (i, designs[i], events[i], min(block, designs[i].n_draws - first))
            for i in sorted({comparisons[each][0] for each in chosen})
            for first in range(0, designs[i].n_draws, block)
        ]
        hits = total(_hits, blocks, "count", round_)
        places = (comparisons[each] for each in chosen)
        return [Counts(hits[i, side], designs[i].n_draws) for i, side in places]

    events = total(_chosen_events, list(designs), "trial")
    comparisons = [(i, side) for i, sides in enumerate(events) for side in range(len(sides))]
    for suspect, event, difference in confirmed(count(range(len(comparisons)), 0), count, rounds):
        i, side = comparisons[suspect]
        yield i, events[i][side].name, events[i][side].describe(event, chain.label), difference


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


def _chosen_events(designs: list[Design], block: int, batch: Batch) -> list[list[EventSet]]:
    """The events of each pair of samples, for each design that the batch numbers."""
    chosen = []
    for run in batch.runs.tolist():
        n = min(max(designs[run].n_draws // 4, LANES // 2), _TRIAL_DRAWS, block)
        chosen.append([EventSet.of(*each) for each in designs[run].draw(batch, run * block, n)])
    return chosen


def _hits(blocks: list[Any], block: int, batch: Batch) -> np.ndarray:
    """Counts by design, pair of samples, law and event, from the blocks that the batch numbers."""
    last, _, events, _ = blocks[-1]
    hits = np.zeros((last + 1, len(events), 2, len(events[0])), np.int64)
    for run in batch.runs.tolist():
        i, design, events, n = blocks[run]
        for side, samples in enumerate(design.draw(batch, run * block, n)):
            hits[i, side] += [events[side].count(x) for x in (samples.first, samples.second)]
    return hits
