"""Saved results, `extend` and checkpoints."""

import errno
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from cases import DENSE, each_case
from engine._kernels.rng.versions import VERSIONS
from support import same_counts

import engine
from engine.chains.base import Record
from engine.meeting import simulation, storage
from engine.runtime.scheduling import Resources

CUBE = engine.Hypercube(5)
SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "times.npz"


def rewrite(path, **changes):
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes()) | changes
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@each_case
def test_a_loaded_result_extends_to_the_counts_of_one_long_job(case, path):
    x, y = case.start(case.x), case.start(case.y)
    scopes = [{"x0": x}, {"x0": engine.RANDOM, "lag": 2}, {"x0": x, "y0": y, "max_steps": 3}]
    for options in scopes + [{}] * case.has_worst:
        short = engine.meeting_times(case.chain, 301, rng=2**70, **options)
        short.save(path)
        loaded = engine.load(path)
        assert (str(loaded), loaded.max_steps) == (str(short), short.max_steps)
        whole = engine.meeting_times(case.chain, 1000, rng=2**70, **options)
        assert same_counts(loaded.extend(699), whole)


def test_labels_survive(path):
    labels = ["=1+1", 7, ("a", (1, 2)), np.int64(9)]
    engine.meeting_times(engine.FiniteChain(DENSE, labels), 10, x0=[0.5, 0, 0, 0.5]).save(path)
    assert engine.load(path)._job.chain.labels == tuple(labels)
    graph = nx.grid_2d_graph(2, 3)
    engine.meeting_times(engine.Matchings(graph), 10, x0=[((0, 0), (0, 1))]).save(path)
    assert engine.load(path)._job.chain.graph.labels == tuple(graph)


def test_a_custom_chain_is_passed_again_to_extend(path):
    options = {"x0": [0], "y0": [5], "rng": 0}
    engine.meeting_times(engine.examples.lazy_cycle(10), 100, **options).save(path)
    with pytest.raises(ValueError, match="lacks its chain"):
        engine.load(path).extend(1)
    with pytest.raises(ValueError, match="another chain"):
        engine.load(path, engine.examples.lazy_cycle(11))
    engine.load(path).save(path)  # keeps what identifies the chain
    chain = engine.examples.lazy_cycle(10)
    assert same_counts(
        engine.load(path, chain).extend(50), engine.meeting_times(chain, 150, **options)
    )


@pytest.mark.parametrize("file", sorted(SAVED.glob("*.npz")), ids=lambda file: file.stem)
def test_files_of_every_format_version_open_whole(file):
    """Each fixture holds 200 runs from seed 1; while streams keep their version, so do the runs."""
    times = engine.load(file)
    assert (times.n_runs, times.seed) == (200, 1)
    assert str(times) == file.with_suffix(".txt").read_text().strip()
    assert times._job.chain.fingerprint() == times._recipe[0]["chain"]["fingerprint"]
    assert bool(times._changed_streams()) == file.name.startswith("v1-")
    if not times._changed_streams():
        again = simulation.run(times._job, 200, times.max_steps, 1, Resources())
        assert same_counts(times, again)


def test_there_is_a_fixture_of_the_current_format():
    assert list(SAVED.glob(f"v{storage.VERSION}-*.npz"))


def test_a_new_version_of_one_scheme_stops_only_the_jobs_that_used_it(path, monkeypatch):
    engine.meeting_times(CUBE, 10).save(path)
    lagged = path.with_name("lagged.npz")
    engine.meeting_times(CUBE, 10, x0=engine.RANDOM, lag=3).save(lagged)
    assert set(engine.load(lagged)._streams) == {"Jumps", "SiteScan", "words"}
    monkeypatch.setitem(VERSIONS, "SiteScan", 99)
    assert engine.load(path).extend(1).n_runs == 11
    with pytest.raises(ValueError, match="SiteScan streams of version 2"):
        engine.load(lagged).extend(1)


def test_a_job_names_its_coupling_of_all_starts(path):
    engine.meeting_times(CUBE, 10).save(path)
    job = json.loads(np.load(path)["header"].tobytes())["job"]
    assert job["coupling"] == "worst pair"
    rewrite(path, job=job | {"coupling": "retired"})
    assert engine.load(path).n_runs == 10
    with pytest.raises(ValueError, match="this release has replaced"):
        engine.load(path).extend(1)


def test_a_chain_s_arrays_reach_its_fingerprint():
    class Weighted(engine.Hypercube):
        def to_record(self):
            return Record(super().to_record().settings, {"weights": self.weights})

    chains = [Weighted(2) for _ in range(3)]
    for chain, last in zip(chains, (1.0, 1.0, -1.0), strict=True):
        chain._set(weights=np.array([1.0, last]))
    assert chains[0].fingerprint() == chains[1].fingerprint() != chains[2].fingerprint()


def test_damage_anywhere_is_an_error_or_harmless(path):
    times = engine.meeting_times(engine.FiniteChain(DENSE), 100, x0=0, y0=1, rng=0)
    times.save(path)
    whole, refused = path.read_bytes(), 0
    flips = (whole[:i] + bytes([whole[i] ^ 0x21]) + whole[i + 1 :] for i in range(0, len(whole), 3))
    for content in [*flips, whole[:-1], whole[:100], b"", b"hello"]:
        path.write_bytes(content)
        try:
            assert same_counts(engine.load(path), times)
        except ValueError as error:
            refused += "damaged" in str(error)
    assert refused > len(whole) // 6


def test_a_newer_format_and_other_streams_are_refused(path):
    engine.meeting_times(CUBE, 10).save(path)
    rewrite(path, streams={"Jumps": 0})
    with pytest.raises(ValueError, match="streams of version 0"):
        engine.load(path).extend(1)
    with pytest.raises(ValueError, match="streams of version 0"):
        engine.meeting_times(CUBE, 20, checkpoint=path)
    rewrite(path, version=storage.VERSION + 1)
    with pytest.raises(ValueError, match="upgrade"):
        engine.load(path)


def test_a_stored_start_is_checked_before_a_kernel_sees_it(path):
    engine.meeting_times(engine.FiniteChain(DENSE), 10, x0=0, y0=1).save(path)
    np.savez(path, **dict(np.load(path)) | {"start0": np.int32([[10**9]])})
    with pytest.raises(ValueError, match="damaged"):
        engine.load(path)


@pytest.mark.parametrize("arguments", [[5], {"n": {"range": []}}])
def test_a_header_of_the_wrong_shape_is_damage(path, arguments):
    engine.meeting_times(CUBE, 10).save(path)
    rewrite(path, chain={"kind": "Hypercube", "arguments": arguments})
    with pytest.raises(ValueError, match="damaged"):
        engine.load(path)


def test_a_finished_checkpoint_is_the_result_and_lends_its_seed(path):
    first = engine.meeting_times(CUBE, 1000, checkpoint=path)
    assert same_counts(engine.load(path), first)
    assert same_counts(engine.meeting_times(CUBE, 1000, checkpoint=path), first)
    assert same_counts(engine.meeting_times(CUBE, 1500, checkpoint=path), first.extend(500))


@pytest.mark.parametrize(
    "change",
    [{"chain": engine.Hypercube(6)}, {"rng": 1}, {"max_steps": 7}, {"x0": [0] * 5}, {"n_runs": 99}],
    ids=lambda change: next(iter(change)),
)
def test_the_checkpoint_of_another_job_is_left_untouched(path, change):
    call = {"chain": CUBE, "n_runs": 100, "rng": 0, "checkpoint": path}
    engine.meeting_times(**call)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="left as it is"):
        engine.meeting_times(**call | change)
    assert path.read_bytes() == before


def test_a_finished_checkpoint_names_the_assumptions_of_the_call(path):
    chain = engine.examples.lazy_cycle(10)
    call = {"chain": chain, "n_runs": 100, "x0": [0], "y0": [5], "checkpoint": path}
    first = engine.meeting_times(**call)
    rewrite(path, claim=vars(first.claim) | {"caveat": ""})
    assert engine.meeting_times(**call).claim.caveat == first.claim.caveat != ""


def test_a_checkpoint_of_format_1_is_returned_if_finished_and_never_extended(path):
    shutil.copy(SAVED / "v1-streams2-colorings.npz", path)
    before = path.read_bytes()
    saved = engine.load(path)
    assert same_counts(engine.meeting_times(saved._job.chain, 200, checkpoint=path), saved)
    with pytest.raises(ValueError, match=r"earlier release.*not extended"):
        engine.meeting_times(saved._job.chain, 300, checkpoint=path)
    assert path.read_bytes() == before


def test_a_result_opens_even_if_its_arguments_are_refused_today(path, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr("engine.chains.pairwise._STRONGEST", np.inf)
        times = engine.meeting_times(
            engine.Ising(nx.path_graph(2), 1e12), 10, x0=[1, -1], y0=1, max_steps=9
        )
    times.save(path)
    assert str(engine.load(path)) == str(times)


def test_another_kind_of_file_is_left_untouched(path):
    path.write_text("my thesis")
    with pytest.raises(ValueError, match="left as it is"):
        engine.meeting_times(CUBE, 10, checkpoint=path)
    assert path.read_text() == "my thesis"


def test_a_full_disk_leaves_the_last_good_checkpoint(path, monkeypatch):
    def fill_up(file, **_):
        file.write(b"half a file")
        raise OSError(errno.ENOSPC, "No space left on device")

    good = engine.meeting_times(CUBE, 100, rng=0, checkpoint=path)
    monkeypatch.setattr(np, "savez", fill_up)
    with pytest.raises(OSError, match=r"No space left.*times\.npz"):
        engine.meeting_times(CUBE, 10**6, rng=0, checkpoint=path)
    assert same_counts(engine.load(path), good)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_killed_job_resumes_to_the_counts_of_an_unbroken_one(path):
    command = f"-m engine bound hypercube 64 --runs 1e12 --checkpoint {path}"
    with subprocess.Popen([sys.executable, *command.split()]) as child:
        try:
            while not path.exists() or engine.load(path).n_runs < 1000:
                assert child.poll() is None
                time.sleep(0.1)
        finally:
            child.send_signal(signal.SIGKILL)
    chain, n_runs = engine.Hypercube(64), engine.load(path).n_runs + 12_345
    resumed = engine.meeting_times(chain, n_runs, checkpoint=path)
    assert same_counts(resumed, engine.meeting_times(chain, n_runs, rng=resumed.seed))
