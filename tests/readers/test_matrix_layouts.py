"""Lists of transitions, blanks, counts and rates."""

import itertools

import numpy as np
import openpyxl
import pandas as pd
import pytest

from engine import FiniteChain, read_matrix
from engine.catalog import CHAINS

pytestmark = pytest.mark.filterwarnings("error")

W = [[0.9, 0.1], [0.4, 0.6]]
STEPS = [("dry", "dry", 0.9), ("dry", "wet", 0.1), ("wet", "dry", 0.4), ("wet", "wet", 0.6)]
LIST = "".join(f"{tail},{head},{p}\n" for tail, head, p in STEPS)
NUMBERED = LIST.replace("dry", "1").replace("wet", "2")
CYCLE = [[0.5, 0.5, 0], [0, 0.25, 0.75], [1, 0, 0]]
MARKET = " matrix coordinate real general\n2 2 4\n1 1 .9\n1 2 .1\n2 1 .4\n2 2 .6\n"


@pytest.fixture
def read(tmp_path):
    def from_text(text, name="P.csv", encoding="utf-8", **options):
        (tmp_path / name).write_text(text, encoding=encoding)
        chain = read_matrix(tmp_path / name, **options)
        return chain.P.toarray().tolist(), chain.labels

    return from_text


@pytest.mark.parametrize(
    "header",
    [
        ("from", "to", "prob"),
        ("SOURCE", "TARGET", "WEIGHT"),
        ("state", "next_state", "p"),
        ("PreviousState", "CurrentState", "Probability"),
        ("Var1", "Var2", "Freq"),
        ("i", "j", "x"),
    ],
)
def test_a_list_in_any_column_order_with_any_separator(read, header):
    for order, separator in itertools.product(itertools.permutations(range(3)), ",;\t| "):
        text = "\n".join(separator.join(str(row[i]) for i in order) for row in [header, *STEPS])
        text = text.replace(".", ",") if separator == ";" else text
        assert read(text) == (W, ("dry", "wet")), text


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (LIST, ("dry", "wet")),
        (NUMBERED, (1, 2)),
        ("Weather\n\nfrom,to,\n" + NUMBERED, (1, 2)),
        ("# from to p\n2 2 .6\n2 1.0 .4\n1 2 .1\n1 1 .9\n", (1, 2)),
        (",from,to,n,p\n0,a,a,9,.9\n1,a,b,1,.1\n2,b,a,2,.4\n3,b,b,3,.6\n", ("a", "b")),
        ('"from" "to" "p"\n"1" 1 1 .9\n"2" 1 2 .1\n"3" 2 1 .4\n"4" 2 2 .6\n', (1, 2)),
        ("state,next,end\nnext,.9,.1\nend,.4,.6\n", ("next", "end")),
        ("start,end\n.9,.1\n.4,.6\n", ("start", "end")),
        ("to,b,a\nfrom,,\na,.1,.9\nb,.6,.4\n", ("a", "b")),
    ],
)
def test_lists_and_matrices_are_told_apart(read, text, labels):
    assert read(text) == (W, labels)


def test_a_header_settles_a_list_of_three_rows(read):
    rows = "0,1,1\n1,0,.5\n1,1,.5\n"
    for normalize in False, True:
        with pytest.raises(ValueError, match=r"square matrix or a list.*header 'from'"):
            read(rows, normalize=normalize)
    assert read("from,to,probability\n" + rows) == ([[0, 1], [0.5, 0.5]], (0, 1))
    frame = ",to,from,0\n0,1,0,1\n1,0,1,.5\n2,1,1,.5\n"
    assert read(frame) == ([[0, 1], [0.5, 0.5]], (0, 1))
    assert read("0,1,0\n0,0,1\n1,0,0\n")[0] == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]


def test_a_list_under_other_words_is_read_with_a_notice(read):
    with pytest.warns(UserWarning, match="from 'heute' to 'morgen'"):
        assert read("heute,morgen,Anteil\n" + LIST)[0] == W


def test_repeated_transitions_add_up_only_as_counts(read):
    text = "from,to,count\na,a,4\na,b,1\nb,a,2\nb,b,3\na,a,5\n"
    with pytest.raises(ValueError, match=r"lines 2 and 6 have the same transition.*normalize"):
        read(text)
    with pytest.warns(UserWarning, match="added up"):
        assert read(text, normalize=True)[0] == W


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("label", ["été", "Ü", "°C"])
def test_a_list_in_any_encoding(read, encoding, label):
    text = "from,to,p\n" + LIST.replace("dry", label)
    assert read(text, encoding=encoding) == (W, (label, "wet"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("P.tra", "dtmc\n0 0 0.9\n0 1 0.1\n1 0 0.4\n1 1 0.6\n"),
        ("P.tra", "\nDTMC \n1\t1\t0.6\n0\t0\t0.9\n0\t1\t0.1\n1\t0\t0.4"),
        ("P.mtx", "%%matrixmarket" + MARKET),
        ("P.mtx", "%%MATRIXMARKET" + MARKET.upper()),
    ],
)
def test_storm_and_matrix_market_in_either_case(read, name, text):
    assert read(text, name) == (W, None)


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("blank", ["", "NA", "-"])
@pytest.mark.parametrize("labelled", [True, False])
def test_blanks_are_zero_where_the_rest_sums_to_one(read, separator, blank, labelled):
    frame = pd.DataFrame(CYCLE, list("abc"), list("abc")).replace(0, np.nan)
    options = {"sep": separator, "na_rep": blank, "index": labelled, "header": labelled}
    assert read(frame.to_csv(**options))[0] == CYCLE
    if labelled:
        assert read(frame.T.to_csv(**options), transpose=True)[0] == CYCLE


def test_blanks_and_lists_in_a_workbook(tmp_path):
    pivot = [["Weather"], [None, "a", "b", "c"], ["a", 2, 2], ["b", None, 1, 3], ["c", 7]]
    for rows, expected in (pivot, CYCLE), ([("From", "To", "P"), *STEPS], W):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / "P.xlsx")
        assert read_matrix(tmp_path / "P.xlsx", normalize=True).P.toarray().tolist() == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("P.csv", ",a,b\na,90,10\nb,2,3\n"),
        ("P.csv", "9,1\n2,3\n"),
        ("P.csv", "0,1\n9,1\n2,3\n"),
        ("P.csv", ",7,3\n7,9,1\n3,2,3\n"),
        ("P.csv", "9.000,1.000\n2.000,3.000\n"),
        ("P.mtx", "%%MatrixMarket matrix array integer general\n2 2\n9\n2\n1\n3\n"),
    ],
)
def test_counts_are_divided_only_on_request(read, name, text):
    with pytest.raises(ValueError, match="normalize=True"):
        read(text, name)
    assert read(text, name, normalize=True)[0] == W


def test_counts_from_a_state_that_is_never_entered_give_a_notice(read):
    with pytest.warns(UserWarning, match="took 'Dry' for a state"):
        read("from,to,n\ndry,dry,9\nDry,wet,1\nwet,dry,2\n", normalize=True)


def test_counts_are_transposed_before_they_are_divided(tmp_path):
    (tmp_path / "P.csv").write_text("9,2\n1,3\n")
    chain = CHAINS["matrix"].build(file="P.csv", folder=tmp_path, transpose=True, normalize=True)
    assert chain.P.toarray().tolist() == W


def test_normalizing_rows_when_the_columns_sum_to_one_gives_a_notice(read):
    with pytest.warns(UserWarning, match="columns sum to 1"):
        read(".9,.4\n.1,.6\n", normalize=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b,All\na,9,1,10\nb,2,3,5\nAll,11,4,15\n", "'All' hold the totals"),
        (",a,b,c\na,9,1,0\nb,2,3,1\nc,1,1,8\nSum,12,5,9\n", "row 'Sum' has no column"),
        ("from,to,n\na,a,1,200\na,b,3\nb,a,1\n", "line 2 has more cells than the header"),
        ("9,1,10\n2,3,5\n", "9, 2 could be labels or counts"),
        ("9,1\n2,3\n11,4\n", "9, 1 could be labels or counts"),
        ('"1,200",300\n2,3\n', "line 1 has '1,200', which could be thousands"),
        ("from;to;n\na;a;1.200\na;b;3\nb;a;1\n", "line 2 has '1.200'"),
        (",a,b\na,9,1\nb,0,0\n", "row 'b' has no counts"),
        (",a,b\na,9,NA\nb,2,3\n", "line 2, column 3 is 'NA'"),
        (",a,b\na,9,-1\nb,2,3\n", "-1.0 in row 'a', column 'b'"),
    ],
)
def test_doubtful_counts_are_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text, normalize=True)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("P.csv", ",a,b\na,1,\nb,,.6\n", "line 3, column 2 is empty.* sums to 0.6.*normalize"),
        ("P.txt", "  a  b  c\na .5 .5    \nb    .5 .5\nc .5 .3 .2\n", "line 4 .*as many cells"),
        ("P.csv", "from,to,p\na,a,1\nb,a,\nb,b,1\nc,c,1\n", "line 3 .*fill in all three"),
        ("P.csv", "from,to,p\na,a,.5\na,b,.5\n", "row 'b' .*never left"),
        ("P.csv", "from,to,x,y\na,b,1,1\nb,a,1,1\n", "column 'x' or column 'y'.*columns="),
        ("P.tra", "ctmc\n0 1 1\n1 0 1\n", "line 1 .*CTMC"),
        ("P.tra", "mdp\n0 0 0 1\n", "line 1 .*MDP"),
        ("P.tra", "dtmc\n", "empty"),
    ],
)
def test_doubtful_tables_are_refused(read, name, text, message):
    with pytest.raises(ValueError, match=message):
        read(text, name)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        ",up,down\nup,-0.2,0.2\ndown,3,-3\n",
        "-0,2;3\n0,2;-3\n",
        ",a,b,c\na,-1,1,\nb,,-2,2\nc,.333,.333,-.667\n",
        "from,to,rate\na,a,-2\na,b,2\nb,a,3\nb,b,-3\n",
    ],
)
def test_a_generator_is_refused_as_rates(read, text, normalize):
    with pytest.raises(ValueError, match="sum to 0, so these are the rates"):
        read(text, normalize=normalize)


def test_a_generator_in_an_array_is_refused_as_rates():
    with pytest.raises(ValueError, match=r"rows .* sum to 0, so these are the rates"):
        FiniteChain([[-0.2, 0.2], [3, -3]])
