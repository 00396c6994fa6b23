"""Sums over the sites and edges of states, which lower bounds are built on."""

import numpy as np

from .jit import call

_PIECE = np.iinfo(np.uint32).max // np.iinfo(np.uint8).max  # weights, which are bytes


def weighted_matches(states: np.ndarray, patterns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each state and each row of `patterns`: the sum of that row's weights where they agree."""
    totals = np.zeros((len(states), len(patterns)), np.int64)
    call(_fill_matches, states, patterns, weights, totals)
    return totals


def _fill_matches(
    states: np.ndarray, patterns: np.ndarray, weights: np.ndarray, totals: np.ndarray
) -> None:
    for i in range(len(states)):
        for j in range(len(patterns)):
            # Narrow sums fill a vector with more terms. Each is of a piece too short to overflow.
            for first in range(0, states.shape[1], _PIECE):
                piece = states[i, first : first + _PIECE]
                pattern = patterns[j, first:]
                weight = weights[j, first:]
                total = np.uint32(0)
                for v in range(len(piece)):
                    total = np.uint32(total + np.uint8(weight[v] * (piece[v] == pattern[v])))
                totals[i, j] += total


def energies(indices: np.ndarray, edges: np.ndarray, *terms: np.ndarray) -> np.ndarray:
    """For each state of a pairwise model: its log weight, and its sum of squared local energies.

    `indices` holds the states as indices into the `terms`, which are the tables of the sites and of
    the pairs, and each edge's kind and strength. A vertex's local energy is the sum of the terms of
    its edges, so the second number sees correlations across two edges.
    """
    totals = np.empty((len(indices), 2))
    call(_fill_energies, indices, edges, terms, np.empty(indices.shape[1]), totals)
    return totals


def _fill_energies(
    indices: np.ndarray, edges: np.ndarray, terms: tuple, local: np.ndarray, totals: np.ndarray
) -> None:
    sites, pairs, kinds, strengths = terms
    for i in range(len(indices)):
        state = indices[i]
        local[:] = 0
        for e in range(len(edges)):
            # An unsigned index needs no test for counting from the end.
            u = np.uint32(edges[e, 0])
            v = np.uint32(edges[e, 1])
            term = strengths[e] * pairs[np.uint64(kinds[e]), state[u], state[v]]
            local[u] += term
            local[v] += term
        total = 0.0
        squares = 0.0
        for site in range(len(state)):
            total += sites[site, state[site]] + local[site] / 2
            squares += local[site] ** 2
        totals[i, 0] = total
        totals[i, 1] = squares


def value_counts(indices: np.ndarray, parts: np.ndarray, n_values: int) -> np.ndarray:
    """For each state, each part of the sites and each value: how many sites there have it."""
    counts = np.zeros((len(indices), int(parts.max()) + 1, n_values), np.int32)
    call(_fill_counts, indices, parts, counts)
    return counts


def _fill_counts(indices: np.ndarray, parts: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(indices)):
        for v in range(len(parts)):
            counts[i, parts[v], indices[i, v]] += 1


def free_colors(states: np.ndarray, starts: np.ndarray, sites: np.ndarray, q: int) -> np.ndarray:
    """For each coloring and each list `sites[starts[j] : starts[j + 1]]`: the colors not on it."""
    counts = np.full((len(states), len(starts) - 1), q, np.int32)
    call(_subtract_used, states, starts, sites, np.full(q, -1), counts)
    return counts


def _subtract_used(
    states: np.ndarray, starts: np.ndarray, sites: np.ndarray, seen: np.ndarray, counts: np.ndarray
) -> None:
    turn = 0  # `seen` holds the last turn at which each color was on a list
    for i in range(len(states)):
        for j in range(len(starts) - 1):
            for v in sites[starts[j] : starts[j + 1]]:
                counts[i, j] -= seen[states[i, v]] != turn
                seen[states[i, v]] = turn
            turn += 1
