"""Study folders that are large, read-only, damaged, or older than a kernel."""

import errno
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from engine._kernels.rng.versions import VERSIONS
from matplotlib.figure import Figure

import engine
from engine import tasks
from engine.studies import drawing, figures
from engine.studies.folder import Folder

CUBE = {"chain": "hypercube", "n": 8}


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr(figures, "render", lambda results: ())


def run(out, *sweeps, **top):
    return engine.study({"seed": 1, "runs": 100, **top, "sweep": list(sweeps)}, out)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_writing_and_listing_grow_no_faster_than_the_cases(tmp_path, monkeypatch):
    write, glob = Folder.write, Path.glob
    written, listed = [], []
    monkeypatch.setattr(
        Folder,
        "write",
        lambda self, new: written.append(new.get("results.csv")) or write(self, new),
    )
    monkeypatch.setattr(
        Path, "glob", lambda self, *args, **more: listed.append(self) or glob(self, *args, **more)
    )
    run(tmp_path, CUBE | {"n": 2, "max_steps": range(100, 200)})
    tables = [len(table) for table in written if table]
    assert sum(tables) < 14 * tables[-1]  # a geometric series; a table for each case gives 50
    assert listed.count(tmp_path / "cases") == 1


def test_a_figure_has_a_limited_number_of_panels(monkeypatch):
    monkeypatch.setattr(drawing, "_MOST_PANELS", 2)
    groups = {name: [] for name in "abc"}
    assert len(drawing.panels(Figure(), groups, [])) == 2
    assert "first 2 of 3" in drawing.omitted(groups)


@pytest.mark.parametrize("was_killed", [False, True])
def test_more_runs_are_made_afresh_if_the_kernel_has_changed(tmp_path, monkeypatch, was_killed):
    expected = run(tmp_path / "new", CUBE, runs=300)
    out = tmp_path / "old"
    with monkeypatch.context() as patch:
        for name in VERSIONS:
            patch.setitem(VERSIONS, name, 0)
        old = out / run(out, CUBE)["saved"][0]
    content = old.read_bytes()
    if was_killed:  # its checkpoint has the name of the whole job
        old.rename(out / expected["saved"][0])
    pd.testing.assert_frame_equal(run(out, CUBE, runs=300), expected)
    assert content in contents(out).values()


def test_a_finished_study_is_read_from_a_read_only_folder(tmp_path, monkeypatch):
    def read_only(path, mode="r", *args, **options):
        if mode not in ("r", "rb"):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return opened(path, mode, *args, **options)

    sweep = CUBE | {"task": ["bound", "time"]}
    expected = run(tmp_path, sweep, seed=None)
    (tmp_path / "plots").rmdir()
    before = contents(tmp_path)
    opened = Path.open
    monkeypatch.setattr(Path, "open", read_only)  # permissions would not stop root
    monkeypatch.setattr(os, "access", lambda *args: False)
    pd.testing.assert_frame_equal(run(tmp_path, sweep, seed=None), expected)
    with pytest.warns(UserWarning, match="read-only, and its tables are out of date"):
        run(tmp_path, CUBE, seed=None, eps=0.3)
    assert contents(tmp_path) == before
    with pytest.raises(OSError, match="Read-only"):
        run(tmp_path, CUBE | {"n": 9}, seed=None)


def test_a_case_that_lacks_a_key_is_a_failed_row(tmp_path):
    sweep = CUBE | {"task": "time"}
    path = tmp_path / run(tmp_path, sweep)["saved"][0]
    whole = json.loads(path.read_text())
    row = whole["row"]
    optional = "estimate_method"  # 0.2.0 did not write it
    rows = [{k: row[k] for k in row if k != key} for key in row if key != optional]
    changes = [{"row": each} for each in (*rows, row | {"upper": "12"})]
    for change in *changes, {"curves": {"exact": [1]}}:
        path.write_text(json.dumps(whole | change))
        (found,) = run(tmp_path, sweep).itertuples()
        assert (found.status, "damaged" in found.note) == ("failed", True)


def test_a_step_that_exits_fails_its_case_alone(tmp_path, monkeypatch):
    exiting = replace(tasks.TASKS["time"], run=lambda *args, **options: sys.exit(0))
    monkeypatch.setitem(tasks.TASKS, "time", exiting)
    table = run(tmp_path, CUBE | {"task": ["time", "bound"]})
    assert table["status"].tolist() == ["failed", "ok"]
    assert "sys.exit(0)" in table["note"][0]


def test_too_many_cases_are_refused_before_any_is_built(tmp_path):
    unbuilt = {"chain": "ising", "graph": "missing.col", "beta": range(1000), "runs": range(1, 61)}
    with pytest.raises(ValueError, match="120,000 cases, and at most 100,000"):
        run(tmp_path / "out", unbuilt, unbuilt)
    with pytest.raises(ValueError, match="1,000,000,000,000 cases"):
        run(tmp_path / "out", CUBE | dict.fromkeys(["n", "runs", "max_steps"], range(1, 10_001)))
    assert not (tmp_path / "out").exists()


def test_each_script_imports_the_modules_beside_it(tmp_path):
    sweeps = []
    for n in 3, 4:
        (folder := tmp_path / str(n)).mkdir()
        (folder / "sizes.py").write_text(f"N = {n}")
        (folder / "late.py").write_text(f"N = {10 * n}")
        (folder / "own.py").write_text(
            "import engine, sizes\n"
            "def chain():\n"
            "    import late\n"
            "    return engine.Hypercube(sizes.N + late.N)\n"
        )
        sweeps.append({"chain": "custom", "script": folder / "own.py"})
    search_path = list(sys.path)
    assert run(tmp_path / "out", *sweeps)["size"].tolist() == [33, 44]
    assert sys.path == search_path


@pytest.mark.parametrize("text", ["sys.exit(0)", "def chain(): sys.exit(0)"])
def test_a_script_that_exits_is_refused(tmp_path, text):
    (script := tmp_path / "own.py").write_text(f"import sys\n{text}")
    with pytest.raises(ValueError, match="SystemExit"):
        run(tmp_path / "out", {"chain": "custom", "script": script})
