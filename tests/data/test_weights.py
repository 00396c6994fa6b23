"""Every source keeps its weights, and `Ising` uses them."""

import pickle

import networkx as nx
import numpy as np
import pytest
from scipy import io, sparse

import engine
from engine.cli import main
from engine.data.simplifying import as_graph
from engine.studies.reading import read

pytestmark = pytest.mark.filterwarnings("ignore:.*simple graph")

MARKET = "%%MatrixMarket matrix coordinate "


def cycle(weights, name="weight"):
    graph = nx.empty_graph(len(weights))
    for v, weight in enumerate(weights):
        graph.add_edge(v, (v + 1) % len(weights), **{name: weight})
    return graph


def in_file(name, write):
    def make(graph, folder):
        write(graph, folder / name)
        return engine.read_graph(folder / name)

    return make


SOURCES = {
    "networkx": lambda graph, _: graph,
    "directed": lambda graph, _: graph.to_directed(),
    "multigraph": lambda graph, _: nx.MultiDiGraph(graph),
    "array": lambda graph, _: nx.to_numpy_array(graph),
    "lists": lambda graph, _: nx.to_numpy_array(graph).tolist(),
    "triangle": lambda graph, _: sparse.triu(nx.to_scipy_sparse_array(graph)),
    "sparse": lambda graph, _: nx.to_scipy_sparse_array(graph, format="lil"),
    "shuffled frame": lambda graph, _: nx.to_pandas_adjacency(graph).iloc[:, ::-1],
    "pickle": lambda graph, _: pickle.loads(pickle.dumps(as_graph(graph))),
    "edgelist": in_file("g.edgelist", nx.write_edgelist),
    "columns": in_file("g.txt", nx.write_weighted_edgelist),
    "csv": in_file("g.csv", lambda graph, path: nx.to_pandas_edgelist(graph).to_csv(path)),
    "table": in_file("g.txt", lambda graph, path: np.savetxt(path, nx.to_numpy_array(graph))),
    "mtx": in_file("g.mtx", lambda graph, path: io.mmwrite(path, nx.to_scipy_sparse_array(graph))),
    "gml": in_file("g.gml", nx.write_gml),
    "graphml": in_file("g.graphml", nx.write_graphml),
    "adjlist": in_file("g.adjlist", nx.write_multiline_adjlist),
}
OF_NETWORKX = "networkx", "directed", "multigraph", "pickle", "gml", "graphml", "adjlist"
each_source = pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)


def from_text(folder, name, text):
    (folder / name).write_text(text)
    return engine.read_graph(folder / name)


@pytest.mark.parametrize("name", SOURCES)
def test_weights_are_kept_and_a_zero_in_a_table_or_list_is_no_edge(name, tmp_path):
    source = SOURCES[name](cycle([2.0, -1.0, 0.0, 0.5, 7.0, 1.0]), tmp_path)
    graph = as_graph(source)
    zero = [0] if name in OF_NETWORKX else []
    assert (graph.n_vertices, sorted(graph.weights)) == (6, [-1, *zero, 0.5, 1, 2, 7])
    strengths = np.bincount(graph.edges.ravel(), graph.weights.repeat(2))
    assert strengths[np.argsort(graph.labels)].tolist() == [3, 1, -1, 0.5, 7.5, 8]
    assert "of weight -1 to 7" in repr(engine.Ising(source, 0.3))
    for chain in (engine.Ising(source, 0.3, weight=None), engine.Colorings(source, 4)):
        assert chain.graph.n_edges == 5 + len(zero)


@each_source
def test_weights_multiply_beta(make, tmp_path):
    assert engine.Ising(make(cycle([1] * 6), tmp_path), 0.3).weights is None
    assert engine.exact.mixing_time(engine.Ising(make(cycle([5] * 6), tmp_path), 0.3)) == 849


def test_weights_follow_the_order_of_networkx_edges():
    source = nx.Graph()
    source.add_nodes_from("abcd")
    source.add_weighted_edges_from([("a", "d", 2), ("a", "a", 9), ("a", "b", 3), ("a", "c", 4)])
    assert as_graph(source).weights.tolist() == [2, 3, 4]


def test_the_attribute_can_be_named():
    with pytest.raises(ValueError, match=r"weight='J'.*weight=None"):
        engine.Ising(cycle([2] * 3, "J"), 0.3)
    with pytest.raises(ValueError, match=r"weight='J' is no attribute.*\['weight'\]"):
        engine.Ising(cycle([2] * 3), 0.3, weight="J")
    assert engine.Ising(cycle([2] * 3, "J"), 0.3, weight="J").weights.tolist() == [2, 2, 2]
    with pytest.raises(ValueError, match="only a NetworkX graph"):
        engine.Ising(as_graph(cycle([2] * 3, "J")), 0.3, weight="J")
    with pytest.raises(ValueError, match="weight=False"):
        engine.Ising(cycle([2] * 3), 0.3, weight=False)


def test_parallel_edges_add_up_as_in_networkx(tmp_path):
    source = nx.MultiGraph([(0, 1), (1, 0), (1, 2)])
    for name in ("networkx", "directed", "array", "gml", "graphml"):
        assert as_graph(SOURCES[name](source, tmp_path)).weights.tolist() == [2, 1]
    assert as_graph(nx.empty_graph(2, nx.MultiGraph)).weights is None


@pytest.mark.parametrize(
    ("name", "text", "weights"),
    [
        ("g.csv", "id,Weight,to,from\n7,.5,2,1\n8,1,3,2\n", [0.5, 1]),
        ("g.csv", "source;target;weight\n1;2;0,5\n2;3;1\n", [0.5, 1]),
        ("g.csv", ",0,1,2\n0,4,5,3\n1,5,6,2\n", [3, 2]),
        ("g.csv", "source,target,type\n1,2,friend\n2,3,foe\n", None),
        ("g.csv", ",a,b\na,0,3\nb,3,0\n", [3]),
        ("g.csv", ",a,b,c\na,1,2,0\nb,2,1,3\nc,0,3,1\n", [2, 3]),
        ("g.txt", "0 1 -1\n1 0 1\n-1 1 0\n", [1, -1, 1]),
        ("g.txt", '"V1" "V2" "V3"\n"1" 4 5 0.5\n"2" 5 6 2\n', [0.5, 2]),
        ("g.txt", "My graph\n1 2 3\n2 3 3\n", [3, 3]),
        ("g.txt", "1 2 3\n2 1 3\n2 3 1\n3 3 8\n", [3, 1]),
        ("g.txt", "1 2 1\n2 1 1\n", None),
        ("g.edges", "1 2 {'a': 'x'}\n2 3 {}\n", None),
        ("g.edges", "1 2 {'weight': 2.5}\n2 3 {}\n", [2.5, 1]),
        ("g.edges", "1 2 {'a': 7, 'weight': 2.5}\n2 3 {}\n", [2.5, 1]),
        ("out.g", "% sym posweighted\n1 2 5 1999\n2 3 6 2001\n", [5, 6]),
        ("g.mtx", MARKET + "pattern symmetric\n2 2 2\n2 1\n2 1\n", None),
        ("g.gml", "graph [ node [ id 0 ] node [ id 1 ] edge [ source 0 target 1 value 2 ] ]", [2]),
        (
            "g.graphml",
            '<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><key id="w" for="edge" '
            'attr.name="weight" attr.type="double"><default>3</default></key><graph>'
            '<node id="a"/><node id="b"/><edge source="a" target="b"/></graph></graphml>',
            [3],
        ),
    ],
)
def test_weights_in_files(tmp_path, name, text, weights):
    found = from_text(tmp_path, name, text).weights
    assert (None if found is None else found.tolist()) == weights


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.array([[0, 1], [2, 0]]), "from 0 to 1 has the weights 1 and 2"),
        (nx.DiGraph([("a", "b"), ("b", "a", {"weight": 2})]), "'a' to 'b' has the weights"),
        (nx.Graph([(0, 1, {"weight": "high"})]), "no finite number"),
        ("source,target,weight\n1,2,1\n2,1,-1\n", "weights -1 and 1"),
        ("source,target,weight\n1,2,NA\n", "no finite number"),
        ("source,target,weight\n1,2,\n", "line 2 is empty"),
        ("source target weight\n1 2 5\n\n2 1\n", "line 4 is empty"),
        ("source;target;weight\n1;2;1,000\n", "no finite number"),
        ("source,target,strength\n1,2,3\n", "column 3 .* name it 'weight'"),
    ],
)
def test_unusable_weights_stop_only_a_chain_that_would_use_them(tmp_path, source, message):
    if isinstance(source, str):
        source = from_text(tmp_path, "g.csv", source)
    with pytest.raises(ValueError, match=f"{message}.*weight=None"):
        engine.Ising(source, 0.3)
    chains = engine.Ising(source, 0.3, weight=None), engine.Matchings(source)
    assert [chain.graph.n_edges for chain in chains] == [1, 1]


def test_the_command_line_and_studies_use_or_ignore_weights(tmp_path, capsys):
    path = tmp_path / "g.edgelist"
    nx.write_edgelist(cycle([5] * 6), path)
    for options in ["--beta", "0.3"], ["--beta", "1.5", "--ignore-weights"]:
        assert main(["time", "ising", str(path), *options]) == 0
        assert "849" in capsys.readouterr().out

    sweep = {"chain": "ising", "graph": str(path), "beta": 0.3}
    (case,) = read({"sweep": [sweep]})[1]
    assert case.chain.weights.tolist() == [5] * 6
    (case,) = read({"sweep": [sweep | {"ignore_weights": True}]})[1]
    assert case.chain.weight is None


def test_stored_fingerprints_and_case_names_still_match():
    chain = engine.Ising(nx.karate_club_graph(), 0.3, weight=None)
    assert chain.fingerprint() == "475d80887a0e0cb691af6f411faa2edfc38ad6e038604454c5688b001e58ab82"
    (case,) = read({"sweep": [{"chain": "ising", "graph": "cycle:6", "beta": 0.3}]})[1]
    assert case.file(case.seed(1)) == "cases/ising-0201c4e1a90236-10000.npz"
