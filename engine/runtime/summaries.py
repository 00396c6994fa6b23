"""What leaves a chunk of runs, and can be added up: counts of meeting times, and sums."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from engine._kernels.driver import MOST_LANES, UNMET


def _empty() -> np.ndarray:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class Tally:
    """The distinct times at which runs met, ascending, with their counts."""

    values: np.ndarray = field(default_factory=_empty)
    counts: np.ndarray = field(default_factory=_empty)
    n_unmet: int = 0

    @classmethod
    def of(cls, times: np.ndarray) -> "Tally":
        if len(times) and times.max() < 4 * len(times):  # counting is then faster than sorting
            every = np.bincount(times - UNMET)
            values = np.flatnonzero(every)
            counts = every[values]
            values += UNMET
        else:
            values, counts = np.unique(times, return_counts=True)
        met = values != UNMET
        return cls(values[met], counts[met], int(counts[~met].sum()))

    @property
    def n_runs(self) -> int:
        return int(self.counts.sum()) + self.n_unmet

    def __add__(self, other: "Tally") -> "Tally":
        values = np.concatenate([self.values, other.values])
        order = values.argsort(kind="stable")  # merges the two sorted halves in linear time
        values = values[order]
        counts = np.concatenate([self.counts, other.counts])[order]
        firsts = np.flatnonzero(values != np.concatenate([[UNMET], values[:-1]]))
        return Tally(values[firsts], np.add.reduceat(counts, firsts), self.n_unmet + other.n_unmet)


@dataclass(frozen=True)
class Sums:
    """Sums of real numbers over runs, whose rounding does not depend on the sizes of chunks.

    Each block of `MOST_LANES` runs is summed alone, and the blocks are then added one by one.
    A task that returns these needs a `min_batch` that is a multiple of `MOST_LANES`.
    """

    blocks: np.ndarray  # a row for each block, and a column for each quantity

    @classmethod
    def of(cls, quantities: Iterable[np.ndarray]) -> "Sums":
        """Sum each quantity, which has a value or a row for each run of a chunk."""
        sums = [np.add.reduceat(each, np.arange(0, len(each), MOST_LANES)) for each in quantities]
        return cls(np.column_stack(sums))

    @property
    def total(self) -> np.ndarray:
        return np.cumsum(self.blocks, axis=0)[-1]  # `sum` would choose an order of its own

    def __add__(self, later: "Sums") -> "Sums":
        return Sums(np.vstack([self.total, later.blocks]))
