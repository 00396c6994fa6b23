"""One weight for each edge and loop, from attributes or from a list that may repeat edges."""

import math
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: A number for each edge; None if all are 1; or, as text, why the weights cannot be used.
Weights = NDArray[np.float64] | str | None

_NOISE = 1e-12  # the two halves of a computed matrix may differ in their last digits
_IDENTIFIER = re.compile(r"(.*[ _]|su|edge)?(id|key|index|label|name)", re.IGNORECASE)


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
                "option --weight)"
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

    An edge that is listed more than once, in either direction, must have one weight throughout.
    """
    if not isinstance(listed, np.ndarray):
        return listed
    if ((listed == 1) | ~chosen).all():
        return None
    keys = edge_keys(tails, heads)
    keys[~chosen] = -1
    order = np.argsort(keys)[np.count_nonzero(~chosen) :]
    keys = keys[order]
    values = listed[order]
    if not (finite := np.isfinite(values)).all():
        edge = _edge(keys[finite.argmin()], labels)
        return f"the weight of {edge} is no finite number: correct it"
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    clashes = repeats[~np.isclose(values[repeats], values[repeats + 1], rtol=_NOISE, atol=0)]
    if clashes.size:
        i = clashes[0]
        low, high = sorted(values[i : i + 2].tolist())
        return f"{_edge(keys[i], labels)} has the weights {low:.15g} and {high:.15g}: give it one"
    return np.delete(values, repeats)


def repeated_row(
    tails: NDArray[np.int64], heads: NDArray[np.int64], labels: Sequence[Hashable]
) -> str | None:
    """Return why a list's weights cannot be used, if it has an edge twice in one direction."""
    keys = np.sort(tails << 32 | heads)
    repeats = keys[1:][keys[1:] == keys[:-1]]
    if not repeats.size:
        return None
    return (
        f"{_edge(repeats[0], labels)} is listed twice, which could be a copy, or parallel edges "
        "whose weights add up: list it once, with its whole weight"
    )


def with_parallels_added(
    tails: NDArray[np.int64], heads: NDArray[np.int64], listed: Weights, directed: bool
) -> Weights:
    """Give each edge of a multigraph the sum over its parallel edges, as NetworkX does."""
    if isinstance(listed, str):
        return listed
    keys = tails << 32 | heads if directed else edge_keys(tails, heads)
    groups = np.unique(keys, return_inverse=True)[1]
    return np.bincount(groups, listed)[groups].astype(np.float64)


def _edge(key: np.int64, labels: Sequence[Hashable]) -> str:
    return f"the edge from {labels[int(key >> 32)]!r} to {labels[int(key & 0xFFFFFFFF)]!r}"
