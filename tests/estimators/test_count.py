"""`count`."""

import math

import naive
import networkx as nx
import numpy as np
import pytest
from cases import KITE
from scipy import stats
from support import FALSE_ALARM, REFERENCE

import engine
from engine.estimators import count, self_reduction

PETERSEN, GRID = nx.petersen_graph(), nx.grid_2d_graph(4, 4)
MATCHINGS, COLORINGS = REFERENCE["matchings"], REFERENCE["proper_colorings"]


def weighted(model, fugacity):
    return sum(fugacity ** sum(x) for x in model.states)


@pytest.mark.parametrize(
    ("chain", "truth"),
    [
        (engine.Matchings(PETERSEN), MATCHINGS["petersen"]),
        (engine.Matchings(GRID), MATCHINGS["grid_4x4"]),
        (engine.Colorings(PETERSEN, 7), COLORINGS["petersen_q7"]),
        (engine.Colorings(GRID, 9, "flip"), COLORINGS["grid_4x4_q9"]),
        (engine.Colorings(nx.complete_graph(9), 17), math.perm(17, 9)),
        (engine.Colorings(nx.cycle_graph(7), 4), 3**7 - 3),
        (engine.Matchings(KITE, 2.5), weighted(naive.matchings(KITE), 2.5)),
        (engine.HardCore(PETERSEN, 0.7), weighted(naive.Packing(PETERSEN, 0.7), 0.7)),
        (engine.Colorings(nx.empty_graph(900), 5), 5**900),
        (engine.Colorings(nx.star_graph(50), 2), 2),
        (engine.Colorings(nx.cycle_graph(8), 2), 2),
        (engine.Colorings(nx.complete_graph(6), 6), 720),
        (
            engine.Colorings(nx.disjoint_union_all([PETERSEN] * 30), 7),
            COLORINGS["petersen_q7"] ** 30,
        ),
    ],
    ids=str,
)
def test_the_interval_holds_the_count(chain, truth):
    result = engine.count(chain, 0.1, confidence_level=1 - FALSE_ALARM, rng=0)
    assert result.log_low - 1e-9 <= math.log(truth) <= result.log_high + 1e-9
    assert result.log_low <= result.log_estimate <= result.log_high
    assert result.log_high - result.log_low <= math.log(1.1 / 0.9)
    assert ("99.9999% confidence" if result.n_draws else "status:   exact") in str(result)


@pytest.mark.parametrize(("m", "k"), [(1, 1), (3, 20), (112, 10_000), (50, 10**10)])
def test_the_gamma_interval_covers_and_is_not_much_too_wide(m, k):
    sums = np.log(np.random.default_rng(0).gamma(k, size=(20_000, m))).sum(axis=1)
    low, high = self_reduction.gamma_interval(m, k, 0.2)
    assert ((sums < low) | (sums > high)).sum() <= stats.binom.isf(FALSE_ALARM, len(sums), 0.2)
    assert high - low < 2.5 * np.ptp(np.quantile(sums, [0.1, 0.9])) or k == 1


def test_a_count_does_not_depend_on_the_workers():
    one, three = (engine.count(engine.Matchings(KITE), 0.3, rng=1, workers=w) for w in (1, 3))
    assert one == three


def test_the_expected_time_comes_before_a_long_job(monkeypatch, capsys):
    monkeypatch.setattr(count, "_LONG_SECONDS", 0)
    engine.count(engine.Matchings(KITE), 0.5)
    assert "will take about" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        (engine.Hypercube(3), "nothing to count"),
        (engine.Colorings(nx.complete_graph(4), 3), "no proper coloring"),
        (engine.Colorings(nx.complete_graph(12), 12), "had not coalesced"),
        (engine.Colorings(nx.complete_bipartite_graph(40, 40), 3), "can block every color"),
    ],
)
def test_what_cannot_be_counted_is_refused(chain, message):
    with pytest.raises(ValueError, match=message):
        engine.count(chain, max_steps=100)


def test_a_stage_with_no_perfect_samples_is_named():
    graph = nx.disjoint_union(nx.path_graph(30), nx.complete_graph(10))
    graph.add_edge(29, 30)
    with pytest.raises(engine.NoMeetingError, match="at the last stage"):
        engine.count(engine.Colorings(graph, 10), 0.9, rng=0)


def test_a_small_graph_with_no_perfect_samples_is_summed():
    result = engine.count(engine.Colorings(nx.complete_graph(6), 7), max_steps=1)
    assert result.status == "exact"
    assert result.log_low <= math.log(math.perm(7, 6)) <= result.log_high


def test_a_stage_that_hardly_ever_succeeds_is_given_up(monkeypatch):
    monkeypatch.setattr(self_reduction._Stage, "__call__", lambda _, runs: runs.runs < 0)
    with pytest.raises(ValueError, match=r"at stage 1 of 1 of the count, only 0 of \d\d,\d{3},"):
        engine.count(engine.Colorings(nx.cycle_graph(4), 9), 0.5, rng=0)


def test_stages_that_pool_their_draws_hold_the_count():
    n = 300  # the independent sets of a cycle are counted by a Lucas number
    chain = engine.HardCore(nx.cycle_graph(n), 1)
    result = engine.count(chain, 0.2, confidence_level=1 - FALSE_ALARM, rng=0)
    truth = n * math.log((1 + math.sqrt(5)) / 2)
    assert result.on_target
    assert result.log_low <= truth <= result.log_high
    assert (
        abs(result.log_estimate - truth) <= stats.norm.isf(FALSE_ALARM / 2) * result.standard_error
    )


@pytest.mark.parametrize("fugacity", [1e-300, 1e-3, 1e15])
def test_any_fugacity(fugacity):
    chain = engine.HardCore(nx.empty_graph(2), fugacity)
    result = engine.count(chain, 0.5, confidence_level=1 - FALSE_ALARM, rng=0)
    assert result.log_low <= 2 * math.log1p(fugacity) <= result.log_high


@pytest.mark.parametrize("fugacity", [1e-9, 1e-4, 2e-3, 0.02, 0.1])
@pytest.mark.parametrize("kind", [engine.HardCore, engine.Matchings])
def test_a_low_fugacity_has_an_estimate_within_its_standard_error(kind, fugacity):
    chain = kind(nx.grid_2d_graph(3, 4), fugacity)
    truth = np.log1p(np.exp(chain.log_weights(chain.list_states(10**4)[1:])).sum())
    result = engine.count(chain, rng=0)
    assert 0 < result.standard_error < 0.2 * truth
    assert (
        abs(result.log_estimate - truth) <= stats.norm.isf(FALSE_ALARM / 2) * result.standard_error
    )
