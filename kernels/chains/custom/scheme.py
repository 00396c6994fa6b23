"""The scheme that runs a user's own step and coupling, and the loops over their other functions.

A user's step takes any number of draws, so a run reads its stream in order. Each beginning of a
span has a stream of its own: spans that are run one after another use fresh draws.
A monotone chain's draws are keyed by the step instead, so that its spans can be replayed.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from ...driver import DONE, UNMET, Runs, Span, Work, workspace
from ...intrinsics import scalar
from ...intrinsics.promises import unaliased
from ...intrinsics.scalar import as_array, load_item, poll, stack, uncounted
from ...jit import inline, method
from .keyed import WORDS, new_keyed, seek
from .rewriting import StepCompiler
from .rng import BUFFER, NORMALS, Rng, new_rng
from .tape import SITES

_SMALL = 4  # states up to this size are compiled for their size, and can stay in registers
_STRETCH = 512  # steps between checks of a state's range, for each 16 of its numbers
LARGEST_INTEGER = 1 << 62  # in a state: half of the integers that have wrapped around lie beyond
PLACES = 16  # that any generator needs
_names = itertools.count()


class RunawayError(ArithmeticError):
    """A state is infinite or NaN, or holds an integer so large that it may have wrapped around."""


def jit(function: Callable[..., Any], *, entry: bool = False) -> Any:
    """Compile a user's function when it is needed. It may allocate, and its indices are checked.

    Only an `entry` may be called from Python.
    """
    options: dict[str, Any] = {"_nrt": True, "boundscheck": True, "forceinline": True}
    options.update(no_cfunc_wrapper=True, no_cpython_wrapper=not entry)
    if not entry:
        options.update(pipeline_class=StepCompiler)
    return numba.njit(function, error_model="python", nogil=True, **options)


class Custom(NamedTuple):
    """One run at a time. A subclass for each user's code gives `step_one` and `step_both`."""

    params: tuple[Any, ...]
    blank: np.ndarray  # a state, for its size and type
    small: tuple[int, ...]  # as long as a small state, or else empty
    largest: float  # that a number in a state may be, in size
    stop: np.ndarray  # the batch's flag, read before each step since a step may be slow
    rule: int = 0  # of an automatic coupling
    max_runs: int = 1

    def workspace(self) -> Work:
        # notes: the place in the stream, and a site where the copies differ or -1
        return workspace(self.blank.dtype, cells=len(self.blank), trace=len(self.blank), notes=2)

    @method
    def load(self, work: Work, runs: Runs) -> None:
        copy_state(runs.x[0], work.cells)
        copy_state(runs.y[0], work.trace)
        work.notes[0] = 0
        work.notes[1] = differing(work.cells, work.trace, 0)
        runs.times[0] = 0 if work.notes[1] < 0 else UNMET

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        cursor = self.take_steps(work, span, runs, cursor)
        require_in_range(work.cells, self.largest)
        require_in_range(work.trace, self.largest)
        return cursor

    @method
    def take_steps(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        scalar.no_inline()
        unaliased("work")  # so a step of x changes nothing that y's step reads in `params`
        small = len(self.small)
        params = uncounted(self.params)
        site = work.notes[1]
        room = (
            stack(np.uint32, WORDS),
            stack(np.float64, NORMALS),
            stack(np.int64, PLACES),
            stack(np.int64, SITES),
        )
        rng = self.generator(room, work, span.key, span.begin, runs.ids[0])
        # LLVM can now see that the copies have one positive length, so it checks an index once.
        size = max(len(work.cells), 1)
        x = scalar.subarray(work.cells, 0, size, work.cells[0])
        y = scalar.subarray(work.trace, 0, size, work.cells[0])
        if small:
            x, y = as_array(stack(x.dtype, _SMALL), small), as_array(stack(y.dtype, _SMALL), small)
            copy_state(work.cells, x)
            copy_state(work.trace, y)
        step = span.begin + cursor
        end = step + min(span.end - step, _STRETCH * (1 + len(x) // 16))
        stop = uncounted(self.stop)
        coupled_end = end if site >= 0 else step
        while step < coupled_end and not poll(stop):
            self.begin_step(rng, step)
            self.step_both(x, y, rng, params)
            step += 1
            if small or scalar.rarely(load_item(x, site) == load_item(y, site)):
                site = differing(x, y, small - 1 if small else site)
                if site < 0:
                    break
        if site < 0 and span.until_met:
            if small:
                copy_state(x, work.cells)
            runs.times[0] = step - span.begin
            return DONE
        # Copies that have met move as one, whatever the coupling would do.
        while step < end and not poll(stop):
            self.begin_step(rng, step)
            self.step_one(x, rng, params)
            step += 1
        if small:
            copy_state(x, work.cells)
            copy_state(y, work.trace)
        self.save_place(work, rng)
        work.notes[1] = site
        return step - span.begin if step < span.end else DONE

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        copy_state(work.cells, runs.x[0])
        copy_state(work.cells if work.notes[1] < 0 else work.trace, runs.y[0])

    @method
    def generator(self, room: Any, work: Work, key: int, begin: int, run: int) -> Any:
        return new_rng(room, key + begin, run, work.notes[0])

    @method
    def save_place(self, work: Work, rng: Any) -> None:
        work.notes[0] = rng.place[0]

    @method
    def begin_step(self, rng: Any, step: int) -> None:
        pass

    @method
    def step_one(self, x: np.ndarray, rng: Rng, params: Any) -> None:
        raise NotImplementedError

    @method
    def step_both(self, x: np.ndarray, y: np.ndarray, rng: Rng, params: Any) -> None:
        """Both copies replay the same draws, and none that either has seen is used again."""
        start = rng.place[0]
        self.step_one(x, rng, params)
        end = rng.place[0]
        rng.place[0] = start
        self.step_one(y, rng, params)
        rng.place[0] = max(rng.place[0], end)


class Keyed(Custom):
    """Draw k of step t is the same for both copies, and in every span."""

    @method
    def generator(self, room: Any, work: Work, key: int, begin: int, run: int) -> Any:
        return new_keyed(room, key, run)

    @method
    def begin_step(self, rng: Any, step: int) -> None:
        seek(rng, step)


def custom(
    base: Any, step: Any, coupled_step: Any, params: tuple[Any, ...], blank: np.ndarray
) -> Custom:
    """The scheme of functions from `jit`, for states like `blank`. `coupled_step` may be None."""
    small = (0,) * len(blank) if len(blank) <= _SMALL else ()
    largest = float(np.finfo(float).max if blank.dtype.kind == "f" else LARGEST_INTEGER)
    return _subclass(base, step, coupled_step)(params, blank, small, largest, np.zeros(1, np.uint8))


@functools.cache
def _subclass(base: type[Custom], step: Any, coupled_step: Any) -> type[Custom]:
    methods: dict[str, Any] = {"step_one": lambda self, x, rng, params: step(x, rng, params)}
    if coupled_step is not None:
        methods["step_both"] = lambda self, x, y, rng, params: coupled_step(x, y, rng, params)
    return type(f"Custom{next(_names)}", (base,), methods)  # Numba tells classes apart by name


@functools.cache
def wrapped(function: Any, *wrappers: Callable[[Any], Any]) -> Any:
    """Put a function from `jit` inside each of the `wrappers` in turn, for Python to call."""
    for wrap in wrappers:
        function = jit(wrap(function), entry=wrap is wrappers[-1])
    return function


def drawing(function: Any) -> Any:
    """A loop that returns the state that `function(rng, params)` draws for each run."""

    def draw(params: Any, key: int, runs: np.ndarray, stop: np.ndarray) -> np.ndarray:
        room = stack(np.uint32, BUFFER), stack(np.float64, NORMALS), stack(np.int64, 3)
        for i in range(len(runs)):
            state = np.asarray(function(new_rng(room, key, runs[i], 0), params))
            if i == 0:
                states = np.zeros((len(runs), len(state)), state.dtype)
            if len(state) != states.shape[1]:
                raise ValueError("it returned states of different lengths")
            copy_state(state, states[i])
            if poll(stop):
                break
        return states

    return draw


def watching(step: Any) -> Any:
    """A loop that takes up to `steps` steps from `x`, in place, and ends when `x` has changed."""

    def watch(params: Any, key: int, run: int, x: np.ndarray, steps: int, stop: np.ndarray) -> None:
        room = stack(np.uint32, BUFFER), stack(np.float64, NORMALS), stack(np.int64, 3)
        rng = new_rng(room, key, run, 0)
        start = x.copy()
        state = uncounted(x)
        constants = uncounted(params)
        for _ in range(steps):
            step(state, rng, constants)
            if differing(state, start, 0) >= 0 or poll(stop):
                break

    return watch


def measuring(function: Any) -> Any:
    """A loop that writes `function(x, params)` for each row x."""

    def measure(params: Any, states: np.ndarray, values: np.ndarray) -> None:
        for i in range(len(states)):
            values[i] = function(states[i], params)

    return measure


@inline
def copy_state(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(min(len(source), len(target))):
        target[i] = source[i]


@inline
def require_in_range(x: np.ndarray, largest: float) -> None:
    within: Any = True
    for i in range(len(x)):
        within &= abs(np.float64(x[i])) <= largest  # false for NaN
    if not within:
        raise RunawayError


@inline
def differing(x: np.ndarray, y: np.ndarray, hint: int) -> int:
    """A site where the copies differ, or -1. The last one found usually still does."""
    for site in range(hint, -1, -1):
        if x[np.uint64(site)] != y[np.uint64(site)]:
            return site
    for site in range(len(x) - 1, hint, -1):
        if x[np.uint64(site)] != y[np.uint64(site)]:
            return site
    return -1
