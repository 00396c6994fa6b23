"""`check_coupling` passes valid couplings and catches wrong ones."""

import json
import pickle

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import engine
from engine import examples
from engine.chains.custom.chain import CustomChain
from engine.estimators.check_coupling import check_coupling
from engine.jobs.checks.screening import Counts, confirmed


def move(position, u, bias):
    return (position + (u < 0.25 + bias) - (u >= 0.75)) % 20


def step(x, rng, params):
    x[0] = move(x[0], rng.random(), 0.0)


def independent(x, y, rng, params):
    x[0] = move(x[0], rng.random(), params[0][0, x[0]])
    y[0] = move(y[0], rng.random(), params[0][1, y[0]])


def cycle(copy=0, states=slice(0), bias=0.02):
    biases = np.zeros((2, 20))
    biases[copy, states] = bias
    return CustomChain(step, independent, (biases,))


@pytest.mark.parametrize(("copy", "state"), [(0, 13), (1, 2)])
def test_a_probability_that_is_off_at_one_state_is_caught(copy, state):
    check = check_coupling(cycle(copy, state), [0], [10], rng=0)
    assert not check.ok
    for found in check.evidence:
        assert (found.copy, (found.x, found.y)[copy]) == ("xy"[copy], (state,))
        assert abs(found.coupled - found.single) == pytest.approx(0.02, abs=0.008)  # 5 sigma
    assert f"{'xy'[copy]}=[{state}]" in repr(check)
    written = json.loads(json.dumps(check.to_dict()))
    assert (written["ok"], written["evidence"][0]["xy"[copy]]) == (False, [state])


def test_the_verdict_does_not_depend_on_the_workers():
    chain = cycle(1, slice(None))
    one, three = (check_coupling(chain, [0], [10], max_steps=2, rng=0, workers=k) for k in (1, 3))
    assert not one
    assert one == three == pickle.loads(pickle.dumps(one))


def test_equal_starts_are_moved_apart():
    assert not check_coupling(cycle(0, 1), [0], [0], rng=0).ok


@pytest.mark.parametrize("starts", [{"y0": [10]}, {"lag": 5}])
def test_a_wrong_coupling_gives_no_bound(starts):
    with pytest.raises(ValueError, match="not a coupling of step"):
        engine.meeting_times(cycle(1, slice(None), 0.05), 10, x0=[0], **starts)
    assert engine.meeting_times(cycle(), 10, x0=[0], rng=0, **starts).n_runs == 10


def test_a_wrong_law_of_real_states_is_caught():
    def shrink(x, rng, params):
        for i in range(len(x)):
            x[i] = x[i] / 2 + rng.normal()

    def correlated(x, y, rng, params):  # each coordinate alone is right
        shrink(x, rng, params)
        noise = rng.normal()
        y[0] = y[0] / 2 + noise
        y[1] = y[1] / 2 + params[0] * noise + np.sqrt(1 - params[0] ** 2) * rng.normal()

    for correlation in 0.0, 0.3:
        chain = CustomChain(shrink, correlated, (correlation,))
        check = check_coupling(chain, [0, 0], [3, 3], max_steps=0, rng=0)
        assert check.ok == (correlation == 0)


@pytest.mark.parametrize(
    ("chain", "x0", "y0"),
    [
        (cycle(), [0], [10]),
        (examples.metropolis(2), [3, 0], engine.RANDOM),
        (engine.FiniteChain([[0.9, 0.1], [0.4, 0.6]], labels="ab"), "a", "b"),
        (engine.Colorings(nx.path_graph(3), 4), [0, 1, 0], [2, 0, 3]),
    ],
    ids=["cycle", "metropolis", "matrix", "colorings"],
)
def test_valid_couplings_pass(chain, x0, y0):
    check = check_coupling(chain, x0, y0, rng=0)
    assert check.ok
    assert check.n_pairs > 0


def test_only_fresh_draws_of_the_widest_gaps_can_convict():
    def counts(a, b):
        return Counts(np.array([[500, a], [500, b]]), 1000)

    def recount(suspects, _):
        assert suspects == [3, 1]
        return [counts(7, 7), counts(0, 40)]

    screened = [counts(7, 7), counts(0, 100), counts(0, 50), counts(0, 900)]
    ((comparison, event, found),) = confirmed(screened, recount, rounds=1)
    assert (comparison, event, *found[:3]) == (1, 1, 0, 0.04, 1000)
    assert found.p_value == pytest.approx(2 * stats.hypergeom.pmf(0, 2000, 40, 1000), rel=1e-9)
    assert not list(confirmed(screened[:1], recount, rounds=1))


def test_two_starts_are_needed():
    with pytest.raises(ValueError, match="pass two states"):
        check_coupling(cycle(), [0], None)
