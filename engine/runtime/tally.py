"""Counts of meeting times: all that leaves a chunk."""

from dataclasses import dataclass, field

import numpy as np

from engine._kernels.driver import UNMET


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
