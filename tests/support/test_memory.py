"""What is too large is refused, with the limit that it passes."""

import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

import engine


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_what_does_not_fit_in_memory_is_refused_before_it_is_allocated():
    script = """if True:
        import resource, engine, psutil
        from engine.readers.families import family
        small, large = engine.Hypercube(64), family("cycle:1000000")
        engine.sample(small, 1)
        used = psutil.Process().memory_info()
        resource.setrlimit(resource.RLIMIT_AS, (used.vms + 2**30, resource.RLIM_INFINITY))
        for call in [
            lambda: engine.meeting_times(engine.Hypercube(10**9), 1),
            lambda: engine.meeting_times(engine.Hypercube(10**8), 1, x0=engine.RANDOM),
            lambda: engine.meeting_times(engine.Colorings(large, 65_535), 1),
            lambda: engine.sample(small, 10**9),
        ]:
            try:
                call()
            except ValueError as error:
                print(error)
        peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
        print(int(peak) * 1024 - used.rss)  # ru_maxrss would include the parent's peak
    """
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    *errors, growth = printed.splitlines()
    assert ["GB of memory" in error for error in errors] == [True] * 4
    assert int(growth) < 2**29


def test_runs_that_do_not_fit_leave_the_other_limit_standing(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2**27))
    cube = engine.Hypercube(300_000)
    result = engine.mixing_time(cube, exact=False, rng=0)
    assert (result.lower, result.estimate) == (None, None)
    assert "GB of memory" in result.lower_method
    assert result.upper <= engine.theory.proven(cube)[0].steps_to(0.25)


@pytest.mark.parametrize(
    ("call", "limit"),
    [
        (lambda: engine.Hypercube(10**9 + 1), "1,000,000,000"),
        (lambda: engine.Colorings([[0, 1], [1, 0]], 65_536), "65,535"),
        (lambda: engine.meeting_times(engine.Hypercube(2), 10**15), "281,474,976,710,656"),
    ],
)
def test_a_stated_limit_is_named(call, limit):
    with pytest.raises(ValueError, match=limit):
        call()
