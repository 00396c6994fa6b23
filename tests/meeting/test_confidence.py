"""Binomial limits against 50-digit sums, and the band's coverage against exact laws."""

import mpmath
import numpy as np
import pytest
from scipy import stats

from engine.meeting.confidence import band, upper_limit

FALSE_ALARM = 1e-6  # for each statistical assertion
SMALL_COUNTS = [
    (k, n) for n in (1, 10, 10**4, 10**8, 10**10, 10**12) for k in (0, 1, 7, 39, 40, 999) if k <= n
]


def binomial_cdf(k, n, p):
    p = mpmath.mpf(float(p))
    total = term = (1 - p) ** n
    for j in range(k):
        term *= p / (1 - p) * (n - j) / (j + 1)
        total += term
    return total


@pytest.fixture(autouse=True)
def fifty_digits():
    with mpmath.workdps(50):
        yield


@pytest.mark.parametrize("alpha", [0.05, 1e-12])
@pytest.mark.parametrize(("k", "n"), SMALL_COUNTS)
def test_limits_are_safe_and_tight(k, n, alpha):
    high = upper_limit(k, n, alpha)
    assert k / n <= high
    if k < n:
        assert high == 1 or binomial_cdf(k, n, high) <= alpha
        assert binomial_cdf(k, n, high * (1 - 1e-8)) > alpha


@pytest.mark.parametrize("share", [0.01, 0.25, 0.5, 0.99])
def test_limits_match_the_normal_law_at_a_trillion_runs(share):
    n = 10**12
    k = round(share * n)
    margin = stats.norm.isf(1e-9) * np.sqrt(share * (1 - share) / n)
    # Skewness changes the margin by about z / sqrt(k), which is under 1e-4 of it.
    assert upper_limit(k, n, 1e-9) - share == pytest.approx(margin, rel=1e-3)


def test_limits_are_trivial_at_the_ends():
    assert upper_limit(5, 5, 0.05) == band(5, 5, 0.05) == 1


def test_band_matches_known_values():
    assert band([0, 100], 10**8, 0.05) == pytest.approx([5.9e-8, 1.47e-6], rel=0.01)
    assert band(25 * 10**6, 10**8, 0.05) == pytest.approx(0.25028, abs=1e-5)


def test_band_rises_with_the_count_and_is_wider_than_pointwise_limits():
    k = np.arange(300)
    assert np.all(np.diff(band(k, 300, 0.01)) > 0)
    assert np.all(band(k, 300, 0.01) > upper_limit(k, 300, 0.01))


def test_band_covers_a_continuous_law_where_pointwise_limits_fail():
    n, trials, alpha = 200, 4000, 0.05
    # With k runs left, the tail of a continuous law reaches the (k+1)-th smallest of n uniforms.
    tails = np.sort(np.random.default_rng(0).random((trials, n)))
    allowed = stats.binom.isf(FALSE_ALARM, trials, alpha)
    assert np.any(tails > band(np.arange(n), n, alpha), axis=1).sum() <= allowed
    assert np.any(tails > upper_limit(np.arange(n), n, alpha), axis=1).sum() > allowed


@pytest.mark.parametrize("limit", [upper_limit, band])
@pytest.mark.parametrize(
    "arguments", [(-1, 5, 0.1), (6, 5, 0.1), (1.5, 5, 0.1), (0, 0, 0.1), (1, 5, 0), (1, 5, np.nan)]
)
def test_bad_arguments_are_refused(limit, arguments):
    with pytest.raises(ValueError, match="not valid"):
        limit(*arguments)
