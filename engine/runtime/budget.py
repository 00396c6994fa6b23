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
PILOT_SHARE = 0.25  # of a call's work, that its pilots may take in all
_FEWEST_SWEEPS = 2500  # that a single run is waited for, however large its chain
_FEWEST_PRODUCTS = 200  # with a matrix, that a pilot may make however large it is
_WORK_A_PERCENT = 1.5e9  # that it is worth to make a bound one percent tighter
_MOST_RUNS = 100_000
_MOST_EFFORT = 10_000


@dataclass(frozen=True)
class Budget:
    """The user's `effort` and `max_steps`, and what follows from them."""

    effort: float = 1.0
    max_steps: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "effort", arguments.positive("effort", self.effort))
        if self.effort > _MOST_EFFORT:
            remedy = f"at most {_MOST_EFFORT:,}, which makes a call of a second take hours"
            raise arguments.refusal("effort", self.effort, remedy)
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

    def pass_work(self, product_work: float) -> float:
        """Return the work that a pilot may spend to move one block of vectors through time."""
        return max(2 * PILOT_WORK, _FEWEST_PRODUCTS * product_work) * self.effort

    def fewest_runs(self, confidence_level: float) -> int:
        """Return the runs that show an ordinary distance at this confidence, if all agree."""
        return math.ceil(7 * math.log(1 / min(1 - confidence_level, 0.01)) * max(self.effort, 1))

    def n_runs(
        self, run_work: float, confidence_level: float, flatness: float = 0, tail: float = 1
    ) -> int:
        """Return the runs that a bound on a time deserves, if each takes `run_work`.

        `flatness` is the time in which the distance falls by a factor of e, as a share of the time
        that is bounded. With N runs, the bound is then off by about 500 flatness / sqrt(N) percent.
        N is the number at which one more run costs as much as it gains. It is more where that would
        leave a bound off by over 11%, or could not show the probability `tail` at all.

        Examples
        --------
        >>> [Budget().n_runs(work, 0.99, flatness=0.5) for work in (1e5, 1e7, 1e9)]
        [15205, 705, 66]
        """
        loss = 500 * flatness  # in percent, with a single run
        affordable = PILOT_WORK / max(run_work, 1)
        best = (loss * _WORK_A_PERCENT / (2 * max(run_work, 1))) ** (2 / 3)
        for_flatness = min((loss / 11) ** 2, 32 * affordable)
        for_tail = min((2 / max(tail, 1 / _MOST_RUNS)) ** 2, affordable)
        wanted = min(max(best, for_flatness, for_tail), _MOST_RUNS) * self.effort
        return max(int(wanted), 2 * self.fewest_runs(confidence_level))
