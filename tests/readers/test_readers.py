import gzip

import numpy as np
import pytest

from engine.readers import read_graph, read_matrix

pytestmark = pytest.mark.filterwarnings("error")

WEATHER = [[0.75, 0.25], [0.5, 0.5]]


def read_table(path):
    chain = read_matrix(path)
    return chain.P.toarray(), chain.labels


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [
        "c a path\np edge 4 2\ne 1 2\ne 3 2\n",
        "\ufeffp col 4 2\r\n\r\n e\t1  2 \r\nc between\r\ne 2 3",
        "C A PATH\nP EDGE 4 2\nN 1 7\nE 1 2\nE 2 3\n",
        "p edges 4 2\re 1 2\re 2 3\r\r",
    ],
)
def test_dimacs_keeps_isolated_vertices(save, text):
    graph = read_graph(save("g.COL", text))
    assert graph.labels == range(1, 5)
    assert graph.edges.tolist() == [[0, 1], [1, 2]]


def test_dimacs_doubled_edges_and_loops_give_one_notice(save):
    path = save("g.col.gz", gzip.compress(b"p edge 3 4\ne 1 2\ne 2 1\ne 3 3\ne 3 3\n"))
    with pytest.warns(UserWarning, match="1 repeated edge and dropped 1 loop") as notices:
        assert read_graph(path).n_edges == 1
    assert len(notices) == 1


def test_dimacs_with_more_edges_than_declared_says_so(save):
    with pytest.warns(UserWarning, match="declares 1 edges but the file lists 2"):
        assert read_graph(save("g.col", "p edge 3 1\ne 1 2\ne 2 3\n")).n_edges == 2


def test_long_dimacs_file_keeps_every_edge_and_line_number(save):
    n = 50_000
    text = f"p edge {n} {n - 1}\n" + "".join(f"e {i} {i + 1}\n" for i in range(1, n))
    assert np.array_equal(read_graph(save("g.col", text)).edges[:, 1], np.arange(1, n))
    with pytest.raises(ValueError, match=f"line {n + 1} is 'e 0 1'"):
        read_graph(save("g.col", text + "e 0 1\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no graph"),
        ("c x\ne 1 2\n", "line 2 .*p edge"),
        ("p edge 0 0\n", "0 vertices"),
        ("p edge 2 1\n\ne 1 3\n", "line 3 .*from 1 to 2"),
        ("p edge 3 2\ne 1 2 5\ne 2 3\n", "line 3 .*for every edge"),
        ("p edge 2 1\ne 1 2 7 8\n", "line 2 is 'e 1 2 7 8'"),
        ("p edge 2 1\ne 1 1.5\n", "line 2"),
        ("p edge 2 1\ne 1 2\nx 1 2\n", "line 3"),
        ("p edge 4 3\ne 1 2\n", "complete"),
    ],
)
def test_bad_dimacs_is_refused(save, text, message):
    with pytest.raises(ValueError, match=f"g.col: .*{message}"):
        read_graph(save("g.col", text))


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (".75,.25\n.5,.5", None),
        ("  0.75   0.25\n  0.5    0.5\n", None),
        ("0,75;0,25\r\n0,5;0,5\r\n;\r\n", None),
        ("75%\t25 %\n50%\t50%\n", None),
        ("3/4,1/4\n1/2,1/2\n", None),
        ("Weather\n.75,.25\n.5,.5\n", None),
        ("0,1\n.75,.25\n.5,.5\n", (0, 1)),
        (",2,1\n1,.25,.75\n2,.5,.5\n", (1, 2)),
        ("1,.75,.25\n2,.5,.5\n", (1, 2)),
        ("from,1,2+\n1,.75,.25\n2+,.5,.5\n", ("1", "2+")),
        (",0.1,0.2\n0.1,.75,.25\n0.2,.5,.5\n", ("0.1", "0.2")),
        ("a,b\n.75,.25\n.5,.5\n", ("a", "b")),
        ("# a,b\n.75,.25\n.5,.5\n", ("a", "b")),
        ("a,.75,.25\nb,.5,.5\n", ("a", "b")),
        ('"","D","d"\n"d",2.5e-01,.75\n"D",.5,.5\n', ("d", "D")),
        ('"a" "b c"\n"a" .75 .25\n"b c" .5 .5\n', ("a", "b c")),
        (",NA,50/50\nNA,.75,.25\n50/50,.5,.5\n", ("NA", "50/50")),
        (',"a, b",c\n"a, b",.75,.25\nc,.5,.5\n', ("a, b", "c")),
        ("Weather, by day\nYear;2020\n\n;A;B;\na;.75;.25;\n\nb;.5;.5;\n", ("a", "b")),
        (",,a,b\n,a,.75,.25\n,b,.5,.5\n", ("a", "b")),
    ],
)
def test_layouts_read_alike(save, text, labels):
    matrix, found = read_table(save("P.CSV", text))
    assert (matrix.tolist(), found) == (WEATHER, labels)


@pytest.mark.parametrize(
    ("encoding", "label"),
    [("utf-8", "été"), ("utf-8", "雨"), ("utf-8-sig", "été"), ("utf-16", "雨"), ("cp1252", "été")],
)
def test_encodings(save, encoding, label):
    text = f"{label},sec\n.75,.25\n.5,.5\n"
    matrix, labels = read_table(save("P.csv.gz", gzip.compress(text.encode(encoding))))
    assert (matrix.tolist(), labels) == (WEATHER, (label, "sec"))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("text", ["1 2\n2 3\n3 1", "été 2\n2 3\n"])
def test_wide_text_with_no_byte_order_mark_is_refused(save, text, encoding):
    with pytest.raises(ValueError, match=r"NUL.*no byte-order mark"):
        read_graph(save("G.txt", text.encode(encoding)))


def test_bare_percentages_are_read_with_a_notice(save):
    with pytest.warns(UserWarning, match="percentages"):
        assert read_table(save("P.csv", "75,25\n50,50\n"))[0].tolist() == WEATHER


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no numbers"),
        (".75,.25\nn/a,.5\n", "line 2, column 1 is 'n/a'"),
        (",.25\n.5,.5\n", "line 1, column 1 is empty"),
        (".75,.25\n.5,nan\n", "line 2, column 2 is 'nan'"),
        (".5,.5\n.5,.5,0\n.5,.5,0\n", "line 1 has 2 cells"),
        (".75,.25\n.5,.5\n.5,.5\n", "3 rows of 2 numbers"),
        (".75,.25\n.5,.5\nSource: a 2020 survey\n", "line 3"),
        (",a,b\na,.75,.25\nb,.5,.5\nTotal,1.25,.75\n", "row 'Total' has no column"),
        (",a,c\na,.75,.25\nb,.5,.5\n", "line 1 .*row 'b' has no column"),
        (",b\n.75,.25\n.5,.5\n", "label 1 is empty"),
        ("a,b,\n.75,.25,a\n.5,.5,b\n", "line 2, column 3 is 'a'.*first column"),
        ("a,a\n.75,.25\n.5,.5\n", "'a' appears 2 times"),
    ],
)
def test_bad_tables_are_refused(save, text, message):
    with pytest.raises(ValueError, match=f"P.csv: .*{message}"):
        read_table(save("P.csv", text))


def test_a_spreadsheet_error_is_not_a_comment(save):
    with pytest.raises(ValueError, match=r"line 3 is '#N/A,3'.*spreadsheet error"):
        read_graph(save("g.csv", "source,target\n1,2\n#N/A,3\n2,3\n"))


def test_unreadable_files_are_refused(save, tmp_path):
    with pytest.raises(ValueError, match=r"'\.pdf' names no graph format; use one of \.col"):
        read_graph(save("g.pdf", ""))
    with pytest.raises(ValueError, match="cannot read"):
        read_graph(save("g.col.gz", gzip.compress(b"p edge 1 0\n")[:-4]))
    with pytest.raises(ValueError, match="cannot read"):
        read_table(tmp_path / "missing.csv")


def test_read_matrix_transposes_only_on_request(save):
    path = save("P.csv", ",b,a\na,.5,.75\nb,.5,.25\n")
    with pytest.raises(ValueError, match=r"P\.csv: row 'a' .*columns sum to 1"):
        read_matrix(path)
    chain = read_matrix(path, transpose=True)
    assert (chain.P.toarray().tolist(), chain.labels) == (WEATHER, ("a", "b"))
