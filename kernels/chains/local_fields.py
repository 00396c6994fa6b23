"""Updates of two-valued sites with a real coupling on each edge and a real field at each site.

A site takes the value 1 if twice its local field exceeds a drawn *level*: the logistic quantile of
a uniform for heat-bath, and the Laplace quantile for Metropolis. The comparison is first made
in small integers: the rounded field against the interval in which the uniform's first bits put the
level, widened by the largest possible rounding error. The few updates that this leaves undecided
are repeated in floating point, so the rounding changes no result.

With `bounding`, x holds the least value that a site may have in any copy and y the greatest.
"""

import math
from typing import NamedTuple

import numpy as np

from ..driver import Work
from ..intrinsics import simd
from ..intrinsics.scalar import i64, keep_serial, load_item, lowest_bit, no_inline, prefetch, rarely
from ..intrinsics.simd import Vec
from ..jit import Constant, constant, inline, method
from ..rng.draws import Bits, extended
from ..rng.streams import ExtraDraws, exponential
from ..sites.neighbors import pad_lists
from ..sites.rule import Needs
from ..sites.site_pairs import exchanged, read, write

_GROUP = 4  # neighbors that one round of the loop visits
_MISPREDICTION = 24  # what a missed branch costs, in visits
_CACHED = 1 << 17  # bytes of neighbors up to which fetching ahead costs more than it saves
_BINS = 1 << 12  # of the uniform
_BEYOND = math.log(_BINS) + 1  # every finite end of a bin's levels is within this of 0
_COARSEST = 0.02  # error of 16-bit fields; about half that share of updates is then undecided


class LocalFields(NamedTuple):
    """The rule. Cell n + v is the *mirror* of cell v: what it adds across a negative coupling.

    So every weight is positive, and a neighbor across such an edge is listed as its mirror.
    """

    draw: Bits
    starts: np.ndarray  # of each site's neighbors, which are padded to whole groups
    one_group: Constant  # every site has just one group
    heads: np.ndarray
    weights: np.ndarray  # rounded, as are the next two
    biases: np.ndarray
    ends: np.ndarray  # of each bin's levels: the lower and the upper, in one word
    real_weights: np.ndarray
    real_biases: np.ndarray
    least: int  # the other value: -1 or 0
    metropolis: Constant
    bounding: bool = False

    def needs(self, n: int) -> Needs:
        tables = self.heads.nbytes if self.heads.nbytes > _CACHED else 0
        cell = self.weights.dtype
        return Needs(
            cell, cells=n + 1, tables=tables, one_site=True, cell_by_cell=True, few_registers=False
        )

    @method
    def prefetch_site(self, v: int) -> None:
        first = _GROUP * v if len(self.one_group) else i64(load_item(self.starts, v))
        prefetch(self.heads, first)
        prefetch(self.weights, first)

    @method
    def prepare(self, work: Work, n: int, like: Vec) -> None:
        for v in range(n):
            _mirror(self, work.cells, v, read(work.cells, v, like))

    @method
    def update(self, work: Work, v: int, value: Vec, extra: ExtraDraws) -> Vec:
        cells = work.cells
        old = read(cells, v, value)
        total = _rounded_field(self, cells, v, value)
        bits = simd.convert(simd.halves(value)[0], np.uint16)
        low, high = simd.unzip(simd.bitcast(simd.gather(self.ends, bits >> 4), cells.dtype))
        up = total > simd.join(high, high)
        new = simd.where(up, simd.zeros_like(value) + 1, self.least)
        undecided = simd.bitmask(up ^ (total > simd.join(low, low)))
        while rarely(undecided != 0):
            k = lowest_bit(undecided)
            undecided = undecided & (undecided - 1)
            slot = k % simd.lanes(bits)
            word = extended(simd.lane(bits, slot), extra.more_bits(slot))
            level = _level(word, len(self.metropolis) > 0)
            is_up = _exact_field(self, cells, v, k, simd.lanes(value)) > level
            new = simd.with_lane(new, k, 1 if is_up else self.least)
        if len(self.metropolis):
            # A uniform below 1/2 proposes 1, and only a move to the proposed value is made.
            new = simd.where(simd.join(bits < 0x8000, bits < 0x8000) ^ (new > old), old, new)
        write(cells, v, new)
        _mirror(self, cells, v, new)
        return old


@inline
def _rounded_field(rule: LocalFields, cells: np.ndarray, v: int, like: Vec) -> Vec:
    first = _GROUP * v if len(rule.one_group) else i64(load_item(rule.starts, v))
    products = _group(rule, cells, first, like)
    if not len(rule.one_group):
        for later in range(first + _GROUP, i64(load_item(rule.starts, v + 1)), _GROUP):
            keep_serial()
            products += _group(rule, cells, later, like)
    low, high = simd.halves(products)
    a, b = simd.halves(low + high)
    return a + b + load_item(rule.biases, v)


@inline
def _group(rule: LocalFields, cells: np.ndarray, first: int, like: Vec) -> Vec:
    """The cells of four neighbors end to end, each times its weight."""
    a = read(cells, i64(load_item(rule.heads, first)), like)
    b = read(cells, i64(load_item(rule.heads, first + 1)), like)
    c = read(cells, i64(load_item(rule.heads, first + 2)), like)
    d = read(cells, i64(load_item(rule.heads, first + 3)), like)
    near = simd.join(simd.join(a, b), simd.join(c, d))
    return near * simd.transposed(simd.resized(simd.load(rule.weights, first, _GROUP), near), like)


@inline
def _mirror(rule: LocalFields, cells: np.ndarray, v: int, cell: Vec) -> None:
    negated = 0 - cell
    write(cells, len(rule.biases) + v, exchanged(negated) if rule.bounding else negated)


@inline
def _exact_field(rule: LocalFields, cells: np.ndarray, v: int, k: int, width: int) -> float:
    """Twice the local field in lane k. Rounding keeps order, so bounds stay bounds."""
    total = load_item(rule.real_biases, v)
    for arc in range(i64(load_item(rule.starts, v)), i64(load_item(rule.starts, v + 1))):
        keep_serial()
        near = load_item(cells, i64(load_item(rule.heads, arc)) * width + k)
        total += load_item(rule.real_weights, arc) * near
    return total


@inline
def _level(word: np.uint64, metropolis: bool) -> float:
    no_inline()
    words = simd.join(simd.splat(word, np.uint64, 1), simd.splat(~word, np.uint64, 1))
    logs = exponential(words << i64(metropolis))  # of u and 1 - u, or of twice those
    if not metropolis:
        return simd.lane(logs, 1) - simd.lane(logs, 0)
    return simd.lane(logs, 1) if word >> np.uint64(63) else -simd.lane(logs, 0)


def local_fields(
    indptr: np.ndarray,
    indices: np.ndarray,
    couplings: np.ndarray,
    fields: np.ndarray,
    least: int,
    metropolis: bool,
) -> LocalFields:
    """The rule for a CSR graph with a coupling for each entry, on the values `least` and 1."""
    n = len(fields)
    degrees = np.diff(indptr)
    tails = np.repeat(np.arange(n), degrees)
    biases = 2 * fields
    slopes = 2 * couplings
    if least == 0:  # the spin is 2 * value - 1
        biases = biases - np.bincount(tails, slopes, n)
        slopes = 2 * slopes

    sizes = _padded(degrees)
    dtype = np.uint16 if n <= 1 << 15 else np.uint32
    heads = pad_lists(indices + n * (slopes < 0), degrees, sizes, 0, dtype)
    weights = pad_lists(abs(slopes), degrees, sizes, 0, float)

    reach = np.bincount(tails, abs(slopes), n)
    decisive = reach + _BEYOND  # a stronger field would change no update
    clipped = biases.clip(-decisive, decisive)
    largest = max((reach + abs(clipped)).max(), _BEYOND)
    slack = degrees.max() / 2 + 2  # the largest rounding error of a field, in integer units
    is_fine = slack * largest < _COARSEST * (np.iinfo(np.int16).max - slack)
    kind = np.iinfo(np.int16 if is_fine else np.int32)
    scale = (kind.max - slack) / largest
    levels = _quantiles(metropolis) * scale
    bins = np.column_stack([np.floor(levels[:-1] - slack), np.ceil(levels[1:] + slack)])
    ends = bins.clip(kind.min, kind.max).astype(kind.dtype).ravel()
    return LocalFields(
        Bits(),
        np.append(0, np.cumsum(sizes)).astype(np.uint32),
        constant(bool(sizes.max() == _GROUP)),
        heads,
        np.rint(weights * scale).astype(kind.dtype),
        np.rint(clipped * scale).astype(kind.dtype),
        ends.view(f"u{kind.bits // 4}"),
        weights,
        biases,
        least,
        constant(metropolis),
    )


def _padded(degrees: np.ndarray) -> np.ndarray:
    """The lengths of the lists: whole groups, with the short ones all alike if that saves time."""
    sizes = np.maximum(degrees + -degrees % _GROUP, _GROUP)
    lengths, counts = np.unique(sizes, return_counts=True)
    # If no list is shorter than some length, only the longer ones end at a missed branch.
    within = np.cumsum(counts)
    padding = lengths * within - np.cumsum(lengths * counts)
    return np.maximum(sizes, lengths[np.argmin(padding - _MISPREDICTION * within)])


def _quantiles(metropolis: bool) -> np.ndarray:
    """The levels at the ends of the bins."""
    u = np.linspace(0, 1, _BINS + 1)
    with np.errstate(divide="ignore"):
        if metropolis:
            return np.where(u < 0.5, np.log(2 * u), -np.log(2 - 2 * u))
        return np.log(u) - np.log(1 - u)
