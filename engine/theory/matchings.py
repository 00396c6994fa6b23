"""A spectral gap for matchings on any graph, proved in docs/proofs/matchings-gap.md."""

import math

import numpy as np

from engine.data.graphs import Graph
from engine.theory.chi_square import GapCurve, gap_curve

_GRID = 4096  # fugacities to start from; every one is valid, and the best is taken


def curve(graph: Graph, fugacity: float) -> GapCurve:
    """Return the bound on the distance that the gap gives."""
    covered = int(np.count_nonzero(graph.degrees))  # isolated vertices play no part
    # This is ln(1 + fugacity * mean degree), which cannot overflow.
    growth = np.logaddexp(0, math.log(fugacity) + math.log(2 * graph.n_edges / covered))
    # At time 0 the peak is ln(1 / pi) of the rarest matching.
    peak = covered / 2 * (float(growth) + max(0, -math.log(fugacity)))
    return gap_curve(graph.n_edges, gap(graph.max_degree, fugacity), [(0, peak)])


def gap(max_degree: int, fugacity: float) -> float:
    """Return a lower bound on the spectral gap of one step, times the number of edges."""
    branching = max(max_degree - 1, 1)
    if fugacity > 1e100:  # the gap underflows long before
        return 0.0
    starts = np.minimum(np.arange(1, _GRID + 1) / _GRID, fugacity)
    r = np.sqrt(1 + starts * branching)
    top = math.sqrt(1 + fugacity * branching)
    # Phi(s) - Phi(fugacity), with (r - 1)/(r + 1) written as s d/(r + 1)^2, which does not cancel.
    logs = 4 * (r - top) + 2 * np.log(starts / fugacity) + 4 * np.log((top + 1) / (r + 1))
    return float(((1 - starts) * np.exp(logs)).max() / (1 + fugacity))
