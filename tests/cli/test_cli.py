"""The ``mixing`` command, in this process except where the process itself matters."""

import io
import json
import shlex
import subprocess
import sys
import warnings
from unittest.mock import Mock

import networkx as nx
import numpy as np
import pytest

import engine
from engine.cli import main
from engine.jobs.job import Claim
from engine.meeting.result import MeetingTimes

TIMES = MeetingTimes(
    [3], [1000], 0, 50, 1, Claim("worst", "a chain", "steps", "it", "a coupling", "certified")
)
FILES = {
    "weather.csv": ",sun,rain\nsun,0.75,0.25\nrain,0.5,0.5\n",
    "columns.csv": "0.75,0.5\n0.25,0.5\n",
    "short.csv": "0.5,0.4\n0.5,0.5\n",
    "periodic.csv": "0,1\n1,0\n",
    "path.col": "c a path\np edge 3 2\ne 1 2\ne 2 3\n",
}


@pytest.fixture
def mixing(capsys, tmp_path, monkeypatch):
    """Run a command line in a folder that holds `FILES`; return status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


@pytest.fixture
def simulate(monkeypatch):
    """Stand in for the simulation."""
    mock = Mock(return_value=TIMES)
    monkeypatch.setattr("engine.tasks.meeting_times", mock)
    return mock


def test_labels_are_printed_whatever_the_locale(tmp_path, monkeypatch):
    labels = "\N{GREEK SMALL LETTER LAMDA}", "\N{GREEK SMALL LETTER MU}"
    (tmp_path / "P.csv").write_text(",".join(labels) + "\n0,1\n1,0\n", "utf-8")
    monkeypatch.setattr("engine.cli.commands.sample", Mock(return_value=np.array(labels)))
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), "cp1252"))
    command = ["sample", "matrix", str(tmp_path / "P.csv"), "-n", "2"]
    assert (main(command), main([*command, "--x0", "none"])) == (0, 1)
    sys.stderr.flush()
    assert tuple(sys.stdout.buffer.getvalue().decode().split()) == labels
    assert labels[0] in sys.stderr.buffer.getvalue().decode()


def result(outcome):
    status, out, err = outcome
    assert status == 0, err
    return json.loads(out, parse_constant=pytest.fail)


def assert_refused(outcome, cause):
    status, out, err = outcome
    assert status in (1, 2)
    assert out == ""
    assert err.startswith("mixing: error: ")
    assert err.count("\n") == 1
    assert cause in err


def test_json_matches_the_library(mixing):
    found = result(mixing("bound hypercube 8 --runs 2e3 --seed 5 --eps .1 --confidence .9 --json"))
    times = engine.meeting_times(engine.Hypercube(8), 2000, rng=5)
    assert (found["scope"], found["n_runs"], found["n_unmet"]) == ("worst", 2000, 0)
    assert (found["mean"], found["eps"]) == (times.mean(), 0.1)
    assert found["steps"] == times.tv_bound(0.9).steps_to(0.1)


@pytest.mark.parametrize(
    ("line", "call", "options"),
    [
        ("time --eps 0.1 --x0 1 --effort 2", engine.mixing_time, {"eps": 0.1, "x0": 1}),
        ("relaxation --confidence 0.9", engine.relaxation_time, {"confidence_level": 0.9}),
        ("count --rel-error 0.5 --max-steps 99", engine.count, {"rel_error": 0.5}),
    ],
)
def test_json_is_the_result_as_a_dict(mixing, line, call, options):
    task, flags = line.split(maxsplit=1)
    found = result(mixing(f"{task} ising cycle:5 --beta 0.3 {flags} --seed 1 --json"))
    assert found == call(engine.Ising(nx.cycle_graph(5), 0.3), rng=1, **options).to_dict()


def test_the_printed_seed_repeats_the_result(mixing):
    first = result(mixing("bound hypercube 8 --json"))
    assert result(mixing(f"bound hypercube 8 --json --workers 1 --seed {first['seed']}")) == first


@pytest.mark.parametrize(
    ("arguments", "scope"),
    [
        ("hypercube 5 --walk active --extrapolate --eps 1e-30", "worst"),
        ("hypercube 3 --x0 0,0,1 --y0 random", "pair"),
        ("colorings path.col -q 9", "worst"),
        ("colorings torus:3x3 -q 17 --dynamics heat-bath", "worst"),
        ("colorings path.col -q 9 --x0 0,1,0 --y0 1,0,1 --coupling identity", "pair"),
        ("matrix weather.csv", "worst"),
        ("matrix weather.csv --x0 sun --y0 rain", "pair"),
        ("matrix columns.csv --transpose --x0 0 --y0 1 --coupling independent", "pair"),
    ],
)
def test_each_chain_gives_a_bound(mixing, arguments, scope):
    found = result(mixing(f"bound {arguments} --runs 500 --seed 1 --json"))
    assert (found["scope"], found["n_unmet"], found["certified"]) == (scope, 0, True)
    assert found["steps"] > 0


def test_unmet_runs_give_nulls(mixing):
    found = result(mixing("bound hypercube 8 --runs 100 --max-steps 3 --seed 1 --json"))
    assert (found["n_unmet"], found["mean"], found["steps"]) == (100, None, None)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("hypercube 0", "n=0"),
        ("hypercube 3 --walk fast", "'fast'"),
        ("hypercube 3 --x0 0,0.5,1", "x0"),
        ("hypercube 3 --x0 nan", "x0"),
        ("colorings path.col -q 9 --x0 0,1.5,0", "x0"),
        ("matchings path.col --x0 0.5", "x0"),
        ("hypercube 3 --x0 0,1 --y0 random", "x0"),
        ("hypercube 3 --x0 random --y0 random --coupling best", "'best'"),
        ("colorings path.col -q 9 --x0 0,0,1 --y0 0,1,0", "x0"),
        ("colorings missing.col -q 9", "missing.col"),
        ("matrix missing.csv", "missing.csv"),
        ("matrix short.csv", "0.9"),
        ("matrix periodic.csv", "period"),
    ],
)
def test_bad_chains_and_starts_get_one_line(mixing, arguments, cause):
    assert_refused(mixing(f"bound {arguments}"), cause)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "CHAIN"),
        ("cube 3", "'cube'"),
        ("colorings path.col", "-q"),
        ("hypercube 2.5", "'2.5'"),
        ("hypercube 3 --runs 0", "--runs"),
        ("hypercube 3 --runs nan", "--runs"),
        ("hypercube 3 --runs 1e999999999", "--runs"),
        ("hypercube 3 --eps 1", "--eps"),
        ("hypercube 3 --confidence 99", "between 0 and 1"),
        ("hypercube 3 --seed -1", "--seed"),
        ("hypercube 3 --workers 0", "--workers"),
        ("hypercube 3 --colour", "--colour"),
        ("hypercube 3 --plot missing/bound.png", "missing/bound.png"),
        ("hypercube 3 --plot bound.txt", ".png"),
        ("hypercube 3 --x0 random --y0 random --extrapolate", "worst start"),
        ("hypercube 3 --x0 a,b,c --y0 random", "'a,b,c'"),
        ("matrix weather.csv --x0 snow --y0 sun", "'snow'"),
        ("matrix weather.csv --x0 2 --y0 sun", "row index=2"),
    ],
)
def test_bad_options_are_caught_before_simulating(mixing, simulate, arguments, cause):
    assert_refused(mixing(f"bound {arguments}"), cause)
    simulate.assert_not_called()


def test_a_huge_effort_is_refused_before_anything_runs(mixing, tmp_path):
    assert_refused(mixing("time hypercube 3 --effort 1e9"), "--effort")
    (tmp_path / "s.toml").write_text('effort = 1e9\n[[sweep]]\nchain = "hypercube"\nn = 3')
    assert_refused(mixing("study s.toml --out out"), "at most 10,000")
    assert not (tmp_path / "out").exists()


def test_a_labelled_matrix_also_takes_an_index(mixing, simulate):
    mixing("bound matrix weather.csv --x0 1 --y0 random")
    assert simulate.call_args.kwargs["x0"] == "rain"
    assert simulate.call_args.kwargs["y0"] is engine.RANDOM


def test_text_and_figure(mixing, simulate, tmp_path):
    status, out, _ = mixing("bound hypercube 3 --eps 0.1 --plot bound.png")
    assert status == 0
    assert "at most 0.1 after 3 steps" in out
    assert (tmp_path / "bound.png").read_bytes().startswith(b"\x89PNG")


def test_ctrl_c_is_quiet_and_leaves_figures_alone(mixing, simulate, tmp_path):
    simulate.side_effect = KeyboardInterrupt
    (tmp_path / "old.png").write_text("kept")
    for name in ("old.png", "new.png"):
        assert mixing(f"bound hypercube 3 --plot {name}") == (130, "", "")
    assert [path.read_text() for path in tmp_path.glob("*.png")] == ["kept"]


@pytest.mark.filterwarnings("default::UserWarning")
def test_warnings_are_one_line_notices(mixing, simulate):
    simulate.side_effect = lambda *_, **__: warnings.warn("two\nlines", stacklevel=1) or TIMES
    outcome = mixing("bound hypercube 3 --json")
    assert result(outcome)["steps"] == 3
    assert outcome[2] == "mixing: note: two lines\n"


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "engine", "bound", "matrix", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--transpose" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "engine.cli" in imported
    assert not imported & {"pandas", "matplotlib", "scipy.stats"}


def test_a_custom_chain_is_read_from_its_script(tmp_path, capsys):
    script = tmp_path / "mine.py"
    script.write_text("import engine\nwalk = engine.examples.lazy_cycle(10)\n")
    assert main(["bound", "custom", f"{script}:walk", "--x0", "0", "--y0", "5", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["caveat"] == "if your coupling is valid"
    assert main(["bound", "custom", str(script)]) == 1
    assert "defines no 'chain'" in capsys.readouterr().err


def test_a_negative_number_is_a_value_however_it_is_written(mixing, simulate):
    result(mixing("bound ising path:2 --beta -1e-1 --field -.5E0 --x0 -1,1 --json"))
    assert simulate.call_args.args[0].beta == -0.1
    assert simulate.call_args.kwargs["x0"] == [-1, 1]


def test_what_a_users_code_prints_goes_to_stderr(tmp_path, capfd):
    script = tmp_path / "loud.py"
    script.write_text(
        "import engine, os\nprint('one')\nos.write(1, b'two')\nchain = engine.Hypercube(4)\n"
    )
    for command in "time", "sample":
        outcome = main([command, "custom", str(script), "--json"]), *capfd.readouterr()
        result(outcome)
        assert {"one", "two"} <= set(outcome[2].split())


def test_an_exit_in_a_step_is_an_error(mixing, simulate):
    simulate.side_effect = SystemExit(0)
    assert_refused(mixing("bound hypercube 3"), "sys.exit(0)")


@pytest.mark.parametrize("line", ["sample hypercube 3", "--version"])
def test_a_closed_stdout_ends_quietly(mixing, monkeypatch, line):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        status = main(line.split())
        sys.stdout.close()
    assert status == 141


@pytest.mark.parametrize("command", [["-m", "engine"], ["mixing"]])
def test_ctrl_c_during_the_imports_is_quiet(tmp_path, command):
    (tmp_path / "mixing").write_text("from engine.cli import main")
    (tmp_path / "numpy.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    done = subprocess.run([sys.executable, *command, "-h"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")
