"""Refuses a user's step that does not move the state, and finds out why it does not."""

from __future__ import annotations

import sys
import warnings
from types import FrameType
from typing import TYPE_CHECKING, Any

import numpy as np

from engine.chains.custom.compiling import blaming
from engine.chains.custom.step_work import on_pilot
from engine.chains.starts import Start
from engine.runtime.batch import Batch, StoppedError
from engine.support.wording import show
from kernels import custom

if TYPE_CHECKING:
    from engine.chains.custom.chain import CustomChain

_WATCH_WORK = 2e9  # spent waiting for a move: up to about 200 million steps
_BRIEF_WORK = 1e7  # spent before looking for a reason
_FEWEST_STEPS = 100
_GLANCE_RUNS = 32
_DIAGNOSED_STEPS = 5

Move = tuple[np.ndarray, np.ndarray]


def require_working_step(chain: CustomChain, name: str, start: Start) -> None:
    """Refuse a step that is at fault for not leaving `start`, or that leaves no start of the call.

    A start that is merely absorbing passes, if the chain moves from another.
    """
    for role in ("step", "coupled_step"):
        if role in chain._functions:
            chain._code(role).require_in_place()
    if first_move(chain, start, _BRIEF_WORK) is not None:
        return
    state = _states(chain, start)[0]
    if _meets_nan(chain, state):
        raise ValueError(
            f"the chain never moves from {name} = {show(chain.label(state))}, where step computes "
            "NaN or an infinity, as a log density does outside its support: start where the "
            "density is positive"
        )
    others = [Start("state", other[None]) for other in chain._known_states()]
    for work in (_BRIEF_WORK, _WATCH_WORK):
        if any(first_move(chain, other, work) for other in others):
            return
    require_move(chain, name, start)


def require_move(chain: CustomChain, name: str, start: Start) -> None:
    """Refuse a start that the chain is not seen to leave."""
    if first_move(chain, start) is None:
        chain._code("step").require_in_place(certain=False)
        state = show(chain.label(_states(chain, start)[0]))
        steps = _watched_steps(chain, _WATCH_WORK)
        raise ValueError(
            f"the chain never moved from {name} = {state} in {steps:,} steps, so "
            "its runs would show nothing: check that step changes x in place, and that this start "
            "is not absorbing and has no NaN log density"
        )


def first_move(chain: CustomChain, start: Start, work: float = _WATCH_WORK) -> Move | None:
    """Return a state that `start` gives, and another that steps lead to, if one is seen."""

    def glance(batch: Batch) -> Move | None:
        before = batch.spread(chain.draw(start, batch))
        after = chain.advance(batch, before, 0, 1)
        moved = np.flatnonzero((before != after).any(axis=1))
        return (before[moved[0]], after[moved[0]]) if len(moved) else None

    def watch(batch: Batch) -> Move | None:
        loop = custom.watching(chain._code("step").dispatcher)
        for run, before in enumerate(states):
            after = before.copy()
            with blaming("step"):
                loop(batch.key, run, after, steps // len(states), chain.params, batch.stop)
                if not np.isfinite(after).all():
                    raise custom.RunawayError
            if batch.stop[0]:
                raise StoppedError
            if (before != after).any():
                return before, after
        return None

    steps = _watched_steps(chain, work)
    key = "move", start.identity, steps
    if key not in chain.memory:
        states = _states(chain, start)
        # Most chains move at once, and are spared compiling the loop that waits.
        chain.memory[key] = on_pilot(glance, _glance_runs(chain)) or on_pilot(watch)
    return chain.memory[key]


def _watched_steps(chain: CustomChain, work: float) -> int:
    return max(int(work / (chain.update_work + chain.state_size)), _FEWEST_STEPS)


def _glance_runs(chain: CustomChain) -> int:
    return _GLANCE_RUNS if chain.state_size <= 10_000 else 2


def _states(chain: CustomChain, start: Start) -> np.ndarray:
    """The state of a start, or a few of its draws."""
    if start.array is not None:
        return start.array
    return on_pilot(lambda batch: chain.draw(start, batch), _glance_runs(chain))


def _meets_nan(chain: CustomChain, state: np.ndarray) -> bool:
    """Whether every one of a few steps from `state`, run as plain Python, computes NaN or inf."""
    rng = np.random.default_rng(0)
    return all(_step_meets_nan(chain, state.copy(), rng) for _ in range(_DIAGNOSED_STEPS))


def _step_meets_nan(chain: CustomChain, state: np.ndarray, rng: np.random.Generator) -> bool:
    values: list[Any] = []

    def record(frame: FrameType, event: str, result: Any) -> None:
        if event == "return":
            values.append(result)
            # An infinite variable may be only an open limit, such as the time of the next event.
            values.extend(v for v in frame.f_locals.values() if isinstance(v, float) and v != v)

    profiler = sys.getprofile()
    try:
        with np.errstate(all="ignore", invalid="raise"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if profiler is None:  # another one, such as cProfile's, could not be put back
                sys.setprofile(record)
            chain._functions["step"](state, rng, chain.params)
    except (FloatingPointError, ValueError):  # `math` raises where compiled code gives NaN
        return True
    except Exception:  # Numba accepts some code that Python does not
        return False
    finally:
        if profiler is None:
            sys.setprofile(None)
    return any(isinstance(value, float) and not value > -np.inf for value in values)
