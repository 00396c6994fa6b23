import gzip
import subprocess
import sys

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import io, sparse

from engine import exact
from engine.readers import read_matrix
from engine.readers.matrix_formats import parse_transitions
from engine.readers.table import Options
from engine.readers.transitions import parse_matrix

pytestmark = pytest.mark.filterwarnings("error")

WEATHER = np.array([[0.75, 0.25], [0.5, 0.5]])
MARKET = "%%MatrixMarket matrix coordinate real general\n"


def workbook(path, *sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("npy", np.save),
        ("npz", np.savez_compressed),
        ("npz", lambda path, P: sparse.save_npz(path, sparse.csc_array(P))),
        ("mtx", io.mmwrite),
        ("mtx", lambda path, P: io.mmwrite(path, sparse.coo_array(P))),
        ("xlsx", lambda path, P: workbook(path, P.tolist())),
        ("tra", lambda path, _: path.write_text("2 4\n0 0 3/4 a\n0 1 .25\n1 0 .5\n1 1 .5")),
    ],
)
def test_formats_read_alike_plain_or_gzipped(tmp_path, suffix, write):
    plain, packed = tmp_path / f"P.{suffix}", tmp_path / f"P.{suffix}.gz".upper()
    write(plain, WEATHER)
    packed.write_bytes(gzip.compress(plain.read_bytes()))
    for path in plain, packed:
        assert np.array_equal(read_matrix(path).P.toarray(), WEATHER)


def test_workbook_with_a_title_percentages_and_shuffled_labels(tmp_path):
    rows = [
        ["Weather"],
        [],
        [None, None, "b", "a"],
        [None, "a", "25%", 0.75],
        [None, "b", 0.5, 0.5],
    ]
    workbook(tmp_path / "P.xlsx", rows)
    chain = read_matrix(tmp_path / "P.xlsx")
    assert (chain.P.toarray().tolist(), chain.labels) == (WEATHER.tolist(), ("a", "b"))


def test_a_sheet_of_notes_is_passed_over_with_a_notice(tmp_path):
    workbook(tmp_path / "P.xlsx", [["Read me"]], WEATHER.tolist())
    with pytest.warns(UserWarning, match="'Sheet2', the only one with numbers"):
        assert np.array_equal(read_matrix(tmp_path / "P.xlsx").P.toarray(), WEATHER)


def test_sparse_stays_sparse(tmp_path):
    P = sparse.eye_array(300_000, format="csr")
    sparse.save_npz(tmp_path / "P.npz", P)
    io.mmwrite(tmp_path / "P.mtx", P)
    assert [read_matrix(path).P.nnz for path in tmp_path.iterdir()] == [300_000] * 2


def test_columns_that_sum_to_one_are_transposed_once_on_request(tmp_path):
    (tmp_path / "P.mtx").write_text(MARKET + "2 2 4\n1 1 .75\n2 1 .25\n1 2 .5\n2 2 .5")
    with pytest.raises(ValueError, match="columns sum to 1"):
        read_matrix(tmp_path / "P.mtx")
    pi = exact.stationary(read_matrix(tmp_path / "P.mtx", transpose=True))
    assert pi == pytest.approx([2 / 3, 1 / 3])


def test_rounding_in_a_file_is_rescaled_and_a_larger_gap_refused(tmp_path):
    (tmp_path / "P.csv").write_text("0,1,2\n" + "0.3333,0.3333,0.3333\n" * 3)
    with pytest.warns(UserWarning, match="rescaled 3 of 3 rows"):
        assert read_matrix(tmp_path / "P.csv").P.toarray() == pytest.approx(np.full((3, 3), 1 / 3))
    (tmp_path / "P.csv").write_text('"","d","D"\n"d",0.75,7.62e-05\n"D",0.5,0.5\n')
    with pytest.raises(ValueError, match=r"row 'd' .* sums to 0\.7500762"):
        read_matrix(tmp_path / "P.csv")


def test_absorbing_states_in_a_file_are_named(tmp_path):
    (tmp_path / "P.tra").write_text("# Transitions (DTMC)\n3 4\n0 1 .5\n0 2 .5\n1 1 1\n2 2 1\n")
    with pytest.raises(ValueError, match=r"2 closed classes \(\{1\}, \{2\}\)"):
        exact.mixing_time(read_matrix(tmp_path / "P.tra"))


def stray_index(path):
    np.savez(path, format="csr", shape=[1, 1], data=[1.0], indices=[9], indptr=[0, 1])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("P.tra", "# Transitions (CTMC)\n1 1\n0 0 1\n", "line 1 .*CTMC"),
        ("P.tra", "1 1 1\n0 0 0 1\n", "MDP"),
        ("P.tra", "2 1\n0 1 3.5\n", "line 2 .*rates"),
        ("P.tra", "2 1\n0 2 1\n", "line 2 .*from 0 to 1"),
        ("P.tra", "2 2\n0 1 1\n", "declares 2 transitions"),
        ("P.mtx", MARKET + "1 1 1\n1 1 1,5\n", "line 3 .*point for decimals"),
        ("P.mtx", MARKET + "2 2 2\n1 1 1\n", "complete"),
        ("P.mtx", MARKET + "2 2 1\n1 3 1\n", "Line 3"),
        ("P.mtx", MARKET + "1 1 1\n1 1 1 7\n", "line 3 .*one real entry"),
        ("P.npy", lambda path: path.write_bytes(b"\x93NUMPY\1\0\2\0{\n"), "no NumPy array"),
        ("P.mtx", "1 1 1\n", "%%MatrixMarket"),
        ("P.npy", "text", "no NumPy array"),
        ("P.npz", "text", "cannot read the archive"),
        ("P.xlsx", "text", "cannot read the workbook"),
        ("P.npy", lambda path: np.save(path, sparse.eye_array(2)), "pickled"),
        ("P.npz", lambda path: np.savez(path, P=WEATHER, Q=WEATHER), "'P', 'Q'"),
        ("P.npz", stray_index, "indices"),
        ("P.xlsx", workbook, "no rows"),
        ("P.xlsx", lambda path: workbook(path, [[1, 0], [1, "#REF!"]]), "line 2, column 2"),
        ("P.xlsx", lambda path: workbook(path, [[1]], [[1]]), "'Sheet1', 'Sheet2'"),
        ("P.xlsx", lambda path: workbook(path, [[1, 0], ["=1-B2", 0.5]]), "line 2, column 1"),
    ],
)
def test_bad_matrix_files_are_refused(tmp_path, name, content, message):
    path = tmp_path / name
    content(path) if callable(content) else path.write_text(content)
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        read_matrix(path)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    st.integers(2, 6).flatmap(lambda n: arrays(int, (n, n), elements=st.integers(0, 9))),
    st.sampled_from(",;\t "),
    st.booleans(),
)
def test_any_matrix_survives_both_parsers(counts, separator, labelled):
    n = len(counts)
    P = (counts + np.eye(n)) / (counts.sum(axis=1, keepdims=True) + 1)
    names = tuple(f"s{i}" for i in range(n))
    rows = [[names[i]] * labelled + list(map(str, P[i])) for i in range(n)]
    text = "\n".join(map(separator.join, [["state", *names]] * labelled + rows))
    text = text.replace(".", ",") if separator == ";" else text
    matrix, labels = parse_matrix(text, Options(), counts=False)
    assert (matrix.tolist(), labels) == (P.tolist(), names if labelled else None)
    lines = [f"{i} {j} {P[i, j]}" for i, j in np.argwhere(P)]
    matrix, _ = parse_transitions("\n".join([f"{n} {len(lines)}", *lines]))
    assert np.array_equal(matrix.toarray(), P)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_sizes_past_the_limits_or_memory_are_refused_before_allocating(tmp_path):
    memory, limit = "GB of memory", "at most"
    files = {
        "a.col": ("p edge 2000000000 1\ne 1 2\n", memory),
        "b.col": ("p edge 100000 1073741824\n", limit),
        "a.txt": ("# Nodes: 2000000000 Edges: 1\n1 2\n", memory),
        "a.mtx": (MARKET + "2000000000 2000000000 1\n1 1 1\n", memory),
        "b.mtx": (MARKET + "100000 100000 2147483648\n", limit),
        "a.tra": ("100000 1000000000\n", memory),
        "b.tra": ("2147483648 1\n0 0 1\n", limit),
    }
    cases = {"read_graph('e.txt', n=2 * 10**9)": memory, "read_graph('e.txt', n=2**31)": limit}
    for name, (text, message) in files.items():
        (tmp_path / name).write_text(text)
        cases[f"read_{'graph' if name[2:] in ('col', 'txt') else 'matrix'}({name!r})"] = message
    (tmp_path / "e.txt").write_text("1 2\n")
    with (tmp_path / "a.npy").open("wb") as stream:
        header = {"descr": "<f8", "fortran_order": False, "shape": (40_000, 40_000)}
        np.lib.format.write_array_header_1_0(stream, header)
    sparse.save_npz(tmp_path / "a.npz", sparse.coo_array((10**9, 10**9)))
    cases |= {"read_matrix('a.npy')": memory, "read_matrix('a.npz')": memory}
    for spec in "torus:100000x100000", "complete:1000000", "regular:50000x100000:0":
        cases[f"family({spec!r})"] = limit
    for spec in "torus:10000x10000", "complete:40000", "star:900000000", "gnm:10000000x9:0":
        cases[f"family({spec!r})"] = memory
    script = f"""if True:
        import resource, psutil, scipy.io
        from engine import read_graph, read_matrix
        from engine.readers.families import family
        used = psutil.Process().memory_info()
        resource.setrlimit(resource.RLIMIT_AS, (used.vms + 2**30, resource.RLIM_INFINITY))
        for call in {list(cases)}:
            try:
                print(eval(call))
            except ValueError as error:
                print(error)
        print(psutil.Process().memory_info().rss - used.rss)
    """
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    *errors, growth = done.stdout.splitlines()
    for (call, message), error in zip(cases.items(), errors, strict=True):
        assert message in error, call
    assert int(growth) < 2**27
