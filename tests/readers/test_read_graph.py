import gzip
import warnings
from functools import partial

import networkx as nx
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from engine.readers import read_graph
from engine.readers.edgelist import parse_edge_list
from engine.readers.graph_formats import parse_dimacs

pytestmark = pytest.mark.filterwarnings("error")
quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)

MARKET = "%%MatrixMarket matrix coordinate "


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, text, **options):
        data = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("GZ") else data)
        return read_graph(tmp_path / name, **options)

    return write_and_read


def edges(graph):
    return {frozenset(graph.labels[end] for end in edge) for edge in graph.edges}


def path(*labels):
    return set(map(frozenset, nx.utils.pairwise(labels)))


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("# Undirected graph\r\n# FromNodeId\tToNodeId\r\n0\t1\r\n1\t2\r\n", (0, 1, 2)),
        ("\ufeff 1  2\n\n# note\n2\t3\n3 4", (1, 2, 3, 4)),
        ("1.0e+00 2.0e+00\n2.0e+00 3.0e+00\n", (1, 2, 3)),
        ("10,2000\n2000,-5\n", (10, 2000, -5)),
        ("a;b;\n1;2;\n;;\n2;3;\n", (1, 2, 3)),
        ("My network\n\nnode_1,node_2\n1,2\n2,3\n", (1, 2, 3)),
        (",0,1\n0,1,2\n1,2,3\n", (1, 2, 3)),
        ('"","V1","V2"\n"1","a","b"\n"2","b","c"\n', "abc"),
        ('"V1" "V2"\n"1" 1 2\n"2" 2 3\n', (1, 2, 3)),
        ('Source,Target\n"Lee, A",NA\nNA,Zoë\n', ("Lee, A", "NA", "Zoë")),
        ("New York\tRome\nRome\tSan José\n", ("New York", "Rome", "San José")),
        ("a b\nb c\n", "abc"),
        ("(0, 0) (1, 0) {}\n(1, 0) (1, 1) {}\n", ("(0, 0)", "(1, 0)", "(1, 1)")),
        (
            "Paris (TX, US)\tRome\nRome\tParis (TX, US)x\n",
            ("Paris (TX, US)", "Rome", "Paris (TX, US)x"),
        ),
        ('"from" "to"\n"1" "a" "b"\n"2" "b" "c"\n', "abc"),
        ('"u" "v"\n"4" 1 2\n"7" 2 3\n', (1, 2, 3)),
        ("source target kind\na b friend\nb c foe\n", "abc"),
        ("source target\n4 3\n3 2\n2 1\n1 0\n", (4, 3, 2, 1, 0)),
        ("0,1\n1,2\n2,0\n", (0, 1, 2, 0)),
    ],
)
def test_edge_list_layouts(read, text, labels):
    graph = read("g.CSV.GZ", text)
    assert (edges(graph), set(graph.labels)) == (path(*labels), set(labels))


@pytest.mark.parametrize(
    ("name", "text", "notice", "labels"),
    [
        ("g.csv", "who,whom,often\na,b,2\nb,c,3\n", "columns 1 and 2", "abc"),
        ("g.csv", "1;2;0,5\n2;3;1,5\n3;1;2\n", "columns 1 and 2", (1, 2, 3, 1)),
        ("out.g", "% asym posweighted\n1 2\t5\n2 1\t6\n2 2\t1\n", "direction.*loop", (1, 2)),
        ("g.csv", "1,2\n2,x\n", "'x' for a vertex", "12x"),
        ("g.csv", "from,to\na,b\n#tag,b\n", "line 3 for a comment", "ab"),
        ("g.txt", "# Directed graph\n1 2\n", "direction", (1, 2)),
        ("g.txt", "1 2\n2 4\n", "n=4 keeps them", (1, 2, 4)),
        ("g.csv", "0,1,0\n1,0,1\n0,1,0\n", "adjacency", (0, 1, 2)),
        ("g.csv", ",c,b,a\na,0,2,0\nb,1,0,2\nc,0,1,0\n", "adjacency", "abc"),
        ("g.csv", ",0,1,2\n0,0,1,0\n1,1,0,1\n2,0,1,0\n", "adjacency", (0, 1, 2)),
        ("g.mtx", MARKET + "real general\n3 3 2\n1 2 .5\n2 3 0\n", "direction", (1, 2)),
        (
            "g.gml",
            'graph [ node [ id 0 label "A&M" ] node [ id 1 label "é" ]\n'
            "edge [ source 0 target 1 value 2 ] edge [ source 1 target 0 ] ]",
            "1 repeated edge",
            ("A&M", "é"),
        ),
    ],
)
def test_all_that_is_ignored_gives_one_notice(read, name, text, notice, labels):
    with pytest.warns(UserWarning, match=notice) as notices:
        assert edges(read(name, text)) == path(*labels)
    assert len(notices) == 1


def write_frame(**options):
    return lambda source, file: nx.to_pandas_edgelist(source).to_csv(file, **options)


def weighted(source):
    for i, (u, v) in enumerate(source.edges):
        source[u][v]["weight"] = np.float64(-1.5) if i == 1 else i + 2
    return source


@pytest.mark.parametrize(
    "source",
    [
        nx.cycle_graph(3),
        nx.petersen_graph(),
        nx.grid_2d_graph(2, 2),
        nx.line_graph(nx.grid_2d_graph(2, 3)),
        nx.star_graph("abcde"),
    ],
)
@pytest.mark.parametrize(
    ("name", "write", "has_weights"),
    [
        ("g.edgelist", nx.write_edgelist, True),
        ("g.csv", partial(nx.write_edgelist, delimiter=","), True),
        ("g.tsv", partial(nx.write_edgelist, delimiter="\t"), True),
        ("g.edgelist", partial(nx.write_edgelist, data=False), False),
        ("g.csv", partial(nx.write_edgelist, data=False, delimiter=","), False),
        ("g.edgelist", nx.write_weighted_edgelist, True),
        ("g.adjlist", nx.write_adjlist, False),
        ("g.adjlist", nx.write_multiline_adjlist, True),
        ("g.csv", write_frame(), True),
        ("g.txt", write_frame(sep=" ", index=False), True),
        ("g.csv", write_frame(header=False, index=False), True),
        (
            "g.csv",
            lambda source, file: nx.to_pandas_adjacency(nx.relabel_nodes(source, str)).to_csv(file),
            True,
        ),
    ],
)
def test_text_from_networkx_and_pandas_is_the_same_graph(
    tmp_path, source, name, write, has_weights
):
    source = weighted(source.copy())
    write(source, tmp_path / name)
    with warnings.catch_warnings(action="ignore"):
        graph = read_graph(tmp_path / name)
    ends = [frozenset(str(graph.labels[end]) for end in edge) for edge in graph.edges]
    weights = np.ones(len(ends)) if graph.weights is None else graph.weights
    assert graph.n_vertices == len(source)
    assert dict(zip(ends, weights, strict=True)) == {
        frozenset((str(u), str(v))): weight if has_weights else 1
        for u, v, weight in source.edges(data="weight")
    }


@pytest.mark.parametrize("write", [nx.write_adjlist, nx.write_multiline_adjlist])
@pytest.mark.parametrize(
    "source", [nx.path_graph(4), nx.star_graph("abcd"), nx.grid_2d_graph(2, 2)]
)
def test_an_adjacency_list_is_not_taken_for_an_edge_list(tmp_path, write, source):
    write(source, tmp_path / "g.txt")
    with pytest.raises(ValueError, match="adjlist"):
        read_graph(tmp_path / "g.txt")


def test_an_adjacency_list_keeps_its_order_and_isolated_vertices(read):
    graph = read("g.adjlist", "# a note\n0 4 1\n\n1 0 # again\n7\n")
    assert (graph.labels, edges(graph), graph.weights) == ((0, 4, 1, 7), path(4, 0, 1), None)


@pytest.mark.parametrize(
    ("text", "n", "labels"),
    [
        ("1 3\n", 4, [1, 2, 3, 4]),
        ("0 2\n", 3, [0, 1, 2]),
        ("a b\n", 3, ["a", "b", ("isolated", 1)]),
        ("# Nodes: 3 Edges: 1\n0 2\n", None, [0, 1, 2]),
        ("% sym unweighted\n% 1 3 3\n1 3\n", None, [1, 2, 3]),
    ],
)
def test_isolated_vertices_of_an_edge_list_are_kept(read, text, n, labels):
    graph = read("g.txt", text, n=n)
    assert (list(graph.labels), graph.n_edges) == (labels, 1)


def test_the_sides_of_a_bipartite_file_stay_apart(read):
    graph = read("out.g", "% bip unweighted\n% 2 1 3\n1 1 \n1 2 \n")
    assert (graph.n_vertices, edges(graph)) == (4, path(("right", 1), ("left", 1), ("right", 2)))


@pytest.mark.parametrize(
    ("suffix", "write"),
    [("GML", nx.write_gml), ("graphml", nx.write_graphml), ("g6", nx.write_graph6)],
)
def test_what_networkx_writes_is_read(tmp_path, suffix, write):
    source = nx.gnm_random_graph(70, 40, seed=0)
    write(source, tmp_path / f"g.{suffix}.gz")
    graph = read_graph(tmp_path / f"g.{suffix}.gz")
    assert (graph.adjacency() != nx.to_scipy_sparse_array(source)).nnz == 0


def test_symmetric_pattern_needs_no_notice(read):
    graph = read("g.mtx", MARKET + "pattern symmetric\n% é\n4 4 2\n2 1\n3 2")
    assert (graph.labels, edges(graph)) == (range(1, 5), path(1, 2, 3))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.txt", "# nothing\n", "no edges"),
        ("g.csv", "source,target\n", "no edges"),
        ("g.txt", "1 2\n2 3 4 5\n3 4\n", "line 2"),
        ("g.txt", "1 2\n3\n3 4\n", "line 2"),
        ("g.csv", "1,2\n,3\n3,4\n", "line 2"),
        ("g.csv", "person,friend\na,b\nb,c\n", "line 1 could be a header"),
        ("g.csv", "from,to\n1,2\nfrom,to\n2,3\n", "line 3 .*one header at most"),
        ("g.csv", "start,end\nend,a\n", "line 1 could be a header.*header=False"),
        ("g.txt", "1 2 3 4 5\n2 3 4 5 6\n", "adjacency matrix.*columns="),
        ("g.csv", "0,1,1\n1,0,1\n" * 4, "matrix"),
        ("g.csv", ",a,b,c,d\na,,1,,1\nb,1,,1,\nc,,1,,1\nd,1,,1,\n", "adjacency matrix"),
        ("g.txt", "NaN 1\n1 2\n2 3\n", "an end is 'NaN'"),
        ("g.csv", "w,a,b\n0.5,1,2\n1.5,2,3\n", "fractions"),
        ("g.txt", "New York Boston\nNew York Albany\nNew Haven Boston\n", "names with spaces.*tab"),
        ("g.txt", "source target\nNew York Boston\nNew Haven Boston\n", "names with spaces"),
        ("g.txt", "New York Boston 2\nNew Haven Boston 3\n", "names with spaces"),
        ("g.txt", "New York Boston {}\nNew Haven Boston {}\n", "names with spaces"),
        ("g.txt", "0 1 4\n1 0 2\n2 1 3\n3 2 4\n4 3 0\n", "weight, or .* neighbors.*adjlist"),
        ("g.txt", "0 1 2 3 4\n1 0 2 3 4\n2 0 1 3 4\n3 0 1 2 4\n4 0 1 2 3\n", "adjlist"),
        ("g.csv", "a,b,c\nb,a,d\nc,a,d\nd,b,c\n", "adjlist"),
        ("g.txt", "node neighbors\n0 1 2\n1 0\n2 0\n", "adjlist"),
        ("g.txt", "0: 1,4\n1: 0,2\n", "kind of separator"),
        ("g.txt", "1 -- 2\n2 -- 3\n", "kind of separator"),
        ("g.txt", "1 2 0,5\n2 3 1,5\n", "kind of separator"),
        ("g.txt", "[0, 1]\n[1, 2]\n[0, 2]\n", "brackets"),
        ("g.txt", "4 3\n1 2\n1 3\n1 4\n", "line 1 could count"),
        ("g.txt", "9 2\n0 1\n1 2\n", "line 1 could count"),
        ("g.txt", "4 4 3\n1 2 1\n2 3 1\n3 4 1\n", "line 1 could count"),
        ("g.txt", "5\n0 1\n1 2\n", "line 1 could count"),
        ("g.csv", "0,a,b\n1,b,c\n2,c,a\n", "column 3 names a vertex"),
        ("g.csv", "id,u,v\n0,5,7\n1,7,9\n", "may not be the two ends"),
        ("g.csv", "source,weight\na,2\nb,3\n", "may not be the two ends"),
        ("g.csv", "weight,u,v\n2,5,7\n2,7,9\n", "may not be the two ends"),
        ("g.txt", "from to\n1 5 7\n2 7 9\n", "one cell more"),
        ("g.txt", "0 1 2\n1 2 3\n2 3 4\n", "matrix or a list of edges"),
        ("g.csv", ",a,b\na,0,2\nb,2,0\nc,0,1\nd,3,0\n", "adjacency matrix"),
        ("g.txt", "0 2 0 1\n2 0 1 0\n0 1 0 3\n1 0 3 0\n0 4 0 2\n3 0 1 0\n", "adjacency matrix"),
        ("g.txt", "0 5\n5 0\n", "matrix or a list of edges"),
        ("g.txt", "c a path\np edge 3 2\ne 1 2\ne 2 3\n", "format='col'"),
        ("g.txt", MARKET + "real general\n3 3 1\n1 2 1\n", "format='mtx'"),
        ("g.adjlist", "0,1,2\n1,2\n", "spaces alone"),
        ("g.adjlist", "0: 1 2\n1: 2\n", "spaces alone"),
        ("g.adjlist", "0 2\n1 {}\n", "adjacency list"),
        ("g.g6", "A_\nBw\n", "2 graphs"),
        ("g.g6", ":Fa@x^\n", "sparse6"),
        ("g.g6", "~~~~~~~~\n", "graph6"),
        ("g.graphml", "<graphml><graph/><graph/></graphml>", "2 graphs"),
        ("g.graphml", "<graphml><graph>", "GraphML.*line 1"),
        ("g.gml", "graph [ edge [ source 0 target 1 ] ]", "GML"),
        ("g.mtx", MARKET + "pattern general\n2 3 1\n1 2\n", "square"),
    ],
)
def test_doubtful_graph_files_are_refused(read, name, text, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        read(name, text)


@pytest.mark.parametrize(("name", "text"), [("g.txt", "1 2\n2 3\n"), ("g.col", "p edge 3 0\n")])
def test_n_must_agree_with_the_file(read, name, text):
    with pytest.raises(ValueError, match=r"n=2, but .* 3 vertices"):
        read(name, text, n=2)


def test_long_edge_list_keeps_every_edge_and_line_number(read):
    text = "".join(f"{i} {i + 1}\n" for i in range(50_000))
    assert read("g.txt", text).n_edges == 50_000
    with pytest.raises(ValueError, match="line 50001"):
        read("g.txt", text + "7\n1 2\n")


@quick
@given(
    st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=1),
    st.sampled_from([" ", "\t", ",", ";", ", ", "|"]),
    st.sampled_from([(int, False), (int, True), ("n{}".format, True)]),
)
def test_any_edges_survive_both_parsers(pairs, separator, style):
    name, header = style
    assume(header or len(pairs) - 1 != pairs[0][1])  # else the first line could be counts
    lines = [("source", "target")] * header + [(name(u), name(v)) for u, v in pairs]
    with warnings.catch_warnings(action="ignore"):
        listed = parse_edge_list("".join(f"{u}{separator}{v}\n" for u, v in lines), 30)
        dimacs = parse_dimacs(f"p edge 30 {len(pairs)}" + "".join(f"\ne {u} {v}" for u, v in pairs))
    assert listed.n_vertices == dimacs.n_vertices == 30
    assert edges(dimacs) == {frozenset(pair) for pair in pairs if len(set(pair)) == 2}
    assert edges(listed) == {frozenset(map(name, edge)) for edge in edges(dimacs)}


@settings(quick, max_examples=400)
@given(
    st.sampled_from(["", "% bip\n", "to,from\n", "p edge 3 1\n"]),
    st.text('0123 ,\n\n\t"#ae-.', max_size=30),
)
def test_any_text_is_a_graph_or_a_refusal_with_a_remedy(start, text):
    parse = parse_dimacs if start.startswith("p") else parse_edge_list
    try:
        with warnings.catch_warnings(action="ignore"):
            outcome = parse(start + text).n_vertices > 0
    except ValueError as error:
        outcome = "; " in str(error) or "memory" in str(error)
    assert outcome
