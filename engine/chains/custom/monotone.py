"""A user's chain with `bottom` and `top`, and a quick test that its step keeps states in order.

A refusal shows two states, so a monotone step always passes. A pass proves nothing.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from engine.chains.custom.automatic import AUTOMATIC, REPLAY
from engine.chains.custom.branches import Branches
from engine.chains.custom.fitted import FittedChain
from engine.chains.custom.program import as_state
from engine.chains.custom.step_work import FEW_RUNS, HELD_VALUES, MANY_RUNS
from engine.chains.protocols import HasWorstStart, WorstStart
from engine.chains.starts import Start
from engine.runtime.batch import Batch, Stream
from engine.runtime.scheduling import on_pilot
from engine.runtime.seeds import pilot_key

_MONOTONE = "if step is monotone"
_ROUNDING = 2.0**-46  # a relative gap that arithmetic alone may make: some dozens of last places
_WORK = 4e6  # of the pairs of one kind, in one round
_GROWTH = 4  # of the steps, from round to round


def as_bounds(bottom: Any, top: Any) -> dict[str, np.ndarray]:
    """Return copies of the least and the greatest state, or nothing if neither is given."""
    if bottom is None and top is None:
        return {}
    if bottom is None or top is None:
        raise ValueError("only one of bottom and top is given: pass both, or neither")
    low, high = as_state("bottom", bottom), as_state("top", top)
    if len(low) != len(high) and np.ndim(bottom) and np.ndim(top):
        raise ValueError(
            f"bottom has {len(low):,} numbers, and top has {len(high):,}: "
            "all states must have one length"
        )
    low, high = np.broadcast_arrays(low, high)
    if (low > high).any():
        i = int((low > high).argmax())
        raise ValueError(
            f"bottom[{i}]={low[i]} is above top[{i}]={high[i]}: pass the least state as bottom, "
            "and the greatest as top"
        )
    return {"bottom": low.copy(), "top": high.copy()}


class MonotoneChain(FittedChain, HasWorstStart):
    """A fitted chain with `bottom` and `top`, whose step keeps the order of coordinates.

    On shared draws every copy stays between those two, so all have met when they have.
    """

    kind = "MonotoneChain"
    worst_couplings = ("monotone",)
    knows_slow_starts = True
    _has_passed = False  # the test of the order; unlike `memory`, this is sent to workers

    def _assumptions(self) -> tuple[str, str]:
        given = self.program.functions
        coupled = " and your coupling is valid" if "coupled_step" in given else ""
        of_draws = super()._assumptions()[1] if "stationary" in given else _MONOTONE
        return _MONOTONE + coupled, of_draws

    def _as_rows(self, name: str, states: np.ndarray) -> np.ndarray:
        rows = super()._as_rows(name, states)
        if name not in self.source.bounds:
            self._require_within(name, rows)
        return rows

    def _random(self, batch: Batch) -> np.ndarray:
        if "initial" in self.program.functions:
            return super()._random(batch)
        return np.where(batch.bits(1), *self.extremes())

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        bottom, top = (self._as_rows(name, x[None]) for name, x in self.source.bounds.items())
        return bottom, top

    def tuned_coupling(self, name: str, pairs: Callable[[Batch], Any], limit: int) -> str:
        if name == AUTOMATIC and self.state_dtype is np.int64:  # shared draws join all its starts
            return REPLAY
        return super().tuned_coupling(name, pairs, limit)

    def _worst_start(self, name: str) -> WorstStart:
        method = "the monotone coupling of bottom and top"
        return WorstStart(self.pair_kernel("replay"), *self.extremes(), method)

    def branches(self) -> Branches:
        self.require_worst_start()  # no answer rests on the order, but the bounds choose the states
        return super().branches()

    def advice(self, scope: str) -> str:
        if scope != "worst":
            return super().advice(scope)
        if self.state_dtype is np.float64:
            return (
                "Copies meet only when exactly equal, which real numbers may never be: hold the "
                "state in integers, or pass x0."
            )
        return "The chain may mix slowly, or never join bottom and top."

    # The test of the order

    def _test_step(self, name: str, start: Start) -> None:
        super()._test_step(name, start)
        self.require_worst_start()

    def require_worst_start(self) -> None:
        """Test the order from the known states, unless that has been done."""
        if self.is_checked and not self._has_passed:
            known = np.array([*{x.tobytes(): x for x in self.known_states()}.values()])
            # The pairs of a round are of four kinds.
            affordable = min(HELD_VALUES / (4 * self.state_size), _WORK / self.update_work)
            n = int(np.clip(affordable, FEW_RUNS, MANY_RUNS))
            test = functools.partial(self._test_order, known)
            self.remember(("order", known.tobytes()), lambda: on_pilot(test, n))
            self._set(_has_passed=True)

    def _test_order(self, known: np.ndarray, batch: Batch) -> None:
        """Test the states that steps reach from the `known` ones, and from the user's draws."""
        rng = np.random.default_rng(0)
        draws = [self._draws_of(role, batch.on(Stream.X_START)) for role in self.program.sources]
        pools = [known, *draws]
        ends = self._explore(pools, batch, rng)
        # Most points between bottom and top may be no states, as with a height function. They are
        # tested only if a state is one number, or if all runs ended in one state and so tested few.
        if self.state_size == 1 or (not draws and (ends == ends[0]).all()):
            is_whole = all((pool % 1 == 0).all() and abs(pool).max() <= 2**62 for pool in pools)
            self._explore([self._points(len(batch), is_whole, rng)], batch, rng)

    def _points(self, n: int, is_whole: bool, rng: np.random.Generator) -> np.ndarray:
        """Uniform points between bottom and top."""
        bottom, top = self.extremes()
        shape = n, self.state_size
        if is_whole:
            low, high = bottom.astype(np.int64), top.astype(np.int64)
            return rng.integers(low, high, shape, endpoint=True).astype(self.state_dtype)
        share = rng.random(shape)
        return ((1 - share) * bottom + share * top).clip(bottom, top)

    def _explore(
        self, pools: list[np.ndarray], batch: Batch, rng: np.random.Generator
    ) -> np.ndarray:
        """Test the order in rounds of ever more steps, and return the states of the longest runs.

        Each round adds the ends of its runs to `pools`. It then pairs states from all pools with
        their successors, with each other, with bottom and with top, and follows the ordered pairs.
        """

        def fresh(n: int) -> Batch:
            key = pilot_key("order", int(rng.integers(1 << 62)))
            return replace(batch, key=key, runs=batch.runs[:n])

        def picked() -> np.ndarray:
            states = [rng.choice(pool, len(batch) // len(pools) + 1) for pool in pools]
            return rng.permutation(np.concatenate(states))[: len(batch)]

        work = self.update_work
        oldest = picked()
        steps = 1
        while steps == 1 or steps * work * FEW_RUNS <= _WORK:
            n = int(np.clip(_WORK / (steps * work), FEW_RUNS, len(batch)))
            oldest = self._follow(oldest[:n], oldest[:n], steps, fresh(n))
            pools.append(oldest)
            states = picked()
            # A step often moves to a neighbor in the order, where a fault shows soonest.
            near = self._follow(states, states, 1, fresh(len(batch)))
            for others in near, picked(), *map(batch.spread, self.extremes()):
                ordered = (states <= others).all(axis=1) != (states >= others).all(axis=1)
                low, high = np.minimum(states, others)[ordered], np.maximum(states, others)[ordered]
                self._follow(low, high, 1, fresh(len(low)))
                self._follow(low[:n], high[:n], steps, fresh(len(low[:n])))
            steps *= _GROWTH
        return oldest

    def _follow(self, low: np.ndarray, high: np.ndarray, steps: int, batch: Batch) -> np.ndarray:
        """Step ordered pairs on shared draws, check where they end, and return the lower copies."""
        x, y = batch.evolve(self.pair_kernel("replay"), low, high, 0, steps)
        if (crossed := self._above(x, y)).any():
            row, i = np.argwhere(crossed)[0]
            raise ValueError(
                f"step is not monotone: {self.shown(low[row])} is below {self.shown(high[row])}, "
                f"but {steps:,} step{'s' * (steps > 1)} on shared draws took them to "
                f"{self.shown(x[row])} and {self.shown(y[row])}, where entry {i} has "
                f"{x[row, i]} > {y[row, i]}. Mend step, or leave out bottom and top"
            )
        for ends in x, y:
            self._require_within("a state that step made", ends)
        return x

    def _require_within(self, name: str, states: np.ndarray) -> None:
        """Refuse a row that is not between bottom and top."""
        bottom, top = self.extremes()
        if (outside := self._above(bottom, states) | self._above(states, top)).any():
            row, i = np.argwhere(outside)[0]
            raise ValueError(
                f"{name} is {self.shown(states[row])}, which is not between bottom and top: its "
                f"entry {i} is {states[row, i]}, outside [{bottom[0, i]}, {top[0, i]}]. "
                "Every state must lie between them"
            )

    def _above(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if x.dtype.kind == "i":
            return x > y
        # A value near 0 may be a difference of values near 1, and have their rounding error. The
        # bounds give no better scale, since they may be huge.
        scale = np.minimum(np.abs(self.extremes()).max(axis=0), 1)
        return x > y + _ROUNDING * np.maximum(abs(y), scale)
