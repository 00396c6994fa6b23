"""The pilot that chooses the rule by which a user's step is coupled with itself.

Every rule is valid, and the pilot has streams of its own. So the choice costs no confidence, and
only makes a bound tighter.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from engine._kernels.chains.custom import automatic
from engine._kernels.driver import UNMET
from engine.chains.custom.step_work import CHECK_WORK, HELD_VALUES, notes_after
from engine.runtime.batch import Batch
from engine.runtime.budget import PILOT_SHARE
from engine.runtime.kernel import Kernel
from engine.runtime.scheduling import on_pilot

if TYPE_CHECKING:
    from engine.chains.custom.fitted import FittedChain

AUTOMATIC = "automatic"
REPLAY = "automatic: replay"
_DRAWS_TRIED = 6  # the first integer draws of a step, for looking ahead
# Saved results hold these names. Of two rules that do equally well, the earlier is taken.
RULES = {
    "automatic: maximal": automatic.MAXIMAL,
    "automatic: two-scale": automatic.TWO_SCALE,
    "automatic: independent": automatic.INDEPENDENT,
    REPLAY: automatic.REPLAY,
    **{
        f"automatic: look-ahead at integer draw {j + 1}": automatic.LOOK_AHEAD + j
        for j in range(_DRAWS_TRIED)
    },
}
ADVICE = (
    "The chain may be periodic or slow, or its step spelt in a way that no rule couples. Draw a "
    "move with rng.integers or rng.choice, and not by comparing rng.random(). Choose an item with "
    "rng.choice(x), and not its position. Draw a proposal as one vector around the state, as in "
    "rng.normal(x, scale) or rng.multivariate_normal(x, cov), and do not reuse its noise. End a "
    "deterministic move, as in HMC, with a small random-walk one. Or write a coupled_step."
)
_PAIRS = 8, 256  # for each rule, at the least and where they are cheap
_FIRST_STEPS = 16
_PROBES = 32  # steps that are watched to see how many outcomes a draw has
_ASSIGNMENT_WORK = 20  # for each pair of outcomes
_COST_POWER = 1 / 8  # a rule that is 256 times as costly must meet twice as soon


def with_cost(chain: "FittedChain", kernel: Kernel) -> Kernel:
    """Return a kernel that looks ahead with its work, which is 0 if its draw is never paired."""
    if kernel.scheme.rule < automatic.LOOK_AHEAD:
        return kernel

    def most_outcomes(batch: Batch) -> int:
        most = 1
        for state in chain.known_states():
            x = state[None].copy()
            for step in range(_PROBES):
                y = chain.advance(batch, x, step, step + 1)
                most = max(most, int(notes_after(kernel, batch, x, y, step, step + 1)[2]))
        return most

    n = on_pilot(most_outcomes)
    work = n * chain.work(1, kernel) + _ASSIGNMENT_WORK * n * n
    return replace(kernel, update_work=work if n > 1 else 0.0)


def best_rule(chain: "FittedChain", pairs: Callable[[Batch], Any], limit: int) -> str:
    """Return the rule whose pairs meet soonest, with an allowance for what its steps cost.

    All rules together wait for a part of the work of one run of `limit` steps.
    """
    # Real numbers that replay their draws can only meet by rounding, and cannot look ahead.
    names = list(RULES)[: None if chain.state_dtype is np.int64 else automatic.REPLAY]
    kernels = {name: chain.pair_kernel(name) for name in names}
    costs = {name: chain.work(1, each) for name, each in kernels.items() if each.update_work != 0}
    fewest, most = _PAIRS
    share = max(PILOT_SHARE * chain.work(limit), 4 * CHECK_WORK) / len(costs)

    def scores(batch: Batch, steps: int) -> dict[str, tuple[float, float]]:
        """Each rule's share of unmet pairs, and its mean time with the allowance."""
        x, y = map(batch.spread, pairs(batch)[:2])
        found = {}
        for name, cost in costs.items():
            affordable = max(int(min(steps, share / (fewest * cost))), 1)
            times = batch.meet(kernels[name], x, y, affordable)
            mean = np.where(times == UNMET, 2 * steps, times).mean()
            found[name] = np.mean(times == UNMET), mean * cost**_COST_POWER
        return found

    def choose(batch: Batch) -> str:
        steps = _FIRST_STEPS
        longest = share / (fewest * min(costs.values()))
        while min((found := scores(batch, steps)).values())[0] and steps < longest:
            steps *= 4
        if not min(found.values())[0]:
            # Meeting times vary much, so a close call needs more pairs.
            room = min(
                4 * CHECK_WORK / (steps * sum(costs.values())), HELD_VALUES / chain.state_size
            )
            runs = np.arange(int(np.clip(room, fewest, most)))
            found = scores(replace(batch, runs=runs), 2 * steps)
        return min(found, key=lambda name: found[name][1])

    pairs(Batch(0, np.arange(0)))  # to compile on this thread, where Ctrl-C can reach it
    return on_pilot(choose, fewest)
