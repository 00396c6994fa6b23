"""A user's own chain, from plain Python functions."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from engine._kernels.chains.custom.branches import UnlistedError
from engine.chains.base import Chain, Record, remembered
from engine.chains.custom import step_work
from engine.chains.custom.branches import Branches
from engine.chains.custom.moving import WatchedChain
from engine.chains.custom.plain import PlainProgram
from engine.chains.custom.program import (
    ROLES,
    CompiledProgram,
    Program,
    compiled_observer,
    frozen_function,
)
from engine.chains.custom.states import as_bounds, as_state, fitted, possible_dtypes
from engine.chains.protocols import DrawsDirectly, Programmed
from engine.chains.starts import RANDOM, Start
from engine.runtime.batch import Batch, Stream, pilot_run
from engine.runtime.kernel import Kernel
from engine.support.errors import NoScopeError
from engine.support.wording import show

_UNCHECKED = " (not checked, as check=False)"

Function = Callable[..., Any]


class CustomChain(WatchedChain, DrawsDirectly, Programmed):
    """A chain that you write in plain Python, and Numba compiles.

    A state is a 1-D array. It holds 64-bit integers if the starts do and the steps store no real
    number in it, and otherwise 64-bit reals. They must stay finite. `rng` offers NumPy's `random`,
    `integers`, `uniform`, `normal`, `standard_normal`, `exponential`, `gamma`, `beta`, `poisson`
    and `choice`, and `engine.couplings` couples such draws. The functions, their helpers
    and the globals that they read are copied when the chain is built.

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
    bottom, top : states, optional
        The least and the greatest state. They declare that `step` is monotone: on shared draws,
        x <= y in every coordinate stays so. That gives the worst start and exact draws. A quick
        check tests it, and results name the assumption.
    compile : bool
        False runs any callables as they are, such as ones that use SciPy or JAX. `rng` is then a
        `numpy.random.Generator`, `params` may be anything, and nothing is copied.
    check : bool
        False skips the quick checks of the coupling, of `stationary` and of the order. Results
        then say so.

    Examples
    --------
    >>> import engine
    >>> def step(x, rng, params):  # a lazy walk on 0, 1, ..., n
    ...     x[0] = min(max(x[0] + rng.integers(3) - 1, 0), params[0])
    >>> chain = CustomChain(step, params=(5,))
    >>> engine.meeting_times(chain, 1000, x0=[0], y0=[5], rng=0).n_unmet
    0
    """

    unit = "steps"
    state_size = 0  # until starts fix it
    _known: tuple[tuple[str, np.ndarray], ...] = ()  # the call's starts, and a draw of each source
    _bounds: tuple[np.ndarray, ...]  # bottom and top, or nothing
    _keyed = False  # whether a step's draws depend on its number alone
    _assumed_of_coupling = "if your coupling is valid"
    _assumed_of_draws = "if stationary= draws from the stationary law"

    def __new__(cls, *args: Any, bottom: Any = None, top: Any = None, **others: Any) -> Any:
        from engine.chains.custom.monotone import MonotoneChain  # it is a subclass of this one

        is_monotone = cls is CustomChain and (bottom is not None or top is not None)
        return super().__new__(MonotoneChain if is_monotone else cls)

    def __init__(
        self,
        step: Function,
        coupled_step: Function | None = None,
        params: tuple[Any, ...] = (),
        *,
        initial: Function | None = None,
        stationary: Function | None = None,
        statistic: Function | None = None,
        bottom: Any = None,
        top: Any = None,
        compile: bool = True,
        check: bool = True,
    ) -> None:
        given = zip(ROLES, (step, coupled_step, initial, stationary, statistic), strict=False)
        functions = {role: value for role, value in given if value is not None or role == "step"}
        program: Program
        if compile:
            frozen = {role: frozen_function(role, value) for role, value in functions.items()}
            program = CompiledProgram(frozen, params)
        else:
            program = PlainProgram(functions, params)
        couplings = ("replay" if coupled_step is None else "custom",)
        self._set(_program=program, couplings=couplings, is_checked=bool(check))
        self._set(_bounds=as_bounds(bottom, top))

    @property
    def params(self) -> tuple[Any, ...]:
        return self._program.params

    @property
    def is_compiled(self) -> bool:
        return isinstance(self._program, CompiledProgram)

    @property
    def coupling_caveat(self) -> str:  # type: ignore[override]
        return self._assumed_of_coupling + ("" if self.is_checked else _UNCHECKED)

    @property
    def draw_caveat(self) -> str:  # type: ignore[override]
        return self._assumed_of_draws + ("" if self.is_checked else _UNCHECKED)

    @remembered
    def unchecked(self) -> "CustomChain":
        twin = copy.copy(self)
        twin._set(is_checked=False)
        return twin

    def __repr__(self) -> str:
        steps = [self._program.functions[role] for role in self._program.steps]
        parts = [getattr(step, "__name__", type(step).__name__) for step in steps]
        if not isinstance(self.params, tuple) or self.params:
            parts.append(f"params={_brief(self.params)}")
        return f"CustomChain({', '.join(parts)})"

    def to_record(self) -> Record:
        return Record(None, {})  # a file holds no code

    def fingerprint(self) -> str:
        compute = functools.partial(self._program.fingerprint, *self._bounds)
        return self.remember("fingerprint", compute) if self.is_compiled else compute()

    def _forget(self) -> None:
        """Drop every verdict: code that is not copied may have changed since the last call."""
        self.memory.clear()

    def for_starts(self, *starts: Any) -> "CustomChain":
        if self.state_size:
            return self
        if not self.is_compiled:
            self._forget()
        named = zip(("x0", "y0"), starts, strict=False)
        known = [(name, self._as_state(name, x)) for name, x in named if x is not RANDOM]
        if len(known) < len(starts):
            self._require_initial()
        known += zip(("bottom", "top"), self._bounds, strict=False)
        known += [(f"a draw of {role}", self._sample(role)) for role in self._program.sources]
        if not known:
            return self
        states = [state for _, state in known]
        dtypes = possible_dtypes(states)
        dtype = self.remember(dtypes, lambda: self._program.first_fit(dtypes, states, self._keyed))
        shaped = self._shaped(len(states[0]), dtype)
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
    def sweep_steps(self) -> int:
        # A costly step is taken to update a part of the state that is as much larger.
        return max(int(self.state_size * step_work.LEAST / self.update_work), 1)

    def draw_work(self, start: Start) -> float:
        return step_work.of_draw(self, start) if start.array is None else 0.0

    @remembered
    def _shaped(self, size: int, dtype: Any) -> "CustomChain":
        twin = copy.copy(self)
        twin._set(state_size=size, state_dtype=dtype)
        if "statistic" in self._program.functions:
            twin._set(statistic_name="your statistic")
        elif dtype is np.float64:
            twin._set(statistic_name="the Euclidean distance from the start")
        return twin

    def _require_initial(self) -> None:
        if "initial" not in self._program.functions:
            raise ValueError(
                "engine.RANDOM has no law for this chain: build it with initial=, or pass a state"
            )

    def read_start(self, name: str, value: Any) -> Start:
        if value is RANDOM:
            self._require_initial()
        chain = self.for_starts(value)
        start = Chain.read_start(chain, name, value)
        if name in ("x0", "y0"):  # reading a saved result takes no steps
            chain._require_working_step(name, start, chain._known_states())
        return start

    def is_always_valid(self, coupling: str) -> bool:
        return coupling == "replay"

    def blame_coupling(self) -> None:
        self._program.require_in_place("coupled_step", certain=False)

    def direct_draw(self) -> Start | None:
        return Start("stationary") if "stationary" in self._program.functions else None

    def _read_state(self, name: str, value: Any) -> np.ndarray:
        return fitted(name, self._as_state(name, value)[None], self.state_size, self.state_dtype)[0]

    def _as_state(self, name: str, value: Any) -> np.ndarray:
        """A single number stands for every entry, if the chain has states of its own to go by."""
        state = as_state(name, value)
        if np.ndim(value) or not (self._bounds or self._program.sources):
            return state
        model = self._bounds[0] if self._bounds else self._sample(self._program.sources[0])
        return np.repeat(state, len(model))

    @remembered
    def _sample(self, role: str) -> np.ndarray:
        return self._program.draw(role, pilot_run())[0]

    def _from(self, role: str, batch: Batch) -> np.ndarray:
        states = self._program.draw(role, batch)
        return fitted(f"a draw of {role}", states, self.state_size, self.state_dtype)

    def _random(self, batch: Batch) -> np.ndarray:
        return self._from("initial", batch)

    def draw(self, start: Start, batch: Batch) -> np.ndarray:
        if start.kind == "stationary":
            return self._from("stationary", batch)
        return super().draw(start, batch)

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        if not (sources := self._program.sources):
            raise NoScopeError(f"{self!r} has no start of its own: pass x0, or give it initial=")
        own = Start("random" if sources[0] == "initial" else "stationary")
        self._require_working_step(f"a draw of {sources[0]}", own, self._known_states())
        run = pilot_run()
        return self._from(sources[0], run), self._from(sources[0], run.on(Stream.Y_START))

    @remembered
    def pair_kernel(self, coupling: str) -> Kernel:
        blank = np.zeros(self.state_size, self.state_dtype)
        return self._program.kernel(blank, coupling == "custom", self._keyed)

    def program_for(self, role: str, function: Function) -> Program:
        if self.is_compiled:
            return compiled_observer(role, function, self.params, self.state_dtype)
        return PlainProgram({role: function}, self.params)

    @property
    def walks_in_one_loop(self) -> bool:
        return self.is_compiled

    @property
    def walk_grain(self) -> int:
        return 1 if self.is_compiled else 4

    def branches(self) -> Branches:
        """What lists the chain's states and transitions, for `engine.exact`."""
        if not isinstance(self._program, CompiledProgram):
            raise UnlistedError("the branches of a step with compile=False cannot be followed")
        return Branches(self, self._program, dict(self._known))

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
        if "statistic" not in self._program.functions:
            return super().statistic(origin)
        self._measure(origin[:0])  # refuses a function that returns no number
        return self._measure

    def _measure(self, states: np.ndarray) -> np.ndarray:
        states = np.ascontiguousarray(states).view()
        states.setflags(write=False)
        values = self._program.measure(states)
        if np.isnan(values).any():
            state = show(self.label(states[np.isnan(values).argmax()]))
            raise ValueError(f"statistic returned NaN at {state}: return a number for every state")
        return values

    def advice(self, scope: str) -> str:
        if "coupled_step" in self._program.functions:
            return (
                "Copies meet only when exactly equal: check that coupled_step can make them so, "
                "and that the chain is not periodic."
            )
        return (
            "Both copies replay the same draws, which never couples a move that is a bijection, "
            "such as a shift or a shuffle: write a coupled_step. Or the chain may be periodic."
        )


def _brief(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_brief, value))}{',' if len(value) == 1 else ''})"
    if shape := getattr(value, "shape", ()):
        return f"<{'x'.join(map(str, shape))} array>"
    return str(value) if np.isscalar(value) else f"<{type(value).__name__}>"
