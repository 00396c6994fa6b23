"""A user's own chain, from plain Python functions."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np
from numba.extending import is_jitted

from engine.chains.base import Chain, Record, remembered
from engine.chains.custom import moving, step_work
from engine.chains.custom.compiling import Compiled, CompileError, blaming, compiled
from engine.chains.custom.freezing import digest, freeze, frozen_params
from engine.chains.protocols import DrawsDirectly, Unverified
from engine.chains.starts import RANDOM, Start
from engine.runtime.batch import Batch, StoppedError, Stream, pilot_run
from engine.runtime.kernel import Kernel
from engine.support.errors import NoScopeError
from engine.support.wording import show
from kernels import custom

_ARGUMENTS = {
    "step": ("x", "rng", "params"),
    "coupled_step": ("x", "y", "rng", "params"),
    "initial": ("rng", "params"),
    "stationary": ("rng", "params"),
    "statistic": ("x", "params"),
}
_PILOT_STEPS = 20_000_000  # for a small state
_PILOT_SWEEPS = 100
_PILOT_WORK = 5e9  # for a costly step
_FEWEST_PILOT_STEPS = 500

Function = Callable[..., Any]


class CustomChain(Unverified, DrawsDirectly):
    """A chain that you write in plain Python, and Numba compiles.

    A state is a 1-D array. It holds 64-bit integers if the starts do and the steps store no real
    number in it, and otherwise 64-bit reals. They must stay finite. `rng` offers
    ``random()``, ``uniform(low, high)``, ``integers(n)``, ``integers(low, high)``,
    ``normal(loc, scale)`` and ``standard_normal()``, as NumPy does, for one number at a time. The
    functions, their helpers and the globals that they read are copied when the chain is built.

    Parameters
    ----------
    step : function
        ``step(x, rng, params)`` takes one step, changing `x` in place.
    coupled_step : function, optional
        ``coupled_step(x, y, rng, params)`` moves two unequal copies, each by the law of `step`.
        Without it both replay the same draws, which never couples a move that is a bijection.
    params : tuple
        Numbers and arrays. The arrays are copied, and are read-only.
    initial : function, optional
        ``initial(rng, params)`` returns a draw of `engine.RANDOM`.
    stationary : function, optional
        ``stationary(rng, params)`` returns an exact stationary draw. It is refused if steps are
        seen to change its law. It makes the bound from `x0` certified; without it, pass
        ``lag="auto"`` for an estimate.
    statistic : function, optional
        ``statistic(x, params)`` returns a number, for lower bounds. By default it is the distance
        from the start: Hamming for integers and Euclidean for reals.

    Examples
    --------
    >>> import engine
    >>> def step(x, rng, params):  # a lazy walk on 0, 1, ..., n
    ...     x[0] = min(max(x[0] + rng.integers(3) - 1, 0), params[0])
    >>> chain = CustomChain(step, params=(5,))
    >>> engine.meeting_times(chain, 1000, x0=[0], y0=[5], rng=0).n_unmet
    0
    """

    params: tuple[Any, ...]
    unit = "steps"
    _functions: dict[str, Any]
    state_size = 0  # until starts fix it
    _known: tuple[tuple[str, np.ndarray], ...] = ()  # the call's starts, and a draw of each source
    coupling_caveat = "if your coupling is valid"
    draw_caveat = "if stationary= draws from the stationary law"

    def __init__(
        self,
        step: Function,
        coupled_step: Function | None = None,
        params: tuple[Any, ...] = (),
        *,
        initial: Function | None = None,
        stationary: Function | None = None,
        statistic: Function | None = None,
    ) -> None:
        given = zip(_ARGUMENTS, (step, coupled_step, initial, stationary, statistic), strict=True)
        functions = {
            role: freeze(_function(role, function))
            for role, function in given
            if function is not None or role == "step"
        }
        if not isinstance(params, tuple):
            raise ValueError(f"params is a {type(params).__name__}: pass a tuple, such as (n,)")
        couplings = ("replay" if coupled_step is None else "custom",)
        self._set(_functions=functions, params=frozen_params(params), couplings=couplings)

    def __repr__(self) -> str:
        steps = [self._functions.get(role) for role in ("step", "coupled_step")]
        names = ", ".join(step.__name__ for step in steps if step)
        return f"CustomChain({names}{f', params={_brief(self.params)}' if self.params else ''})"

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {**state, "params": None, "_functions": self._pickled()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        functions, params = cloudpickle.loads(state["_functions"])
        vars(self).update(state, _functions=functions, params=frozen_params(params))

    @remembered
    def _pickled(self) -> bytes:
        return cloudpickle.dumps((self._functions, self.params))

    def __copy__(self) -> "CustomChain":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), memory={})
        return twin

    def to_record(self) -> Record:
        return Record(None, {})  # a file holds no code

    @remembered
    def fingerprint(self) -> str:
        """A hash of the code and all that it reads, the same in each process of one Python."""
        return digest((self._functions, self.params))

    @remembered
    def _code(self, role: str) -> Compiled:
        return compiled(role, self._functions[role])

    def for_starts(self, *starts: Any) -> "CustomChain":
        if self.state_size:
            return self
        named = zip(("x0", "y0"), starts, strict=False)
        known = [(name, _numbers(name, start)) for name, start in named if start is not RANDOM]
        if len(known) < len(starts):
            self._require_initial()
        known += [(f"a draw of {role}", self._sample(role)[0]) for role in self._sources()]
        if not known:
            return self
        states = [state for _, state in known]
        dtypes: tuple[Any, ...] = np.int64, np.float64
        if any(state.dtype.kind == "f" for state in states):
            whole = all((state == np.floor(state)).all() for state in states)
            dtypes = (np.float64, np.int64) if whole else (np.float64,)
        shaped = self._shaped(len(states[0]), self._first_fit(dtypes))
        twin = copy.copy(shaped)
        twin._set(_known=tuple(known))
        vars(twin)["memory"] = shaped.memory  # kernels and verdicts serve later calls too
        return twin

    def _known_states(self) -> list[np.ndarray]:
        return [self._read_state(name, state) for name, state in self._known]

    @property
    def update_work(self) -> float:  # type: ignore[override]
        costs = [step_work.of_step(self, state) for state in self._known_states()]
        return max(costs, default=step_work.LEAST)

    @property
    def pilot_max_steps(self) -> int:  # type: ignore[override]
        steps = max(_PILOT_STEPS // (1 + self.state_size // 4), _PILOT_SWEEPS * self.state_size)
        return min(steps, max(int(_PILOT_WORK / self.update_work), _FEWEST_PILOT_STEPS))

    def draw_work(self, start: Start) -> float:
        role = {"random": "initial", "stationary": "stationary"}.get(start.kind)
        return 0.0 if role is None else step_work.of_draw(self, role)

    @remembered
    def _first_fit(self, dtypes: tuple[Any, ...]) -> Any:
        """The first type of state that the steps can be compiled for, with nothing truncated."""
        failures = []
        for dtype in dtypes:
            try:
                for copies, role in enumerate(("step", "coupled_step"), start=1):
                    if role in self._functions:
                        self._code(role).require_step(dtype, copies, self.params)
                return dtype
            except CompileError as error:
                failures.append(error)
        raise ValueError("\n".join(dict.fromkeys(map(str, failures))))

    @remembered
    def _shaped(self, size: int, dtype: Any) -> "CustomChain":
        twin = copy.copy(self)
        twin._set(state_size=size, state_dtype=dtype)
        if "statistic" in self._functions:
            twin._set(statistic_name="your statistic")
        elif dtype is np.float64:
            twin._set(statistic_name="the Euclidean distance from the start")
        return twin

    def _sources(self) -> list[str]:
        return [role for role in ("initial", "stationary") if role in self._functions]

    def _require_initial(self) -> None:
        if "initial" not in self._functions:
            raise ValueError(
                "engine.RANDOM has no law for this chain: build it with initial=, or pass a state"
            )

    def read_start(self, name: str, value: Any) -> Start:
        if value is RANDOM:
            self._require_initial()
        chain = self.for_starts(value)
        start = Chain.read_start(chain, name, value)
        if name in ("x0", "y0"):  # reading a saved result takes no steps
            moving.require_working_step(chain, name, start)
        return start

    def first_move(self, start: Start) -> tuple[np.ndarray, np.ndarray] | None:
        return moving.first_move(self, start)

    def require_move(self, start: Start) -> None:
        moving.require_move(self, "x0", start)

    def is_always_valid(self, coupling: str) -> bool:
        return coupling == "replay"

    def blame_coupling(self) -> None:
        self._code("coupled_step").require_in_place(certain=False)

    def direct_draw(self) -> Start | None:
        return Start("stationary") if "stationary" in self._functions else None

    def _read_state(self, name: str, value: Any) -> np.ndarray:
        return self._fitted(name, _numbers(name, value)[None])[0]

    def _fitted(self, name: str, states: np.ndarray) -> np.ndarray:
        if states.shape[1] != self.state_size:
            raise ValueError(
                f"{name} has {states.shape[1]:,} numbers, and another start has "
                f"{self.state_size:,}: all states must have one length"
            )
        with np.errstate(invalid="ignore"):
            fitted = states.astype(self.state_dtype)
            exact = (fitted.astype(states.dtype) == states).all() and (fitted == states).all()
        if not exact:
            raise ValueError(f"{name} has a value that a state of {fitted.dtype} cannot hold")
        if fitted.dtype.kind == "i" and (abs(fitted.astype(float)) > custom.LARGEST_INTEGER).any():
            raise ValueError(f"{name} has an integer beyond 2**62: split it between two entries")
        return fitted

    @remembered
    def _sample(self, role: str) -> np.ndarray:
        return self._drawn(role, pilot_run())

    def _drawn(self, role: str, batch: Batch) -> np.ndarray:
        code = self._code(role)
        code.require_draw(self.params)
        runs = batch.runs if len(batch) else np.arange(1)  # a first draw gives the shape
        with blaming(role):
            states = custom.drawing(code.dispatcher)(batch.key, runs, self.params, batch.stop)
        if batch.stop[0]:
            raise StoppedError
        if not states.size or not np.isfinite(states).all():
            raise ValueError(
                f"{role} returned a state that is empty, infinite or NaN: return finite numbers"
            )
        return states[: len(batch)]

    def _from(self, role: str, batch: Batch) -> np.ndarray:
        return self._fitted(f"a draw of {role}", self._drawn(role, batch))

    def _random(self, batch: Batch) -> np.ndarray:
        return self._from("initial", batch)

    def draw(self, start: Start, batch: Batch) -> np.ndarray:
        if start.kind == "stationary":
            return self._from("stationary", batch)
        return super().draw(start, batch)

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        if not (sources := self._sources()):
            raise NoScopeError(f"{self!r} has no start of its own: pass x0, or give it initial=")
        own = Start("random" if sources[0] == "initial" else "stationary")
        moving.require_working_step(self, f"a draw of {sources[0]}", own)
        run = pilot_run()
        return self._from(sources[0], run), self._from(sources[0], run.on(Stream.Y_START))

    @remembered
    def pair_kernel(self, coupling: str) -> Kernel:
        step, blank = self._code("step").dispatcher, np.zeros(self.state_size, self.state_dtype)
        both = self._code("coupled_step").dispatcher if coupling == "custom" else None
        # Each span of a run reads a stream of its own, so a later one cannot be replayed.
        scheme = custom.custom(step, both, self.params, blank)
        return _Blamed(scheme, replayable=False, portable=False)

    def distance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if self.state_dtype is not np.float64:
            return super().distance(x, y)
        with np.errstate(over="ignore"):
            distances = np.linalg.norm(x - y, axis=1)
        if not np.isfinite(distances).all():
            raise ValueError(
                "step made states so large that their distance is infinite or NaN: "
                "look for a chain that diverges"
            )
        return distances

    def statistic(self, origin: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        if "statistic" not in self._functions:
            return super().statistic(origin)
        self._code("statistic").require_statistic(self.state_dtype, self.params)
        return functools.partial(_measure, self)

    def advice(self, scope: str) -> str:
        if "coupled_step" in self._functions:
            return "Copies meet only when exactly equal: check that coupled_step can make them so."
        return (
            "Both copies replay the same draws, which never couples a move that is a bijection, "
            "such as a shift or a shuffle: write a coupled_step."
        )


class _Blamed(Kernel):
    def run(self, *args: Any) -> None:
        scheme, *rest = args
        with blaming("step or coupled_step"):
            super().run(scheme._replace(stop=args[-1]), *rest)  # a slow step reads the flag itself


def _measure(chain: CustomChain, states: np.ndarray) -> np.ndarray:
    values, states = np.empty(len(states)), np.ascontiguousarray(states).view()
    states.setflags(write=False)
    with blaming("statistic"):
        custom.measuring(chain._code("statistic").dispatcher)(states, chain.params, values)
    if np.isnan(values).any():
        state = show(chain.label(states[np.isnan(values).argmax()]))
        raise ValueError(f"statistic returned NaN at {state}: return a number for every state")
    return values


def _function(role: str, value: Any) -> Any:
    function = value.py_func if is_jitted(value) else value
    wanted = f"pass a plain function {role}({', '.join(_ARGUMENTS[role])})"
    if not inspect.isfunction(function):
        raise ValueError(f"{role} is a {type(value).__name__}: {wanted}")
    if list(inspect.getfullargspec(function)[1:3]) != [None, None] or (
        function.__code__.co_argcount + function.__code__.co_kwonlyargcount != len(_ARGUMENTS[role])
    ):
        raise ValueError(f"{role} takes {inspect.signature(function)}: {wanted}")
    return function


def _numbers(name: str, value: Any) -> np.ndarray:
    try:
        state = np.atleast_1d(value)
    except ValueError:
        state = np.empty(0)
    is_vector = state.ndim == 1 and state.size and state.dtype.kind in "biuf"
    if not is_vector or not np.isfinite(state).all():
        raise ValueError(
            f"{name} is not a state: pass a 1-D array of numbers, none infinite or NaN"
        )
    return state


def _brief(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_brief, value))}{',' if len(value) == 1 else ''})"
    return f"<{'x'.join(map(str, value.shape))} array>" if value.ndim else str(value)
