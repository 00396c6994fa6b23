import itertools

import numpy as np
import pandas as pd
import pytest
from support import assert_law

import engine
from engine import distributions as d

PAIRS = [
    *np.random.default_rng(0).dirichlet(np.ones(5), (4, 2)),
    np.array([[0.2, 0.8], [0.2, 0.8]]),
    np.array([[1.0, 0, 0], [0, 0.5, 0.5]]),
]


@pytest.mark.parametrize(("mu", "nu"), PAIRS)
def test_distance_is_the_largest_gap_on_an_event(mu, nu):
    largest = max((mu - nu) @ event for event in itertools.product((0, 1), repeat=len(mu)))
    assert d.tv_distance(mu, nu) == pytest.approx(largest)
    assert (mu - nu)[d.tv_event(mu, nu)].sum() == pytest.approx(largest)


@pytest.mark.parametrize(("mu", "nu"), PAIRS)
def test_optimal_coupling_attains_the_distance(mu, nu):
    joint = d.optimal_coupling(mu, nu)
    assert d.is_coupling(joint, mu, nu)
    assert 1 - joint.trace() == pytest.approx(d.tv_distance(mu, nu))


def test_is_coupling_rejects():
    fair = [0.5, 0.5]
    for joint in [[0.6, -0.1], [-0.1, 0.6]], [[0.5, 0], [0.5, 0]], [[1.0]], [[np.nan, 0], [0, 0.5]]:
        assert not d.is_coupling(joint, fair, fair)


def test_samples_follow_the_coupling():
    joint = np.array([[0.1, 0, 0.3], [0.2, 0.4, 0]])
    x, y = d.sample_coupling(joint, 20_000, rng=0)
    assert_law(list(zip(x.tolist(), y.tolist(), strict=True)), dict(np.ndenumerate(joint)))


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="nu has shape"):
        d.tv_distance([1], [0.5, 0.5])
    with pytest.raises(ValueError, match="mu sums to 2"):
        d.optimal_coupling([1, 1], [0.5, 0.5])
    with pytest.raises(ValueError, match="joint has shape"):
        d.sample_coupling([1], 3)


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_labelled_distributions_are_read_by_label(kind):
    mu, nu = kind({"a": 0.9, "b": 0.1}), kind({"c": 0.25, "b": 0.25, "a": 0.5})
    assert d.tv_distance(mu, kind({"b": 0.1, "a": 0.9})) == 0
    assert d.tv_distance(mu, nu) == pytest.approx(0.4)
    assert d.tv_distance(kind({2: 0.75, 0: 0.25}), [0.25, 0, 0.75]) == 0
    assert d.tv_event(nu, mu).tolist() == ["c", "b"]
    joint = d.optimal_coupling(mu, nu)
    assert joint.loc["a", "c"] == pytest.approx(0.25)
    assert d.is_coupling(joint.loc[["b", "a"], ["b", "c", "a"]], mu, nu)
    assert not d.is_coupling(joint, nu, mu)
    x, y = d.sample_coupling(pd.DataFrame([[0, 1], [0, 0]], ["a", "b"], ["b", "a"]), 1)
    assert (x.tolist(), y.tolist()) == (["a"], ["a"])
    for other in [0.9, 0.1], kind({0: 0.9, 1: 0.1}):
        with pytest.raises(ValueError, match="label both alike"):
            d.tv_distance(mu, other)


@pytest.mark.parametrize("kind", [dict, pd.Series])
@pytest.mark.parametrize("states", [[0, 1, 2], [2, 0, 1], ["a", "b", "c"]])
def test_a_labelled_start_is_read_by_label(kind, states):
    chain = engine.FiniteChain(pd.DataFrame(np.eye(3), states, states).iloc[:, ::-1])
    start = kind({states[2]: 0.75, states[0]: 0.25})
    assert engine.exact.law(chain, 1, start).tolist() == [0.25, 0, 0.75]
    with pytest.raises(ValueError, match="label 7, which is not a state"):
        engine.exact.law(chain, 1, kind({states[0]: 1, 7: 0}))
