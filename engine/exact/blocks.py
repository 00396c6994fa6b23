"""Blocks of laws or of functions that move through time, with a bound on their rounding error.

A function f becomes P f in a step, and a law becomes its product with the transpose of P. Errors
are measured by the largest modulus for functions, and in L1 for laws: no step increases either.
A reversible chain jumps t steps with about sqrt(t) products, by a Chebyshev expansion of P^t.
docs/proofs/large-matrices.md derives the bounds.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from engine._kernels import products
from engine._kernels.jit import call, compiled, constant
from engine.chains.finite import FiniteChain
from engine.data.balance import Balance
from engine.data.matrices import ROUNDOFF, TINY, Sparse
from engine.runtime.budget import PILOT_SHARE, PILOT_WORK

WIDTH = products.WIDTH
_CALL_WORK = 3000  # of calling a kernel from Python
_SETTLED = 48  # times sqrt(n); see `_settling`
_TOGETHER = 8  # steps of a jump that share a pass through memory; an even number
_LEAST_BAND = 64  # rows, which are worth a turn of the kernel's loop
_FIRST_HOP = 64  # a jump from time 0 begins with one that is this many times shorter
_LEAST_TAIL = 1e-30  # of an expansion; the proof needs some limit on the number of terms
_MOST_DRIFT = 1e-4  # the relative error that all steps together may put into an entry of P^t


class Block(NamedTuple):
    """Some laws or functions at one time, a column each."""

    t: int
    values: np.ndarray
    error: np.ndarray  # of each column
    work: float = 0  # spent on it since time 0


class _Expansion(NamedTuple):
    """What the jumps of a reversible chain need."""

    doubled: Sparse  # 2 M, where M is P, or 2 P - I for a lazy chain
    order: np.ndarray  # of the states in `doubled`, which keeps its entries near the diagonal
    bandwidth: int  # they are no further from it than this
    is_lazy: bool
    scales: np.ndarray  # of the rows, in the L2 norm for which P is symmetric
    settling: int  # the plain steps that each jump includes
    gain: float  # after those, an error is at most this many times its L2 norm

    def cost(self, n_terms: int) -> int:
        """Return the plain steps that cost as much as a jump. Terms that share rows cost half."""
        return self.settling + n_terms // (2 if self.bandwidth < len(self.order) else 1)


@dataclass(frozen=True, eq=False)
class Propagator:
    """Moves the blocks of one chain.

    Attributes
    ----------
    on_laws : bool
        Whether the columns are laws, or their differences. Otherwise they are functions.
    tolerance : float
        The error that a jump may add by cutting its expansion short. With 0, there are no jumps.
    """

    chain: FiniteChain
    on_laws: bool
    tolerance: float

    @property
    def last_time(self) -> int:
        """The time up to which the bounds on rounding hold."""
        return int(_MOST_DRIFT / accuracy(self.chain))

    @property
    def expansion(self) -> _Expansion | None:
        if not self.tolerance:
            return None
        build = functools.partial(_expansion, self.chain, self.on_laws)
        return self.chain.remember(("expansion", self.on_laws), build)

    def norms(self, values: np.ndarray) -> np.ndarray:
        """Return rows with each column's L1 norm, largest modulus and weighted L2 norm."""
        n, width = values.shape
        scales = np.ones(n) if self.expansion is None else self.expansion.scales
        norms = np.empty((3, width))
        call(products.column_norms, values.ravel(), scales, constant(width), norms.ravel())
        return norms * (1 + (n + 4) * ROUNDOFF)

    def work(self, block: Block, t: int) -> float:
        """Return about the work that `block` will have cost on reaching time t."""
        steps = t - block.t
        if self.expansion is not None:
            tail = max(self.tolerance / self.expansion.gain**2, _LEAST_TAIL)
            terms = _degree(steps, self.expansion.is_lazy, tail)
            steps = min(steps, self.expansion.cost(terms))
        return block.work + steps * product_work(self.chain, block.values.shape[1])

    def advance(self, block: Block, t: int, poll: Callable[[], Any] = lambda: None) -> Block:
        """Return the block at the later time t. `poll` is called after every few products."""
        if block.t == 0 and t >= _FIRST_HOP:
            # Errors are in proportion to a block's norm, which falls most in the first steps.
            block = self.advance(block, t // _FIRST_HOP, poll)
        steps = t - block.t
        total, largest, weighted = self.norms(block.values)
        matrix = transposed(self.chain) if self.on_laws else self.chain.P
        drift = accuracy(self.chain) * steps
        values = block.values
        if (jump := self._jump(steps, weighted)) is None:
            values = _stepped(matrix, values, steps, poll)
            error = 2 * drift * (total if self.on_laws else largest)
            n_products = steps
        else:
            expansion, coefficients, tail = jump
            # An error that is small in L2 can be large at an unlikely state. Plain steps take a law
            # away from such states before the jump, and a function's errors after it.
            if self.on_laws:
                values = _stepped(matrix, values, expansion.settling, poll)
                weighted = self.norms(values)[2] + total
            values = _expanded(expansion, values, coefficients, poll)
            if not self.on_laws:
                values = _stepped(matrix, values, expansion.settling, poll)
                weighted = weighted * expansion.gain
            error = (32 * drift + 2 * tail) * weighted
            n_products = expansion.cost(len(coefficients))
        work = block.work + (n_products + 1) * product_work(self.chain, values.shape[1])
        return Block(t, values, block.error + error + TINY, work)

    def _jump(self, steps: int, norms: np.ndarray) -> tuple[_Expansion, np.ndarray, float] | None:
        """An expansion, its coefficients and the sum of those left out, if it beats plain steps."""
        expansion = self.expansion
        if expansion is None or steps <= expansion.settling:
            return None
        size = min(norms.max(), expansion.gain) if self.on_laws else norms.max() * expansion.gain
        tail = max(self.tolerance / max(size, 1), _LEAST_TAIL)
        steps -= expansion.settling
        if 4 * _degree(steps, expansion.is_lazy, tail) > 3 * steps:  # a term costs 4/3 of a step
            return None
        return expansion, chebyshev_coefficients(steps, expansion.is_lazy, tail), tail


def empty_block(n: int, width: int) -> np.ndarray:
    """Return an array whose rows begin at cache lines."""
    memory = np.empty(n * width + WIDTH)
    first = -(memory.ctypes.data // 8) % WIDTH
    return memory[first : first + n * width].reshape(n, width)


def product_work(chain: FiniteChain, width: int = WIDTH) -> int:
    """Return the work of one product with a block."""
    return (chain.P.nnz + chain.n_states) * (1 if width == 1 else 2) + _CALL_WORK


def accuracy_of(P: Sparse, balance: Balance | None) -> float:
    """Return a bound on the relative error of each term in a product with P or its transpose.

    It covers the entries' own errors, the rounding of the sum, and the imbalance of a reversible P.
    """
    longest_row = np.diff(P.indptr).max()
    longest_column = longest_row if balance else np.bincount(P.indices).max()
    # A row may miss 1 by two roundings for each entry, and a sum rounds once for each.
    roundings = 2 * longest_row + max(longest_row, longest_column) + 8
    return ROUNDOFF * float(roundings) + (balance.imbalance if balance else 0)


def accuracy(chain: FiniteChain) -> float:
    """Return `accuracy_of` the chain's matrix."""
    return chain.remember("accuracy", lambda: accuracy_of(chain.P, chain.balance()))


def transposed(chain: FiniteChain) -> Sparse:
    """Return the transpose of the chain's matrix, by rows."""
    return chain.remember("transposed", lambda: chain.P.T.tocsr())


def symmetrized(P: Sparse) -> Sparse:
    """Return the matrix sqrt(P(x, y) P(y, x)), which is similar to a reversible P."""
    P = P if P.has_sorted_indices else P.sorted_indices()
    return sparse.csr_array((np.sqrt(P.data) * np.sqrt(P.T.tocsr().data), P.indices, P.indptr))


def csr_arrays(matrix: Sparse) -> tuple[np.ndarray, ...]:
    """Return a matrix as the kernels take it. All have the same types, so each compiles once."""
    indices = sparse.safely_cast_index_arrays(matrix, np.int32)[::-1]
    arrays = tuple(array.view() for array in (*indices, matrix.data))
    for array in arrays:
        array.setflags(write=False)
    return arrays


def chebyshev_coefficients(steps: int, is_lazy: bool, tail: float) -> np.ndarray:
    """Return the c_j with P^steps = sum of c_j T_j(M), but for later ones that add up to `tail`.

    If S is a sum of t fair signs, x^t is the mean of T_|S|(x). For a lazy chain, M = 2 P - I, the
    signs are twice as many, and the degree is |S| / 2.

    Examples
    --------
    >>> chebyshev_coefficients(3, False, 1e-9)
    array([0.  , 0.75, 0.  , 0.25])
    """
    stride = 2 if is_lazy else 1
    signs = stride * steps
    sums = np.arange(signs % 2, min(stride * _degree(steps, is_lazy, tail / 4), signs) + 1, 2)
    weights = np.cumprod(np.append(1, (signs - sums[:-1]) / (signs + sums[:-1] + 2)))
    weights[sums > 0] *= 2
    # Hoeffding's bound is loose, so the computed weights may show that still more can go.
    kept = np.cumsum(weights[::-1])[::-1] > weights.sum() * tail / 2
    return np.bincount(sums[kept] // stride, weights[kept] / weights[kept].sum())


def _degree(steps: int, is_lazy: bool, tail: float) -> int:
    """The degree beyond which the coefficients add up to `tail` at most, by Hoeffding's bound."""
    return math.ceil(math.sqrt((1 if is_lazy else 2) * steps * math.log(2 / tail)))


def _stepped(matrix: Sparse, values: np.ndarray, steps: int, poll: Callable[[], Any]) -> np.ndarray:
    """The matrix's power times `values`, which are left as they are."""
    shared = *csr_arrays(matrix), constant(values.shape[1])
    source = values.ravel()
    multiply = compiled(products.multiply, *shared, source, source)
    buffers = [empty_block(*values.shape).ravel() for _ in range(min(steps, 2))]
    for step in range(steps):
        multiply(*shared, source, buffers[step % 2])
        source = buffers[step % 2]
        poll()
    return source.reshape(values.shape)


def _expanded(
    expansion: _Expansion, values: np.ndarray, coefficients: np.ndarray, poll: Callable[[], Any]
) -> np.ndarray:
    """The sum of c_j T_j(M) times `values`, by Clenshaw's recurrence."""
    n, width = values.shape
    shared = *csr_arrays(expansion.doubled), constant(width), expansion.bandwidth
    # No index is out of range, but in its default mode `take` would write through a buffer.
    block = np.take(values, expansion.order, axis=0, out=empty_block(n, width), mode="clip")
    buffers = empty_block(2 * n, width).reshape(2, -1)
    buffers.fill(0)
    # With a 0 in front if need be, the steps before the last are even in number.
    falling = np.append(np.zeros((len(coefficients) - 1) % 2), coefficients[:0:-1])
    steps = compiled(products.clenshaw_steps, *shared, buffers, block.ravel(), falling)
    for first in range(0, len(falling), _TOGETHER):
        steps(*shared, buffers, block.ravel(), falling[first : first + _TOGETHER])
        poll()
    buffers[0] /= 2  # the last step takes M, and not 2 M
    steps(*shared, buffers, block.ravel(), coefficients[:1])
    block[expansion.order] = buffers[1].reshape(n, width)
    return block


def _expansion(chain: FiniteChain, on_laws: bool) -> _Expansion | None:
    """Prepare the jumps, unless the chain is not reversible or its law spans too much."""
    balance = chain.balance()
    if balance is None or balance.law.min() < TINY:
        return None
    roots = np.sqrt(balance.law)
    settling, gain = chain.remember("settling", lambda: _settling(chain, 1 / roots))
    matrix = transposed(chain) if on_laws else chain.P
    is_lazy = bool(matrix.diagonal().min() >= (1 - accuracy(chain)) / 2)
    doubled = 4 * matrix - 2 * sparse.eye_array(len(roots)) if is_lazy else 2 * matrix
    doubled = doubled.tocsr()
    order, bandwidth = chain.remember("band", lambda: _band(chain.P))
    if bandwidth < len(order):
        doubled = doubled[order][:, order]
    scales = 1 / roots if on_laws else roots
    return _Expansion(doubled, order, bandwidth, is_lazy, scales, settling, gain)


def _band(P: Sparse) -> tuple[np.ndarray, int]:
    """An order of the states that gives a reversible P a narrow band, and the band's width.

    An expander has no band that is narrow enough for steps to share, and keeps its order.
    """
    n = P.shape[0]
    order = sparse.csgraph.reverse_cuthill_mckee(P, symmetric_mode=True)
    places = np.argsort(order)
    rows, columns = P.tocoo(copy=False).coords
    bandwidth = int(np.abs(places[rows] - places[columns]).max(initial=_LEAST_BAND))
    return (order, bandwidth) if bandwidth * _TOGETHER <= n else (np.arange(n), n)


def _settling(chain: FiniteChain, limits: np.ndarray) -> tuple[int, float]:
    """Return a number of steps s, and the largest value of P^s applied to `limits`.

    A function of L2 norm 1 is within `limits`, which are 1 / sqrt(pi). That largest value falls
    towards at most sqrt(n) as the chain leaves its unlikely states.
    """
    affordable = PILOT_SHARE**2 * PILOT_WORK / product_work(chain, 1)
    values = limits[:, None]
    best = 0, float(values.max())
    steps = 0
    while best[1] > _SETTLED * math.sqrt(len(limits)) and steps < affordable:
        more = steps // 4 + 1
        values = _stepped(chain.P, values, more, lambda: None)
        steps += more
        if values.max() < best[1] / 2:  # steps that gain less are not worth taking in each jump
            best = steps, float(values.max())
    return best[0], best[1] * 1.01  # for the rounding of these steps
