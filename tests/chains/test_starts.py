"""A dict or a Series as the start of a chain on a graph is read by label."""

import networkx as nx
import pandas as pd
import pytest

import engine

keyed = pytest.mark.parametrize("form", [dict, pd.Series])


def state(chain, start):
    return chain.read_start("x0", start).array[0].tolist()


@keyed
@pytest.mark.parametrize("labels", [(0, 1, 2), (2, 0, 1), "cab", [(0, 1), (1, 1), (0, 0)]])
@pytest.mark.parametrize(
    ("make", "values"),
    [
        (lambda graph: engine.Ising(graph, 0.1), [1, -1, -1]),
        (lambda graph: engine.HardCore(graph, 1), [1, 0, 0]),
        (lambda graph: engine.Colorings(graph, 4), [3, 1, 0]),
    ],
)
def test_vertices_are_read_by_label(form, labels, make, values):
    backwards = dict(zip(labels[::-1], values[::-1], strict=True))
    assert state(make(nx.path_graph(labels)), form(backwards)) == values


@keyed
def test_bits_and_edges_are_read_by_label(form):
    assert state(engine.Hypercube(2), form({1: 0, 0: 1})) == [1, 0]
    chain = engine.Matchings(nx.path_graph("abc"))
    assert state(chain, form({("c", "b"): 0, ("a", "b"): 1})) == [1, 0]


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (pd.Series([1, 1, -1]), "key 0, which names no site"),
        ({1: 1, 3: 1}, "no value for 2"),
        (pd.Series([1, 1, 1, -1], [1, 2, 3, 3]), "repeats a key"),
        ({3: 0, 1: 1, 2: 1}, r"x0\[3\]=0"),
    ],
)
def test_other_keys_are_refused(start, message):
    with pytest.raises(ValueError, match=message):
        state(engine.Ising(nx.path_graph([1, 2, 3]), 0.1), start)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (pd.Series([1, 0, 0]), "not an edge"),
        ({0: 1, 1: 0}, "not an edge"),
        ({(0, 1): 1}, r"no value for \(0, 2\)"),
        ({(0, 1): 1, (1, 0): 0, (0, 2): 0, (1, 2): 0}, r"key \(0, 1\)"),
    ],
)
def test_a_keyed_matching_names_each_edge_once(start, message):
    with pytest.raises(ValueError, match=message):
        state(engine.Matchings(nx.cycle_graph(3)), start)
