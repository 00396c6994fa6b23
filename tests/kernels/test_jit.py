"""Compiling in other surroundings: the cache, threading layers and Numba's switches."""

import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import engine
from engine._kernels import jit

ROOT = Path(engine.__file__).parents[1]
MEAN = "import engine; print(engine.meeting_times(engine.Hypercube(5), 1000, rng=0).mean())"


def run(script, folder=ROOT, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment = inherited | {"PYTHONPATH": str(folder), **variables}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def copy(tmp_path):
    for package in "engine", "kernels":
        shutil.copytree(
            ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    return tmp_path


def test_it_runs_where_no_cache_can_be_written(copy):
    (copy / "kernels" / "__pycache__").touch()
    nowhere = str(copy / "kernels" / "__pycache__" / "below")
    printed = run(MEAN, copy, XDG_CACHE_HOME=nowhere, HOME=nowhere)
    assert float(printed) == engine.meeting_times(engine.Hypercube(5), 1000, rng=0).mean()
    assert not list(copy.rglob("*.nbi"))


WORDS = """if True:
    import numpy as np
    from engine._kernels import jit
    from engine._kernels.rng import streams
    args = 1, np.arange(1), np.empty((1, 1), np.uint64)
    def words():
        jit._dispatchers.clear()
        kernel = jit.compiled(streams.fill_words, *args)
        args[-1][:] = 0
        kernel(*args)
        print(args[-1].item(), len(kernel.stats.cache_hits))
"""


def test_a_damaged_cache_is_mended_and_a_full_one_is_done_without(tmp_path):
    script = f"""{WORDS}
    import errno, os, pathlib
    words()
    for suffix in "nbi", "nbc":
        [file] = pathlib.Path(os.environ["NUMBA_CACHE_DIR"]).rglob("*." + suffix)
        file.write_bytes(file.read_bytes()[:40])
        words()
        words()
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")
    os.replace = full
    for file in file.parent.iterdir():
        file.write_bytes(b"")
    words()
    """
    printed = run(script, NUMBA_CACHE_DIR=str(tmp_path)).split()
    assert len(set(printed[::2]) - {"0"}) == 1
    assert printed[1::2] == list("001010")  # whether each came from the cache


def test_a_switched_off_compiler_is_named():
    script = """if True:
        import engine
        print(engine.mixing_time(engine.Hypercube(64)).upper)
        try:
            engine.meeting_times(engine.Hypercube(5), 10)
        except ValueError as error:
            print(error)
    """
    assert run(script, NUMBA_DISABLE_JIT="1").startswith("162\nNUMBA_DISABLE_JIT is set")


def test_an_edit_to_a_callee_in_another_file_is_not_hidden_by_the_cache(copy):
    before = float(run(MEAN, copy))
    assert list(copy.rglob("*.nbi"))
    rule = copy / "kernels" / "chains" / "hypercube.py"
    rule.write_text(rule.read_text().replace("even)) + 1.0", "even)) + 3.0"))
    assert float(run(MEAN, copy)) == pytest.approx(before + 2 * 5)


def test_two_threads_may_call_with_numbas_plainest_threading_layer():
    script = """if True:
        import engine
        from concurrent.futures import ThreadPoolExecutor
        job = lambda _: engine.meeting_times(engine.Hypercube(64), 10**6, rng=0).mean()
        print(*ThreadPoolExecutor(2).map(job, range(2)))
    """
    serial = engine.meeting_times(engine.Hypercube(64), 10**6, rng=0, workers=1).mean()
    assert run(script, NUMBA_THREADING_LAYER="workqueue").split() == [str(serial)] * 2


def _corner(values, more):
    return values[0, 1] + more[0]


def test_arguments_of_another_type_get_another_kernel():
    square = np.arange(4).reshape(2, 2)
    frozen = square.copy()
    frozen.flags.writeable = False
    for values in square, square.T, square[:, ::-1], square.astype(np.int32), frozen:
        assert jit.compiled(_corner, values, (1,), cache=False)(values, (1,)) == values[0, 1] + 1
    assert jit.compiled(_corner, square, (0.5,), cache=False)(square, (0.5,)) == 1.5


@pytest.mark.parametrize("enabled", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        assert jit.compiled(lambda n: n + 1, 1, cache=False)(1) == 2
        with pytest.raises(numba.TypingError):
            jit.compiled(lambda n: n.missing, 1, cache=False)
        assert gc.isenabled() == enabled
    finally:
        gc.enable()


def test_a_part_takes_tuples_arrays_and_defaults():
    @jit.inline
    def total(pair, values, flag, extra=100):
        return pair[0] + pair[1] + values[1] + flag + extra

    def kernel(n, values):
        return total((n, 10), values, True) + total((1, 2), values, n < 0, 0)

    values = np.array([0, 1000])
    assert numba.njit(kernel)(5, values) == kernel(5, values)
