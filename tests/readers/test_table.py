"""Tables as R, pandas, Octave and Fortran write them, and the options that settle a doubt."""

import bz2
import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from engine import Ising, read_graph, read_matrix
from engine.cli import main
from engine.readers.times import read_times
from engine.studies.reading import read as read_study

pytestmark = pytest.mark.filterwarnings("ignore:took columns")

TABLES = Path(__file__).parent / "tables"
P = np.array([[0.5, 0.3, 0.2], [0.1, 0.6, 0.3], [0.25, 0.25, 0.5]])
W = [[0.9, 0.1], [0.4, 0.6]]
COUPLINGS = [-0.4, 0.3, 0.5, 0.7]


@pytest.fixture
def file(tmp_path):
    """The sample with this name, or else a file with this text."""

    def find(source):
        if "\n" not in source:
            return TABLES / source
        (tmp_path / "t.csv").write_text(source, "utf-8")
        return tmp_path / "t.csv"

    return find


@pytest.mark.parametrize(
    ("source", "labels"),
    [
        ("r_writecsv.csv", (1, 2, 3)),
        ("r_dotnames.csv", ("no rain", "light rain", "snow")),
        ("r_console.txt", (1, 2, 3)),
        ("r_markovchain.txt", ("dry", "wet", "snow")),
        ("pandas_cols_only_index.csv", ("dry", "wet", "snow")),
        ("from_to_prefix.csv", ("low", "mid", "high")),
        ("octave.txt", None),
        ("fortran.dat", None),
        ("Table 1\na .5 .3 .2\nb .1 .6 .3\nc .25 .25 .5\n", tuple("abc")),
        (";Next c;Next a;Next b\nNow a;.2;.5;.3\nNow b;.3;.1;.6\nNow c;.5;.25;.25\n", tuple("abc")),
        (",0,1,2\na,.5,.3,.2\nb,.1,.6,.3\nc,.25,.25,.5\n", tuple("abc")),
        (",X10,X5,X0\n0,.2,.3,.5\n5,.3,.6,.1\n10,.5,.25,.25\n", (0, 5, 10)),
        ("#top\n.5,.3,.2 # first, of 3\n% within\n.1,.6,.3\n.25,.25,.5\n# 3 rows\n", None),
    ],
)
def test_matrices_read_with_no_option(file, source, labels):
    chain = read_matrix(file(source))
    assert (chain.P.toarray().tolist(), chain.labels) == (P.tolist(), labels)


@pytest.mark.parametrize(
    ("source", "options", "expected"),
    [
        ("pairs_only.csv", {}, [[2 / 3, 1 / 3], [1, 0]]),
        ("id_taken_as_count.csv", {"columns": "from,to"}, [[0.5, 0.5], [0.5, 0.5]]),
        ("u,v\na,b\nb,a\nb,b\n", {"columns": ["u", "v"]}, [[0, 1], [0.5, 0.5]]),
        ("9 a a\n1 a b\n2 b a\n3 b b\n", {"columns": (2, 3, 1)}, W),
        ("7:3\n9:1\n2:3\n", {"sep": ":", "header": True}, W),
    ],
)
def test_counts_with_options(file, source, options, expected):
    chain = read_matrix(file(source), normalize=True, **options)
    assert chain.P.toarray().tolist() == expected


@pytest.mark.parametrize(
    ("source", "normalize", "message"),
    [
        ("totals_rounded.csv", True, "'Total' hold the totals"),
        (",All,a,b\nAll,,11,4\na,10,9,1\nb,5,2,3\n", True, "'All' hold the totals"),
        ("id_taken_as_count.csv", True, "column 'patient' could hold counts.*columns="),
        ("u,v,patient\na,b,1\nb,a,2\na,a,7\nb,b,8\n", True, "'patient' could hold counts"),
        ("na_state.csv", True, "'NA' marks a missing value, on line 6, 7"),
        (",a,NA\na,9,1\nNA,2,3\n", True, "'NA' marks a missing value"),
        ("1.500;0,5\n2;3\n", True, "'1.500', which could be thousands"),
        ("pairs_only.csv", False, "observed step.*normalize"),
        ("nanrow.csv", False, "line 2, column 2 is 'NaN'"),
        (",a,b\nb,.9,.1\nc,.4,.6\n", False, "row 'c' has no column"),
    ],
)
def test_doubtful_matrices_are_refused(file, source, normalize, message):
    with pytest.raises(ValueError, match=message):
        read_matrix(file(source), normalize=normalize)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("digits", [0, 1, 2])
def test_rounded_totals_are_refused_first_or_last_and_with_no_name(file, digits, step):
    for counts in np.random.default_rng(0).uniform(0, 10 ** (2 - digits), (10, 4, 4)):
        table = np.pad(counts, (0, 1))
        table[-1] = table.sum(axis=0)
        table[:, -1] = table.sum(axis=1)
        frame = pd.DataFrame(table[::step, ::step].round(digits))
        with pytest.raises(ValueError, match="hold the totals"):
            read_matrix(file(frame.to_csv()), normalize=True)


@pytest.mark.parametrize(
    ("source", "options", "weights"),
    [
        ("coupling_named_J.edgelist", {"weight": "J"}, COUPLINGS),
        ("capital_Weight.edgelist", {}, COUPLINGS),
        ("fortran_weights.txt", {}, COUPLINGS),
        ("fortran_weights.txt", {"weight": None}, None),
        ("inline_comment.txt", {}, None),
        ("u,v,bias,year\na,b,2,1999\nb,c,3,2001\n", {"weight": "bias"}, [2, 3]),
        ("# i j J\n1 2 5 # strong\n2 3 6\n", {"weight": "J"}, [5, 6]),
        ("1 2 {'J': 2} # strong\n2 3 {'J': 3}\n", {"weight": "J"}, [2, 3]),
        ("1 2 1.25d0# strong\n2 3 2.50D0\n", {}, [1.25, 2.5]),
        ("5,1,2\n6,2,3\n", {"columns": (2, 3, 1)}, [5, 6]),
        ("a;b;1.500\nb;c;0.25\n", {}, [0.25, 1.5]),
        ("0,1\n1,2\n2,3\n3,1\n", {"header": True}, None),
    ],
)
def test_weights_of_edge_lists(file, source, options, weights):
    found = read_graph(file(source), **options).weights
    assert (found if found is None else sorted(found)) == weights


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("coupling_named_J.edgelist", {}, "weight='J'.*--weight J"),
        ("1 2 {'a': 1, 'b': 2}\n2 3 {}\n", {}, "weight='b'"),
        ("u,v,bias\na,b,2\nb,c,3\n", {}, "--weight bias"),
        ("coupling_named_J.edgelist", {"weight": "typo"}, "'typo' is no attribute"),
        ("fortran_weights.txt", {"weight": "typo"}, "no column 'typo'"),
        ("1,2,$3\n2,3,$4\n", {}, "no finite number"),
        ("1 2 3 % first\n2 3 4\n3 4 5\n", {}, "line 2 is"),
        ("1;2;1.500\n2;3;2\n", {}, "no finite number"),
        ("1\t2\t1.500\n2\t3\t0,5\n", {}, "no finite number"),
        ("counts_line_both_directions.txt", {}, "line 1 could count.*header=False"),
        ("1 2\n2 3\n", {"columns": (0, 1)}, "no column '0'"),
        ("1 2\n2 3\n", {"header": 0}, "True or False"),
        ("1 2\n2 3\n", {"format": "gml", "sep": ","}, "for tables"),
    ],
)
def test_doubtful_weights_and_wrong_options_are_refused(file, source, options, message):
    with pytest.raises(ValueError, match=message):
        Ising(read_graph(file(source), **options), 1)


@pytest.mark.parametrize("stem", ["", "été", "雨", "x" * 8, "x" * 30, "x" * 31, "x" * 40])
def test_names_of_any_length_stay_apart_and_in_order(file, stem):
    a, b, c = (stem + end for end in ("b", "a", "ab"))
    graph = read_graph(file(f"target,source\n{b},{a}\n{c},{b}\n"))
    assert (graph.labels, graph.edges.tolist()) == ((a, b, c), [[0, 1], [1, 2]])


def test_the_header_option_settles_a_first_line(file):
    path = file("x,y\na,b\nb,c\n")
    with pytest.raises(ValueError, match=r"header=True.*header=False"):
        read_graph(path)
    assert [read_graph(path, header=header).n_edges for header in (True, False)] == [2, 3]


def test_comments_among_meeting_times(file):
    assert read_times(file("stan.csv"), "tau").tolist() == [153, 171, 208]
    assert read_times(file("tau\n12\n# half way\n13\n")).tolist() == [12, 13]


@pytest.mark.parametrize(("suffix", "module"), [("bz2", bz2), ("XZ", lzma)])
def test_compressed_files_and_other_names(tmp_path, suffix, module):
    for name, options in ("g.txt", {}), ("g05_60.0", {}), ("g.out", {"format": "txt"}):
        (tmp_path / f"{name}.{suffix}").write_bytes(module.compress(b"4 2\n1 2 1\n2 3 -1\n"))
        assert read_graph(tmp_path / f"{name}.{suffix}", **options).weights.tolist() == [1, -1]


def test_options_as_flags_and_as_keys_of_a_study(file, capsys):
    path = str(file("coupling_named_J.edgelist"))
    assert main(["count", "ising", path, "--beta=1", "--weight=J"]) == 0
    assert "3.210867" in capsys.readouterr().out
    path = str(file("id_taken_as_count.csv"))
    flags = ["--normalize", "--columns=from,to", "--sep=,", "--header", "--format=tsv"]
    assert main(["time", "matrix", path, *flags]) == 0
    sweep = {"chain": "matrix", "file": path, "normalize": True, "columns": ["from", "to"]}
    (case,) = read_study({"sweep": [sweep]})[1]
    assert (case.chain.P.toarray() == 0.5).all()
    sweep = {"chain": "ising", "graph": str(file("coupling_named_J.edgelist")), "beta": 1}
    (case,) = read_study({"sweep": [sweep | {"weight": "J"}]})[1]
    assert sorted(case.chain.weights) == COUPLINGS
