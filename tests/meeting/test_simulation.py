"""`meeting_times`: its arguments, its pilot and its scheduling."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
from support import same_counts

import engine
from engine.runtime import scheduling

CUBE = engine.Hypercube(3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_runs": 0}, "n_runs=0"),
        ({"n_runs": 2.5}, "n_runs=2.5"),
        ({"max_steps": -1}, "max_steps=-1"),
        ({"workers": 0}, "workers=0"),
        ({"rng": "seven"}, "rng='seven'"),
        ({"chain": np.eye(2)}, "FiniteChain"),
        ({"y0": [0, 0, 0]}, "without x0"),
        ({"coupling": "identity"}, "would be ignored"),
        ({"x0": [0, 0], "y0": [0, 0, 0]}, r"x0 has shape \(2,\)"),
        ({"x0": [0, 0, 0], "y0": [0, 2, 0]}, r"y0\[1\]=2"),
        ({"x0": [0, np.nan, 0], "y0": [0, 0, 0]}, r"x0\[1\]=nan"),
        ({"x0": "000", "y0": [0, 0, 0]}, "no array of numbers"),
        ({"x0": [0, 0, 0], "y0": [0, 0, 0], "coupling": "swap"}, "'identity'"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        engine.meeting_times(**{"chain": CUBE, "n_runs": 10, **options})


def test_chains_are_immutable():
    with pytest.raises(AttributeError, match="immutable"):
        CUBE.n = 4


def test_the_cap_is_generous_and_does_not_depend_on_the_number_of_runs():
    few, many = (engine.meeting_times(engine.Hypercube(64), n, rng=0) for n in (1, 10**5))
    assert few.max_steps == many.max_steps > 50 * many.mean()


def test_runs_that_reach_the_cap_are_counted_as_unmet():
    full, capped = (engine.meeting_times(CUBE, 10**4, max_steps=cap, rng=0) for cap in (None, 5))
    assert capped.n_unmet == full.n_apart(5) > 0
    assert capped.tail(10**6) == full.tail(5)


@pytest.mark.parametrize("rng", [None, np.random.default_rng(0), [1, 2]])
def test_the_recorded_seed_reproduces_a_result(rng):
    times = engine.meeting_times(CUBE, 1000, rng=rng)
    assert same_counts(times, engine.meeting_times(CUBE, 1000, rng=times.seed))


def test_chunk_sizes_do_not_change_counts(monkeypatch):
    whole = engine.meeting_times(CUBE, 5000, rng=0)
    monkeypatch.setattr(scheduling, "_MOST_RUNS", 17)
    assert same_counts(whole, engine.meeting_times(CUBE, 5000, rng=0))


def test_two_threads_may_call_at_once():
    chain = engine.Colorings(nx.path_graph(3), 9)
    with ThreadPoolExecutor(2) as pool:
        a, b = pool.map(lambda _: engine.meeting_times(chain, 20_000, rng=0), range(2))
    assert same_counts(a, b)


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (None, False), (False, False)])
def test_progress_goes_to_stderr_when_asked_for(monkeypatch, capsys, progress, shown):
    monkeypatch.setattr("engine.support.progress._QUIET_SECONDS", 0)
    engine.meeting_times(CUBE, 10**5, progress=progress)
    out, err = capsys.readouterr()
    assert (out, "runs" in err) == ("", shown)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_a_run_that_would_never_end():
    script = """if True:
        import signal, threading, networkx as nx, engine
        signal.signal(signal.SIGINT, signal.default_int_handler)
        chain = engine.Colorings(nx.complete_graph(3), 3)
        engine.meeting_times(chain, 1, max_steps=1)
        threading.Timer(0.3, lambda: print(flush=True)).start()
        engine.meeting_times(chain, 2, max_steps=10**12)
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()
