"""`mixing_time`, `lower_bound`, `contraction` and the scope "start", beyond the contract."""

import json

import networkx as nx
import numpy as np
import pytest
from matplotlib.figure import Figure
from support import FALSE_ALARM, REFERENCE, assert_law, batch, outcomes

import engine
from engine import cli
from engine.jobs import from_the_past

CUBE = REFERENCE["hypercube_half_lazy"]["64"]
SURE = {"confidence_level": 1 - FALSE_ALARM, "rng": 0}


def test_the_lower_band_of_the_hypercube_is_close_below_the_truth():
    band = engine.lower_bound(engine.Hypercube(64), 50_000, **SURE)
    for t, exact in CUBE["tv"].items():
        assert exact - 0.1 <= band.lower(int(t)) <= exact


def test_a_tiny_eps_is_reached_by_extrapolation():
    result = engine.mixing_time(engine.Hypercube(64), 1e-12, exact=False, **SURE)
    assert result.lower <= CUBE["t_mix_1e-12"] <= result.upper


def test_the_range_for_colorings_of_a_torus_is_narrow():
    result = engine.mixing_time(engine.Colorings(nx.grid_2d_graph(8, 8, periodic=True), 17), **SURE)
    assert result.lower <= result.upper <= 4 * result.lower
    assert "certified with 99.9999% confidence" in str(result)


def test_the_error_probability_is_split_among_the_simulations():
    result = engine.mixing_time(engine.Hypercube(8), x0=[0] * 8, exact=False, confidence_level=0.7)
    bands = result._evidence.bands
    assert [b.confidence_level for b in (*bands.uppers, bands.lower)] == pytest.approx([0.9] * 3)


def test_a_side_that_cannot_be_had_is_not_established():
    result = engine.mixing_time(engine.Colorings(nx.complete_graph(30), 30), max_steps=500, rng=0)
    assert (result.lower, result.upper) == (501, None)  # every coloring is frozen
    assert (result.lower_status, result.upper_status) == ("certified", "not established")
    assert "upper:    not established" in str(result)
    assert str(result).count("certified") == 1


@pytest.mark.parametrize(
    ("chain", "exact", "statuses"),
    [
        (engine.Hypercube(8), True, ("exact", "exact")),
        (engine.Ising(nx.petersen_graph(), 0.1), False, ("certified", "certified")),
        (engine.Colorings(nx.complete_graph(8), 15), False, ("certified", "proven")),
    ],
)
def test_each_limit_has_its_own_status(chain, exact, statuses):
    result = engine.mixing_time(chain, exact=exact, max_steps=500, rng=0)
    assert (result.lower_status, result.upper_status) == statuses
    for line, status in zip(str(result).splitlines()[2:4], statuses, strict=True):
        assert f"({status}" in line


def test_a_chain_that_does_not_converge_has_no_mixing_time():
    for exact in True, False:
        with pytest.raises(ValueError, match="period 2"):
            engine.mixing_time(engine.FiniteChain([[0, 1], [1, 0]]), exact=exact)


def test_the_plot_shows_every_kind_of_limit():
    ax = engine.mixing_time(engine.Hypercube(16), rng=0).plot(Figure().subplots())
    curves = {line.get_label(): line for line in ax.lines}
    assert {"upper band (worst scope)", "lower band", "exact"} < set(curves)
    assert (curves["upper band (worst scope)"].get_ydata() >= curves["exact"].get_ydata()).all()
    assert any(line.get_linestyle() == "--" for line in ax.lines)


def test_the_fitted_rate_of_the_lazy_walk_is_one_over_n():
    result = engine.contraction(
        engine.Hypercube(30), 50_000, x0=[0] * 30, y0=[1] * 30, max_steps=60, rng=0
    )
    # Every mean is above 3.9 with a standard error below 0.013, so its log is within 0.02.
    assert result.rate == pytest.approx(1 / 30, abs=0.02 * 3 / 60)
    assert len(result.plot(Figure().subplots()).lines) == 1


@pytest.mark.parametrize(
    ("chain", "x0", "message"),
    [
        (engine.Colorings(nx.complete_graph(3), 3), [0, 1, 2], "may be reducible"),
        (engine.FiniteChain(np.eye(2)), 0, "closed classes"),
    ],
)
def test_a_lag_is_refused_where_the_chain_may_be_reducible(chain, x0, message):
    with pytest.raises(ValueError, match=message):
        engine.meeting_times(chain, 10, x0=x0, lag=5)


def test_where_there_are_no_exact_draws_the_error_offers_a_lag():
    with pytest.raises(engine.NoMeetingError, match="lag='auto'"):
        engine.meeting_times(engine.Matchings(nx.complete_graph(12)), 10, x0=[])


def test_where_the_bounding_chain_stalls_the_error_gives_the_proven_bound():
    with pytest.raises(engine.NoMeetingError, match=r"With no simulation, .* gives 0.25 within"):
        engine.meeting_times(engine.Colorings(nx.complete_graph(8), 15), 10)


def test_the_race_gives_exact_draws_whatever_time_it_begins_from():
    P = np.array([[0.5, 0.5, 0], [0.1, 0.2, 0.7], [1, 0, 0]])
    early, drawn = from_the_past.from_the_past(engine.FiniteChain(P), batch(50_000), 1, 10**6)
    late, _ = from_the_past.from_the_past(engine.FiniteChain(P), batch(50_000), 37, 10**6)
    assert drawn.all()
    np.testing.assert_array_equal(early, late)
    assert_law(outcomes(early), {(z,): p for z, p in enumerate(np.linalg.matrix_power(P, 999)[0])})


def test_a_run_whose_partner_is_not_drawn_is_unmet(monkeypatch):
    caps = {"sweeps": 3, "edge updates": 10**6}
    monkeypatch.setattr("engine.jobs.pilot.step_cap", lambda job, *_: caps[job.chain.unit])
    chain = engine.Matchings(nx.path_graph(5))
    times = engine.meeting_times(chain, 2000, x0=[], rng=0)
    assert 0 < times.n_unmet < 2000


def test_the_command_line_prints_the_range(capsys, tmp_path):
    plot = tmp_path / "time.png"
    assert (
        cli.main(["time", "matchings", "path:5", "--x0", "0-1", "--json", "--plot", str(plot)]) == 0
    )
    record = json.loads(capsys.readouterr().out)
    steps = engine.exact.mixing_time(engine.Matchings(nx.path_graph(5)), x0=[(0, 1)])
    assert (record["lower"], record["upper"], record["scope"]) == (steps, steps, "start")
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_one_vertex_with_the_most_colors_mixes_in_a_step():
    chain = engine.Colorings(nx.empty_graph(1), 65_535)
    with pytest.raises(ValueError, match="too many moves"):
        engine.exact.mixing_time(chain, x0=[0])
    assert min(theorem.steps_to(0.25) for theorem in engine.theory.proven(chain)) == 1
