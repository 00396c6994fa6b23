"""How long pilots wait, and how many runs a simulation gets.

Budgets are amounts of *work*, and not of time, so that no result depends on the clock. A unit of
work is one visit to a neighbor or to an entry of a matrix, which takes about a nanosecond. A budget
sets what an answer costs and how tight it is, and never whether it holds.
"""

import math
from dataclasses import dataclass

from engine.support import arguments

PILOT_WORK = 2e9  # that a pilot spends to find that its runs do not end
SLIGHT_WORK = 1e6  # a millisecond, which any step of a call may take
_FEWEST_SWEEPS = 2500  # that a single run is waited for, however large its chain


@dataclass(frozen=True)
class Budget:
    """The user's `effort` and `max_steps`, and what follows from them."""

    effort: float = 1.0
    max_steps: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "effort", arguments.positive("effort", self.effort))
        object.__setattr__(self, "max_steps", arguments.max_steps(self.max_steps))

    def step_limit(self, step_work: float, sweep_steps: int, n_runs: int = 1) -> int:
        """Return the steps after which a pilot gives up, unless the user has set `max_steps`.

        The pilot's `n_runs` runs move together, and share `PILOT_WORK`. That would not take a large
        chain far, so a number of sweeps, each of `sweep_steps` steps, is allowed in any case.

        Examples
        --------
        >>> Budget().step_limit(step_work=8, sweep_steps=1000)
        250000000
        >>> Budget().step_limit(step_work=8, sweep_steps=10**6, n_runs=25) // 10**6
        500
        """
        affordable = PILOT_WORK / (n_runs * step_work)
        fewest = _FEWEST_SWEEPS * sweep_steps / math.sqrt(n_runs)
        steps = int(max(affordable, fewest) * self.effort)
        return min(max(steps, 1), arguments.LARGEST)
