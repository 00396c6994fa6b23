"""A random walk has the matrix of its graph, with weights, directions and loops, from any input."""

import pickle
from fractions import Fraction

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import engine
from engine import RandomWalk, cli, exact
from engine.catalog import CHAINS

EDGES = [("a", "b", 2), ("b", "c", 1), ("c", "a", 0.5), ("c", "c", 3), ("a", "c", 4), ("a", "b", 1)]


def network(kind):
    graph = kind()
    graph.add_weighted_edges_from(EDGES)
    return graph


def expected(graph, laziness=0.5, weight="weight"):
    weights = nx.to_numpy_array(graph, weight=weight)
    return laziness * np.eye(len(graph)) + (1 - laziness) * weights / weights.sum(axis=1)[:, None]


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_the_matrix_is_that_of_networkx(kind):
    graph = network(kind)
    graph.nodes["a"]["bias"] = 7  # a field to a spin model, and nothing to a walk
    for source in graph, nx.to_pandas_adjacency(graph), nx.to_scipy_sparse_array(graph):
        walk = RandomWalk(source, 0.2)
        np.testing.assert_allclose(walk.P.toarray(), expected(graph, 0.2))
        assert ("undirected" not in repr(walk)) == graph.is_directed()
    assert walk.labels is None
    assert RandomWalk(graph).labels == ("a", "b", "c")
    plain = RandomWalk(graph, weight=None)
    np.testing.assert_allclose(plain.P.toarray(), expected(graph, weight=None))
    np.testing.assert_allclose(exact.stationary(walk) @ walk.P, exact.stationary(walk))


def test_the_law_from_degrees_is_within_its_stated_errors():
    weights = np.exp(8 * np.random.default_rng(0).normal(size=(12, 12)))
    weights += weights.T.copy()
    walk = RandomWalk(weights, 0.3)
    balance = walk.balance()
    law = list(map(Fraction, balance.law))
    degrees = [sum(map(Fraction, row)) for row in weights]
    assert (
        sum(abs(p - d / sum(degrees)) for p, d in zip(law, degrees, strict=True)) <= balance.error
    )
    flows = np.array(
        [[p * Fraction(q) for q in row] for p, row in zip(law, walk.P.toarray(), strict=True)]
    )
    assert abs(flows / flows.T - 1).max() <= balance.imbalance


def test_the_largest_component_keeps_its_labels():
    graph = nx.DiGraph([(0, 1), (1, 2), (2, 3), (3, 1), (3, 4)])
    with pytest.raises(ValueError, match=r"not strongly.*vertex 4 has no way out.*largest_comp"):
        RandomWalk(graph)
    walk = RandomWalk(graph, largest_component=True)
    assert walk.labels == (1, 2, 3)
    np.testing.assert_allclose(walk.P.toarray(), expected(nx.cycle_graph(3, nx.DiGraph)))


@pytest.mark.parametrize(
    ("graph", "laziness", "words"),
    [
        ([[0, -1], [-1, 0]], 0.5, "negative weight -1.*weight=None"),
        ([[0, 1], [1, 0]], 1, "laziness=1"),
        ([[0, 1], [1, 0]], -0.1, "laziness=-0.1"),
        ([[0]], 0.5, "no way out"),
        (nx.Graph([(0, 1), (2, 3)]), 0.5, "not connected.*largest_component=True"),
        ([[1e300, 1e-300], [1e-300, 0]], 0.5, "span"),
        ("graph.txt", 0.5, "read_graph"),
    ],
)
def test_refusals(graph, laziness, words):
    with pytest.raises(ValueError, match=words):
        RandomWalk(graph, laziness)


@pytest.mark.parametrize("call", [engine.mixing_time, exact.mixing_time, engine.relaxation_time])
def test_a_periodic_walk_is_told_to_be_lazy(call):
    with pytest.raises(ValueError, match="raise laziness"):
        call(RandomWalk(nx.cycle_graph(6), 0))


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
def test_runs_are_saved_and_extended(kind, tmp_path):
    walk = pickle.loads(pickle.dumps(RandomWalk(network(kind), 0.3)))
    engine.meeting_times(walk, 20, x0="a", rng=0).save(tmp_path / "runs.npz")
    more = engine.load(tmp_path / "runs.npz").extend(20)
    assert repr(walk) in str(more)
    np.testing.assert_array_equal(more.counts, engine.meeting_times(walk, 40, x0="a", rng=0).counts)
    assert set(engine.sample(walk, 200, rng=0)) == set("abc")
    assert engine.theory.doeblin(walk) >= exact.mixing_time(walk)


def write_json(graph, path):
    pd.Series(nx.node_link_data(graph)).to_json(path)


def write_market(graph, path):
    from scipy.io import mmwrite

    mmwrite(path, nx.to_scipy_sparse_array(graph))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("gml", nx.write_gml),
        ("graphml", nx.write_graphml),
        ("net", nx.write_pajek),
        ("json", write_json),
        ("mtx", write_market),
        ("txt", nx.write_edgelist),
        ("adjlist", nx.write_multiline_adjlist),
    ],
)
def test_a_file_keeps_directions_and_loops_with_no_notice(kind, suffix, write, tmp_path):
    graph = network(kind)
    write(graph, tmp_path / f"g.{suffix}")
    switch = {"directed": graph.is_directed()} if suffix in ("txt", "adjlist") else {}
    walk = CHAINS["walk"].build(graph=f"g.{suffix}", folder=tmp_path, **switch)
    np.testing.assert_allclose(walk.P.toarray(), expected(graph))


def test_pajek_edges_lead_both_ways_beside_arcs(tmp_path):
    (tmp_path / "g.net").write_text("*Vertices 3\n*Arcs\n1 2\n2 3\n*Edges\n3 1\n")
    with pytest.warns(UserWarning, match="direction"):
        graph = engine.read_graph(tmp_path / "g.net")
    assert RandomWalk(graph, 0).P.toarray().tolist() == [[0, 0.5, 0.5], [0, 0, 1], [1, 0, 0]]


def test_the_command_and_a_study_take_directions(tmp_path, capsys):
    (tmp_path / "g.txt").write_text("1 2\n2 3\n3 1\n3 4\n")
    command = ["time", "walk", str(tmp_path / "g.txt"), "--directed"]
    assert cli.main(command) != 0
    assert "--largest-component" in capsys.readouterr().err
    assert cli.main([*command, "--largest-component", "--laziness", "0.25", "--x0", "3"]) == 0
    assert "RandomWalk(3 vertices, directed, laziness=0.25)" in capsys.readouterr().out
    sweep = {"chain": "walk", "graph": "g.txt", "task": "time", "largest_component": True}
    keys = "\n".join(f"{key} = {value!r}".replace("True", "true") for key, value in sweep.items())
    (tmp_path / "s.toml").write_text(f"[[sweep]]\n{keys}\ndirected = [true, false]\n")
    assert engine.study(tmp_path / "s.toml", tmp_path / "out")["size"].tolist() == [3, 4]


def test_a_result_prints_the_slowest_vertex_and_how_edges_were_taken():
    walk = engine.RandomWalk(nx.relabel_nodes(nx.lollipop_graph(5, 4), {8: "tip"}))
    assert "undirected" in str(engine.mixing_time(walk))
    assert "'tip' is the slowest of all" in str(engine.mixing_time(walk))
    assert "'tip' is the slowest that" in str(engine.mixing_time(walk, exact=False, rng=0))
    assert "is the slowest" not in str(engine.mixing_time(walk, x0=0))
