"""The launcher, on a real card if there is one, and otherwise on a pretended one."""

import subprocess
import sys
import threading

import numpy as np
import pytest
from cases import DENSE
from gpu_jobs import WIDE_ROWS, assert_same_counts, counts
from pretend import HAS_GPU, Card, launcher

import engine
from engine.jobs.planning import plan
from engine.runtime import gpu
from engine.runtime.batch import Batch, StoppedError
from engine.runtime.context import Context
from engine.runtime.kernel import Kernel
from engine.runtime.scheduling import Resources

JOBS = {
    "cube-worst": (engine.Hypercube(20), {}),
    "finite-worst": (engine.FiniteChain(DENSE), {}),
    "finite-large": (engine.FiniteChain(WIDE_ROWS), {}),
    "finite-pair": (engine.FiniteChain(DENSE), {"x0": 0, "y0": 3}),
    "finite-lag": (engine.FiniteChain(DENSE), {"x0": 0, "lag": 3}),
}


@pytest.fixture(autouse=True)
def _card(monkeypatch):
    if not HAS_GPU:
        Card("sm_90", monkeypatch)


@pytest.fixture
def launches(monkeypatch):
    seen = []
    arguments = launcher.Resident.arguments

    def record(*args):
        seen.append(arguments(*args))
        return seen[-1]

    monkeypatch.setattr(launcher.Resident, "arguments", record)
    return seen


def job_named(name):
    chain, options = JOBS[name]
    return plan(chain, Context(), **options)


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
    monkeypatch.setattr(launcher, "MOST_THREADS", 5)
    monkeypatch.setattr(launcher, "_BINS", bins)
    values, _, n_unmet = assert_same_counts(job_named("cube-worst"), 300, 90)
    assert min(values) < 60 < 80 < max(values)
    assert n_unmet


def test_tables_are_uploaded_once_for_many_chunks(monkeypatch, launches):
    monkeypatch.setattr(launcher, "MOST_THREADS", 3)
    assert_same_counts(job_named("finite-worst"), 80)
    assert len(launches) > 2
    assert len({id(launch.scheme) for launch in launches}) == 1


def test_a_thread_takes_many_pairs_of_a_matrix(monkeypatch, launches):
    monkeypatch.setattr(launcher, "MOST_THREADS", 40)
    assert_same_counts(job_named("finite-lag"), 301)
    assert max(launch.share for launch in launches) > 1


def test_launches_fit_a_small_card(monkeypatch, launches):
    monkeypatch.setattr(launcher, "_free_memory", lambda: 240_000)
    assert_same_counts(job_named("finite-large"), 150)
    assert 32 < max(launch.threads for launch in launches) < 150
    for launch in launches:
        arrays = launch.pool, launch.runs, launch.x, launch.y, launch.times
        assert sum(array.nbytes for array in arrays) <= 120_000


def test_a_card_too_small_for_one_warp(monkeypatch):
    monkeypatch.setattr(launcher, "_free_memory", lambda: 10)
    with pytest.raises(ValueError, match=r"32 runs, the fewest .* need .* MB on it"):
        counts(job_named("finite-large"), Resources(device="cuda"), 10, 100)


def test_a_wrong_gpu_stops_the_job(monkeypatch):
    call = launcher.Resident.__call__

    def last_run_is_wrong(self, span, runs, x, y, times, stop):
        call(self, span, runs, x, y, times, stop)
        times[-1:] += 1

    monkeypatch.setattr(launcher.Resident, "__call__", last_run_is_wrong)
    with pytest.raises(gpu.MismatchError, match=r"1 of 32 runs compared \(run 99 has"):
        counts(job_named("cube-worst"), Resources(device="cuda"), 100, 1000)


def test_a_stop_reaches_a_running_kernel(monkeypatch):
    never_meets = plan(engine.FiniteChain(np.eye(2)), Context(), 0, 1)
    stop, relaying = np.zeros(1, np.uint8), launcher.Resident._relaying

    def stop_soon(*args):
        threading.Timer(0.1, stop.fill, [1]).start()
        return relaying(*args)

    monkeypatch.setattr(launcher.Resident, "_relaying", stop_soon)
    with pytest.raises(StoppedError):
        gpu.on_gpu(never_meets.task(7, 1 << 60).function)(Batch(7, np.arange(4), stop))


def test_the_cpu_still_compiles_after_the_gpu():
    assert_same_counts(job_named("cube-worst"), 1)
    worst = engine.Hypercube(1).worst_start()
    fresh = Kernel(worst.kernel.scheme, portable=False)
    narrow = worst.x.astype(np.int8)  # a signature that nothing else has compiled
    assert Batch(7, np.arange(20)).meet(fresh, narrow, narrow, 9).tolist() == [1] * 20


def test_no_gpu(monkeypatch):
    monkeypatch.setattr(launcher.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match=r"no usable NVIDIA GPU.*\[cuda\]"):
        gpu.require()


def test_no_numba_cuda(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    with pytest.raises(ValueError, match=r"needs numba-cuda.*\[cuda\]"):
        gpu.require()


def test_a_custom_chain_is_refused():
    def step(x, rng, params):
        x[0] = rng.integers(3)

    job = plan(engine.CustomChain(step), Context(), [0], [1])
    with pytest.raises(ValueError, match="only the built-in chains"):
        gpu.on_gpu(job.task(0, 10).function)(Batch(0, np.arange(1)))


def test_the_cpu_does_not_load_cuda():
    script = (
        "import sys, engine, engine.runtime.gpu; engine.meeting_times(engine.Hypercube(4), 10);"
        "print([name for name in sys.modules if name.startswith(('cuda', 'numba.cuda'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
