"""Edges as an input lists them, and from those one weight for each edge and loop."""

import math
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

#: A number for each edge; None if all are 1; or, as text, why the weights cannot be used.
Weights = NDArray[np.float64] | str | None

_NOISE = 1e-12  # the two halves of a computed matrix may differ in their last digits
_IDENTIFIER = re.compile(r"(.*[ _]|su|edge)?(id|key|index|label|name)", re.IGNORECASE)


class Arcs(NamedTuple):
    """A list of edges, each of which leads from its tail to its head, and perhaps back."""

    tails: NDArray[Any]
    heads: NDArray[Any]
    weights: Weights
    one_way: bool | NDArray[np.bool] = True  # for all the edges, or for each
    are_parallel: bool = False  # whether repeats without weights count 1 each, or are copies

    def matrix(self, n: int) -> sparse.csr_array:
        """Return the weight from each vertex to each. A loop counts once, as in NetworkX."""
        if isinstance(self.weights, str):
            raise ValueError(f"{self.weights}; to ignore the weights, pass weight=None")
        weights = np.ones(len(self.tails)) if self.weights is None else self.weights
        back = (self.tails != self.heads) & np.logical_not(self.one_way)
        ends = np.append(self.tails, self.heads[back]), np.append(self.heads, self.tails[back])
        matrix = sparse.csr_array((np.append(weights, weights[back]), ends), shape=(n, n))
        return matrix.sign() if self.weights is None and not self.are_parallel else matrix


class Loops(NamedTuple):
    """The loops of an input. They are not edges, but may hold an Ising model's fields."""

    vertices: NDArray[np.int64]
    weights: Weights  # one for each of `vertices`
    weighted: bool  # whether the input gave them weights


def as_number(value: Any) -> float:
    """Return an edge's attribute as a float, which is NaN if it is no number."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def attribute_weights(
    edges: list[dict[Any, Any]], name: str, fallbacks: Sequence[str] = ()
) -> tuple[Weights, Any]:
    """Return the weights in the edges' attributes, and the attribute that holds them, if any.

    That is `name`, in any letter case, or else the first of `fallbacks` that is present. An edge
    without it has the weight 1, unless it holds a number under a name that could stand in for it.
    """
    layouts = {tuple(data) for data in edges}
    keys = sorted({key for layout in layouts for key in layout}, key=str)
    alike = (key for want in (name, *fallbacks) for key in keys if str(key).lower() == want.lower())
    found = name if name in keys else next(alike, None)
    if found is None and name != "weight" and edges:
        raise ValueError(f"weight={name!r} is no attribute of the edges; name one of {keys}")
    beside = {key for layout in layouts if found in layout for key in layout}
    for key in keys:
        if key in beside or _IDENTIFIER.fullmatch(str(key)):
            continue
        if any(_could_be_weight(data.get(key)) for data in edges):
            return (
                f"some edges have no attribute {found or name!r}, but have numbers in {key!r}: if "
                f"these are the weights, pass weight={key!r} (for a file, to read_graph, or as the "
                f"option --weight {key})"
            ), None
    return np.fromiter((as_number(data.get(found, 1)) for data in edges), np.float64), found


def _could_be_weight(value: Any) -> bool:
    number = as_number(value)
    return math.isfinite(number) and number != 1 and not isinstance(value, bool | np.bool)


def edge_keys(tails: NDArray[np.int64], heads: NDArray[np.int64]) -> NDArray[np.int64]:
    """Pack each edge into an integer that is the same in both directions, and sorts as edges do."""
    keys = np.minimum(tails, heads)
    keys <<= 32
    keys |= np.maximum(tails, heads)
    return keys


def merged(
    tails: NDArray[np.int64],
    heads: NDArray[np.int64],
    listed: Weights,
    labels: Sequence[Hashable],
    chosen: NDArray[np.bool],
) -> Weights:
    """Return the weights of the distinct edges among those `chosen`, in sorted order.

    Repeats in one direction are parallel edges, and add up. The two directions must agree.
    """
    if not isinstance(listed, np.ndarray):
        return listed
    keys = edge_keys(tails, heads)
    keys[~chosen] = -1
    order = np.argsort(keys)[np.count_nonzero(~chosen) :]
    keys = keys[order]
    values = listed[order]
    if not (finite := np.isfinite(values)).all():
        edge = _edge(keys[finite.argmin()], labels)
        return f"the weight of {edge} is no finite number: correct it"
    is_first = np.diff(keys, prepend=-1) != 0
    if not is_first.all():
        starts = np.flatnonzero(is_first)
        is_forward = (tails <= heads)[order]
        forward = np.add.reduceat(values * is_forward, starts)
        backward = np.add.reduceat(values * ~is_forward, starts)
        has_forward = np.logical_or.reduceat(is_forward, starts)
        has_both = has_forward & np.logical_or.reduceat(~is_forward, starts)
        if (clashes := has_both & ~np.isclose(forward, backward, rtol=_NOISE, atol=0)).any():
            i = clashes.argmax()
            low, high = sorted([forward[i], backward[i]])
            edge = _edge(keys[starts[i]], labels)
            return f"{edge} has the weights {low:.15g} and {high:.15g}: give it one"
        values = np.where(has_forward, forward, backward)
    return None if (values == 1).all() else values


def _edge(key: np.int64, labels: Sequence[Hashable]) -> str:
    return f"the edge from {labels[int(key >> 32)]!r} to {labels[int(key & 0xFFFFFFFF)]!r}"
