"""Couplings, fields and parallel edges are read as they were meant, or refused."""

import json
import pickle

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import engine
from engine.cli import main
from engine.data.simplifying import as_graph
from engine.studies.reading import read

pytestmark = pytest.mark.filterwarnings("ignore:.*simple graph")

COUPLINGS = [(0, 1, 0.7), (1, 2, -0.4), (2, 3, 0.3), (0, 3, 0.5)]
FIELDS = [2.0, -1.5, 1.0, 0.5]
WRITERS = {
    "gml": lambda graph: "\n".join(nx.generate_gml(graph)),
    "graphml": lambda graph: "\n".join(nx.generate_graphml(graph)),
    "json": lambda graph: json.dumps(nx.node_link_data(graph, edges="links")),
    "adjlist": lambda graph: "\n".join(nx.generate_multiline_adjlist(graph)),
    "net": lambda graph: "\n".join(nx.generate_pajek(graph)),
    "txt": lambda graph: "\n".join(nx.generate_edgelist(graph, data=["weight"])),
}
WITH_ATTRIBUTES = ["gml", "graphml", "json", "adjlist"]


@pytest.fixture
def save(tmp_path):
    def write(suffix, content):
        path = tmp_path / f"g.{suffix}"
        path.write_text(content if isinstance(content, str) else WRITERS[suffix](content))
        return path

    return write


def square(name="weight", fields=()):
    graph = nx.empty_graph(4)
    graph.add_weighted_edges_from(COUPLINGS + [(v, v, h) for v, h in enumerate(fields)], name)
    return graph


def log_z(graph, **options):
    return pytest.approx(engine.count(engine.Ising(graph, 1, **options)).log_estimate, abs=1e-6)


def gml(*weights):
    nodes = "".join(f"node [ id {v} age NaN size -Inf ]\n" for v in range(4))
    edges = (f"edge [ source {v} target {(v + 1) % 4} weight {w}]\n" for v, w in enumerate(weights))
    return f'graph [ name "a 1e5 [b]" {nodes}{"".join(edges)}]'


def test_gml_takes_exponents_with_no_point_and_nan_in_other_attributes(save):
    assert log_z(engine.read_graph(save("gml", gml(0.5, "5e-05", 0.25, "1e-06")))) == 2.923633
    graph = engine.read_graph(save("gml", gml("-2E+3", "1.5e2", "3e1")))
    assert graph.weights.tolist() == [-2000, 150, 30]


@pytest.mark.parametrize("weight", ["NaN", "-Inf", "1.5D-3", "0,5"])
def test_a_gml_weight_that_is_no_number_is_not_cut_short(save, weight):
    with pytest.raises(ValueError, match="no finite number"):
        engine.Ising(engine.read_graph(save("gml", gml(weight))), 1)


@pytest.mark.parametrize("name", ["J", "bias"])
@pytest.mark.parametrize("suffix", WITH_ATTRIBUTES)
def test_couplings_under_another_name_are_refused_until_it_is_given(save, suffix, name):
    path = save(suffix, square(name))
    with pytest.raises(ValueError, match=f"weight='{name}'.*--weight"):
        engine.Ising(engine.read_graph(path), 1)
    with pytest.raises(ValueError, match=f"weight='typo'.*'{name}'"):
        engine.read_graph(path, weight="typo")
    assert log_z(engine.read_graph(path, weight=name)) == 3.210867
    assert engine.Colorings(engine.read_graph(path), 4).graph.n_edges == 4


def test_the_letter_case_of_an_attribute_does_not_matter(save):
    files = [engine.read_graph(save(suffix, square("Weight"))) for suffix in WITH_ATTRIBUTES]
    for graph in [square("WEIGHT"), *files]:
        assert log_z(graph) == 3.210867


def test_only_numbers_that_could_be_couplings_are_refused():
    plain = nx.Graph([(0, 1, {"id": 7, "Edge Label": "3", "kind": "a", "seen": False, "n": 1})])
    assert engine.Ising(plain, 1).weights is None
    dated = nx.Graph([(0, 1, {"weight": 2, "year": 1999}), (1, 2, {"year": 2001})])
    assert engine.Ising(dated, 1).weights.tolist() == [2, 1]
    with pytest.raises(ValueError, match="weight='Edge Weight'"):
        engine.Potts(nx.Graph([(0, 1, {"weight": 2}), (1, 2, {"Edge Weight": "3"})]), 3, 1)


@pytest.mark.parametrize("kind", [*WRITERS, "networkx", "array", "sparse", "pickle"])
def test_weighted_loops_are_refused_or_fields_or_dropped(save, kind):
    graph = square(fields=FIELDS)
    if kind in WRITERS:
        graph = engine.read_graph(save(kind, graph))
    elif kind == "pickle":
        graph = pickle.loads(pickle.dumps(as_graph(graph)))
    elif kind != "networkx":
        graph = (sparse.csr_array if kind == "sparse" else np.array)(nx.to_numpy_array(graph))
    with pytest.raises(ValueError, match=r'loops="field".*loops="drop"'):
        engine.Ising(graph, 1)
    with pytest.raises(ValueError, match='loops="drop"'):
        engine.Potts(graph, 3, 1)
    assert log_z(graph, loops="field") == 5.744688
    assert log_z(graph, loops="drop") == 3.210867
    assert engine.Potts(graph, 3, 1, loops="drop").graph.n_edges == 4
    assert engine.Ising(graph, 1, weight=None).field == 0


def test_loops_are_scaled_by_beta_and_added_to_the_field():
    chain = engine.Ising(square(fields=FIELDS), 0.5, 1, loops="field")
    assert chain.fingerprint() == engine.Ising(square(), 0.5, [2, 0.25, 1.5, 1.25]).fingerprint()
    with pytest.raises(ValueError, match="weight=None"):
        engine.Ising(square(fields=FIELDS), 1, weight=None, loops="field")
    with pytest.raises(ValueError, match="loops='field'"):
        engine.Potts(square(), 3, 1, loops="field")
    with pytest.raises(ValueError, match="from 0 to 0 is no finite number"):
        engine.Ising(square(fields=[np.nan]), 1, loops="field")


def test_loops_with_no_weights_need_no_option():
    for graph in nx.MultiGraph([(0, 1), (1, 1), (1, 1)]), np.ones((2, 2)):
        assert engine.Ising(graph, 1).field == 0
    assert engine.Ising(np.ones((2, 2)), 0.5, loops="field").field == 0.5
    with pytest.raises(ValueError, match="loops with weights"):
        engine.Ising(nx.Graph([(0, 1), (1, 1, {"weight": 1})]), 1)


def test_a_networkx_graph_of_a_binary_model_is_refused():
    graph = square("bias")
    graph.vartype = "Vartype.BINARY"
    with pytest.raises(ValueError, match="QUBO"):
        engine.Ising(graph, 1, weight="bias")


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(("weights", "sums"), [([0.5, 0.5, 2, -0.5], [1, 1.5]), ([1] * 4, [2, 2])])
def test_weighted_parallel_edges_add_up_whether_or_not_the_file_says_multigraph(
    save, suffix, weights, sums
):
    graph = nx.MultiGraph()
    graph.add_weighted_edges_from(zip([0, 1, 1, 2], [1, 0, 2, 1], weights, strict=True))
    text = WRITERS[suffix](graph)
    undeclared = text.replace("multigraph 1", "").replace('"multigraph": true,', "")
    for content in text, undeclared:
        assert engine.read_graph(save(suffix, content)).weights.tolist() == sums


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("gml", "graph [ node [ id 1 ] node [ id 2 ]" + " edge [ source 1 target 2 ]" * 2 + " ]"),
        ("json", json.dumps({"nodes": [{}, {}], "links": [{"source": 0, "target": 1}] * 2})),
        ("net", "*Vertices 2\n*Edges\n1 2\n1 2\n"),
        ("col", "p edge 2 2\ne 1 2\ne 1 2\n"),
        ("txt", "1 2\n1 2\n"),
        ("txt", "1 2 {}\n1 2 {}\n"),
    ],
)
def test_an_edge_that_is_repeated_with_no_weight_is_one_edge(save, suffix, text):
    graph = engine.read_graph(save(suffix, text))
    assert (graph.n_edges, graph.weights) == (1, None)


def test_each_direction_of_a_list_adds_up_and_the_two_must_agree(save):
    text = "p edge 2 3\ne 1 2 .5\ne 2 1 {}\ne 1 2 2\n"
    assert engine.read_graph(save("col", text.format(2.5))).weights.tolist() == [2.5]
    with pytest.raises(ValueError, match=r"weights 2 and 2\.5"):
        engine.Ising(engine.read_graph(save("col", text.format(2))), 1)


@pytest.mark.parametrize("kind", ["networkx", "gml", "graphml", "json"])
def test_the_biases_of_nodes_count_as_weighted_loops(save, kind):
    graph = square("bias")
    nx.set_node_attributes(graph, dict(enumerate(FIELDS)), "bias")
    options = {"weight": "bias"}
    if kind != "networkx":
        graph, options = engine.read_graph(save(kind, graph), **options), {}
    with pytest.raises(ValueError, match=r'loops="field".*loops="drop"'):
        engine.Ising(graph, 1, **options)
    assert log_z(graph, loops="field", **options) == 5.744688
    assert log_z(graph, loops="drop", **options) == 3.210867


def test_biases_of_zero_need_no_option():
    graph = square()
    nx.set_node_attributes(graph, 0.0, "bias")
    assert log_z(graph) == 3.210867


def test_a_coo_file_with_no_vartype_could_hold_spins_or_bits(save):
    path = save("coo", "".join(f"{u} {v} {w}\n" for u, v, w in COUPLINGS))
    with pytest.raises(ValueError, match=r"spins.*bits.*format='txt'"):
        engine.read_graph(path)
    assert log_z(engine.read_graph(path, format="txt")) == 3.210867


def test_random_weights_do_not_replace_the_fields_of_a_file(save):
    path = str(save("gml", square(fields=FIELDS)))
    sweep = {"chain": "ising", "graph": path, "beta": 1, "loops": "field"}
    with pytest.raises(ValueError, match="random_weights would replace the fields"):
        read({"sweep": [sweep | {"random_weights": "signs", "ensemble": 2}]})


@pytest.mark.parametrize(
    ("section", "weights"),
    [
        ("*Edgeslist\n1 2 3\n2 3\n", None),
        ("*Arcslist\n1 2 3\n2 1 3\n3\n", None),
        ("*Matrix\n0 1 1\n1 0 1\n1 1 0\n", None),
        ("*Matrix\n0 1 -2.5\n1 0 3\n-2.5 3 0\n", [1, -2.5, 3]),
    ],
)
def test_pajek_lists_and_matrices(save, section, weights):
    graph = engine.read_graph(save("net", f'*Vertices 3\n1 "a"\n2 "b"\n3 "c"\n{section}'))
    assert (graph.labels, graph.n_edges) == (("a", "b", "c"), 3)
    assert (None if graph.weights is None else graph.weights.tolist()) == weights


@pytest.mark.parametrize("rows", ["0 1\n", "0 1\n1 0\n1 1\n", "0 1\n1\n", "0 1\n*Edges\n"])
def test_a_pajek_matrix_must_be_square(save, rows):
    with pytest.raises(ValueError, match="N rows of N numbers"):
        engine.read_graph(save("net", f"*Vertices 2\n*Matrix\n{rows}"))


def test_the_command_line_and_studies_take_the_attribute_and_the_loops(save, capsys):
    path = str(save("gml", square("J", FIELDS)))
    command = ["count", "ising", path, "--beta", "1"]
    for options, remedy in ([], "--weight"), (["--weight", "J"], "--loops field"):
        assert main([*command, *options]) != 0
        assert remedy in capsys.readouterr().err
    assert main([*command, "--weight", "J", "--loops", "field"]) == 0
    assert "5.74468" in capsys.readouterr().out
    sweep = {"chain": "ising", "graph": path, "beta": 1, "weight": "J", "loops": "field"}
    (case,) = read({"sweep": [sweep]})[1]
    assert case.chain.field.tolist() == FIELDS


@pytest.mark.parametrize("suffix", ["coo", "txt"])
def test_dimod_terms_add_up_and_its_loops_are_fields(save, suffix):
    text = "# vartype=SPIN\n1 1 1\n1 2 0.25\n2 1 0.75\n"
    graph = engine.read_graph(save(suffix, text))
    assert (graph.weights, graph.loops.tolist()) == (None, [1, 0])
    with pytest.raises(ValueError, match='loops="field"'):
        engine.Ising(graph, 1)
    assert engine.Ising(engine.read_graph(save(suffix, text), weight=None), 1).field == 0


@pytest.mark.parametrize("suffix", ["coo", "txt", "qubo", "col"])
@pytest.mark.parametrize("start", ["c demo\np qubo 0 2 1 1\n", "# vartype=BINARY\n"])
def test_models_of_zeros_and_ones_are_refused_as_such(save, suffix, start):
    with pytest.raises(ValueError, match=r"QUBO.*0 or 1"):
        engine.read_graph(save(suffix, f"{start}0 0 -1\n0 1 2\n"))


def test_directed_is_refused_for_spins_whatever_the_suffix(tmp_path):
    for name in "model.coo", "model.txt":
        (tmp_path / name).write_text("# vartype=SPIN\n0 1 0.5\n")
        with pytest.raises(ValueError, match="edges have no directions"):
            engine.read_graph(tmp_path / name, directed=True)
