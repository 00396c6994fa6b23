"""Laws and distances one step at a time, for sparse matrices."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from engine.exact.limits import ROUNDOFF, Reading, crossing, too_large

if TYPE_CHECKING:
    from scipy.sparse import csr_array

WORK = 8_000_000_000  # multiplications
_OVERHEAD = 20_000  # of a step in Python, in multiplications
_BLOCK = 32  # starts that advance together


def cost(P: csr_array, n_starts: int = 1) -> int:
    """The multiplications in one step."""
    return (P.nnz + 4 * P.shape[0]) * n_starts + _OVERHEAD


def require_affordable(P: csr_array, t: int, n_starts: int = 1) -> None:
    if t * cost(P, n_starts) > WORK:
        every = " from every start" if n_starts > 1 else ""
        raise too_large(f"{t:,} steps on {P.shape[0]:,} states{every} take too long")


def walk(stages: list[csr_array], laws: np.ndarray, times: list[int]) -> Iterator[np.ndarray]:
    """The laws (columns) at each of the ascending `times`; a step applies all `stages` in order."""
    backward = [stage.T for stage in stages]
    for gap in np.diff(times, prepend=0).tolist():
        for stage in (stage for _ in range(gap) for stage in backward):
            laws = stage @ laws
        yield laws


def distances(
    P: csr_array, pi: np.ndarray, start: np.ndarray | None, times: list[int]
) -> np.ndarray:
    """The distance at each of the ascending `times`, from `start` or the worst state."""
    require_affordable(P, times[-1], len(pi) if start is None else 1)
    curves = [
        [_distance(laws) for laws in walk([P], block, times)] for block in _deviations(pi, start)
    ]
    return np.max(curves, axis=0)


def mixing_time(
    P: csr_array, pi: np.ndarray, error: float, start: np.ndarray | None, eps: float, work: float
) -> int:
    """The first time within eps; `error` bounds that of pi in L1."""
    n, backward = len(pi), P.T
    most = int(work // cost(P, n if start is None else 1))
    noise = ROUNDOFF * (4 + np.sqrt(np.bincount(P.indices).max()))
    slowest = 0
    for laws in _deviations(pi, start):
        t, before, now = 0, None, Reading(_distance(laws), error + ROUNDOFF * (16 + np.sqrt(n)))
        while now.exceeds(eps):
            if t >= most or now.error > eps:
                raise too_large(
                    f"eps={eps!r} is not reached on {n:,} states in the {t:,} steps that time "
                    "and rounding allow"
                )
            t, before, laws = t + 1, now, backward @ laws
            now = Reading(_distance(laws), now.error + noise * now.distance)
        slowest = max(slowest, crossing(t, before, now, eps))
    return slowest


def _deviations(pi: np.ndarray, start: np.ndarray | None) -> Iterator[np.ndarray]:
    """The start less pi, or blocks of columns for all states, with the least likely first."""
    if start is not None:
        yield start - pi
        return
    order = np.argsort(pi)
    for low in range(0, len(pi), _BLOCK):
        yield (np.arange(len(pi))[:, None] == order[low : low + _BLOCK]) - pi[:, None]


def _distance(deviations: np.ndarray) -> float:
    return np.abs(deviations).sum(axis=0).max() / 2
