"""A pairwise model as *costs*: minus the logarithms of its weights, shifted to begin at 0."""

import math
from typing import NamedTuple

import numpy as np

from ...sites.neighbors import pad_lists
from .noise import ERROR, HIGHEST, LOWEST

GROUP = 4  # arcs that one round of an update's loop visits
_MISPREDICTION = 12  # what a missed branch costs, in visits
_COARSEST = (
    0.04  # slack of 16-bit costs, in real units; about that share of updates is then undecided
)
_FINEST = 2.0**16  # scale; the noise is no more accurate


class RealCosts(NamedTuple):
    """Value c at site v costs `own[v * own_stride + c]`, and more for each of v's arcs.

    An arc whose head holds b adds its strength times `tables[(kind * q + b) * q + c]`.
    """

    q: int
    own: np.ndarray
    own_stride: int  # 0 if all sites are alike
    starts: np.ndarray  # of each site's arcs
    heads: np.ndarray
    tables: np.ndarray
    kinds: np.ndarray
    strengths: np.ndarray  # none is negative


class RoundedCosts(NamedTuple):
    """The same times `scale`, as unsigned integers that saturate at their greatest value.

    Rows are padded to one width with that value, and strengths are multiplied in. Each site's arcs
    are padded to whole groups with arcs to site n, whose table is the last and is all zeros.
    """

    width: int  # a power of two
    own: np.ndarray
    own_stride: int
    starts: np.ndarray
    heads: np.ndarray
    tables: np.ndarray
    offsets: np.ndarray  # the first row of each arc's table
    scale: float
    slack: int  # more than rounding can change the difference of two values' totals


def real_costs(
    indptr: np.ndarray,
    indices: np.ndarray,
    sites: np.ndarray,
    pairs: np.ndarray,
    kinds: np.ndarray,
    strengths: np.ndarray,
) -> RealCosts:
    """The costs of `sites[v, c]`, and of `strengths[i] * pairs[kinds[i], b, c]` for CSR entry i."""
    used, kinds = np.unique(2 * kinds + (strengths < 0), return_inverse=True)
    tables = _shifted(pairs[used // 2] * (1 - 2 * (used % 2))[:, None, None])
    if (tables == tables[:1]).all():
        tables = tables[:1]
        kinds = np.zeros_like(kinds)
    alike = bool((sites == sites[0]).all())
    return RealCosts(
        sites.shape[1],
        _shifted(sites[:1] if alike else sites).ravel(),
        0 if alike else sites.shape[1],
        indptr.astype(np.int64),
        indices.astype(np.uint32),
        tables.ravel(),
        kinds,
        abs(strengths),
    )


def _shifted(terms: np.ndarray) -> np.ndarray:
    """Each row's greatest term less each term. A constant for a whole row changes no update."""
    greatest = terms.max(axis=-1, keepdims=True)
    return np.where(np.isfinite(greatest), greatest, 0) - terms


def rounded_costs(real: RealCosts) -> RoundedCosts:
    """The costs in 16 bits if that leaves few updates undecided, and else in 32."""
    narrow = _rounded(real, np.iinfo(np.uint16))
    if narrow.slack < _COARSEST * narrow.scale:
        return narrow
    return _rounded(real, np.iinfo(np.uint32))


def _rounded(real: RealCosts, kind: np.iinfo) -> RoundedCosts:
    q = real.q
    width = max(1 << (q - 1).bit_length(), 4)
    degrees = np.diff(real.starts)
    tails = np.repeat(np.arange(len(degrees)), degrees)

    def most_at_a_site(by_arc: np.ndarray) -> float:
        return float(np.bincount(tails, by_arc).max(initial=0))

    def padded(rows: np.ndarray) -> np.ndarray:
        wide = np.full((len(rows), width), kind.max, kind.dtype)
        wide[:, :q] = np.rint(rows).clip(max=kind.max)
        return wide.ravel()

    tables = real.tables.reshape(-1, q * q)
    spans = tables.max(axis=1, where=np.isfinite(tables), initial=0)
    reaches = spans[real.kinds] * real.strengths
    scale = min(kind.max / (HIGHEST - LOWEST + most_at_a_site(reaches)), _FINEST)
    # Arcs of one kind share a table if their greatest costs round to the same level.
    levels = np.rint(reaches * scale)
    distinct, which = np.unique(real.kinds + 1j * levels, return_inverse=True)
    kinds = distinct.real.astype(np.intp)
    shapes = tables[kinds] / np.where(spans, spans, 1)[kinds, None]
    finite = np.isfinite(shapes)
    scaled = np.where(finite, shapes, 0) * distinct.imag[:, None]
    errors = np.ptp(np.rint(scaled) - scaled, axis=1)[which] + abs(levels - reaches * scale)
    # A site's own costs and the noise are rounded too, by at most 1 each.
    slack = math.ceil(most_at_a_site(errors) + 2 * ERROR * scale) + 3
    rows = np.append(np.where(finite, scaled, np.inf), np.zeros(q * q)).reshape(-1, q)

    sizes = degrees + -degrees % GROUP
    if sizes.max() <= sizes.mean() + _MISPREDICTION / 2:
        sizes[:] = sizes.max()
    dtype = np.uint16 if len(degrees) < 1 << 16 else np.uint32
    return RoundedCosts(
        width,
        padded(real.own.reshape(-1, q) * scale),
        width if real.own_stride else 0,
        np.append(0, np.cumsum(sizes)),
        pad_lists(real.heads, degrees, sizes, len(degrees), dtype),
        padded(rows),
        pad_lists(which * q, degrees, sizes, len(distinct) * q, np.int64),
        scale,
        min(slack, kind.max),
    )


def by_code(rounded: RoundedCosts, q: int, bounding: bool) -> RoundedCosts:
    """The costs with tables that hold the whole message for each code (see `GumbelMax`)."""
    width = rounded.width
    rows = rounded.tables.reshape(-1, q, width)
    if bounding:
        low = np.full_like(rows[:, :1], np.iinfo(rows.dtype).max)
        high = np.zeros_like(low)
        for b in range(q):  # the sets with b come after all those of lesser values
            low = np.concatenate([low, np.minimum(low, rows[:, b, None])], axis=1)
            high = np.concatenate([high, np.maximum(high, rows[:, b, None])], axis=1)
        tables = np.concatenate([low, high], axis=2)
    else:
        x, y = np.divmod(np.arange(q * width), width)
        tables = np.concatenate([rows[:, x], rows[:, y.clip(max=q - 1)]], axis=2)
    offsets = (rounded.offsets // q * tables.shape[1]).astype(np.uint16)
    return rounded._replace(tables=tables.ravel(), offsets=offsets)
