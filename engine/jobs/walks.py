"""Takes lagged pairs through a window of time, and evaluates `h` or a metric on the way.

A compiled custom chain does a whole run in one loop. The runs of any other chain step together,
and are observed between launches. Both ways use the observations of `walks.py` in the kernels.
A random scan needs neither for a built-in metric, which it can update with each site.
"""

import contextlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine._kernels.chains.custom import scheme, walks
from engine._kernels.chains.custom.walks import Window
from engine._kernels.driver import UNMET, Runs
from engine._kernels.sites.watched import can_watch, watched
from engine.chains.custom.compiling import ROLES, blaming
from engine.chains.custom.fitted import FittedChain
from engine.chains.custom.plain import PlainProgram, takes
from engine.chains.custom.program import Program
from engine.jobs import pilot
from engine.jobs.job import Job, draw
from engine.runtime.batch import LANES, MOST_RUNS, Batch, Stream, pilot_run
from engine.runtime.context import Context
from engine.runtime.kernel import Kernel

_OBSERVATIONS = {"h": walks.averaging, "metric": walks.recording}
_VALUES = 4096  # of states, in a launch that is worth its call from Python


@dataclass(frozen=True, eq=False)
class StateFunction:
    """A function of states, `h` or `metric`, with the parameters that it is given."""

    role: str
    program: Program
    sees_labels: bool = True  # or else the states as kernels hold them

    @classmethod
    def of(cls, job: Job, role: str, function: Any) -> "StateFunction":
        """A user's function. For a built-in chain it is compiled if it can be."""
        chain = job.chain
        functions = {role: _with_params(role, function)}

        def checked(kind: type[Program], params: Any, dtype: Any) -> "StateFunction":
            program = kind.of(functions, params)
            program.require(role, dtype)
            return cls(role, program)

        if isinstance(chain, FittedChain):
            return checked(type(chain.program), chain.program.params, chain.state_dtype)
        if (dtype := first_state(job).dtype) != np.object_:
            with contextlib.suppress(ValueError):
                return checked(Program, (), dtype)
        return checked(PlainProgram, (), dtype)

    @classmethod
    def own(cls, role: str, function: Any, *, sees_labels: bool = True) -> "StateFunction":
        """One of the engine's functions, which compile for any numbers."""
        return cls(role, Program.of({role: function}, ()), sees_labels)

    def __call__(self, *states: np.ndarray) -> Any:
        return self.program.functions[self.role](*states, self.program.params)


@dataclass(frozen=True, eq=False)
class LaggedRuns:
    """The runs of a lagged job, as an observer sees them."""

    job: Job
    window: Window
    observer: StateFunction
    power: int | None = None  # the observer is this norm of the copies' difference; 0 is Hamming

    @property
    def min_batch(self) -> int:
        """The fewest runs that are worth taking at once."""
        chain = self.job.chain
        if isinstance(chain, FittedChain):
            return 1 if chain.program.is_compiled else 4
        return -(-_VALUES // (LANES * chain.state_size)) * LANES

    def __call__(self, batch: Batch, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each run's meeting time, rounded up to an observation, and its row of values."""
        chain = self.job.chain
        x = batch.spread(draw(chain, self.job.starts[0], batch, Stream.X_START)[0])
        y = batch.spread(draw(chain, self.job.starts[1], batch, Stream.Y_START)[0])
        times = np.full(len(batch), UNMET)
        rows = np.zeros((len(batch), width))
        if isinstance(chain, FittedChain) and chain.program.is_compiled:
            role = self.observer.role
            function = self.observer.program.code[role].dispatcher
            walk = scheme.wrapped(function, _OBSERVATIONS[role], walks.walking)
            own = self.job.kernel.scheme._replace(stop=batch.stop)
            runs = Runs(batch.runs, times, x, y)
            with blaming(f"step, coupled_step or {role}"):
                walk(own, own.workspace(), batch.key, runs, self.window, rows)
            batch.raise_if_stopped()
        elif self.power is not None and can_watch(self.job.kernel.scheme):
            times = self._watch(batch, x, y, self.power, rows)
        else:
            self._step_together(batch, x, y, times, rows)
        return times, rows

    def _watch(
        self, batch: Batch, x: np.ndarray, y: np.ndarray, power: int, rows: np.ndarray
    ) -> np.ndarray:
        """Fill in `rows` by one launch, which takes the steps that `_step_together` would."""
        lag = self.window.lag
        x = self.job.chain.advance(batch.on(Stream.LAG), x, 0, lag)
        first_run = int(batch.runs.min(initial=MOST_RUNS))
        kernel = Kernel(watched(self.job.kernel.scheme, power, first_run, lag, x, y, rows))
        times = batch.meet(kernel, x, y, self.window.max_steps, begin=lag)
        rows[:, : times.max(initial=0)] **= 1 / max(power, 1)
        return times

    def _step_together(
        self, batch: Batch, x: np.ndarray, y: np.ndarray, times: np.ndarray, rows: np.ndarray
    ) -> None:
        """Fill in `times` and `rows`. X moves alone up to the lag, and again once it has met Y."""
        chain = self.job.chain
        k, m, lag, thin, max_steps = self.window
        seen = chain.as_values if self.observer.sees_labels else np.asarray
        role = self.observer.role

        def observe(which: np.ndarray, xs: np.ndarray, ys: np.ndarray, is_coupled: bool) -> None:
            """Add to the rows of the runs that `which` numbers."""
            xs.flags.writeable = ys.flags.writeable = False
            loop = _OBSERVATIONS[role], walks.observing
            self.observer.program.run(role, loop, which, xs, ys, t, is_coupled, self.window, rows)

        alone = batch.on(Stream.LAG)  # single steps get other draws than coupled ones
        t = min(k, lag)
        x = chain.advance(alone, x, 0, t)
        single = np.arange(len(batch))  # the runs in which X moves alone
        coupled = single[:0]
        is_dry = not len(batch)  # an empty batch takes the loop once, to compile it
        while is_dry or len(single) or len(coupled):
            if t == lag:
                single, coupled = coupled, single
            met = (x[coupled] == y[coupled]).all(axis=1)
            if met.any():
                times[coupled[met]] = t - lag
                single = np.sort(np.append(single, coupled[met]))
                coupled = coupled[~met]
            if len(single) and k <= t <= m:
                states = seen(x[single])
                observe(single, states, states, False)
            if len(coupled) or is_dry:
                pair = x[coupled], y[coupled]
                observe(coupled, seen(pair[0]), seen(pair[1]), True)
                if t - lag >= max_steps:
                    coupled = coupled[:0]
                else:
                    steps = batch.only(coupled).evolve(self.job.kernel, *pair, t, t + thin)
                    x[coupled], y[coupled] = steps
            end = lag if m <= t < lag else t + thin  # nothing is observed between m and the lag
            if t >= max(m, lag):
                single = single[:0]
            if len(single):
                x[single] = chain.advance(alone.only(single), x[single], t, end)
            t = end
            is_dry = False


def first_state(job: Job) -> np.ndarray:
    """A start of the job, as a user's function sees it."""
    (state,) = job.chain.as_values(draw(job.chain, job.starts[0], pilot_run(), Stream.X_START)[0])
    state.flags.writeable = False
    return state


def step_cap(job: Job, context: Context) -> int:
    """The user's cap on coupled steps, or else a generous one: one unmet run spoils the result."""
    return context.max_steps or max(
        pilot.step_cap(job, context), job.chain.step_limit(context.budget)
    )


def _with_params(role: str, function: Any) -> Callable[..., Any]:
    """Let a function leave out its last argument, as `np.mean` does."""
    if not callable(function) or not takes(function, len(ROLES[role]) - 1):
        return function
    with contextlib.suppress(ValueError):  # it has no signature
        if "params" in inspect.signature(function).parameters:
            return function
    if role == "h":
        return lambda x, params: function(x)
    return lambda x, y, params: function(x, y)
