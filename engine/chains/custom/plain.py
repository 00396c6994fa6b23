"""A user's functions, run as plain Python: `CustomChain(compile=False)`.

Each run gets a NumPy generator that is seeded by its key, its number and where its span begins.
"""

import functools
import inspect
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from engine._kernels.chains.custom.scheme import LARGEST_INTEGER
from engine._kernels.driver import UNMET, Span, Work, workspace
from engine.chains.custom.compiling import ROLES, runaway
from engine.chains.custom.freezing import digest
from engine.chains.custom.program import Program, as_state
from engine.runtime.kernel import Kernel
from engine.runtime.seeds import PILOT_KEY

_TRIAL_STEPS = 16
_STEP_WORK = 3e4  # of a step that makes a few calls to NumPy or SciPy
_STRETCH = 64  # steps between checks of a state's range
_JUMP = 0x9E3779B97F4A7C15F39CC0605CEDC835  # 2^128 over the golden ratio, as in NumPy's `jumped`


class TruncationError(ValueError):
    """A real number was stored in a state of integers."""


class _Integers(np.ndarray):
    """A state of integers that refuses a real number, which NumPy would truncate."""

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.dtype.kind == "i" and not isinstance(value, int | np.integer):
            numbers = np.asarray(value)
            if numbers.dtype.kind == "f" and not _are_whole(numbers):
                raise TruncationError(
                    "a step stores a real number in a state of integers: pass a start of reals, "
                    "such as [0.0], or write int(...) if that is meant"
                )
        super().__setitem__(index, value)

    def fill(self, value: Any) -> None:
        self[...] = value

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from a state is an ordinary array or number."""
        return self if array is self else np.asarray(array)[()]


class PlainProgram(Program):
    """Any callables. One thread at a time runs them, since they need not be safe for more."""

    is_compiled = False

    def __init__(self, functions: dict[str, Any], params: Any) -> None:
        super().__init__(functions, params)
        self.lock = threading.RLock()

    @classmethod
    def of(cls, functions: dict[str, Any], params: Any) -> Self:
        for role, function in functions.items():
            wanted = f"pass a function {role}({', '.join(ROLES[role])})"
            if not callable(function):
                raise ValueError(f"{role} is a {type(function).__name__}: {wanted}")
            if not takes(function, len(ROLES[role])):
                raise ValueError(f"{role} takes {inspect.signature(function)}: {wanted}")
        return cls(functions, params)

    def fingerprint(self, *more: Any) -> str:
        return digest(("plain", self.functions, self.params, *more), frozen=False)

    def state_dtype(self, dtypes: tuple[Any, ...], states: list[np.ndarray], keyed: bool) -> Any:
        """Try a few steps of each type, twice: a step that draws only from `rng` repeats."""
        scheme = Plain(self, coupled="coupled_step" in self.functions, keyed=keyed)
        for role in self.sources:
            draw = functools.partial(self._draw, role, PILOT_KEY, np.arange(2), np.zeros(1))
            _require_repeatable(role, draw(), draw())
        ends = {}
        for dtype in dtypes:
            x, y = states[0].astype(dtype), states[-1].astype(dtype)
            try:
                ends[dtype] = scheme.trial(x, y)
            except (TruncationError, TypeError, IndexError):  # reals in integers, or as an index
                if dtype is dtypes[-1] and not ends:
                    raise
            else:
                _require_repeatable("step or coupled_step", ends[dtype], scheme.trial(x, y))
        # A step may truncate unseen, in an array of its own. So integers are used only if reals
        # fail, or if both types gave the same path.
        moved = [end for end in ends.values() if (end[0] != states[0]).any()]
        is_alike = len(moved) == 2 and np.array_equal(moved[0], moved[1])
        return np.float64 if np.float64 in ends and not is_alike else next(iter(ends))

    def kernel(self, blank: np.ndarray, coupled: bool, keyed: bool) -> Kernel:
        return _PlainKernel(Plain(self, coupled, keyed), replayable=keyed, portable=False)

    def _draw(self, role: str, key: int, runs: np.ndarray, stop: np.ndarray) -> np.ndarray:
        states: list[np.ndarray] = []
        with self.lock:
            for run in runs.tolist():
                state = self.functions[role](_generator(key, run, 0), self.params)
                states.append(as_state(f"what {role} returned", state).copy())
                if len(states[-1]) != len(states[0]):
                    raise ValueError(f"{role} returned states of different lengths")
                if stop[0]:
                    break
        return np.array(states)

    def step(self, role: str, *args: Any) -> None:
        if self.functions[role](*args, self.params) is not None:
            raise ValueError(
                f"{role} returns a value: change the state in place, as in x[:] = new, and return "
                "nothing"
            )

    def run_until_moved(self, key: int, run: int, x: np.ndarray, steps: int, stop: Any) -> None:
        rng = _generator(key, run, 0)
        start = x.copy()
        with self.lock:
            for _ in range(steps):
                self.step("step", _guarded(x), rng)
                if stop[0] or (x != start).any():
                    break

    def run(self, role: str, wrappers: Sequence[Callable[[Any], Any]], *args: Any) -> Any:
        function = self.functions[role]
        for wrap in wrappers:
            function = wrap(function)
        with self.lock:
            return function(self.params, *args)


class Plain(NamedTuple):
    """The scheme that does in Python what `Custom` does when it is compiled."""

    program: PlainProgram
    coupled: bool
    keyed: bool
    max_runs: int = 1

    def workspace(self) -> Work:
        return workspace(notes=1)

    def run_span(self, span: Span, run: int, x: np.ndarray, y: np.ndarray, stop: np.ndarray) -> int:
        """Move one run's copies through the span, in place, and return their meeting time."""
        x, y = _guarded(x), _guarded(y)
        rng = _generator(span.key, run, span.begin)
        met = UNMET if (x != y).any() else 0
        for count, step in enumerate(range(span.begin, span.end), start=1):
            if stop[0] or (span.until_met and met != UNMET):
                break
            if self.keyed and count > 1:
                rng = _generator(span.key, run, step)
            if met != UNMET:
                self.program.step("step", x, rng)
            else:
                self.step_both(x, y, rng)
                met = UNMET if (x != y).any() else count
            if count % _STRETCH == 0:
                _require_in_range(x, y)
        _require_in_range(x, y)
        if met != UNMET:
            y[:] = x
        return met

    def trial(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The states after a few steps of one copy alone, and then of both."""
        x, y = x.copy(), y.copy()
        span = Span(PILOT_KEY, 0, _TRIAL_STEPS, False)
        self.run_span(span, 0, x, x.copy(), np.zeros(1))
        alone = x.copy()
        self.run_span(span, 1, x, y, np.zeros(1))
        return np.array([alone, x, y])

    def step_both(self, x: np.ndarray, y: np.ndarray, rng: Any) -> None:
        if self.coupled:
            self.program.step("coupled_step", x, y, rng)
            return
        # Both copies replay the same draws, and none that either has seen is used again.
        bits = rng.bit_generator
        state = bits.state
        for copy in x, y:
            self.program.step("step", copy, rng)
            bits.state = state
        bits.advance(_JUMP)


class _PlainKernel(Kernel):
    least_work = _STEP_WORK

    def run(self, *args: Any) -> None:
        scheme, _, span, runs, xs, ys, times, stop = args
        with scheme.program.lock:
            for i, run in enumerate(runs.tolist()):
                row = i if len(xs) > 1 else 0
                x, y = xs[row], ys[row]
                if span.until_met:  # the starts are not ours to change
                    x, y = x.copy(), y.copy()
                times[i] = scheme.run_span(span, run, x, y, stop)
                if stop[0]:
                    return


def _generator(key: int, run: int, begin: int) -> np.random.Generator:
    # Words of one width, so that no two triples run together into the same seed.
    words = np.array([key, run, begin], np.int64).view(np.uint32)
    return np.random.Generator(np.random.PCG64DXSM(words))


def _guarded(state: np.ndarray) -> np.ndarray:
    return state.view(_Integers) if state.dtype.kind == "i" else state


def _are_whole(numbers: np.ndarray) -> bool:
    return bool((np.isfinite(numbers) & (numbers == np.floor(numbers))).all())


def _require_in_range(*states: np.ndarray) -> None:
    for state in states:
        limit = LARGEST_INTEGER if state.dtype.kind == "i" else np.finfo(float).max
        if not abs(state).max() <= limit:
            raise runaway("step or coupled_step")


def _require_repeatable(role: str, first: np.ndarray, second: np.ndarray) -> None:
    if not np.array_equal(first, second):
        raise ValueError(
            f"{role} gave two results for the same draws, so runs would be neither seeded nor "
            "independent: take all randomness from rng, as in rvs(random_state=rng) or "
            "jax.random.key(rng.integers(2**32)), and keep all that changes in the state"
        )


def takes(function: Any, count: int) -> bool:
    """Whether a callable may be given so many arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # it has no signature to go by
        pass
    return True
