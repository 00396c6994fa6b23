"""Functions of states that tell runs from a start from stationary ones.

Any statistic gives a true lower bound. But an estimate is only as good as the best one, so a chain
offers several: its agreement with the start, its log weight, and an order parameter.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from engine._kernels.statistics import value_counts

_MOST_CLASSES = 64  # of values, and of sites, that an order parameter tells apart


@dataclass(frozen=True, eq=False)
class Statistic:
    """A function that gives one or more numbers for each row of states."""

    name: str
    function: Callable[[np.ndarray], np.ndarray]
    work: float  # for one state

    def __call__(self, states: np.ndarray) -> np.ndarray:
        """Return a row of finite numbers for each state. A user's function may be infinite."""
        return np.column_stack([self.function(states)]).astype(float).clip(-1e100, 1e100)


def agreement_at(origin: np.ndarray, sites: np.ndarray) -> Statistic:
    """How many of some sites have the value that they have in `origin`."""
    count = functools.partial(_agreement_at, origin[:, sites], sites)
    return Statistic("the sites that stay apart longest", count, len(sites))


def _agreement_at(values: np.ndarray, sites: np.ndarray, states: np.ndarray) -> np.ndarray:
    return (states.take(sites, axis=1) == values).sum(axis=1, dtype=np.int32)


def order_parameter(ordered: np.ndarray, values: range) -> Statistic:
    """How far the values are from evenly used, and from independent of those of an ordered state.

    The first number is the size of the magnetization, and the second that of the staggered one.
    Neither changes if values are renamed, so they see order whichever way its symmetry broke.
    """
    parts = np.unique(ordered[0], return_inverse=True)[1] % _MOST_CLASSES
    measure = functools.partial(_order, parts.astype(np.uint8), values)
    return Statistic("an order parameter", measure, 2 * len(parts))


def _order(parts: np.ndarray, values: range, states: np.ndarray) -> np.ndarray:
    n_values = min(len(values), _MOST_CLASSES)
    counts = value_counts(value_indices(states, values) & _MOST_CLASSES - 1, parts, n_values)
    totals = counts.sum(axis=1, keepdims=True)
    uneven = totals - len(parts) / n_values
    dependent = counts - totals * np.bincount(parts)[:, None] / len(parts)
    return np.column_stack([np.linalg.norm(each, axis=(1, 2)) for each in (uneven, dependent)])


def value_indices(states: np.ndarray, values: range) -> np.ndarray:
    """Return each site's index in `values`, modulo 256."""
    if values.start:  # spins are -1 and 1
        states = (states - values.start) // values.step
    return states.astype(np.uint8, copy=False)


def moments(states: np.ndarray) -> np.ndarray:
    """Return the sum of the coordinates, the sum of their squares, and their first moment."""
    x = states.astype(float).clip(-1e50, 1e50)
    positions = np.linspace(-1, 1, x.shape[1])
    return np.column_stack([(x * factor).sum(axis=1) for factor in (1, x, positions)])


def descents(origin: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Return what is left of the order of `origin` in each state, which rearranges its numbers.

    For the permutation between them and for its inverse, that is the number of descents and the
    lengths of the first and the last ascending run. A riffle shows in the first of these alone.
    """
    order = np.argsort(origin[0])
    moved = order[np.searchsorted(origin[0], states, sorter=order).clip(max=len(order) - 1)]
    columns = []
    for permutation in moved, np.argsort(moved, axis=1, kind="stable"):
        falls = np.diff(permutation, axis=1) < 0
        runs = (np.logical_and.accumulate(~each, axis=1) for each in (falls, falls[:, ::-1]))
        columns += [each.sum(axis=1) for each in (falls, *runs)]
    return np.column_stack(columns)
