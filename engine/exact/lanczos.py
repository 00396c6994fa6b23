"""Bounds on the second largest modulus of an eigenvalue of a reversible matrix, by Lanczos.

Neither bound needs the Lanczos vectors to stay orthogonal, so only three are kept. The lower one
is a Rayleigh quotient. The upper one holds if the first vector has some least overlap with the
eigenvector, which a random one has with a known probability. See docs/proofs/large-matrices.md.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy import linalg

from engine._kernels.jit import compiled
from engine._kernels.products import SLICE, lanczos_step
from engine.data.matrices import ROUNDOFF, Sparse
from engine.data.stationary_law import off_diagonal
from engine.exact.blocks import empty_block, symmetrized
from engine.support.memory import require_memory
from engine.support.progress import Progress

_SIX_DIGITS = 1e-6
_NEGLIGIBLE = 1e-12  # the probability that an answer that is called exact has missed an eigenvalue
_UPPER_SHARE = 0.7  # of the tolerance; the lower bound may lose a third as much again
_BREAKDOWN = 1e-5
_SUM_TERMS = 200  # roundings in a sum by NumPy, which adds pairwise


class Lanczos:
    """The iteration on the symmetric matrix that is similar to P, less its top eigenvector.

    `accuracy` bounds the relative error of each term in a product with P, and P's imbalance.
    """

    def __init__(self, P: Sparse, law: np.ndarray, accuracy: float, seed: int) -> None:
        entries = P.nnz + SLICE * int(np.diff(P.indptr).max()) // 4  # a hub's slice is mostly zeros
        require_memory("the Lanczos iteration", 56 * entries + 64 * len(law))
        self.matrix = symmetrized(P)
        self.places, self.sliced = _sliced(self.matrix)
        self.top = _placed(np.sqrt(law), self.places)
        self.accuracy = accuracy
        self.first = _placed(np.random.default_rng(seed).standard_normal(len(law)), self.places)
        self.first_norm = self._normalize(self.first)
        self.rows: list[tuple[float, float, float]] = []  # what each step returned
        self.ritz = 1.0  # the estimate of the modulus, from the steps so far
        self.steps = self._iterate()

    def _normalize(self, vector: np.ndarray) -> float:
        """Project out the top eigenvector, and divide by the norm that is left. Return that."""
        vector -= np.sum(vector * self.top) * self.top
        norm = math.sqrt(np.sum(vector**2)) or 1.0
        vector /= norm
        return norm

    def _iterate(self) -> Iterator[tuple[np.ndarray, tuple[float, float, float]]]:
        """Yield each vector, with the coefficients of the step from it to the next."""
        shared = *self.sliced, self.top
        vector = _zeros(len(self.first))
        vector += self.first
        older = _zeros(len(vector))
        beta = 0.0
        step = compiled(lanczos_step, *shared, vector, older, beta)
        while True:
            alpha, overlap, beta = step(*shared, vector, older, beta)
            if beta < _BREAKDOWN:  # what is left is mostly rounding, and may lie along `top`
                beta *= self._normalize(older)
            yield vector, (alpha, overlap, beta)
            vector, older = older, vector

    def run(self, alpha: float, tolerance: float, max_steps: int) -> bool:
        """Go on until the gap is known to this relative tolerance. Return whether it is."""
        with Progress(None, "Lanczos steps", None) as bar:
            while not self.is_within(alpha, tolerance):
                if len(self.rows) >= max(max_steps, 1):
                    return False
                for _, row in itertools.islice(self.steps, len(self.rows) // 12 + 8):
                    self.rows.append(row)
                    bar.update(1)
                self.ritz = _ritz_pair(self.rows)[0]
        return True

    def exact(self, max_steps: int) -> float | None:
        """Return the modulus, if so many steps converge to its gap to six digits."""
        if not self.run(_NEGLIGIBLE, _SIX_DIGITS, max_steps):
            return None
        slack = _SIX_DIGITS * (1 - self.ritz)
        return self.ritz if self.lower(self.ritz + slack) >= self.ritz - slack else None

    def is_within(self, alpha: float, tolerance: float) -> bool:
        """Whether, rounding apart, the upper bound is within this tolerance of the Ritz value."""
        near = self.ritz + _UPPER_SHARE * tolerance * (1 - self.ritz)
        return self.ritz < 1 and self._excludes(near, alpha / 2, rounding=0)

    def upper(self, alpha: float) -> float:
        """Return a bound that fails with probability `alpha` at most, or 1 if there is none.

        The same event covers every number of steps, so it does not matter when they were stopped.
        """
        low = min(self.ritz, 1.0)
        high = 1.0
        for _ in range(24):  # which leaves a ten-millionth of the gap
            middle = (low + high) / 2
            low, high = (
                (low, middle) if self._excludes(middle, alpha, self.accuracy) else (middle, high)
            )
        return min(high + 4 * self.accuracy, 1.0)

    def _excludes(self, modulus: float, alpha: float, rounding: float) -> bool:
        """Whether any eigenvector with this modulus or more hardly overlaps the first vector."""
        alphas, overlaps, betas = np.array(self.rows).T
        sizes = 2 + np.abs(alphas).max() + np.abs(overlaps).max() + 2 * betas.max()
        # A standard normal number is within this of 0 with probability at most alpha.
        least = alpha * math.sqrt(math.pi / 2) / self.first_norm - rounding
        for sign in 1, -1:
            diagonals = np.array([np.append(0, -betas[:-1]), modulus - sign * alphas])
            try:
                weights = linalg.solveh_banded(diagonals, np.eye(1, len(betas))[0])
            except linalg.LinAlgError:  # it is not positive definite
                return False
            overlap = betas[-1] * weights[-1] + 2 * rounding * sizes * weights.sum()
            if not overlap * 1.001 < least:
                return False
        return True

    def lower(self, upper: float) -> float:
        """Return a bound that surely holds. It gives up a little of the way to `upper` for speed.

        The steps are taken again, to build the Ritz vector as it was when it first got that near.
        """
        enough = self.ritz - min(upper - self.ritz, (1 - self.ritz) / 10) / 3
        # A Cholesky factorization fails at the first step that has a Ritz value beyond `enough`.
        alphas, _, betas = np.array(self.rows).T
        failures = (linalg.lapack.dpttrf(enough - sign * alphas, betas[:-1])[2] for sign in (1, -1))
        weights = _ritz_pair(self.rows[: min(filter(None, failures), default=None)])[1]
        mode = np.zeros_like(self.first)
        for weight, (vector, _) in zip(weights, self._iterate(), strict=False):
            mode += weight * vector
        image = _placed(self.matrix @ mode[self.places], self.places)
        form = np.sum(mode * image) - np.sum(mode * self.top) ** 2
        quotient = float(abs(form) / (np.sum(mode**2) or 1))
        return max(quotient - 8 * (self.accuracy + _SUM_TERMS * ROUNDOFF), 0.0)


def _ritz_pair(rows: list[tuple[float, float, float]]) -> tuple[float, np.ndarray]:
    """The largest modulus of an eigenvalue of these steps' tridiagonal matrix, and its vector."""
    alphas, _, betas = np.array(rows).T
    ends = (
        linalg.eigh_tridiagonal(alphas, betas[:-1], select="i", select_range=(i, i))
        for i in (0, len(alphas) - 1)
    )
    values, vectors = max(ends, key=lambda end: abs(end[0][0]))
    return abs(float(values[0])), vectors[:, 0]


def _sliced(matrix: Sparse) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """The place of each state in the kernel's vectors, and the matrix as the kernel takes it.

    Zeros fill up the shorter rows of a slice, so the rows are put in order of length.
    """
    rest = off_diagonal(matrix)
    lengths = np.diff(rest.indptr)
    n = len(lengths)
    places = np.empty(n, np.uint32)
    places[np.argsort(lengths, kind="stable")] = np.arange(n)
    longest = np.maximum.reduceat(np.sort(lengths), np.arange(0, n, SLICE))
    starts = np.append(0, np.cumsum(longest, dtype=np.int64)) * SLICE
    # A row begins in its own lane of its slice, and its entries are a slice's height apart.
    firsts = starts[places // SLICE] + places % SLICE
    positions = np.repeat(firsts - rest.indptr[:-1].astype(np.int64) * SLICE, lengths)
    positions += np.arange(0, rest.nnz * SLICE, SLICE)
    indices = np.zeros(starts[-1], np.uint32)
    indices[positions] = places[rest.indices]
    data = _zeros(starts[-1])
    data[positions] = rest.data
    return places, (starts, indices, data, _placed(matrix.diagonal(), places))


def _placed(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A value for each state, as the kernel holds them."""
    placed = _zeros(len(values))
    placed[places] = values
    return placed


def _zeros(least: int) -> np.ndarray:
    """At least so many zeros, in whole slices that begin at cache lines."""
    zeros = empty_block(-(-least // SLICE), SLICE).ravel()
    zeros.fill(0)
    return zeros
