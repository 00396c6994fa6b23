"""Laws and distances one step at a time, for sparse matrices."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from engine.data.matrices import ROUNDOFF, Sparse
from engine.exact.rounding import Crossing, Distance, Problem, verified_time
from engine.support.errors import too_large
from engine.support.progress import Progress

WORK = 8_000_000_000  # multiplications, from one start
_EVERY_START_WORK = 64_000_000_000  # blocks of starts multiply several times faster
_OVERHEAD = 20_000  # of a step in Python, in multiplications
_BLOCK = 32  # starts that advance together
_LABEL = "exact steps"


def cost(P: Sparse, n_starts: int = 1) -> int:
    """The multiplications in one step."""
    return (P.nnz + 4 * P.shape[0]) * n_starts + _OVERHEAD * (1 + n_starts // _BLOCK)


def max_work(n_starts: int) -> int:
    """The multiplications that a call may spend on steps."""
    return WORK if n_starts == 1 else _EVERY_START_WORK


def require_affordable(P: Sparse, t: int, n_starts: int, work: float) -> None:
    if t * cost(P, n_starts) > work:
        every = " from every start" if n_starts > 1 else ""
        raise too_large(f"{t:,} steps on {P.shape[0]:,} states{every} take too long")


def walk(
    stages: list[Sparse], law: np.ndarray, times: list[int], read: Callable[[np.ndarray], Any]
) -> list[Any]:
    """Read the law at each of the ascending `times`; a step applies all `stages` in order."""
    backward = [stage.T for stage in stages]
    found = []
    with Progress(None, _LABEL, times[-1]) as bar:
        for gap in np.diff(times, prepend=0).tolist():
            for _ in range(gap):
                for stage in backward:
                    law = stage @ law
                bar.update(1)
            found.append(read(law))
    return found


def distances(P: Sparse, pi: np.ndarray, start: np.ndarray | None, times: list[int]) -> np.ndarray:
    """The distance at each of the ascending `times`, from `start` or the worst state."""
    if start is not None:
        return np.array(walk([P], start - pi, times, lambda rest: np.abs(rest).sum() / 2))
    backward = P.T.tocsr()
    worst = np.zeros(len(times))
    with Progress(None, _LABEL, times[-1] * len(pi)) as bar:
        for _, laws in _every_start(pi):
            for i, gap in enumerate(np.diff(times, prepend=0).tolist()):
                laws = _advance(P, backward, laws, gap, bar)
                worst[i] = max(worst[i], _distances(laws, pi).max())
    return worst


def is_seen_unmixed(problem: Problem, eps: float, t: int) -> bool:
    """Whether a cheap trial, from the given or the least likely start, is beyond eps at time t."""
    P, pi = problem.P, problem.pi
    start = np.arange(len(pi)) == pi.argmin() if problem.start is None else problem.start
    return t * cost(P) < WORK / 8 and distances(P, pi, start, [t])[0] > eps


def mixing_time(problem: Problem, eps: float, work: float) -> Crossing:
    """The first time within eps, if at most `work` multiplications find it."""
    P = problem.P
    pi = problem.pi
    start = problem.start
    n = len(pi)
    limit = int(work // cost(P, n if start is None else 1))
    too_slow = too_large(
        f"eps={eps!r} is not reached on {n:,} states in {limit:,} affordable steps"
    )
    if not limit:
        raise too_slow
    backward = P.T.tocsr()
    # A step sums a column, and a row may miss 1 by two roundings for each entry.
    terms = np.diff(backward.indptr).max() + 3 * np.diff(P.indptr).max()
    noise = ROUNDOFF * float(terms) + problem.accuracy

    def read(t: int, laws: np.ndarray, starts: np.ndarray) -> Distance:
        each = _distances(laws, pi)
        distance = float(each.max())
        error = problem.pi_error + t * noise + ROUNDOFF * (n + 2) * distance
        return Distance(distance, error, start=int(starts[each.argmax()]))

    t = 0
    before = None
    ends = []
    with Progress(None, _LABEL, None) as bar:
        for starts, laws in _every_start(pi) if start is None else [(np.zeros(1), start[:, None])]:
            # A distance never grows, so later starts matter only if they are still far at t.
            laws = _advance(P, backward, laws, t, bar)
            while (now := read(t, laws, starts)).exceeds(eps):
                if t >= limit:
                    raise too_slow
                if now.error > eps:
                    raise too_large(f"eps={eps!r} is below the rounding error of {t:,} steps")
                before = now
                laws = _advance(P, backward, laws, 1, bar)
                t += 1
            ends.append(now)
    return verified_time(t, before, max(ends, key=lambda end: end.value + end.error), eps)


def _every_start(pi: np.ndarray) -> Iterator[tuple[np.ndarray, Sparse]]:
    """Blocks of starts, each with a sparse row for every start in it.

    The least likely go first, as they tend to be slow. The first block is a single start, so that a
    search that cannot succeed costs little.
    """
    starts = sparse.eye_array(len(pi), format="csr")
    order = np.argsort(pi)
    for block in np.split(order, range(1, len(pi), _BLOCK)):
        yield block, starts[block]


def _advance(P: Sparse, backward: Sparse, laws: Any, steps: int, bar: Progress) -> np.ndarray:
    """Laws some steps later, as dense columns. Sparse rows stay sparse while that is faster."""
    if not isinstance(laws, np.ndarray):
        n_starts, n = laws.shape
        while steps and laws.nnz < n_starts * n / 30:
            laws = laws @ P
            steps -= 1
            bar.update(n_starts)
        laws = laws.T.toarray(order="C")
    for _ in range(steps):
        laws = backward @ laws
        bar.update(laws.shape[1])
    return laws


def _distances(laws: np.ndarray, pi: np.ndarray) -> np.ndarray:
    deviations = laws - pi[:, None]
    return np.abs(deviations, out=deviations).sum(axis=0) / 2
