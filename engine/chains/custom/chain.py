"""`CustomChain`: a user's description of a chain, in plain Python functions."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from engine.chains.base import Record, remembered
from engine.chains.custom.automatic import AUTOMATIC
from engine.chains.custom.fitted import FittedChain
from engine.chains.custom.monotone import MonotoneChain, as_bounds
from engine.chains.custom.plain import PlainProgram
from engine.chains.custom.program import Program, as_state
from engine.chains.protocols import Unverified
from engine.chains.starts import RANDOM
from engine.runtime.batch import pilot_run

Function = Callable[..., Any]


class CustomChain(Unverified):
    """A chain that you write in plain Python, and Numba compiles.

    A state is a 1-D array. It holds 64-bit integers if the starts do and the steps store no real
    number in it, and otherwise 64-bit reals. They must stay finite. `rng` offers NumPy's `random`,
    `integers`, `uniform`, `normal`, `standard_normal`, `exponential`, `gamma`, `beta`, `poisson`,
    `binomial`, `dirichlet`, `multivariate_normal`, `choice`, `shuffle` and `permutation`. The
    functions, their helpers and the globals that they read are copied when the chain is built.

    The step is enough: two copies of it are coupled automatically, in a way that is always valid.

    Parameters
    ----------
    step : function
        ``step(x, rng, params)`` takes one step, changing `x` in place.
    coupled_step : function, optional
        ``coupled_step(x, y, rng, params)`` moves two unequal copies, each by the law of `step`.
        It replaces the automatic coupling, and is tested. `engine.couplings` helps to write one.
    params : tuple
        Numbers and arrays. The arrays are copied, and are read-only.
    initial : function, optional
        ``initial(rng, params)`` returns a draw of `engine.RANDOM`.
    stationary : function, optional
        ``stationary(rng, params)`` returns an exact stationary draw. It is refused if steps are
        seen to change its law. It makes the bound from `x0` certified; without it, pass
        ``lag="auto"`` for an estimate.
    statistic : function, optional
        ``statistic(x, params)`` returns a number, for lower bounds. It is watched beside the
        distance from the start, the coordinates' moments and, in a permutation, the descents.
    bottom, top : states, optional
        The least and the greatest state. They declare that `step` is monotone: on shared draws,
        x <= y in every coordinate stays so. That gives the worst start and perfect samples. A
        quick check tests it, and results name the assumption.
    compile : bool
        False runs any callables as they are, such as ones that use SciPy or JAX. `rng` is then a
        `numpy.random.Generator`, `params` may be anything, and nothing is copied. With no
        `coupled_step`, the copies then only replay the same draws.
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
    program: Program
    bounds: dict[str, np.ndarray]  # bottom and top, or nothing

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
        optional = {
            "coupled_step": coupled_step,
            "initial": initial,
            "stationary": stationary,
            "statistic": statistic,
        }
        functions = {"step": step} | {role: f for role, f in optional.items() if f is not None}
        couplings = {"custom": coupled_step is not None, AUTOMATIC: compile, "replay": True}
        self._set(
            program=(Program if compile else PlainProgram).of(functions, params),
            bounds=as_bounds(bottom, top),
            couplings=tuple(name for name, applies in couplings.items() if applies),
            is_checked=bool(check),
        )
        self._set(kind=(MonotoneChain if self.bounds else FittedChain).kind)
        if self.bounds:
            self._set(worst_couplings=MonotoneChain.worst_couplings)

    @property
    def params(self) -> tuple[Any, ...]:
        return self.program.params

    def __repr__(self) -> str:
        steps = [self.program.functions[role] for role in self.program.steps]
        parts = [getattr(step, "__name__", type(step).__name__) for step in steps]
        if not isinstance(self.params, tuple) or self.params:
            parts.append(f"params={_brief(self.params)}")
        return f"CustomChain({', '.join(parts)})"

    def to_record(self) -> Record:
        return Record(None, {})  # a file holds no code

    def fingerprint(self) -> str:
        compute = functools.partial(self.program.fingerprint, *self.bounds.values())
        return self.remember("fingerprint", compute) if self.program.is_compiled else compute()

    def for_starts(self, *starts: Any, check: bool = True) -> FittedChain:
        """Return the chain whose states can hold `starts`, the bounds and the user's draws."""
        if not self.program.is_compiled:
            self.memory.clear()  # code that is not copied may have changed since the last call
        known = {}
        for name, value in zip(("x0", "y0"), starts, strict=False):
            if value is RANDOM:
                self.require_random_start()
            else:
                known[name] = self.as_state(name, value)
        known |= self.bounds
        known |= {f"a draw of {role}": self._first_draw(role) for role in self.program.sources}
        dtype = np.int64
        if states := list(known.values()):
            dtypes = _possible_dtypes(states)
            choose = functools.partial(self.program.state_dtype, dtypes, states, bool(self.bounds))
            dtype = self.remember(dtypes, choose)
        fitted = MonotoneChain if self.bounds else FittedChain
        return fitted(self, known, dtype, is_checked=self.is_checked and check)

    def require_random_start(self) -> None:
        """Refuse `RANDOM` if the chain has neither `initial` nor bounds to draw it from."""
        if "initial" not in self.program.functions and not self.bounds:
            raise ValueError(
                "engine.RANDOM has no law for this chain: build it with initial=, or pass a state"
            )

    def as_state(self, name: str, value: Any) -> np.ndarray:
        """A single number stands for every entry, if the chain has states of its own to go by."""
        state = as_state(name, value)
        if np.ndim(value) or not (self.bounds or self.program.sources):
            return state
        model = self.bounds["top"] if self.bounds else self._first_draw(self.program.sources[0])
        return np.repeat(state, len(model))

    @remembered
    def _first_draw(self, role: str) -> np.ndarray:
        self.program.require(role)
        return self.program.draw(role, pilot_run())[0]

    def _unfitted(self, *args: Any, **keywords: Any) -> NoReturn:
        raise TypeError(f"the states of {self!r} have no shape yet: call for_starts first")

    _read_state = _random = extremes = pair_kernel = _unfitted


def _possible_dtypes(states: list[np.ndarray]) -> tuple[Any, ...]:
    """The types that can hold all of `states`, first the one that they were written in."""
    if all(state.dtype.kind != "f" for state in states):
        return np.int64, np.float64
    whole = all((state == np.floor(state)).all() for state in states)
    return (np.float64, np.int64) if whole else (np.float64,)


def _brief(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_brief, value))}{',' if len(value) == 1 else ''})"
    if shape := getattr(value, "shape", ()):
        return f"<{'x'.join(map(str, shape))} array>"
    return str(value) if np.isscalar(value) else f"<{type(value).__name__}>"
