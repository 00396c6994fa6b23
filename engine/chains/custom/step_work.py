"""What a user's step or draw costs, in units of work: about a nanosecond each.

A step's work is counted from the random words that it draws and the arrays that it creates, which
are the same on every machine.

A step in plain Python has the fixed work that its kernel names. Loops that draw nothing cannot be
counted, so a step is also timed, and its time is used if that is far more. Times are rounded to a
power of ten, and set only how much is simulated, never what a run does.
"""

import functools
import math
import threading
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core.runtime import _nrt_python as runtime  # type: ignore[attr-defined]

from engine._kernels.driver import Span
from engine.chains.base import Chain
from engine.chains.starts import Start
from engine.runtime.batch import Batch
from engine.runtime.budget import SLIGHT_WORK
from engine.runtime.kernel import Kernel
from engine.runtime.scheduling import on_pilot
from engine.runtime.seeds import PILOT_KEY

# The limits that the tests of a user's code share:
CHECK_WORK = 10 * SLIGHT_WORK  # that one trial may always take
HELD_VALUES = 1 << 20  # numbers in the states that are held at once
FEW_RUNS = 4  # or pairs, that are tried however costly they are
MANY_RUNS = 4096  # that are enough for one trial, however cheap they are

LEAST = Chain.update_work  # of a step
_WORD_WORK = 2  # for each random word, and for each entry of a new array
_ARRAY_WORK = 40  # to allocate and free one
_COUNTED_STEPS = 8
_TIMED_SECONDS = 0.004  # long enough to hide what a call from Python costs
_LEAST_TIME = 2000  # nanoseconds; a timing below this is mostly the cost of launching the run
_counting = threading.Lock()  # Numba has one count of allocations for the whole process


def steps_within(chain: Chain, work: float) -> int:
    """Return how many steps take that work, if the whole state is compared after each."""
    return int(work / (chain.update_work + chain.state_size))


def notes_after(kernel: Kernel, batch: Batch, x: Any, y: Any, begin: int, end: int) -> np.ndarray:
    """Move both copies in place through these steps, and return the scheme's notes on the last."""
    work = kernel.scheme.workspace()
    times = np.empty(len(batch), np.int64)
    span = Span(batch.key, begin, end, False)
    kernel.run(kernel.scheme, work, span, batch.runs, x, y, times, batch.stop)
    batch.raise_if_stopped()
    return work.notes


def of_step(chain: Chain, state: np.ndarray) -> float:
    """Return the work of a step from `state`."""
    kernel = chain.single_kernel()

    def words(batch: Batch, steps: int = 1) -> int:
        """The last run's place in its stream."""
        x = batch.spread(state[None])
        return int(notes_after(kernel, batch, x, x.copy(), 0, steps)[0])

    def measure(batch: Batch) -> float:
        drawn = [words(batch.only(batch.runs == run)) for run in batch.runs]
        # A launch wraps its arguments in arrays of its own, even if it takes no step.
        arrays = _allocations(lambda: words(batch)) - _allocations(lambda: words(batch, 0))
        array_work = arrays * (_ARRAY_WORK + _WORD_WORK * chain.state_size)
        mean = (_WORD_WORK * sum(drawn) + array_work) / len(batch)
        counted = max(mean, getattr(kernel, "least_work", LEAST))
        timed = _timed(words, batch, chain.state_size)
        return timed if timed > 20 * counted else counted

    def compile_and_measure() -> float:
        words(Batch(PILOT_KEY, np.arange(0)))  # compile on this thread, for Ctrl-C
        return on_pilot(measure, _COUNTED_STEPS)

    return chain.remember(("work", state.tobytes()), compile_and_measure)


def of_draw(chain: Chain, start: Start) -> float:
    """Return the work of a draw of `initial` or `stationary`."""

    def measure(batch: Batch) -> float:
        timed = _timed(functools.partial(chain.draw, start), batch, chain.state_size)
        return max(timed, LEAST * chain.state_size)

    return chain.remember(("work", start.kind), lambda: on_pilot(measure))


def _allocations(function: Callable[[], Any]) -> int:
    """The arrays that compiled code allocates during a call."""
    with _counting:
        was_on = runtime.memsys_stats_enabled()
        runtime.memsys_enable_stats()
        try:
            before = runtime.memsys_get_stats_alloc()
            function()
            return runtime.memsys_get_stats_alloc() - before
        finally:
            if not was_on:
                runtime.memsys_disable_stats()


def _timed(function: Callable[[Batch], Any], batch: Batch, size: int) -> float:
    """The nanoseconds that a run takes, to a power of ten, or 0 if they are few."""
    n_runs = 1
    least = _LEAST_TIME * (1 + size / 50)  # a launch also copies the state
    while True:
        runs = Batch(batch.key, np.arange(n_runs), batch.stop)
        # The least of three timings, since other programs only add time.
        seconds = min(timeit.repeat(functools.partial(function, runs), number=1, repeat=3))
        each = 1e9 * seconds / n_runs
        if each < least:
            return 0.0
        if seconds > _TIMED_SECONDS or 8 * n_runs * size > HELD_VALUES:
            return 10.0 ** round(math.log10(each))
        n_runs *= 8
