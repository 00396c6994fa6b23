"""`mixing_time`, beyond the contract."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import pytest
from matplotlib.figure import Figure
from support import FALSE_ALARM, REFERENCE, margin, runs_of

import engine
from engine import cli

CUBE = REFERENCE["hypercube_half_lazy"]["64"]
SURE = {"confidence_level": 1 - FALSE_ALARM, "rng": 0}


def test_a_tiny_eps_is_reached_by_extrapolation():
    result = engine.mixing_time(engine.Hypercube(64), 1e-12, exact=False, **SURE)
    assert result.lower <= CUBE["t_mix_1e-12"] <= result.upper


def test_the_range_for_colorings_of_a_torus_is_narrow():
    result = engine.mixing_time(engine.Colorings(nx.grid_2d_graph(8, 8, periodic=True), 17), **SURE)
    assert result.lower <= result.upper <= 4 * result.lower
    assert "certified with 99.9999% confidence" in str(result)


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
        (engine.Ising(nx.petersen_graph(), 0.4), False, ("certified", "certified")),
        (engine.Colorings(nx.cycle_graph(100), 5), False, ("certified", "proven")),
    ],
)
def test_each_limit_has_its_own_status(chain, exact, statuses):
    result = engine.mixing_time(chain, exact=exact, max_steps=500, rng=0)
    assert (result.lower_status, result.upper_status) == statuses
    lines = [line for line in str(result).splitlines() if " at least " in line or "upper:" in line]
    for line, status in zip(lines, statuses, strict=True):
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


def test_the_plotted_estimate_is_near_the_truth():
    chain = engine.Hypercube(16)
    result = engine.mixing_time(chain, exact=False, effort=0.1, rng=0)
    curves = {line.get_label(): line for line in result.plot(Figure().subplots()).lines}
    t, estimate = curves["estimate"].get_data()
    late = t >= result.lower / 2
    truth = engine.exact.tv(chain, t[late])
    assert estimate[late] == pytest.approx(truth, abs=2 * margin(runs_of(result)))


@pytest.mark.parametrize("exact", [True, False])
def test_a_result_is_plain_data(exact):
    chain = engine.Ising(nx.petersen_graph(), 0.2)
    with ThreadPoolExecutor(1) as pool:
        result = engine.mixing_time(chain, exact=exact, effort=0.05, rng=0, executor=pool)
    copy = pickle.loads(pickle.dumps(result))
    assert json.loads(json.dumps(copy.to_dict())) == result.to_dict()
    assert len(result.to_dict()["slowest_start"]) == 10
    assert "lower band" in [line.get_label() for line in copy.plot(Figure().subplots()).lines]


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
