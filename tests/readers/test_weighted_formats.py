"""One signed graph, in each format that has weights."""

import gzip
import json

import networkx as nx
import pandas as pd
import pytest

from engine.readers import read_graph

pytestmark = pytest.mark.filterwarnings("error")

EDGES = [(1, 2, 1.0), (2, 3, -1.0), (1, 3, 0.5), (3, 4, -2.5)]
SOURCE = nx.Graph()
SOURCE.add_weighted_edges_from(EDGES)
SOURCE.add_node(5)
ROWS = "".join(f"{u} {v} {w:g}\n" for u, v, w in EDGES)


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, text):
        data = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return read_graph(tmp_path / name)

    return write_and_read


def weighted_edges(graph):
    ends = [sorted(int(graph.labels[end]) for end in edge) for edge in graph.edges]
    return sorted((*edge, weight) for edge, weight in zip(ends, graph.weights, strict=True))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.txt", ("5 4 \n" + ROWS).replace("\n", "\r\n")),
        ("G7", "5 4\n" + ROWS),
        ("G7.gz", "# rudy\n5 4\n\n" + ROWS),
        ("g.csv", ("5 4 \n" + ROWS).replace(" ", ",")),
        ("g.col", "p edge 5 4\n" + "".join(f"e {row}\n" for row in ROWS.splitlines())),
        ("g.col", "p edge 5 4\nn 1 7\ne 1 2 1\ne 2 3 -1\nc\ne 1 3 .5\ne 4 3 -2.5\n"),
        ("g.net", "\n".join(nx.generate_pajek(SOURCE))),
        ("g.net", "% note\n*Vertices 5\n*Arcs\n*Edges\n" + ROWS.replace("2 1\n", "2 c Blue\n")),
        ("g.net", '*Vertices 5\n1 "a b"\n2 "a b"\n3 c\n4 d\n5 e\n*Edges\n' + ROWS),
        ("g.gml", "\n".join(nx.generate_gml(SOURCE))),
        ("g.graphml", "\n".join(nx.generate_graphml(SOURCE))),
        ("g.json", json.dumps(nx.adjacency_data(SOURCE))),
        ("g.json", json.dumps(nx.node_link_data(SOURCE, edges="links"))),
        ("g.json", json.dumps(nx.node_link_data(SOURCE, edges="edges"))),
    ],
)
def test_weights_and_isolated_vertices_are_kept_with_no_notice(read, name, text):
    graph = read(name, text)
    assert (graph.n_vertices, weighted_edges(graph)) == (5, sorted(EDGES))


def test_a_workbook_may_list_edges_or_hold_a_matrix(tmp_path):
    path = tmp_path / "g.xlsx"
    nx.to_pandas_edgelist(SOURCE).to_excel(path, startrow=2, startcol=1)
    assert weighted_edges(read_graph(path)) == sorted(EDGES)
    nx.to_pandas_adjacency(SOURCE).to_excel(path)
    with pytest.warns(UserWarning, match="adjacency matrix"):
        assert weighted_edges(read_graph(path)) == sorted(EDGES)
    pd.DataFrame({"from": ["New York", "Rome"], "to": ["Rome", "Oslo"]}).to_excel(path, index=False)
    assert read_graph(path).labels == ("New York", "Rome", "Oslo")


def test_pajek_keeps_names_and_says_that_arcs_lose_their_direction(read):
    with pytest.warns(UserWarning, match="direction"):
        graph = read("g.net", '*Vertices 2\n2 "b c" 0.1 0.2\n1 a\n*Arcs\n2 1 3\n')
    assert (graph.labels, graph.weights.tolist()) == (("a", "b c"), [3])


def test_gset_may_count_from_zero(read):
    assert read("g.txt", "4 2\n0 1 1\n1 2 -1\n").labels == range(4)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.txt", "5 6\n" + ROWS, "6 edges, as in Gset, but 4 edges follow.*header"),
        ("g.txt", "3 4\n" + ROWS, "3 vertices.*vertices 1 to 4"),
        ("g.txt", "5 5\n" + ROWS + "4 5", "line 6"),
        ("g.txt", "*Vertices 5\n*Edges\n" + ROWS, "format='net'"),
        ("g.col", "p edge 2 1\ne 1 2 heavy\n", "line 2"),
        ("g.net", "*Vertices 3\n*Edgeslist\n1 2 4\n", "line 3"),
        ("g.net", "*Vertices 3\n*Edges\n1 4\n", "line 3"),
        ("g.net", "", "no graph"),
        ("g.json", "[1, 2]", "node_link_data"),
        ("g.json", '{"nodes": [', "JSON"),
        ("g.json", '{"nodes": [{"id": "a"}], "links": [{"source": 0, "target": 0}]}', "2 ids"),
    ],
)
def test_broken_files_are_refused(read, name, text, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        read(name, text)
