"""Weighted counts of the sites at which states match given patterns."""

import numpy as np

from .jit import compiled


def weighted_matches(states: np.ndarray, patterns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each state and each row of `patterns`: the sum of that row's weights where they agree."""
    totals = np.empty((len(states), len(patterns)), np.int64)
    compiled(_fill, states, patterns, weights, totals)(states, patterns, weights, totals)
    return totals


def _fill(
    states: np.ndarray, patterns: np.ndarray, weights: np.ndarray, totals: np.ndarray
) -> None:
    for i in range(len(states)):
        for j in range(len(patterns)):
            total = 0
            for v in range(states.shape[1]):
                total += weights[j, v] * (states[i, v] == patterns[j, v])
            totals[i, j] = total
