"""Lists the states that a user's chain can reach, by following every branch of its step."""

import contextlib
import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from engine._kernels.chains.custom import branches
from engine._kernels.chains.custom.branches import UnlistedError
from engine._kernels.chains.custom.scheme import LARGEST_INTEGER
from engine.chains.base import Chain
from engine.chains.custom.program import Program
from engine.chains.custom.step_work import CHECK_WORK
from engine.chains.starts import Start
from engine.runtime.batch import Batch
from engine.runtime.budget import PILOT_WORK
from engine.runtime.scheduling import on_pilot

MOST_STATES = 1 << 14
_MOST_BRANCHES = 2_000_000  # from all states together
_VALUES = 16_000_000  # of the states that they end in
_GRID = 2.0**20  # real numbers must be multiples of its inverse, and smaller than its square
_PILOT_RUNS = 1024  # among `MOST_STATES` states, at least 32 pairs of them agree on average
_PILOT_SWEEPS = 100


class Listing(NamedTuple):
    """States, one a row, and for each branch its first state, its last and its probability."""

    states: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    probabilities: np.ndarray
    roundings: int  # in a probability, at most


@dataclass(frozen=True, eq=False)
class Branches:
    """A fitted chain, with the `known` states of the call by name. It raises `UnlistedError`."""

    chain: Chain
    program: Program
    known: dict[str, np.ndarray]

    def __post_init__(self) -> None:
        if not self.program.is_compiled:
            raise UnlistedError("the branches of a step with compile=False cannot be followed")

    @functools.cached_property
    def origins(self) -> dict[str, np.ndarray]:
        """The rows that the search begins with, by name. They include no single random draw."""
        found = {
            name: state.astype(self.chain.state_dtype)[None]
            for name, state in self.known.items()
            if name in ("x0", "y0", "bottom", "top")
        }
        if "top" in found and found["top"].size == 1 and found["top"].dtype.kind == "i":
            low, high = found["bottom"].item(), found["top"].item()
            found["all between them"] = np.arange(low, min(high, low + MOST_STATES) + 1)[:, None]
        for role in self.program.sources:
            with contextlib.suppress(UnlistedError) if found else contextlib.nullcontext():
                found[role] = self.law_of(role)[0]
        if "stationary" in self.program.sources and "stationary" not in found:
            # Its law cannot be listed. Draws show whether it has mass that x0 never reaches.
            draw = functools.partial(self.chain.draw, Start("stationary"))
            found["draws of stationary"] = on_pilot(draw, _PILOT_RUNS)
        return found

    def require_few_states(self) -> None:
        """Refuse a chain whose pilot runs all end in different states, before compiling more."""
        chain = self.chain
        if not self.known:
            raise UnlistedError("it has no start of its own, so pass x0")
        state = next(iter(self.known.values())).astype(chain.state_dtype)[None]
        steps = min(int(CHECK_WORK / chain.work(_PILOT_RUNS)), _PILOT_SWEEPS * chain.state_size)

        def are_distinct(batch: Batch) -> bool:
            return len(set(_keys(chain.advance(batch, state, 0, steps)))) == len(batch)

        if chain.state_size * _PILOT_RUNS > _VALUES or on_pilot(are_distinct, _PILOT_RUNS):
            raise UnlistedError(
                f"it has too many states, or too large (the limit is {MOST_STATES:,})"
            )

    def law_of(self, role: str) -> tuple[np.ndarray, np.ndarray]:
        """The state and the probability of each branch of `initial` or `stationary`."""
        blank = np.zeros((1, self.chain.state_size), self.chain.state_dtype)
        return self._follow(role, blank, branches.new_script(), self._buffers(8 * MOST_STATES))[1:]

    def listing(self) -> Listing:
        """Search outwards from the origins."""
        places: dict[bytes, int] = {}

        def visit(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """The number of each state, and the states that are new."""
            n_known = len(places)
            numbers = np.array([places.setdefault(key, len(places)) for key in _keys(states)])
            if len(places) > MOST_STATES:
                raise UnlistedError(f"it has too many states (the limit is {MOST_STATES:,})")
            distinct, first = np.unique(numbers, return_index=True)
            return numbers, _require_unrounded(states[first[distinct >= n_known]])

        script = branches.new_script()
        layers = [visit(np.concatenate(list(self.origins.values())))[1]]
        buffers = self._buffers(_MOST_BRANCHES)
        found = []
        while len(layers[-1]):
            sources, ends, probs = self._follow("step", layers[-1], script, buffers)
            buffers = [buffer[len(ends) :] for buffer in buffers]
            first = len(places) - len(layers[-1])
            targets, new = visit(ends)
            found.append((first + sources, targets, probs))
            layers.append(new)
        sources, targets, probs = map(np.concatenate, zip(*found, strict=True))
        roundings = int(script.notes[branches.MOST_ROUNDINGS])
        return Listing(np.concatenate(layers), sources, targets, probs, roundings)

    def _buffers(self, most: int) -> list[np.ndarray]:
        """Space for the sources, ends and probabilities of as many branches as are affordable."""
        size = self.chain.state_size
        n = int(min(most, _VALUES / size, PILOT_WORK / (2 * self.chain.update_work)))
        return [np.empty(n, np.int64), np.empty((n, size), self.chain.state_dtype), np.empty(n)]

    def _follow(self, role: str, states: np.ndarray, script: Any, buffers: list[Any]) -> Any:
        """Write the branches from each state to the buffers, and return the filled parts."""
        loop = [branches.branching] if role == "step" else [branches.as_step, branches.branching]
        try:
            count = self.program.run(role, loop, script, states, *buffers)
        except UnlistedError as error:
            raise UnlistedError(f"{role} {error}") from None
        return tuple(buffer[:count] for buffer in buffers)


def _keys(states: np.ndarray) -> list[bytes]:
    rows = np.ascontiguousarray(states + 0)  # -0.0 becomes 0.0
    return rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel().tolist()


def _require_unrounded(states: np.ndarray) -> np.ndarray:
    """Refuse states whose number may be finite only because of rounding or overflow."""
    if states.dtype.kind == "i":
        is_plain = (abs(states.astype(float)) < LARGEST_INTEGER).all()
    else:
        is_plain = (abs(states) < _GRID**2).all() and (states * _GRID % 1 == 0).all()
    if not is_plain:
        raise UnlistedError("its numbers may have been rounded or have overflowed")
    return states
