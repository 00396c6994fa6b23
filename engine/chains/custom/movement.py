"""Refuses a user's step that does not move the state."""

import warnings
from typing import TYPE_CHECKING

import numpy as np

from engine.chains.custom.compiling import runaway
from engine.chains.custom.step_work import CHECK_WORK, FEW_RUNS, steps_within
from engine.chains.starts import Start
from engine.runtime.batch import LANES, Batch
from engine.runtime.budget import PILOT_WORK
from engine.runtime.scheduling import on_pilot

if TYPE_CHECKING:
    from engine.chains.custom.fitted import FittedChain

_FEWEST_STEPS = 100  # that are waited for a move, however costly they are

Move = tuple[np.ndarray, np.ndarray]


def require_working_step(chain: "FittedChain", name: str, start: Start) -> None:
    """Refuse a step that stays at `start` because it computes NaN, or that leaves no known state.

    A start that is merely absorbing passes, if the chain moves from another known state.
    """
    if first_move(chain, start, CHECK_WORK):
        return
    state = _first_state(chain, start)
    if _always_computes_nan(chain, state):
        raise ValueError(
            f"the chain never moves from {name} = {chain.shown(state)}, where step computes NaN, "
            "as a log density does outside its support: start where the density is positive"
        )
    others = [Start("state", other[None]) for other in chain.known_states()]
    for work in CHECK_WORK, PILOT_WORK:
        if any(first_move(chain, other, work) for other in others):
            return
    require_move(chain, name, start)


def require_move(chain: "FittedChain", name: str, start: Start) -> None:
    """Refuse a start that the chain is not seen to leave."""
    if first_move(chain, start) is None:
        state = chain.shown(_first_state(chain, start))
        raise ValueError(
            f"the chain never moved from {name} = {state} in {_step_limit(chain, PILOT_WORK):,} "
            "steps, so its runs would show nothing: check that step changes x in place, as in "
            "x[:] = ... and not x = ..., that this start is not absorbing, and that a log density "
            "is neither NaN nor -inf there"
        )


def first_move(chain: "FittedChain", start: Start, work: float = PILOT_WORK) -> Move | None:
    """Return a state of `start` and another that steps lead to, if `work` suffices to find one."""
    steps = _step_limit(chain, work)

    def search(batch: Batch) -> Move | None:
        states = chain.draw(start, batch)
        # Most chains move in one step of some run, and so need not compile `run_until_moved`.
        before = batch.spread(states)
        after = chain.advance(batch, before, 0, 1)
        if len(moved := np.flatnonzero((before != after).any(axis=1))):
            return before[moved[0]], after[moved[0]]
        for run, state in enumerate(states):
            end = state.copy()
            chain.program.run_until_moved(batch.key, run, end, steps // len(states), batch.stop)
            if not np.isfinite(end).all():
                raise runaway("step")
            batch.raise_if_stopped()
            if (state != end).any():
                return state, end
        return None

    n_runs = LANES if chain.state_size <= 10_000 else 2
    return chain.remember(("move", start.identity, steps), lambda: on_pilot(search, n_runs))


def _step_limit(chain: "FittedChain", work: float) -> int:
    return max(steps_within(chain, work), _FEWEST_STEPS)


def _first_state(chain: "FittedChain", start: Start) -> np.ndarray:
    return on_pilot(lambda batch: chain.draw(start, batch))[0]


def _always_computes_nan(chain: "FittedChain", state: np.ndarray) -> bool:
    """Whether each of a few steps from `state`, run as plain Python, has an invalid operation."""
    rng = np.random.default_rng(0)
    for _ in range(FEW_RUNS):
        try:
            with np.errstate(all="ignore", invalid="raise"), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                chain.program.functions["step"](state.copy(), rng, chain.program.params)
        except (FloatingPointError, ValueError):  # `math` raises where compiled code gives NaN
            continue
        except Exception:  # Numba accepts some code that Python does not
            return False
        return False
    return True
