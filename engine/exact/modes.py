"""The mixing time of a sparse reversible matrix, from its slowest eigenvectors.

By the time that a slow chain has mixed, only a few modes are left of P^t. The eigensolver is not
trusted: residuals bound the error of each mode, and a Cholesky factorization shows that all other
modes are faster. docs/proofs/slow-modes.md derives the bound.
"""

import bisect
import functools
import math

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import ArpackNoConvergence, eigsh

from engine.data.balance import Balance, detailed_balance
from engine.data.matrices import ROUNDOFF, Sparse
from engine.data.stationary_law import off_diagonal
from engine.exact.blocks import accuracy_of, symmetrized
from engine.exact.rounding import Crossing, Distance, Problem, interruptibly, verified_time
from engine.support.errors import too_large

MODES = 128
_MOST_FILL = 1 / 32  # of a matrix whose sparse factorization costs less than squaring it
_SHIFT = 1e-9  # makes I - P invertible; a slower mode than this could not be verified anyway
_RESTARTS = 3  # of the eigensolver; it needs more only where no modes stand out
_SMOOTHING = 64  # steps, after which a residual is measured again
_MOST_DRIFT = 1e-3  # the relative error that all steps together may put into an entry of P^t
_ROWS = 64  # of P^t that are held at once
_NOT_FOUND = "the slowest modes were not found"


class Modes:
    """The slowest eigenfunctions of P, as columns. Column j shrinks by `rates[j]` in a step."""

    def __init__(self, problem: Problem, balance: Balance) -> None:
        self.law = balance.law
        self.law_error = balance.error
        self.accuracy = problem.accuracy + accuracy_of(problem.P, balance)
        self.last_time = int(_MOST_DRIFT / self.accuracy)
        self.symmetric = symmetrized(problem.P)
        self.functions = _eigenfunctions(self.symmetric, self.law)
        self.weighted = self.functions.T * self.law
        moves = off_diagonal(problem.P).tocoo()
        checked = (self._rate_and_residual(moves, column) for column in self.functions.T)
        self.rates, residuals, errors = map(np.transpose, zip(*checked, strict=True))
        self.residuals = np.abs(residuals).max(axis=0) + errors
        # A residual is mostly noise, which the chain soon averages away. What lasts is far less.
        for _ in range(_SMOOTHING):
            residuals = problem.P @ residuals
        errors += 2 * _SMOOTHING * self.accuracy * self.residuals
        self.lasting = np.abs(residuals).max(axis=0) + errors
        # How far the modes are from orthonormal, in the spectral norm.
        gram = self.weighted @ self.functions - np.eye(len(self.rates))
        self.skew = float(np.linalg.norm(gram)) + 2 * MODES * (len(self.law) + 4) * ROUNDOFF
        self.rest_rate = float(self.rates.max())  # that is claimed for all other modes
        if not (self.skew < 1e-3 and 0 < self.rest_rate < 1):
            raise too_large(_NOT_FOUND)

    def _rate_and_residual(
        self, moves: sparse.coo_array, f: np.ndarray
    ) -> tuple[float, np.ndarray, float]:
        """The Rayleigh quotient of I - P at f, the residual, and a bound on its entries' errors.

        A slow mode hardly changes in a move. So in a sum over such changes, the errors of P's
        entries count for far less than they would in P f.
        """
        changes = f[moves.row] - f[moves.col]
        terms = moves.data * changes
        rate = float(np.sum(self.law[moves.row] * terms * changes)) / 2
        residual = np.bincount(moves.row, terms) - rate * f
        size = np.bincount(moves.row, np.abs(terms)) + rate * np.abs(f)
        return rate, residual, 2 * self.accuracy * float(size.max())

    def farthest(self, rows: np.ndarray, t: int) -> Distance:
        """The largest distance after t steps. Each row has the means of the modes under a start."""
        shrunk = rows * np.exp(t * np.log1p(-self.rates))
        pieces = np.split(shrunk, range(_ROWS, len(rows), _ROWS))
        norms = [np.abs(piece[:, 1:] @ self.weighted[1:]).sum(axis=1) for piece in pieces]
        distances = np.concatenate(norms) / 2
        start = int(distances.argmax())
        return Distance(float(distances[start]), self._error(t), start=start)

    def _error(self, t: int) -> float:
        """A bound on the error of the distance from any start, if `rest_is_faster`."""
        # Each mode is off by its residual in every step of its lifetime.
        lifetimes = t / np.maximum(t * self.rates, 1)
        drift = _SMOOTHING * self.residuals.sum() + self.lasting @ lifetimes
        # The other modes die out, but for what they leak into the slow ones before that.
        leak = (np.linalg.norm(self.residuals) + 4 * self.accuracy) / self.rest_rate
        rest = (math.exp(-t * self.rest_rate) + leak) / math.sqrt(self.law.min())
        size = np.abs(self.functions).max(axis=0) @ np.exp(-t * self.rates)
        # A distance is half an L1 norm. The excess covers the products of these small errors.
        return 0.52 * float(drift + rest + 2 * self.skew * size + self.law_error)

    def rest_is_faster(self) -> bool:
        """Whether all that is orthogonal to the modes surely shrinks by `rest_rate` in a step."""
        n = len(self.law)
        vectors = self.functions * np.sqrt(self.law)[:, None]
        entries = self.symmetric.tocoo()
        # The last term covers the rounding of the product below and of the factorizations.
        modulus = 1 - self.rest_rate - 2 * self.accuracy - 4 * (n + MODES) ** 2 * ROUNDOFF
        shifted = np.empty((n, n))
        for sign in 1, -1:
            np.matmul(sign * (self.rates - 1) * vectors, vectors.T, out=shifted)
            shifted[entries.coords] += sign * entries.data
            shifted[np.diag_indices(n)] += modulus
            try:
                interruptibly(np.linalg.cholesky, shifted.T)
            except np.linalg.LinAlgError:
                return False
        return True


def mixing_time(problem: Problem, eps: float) -> Crossing:
    """The first time within eps. `TooLargeError` is raised if the modes do not settle it."""
    n = len(problem.pi)
    if n < 4 * MODES or problem.P.nnz > _MOST_FILL * n**2:
        raise too_large("squaring is as fast, for a matrix that is so small or so dense")
    balance = detailed_balance(problem.P)
    if balance is None or balance.law.min() < ROUNDOFF:
        raise too_large("modes need a reversible matrix with no very unlikely state")
    modes = Modes(problem, balance)
    rows = modes.functions if problem.start is None else problem.start[None] @ modes.functions
    # The eigensolver may have missed copies of a repeated eigenvalue. Less is then claimed of the
    # other modes, until the claim is proven or has become too weak to settle the time.
    while True:
        modes.rest_rate /= 2
        crossing = _search(modes, rows, eps)
        if modes.rest_is_faster():
            return crossing


def _search(modes: Modes, rows: np.ndarray, eps: float) -> Crossing:
    """Move on to the time of whichever start is farthest, until none is left beyond eps."""
    t = 0
    before = None
    while (after := modes.farthest(rows, t)).exceeds(eps) and t < modes.last_time:
        row = rows[[after.start]]
        t = _first_within(modes, row, eps, t + 1)
        before = modes.farthest(row, t - 1)._replace(start=after.start)
    if after.ties(eps):
        raise too_large("the modes have too few digits to tell a tie from a near miss")
    return verified_time(t, before, after, eps)


def _first_within(modes: Modes, row: np.ndarray, eps: float, since: int) -> int:
    """The first time from `since` on at which one start seems within eps, or else the last time."""
    times = range(modes.last_time)
    return bisect.bisect(times, False, since, key=lambda t: not modes.farthest(row, t).exceeds(eps))


def _eigenfunctions(symmetric: Sparse, law: np.ndarray) -> np.ndarray:
    """The constant 1 and the next modes, by Lanczos iteration on the inverse of I - P."""
    first = np.random.default_rng(0).standard_normal(len(law))
    solve = functools.partial(eigsh, k=MODES, sigma=1 + _SHIFT, v0=first, maxiter=_RESTARTS)
    try:
        _, vectors = interruptibly(solve, symmetric)
    except ArpackNoConvergence as partial:  # the slowest converge first, and may be enough
        vectors = partial.eigenvectors
    except RuntimeError as error:
        raise too_large(_NOT_FOUND) from error
    eigenvalues = np.sum(vectors * (symmetric @ vectors), axis=0)
    functions = vectors[:, np.argsort(-eigenvalues)[1:]] / np.sqrt(law)[:, None]
    return np.column_stack([np.ones(len(law)), functions - law @ functions])
