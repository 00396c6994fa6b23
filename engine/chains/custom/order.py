"""A quick test that a user's step keeps its states in order, and between bottom and top.

A refusal shows two states, so a monotone step always passes. A pass proves nothing.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.chains.base import Chain
from engine.chains.custom.step_work import FEW_RUNS, HELD_VALUES, MANY_RUNS
from engine.runtime.batch import Batch, Stream
from engine.runtime.scheduling import on_pilot
from engine.runtime.seeds import pilot_key
from engine.support.wording import show

_ROUNDING = 2.0**-46  # a relative gap that arithmetic alone may make: some dozens of last places
_WORK = 4e6  # of the pairs of one kind, in one round
_GROWTH = 4  # of the steps, from round to round

Source = Callable[[Batch], np.ndarray]


@dataclass(frozen=True, eq=False)
class OrderTest:
    """The test of one chain. `bottom` and `top` are single rows."""

    chain: Chain
    bottom: np.ndarray
    top: np.ndarray

    def require_within(self, name: str, states: np.ndarray) -> None:
        """Refuse a row that is not between bottom and top."""
        outside = self._above(self.bottom, states) | self._above(states, self.top)
        if outside.any():
            row, i = np.argwhere(outside)[0]
            raise ValueError(
                f"{name} is {self._show(states[row])}, which is not between bottom and top: its "
                f"entry {i} is {states[row, i]}, outside [{self.bottom[0, i]}, {self.top[0, i]}]. "
                "Every state must lie between them"
            )

    def run(self, known: np.ndarray, sources: Sequence[Source]) -> None:
        """Test the states that steps reach from the `known` ones, and from draws of `sources`."""
        # The pairs of a round are of four kinds.
        affordable = min(HELD_VALUES / (4 * known.shape[1]), _WORK / self.chain.update_work)
        n = int(np.clip(affordable, FEW_RUNS, MANY_RUNS))
        on_pilot(functools.partial(self._run, known, sources), n)

    def _run(self, known: np.ndarray, sources: Sequence[Source], batch: Batch) -> None:
        rng = np.random.default_rng(0)
        pools = [known, *(draw(batch.on(Stream.X_START)) for draw in sources)]
        ends = self._explore(pools, batch, rng)
        # Most points between bottom and top may be no states, as with a height function. They are
        # tested only if a state is one number, or if all runs ended in one state and so tested few.
        if known.shape[1] == 1 or (not sources and (ends == ends[0]).all()):
            is_whole = all((pool % 1 == 0).all() and abs(pool).max() <= 2**62 for pool in pools)
            self._explore([self._points(len(batch), is_whole, rng)], batch, rng)

    def _points(self, n: int, is_whole: bool, rng: np.random.Generator) -> np.ndarray:
        """Uniform points between bottom and top."""
        shape = n, self.bottom.shape[1]
        if is_whole:
            low, high = self.bottom.astype(np.int64), self.top.astype(np.int64)
            return rng.integers(low, high, shape, endpoint=True).astype(self.bottom.dtype)
        share = rng.random(shape)
        return ((1 - share) * self.bottom + share * self.top).clip(self.bottom, self.top)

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

        work = self.chain.update_work
        oldest = picked()
        steps = 1
        while steps == 1 or steps * work * FEW_RUNS <= _WORK:
            n = int(np.clip(_WORK / (steps * work), FEW_RUNS, len(batch)))
            oldest = self._follow(oldest[:n], oldest[:n], steps, fresh(n))
            pools.append(oldest)
            states = picked()
            # A step often moves to a neighbor in the order, where a fault shows soonest.
            near = self._follow(states, states, 1, fresh(len(batch)))
            for others in near, picked(), batch.spread(self.bottom), batch.spread(self.top):
                ordered = (states <= others).all(axis=1) != (states >= others).all(axis=1)
                low, high = np.minimum(states, others)[ordered], np.maximum(states, others)[ordered]
                self._follow(low, high, 1, fresh(len(low)))
                self._follow(low[:n], high[:n], steps, fresh(len(low[:n])))
            steps *= _GROWTH
        return oldest

    def _follow(self, low: np.ndarray, high: np.ndarray, steps: int, batch: Batch) -> np.ndarray:
        """Step ordered pairs on shared draws, check where they end, and return the lower copies."""
        x, y = batch.evolve(self.chain.pair_kernel("replay"), low, high, 0, steps)
        if (crossed := self._above(x, y)).any():
            row, i = np.argwhere(crossed)[0]
            raise ValueError(
                f"step is not monotone: {self._show(low[row])} is below {self._show(high[row])}, "
                f"but {steps:,} step{'s' * (steps > 1)} on shared draws took them to "
                f"{self._show(x[row])} and {self._show(y[row])}, where entry {i} has "
                f"{x[row, i]} > {y[row, i]}. Mend step, or leave out bottom and top"
            )
        for ends in x, y:
            self.require_within("a state that step made", ends)
        return x

    def _above(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if x.dtype.kind == "i":
            return x > y
        # A value near 0 may be a difference of values near 1, and have their rounding error. The
        # bounds give no better scale, since they may be huge.
        scale = np.minimum(np.maximum(abs(self.bottom), abs(self.top)), 1)
        return x > y + _ROUNDING * np.maximum(abs(y), scale)

    def _show(self, state: np.ndarray) -> str:
        return show(self.chain.label(state))
