"""What release 0.2.0 saved opens whole, prints as it did, and extends to that release's counts.

That release wrote tests/saved/0.2.0 by running this file as a script, under Python 3.11. The files
stand for users' own, so they are never written again. A later release adds a folder.
"""

import _thread
import json
import shutil
import sys
import threading
import time
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from cases import DENSE, GLASS, GLASS_FIELDS

import engine
from engine import examples

SAVED = Path(__file__).parent / "saved" / "0.2.0"
# A custom chain's fingerprint hashes its bytecode, which changes with Python's minor version.
SAME_BYTECODE = sys.version_info[:2] == (3, 11)
RUNS = 40
MORE = 30

TORUS = nx.grid_2d_graph(6, 6, periodic=True)
HUB = nx.wheel_graph(40)
TABLES = {(0, 1): [[1, 2, 1], [1, 1, 3], [2, 0, 1]], (2, 1): [[3, 1, 0], [1, 1, 1], [1, 2, 2]]}
LABELLED = engine.FiniteChain(DENSE, ["sun", 7, ("a", 1), "rain"])
START = {"x0": engine.RANDOM}
PAIR = {"x0": engine.RANDOM, "y0": engine.RANDOM}
CLUSTERS = {"dynamics": "swendsen-wang"}
BOUNDING = {"coupling": "bounding"}


def redraw(x, rng, params):
    x[rng.integers(len(x))] = rng.integers(3)


JOBS = {
    "ising": (engine.Ising(TORUS, 0.2, 0.1), {}),
    "ising-weights-fields": (engine.Ising(GLASS, 1, GLASS_FIELDS), {}),
    "ising-metropolis": (engine.Ising(GLASS, 1, scan="systematic", dynamics="metropolis"), {}),
    "ising-swendsen-wang": (engine.Ising(GLASS, 1, GLASS_FIELDS, **CLUSTERS), PAIR),
    "ising-swendsen-wang-start": (engine.Ising(TORUS, 0.8, **CLUSTERS), START),
    "ising-cluster-draws": (engine.Ising(TORUS, 0.6), START | {"max_steps": 3000}),
    "potts": (engine.Potts(TORUS, 3, 0.4), {}),
    "potts-swendsen-wang": (engine.Potts(TORUS, 3, 0.4, **CLUSTERS), {}),
    "potts-cluster-draws": (engine.Potts(TORUS, 3, 1.1), START | {"max_steps": 3000}),
    "spin-system": (
        engine.SpinSystem(nx.path_graph(3), [[1, 2, 3], [2, 1, 1], [1, 0, 2]], TABLES),
        {},
    ),
    "random-cluster": (engine.RandomCluster(TORUS, 0.55, 2), {}),
    "colorings-bounding": (engine.Colorings(TORUS, 17), BOUNDING),
    "colorings-reserve": (engine.Colorings(TORUS, 8), {}),
    "colorings-steered": (engine.Colorings(TORUS, 7, "heat-bath"), {}),
    "colorings-pooled": (engine.Colorings(HUB, 250), {}),
    "colorings-start": (engine.Colorings(TORUS, 9), START),
    "colorings-flip": (engine.Colorings(TORUS, 17, "flip"), PAIR),
    "matchings-vertex-sets": (engine.Matchings(TORUS, 0.3), {}),
    "matchings-slide-draws": (engine.Matchings(TORUS, 2.0), START),
    "hardcore-lag": (engine.HardCore(TORUS, 0.5), START | {"lag": 7}),
    "matrix": (LABELLED, {}),
    "matrix-law": (LABELLED, {"x0": [0.5, 0, 0, 0.5]}),
    "custom-coupled": (examples.lazy_cycle(10), {"x0": [0]}),
    "custom-monotone": (examples.exclusion(7, 5, 0.7), {}),
    "custom-monotone-start": (examples.exclusion(7, 5, 0.7), START),
    "custom-plain": (
        engine.CustomChain(redraw, compile=False),
        {"x0": [0, 0, 0], "y0": [1, 2, 1], "coupling": "replay"},
    ),
}
CUBE = engine.Hypercube(5)


def counts(times):
    return [times.values.tolist(), times.counts.tolist(), times.n_unmet]


def printed(times):
    return f"{times}\n{times.tv_bound()}"


def recorded(name):
    return json.loads((SAVED / "recorded.json").read_text())[name]


def copied(name, folder):
    return Path(shutil.copy(SAVED / f"{name}.npz", folder))


def adopt(path, chain, options):
    """Give a file the fingerprint that its custom chain has under this version of Python."""
    engine.meeting_times(chain, 1, rng=1, **options).save(today := path.with_name("today.npz"))
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())
    fingerprint = json.loads(np.load(today)["header"].tobytes())["chain"]["fingerprint"]
    header["chain"]["fingerprint"] = fingerprint
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@pytest.mark.parametrize("name", [*JOBS, "from-array"])
def test_a_result_prints_what_it_printed(name):
    assert printed(engine.load(SAVED / f"{name}.npz")) == recorded(name)["printed"]


@pytest.mark.parametrize("name", JOBS)
def test_a_result_extends_to_the_counts_of_its_release(name, tmp_path):
    chain, options = JOBS[name]
    path = copied(name, tmp_path)
    if not name.startswith("custom"):
        assert counts(engine.load(path).extend(MORE)) == recorded(name)["extended"]
    elif not SAME_BYTECODE:
        adopt(path, chain, options)
    assert counts(engine.load(path, chain).extend(MORE)) == recorded(name)["extended"]


def test_an_interrupted_checkpoint_is_resumed(tmp_path):
    path = copied("interrupted", tmp_path)
    expected = recorded("interrupted")
    assert engine.load(path).n_runs == expected["n_runs"]
    resumed = engine.meeting_times(CUBE, expected["n_runs"] + MORE, checkpoint=path)
    assert counts(resumed) == expected["extended"]


def test_a_study_is_read_back_and_no_case_is_computed_again(tmp_path, monkeypatch):
    def saved_cases():
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in out.glob("cases/*")}

    monkeypatch.setattr("engine.studies.figures.render", lambda points: ())  # it is slow
    out = shutil.copytree(SAVED / "study", tmp_path / "study")
    old = pd.read_csv(out / "results.csv", dtype=str)
    if not SAME_BYTECODE:  # the last sweep's chain would be a new case
        text = (out / "study.toml").read_text()
        (out / "study.toml").write_text(text.rpartition("[[sweep]]")[0])
        old = old[:-1].drop(columns="script")
    before = saved_cases()
    engine.study(out / "study.toml", out)
    assert saved_cases() == before
    new = pd.read_csv(out / "results.csv", dtype=str)
    numbers = dict.fromkeys(["mean", *old.filter(like="standard_error")], float)
    pd.testing.assert_frame_equal(new[old.columns].astype(numbers), old.astype(numbers))


def interrupted(path):
    """Leave the checkpoint of a long job, as Ctrl-C does."""

    def press():
        while not (path.exists() and path.stat().st_size):
            time.sleep(0.01)
        _thread.interrupt_main()

    threading.Thread(target=press).start()
    with pytest.raises(KeyboardInterrupt):
        engine.meeting_times(CUBE, 10**10, rng=1, checkpoint=path)
    return engine.load(path)


def write():
    assert engine.__version__ == SAVED.name
    records = {}
    for name, (chain, options) in JOBS.items():
        times = engine.meeting_times(chain, RUNS, rng=1, **options)
        times.save(SAVED / f"{name}.npz")
        records[name] = {"printed": printed(times), "extended": counts(times.extend(MORE))}
    times = engine.MeetingTimes.from_array([12, 15, 12, np.inf], lag=10, includes_lag=True)
    times.save(SAVED / "from-array.npz")
    records["from-array"] = {"printed": printed(times)}
    times = interrupted(SAVED / "interrupted.npz")
    records["interrupted"] = {"n_runs": times.n_runs, "extended": counts(times.extend(MORE))}
    rows = [f'"{name}": {json.dumps(row, separators=(",", ":"))}' for name, row in records.items()]
    (SAVED / "recorded.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
    engine.study(SAVED / "study" / "study.toml", SAVED / "study")
    shutil.rmtree(SAVED / "study" / "plots")


if __name__ == "__main__":
    write()
