"""Matrix Market and ``.tra`` files as other programs write them."""

import pytest

from engine import read_graph, read_matrix

MARKET = "%%MatrixMarket matrix "
BOTH_TRIANGLES = "coordinate real symmetric\n2 2 4\n1 1 3\n1 2 1\n2 1 1\n2 2 3\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("P.mtx", MARKET + "coordinate real general\n2 2 3\n1 1 2.5D-01\n1 2 .75d0\n2 1 1D+00\n"),
        ("P.mtx", MARKET + "array real general\n% Dense\n2 2\n2.5D-01\n1\n7.5D-01\n0\n"),
        ("P.tra", "STATES 2\nTRANSITIONS 3\n1 1 0.25\n1 2 0.75\n2 1 1\n"),
        ("P.tra", "2 3\n0 0.25:0 0.75:1\n1 1:0\n"),
        ("P.tra", "2 3\n0 1/4:0:stay 3/4:1:go\n1 1:0\n"),
    ],
)
def test_one_chain_in_each_dialect(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    chain = read_matrix(tmp_path / name)
    assert (chain.P @ [[1, 0], [0, 1]]).tolist() == [[0.25, 0.75], [1, 0]]
    assert chain.labels == ((1, 2) if "STATES" in text else None)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("P.mtx", MARKET + BOTH_TRIANGLES, "both triangles"),
        ("P.mtx", MARKET + "coordinate pattern symmetric\n2 2 2\n1 2\n2 1\n", "both triangles"),
        ("P.mtx", MARKET + "array real symmetric\n2 2\n3\n1\n1\n3\n", "Matrix Market"),
        (
            "P.mtx",
            MARKET + "coordinate real general\n1 1 1\n1 1 1.0-100\n",
            "line 3 .*one real entry",
        ),
        ("P.tra", "STATES 2\nTRANSITIONS 1\n0 1 1\n", "line 3 .*from 1 to 2"),
        ("P.tra", "2 2\n0 0.5:0 0.5\n", "line 2"),
        ("P.tra", "2 3\n0 1:1\n1 1:0\n", "declares 3"),
    ],
)
def test_refusals(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        read_matrix(tmp_path / name, normalize=True)


def test_a_symmetric_graph_may_list_each_edge_in_either_triangle_but_not_in_both(tmp_path):
    path = tmp_path / "g.mtx"
    path.write_text(MARKET + "coordinate real symmetric\n3 3 2\n1 2 5\n3 2 7\n")
    assert read_graph(path).weights.tolist() == [5, 7]
    path.write_text(MARKET + BOTH_TRIANGLES)
    with pytest.raises(ValueError, match="both triangles"):
        read_graph(path)
