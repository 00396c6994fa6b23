"""Exact answers are right or refused, however rounding and underflow fall."""

import contextlib
import itertools
import math
from fractions import Fraction

import mpmath
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import engine
from engine import FiniteChain, HardCore, Hypercube, Ising, exact
from engine.data import stationary_law
from engine.exact import powers, rounding
from engine.exact.choice import exact_model
from engine.theory import builders

KINDS = ["stiff", "nearly periodic", "one-way", "defective"]


def nasty(kind, seed, n=5):
    rng = np.random.default_rng(seed)
    noise = 10.0 ** rng.uniform(-11, -1, (n, n))
    turn = np.roll(np.eye(n), 1, axis=1)
    weights = {
        "stiff": np.eye(n) + noise * (rng.random((n, n)) < 0.4) + turn * noise.T,
        "nearly periodic": turn + noise * 10.0 ** -rng.integers(6),
        "one-way": np.eye(n) + turn * noise,
        "defective": np.eye(n) + np.eye(n, k=1) * noise[0, 0] + turn * noise[0, 0] * noise[1, 1],
    }[kind]
    return FiniteChain(weights / weights.sum(axis=1, keepdims=True))


def precise(chain):
    P = mpmath.matrix(chain.P.toarray())
    return mpmath.diag([1 / total for total in P * mpmath.ones(P.rows, 1)]) * P


def drifting(n, transient):
    states = np.arange(n)
    P = np.zeros((n + transient, n + transient))
    P[states, np.minimum(states + 1, n - 1)] = 0.9
    P[states, np.maximum(states - 1, 0)] = 0.1
    P[n:, 0] = 1
    return FiniteChain(P)


def random_sparse(n):
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(n), 10), rng.integers(n, size=10 * n)
    return FiniteChain(sparse.csr_array((rng.dirichlet(np.ones(10), n).ravel(), places), (n, n)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_mixing_times_and_gaps_of_nasty_chains(kind, seed):
    chain, answered = nasty(kind, seed), 0
    with mpmath.workdps(60):
        P = precise(chain)
        limit = P ** (1 << 70)
        for eps, x0 in (0.25, None), (0.1, 0), (1e-9, None):
            with contextlib.suppress(exact.TooLargeError):
                t = exact.mixing_time(chain, eps, x0)
                rows = slice(None) if x0 is None else 0
                for s in {max(t - 1, 0), t}:
                    assert (mpmath.mnorm((P**s - limit)[rows, :], "inf") / 2 <= eps) == (s == t)
                answered += 1
        with contextlib.suppress(exact.TooLargeError):
            second = sorted(map(abs, mpmath.eig(P, right=False)))[-2]
            assert exact.spectral_gap(chain) == pytest.approx(float(1 - second), rel=1e-6, abs=0)
            answered += 1
    assert answered


@pytest.mark.parametrize("kind", KINDS)
def test_both_bounds_cover_the_error_of_each_square(kind):
    chain = nasty(kind, 7)
    with mpmath.workdps(60):
        squares = list(itertools.islice(powers._squares(chain.P), 40))
        bounds = rounding.by_paths(squares, 0), rounding.by_entries(squares, 0)
        P = precise(chain)
        for square, bound in zip(squares, np.minimum(*bounds), strict=True):
            computed = precise(FiniteChain(square))
            assert mpmath.mnorm(computed - P, "inf") / 2 <= bound
            P = P * P


def test_a_large_fugacity_keeps_its_digits():
    assert exact.mixing_time(HardCore(nx.path_graph(2), 1e10)) == 13_862_943_613


def test_a_distance_just_above_eps_is_no_tie():
    leak = 0.25 - 2.0**-46
    assert exact.mixing_time(FiniteChain([[1 - leak, leak], [leak, 1 - leak]])) == 2


@pytest.mark.parametrize("scan", ["random", "systematic"])
@pytest.mark.parametrize(
    ("kind", "strength"), [(HardCore, 1e17), (HardCore, 1e-300), (Ising, 400), (Ising, -400)]
)
def test_underflow_changes_no_structure(kind, strength, scan):
    chain = kind(nx.cycle_graph(4), strength, scan=scan)
    assert exact.is_irreducible(chain)
    assert exact.is_irreducible(exact.matrix(chain))
    assert exact.period(chain) == len(exact.closed_classes(chain)) == 1


def test_a_frozen_magnet_has_a_law_but_no_mixing_time():
    chain = Ising(nx.cycle_graph(4), 400)
    assert exact.is_reversible(chain)
    assert exact.stationary(chain)[[0, -1]].tolist() == [0.5, 0.5]
    for call in exact.mixing_time, exact.spectral_gap:
        with pytest.raises(exact.TooLargeError):
            call(chain)


def test_ill_conditioned_eigenvalues_are_refused():
    streak = np.eye(200, k=1) / 2
    streak[:, 0] = streak[-1, -1] = 0.5
    with pytest.raises(exact.TooLargeError, match="rounding"):
        exact.spectral_gap(FiniteChain(streak))


@pytest.mark.parametrize("transient", [0, 1])
def test_the_gap_of_a_drifting_walk(transient):
    expected = 1 - 0.6 * math.cos(math.pi / 1000)
    assert exact.spectral_gap(drifting(1000, transient)) == pytest.approx(expected)


@pytest.mark.parametrize("beta", [0.44, 6])
def test_the_gap_of_a_ring_of_spins(beta):
    expected = 2 / (1 + math.exp(4 * beta)) / 6  # (1 - tanh(2 beta)) / n, after Glauber
    found = exact.spectral_gap(Ising(nx.cycle_graph(6), beta))
    assert found == pytest.approx(expected, rel=1e-6, abs=0)


def test_a_large_magnet_has_its_gibbs_weights():
    chain = Ising(nx.grid_2d_graph(4, 4, periodic=True), 0.44)
    pi = exact.stationary(chain)
    np.testing.assert_allclose(pi @ exact_model(chain).transitions(), pi, rtol=1e-12)
    assert exact.spectral_gap(chain) == pytest.approx(7.63933e-4, rel=1e-5)


@pytest.mark.parametrize("eps", [1 - 1e-14, 1 - 2**-53, 1e-20])
def test_the_hypercube_at_extreme_distances(eps):
    n = 60
    t = exact.mixing_time(Hypercube(n), eps)
    paths = [1] + [0] * n  # to each weight, out of (2 n)^s
    for s in range(t + 1):
        if s >= t - 1:
            total = (2 * n) ** s
            gaps = [abs(p * 2**n - math.comb(n, w) * total) for w, p in enumerate(paths)]
            assert (Fraction(sum(gaps), total * 2 ** (n + 1)) <= eps) == (s == t)
        near = [0, *paths, 0]
        paths = [
            (n - w + 1) * near[w] + n * near[w + 1] + (w + 1) * near[w + 2] for w in range(n + 1)
        ]


def test_a_large_hypercube_just_below_distance_one():
    assert exact.mixing_time(Hypercube(1000), 1 - 1e-14) == 815  # as whole numbers of paths give


def test_iteration_needs_no_wide_floats(monkeypatch):
    monkeypatch.setattr(np, "longdouble", np.float64)
    chain = random_sparse(20_000)
    curve = exact.tv(chain, range(12), 0)
    assert exact.mixing_time(chain, x0=0) == np.argmax(curve <= 0.25) > 0
    assert stationary_law.law_and_error(chain.P)[1] < 1e-13


def test_blocks_of_starts_agree_with_dense_powers(monkeypatch):
    chain = random_sparse(400)
    dense = exact.mixing_time(chain, 0.01), exact.tv(chain, [1, 50])[0]
    monkeypatch.setattr(powers, "WORK", 0)
    assert (exact.mixing_time(chain, 0.01), exact.tv(chain, 1)) == pytest.approx(dense)


def test_a_matrix_that_affords_few_squarings_is_answered_if_it_is_fast(monkeypatch):
    monkeypatch.setattr(powers, "WORK", 3 * 200**3)
    P = np.random.default_rng(0).dirichlet(np.ones(200), 200)
    assert exact.mixing_time(FiniteChain(P)) == 2
    with pytest.raises(exact.TooLargeError, match="more than 8 steps"):
        exact.mixing_time(FiniteChain(0.01 * P + 0.99 * np.eye(200)))


def test_a_bug_in_a_theorem_is_not_hidden(monkeypatch):
    monkeypatch.setattr(builders, "geometric", lambda *_: math.sqrt(-1))
    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        engine.theory.proven(Hypercube(3))


def test_rows_with_labels_are_not_read_by_position():
    rows = [pd.Series({"a": 0.9, "b": 0.1}), pd.Series({"b": 0.6, "a": 0.4})]
    with pytest.raises(ValueError, match="give a DataFrame"):
        FiniteChain(rows)
