"""Graphs that are named by a family."""

import networkx as nx
import numpy as np
import pytest

from engine.readers.families import family, resolve_graph

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("torus:4x5", nx.grid_2d_graph(4, 5, periodic=True)),
        ("torus:2x1x3", nx.grid_graph([3, 1, 2], periodic=[True, False, False])),
        ("Grid:3X4", nx.grid_2d_graph(3, 4)),
        ("cycle:5", nx.cycle_graph(5)),
        ("path:1", nx.path_graph(1)),
        ("complete:4", nx.complete_graph(4)),
        ("star:5", nx.star_graph(4)),
        ("petersen", nx.petersen_graph()),
        ("regular:4x30:7", nx.random_regular_graph(4, 30, seed=7)),
        ("gnm:30x20:1", nx.gnm_random_graph(30, 20, seed=1)),
    ],
)
def test_families_match_networkx(spec, expected):
    matrix = nx.to_numpy_array(expected, nodelist=sorted(expected))
    assert np.array_equal(family(spec).adjacency().toarray(), matrix)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("moebius:4", "torus:32x32"),
        ("torus:0x4", "0 vertices"),
        ("torus:99999x99999", "at most"),
        ("regular:4x10", "SEED"),
        ("regular:3x5:0", "even"),
        ("gnm:4x7:0", "at most 6"),
    ],
)
def test_bad_families_are_refused(spec, message):
    with pytest.raises(ValueError, match=message):
        resolve_graph(spec)


def test_resolve_graph_takes_a_family_or_a_file(tmp_path):
    (tmp_path / "path.col").write_text("p edge 3 1\ne 1 2\n")
    assert resolve_graph("path.col", tmp_path).n_edges == 1
    assert resolve_graph("path:3", tmp_path).n_edges == 2
    with pytest.raises(ValueError, match="neither a file nor a graph family"):
        resolve_graph("tours:3x3", tmp_path)
