"""The launcher, on a real card if there is one, and otherwise on a pretended one."""

import subprocess
import sys
import threading
from unittest.mock import Mock

import numpy as np
import pytest
from cases import DENSE
from gpu_jobs import SMALL, TORUS, WIDE_ROWS, assert_same_counts, counts, torus
from pretend import HAS_GPU, Card, card, launcher, resident

import engine
from engine.jobs.planning import plan
from engine.runtime import gpu, scheduling
from engine.runtime.batch import Batch, StoppedError
from engine.runtime.context import Context
from engine.runtime.kernel import Kernel
from engine.runtime.scheduling import Resources, Task

JOBS = {
    "cube-worst": (engine.Hypercube(20), {}),
    "finite-worst": (engine.FiniteChain(DENSE), {}),
    "finite-large": (engine.FiniteChain(WIDE_ROWS), {}),
    "finite-pair": (engine.FiniteChain(DENSE), {"x0": 0, "y0": 3}),
    "finite-lag": (engine.FiniteChain(DENSE), {"x0": 0, "lag": 3}),
    "random-lag": (engine.Colorings(SMALL, 13), {"x0": engine.RANDOM, "lag": 5}),
    "fixed-lag": (engine.HardCore(SMALL, 0.3), {"x0": [0] * 10, "lag": 5}),
    "exact-partner": (engine.HardCore(SMALL, 0.3), {"x0": [0] * 10}),
    "cube-lag": (engine.Hypercube(20), {"x0": [0] * 20, "lag": 5}),
}


@pytest.fixture(autouse=True)
def _card(monkeypatch):
    if not HAS_GPU:
        Card("sm_90", monkeypatch)


@pytest.fixture
def pretended(monkeypatch):
    return Card("sm_90", monkeypatch)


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
    monkeypatch.setattr(card.cuda.current_context(), "get_memory_info", lambda: Mock(free=240_000))
    assert_same_counts(job_named("finite-large"), 150)
    assert 32 < max(launch.threads for launch in launches) < 150
    for launch in launches:
        arrays = launch.pool, launch.runs, launch.x, launch.y, launch.times
        assert sum(array.nbytes for array in arrays) <= 120_000


def test_one_pool_serves_every_launch_of_a_job(pretended, monkeypatch):
    monkeypatch.setattr(launcher, "LEAST_RUNS", 100)
    pretended.free = 60_000
    assert_same_counts(job_named("random-lag"), 200)
    assert len(pretended.launches) > 30
    assert pretended.pools == [30_000]
    assert pretended.free == 60_000  # the job gave it back


def test_a_chunk_that_needs_many_launches_of_a_large_state(pretended, monkeypatch):
    monkeypatch.setattr(pretended, "execute", lambda *_: None)
    monkeypatch.setattr(
        pretended, "allocate", lambda size, real=pretended.allocate: real(size % (1 << 20))
    )
    kernel, x, y, _ = engine.Ising(torus(200, 200), 0.2).worst_start()
    on_card = resident(kernel)
    n_tables = pretended.n_tables
    pretended.free = 8 << 30
    Batch(7, np.arange(1 << 18)).meet(on_card, x, y, 1)
    assert len(pretended.launches) > 2
    assert (pretended.pools, pretended.n_tables) == ([4 << 30], n_tables)


@pytest.mark.parametrize("name", ["random-lag", "fixed-lag", "finite-lag"])
def test_starts_stay_on_the_card(name, pretended, monkeypatch):
    monkeypatch.setattr(launcher, "LEAST_RUNS", 40)
    assert_same_counts(job_named(name), 100)
    assert {
        shape[0] for shape in pretended.copies if shape[1:] == (job_named(name).chain.state_size,)
    } == {1}


def test_wrong_starts_on_the_card_stop_the_job(monkeypatch):
    job = job_named("fixed-lag")
    run = launcher.Resident._run

    def too_far(self, span, *args):
        return run(self, span._replace(end=span.end + 20), *args)

    monkeypatch.setattr(launcher.Resident, "_run", too_far)
    with pytest.raises(gpu.MismatchError):
        counts(job, Resources(device="cuda"), 40, 1000)


def test_a_sampler_with_no_form_for_a_gpu_runs_on_the_cpu():
    chain = engine.Colorings(torus(11, 11), 6)
    job = plan(chain, Context(), chain.extremes()[0][0])
    batch = Batch(7, np.arange(3))
    np.testing.assert_array_equal(gpu.on_gpu(job.pairs)(batch)[1], job.pairs(batch)[1])


@pytest.mark.parametrize(("latency", "longest"), [(1e-3, 0.8), (0.5, 2.0), (5.0, 20.0)])
def test_chunks_are_sized_by_time(latency, longest, monkeypatch):
    def on_a_card(task, first, end, stop):  # it has room for 50,000 runs at once
        return end - first, latency * max((end - first) / 50_000, 1)

    monkeypatch.setattr(scheduling.Task, "__call__", on_a_card)
    chunks = list(Resources(device="cuda").timed_chunks(Task(len, 7, min_batch=32), 10**7))
    sizes, seconds = np.array(chunks).T
    assert sizes.sum() == 10**7
    assert not (sizes[:-1] % 32).any()
    assert max(seconds) <= 1.01 * longest
    assert sum(seconds) <= 1.02 * latency * 10**7 / 50_000  # the card is kept full


def test_a_card_too_small_for_one_warp(monkeypatch):
    monkeypatch.setattr(card.cuda.current_context(), "get_memory_info", lambda: Mock(free=10))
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
    stop, relaying = np.zeros(1, np.uint8), card.Card.relaying

    def stop_soon(*args):
        threading.Timer(0.1, stop.fill, [1]).start()
        return relaying(*args)

    monkeypatch.setattr(card.Card, "relaying", stop_soon)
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


def test_an_old_card(monkeypatch):
    monkeypatch.setattr(card.cuda, "gpus", [Mock(compute_capability=(7, 0))])
    with pytest.raises(ValueError, match=r"7\.5 or more, and this GPU has 7\.0.*device='cpu'"):
        gpu.require()


@pytest.mark.parametrize("version", ["2.5.0", "2.5.0rc1", "2.10.1"])
def test_a_numpy_that_numba_cuda_cannot_use(version, monkeypatch):
    monkeypatch.setattr(np, "__version__", version)
    with pytest.raises(ValueError, match=rf"NumPy {version}: pip install 'numpy<2\.5'"):
        gpu.require()


def test_a_custom_chain_is_refused():
    def step(x, rng, params):
        x[0] = rng.integers(3)

    job = plan(engine.CustomChain(step), Context(), [0], [1])
    with pytest.raises(ValueError, match="cannot run a CustomChain"):
        gpu.on_gpu(job.task(0, 10).function)(Batch(0, np.arange(1)))


@pytest.mark.parametrize(
    ("chain", "options", "remedy"),
    [
        (engine.Shuffle(5, "top-to-random"), {}, "use device='cpu'"),
        (engine.Colorings(TORUS, 17), {"coupling": "look-back"}, "use device='cpu'"),
        (engine.Ising(TORUS, 0.2), {"grouped": True}, "leave out grouped=True"),
    ],
)
def test_what_a_gpu_cannot_run_is_refused(chain, options, remedy):
    with pytest.raises(ValueError, match=remedy):
        engine.meeting_times(chain, 100, device="cuda", **options)


def test_the_cpu_does_not_load_cuda():
    script = (
        "import sys, engine, engine.runtime.gpu; engine.meeting_times(engine.Hypercube(4), 10);"
        "print([name for name in sys.modules if name.startswith(('cuda', 'numba.cuda'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
