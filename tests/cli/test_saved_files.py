"""What other programs save is read as it was meant, or refused: as a command, and as a study.

A refusal names the option that settles it, in the form that the user would type there.
"""

import bz2
import json
import lzma
import re
import shlex
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import engine
from engine.cli import main
from engine.studies import figures

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TRIANGLE = "1 2\n2 3\n3 1"
PAIR = "MARKOV\n4\n2 2 2 2\n1\n2 0 1\n4\n1 2 3 4\n"
PARALLEL = nx.MultiGraph([(0, 1, {"weight": 0.5}), (0, 1, {"weight": 0.25})])
WRITTEN = {
    "bias.gml": "\n".join(nx.generate_gml(nx.Graph([(0, 1, {"bias": 0.75})]))).encode(),
    "parallel.gml": "\n".join(nx.generate_gml(PARALLEL)).encode(),
    "parallel.net": "\n".join(nx.generate_pajek(PARALLEL)).encode(),
    "utf16.txt": TRIANGLE.encode("utf-16-le"),
    "point.csv": b"source;target;weight\n1;2;1.500\n2;3;2\n",
    "comma.csv": b"source;target;weight\n1;2;1,500\n2;3;2\n",
    "g05_60.0": b"3 3\n1 2 1\n2 3 1\n1 3 1\n",
    "triangle.txt.xz": lzma.compress(TRIANGLE.encode()),
    "triangle.txt.bz2": bz2.compress(TRIANGLE.encode()),
    "triangle.dump": TRIANGLE.encode(),
    "pair.uai": PAIR.encode(),
    "pair.uai.evid": b"2\n0\n1 3 1\n",
    "weather.dump": b"0.5,0.3,0.2\n0.1,0.6,0.3\n0.25,0.25,0.5\n",
    "helper_mod.py": b"P = [[0.9, 0.1], [0.5, 0.5]]",
    "imports_neighbor.py": b"import engine, helper_mod\nchain = engine.FiniteChain(helper_mod.P)",
    "counts.csv": b"10,6,4\n2,12,6\n5,5,10\n",
}


def log_z(*edges):
    """Of the Ising model at beta 1, by summing over all states. An edge is (u, v, coupling)."""
    n = 1 + max(max(u, v) for u, v, _ in edges)
    spins = 1 - 2 * np.indices([2] * n)
    return np.log(np.exp(sum(w * spins[u] * spins[v] for u, v, w in edges)).sum())


def steps(counts):
    """The mixing time at `EPS`, from powers of the matrix."""
    P = np.array(counts) / np.sum(counts, axis=1, keepdims=True)
    powers = [np.linalg.matrix_power(P, t) for t in range(200)]
    return next(t for t, Q in enumerate(powers) if abs(Q - powers[-1]).sum(1).max() <= 2 * EPS)


def cycle(n):
    return [(v, (v + 1) % n, 1) for v in range(n)]


# A call is a task, a chain, the key of its file, and other settings.
EPS = 1e-6  # so that a wrong matrix is unlikely to give the right time
TWO_MORE = (0, 2, 1), (4, 5, 1)
SQUARE = 3.210867
WEATHER = steps([[10, 6, 4], [2, 12, 6], [5, 5, 10]])
ISING = "count", "ising", "graph", {"beta": 1}
HEADED = "count", "ising", "graph", {"beta": 1, "header": True}
MISTYPED = "count", "ising", "graph", {"beta": 1, "weight": "typo"}
MODEL = "count", "model", "file", {}
UNOBSERVED = "count", "model", "file", {"evidence": "none"}
MATRIX = "time", "matrix", "file", {"eps": EPS}
SCRIPT = "time", "custom", "script", {"eps": EPS}
COUNTS = "time", "matrix", "file", {"eps": EPS, "normalize": True}

# A call, a file, and the answer or a word of the refusal. With options, the answer needs them.
ROWS = [
    (COUNTS, "totals_rounded.csv", {}, "Total"),
    (ISING, "igraph_small_weights.gml", {}, 2.923633),
    (ISING, "coupling_named_J.gml", {"weight": "J"}, SQUARE),
    (ISING, "coupling_named_J.edgelist", {"weight": "J"}, SQUARE),
    (ISING, "capital_Weight.edgelist", {}, SQUARE),
    (ISING, "edge_weight_key.graphml", {"weight": "Edge Weight"}, SQUARE),
    (ISING, "fortran_weights.txt", {}, SQUARE),
    (ISING, "bias.gml", {"weight": "bias"}, log_z((0, 1, 0.75))),
    (ISING, "bias.gml", {"ignore_weights": True}, log_z((0, 1, 1))),
    (MISTYPED, "coupling_named_J.gml", {}, "'J'"),
    (ISING, "ising_fields_on_diagonal.txt", {"loops": "field"}, 5.744688),
    (ISING, "ising_fields_on_diagonal.txt", {"loops": "drop"}, SQUARE),
    (ISING, "qbsolv_qubo.txt", {}, "QUBO"),
    (ISING, "qubo_binary.txt", {}, "QUBO"),
    (MODEL, "pgmpy_written.uai", {}, "columns"),
    (COUNTS, "id_taken_as_count.csv", {}, "patient"),
    (COUNTS, "id_taken_as_count.csv", {"columns": "from,to"}, 1),
    (COUNTS, "na_state.csv", {}, "NA"),
    (HEADED, "counts_line_both_directions.txt", {}, log_z(*cycle(5), (0, 2, 1))),
    (ISING, "counts_line_both_directions.txt", {"header": False}, log_z(*cycle(5), *TWO_MORE)),
    (COUNTS, "symmetric_both_triangles.mtx", {}, "both triangles"),
    (ISING, "utf16.txt", {}, "UTF-16"),
    (ISING, "point.csv", {}, "weight"),
    (ISING, "comma.csv", {}, "weight"),
    (ISING, "parallel.gml", {}, log_z((0, 1, 0.75))),
    (ISING, "parallel.net", {}, log_z((0, 1, 0.75))),
    (MODEL, "pair.uai", {}, "samples"),
    (UNOBSERVED, "pair.uai", {}, np.log(40)),
    (MATRIX, "r_writecsv.csv", {}, WEATHER),
    (MATRIX, "r_dotnames.csv", {}, WEATHER),
    (MATRIX, "r_console.txt", {}, WEATHER),
    (MATRIX, "r_markovchain.txt", {}, WEATHER),
    (MATRIX, "pandas_cols_only_index.csv", {}, WEATHER),
    (MATRIX, "from_to_prefix.csv", {}, WEATHER),
    (MATRIX, "octave.txt", {}, WEATHER),
    (ISING, "inline_comment.txt", {}, log_z(*cycle(4))),
    (MATRIX, "pairs_only.csv", {"normalize": True}, steps([[2, 1], [1, 0]])),
    (MATRIX, "counts.csv", {"normalize": True}, WEATHER),
    (MATRIX, "fortran.dat", {}, WEATHER),
    (MATRIX, "fortran.mtx", {}, WEATHER),
    (MATRIX, "mrmc.tra", {}, WEATHER),
    (MATRIX, "rows.tra", {}, WEATHER),
    (ISING, "pajek_matrix.net", {}, log_z(*cycle(3))),
    (ISING, "pajek_list.net", {}, log_z(*cycle(3))),
    (ISING, "gml_nan.gml", {}, log_z((0, 1, 1))),
    (ISING, "dimod.coo", {}, SQUARE),
    (ISING, "g05_60.0", {}, log_z(*cycle(3))),
    (ISING, "triangle.txt.xz", {}, log_z(*cycle(3))),
    (ISING, "triangle.txt.bz2", {}, log_z(*cycle(3))),
    (ISING, "triangle.dump", {"format": "txt"}, log_z(*cycle(3))),
    (MATRIX, "weather.dump", {"format": "csv"}, WEATHER),
    (MATRIX, "nanrow.csv", {}, "row"),
    (SCRIPT, "imports_neighbor.py", {}, steps([[9, 1], [5, 5]])),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for source in "files", "../readers/tables":
        shutil.copytree(Path(__file__).parent / source, folder, dirs_exist_ok=True)
    for name, content in WRITTEN.items():
        (folder / name).write_bytes(content)
    return folder


def flag(key, value):
    name = ("--no-" if value is False else "--") + key.replace("_", "-")
    return name if isinstance(value, bool) else f"{name} {shlex.quote(str(value))}"


def toml(key, value):
    return f"{key} = {json.dumps(value)}"


@pytest.mark.parametrize("written", [flag, toml])
@pytest.mark.parametrize(("call", "file", "options", "right"), ROWS, ids=[row[1] for row in ROWS])
def test_a_file(folder, tmp_path, monkeypatch, capsys, written, call, file, options, right):
    monkeypatch.setattr(figures, "render", lambda points: ())
    task, chain, key, given = call

    def answer(**options):
        """The exact figure, or the text of the refusal."""
        settings = [written(*item) for item in (given | options).items()]
        if written is flag:
            words = shlex.split(" ".join(settings))
            status = main([task, chain, str(folder / file), *words, "--json"])
            out, err = capsys.readouterr()
            if status:
                return err.partition(file)[2] or err
            found = json.loads(out)
            return found["log_estimate" if task == "count" else "estimate"]
        settings += map(toml, ["task", "chain", key], [task, chain, file])
        (folder / "study.toml").write_text("\n".join(["[[sweep]]", *settings]))
        try:
            (row,) = engine.study(folder / "study.toml", tmp_path).itertuples()
        except ValueError as error:
            return str(error).rpartition(file)[2]
        return row.estimate if row.upper_status == "exact" else row.note

    if isinstance(right, str):
        assert right in answer()
        return
    assert answer(**options) == pytest.approx(right, abs=1e-6)
    for name, value in options.items():
        refusal = answer()
        if name in ("format", "columns"):  # only the user knows their values
            assert (f"--{name}" if written is flag else f"the key {name}") in refusal
        elif name == "normalize":
            assert name in refusal
        else:
            assert written(name, value) in refusal
        assert not re.search(rf"\b{name}=", refusal)


def test_meeting_times_among_comments(folder, capsys):
    command = ["from-csv", str(folder / "stan.csv"), "--lag", "1", "--no-includes-lag", "--json"]
    assert main([*command, "--column", "tau"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["n_runs"], found["mean"]) == (3, pytest.approx((153 + 171 + 208) / 3))


def test_a_refusal_in_a_script_keeps_its_python(folder, tmp_path, capsys):
    graph = f"engine.read_graph({str(folder / 'bias.gml')!r})"
    (tmp_path / "own.py").write_text(f"import engine\nchain = engine.Ising({graph}, 1)")
    assert main(["time", "custom", str(tmp_path / "own.py")]) == 1
    assert "weight='bias'" in capsys.readouterr().err
