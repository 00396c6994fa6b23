"""The chain that runs a `CustomChain`, once a call's starts have fixed the shape of its states."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from engine._kernels.chains.custom import scheme
from engine.chains.base import Record, T, remembered
from engine.chains.custom import automatic, movement, step_work
from engine.chains.custom.automatic import AUTOMATIC
from engine.chains.custom.branches import Branches
from engine.chains.custom.program import Program
from engine.chains.protocols import Unverified
from engine.chains.slow_starts import selected
from engine.chains.starts import RANDOM, Start
from engine.chains.statistics import Statistic, descents, moments
from engine.runtime.batch import Batch, Stream, pilot_run
from engine.runtime.kernel import Kernel
from engine.support.errors import NoScopeError
from engine.support.wording import show

if TYPE_CHECKING:
    from engine.chains.custom.chain import CustomChain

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

    def shown(self, state: np.ndarray) -> str:
        """A state, as a message shows it."""
        return show(self.label(state))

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
        if states.shape[1] != self.state_size:
            raise ValueError(
                f"{name} has {states.shape[1]:,} numbers, and another start has "
                f"{self.state_size:,}: all states must have one length"
            )
        with np.errstate(invalid="ignore"):
            rows = states.astype(self.state_dtype)
            exact = (rows.astype(states.dtype) == states).all() and (rows == states).all()
        if not exact:
            raise ValueError(f"{name} has a value that a state of {rows.dtype} cannot hold")
        if rows.dtype.kind == "i" and (abs(rows.astype(float)) > scheme.LARGEST_INTEGER).any():
            raise ValueError(f"{name} has an integer beyond 2**62: split it between two entries")
        return rows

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
            self.program.require("statistic", self.state_dtype)
            found.insert(0, Statistic("your statistic", self._measure, n))
        return found

    def slow_starts(self, steps: int, work: float) -> list[np.ndarray]:
        starts = super().slow_starts(steps, work)
        return starts if self.knows_slow_starts else starts + selected(self, starts[0], steps, work)

    def _measure(self, states: np.ndarray) -> np.ndarray:
        states = np.ascontiguousarray(states).view()
        states.setflags(write=False)
        values = np.empty(len(states))
        self.program.run("statistic", [scheme.measuring], states, values)
        if np.isnan(values).any():
            state = self.shown(states[np.isnan(values).argmax()])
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
        return automatic.with_cost(self, self.program.automatic_kernel(blank, rule))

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
