"""Exact answers for a custom chain, from every branch of its step."""

import numpy as np
import pytest
from support import assert_law

import engine
from engine import CustomChain, exact

P = np.array([[0.5, 0.5, 0, 0], [0.1, 0, 0.9, 0], [0, 0.3, 0.7, 0], [0.2, 0, 0.3, 0.5]])


def by_row(x, rng, params):
    x[0] = rng.choice(len(params[0]), p=params[0][x[0]])


ROWS = CustomChain(by_row, params=(P,))


def varied(x, rng, params):
    """One step for many cases, which so share their kernels."""
    case = params[0]
    if case == 0:  # Python would add the two NumPy truth values as `or`
        x[0] = (x[0] > 0) + (x[0] > 1) + rng.choice((0, 0, 1)) * rng.choice(2)
        x[0] = min(x[0], 2) * rng.choice(params[1], p=[0.25, 0.75])
    elif case == 1:
        x[0] = rng.random() < 0.5
    elif case == 2:
        while rng.integers(3) == 2:
            x[0] = 1 - x[0]
    elif case == 3:
        x[0] += rng.integers(2)
    elif case == 4:
        x[0] = rng.integers(1 << 40) % 2
    else:
        x[0] = x[0] * 2 if rng.integers(2) else 1


def case_of(number):
    return CustomChain(varied, params=(number, np.array([0, 1])))


def test_the_answers_are_those_of_the_matrix():
    finite = engine.FiniteChain(P)
    np.testing.assert_allclose(exact.matrix(ROWS, [3]).P.toarray(), P, rtol=1e-15)
    np.testing.assert_allclose(exact.stationary(ROWS, [3]), exact.stationary(finite))
    np.testing.assert_allclose(exact.law(ROWS, 5, [3]), exact.law(finite, 5, 3))
    for x0 in range(4):
        np.testing.assert_allclose(exact.tv(ROWS, [1, 7], [x0]), exact.tv(finite, [1, 7], x0))
        result = engine.mixing_time(ROWS, 0.01, x0=[x0])
        assert (result.upper, result.exact) == (exact.mixing_time(finite, 0.01, x0), True)
    assert exact.matrix(ROWS, [0]).labels == ((0,), (1,), (2,))
    with pytest.raises(exact.TooLargeError, match="pass x0"):
        exact.mixing_time(ROWS)


def test_choice_draws_with_its_chances():
    draws = engine.sample(ROWS, 100_000, x0=[3], steps=1, rng=0)
    assert_law(draws[:, 0].tolist(), dict(enumerate(P[3])))


@pytest.mark.parametrize("row", [[0.5, 0.4], [1.5, -0.5], [np.nan, 1], [0.5, 0.25, 0.25]])
def test_choice_refuses_chances_that_are_no_law(row):
    with pytest.raises(ValueError, match=r"rng\.choice needs a chance in p for each item"):
        engine.sample(CustomChain(by_row, params=(np.array([row] * 2),)), 1, x0=[0], steps=1)


def test_branches_follow_the_compiled_step():
    expected = np.array([[7, 1, 0], [2, 5, 1], [2, 0, 6]]) / 8
    np.testing.assert_allclose(exact.matrix(case_of(0), [0]).P.toarray(), expected)
    draws = engine.sample(case_of(0), 100_000, x0=[1], steps=1, rng=0)
    assert_law(draws[:, 0].tolist(), dict(enumerate(expected[1])))


@pytest.mark.parametrize(
    ("number", "cause"),
    [
        (1, "step draws real numbers"),
        (2, "a loop that rejects draws"),
        (3, "too many states"),
        (4, "too many branches"),
        (5, "overflowed"),
    ],
)
def test_what_cannot_be_listed_is_refused(number, cause):
    with pytest.raises(exact.TooLargeError, match=cause):
        exact.tv(case_of(number), 1, [1])


def test_the_worst_start_is_among_those_that_initial_leads_to():
    chain = engine.examples.lazy_cycle(12)
    finite = engine.FiniteChain(sum(np.roll(np.eye(12), by, 1) for by in (-1, 0, 0, 1)) / 4)
    result = engine.mixing_time(chain)
    assert (result.upper, result.exact) == (exact.mixing_time(finite), True)
    assert result.subject.endswith("every start that it can reach")
    assert result.upper_method.startswith("exact computation over the 12 states reached from")
    np.testing.assert_allclose(exact.law(chain, 0, engine.RANDOM), 1 / 12)
    assert engine.relaxation_time(chain).upper == pytest.approx(1 / exact.spectral_gap(finite))


def test_reversibility_is_that_of_the_listed_matrix():
    def turn(x, rng, params):
        draw = rng.integers(10)
        x[0] = (x[0] + (draw < params[0]) - (draw >= 10 - params[1])) % 12

    def origin(rng, params):
        return np.zeros(1, np.int64)

    for forward, back in (9, 0), (5, 4), (4, 4):
        chain = CustomChain(turn, params=(forward, back), initial=origin)
        assert exact.is_reversible(chain) == (forward == back)
    for unlisted in ROWS, CustomChain(varied, params=(1, np.array([0, 1])), initial=origin):
        with pytest.raises(exact.TooLargeError, match="cannot be listed"):
            exact.is_reversible(unlisted)


def test_a_try_in_the_step_hides_no_refusal():
    def guarded(x, rng, params):
        try:
            x[0] = rng.random() < 0.1
        except Exception:
            x[0] = 1

    with pytest.raises(exact.TooLargeError, match="inside a try"):
        exact.stationary(CustomChain(guarded), [0])


@pytest.mark.parametrize("x0", [0, 4])
def test_a_stationary_law_with_mass_in_another_class_is_seen(x0):
    def within(x, rng, params):
        x[0] = x[0] // 4 * 4 + rng.integers(4)

    def uniform(rng, params):
        return np.array([int(8 * rng.random())])

    with pytest.raises(ValueError, match="closed classes"):
        exact.mixing_time(CustomChain(within, stationary=uniform), x0=[x0])


def test_the_worst_start_of_one_integer_is_among_all_from_bottom_to_top():
    def step(x, rng, params):
        x[0] = 4 * rng.integers(10) + (0 if x[0] < 21 else 1 if x[0] == 21 else 4)

    chain = CustomChain(step, bottom=[0], top=[40])
    assert exact.mixing_time(chain) == exact.mixing_time(chain, x0=[21]) == 2
