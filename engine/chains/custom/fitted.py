"""The chain that runs a `CustomChain`, once a call's starts have fixed the shape of its states."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from engine._kernels.chains.custom.branches import UnlistedError
from engine.chains.base import Record, T, remembered
from engine.chains.custom import automatic, movement, step_work
from engine.chains.custom.automatic import AUTOMATIC
from engine.chains.custom.branches import Branches
from engine.chains.custom.order import OrderTest
from engine.chains.custom.program import CompiledProgram, Program
from engine.chains.custom.states import as_rows
from engine.chains.protocols import HasWorstStart, Unverified, WorstStart
from engine.chains.slow_starts import selected
from engine.chains.starts import RANDOM, Start
from engine.chains.statistics import Statistic, descents, moments
from engine.runtime.batch import Batch, Stream, pilot_run
from engine.runtime.kernel import Kernel
from engine.support.errors import NoScopeError
from engine.support.wording import show

if TYPE_CHECKING:
    from engine.chains.custom.chain import CustomChain

_MONOTONE = "if step is monotone"
_UNCHECKED = " (not checked, as check=False)"


class FittedChain(Unverified):
    """A `CustomChain`, its `source`, with a length and a type for its states.

    `known` holds, by name, the call's starts, the bounds, and a draw each of `initial` and
    `stationary`. If there are none, `state_size` is 0, and the chain cannot run until it is fitted
    again.
    """

    kind = "CustomChain"
    unit = "steps"
    knows_slow_starts = False
    source: "CustomChain"
    program: Program
    known: dict[str, np.ndarray]

    def __init__(
        self, source: "CustomChain", known: dict[str, np.ndarray], dtype: Any, *, is_checked: bool
    ) -> None:
        self._set(
            source=source,
            program=source.program,
            couplings=source.couplings,
            known=known,
            state_size=len(next(iter(known.values()), ())),
            state_dtype=dtype,
            is_checked=is_checked,
        )
        note = "" if is_checked else _UNCHECKED
        of_coupling, of_draws = self._assumptions()
        if dtype is np.float64 and not is_checked:
            of_coupling += " and no copies meet by rounding"
        self._set(coupling_caveat=of_coupling + note, draw_caveat=of_draws + note)

    def _assumptions(self) -> tuple[str, str]:
        """What a bound from the coupling assumes, and what one from stationary draws does."""
        return "if your coupling is valid", "if stationary= draws from the stationary law"

    def __repr__(self) -> str:
        return repr(self.source)

    def to_record(self) -> Record:
        return self.source.to_record()

    def fingerprint(self) -> str:
        return self.source.fingerprint()

    @property
    def memory(self) -> dict[Any, Any]:  # type: ignore[override]
        """A fitted chain lasts for one call. Its source keeps kernels and verdicts for the next."""
        return self.source.memory

    def remember(self, key: Any, compute: Callable[[], T]) -> T:
        return super().remember((self.state_size, self.state_dtype, self.is_checked, key), compute)

    def for_starts(self, *starts: Any, check: bool = True) -> "FittedChain":
        if not self.known:
            return self.source.for_starts(*starts, check=self.is_checked and check)
        if self.is_checked and not check:
            return type(self)(self.source, self.known, self.state_dtype, is_checked=False)
        return self

    # States

    def known_states(self) -> list[np.ndarray]:
        """The `known` states, as kernels hold them."""
        return [self._read_state(name, state) for name, state in self.known.items()]

    def read_start(self, name: str, value: Any) -> Start:
        if value is RANDOM:
            self.source.require_random_start()
        start = super().read_start(name, value)
        if name in ("x0", "y0"):  # reading a saved result takes no steps
            self._test_step(name, start)
        return start

    def _test_step(self, name: str, start: Start) -> None:
        movement.require_working_step(self, name, start)

    def _read_state(self, name: str, value: Any) -> np.ndarray:
        return self._as_rows(name, self.source.as_state(name, value)[None])[0]

    def _as_rows(self, name: str, states: np.ndarray) -> np.ndarray:
        """Check a user's states, one a row, and convert them for kernels."""
        return as_rows(name, states, self.state_size, self.state_dtype)

    def _draws_of(self, role: str, batch: Batch) -> np.ndarray:
        return self._as_rows(f"a draw of {role}", self.program.draw(role, batch))

    def _random(self, batch: Batch) -> np.ndarray:
        return self._draws_of("initial", batch)

    def direct_draw(self) -> Start | None:
        return Start("stationary") if "stationary" in self.program.functions else None

    def draw(self, start: Start, batch: Batch) -> np.ndarray:
        if start.kind == "stationary":
            return self._draws_of("stationary", batch)
        return super().draw(start, batch)

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        if not self.program.sources:
            raise NoScopeError(f"{self!r} has no start of its own: pass x0, or give it initial=")
        role = self.program.sources[0]
        self._test_step(f"a draw of {role}", Start("random" if role == "initial" else role))
        run = pilot_run()
        return self._draws_of(role, run), self._draws_of(role, run.on(Stream.Y_START))

    def branches(self) -> Branches:
        """What lists the chain's states and transitions, for `engine.exact`."""
        if not isinstance(self.program, CompiledProgram):
            raise UnlistedError("the branches of a step with compile=False cannot be followed")
        return Branches(self, self.program, self.known)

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

    def statistics(self, origin: np.ndarray) -> list[Statistic]:
        n = self.state_size
        found = [*super().statistics(origin), Statistic("the coordinates' moments", moments, 8 * n)]
        if self.state_dtype is np.int64 and len(np.unique(origin)) == n > 2:  # a permutation
            found.append(Statistic("the descents", functools.partial(descents, origin), 50 * n))
        if "statistic" in self.program.functions:
            self._measure(origin[:0])  # refuses a function that returns no number
            found.insert(0, Statistic("your statistic", self._measure, n))
        return found

    def slow_starts(self, steps: int, work: float) -> list[np.ndarray]:
        starts = super().slow_starts(steps, work)
        return starts if self.knows_slow_starts else starts + selected(self, starts[0], steps, work)

    def _measure(self, states: np.ndarray) -> np.ndarray:
        states = np.ascontiguousarray(states).view()
        states.setflags(write=False)
        values = self.program.measure(states)
        if np.isnan(values).any():
            state = show(self.label(states[np.isnan(values).argmax()]))
            raise ValueError(f"statistic returned NaN at {state}: return a number for every state")
        return values

    # Running

    @remembered
    def pair_kernel(self, coupling: str) -> Kernel:
        blank = np.zeros(self.state_size, self.state_dtype)
        is_keyed = bool(self.source.bounds)
        rule = automatic.RULES.get(coupling)
        if coupling == "replay" and not is_keyed and self.couplings[0] == AUTOMATIC:
            rule = automatic.RULES[automatic.REPLAY]  # the same runs, with nothing more to compile
        if rule is None or (is_keyed and coupling == automatic.REPLAY):
            return self.program.kernel(blank, coupling == "custom", is_keyed)
        kernel = cast(CompiledProgram, self.program).automatic_kernel(blank, rule)
        return automatic.with_cost(self, kernel)

    def single_kernel(self) -> Kernel:
        return self.pair_kernel("custom" if "custom" in self.couplings else "replay")

    def tuned_coupling(self, name: str, pairs: Callable[[Batch], Any], limit: int) -> str:
        return automatic.best_rule(self, pairs, limit) if name == AUTOMATIC else name

    def caveat_of(self, coupling: str) -> str:
        if coupling in ("custom", "monotone"):
            return self.coupling_caveat
        may_round = self.state_dtype is np.float64 and not self.is_checked
        return "if no copies meet by rounding" + _UNCHECKED if may_round else ""

    @functools.cached_property
    def update_work(self) -> float:  # type: ignore[override]
        costs = [step_work.of_step(self, state) for state in self.known_states()]
        return max(costs, default=step_work.LEAST)

    def work(self, steps: float, kernel: Kernel | None = None) -> float:
        if kernel is not None and kernel.update_work:
            return steps * kernel.update_work
        if kernel is None or self.source.bounds:
            return steps * self.update_work
        # Until they meet, both copies take a step and are compared. What a step does besides
        # drawing is not counted, so a pilot that waits in vain would otherwise take far too long.
        return steps * (4 * self.update_work + 4 * self.state_size)

    @property
    def sweep_steps(self) -> int:
        # A step that costs k times the least is assumed to update k entries of the state.
        return max(int(self.state_size * step_work.LEAST / self.update_work), 1)

    def draw_work(self, start: Start) -> float:
        return step_work.of_draw(self, start) if start.array is None else 0.0

    def advice(self, scope: str) -> str:
        if "coupled_step" in self.program.functions:
            return (
                "Copies meet only when exactly equal: check that coupled_step can make them so, "
                "and that the chain is not periodic."
            )
        if AUTOMATIC in self.couplings:
            return automatic.ADVICE
        return (
            "Both copies replay the same draws, which never couples a move that is a bijection, "
            "such as a shift or a shuffle: write a coupled_step. Or the chain may be periodic."
        )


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
            self._order.require_within(name, rows)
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
            return automatic.REPLAY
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

    @functools.cached_property
    def _order(self) -> OrderTest:
        return OrderTest(self, *self.extremes())

    def _test_step(self, name: str, start: Start) -> None:
        super()._test_step(name, start)
        self.require_worst_start()

    def require_worst_start(self) -> None:
        """Test the order from the known states, unless that has been done."""
        if self.is_checked and not self._has_passed:
            known = np.array([*{x.tobytes(): x for x in self.known_states()}.values()])
            self.remember(("order", known.tobytes()), lambda: self._test_order(known))
            self._set(_has_passed=True)

    def _test_order(self, known: np.ndarray) -> None:
        self.program.require_in_place("step")
        sources = [functools.partial(self._draws_of, role) for role in self.program.sources]
        self._order.run(known, sources)
