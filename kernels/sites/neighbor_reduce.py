"""Combining the cells of a site's neighbors, in the way that suits the graph and the scheme."""

from typing import Any

import numpy as np

from ..intrinsics.scalar import load_item
from ..intrinsics.simd import (
    Vec,
    as_mask,
    bit,
    convert,
    halves,
    join,
    lanes,
    load,
    resized,
    where,
)
from ..jit import by_site, inline
from .neighbors import SPAN, Neighbors, fold_rest, fold_table
from .site_pairs import GROUP, read, visited


@inline
def _merge_cell(total: Vec, w: int, context: tuple[np.ndarray, Any, Vec]) -> Vec:
    cells, merge, key = context
    return merge(total, read(cells, w, key) ^ key)


@inline
def _merged_one(
    graph: Neighbors, v: int, cells: np.ndarray, merge: Any, none: Vec, key: Vec, needed: bool
) -> Vec:
    """`merge` of `cell ^ key` over v's neighbors, in any order. `none` changes nothing in it.

    If it is not `needed`, some neighbors may be left out.
    """
    if not len(graph.dense) or lanes(key) > 2:
        context = cells, merge, key
        total = fold_table(graph, v, _merge_cell, none, context)
        return fold_rest(graph, v, _merge_cell, total, context, needed)
    wide, keys, words = resized(none, 64), resized(key, 64), -(-(len(graph.starts) - 1) // SPAN)
    for j in range(words):
        near = as_mask(load(graph.masks, 2 * (v * words + j), 2))
        wide = where(near, merge(wide, read(cells, j, keys) ^ keys), wide)
    eight = _halved(merge, _halved(merge, _halved(merge, wide)))
    return resized(_halved(merge, _halved(merge, eight)), key)


@inline
def _halved(merge: Any, total: Vec) -> Vec:
    low, high = halves(total)
    return merge(low, high)


@inline
def _merged_each(
    graph: Neighbors, v: Vec, cells: np.ndarray, merge: Any, none: Vec, key: Vec, needed: bool
) -> Vec:
    even = odd = none
    own = bit(convert(halves(v)[0], np.uint32))
    for first in range(0, visited(cells, key), GROUP):
        for k in range(GROUP):
            near = own & load_item(graph.masks, first + k) != 0
            more = _merge_cell(even, first + k, (cells, merge, key))
            even, odd = odd, where(join(near, near), more, even)
    return merge(even, odd)


merged = by_site(_merged_one, _merged_each)
