"""Closed classes and periods."""

import math

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from engine.data.ergodicity import closed_classes, is_irreducible, period, require_convergent
from engine.data.matrices import transition_matrix

pytestmark = pytest.mark.filterwarnings("error")


def csr(P):
    return transition_matrix(P)[0]


def test_structure_agrees_with_brute_force():
    rng = np.random.default_rng(0)
    periods = set()
    for _ in range(100):
        n = rng.integers(1, 9)
        support = (rng.random((n, n)) < 0.08) | np.eye(n, dtype=bool)[rng.permutation(n)]
        P = csr(support / support.sum(axis=1, keepdims=True))
        graph = nx.DiGraph(support)
        classes = sorted(map(sorted, nx.attracting_components(graph)))
        cycles = [map(len, nx.simple_cycles(graph.subgraph(states))) for states in classes]
        assert [states.tolist() for states in closed_classes(P)] == classes
        assert is_irreducible(P) == nx.is_strongly_connected(graph)
        assert period(P) == math.lcm(*(math.gcd(*lengths) for lengths in cycles))
        periods.add(period(P))
    assert periods >= {1, 2, 3, 6}


def test_several_closed_classes_are_named():
    with pytest.raises(ValueError, match=r"2 closed classes \(\{'a'\}, \{'b'\}\)"):
        require_convergent(csr(np.eye(2)), ("a", "b"))
    with pytest.raises(ValueError, match=r"\{11\} and 988 more"):
        require_convergent(csr(sparse.eye_array(1000)), None)


def test_periodic_chain_is_offered_the_lazy_chain():
    with pytest.raises(ValueError, match=r"period 2.*\(P \+ I\) / 2"):
        require_convergent(csr([[0, 1], [1, 0]]), None)


def test_periodic_transient_states_do_not_prevent_convergence():
    P = csr([[0, 1, 0], [0.5, 0, 0.5], [0, 0, 1]])
    require_convergent(P, None)
    assert (period(P), is_irreducible(P)) == (1, False)
