"""Mixing times from the slow modes, against closed forms and dense powers."""

import mpmath
import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import engine
from engine import FiniteChain, RandomWalk, exact
from engine.data.balance import detailed_balance
from engine.exact import modes, powers
from engine.exact.choice import exact_model


def problem_of(chain, start=None):
    return exact_model(chain).problem(start)


def distance_on_a_cycle(n, t):
    """The lazy walk's law is a cosine series, whose later terms are below 1e-30 here."""
    with mpmath.workdps(30):
        angles = [2 * mpmath.pi * j / n for j in range(1, 9)]
        terms = [(angle, mpmath.cos(angle / 2) ** (2 * t)) for angle in angles]
        rows = (sum(size * mpmath.cos(angle * x) for angle, size in terms) for x in range(n))
        return sum(map(abs, rows)) / n


def barbell():
    graph = nx.disjoint_union(*(nx.random_regular_graph(4, n, seed=n) for n in (250, 350)))
    graph.add_edge(0, 250, weight=0.01)
    return RandomWalk(graph)


def wells(n=600):
    energy = 2 * np.cos(np.linspace(0, 11, n)) + np.linspace(0, 1, n)
    P = np.diag(np.minimum(1, np.exp(-np.diff(energy))) / 3, 1)
    P += np.diag(np.minimum(1, np.exp(np.diff(energy))) / 3, -1)
    return FiniteChain(P + np.diag(1 - P.sum(axis=1)))


CHAINS = {
    "path": lambda: RandomWalk(nx.path_graph(600)),
    "torus": lambda: RandomWalk(nx.grid_2d_graph(20, 30, periodic=True)),
    "repeated eigenvalues": lambda: RandomWalk(nx.balanced_tree(2, 9)),
    "not lazy": lambda: RandomWalk(nx.random_labeled_tree(600, seed=1), laziness=0.05),
    "barbell": barbell,
    "wells": wells,
}


@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.parametrize("start", [None, 7])
def test_modes_agree_with_powers(name, start):
    chain = CHAINS[name]()
    problem = problem_of(chain, None if start is None else np.eye(chain.n_states)[start])
    found = modes.mixing_time(problem, 0.2)
    assert found.steps == powers.mixing_time(problem, 0.2).steps
    if start is None:
        slowest = problem_of(chain, np.eye(chain.n_states)[found.start])
        assert powers.mixing_time(slowest, 0.2).steps == found.steps


def test_a_cycle_that_is_too_large_to_square():
    n = 3600
    result = engine.mixing_time(RandomWalk(nx.cycle_graph(n)))
    assert result.exact
    assert distance_on_a_cycle(n, result.upper) <= 0.25 < distance_on_a_cycle(n, result.upper - 1)
    assert result.upper > 1 << powers.max_squarings(n)


@pytest.mark.parametrize("noise", [0, 1e-10, 1e-6])
@pytest.mark.parametrize("is_smooth", [False, True])
def test_the_error_bound_holds_for_a_poor_eigensolver(monkeypatch, noise, is_smooth):
    n = 600
    chain = RandomWalk(nx.cycle_graph(n))
    functions = modes.Modes(problem_of(chain), chain.balance()).functions
    rng = np.random.default_rng(0)
    mixed = functions[:, :8] @ rng.normal(size=(8, modes.MODES - 1))
    functions[:, 1:] += noise * (mixed if is_smooth else rng.normal(size=mixed.shape))
    monkeypatch.setattr(modes, "_eigenfunctions", lambda *_: functions)
    poor = modes.Modes(problem_of(chain), chain.balance())
    poor.rest_rate /= 2
    assert poor.rest_is_faster()
    for t in 40_000, 200_000:
        distance = poor.farthest(functions, t)
        assert abs(distance.value - distance_on_a_cycle(n, t)) <= distance.error
        assert distance.error < 1e-9 + 1e5 * noise


@pytest.mark.parametrize("lost", [1, 2])
def test_a_slow_mode_that_the_eigensolver_lost_is_noticed(monkeypatch, lost):
    found = modes._eigenfunctions
    monkeypatch.setattr(modes, "_eigenfunctions", lambda *a: np.delete(found(*a), lost, axis=1))
    with pytest.raises(exact.TooLargeError):
        modes.mixing_time(problem_of(CHAINS["path"]()), 0.25)


def test_modes_call_no_tie():
    problem = problem_of(RandomWalk(nx.cycle_graph(800), laziness=0.25), np.eye(800)[0])
    found = modes.Modes(problem, detailed_balance(problem.P))
    eps = found.farthest(found.functions[:1], 43_390).value
    with pytest.raises(exact.TooLargeError, match="tie"):
        modes.mixing_time(problem, eps)


def test_what_modes_cannot_settle_is_squared():
    n = 520
    forward = sparse.eye_array(n, k=1) + sparse.eye_array(n, k=1 - n)
    nearly_periodic = RandomWalk(nx.cycle_graph(n), laziness=1e-6)
    drifting = FiniteChain(0.5 * sparse.eye_array(n) + 0.3 * forward + 0.2 * forward.T)
    for chain in nearly_periodic, drifting:
        with pytest.raises(exact.TooLargeError):
            modes.mixing_time(problem_of(chain), 0.25)
        t = exact.mixing_time(chain)
        before, after = exact.tv(chain, [t - 1, t], x0=0)
        assert after <= 0.25 < before
