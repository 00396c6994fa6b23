"""What `CustomChain` accepts, refuses and remembers."""

import collections
import inspect
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path
from types import ModuleType

import numba
import numpy as np
import pytest
from support import assert_law, batch, outcomes, same_counts

import engine
from engine.chains.custom.chain import CustomChain
from engine.runtime.batch import StoppedError
from engine.support.errors import NoScopeError

SHIFT = 1


def walk(x, rng, params):
    x[0] = min(max(x[0] + rng.integers(3) - 1, 0), params[0])


WALK = CustomChain(walk, params=(5,))


def after(chain, start, steps=1, runs=1):
    chain = chain.for_starts(start)
    return chain.advance(batch(runs), chain.read_start("x0", start).array, 0, steps)


def test_replayed_copies_never_reuse_a_draw():
    def step(x, rng, params):  # from 0 it draws across the end of the buffer
        for _ in range(1 if x[0] else 150):
            coin = rng.integers(2)
        x[1] = 2 * x[1] + coin

    chain = CustomChain(step).for_starts([0, 0])
    for first in 0, 1:
        x, y = np.array([[first, 0]]), np.array([[1 - first, 0]])
        x, y = batch(50_000).evolve(chain.pair_kernel("replay"), x, y, 0, 3)
        law = {((i,), (j,)): 1 / 64 for i in range(8) for j in range(8)}
        assert_law(outcomes(x[:, 1:], y[:, 1:]), law)


def test_replay_cannot_couple_a_bijection():
    def shift(x, rng, params):
        x[0] = (x[0] + rng.integers(2)) & 7

    chain = CustomChain(shift)
    with pytest.raises(engine.NoMeetingError, match="under the replay coupling"):
        engine.meeting_times(chain, 10, x0=[0], y0=[1], coupling="replay")
    runs = batch(1)
    threading.Timer(0.05, runs.stop.fill, [1]).start()
    with pytest.raises(StoppedError):
        runs.meet(
            chain.for_starts([0]).pair_kernel("replay"), np.array([[0]]), np.array([[1]]), 1 << 60
        )


def halve(x):
    x[0] = x[0] / 2


def by_helper(x, rng, params):
    halve(x)


def in_place(x, rng, params):
    x *= 0.5


def by_slice(x, rng, params):
    x[:] = x / 2


def by_fill(x, rng, params):
    x.fill(0.5)


def by_ufunc(x, rng, params):
    np.multiply(x, 0.5, x)


@pytest.mark.parametrize("step", [by_helper, in_place, by_slice, by_fill, by_ufunc])
def test_integer_starts_do_not_truncate_a_real_chain(step):
    assert CustomChain(step).for_starts([1]).state_dtype is np.float64


def test_starts_and_params_are_widened():
    def step(x, rng, params):
        x[0] += params.shifts[1] + params.more[0]

    Params = collections.namedtuple("Params", "shifts more")
    chain = CustomChain(step, params=Params([0, 0.1], (np.uint8(200),)))
    for start in [True], [1], np.ones(1, np.float32), 1:
        assert after(chain, start).tolist() == [[201.1]]
    assert WALK.for_starts([0], [0.5]).state_dtype is np.float64
    assert WALK.for_starts([0], [True]).state_dtype is np.int64


def test_a_state_that_indexes_stays_whole():
    def step(x, rng, params):
        x[0] = params[0][x[0]]

    chain = CustomChain(step, params=([1, 0],))
    assert after(chain, [0.0]).tolist() == [[1]]
    with pytest.raises(ValueError, match="stores a real number"):
        after(CustomChain(step, params=([1.5, 0],)), [0])
    with pytest.raises(IndexError, match="out of range") as caught:
        engine.meeting_times(chain, 10, x0=[0], y0=[10**9])
    assert isinstance(caught.value, ValueError)


def test_indices_are_checked_in_compiled_helpers_too():
    unchecked = numba.njit(lambda x, i: x[i])

    def step(x, rng, params):
        x[0] = unchecked(x, 1)

    with pytest.raises(IndexError, match="out of range"):
        after(CustomChain(step), [0])


def test_a_chain_keeps_what_it_was_built_from_and_a_new_one_sees_edits(monkeypatch):
    table, module = np.array([10]), ModuleType("helpers")
    module.shift = lambda: SHIFT

    def step(x, rng, params):
        x[0] += module.shift() + table[0] + params[0][0]

    old = CustomChain(step, params=(table,))
    table[0] = 20
    monkeypatch.setitem(globals(), "SHIFT", 2)
    new = CustomChain(step, params=(table,))
    assert (after(old, [0]).item(), after(new, [0]).item()) == (21, 42)
    assert old.fingerprint() != new.fingerprint()
    assert pickle.loads(pickle.dumps(old)).fingerprint() == old.fingerprint()


def test_a_helper_may_call_itself():
    def triangle(n):
        return 0 if n == 0 else n + triangle(n - 1)

    def step(x, rng, params):
        x[0] = triangle(x[0])

    assert after(pickle.loads(pickle.dumps(CustomChain(step))), [4]).item() == 10


def test_the_class_is_what_it_says_and_stored_names_are_those_of_old_files():
    assert list(inspect.signature(CustomChain).parameters)[:3] == ["step", "coupled_step", "params"]
    monotone = CustomChain(walk, params=(5,), bottom=[0], top=[5])
    assert type(monotone) is CustomChain
    kinds = [chain.for_starts([0]).kind for chain in (WALK, monotone)]
    assert kinds == ["CustomChain", "MonotoneChain"]


def test_equal_code_is_compiled_once():
    schemes = [CustomChain(walk, params=(n,)).for_starts([0]).pair_kernel("replay") for n in (5, 9)]
    assert type(schemes[0].scheme) is type(schemes[1].scheme)
    assert WALK.for_starts([0]).pair_kernel("replay") is WALK.for_starts([3], [4]).pair_kernel(
        "replay"
    )
    assert WALK.fingerprint() != CustomChain(walk, params=(9,)).fingerprint()


def test_a_chain_from_a_script_runs_in_another_process():
    script = """
import pickle, sys
from engine import CustomChain


def walk(x, rng, params):
    x[0] = min(max(x[0] + rng.integers(3) - 1, 0), params[0])
chain = CustomChain(walk, params=(5,))
sys.stdout.buffer.write(pickle.dumps((chain, chain.fingerprint())))
"""
    env = {**os.environ, "PYTHONHASHSEED": "1"}
    output = subprocess.check_output([sys.executable, "-c", script], env=env)
    chain, fingerprint = pickle.loads(output)
    assert fingerprint == chain.fingerprint() == WALK.fingerprint()
    runs = [engine.meeting_times(c, 1000, x0=[0], y0=[5], rng=0) for c in (chain, WALK)]
    assert same_counts(*runs)


def untyped(x):
    return Path(x)


def calls_untyped(x, rng, params):
    x[0] = untyped(x)


def changes_params(x, rng, params):
    params[0][0] = 1


def draws_otherwise(x, rng, params):
    x[0] = rng.zipf(2)


def draws_below_a_real(x, rng, params):
    x[0] = rng.integers(2.5)


def imports(x, rng, params):
    import math

    x[0] = math.pi


def returns(x, rng, params):
    return x + 1


@pytest.mark.parametrize(
    ("step", "source", "cause"),
    [
        (calls_untyped, "return Path(x)", "Path"),
        (changes_params, "params[0][0] = 1", "read-only"),
        (draws_otherwise, "x[0] = rng.zipf(2)", "zipf"),
        (draws_below_a_real, "x[0] = rng.integers(2.5)", "must be integers"),
        (imports, "import math", "IMPORT_NAME"),
        (returns, "def returns(x, rng, params):", "in place"),
    ],
)
def test_a_compile_error_points_at_the_line(step, source, cause):
    line = [text.strip() for text in Path(__file__).read_text().splitlines()].index(source) + 1
    with pytest.raises(ValueError, match=cause) as caught:
        engine.meeting_times(CustomChain(step, params=([0],)), 1, x0=[0], y0=[1])
    first, second, *rest = str(caught.value).splitlines()
    assert ("compile=False" in "".join(rest)) == ("cannot be compiled" in first)
    assert f"{__file__}, line {line}:" in first
    assert second.strip() == source


def test_an_empty_range_is_an_error():
    def step(x, rng, params):
        x[0] = rng.integers(x[0])

    for n in 0, -1:
        with pytest.raises(ValueError, match="n < 1"):
            after(CustomChain(step), [n])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((None,), "plain function"),
        ((walk, walk), r"coupled_step\(x, y, rng, params\)"),
        ((walk, None, 5), "pass a tuple"),
        ((walk, None, ([[1], [1, 2]],)), r"params\[0\]"),
        ((lambda x, rng, params: np.random.default_rng(),), "another generator"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        CustomChain(*arguments)


@pytest.mark.parametrize(
    ("starts", "message"),
    [
        ({}, "no coupling of all starts"),
        ({"x0": [0]}, 'lag="auto"'),
        ({"x0": engine.RANDOM, "y0": [0]}, "initial="),
        ({"x0": [0], "y0": [0, 1]}, "one length"),
        ({"x0": [[0]], "y0": [0]}, "x0 is not a state"),
        ({"x0": [0], "y0": [np.nan]}, "y0 is not a state"),
    ],
)
def test_bad_starts_are_refused(starts, message):
    with pytest.raises(ValueError, match=message):
        engine.meeting_times(WALK, 10, **starts)


def test_what_cannot_be_had_is_not_established():
    result = engine.mixing_time(WALK)
    assert (result.lower, result.upper) == (None, None)
    with pytest.raises(NoScopeError, match="pass x0"):
        engine.lower_bound(WALK, 10)
    P = (np.eye(6) + np.eye(6, k=1) + np.eye(6, k=-1) + np.diag([1, 0, 0, 0, 0, 1])) / 3
    result = engine.mixing_time(WALK, x0=[0], exact=False, rng=0)
    assert result.lower <= engine.exact.mixing_time(engine.FiniteChain(P), 0.25, 0)
    assert 'lag="auto"' in result.upper_method
