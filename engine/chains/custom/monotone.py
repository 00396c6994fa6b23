"""A user's chain with a least and a greatest state, whose step keeps the order of coordinates."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from engine.chains.base import remembered
from engine.chains.custom import last_steps
from engine.chains.custom.branches import Branches
from engine.chains.custom.chain import CustomChain
from engine.chains.custom.order_test import OrderTest
from engine.chains.protocols import HasWorstStart, WorstStart
from engine.chains.starts import Start
from engine.runtime.batch import Batch
from engine.runtime.budget import Budget
from engine.runtime.scheduling import on_pilot

_ASSUMPTION = "if step is monotone"


class MonotoneChain(CustomChain, HasWorstStart):
    """What `CustomChain` builds when it is given `bottom` and `top`.

    On shared draws every copy stays between those two, so all have met when they have.
    """

    worst_couplings = ("monotone",)
    _keyed = True
    _passed: set[Any]  # tests; unlike `memory` it is pickled, so no worker repeats them

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        given = self._program.functions
        coupled = " and your coupling is valid" if "coupled_step" in given else ""
        self._set(_passed=set(), _assumed_of_coupling=_ASSUMPTION + coupled)
        if "stationary" not in given:
            self._set(_assumed_of_draws=_ASSUMPTION)

    def _forget(self) -> None:
        super()._forget()
        self._passed.clear()

    def _read_state(self, name: str, value: Any) -> np.ndarray:
        state = super()._read_state(name, value)
        if name not in ("bottom", "top"):
            self._order_test().require_within(name, state[None])
        return state

    def _from(self, role: str, batch: Batch) -> np.ndarray:
        states = super()._from(role, batch)
        self._order_test().require_within(f"a draw of {role}", states)
        return states

    def read_start(self, name: str, value: Any) -> Start:
        start = super().read_start(name, value)
        if name in ("x0", "y0"):
            self._fitted(value)._require_monotone()
        return start

    def _require_initial(self) -> None:
        """Without `initial`, a random start is bottom or top, by a fair coin."""

    def _random(self, batch: Batch) -> np.ndarray:
        if "initial" in self._program.functions:
            return super()._random(batch)
        return np.where(batch.bits(1), *self.extremes())

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        bottom, top = self._bounds
        return self._read_state("bottom", bottom)[None], self._read_state("top", top)[None]

    def statistic(self, origin: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        return super().statistic(origin) if "statistic" in self._program.functions else _height

    @remembered
    def _shaped(self, size: int, dtype: Any) -> CustomChain:
        twin = super()._shaped(size, dtype)
        if "statistic" not in self._program.functions:
            twin._set(statistic_name="the sum of the coordinates")
        return twin

    def _worst_start(self, name: str) -> WorstStart:
        chain = self._fitted()
        chain._require_monotone()
        method = "the monotone coupling of bottom and top"
        return WorstStart(chain.pair_kernel("replay"), *chain.extremes(), method)

    def branches(self) -> Branches:
        self._require_monotone()  # no answer rests on it, but `bottom` and `top` choose the states
        return super().branches()

    def advice(self, scope: str) -> str:
        if scope != "worst":
            return super().advice(scope)
        if self.state_dtype is np.float64:
            return (
                "Copies meet only when exactly equal, which real numbers may never be: hold the "
                "state in integers, or pass x0 with a coupled_step that can make them so."
            )
        return "The chain may mix slowly, or never join bottom and top."

    def _fitted(self, *starts: Any) -> "MonotoneChain":
        chain: Any = self.for_starts(*starts)
        return chain

    @remembered
    def _order_test(self) -> OrderTest:
        return OrderTest(self, *self.extremes())

    def _require_monotone(self) -> None:
        """Test the declaration, from the chain's own starts and those of this call."""
        known = np.array([*{x.tobytes(): x for x in self._known_states()}.values()])
        key = known.dtype.str, known.tobytes()
        if key in self._passed or not self.is_checked:
            return
        self._program.require_in_place("step")
        kernel = self.pair_kernel("replay")
        sources = [functools.partial(self._from, role) for role in self._program.sources]
        self._order_test().run(kernel, self.update_work, known, sources)
        if self.state_dtype is np.float64:  # integers within bounds neither overflow nor round
            pair = kernel, *self.extremes(), self.step_limit(Budget(), last_steps.RUNS)
            on_pilot(functools.partial(last_steps.examine, self, *pair), last_steps.RUNS)
        self._passed.add(key)


def _height(states: np.ndarray) -> np.ndarray:
    return states.sum(axis=1, dtype=float)
