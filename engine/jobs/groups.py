"""The meeting times of runs that depend on each other in groups, and a band on their tail.

Groups are independent. The share of a group that is still apart after t steps lies in [0, 1], and
its mean is P(T > t). So only the number of groups with each share matters, and for every t that
can be read off one tally: of each run's time together with its *rank* in its group.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from engine.runtime.summaries import Tally

_RANKS = 128  # a value of the tally is this times one more than the time, plus the rank
_LEVELS = 16  # of the band, for each unit of the root of the number of groups
_BOLDEST = 0.999  # the largest share of a fortune that is bet


def ranked(times: np.ndarray, size: int) -> Tally:
    """Tally the times of consecutive runs, the first of which begins a group of `size`.

    The slowest run of a group has the rank 0. Runs after the last whole group have the rank `size`.
    """
    whole = len(times) // size * size
    # As unsigned numbers the unmet runs, whose time is -1, are the slowest.
    ordered = np.sort(times[:whole].view(np.uint64).reshape(-1, size))[:, ::-1].view(np.int64)
    values = (ordered + 1) * _RANKS + np.arange(size)
    return Tally.of(np.append(values, (times[whole:] + 1) * _RANKS + size))


@dataclass(frozen=True, eq=False)
class Groups:
    """A tally from `ranked`, and the size of its groups."""

    size: int
    tally: Tally

    def __post_init__(self) -> None:
        values = self.tally.values
        if not 1 < self.size < _RANKS or np.any(np.diff(values, prepend=-1) < 1):
            raise ValueError("its groups are not valid")
        each = np.bincount(values % _RANKS, self.tally.counts, self.size + 1)
        if np.ptp(each[: self.size]) or each[self.size :].sum() >= self.size:
            raise ValueError("its groups are not whole")

    @property
    def n_groups(self) -> int:
        """The whole groups. Only they count in a bound."""
        return self.tally.n_runs // self.size

    def whole(self) -> Tally:
        """The tally without the runs after the last whole group."""
        kept = self.tally.values % _RANKS < self.size
        return Tally(self.tally.values[kept], self.tally.counts[kept])

    def runs(self) -> Tally:
        """The meeting times of all the runs."""
        times, firsts = np.unique(self.tally.values // _RANKS - 1, return_index=True)
        counts = np.add.reduceat(self.tally.counts, firsts)
        return Tally(times[times >= 0], counts[times >= 0], int(counts[times < 0].sum()))

    def histogram(self, t: NDArray[np.int64]) -> NDArray[np.int64]:
        """For each time, how many groups have 0, 1, ... or all of their runs still apart."""
        # The run of rank k is apart if and only if more than k are.
        more = [self.n_groups - met[np.searchsorted(times, t, "right")] for times, met in self._met]
        return -np.diff(np.stack(more, axis=-1), prepend=self.n_groups, append=0)

    def standard_error(self, t: int) -> float:
        """Return that of the share of runs that are still apart at time t."""
        counts = self.histogram(np.array(t))
        shares = np.linspace(0, 1, self.size + 1)
        n = max(self.n_groups, 1)
        return float(np.sqrt(counts @ (shares - counts @ shares / n) ** 2) / n)

    def band(self, t: NDArray[np.int64], alpha: float) -> NDArray[np.float64]:
        """Return the least of some fixed levels that the groups refute at each time, or else 1.

        The tail never rises, so a level that is falsely refuted at any time is so at the last time
        at which the tail is above it. That is one test for each level, whatever the times.
        """
        counts = self.histogram(t)
        n_levels = _LEVELS * math.isqrt(self.n_groups) + 1
        # The levels are closest near 0 and 1, as the noise of a share is least there.
        levels = np.sin(np.linspace(0, np.pi / 2, n_levels + 1)) ** 2
        # Many groups that vary much call for a small bet.
        stakes = _BOLDEST * 0.5 ** np.arange(max(self.n_groups.bit_length() // 2 - 1, 1))
        low = np.zeros(t.shape, np.int64)
        high = np.full(t.shape, n_levels)
        while (high > low + 1).any():
            middle = (low + high) // 2
            is_refuted = _log_fortune(counts, levels[middle], stakes) >= np.log(n_levels / alpha)
            low, high = np.where(is_refuted, low, middle), np.where(is_refuted, middle, high)
        return levels[high]

    @cached_property
    def _met(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each rank: its meeting times, and how many of its runs met before each and in all."""
        times, ranks = np.divmod(self.tally.values, _RANKS)
        chosen = [(ranks == rank) & (times > 0) for rank in range(self.size)]
        return [
            (times[each] - 1, np.append(0, self.tally.counts[each].cumsum())) for each in chosen
        ]


def _log_fortune(counts: np.ndarray, p: np.ndarray, stakes: np.ndarray) -> np.ndarray:
    """The logarithm of the average fortune from betting that the groups' mean share is below p.

    A bet of the stake c multiplies a fortune by 1 - c + c (1 - share) / (1 - p). If the mean share
    is p or more, that has a mean of at most 1. So by Markov's inequality the fortune reaches
    1 / alpha with probability at most alpha (Waudby-Smith and Ramdas, 2024).
    """
    payoffs = np.linspace(1, 0, counts.shape[-1]) / (1 - np.asarray(p))[..., None]
    logs = [(counts * np.log1p(stake * (payoffs - 1))).sum(axis=-1) for stake in stakes]
    return special.logsumexp(logs, axis=0) * (1 - 1e-9) - np.log(len(stakes))
