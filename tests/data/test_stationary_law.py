import numpy as np
import pytest
from scipy import sparse

from engine.data import stationary_law
from engine.support.errors import TooLargeError


def law_of(P):
    return stationary_law.law_and_error(P)[0]


def walk(weights):
    """The walk on symmetric weights, and its stationary law."""
    degrees = weights.sum(axis=1)
    return sparse.csr_array(sparse.diags_array(1 / degrees) @ weights), degrees / degrees.sum()


def expander(n, seed):
    rng = np.random.default_rng(seed)
    edges = np.tile(np.arange(n), 6), rng.integers(n, size=6 * n)
    weights = sparse.csr_array((rng.random(6 * n) + seed, edges), shape=(n, n))
    return weights + weights.T


def birth_death(up):
    stay = np.zeros(len(up))
    stay[[0, -1]] = 1 - up[0], up[-1]
    return sparse.diags_array([1 - up[1:], stay, up[:-1]], offsets=[-1, 0, 1], format="csr")


@pytest.mark.parametrize("n", [1, 2, 65, 200])
def test_dense_law_is_stationary(n):
    P = np.random.default_rng(n).dirichlet(np.ones(n), n)
    pi = law_of(sparse.csr_array(P))
    np.testing.assert_allclose(pi @ P, pi, rtol=1e-13)
    assert pi.sum() == pytest.approx(1)


@pytest.mark.parametrize("n", [100, 900])
def test_nearly_disconnected_chain(n):
    weights = sparse.block_diag([expander(n, 1), expander(n, 2)], "lil")
    weights[0, n] = weights[n, 0] = 1e-30
    P, pi = walk(weights.tocsr())
    np.testing.assert_allclose(law_of(P), pi, rtol=1e-12)


@pytest.mark.parametrize("n", [1_200, 20_000])
@pytest.mark.parametrize("up", [0.25, 0.75])
def test_laws_wider_than_the_float_range(n, up):
    pi = law_of(birth_death(np.full(n, up)))
    np.testing.assert_allclose((pi if up < 0.5 else pi[::-1])[:50], 2 / 3.0 ** np.arange(1, 51))


def test_a_valley_that_underflows_is_refused():
    with pytest.raises(TooLargeError, match="cannot be verified"):
        law_of(birth_death(np.repeat([1e-6, 1 - 1e-6], 70)))


def test_iterated_law_is_within_its_bound():
    P, pi = walk(expander(20_000, 1))
    law, error = stationary_law.law_and_error(P)
    assert 0 < error <= 1e-10
    assert np.abs(law - pi).sum() <= error


def test_a_law_that_only_seems_to_converge_is_refused(monkeypatch):
    monkeypatch.setattr(stationary_law, "_by_elimination", lambda *_: None)
    monkeypatch.setattr(stationary_law, "_SOLVER_WORK", 10**7)
    weights = sparse.block_diag([expander(300, 1), expander(300, 2)], "lil")
    weights[0, 300] = weights[300, 0] = 1e-14
    with pytest.raises(TooLargeError, match="cannot be verified"):
        law_of(walk(weights.tocsr())[0])


def test_transient_states_and_several_classes():
    P = sparse.csr_array([[0.5, 0.5, 0], [0, 0, 1], [0, 1, 0]])
    assert law_of(P).tolist() == [0, 0.5, 0.5]
    with pytest.raises(ValueError, match="2 closed classes"):
        law_of(sparse.csr_array(np.eye(2)))
