import itertools

import numpy as np
import pytest
from support import assert_law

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
