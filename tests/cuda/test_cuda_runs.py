"""Jobs on a GPU give the CPU's counts. With no GPU, `test_cuda.py` runs these in the simulator."""

import os
import signal
import subprocess
import sys
import threading

import networkx as nx
import numpy as np
import pytest
from cases import CASES, DENSE
from engine._kernels.jit import compiled
from test_stream_fixtures import JOBS as RECORDED

import engine
from engine.jobs.planning import plan
from engine.runtime import gpu
from engine.runtime.batch import Batch, StoppedError
from engine.runtime.scheduling import Resources

pytest.importorskip("numba_cuda")
from engine._kernels.gpu import launcher as cuda

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
pytestmark = pytest.mark.skipif(not cuda.available(), reason="needs an NVIDIA GPU")
on_hardware = pytest.mark.skipif(SIMULATED, reason="the simulator would add nothing")

ONE = Resources(1)
CARD = Resources(device="cuda") if cuda.available() else None
TORUS = engine.Colorings(nx.grid_2d_graph(6, 6, periodic=True), 17)
RANDOM = {"x0": engine.RANDOM, "y0": engine.RANDOM}
JOBS = {
    "cube-worst": (engine.Hypercube(20), {}),
    "cube-pair": (engine.Hypercube(20, "active"), RANDOM),
    "colorings-worst": (TORUS, {}),
    "colorings-pair": (TORUS, RANDOM),
    "finite-worst": (engine.FiniteChain(DENSE), {}),
    "finite-pair": (engine.FiniteChain(DENSE), {"x0": 0, "y0": 3}),
    "finite-lag": (engine.FiniteChain(DENSE), {"x0": 0, "lag": 3}),
}

DENSE_GRAPH = nx.gnp_random_graph(125, 0.5, seed=1)
LARGE = nx.grid_2d_graph(16, 16, periodic=True)
HUB = nx.wheel_graph(30)
BOUNDING = {"coupling": "bounding"}
# With the recorded jobs, these have every scheme on every class of graph.
OTHERS = {
    "ising-gnp": (engine.Ising(DENSE_GRAPH, 0.01), {}),
    "ising-gnp-sweeps": (engine.Ising(DENSE_GRAPH, 0.01, scan="systematic"), {}),
    "hardcore-gnp": (engine.HardCore(DENSE_GRAPH, 0.01), {}),
    "colorings-gnp": (engine.Colorings(DENSE_GRAPH, 400), RANDOM),
    "heat-bath-gnp": (engine.Colorings(DENSE_GRAPH, 400, "heat-bath"), RANDOM),
    "colorings-edgeless": (engine.Colorings(nx.empty_graph(70), 3), {}),
    "colorings-large": (engine.Colorings(LARGE, 17), RANDOM),
    "colorings-worst-sweeps": (engine.Colorings(LARGE, 17, scan="systematic"), BOUNDING),
    "colorings-reserve-sweeps": (engine.Colorings(LARGE, 17, scan="systematic"), {}),
    "colorings-worst-q40": (engine.Colorings(HUB, 40), BOUNDING),
    "colorings-reserve-q40": (engine.Colorings(HUB, 40), {}),
    "colorings-worst-q1000": (engine.Colorings(HUB, 1000), {}),
    "heat-bath-sweeps": (engine.Colorings(LARGE, 17, "heat-bath", scan="systematic"), RANDOM),
    "ising-large": (engine.Ising(LARGE, 0.2), {}),
    "ising-large-sweeps": (engine.Ising(LARGE, 0.2, scan="systematic"), {"x0": engine.RANDOM}),
    "hardcore-hub": (engine.HardCore(HUB, 0.5), {}),
    "matchings-sweeps": (engine.Matchings(LARGE, 0.3, scan="systematic"), {}),
}
EVERY_SCHEME = OTHERS | {name: job for name, job in RECORDED.items() if "custom" not in name}


@pytest.fixture(autouse=True)
def _thread_body_on_the_cpu(monkeypatch):
    """The simulator cannot run intrinsics, so its threads call their body compiled for the CPU."""
    body = cuda.thread

    def thread(*args):
        args = cuda.each_leaf(lambda leaf: getattr(leaf, "_ary", leaf), args)
        compiled(body, *args)(*args)

    if SIMULATED:
        monkeypatch.setattr(cuda, "thread", thread)
        monkeypatch.setattr(cuda, "_LEAST_BLOCKS", 2)


@pytest.fixture
def launches(monkeypatch):
    seen, arguments = [], cuda.Resident.arguments

    def record(*args):
        seen.append(arguments(*args))
        return seen[-1]

    monkeypatch.setattr(cuda.Resident, "arguments", record)
    return seen


def job_named(name):
    chain, options = JOBS[name]
    return plan(chain, ONE, **options)


def counts(job, resources, n_runs, max_steps, first=0):
    tally = resources.total(job.task(7, max_steps), n_runs, first=first)
    return tally.values.tolist(), tally.counts.tolist(), tally.n_unmet


def assert_same_counts(job, n_runs, max_steps=10**6, first=0):
    found = counts(job, CARD, n_runs, max_steps, first)
    assert found == counts(job, ONE, n_runs, max_steps, first)
    return found


def times(job, batch, max_steps):
    if not job.starts:
        return batch.meet(*job.worst_start[:3], max_steps)
    return batch.meet(*job.chain.meeting(job.coupling, *job.pairs(batch)[:2]), max_steps)


@pytest.mark.parametrize("n_runs", [1, 101])
@pytest.mark.parametrize("name", JOBS)
def test_counts_equal_the_cpus(name, n_runs):
    assert_same_counts(job_named(name), n_runs)


def test_capped_runs_from_the_middle_of_a_job():
    values, _, n_unmet = assert_same_counts(job_named("cube-worst"), 300, 70, first=100)
    assert values
    assert n_unmet


@pytest.mark.parametrize("bins", [70, 200])
def test_later_chunks_are_counted_on_the_card(bins, monkeypatch):
    monkeypatch.setattr(cuda, "MOST_THREADS", 5)
    monkeypatch.setattr(cuda, "_BINS", bins)
    values, _, n_unmet = assert_same_counts(job_named("cube-worst"), 300, 90)
    assert min(values) < 60 < 80 < max(values)
    assert n_unmet


def test_tables_are_uploaded_once_for_many_chunks(monkeypatch, launches):
    monkeypatch.setattr(cuda, "MOST_THREADS", 3)
    assert_same_counts(job_named("finite-worst"), 80)
    assert len(launches) > 2
    assert len({id(launch.scheme) for launch in launches}) == 1
    assert max(launch.threads for launch in launches) == 3


@pytest.mark.parametrize("name", ["colorings-pair", "colorings-worst"])
def test_launches_fit_a_small_card(name, monkeypatch, launches):
    monkeypatch.setattr(cuda, "_free_memory", lambda: 50_000)
    monkeypatch.setattr(cuda, "_MOST_SHARED", 0)
    assert_same_counts(job_named(name), 150)
    assert 1 < max(launch.n_runs for launch in launches) < 150
    for launch in launches:
        arrays = launch.pool, launch.runs, launch.x, launch.y, launch.times
        assert sum(array.nbytes for array in arrays) < 25_100


def test_a_card_too_small_for_one_run(monkeypatch):
    monkeypatch.setattr(cuda, "_free_memory", lambda: 10)
    with pytest.raises(ValueError, match=r"one run needs .* MB on the GPU"):
        counts(job_named("colorings-worst"), CARD, 10, 100)


def test_a_wrong_gpu_stops_the_job(monkeypatch):
    call = cuda.Resident.__call__

    def last_run_is_wrong(self, span, runs, x, y, times, stop):
        call(self, span, runs, x, y, times, stop)
        times[-1:] += 1

    monkeypatch.setattr(cuda.Resident, "__call__", last_run_is_wrong)
    with pytest.raises(gpu.MismatchError, match=r"1 of 32 runs compared \(run 99 has"):
        counts(job_named("cube-worst"), CARD, 100, 1000)


def test_a_stop_reaches_a_running_kernel(monkeypatch):
    never_meets = plan(engine.FiniteChain(np.eye(2)), ONE, 0, 1)
    stop, relaying = np.zeros(1, np.uint8), cuda.Resident._relaying

    def stop_soon(*args):
        threading.Timer(0.1, stop.fill, [1]).start()
        return relaying(*args)

    monkeypatch.setattr(cuda.Resident, "_relaying", stop_soon)
    with pytest.raises(StoppedError):
        gpu.on_gpu(never_meets.task(7, 1 << 60).function)(Batch(7, np.arange(4), stop))


@on_hardware
def test_ctrl_c_ends_a_job_that_would_never_end():
    script = """
import numpy as np, engine
from engine._kernels.gpu import launcher as cuda
relaying = cuda.Resident._relaying
def announce(*args):
    print(flush=True)
    return relaying(*args)
def run(max_steps):
    engine.meeting_times(chain, 10**7, x0=0, y0=1, max_steps=max_steps, device="cuda")
chain = engine.FiniteChain(np.eye(2))
run(1)
cuda.Resident._relaying = announce
try:
    run(1 << 50)
except KeyboardInterrupt:
    run(1)  # the card is free again
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        try:
            for _ in "rehearsal", "first chunk":
                assert child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert child.wait(60) == 0
        finally:
            child.kill()


@on_hardware
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_contract_case(case):
    if isinstance(case.chain, engine.CustomChain):
        pytest.skip("a GPU runs only the built-in chains")
    x0, y0 = case.start(case.x), case.start(case.y)
    for coupling in case.chain.couplings:
        assert_same_counts(plan(case.chain, ONE, x0, y0, coupling=coupling), 20_000, 1000)
    if case.has_worst:
        assert_same_counts(plan(case.chain, ONE), 20_000, 1000)


@on_hardware
@pytest.mark.parametrize("name", EVERY_SCHEME)
def test_every_scheme_run_for_run(name):
    chain, options = EVERY_SCHEME[name]
    job, batch = plan(chain, ONE, **options), (7, np.arange(5, 3005))
    expected = times(job, Batch(*batch), 20_000)
    assert len(set(expected)) > 1
    np.testing.assert_array_equal(times(job, gpu.GpuBatch(*batch), 20_000), expected)


@on_hardware
@pytest.mark.parametrize("options", [{}, RANDOM])
def test_a_state_too_large_for_shared_memory(options, launches):
    chain = engine.Ising(nx.grid_2d_graph(100, 100, periodic=True), 0.1)
    assert_same_counts(plan(chain, ONE, **options), 300)
    assert not any(launch.on_chip for launch in launches)


@on_hardware
@pytest.mark.parametrize("name", JOBS)
def test_a_full_card(name):
    assert_same_counts(job_named(name), 2_500_000)
