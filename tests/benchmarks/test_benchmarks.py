"""The benchmarks run, and their verdicts are sound. Nothing here depends on a clock."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import engine

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT))  # the benchmarks are not installed

from benchmarks import cases, compare, jobs, native, plot, rivals, verdict  # noqa: E402

OLD = Path("revision")
ALL = dict.fromkeys(jobs.COMPARED, 1)
ALL_BUT_ONE = dict.fromkeys(jobs.COMPARED[1:], 1)


class MadeUp:
    """A worker whose jobs cost what the table says, on a noisy host with occasional stalls."""

    def __init__(self, tree, costs, rng):
        self.tree, self.costs, self.rng = tree, costs, rng

    def ask(self, name, count=None, seed=0):
        if name not in self.costs:
            raise compare.JobError(self.tree, "no such job")
        if count is None:
            return 10
        stall = 3 if self.rng.random() < 0.03 else 1
        return count * self.costs[name] * stall * self.rng.lognormal(0, 0.04)

    def close(self):
        pass


def use_costs(monkeypatch, old, new):
    rng = np.random.default_rng(0)
    monkeypatch.setattr(compare, "_check_out", lambda revision: OLD)
    monkeypatch.setattr(
        compare, "Worker", lambda tree: MadeUp(tree, old if tree == OLD else new, rng)
    )


@pytest.mark.parametrize(("factor", "flagged"), [(0.5, 0), (1, 0), (1.08, 0), (1.25, 100)])
def test_only_a_real_slowdown_is_flagged(monkeypatch, factor, flagged):
    names = list(map(str, range(100)))
    use_costs(monkeypatch, dict.fromkeys(names, 1), dict.fromkeys(names, factor))
    assert list(compare.compare(OLD, names).values()).count("SLOWER") == flagged


@pytest.mark.parametrize(
    ("old", "new", "status", "words"),
    [
        (ALL, ALL, 0, f"no slowdown in the {len(ALL)} of {len(ALL)} jobs"),
        (ALL_BUT_ONE, ALL, 0, f"no slowdown in the {len(ALL) - 1} of {len(ALL)} jobs"),
        ({}, ALL, 1, "nothing was compared"),
        (ALL, ALL_BUT_ONE, 1, f"slower or broken: {jobs.COMPARED[0]}\n"),
        (ALL_BUT_ONE, ALL_BUT_ONE, 1, "BROKEN"),
        (ALL, ALL | {jobs.COMPARED[0]: 2}, 1, "SLOWER"),
    ],
)
def test_a_comparison_passes_only_on_evidence(monkeypatch, capsys, old, new, status, words):
    use_costs(monkeypatch, old, new)
    assert compare.main(["revision"]) == status
    assert words in capsys.readouterr().out


def test_the_default_jobs_exist():
    assert set(jobs.COMPARED) <= set(jobs.JOBS)


def test_the_jobs_use_only_public_names():
    source = "".join(path.read_text() for path in (ROOT / "benchmarks").glob("*.py"))
    imports = re.findall(r"from engine\b.*|import engine\..*", source)
    assert imports == ["from engine.exact import blocks"]  # the sparse product has no public call
    members = set(re.findall(r"\bchain\.(\w+)", source))
    assert members <= {"worst_couplings", "simulate_indices"}  # the second is QuantEcon's
    assert set(re.findall(r"\bengine\.(\w+)", source)) <= {*engine.__all__, "__file__"}


def test_custom_chains_have_the_target_that_the_manual_gives():
    (target,) = {case.target for name, case in cases.CASES.items() if name.startswith("custom")}
    row = f"| `custom` | the chains of `engine.examples` | {target}x C |"
    assert row in (ROOT / "docs" / "benchmarking.md").read_text("utf-8")


def test_the_sign_test_needs_28_slow_rounds_of_36():
    assert verdict.is_slower([1.11] * 28 + [0.1] * 8)
    assert not verdict.is_slower([100] * 27 + [1] * 9)
    assert not verdict.is_slower([100] * 9)
    assert not verdict.is_slower([])


def test_an_unknown_revision_is_refused():
    with pytest.raises(SystemExit, match="no-such-revision"):
        compare._check_out("no-such-revision")


@pytest.mark.parametrize("name", ["core: hypercube 64", "two threads: hypercube"])
def test_c_is_skipped_without_a_compiler(monkeypatch, name):
    monkeypatch.setattr(native, "COMPILER", None)
    row = rivals.JOBS[name]().judge()
    assert (row.met, row.detail) == (None, "there is no C compiler")


def test_the_plot_follows_commits_on_the_latest_machine(tmp_path):
    (tmp_path / "runs").mkdir()
    runs = [("c", 3, "other", 9), ("b", 2, "this", 20), ("a", 1, "this", 10)]
    for i, (commit, day, hardware, speed) in enumerate(runs):
        run = {
            "datetime": f"2025-02-0{i + 1}",
            "commit_info": {"time": f"2025-01-0{day}T00:00:00+00:00"},
            "machine_info": {"engine": {"commit": commit, "hardware": hardware, "threads": 1}},
            "benchmarks": [{"name": "group: job", "extra_info": {"runs_per_second": speed}}],
        }
        (tmp_path / "runs" / f"000{i}.json").write_text(json.dumps(run))
    speeds, machine = plot.history(tmp_path)
    assert list(speeds.index) == ["a", "b"]
    assert list(plot.draw(speeds, machine).axes[0].lines[0].get_ydata()) == [1, 2]


def test_the_suite_runs_tiny(tmp_path):
    """It also holds each C coupling to the engine's mean, where there is a compiler."""
    command = [sys.executable, "-m", "pytest", "benchmarks/test_suite.py", "-q"]
    options = ["--benchmark-quiet", "--benchmark-autosave", f"--benchmark-storage={tmp_path}"]
    # Under xdist's variables, pytest-benchmark would switch itself off.
    environment = {key: value for key, value in os.environ.items() if "PYTEST" not in key}
    done = subprocess.run(
        [*command, *options],
        cwd=ROOT,
        env=environment | {"BENCH_TINY": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| core: hypercube 64 |" in done.stdout
    speeds, _ = plot.history(tmp_path)
    assert {"core: hypercube 64", "command: study"} <= set(speeds.columns)
    assert f"{len(speeds.columns)} passed" in done.stdout  # every job is saved
    assert (speeds > 0).all(axis=None)
