"""One weight for each edge, from a list that may repeat edges."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: A number for each edge; None if all are 1; or, as text, why the weights cannot be used.
Weights = NDArray[np.float64] | str | None

_NOISE = 1e-12  # the two halves of a computed matrix may differ in their last digits


def as_number(value: Any) -> float:
    """Return an edge's attribute as a float, which is NaN if it is no number."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def edge_keys(tails: NDArray[np.int64], heads: NDArray[np.int64]) -> NDArray[np.int64]:
    """Pack each edge into an integer that is the same in both directions, and sorts as edges do."""
    keys = np.minimum(tails, heads)
    keys <<= 32
    keys |= np.maximum(tails, heads)
    return keys


def merged(
    tails: NDArray[np.int64], heads: NDArray[np.int64], listed: Weights, labels: Sequence[Hashable]
) -> Weights:
    """Return the weights of the distinct edges in sorted order, without loops.

    An edge that is listed more than once, in either direction, must have one weight throughout.
    """
    if not isinstance(listed, np.ndarray):
        return listed
    proper = tails != heads
    if ((listed == 1) | ~proper).all():
        return None

    def edge(key: int) -> str:
        return f"the edge from {labels[key >> 32]!r} to {labels[key & 0xFFFFFFFF]!r}"

    keys = edge_keys(tails, heads)
    keys[~proper] = -1
    order = np.argsort(keys)[np.count_nonzero(~proper) :]
    keys = keys[order]
    values = listed[order]
    if not (finite := np.isfinite(values)).all():
        return f"the weight of {edge(int(keys[finite.argmin()]))} is no finite number: correct it"
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    clashes = repeats[~np.isclose(values[repeats], values[repeats + 1], rtol=_NOISE, atol=0)]
    if clashes.size:
        i = clashes[0]
        low, high = sorted(values[i : i + 2].tolist())
        return f"{edge(int(keys[i]))} has the weights {low:.15g} and {high:.15g}: give it one"
    return np.delete(values, repeats)


def with_parallels_added(
    tails: NDArray[np.int64], heads: NDArray[np.int64], listed: NDArray[np.float64], directed: bool
) -> NDArray[np.float64]:
    """Give each edge of a multigraph the sum over its parallel edges, as NetworkX does."""
    keys = tails << 32 | heads if directed else edge_keys(tails, heads)
    groups = np.unique(keys, return_inverse=True)[1]
    return np.bincount(groups, listed)[groups].astype(np.float64)
