import dataclasses
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from engine.data.graphs import Graph
from engine.data.simplifying import as_graph

pytestmark = pytest.mark.filterwarnings("error")


def test_edges_become_sorted_symmetric_rows():
    graph = Graph.from_edges(5, [3, 1, 0], [0, 2, 1])
    assert graph.indptr.tolist() == [0, 2, 4, 5, 6, 6]
    assert graph.indices.tolist() == [1, 3, 0, 2, 1, 0]
    assert (graph.indptr.dtype, graph.indices.dtype) == (np.int64, np.int32)
    assert graph.edges.tolist() == [[0, 1], [0, 3], [1, 2]]
    assert graph.degrees.tolist() == [2, 2, 1, 1, 0]
    assert graph.labels == range(5)
    assert repr(graph) == "Graph(n_vertices=5, n_edges=3, max_degree=2)"


def test_repeats_and_loops_give_one_notice():
    with pytest.warns(UserWarning, match="merged 2 repeated edges and dropped 1 loop") as notices:
        graph = Graph.from_edges(3, [0, 1, 0, 2, 2], [1, 0, 1, 2, 2])
    assert len(notices) == 1
    assert graph.edges.tolist() == [[0, 1]]


def test_graph_is_immutable_after_pickling_too():
    original = as_graph(nx.Graph([("b", "a"), ("a", "c")]))
    for graph in (original, pickle.loads(pickle.dumps(original))):
        assert graph.labels == ("b", "a", "c")
        arrays = (graph.indptr, graph.indices, graph.edges, graph.degrees)
        assert not any(array.flags.writeable for array in arrays)
        with pytest.raises(dataclasses.FrozenInstanceError):
            graph.labels = ()


def test_networkx_node_and_edge_order_are_kept():
    source = nx.Graph([(5, 9), (2, 7), (5, 7), (5, 2)])
    source.add_node("alone")
    graph = as_graph(source)
    assert graph.labels == tuple(source)
    assert [(graph.labels[u], graph.labels[v]) for u, v in graph.edges] == list(source.edges)
    assert as_graph(graph) is graph
    assert as_graph(nx.empty_graph(3)).labels == range(3)


def test_directed_multigraph_is_simplified_with_one_notice():
    with pytest.warns(UserWarning, match="direction.*1 repeated edge.*1 loop") as notices:
        graph = as_graph(nx.MultiDiGraph([(0, 1), (1, 0), (2, 2), (2, 1)]))
    assert len(notices) == 1
    assert graph.edges.tolist() == [[0, 1], [2, 1]]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.coo_matrix, np.ndarray.tolist])
def test_adjacency_matrix_round_trips(form):
    matrix = nx.to_numpy_array(nx.gnm_random_graph(20, 40, seed=0))
    assert np.array_equal(as_graph(form(matrix)).adjacency().toarray(), matrix)
    with pytest.warns(UserWarning, match="direction"):
        assert np.array_equal(as_graph(form(np.triu(matrix))).adjacency().toarray(), matrix)


def test_stored_zero_is_no_edge():
    matrix = sparse.csr_array(([0.0, 0.0], ([0, 1], [1, 0])), shape=(2, 2))
    assert as_graph(matrix).n_edges == 0
    assert matrix.nnz == 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (nx.Graph(), "0 vertices"),
        (np.zeros((0, 0)), "empty"),
        ([(0, 1), (1, 2), (2, 0)], "square"),
        ([[0, np.nan], [-1, 0]], "NaN in row 0, column 1"),
        (pd.DataFrame([[0, 1], [1, 2]], columns=["source", "target"]), "lists edges"),
        ("graph.col", "read_graph"),
        (None, "not a graph"),
    ],
)
def test_what_is_no_graph_is_refused(source, message):
    with pytest.raises(ValueError, match=message):
        as_graph(source)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2, [0], [2]), r"v\[0\] is 2"),
        ((2, [0.5], [1]), "integer"),
        ((2, [0], [1, 1]), "both ends"),
        ((2, [0], [1], "aa"), "'a' appears 2 times"),
        ((2, [0], [1], range(3)), "3 labels"),
    ],
)
def test_bad_edges_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Graph.from_edges(*arguments)
