"""Chooses how a chain's perfect samples are drawn."""

import contextlib

import numpy as np

from engine.chains.base import Chain
from engine.chains.protocols import (
    DETOUR,
    HasDetour,
    HasWorstStart,
    Unverified,
    source_of,
)
from engine.chains.starts import Start
from engine.jobs import checks, pilot
from engine.jobs.job import Job
from engine.runtime.context import Context
from engine.support.errors import NoMeetingError, NoScopeError

_DETOUR_SWEEPS = 16  # the cheapest detour takes the work of so many sweeps that share no vectors
_FEWEST_OWN_SWEEPS = 16


def sweeps_in(chain: Chain, steps: int | None) -> int | None:
    """Convert a number of steps to sweeps, which are the steps of exact draws, rounding up."""
    if steps is None or isinstance(chain, Unverified):  # a user's chain draws by its own steps
        return steps
    return -(-steps * chain.updates_per_step // chain.state_size)


def exact_draws(
    chain: Chain,
    context: Context,
    advice: str = "",
    *,
    wait: bool = True,
    n_runs: int | None = None,
) -> Start:
    """Return the start that is an exact stationary draw.

    The context's `max_steps` is how many sweeps into the past the user will wait for one. Without
    `wait`, that is no further than a pilot would. `n_runs` is how many draws are wanted, which
    sizes the test of a user's own.
    """
    if (direct := checks.tested_draw(chain, n_runs)) is not None:
        return direct
    if not isinstance(chain, HasWorstStart):
        raise NoScopeError(
            f"no exact draws from {chain!r}: build it with stationary=, or call "
            'meeting_times with x0 and lag="auto" for an L-lag estimate'
        )
    sweeps = context.max_steps
    name, sampler, limit = _fastest_source(chain, context)
    trial = None
    with contextlib.suppress(NoMeetingError):  # a cap on the work of a run may end it sooner
        trial = pilot.attempt(sampler, context, limit)
    if trial is None:
        if wait and sweeps is not None and sweeps > limit:
            return Start.from_past(limit, sweeps, name)
        raise NoMeetingError(
            f"no exact draws from {chain!r}: coupling from the past had not coalesced after "
            f"{limit:,} {sampler.chain.unit}. To wait longer, pass a larger max_steps. {advice}"
        )
    # Begin a little beyond what nine runs in ten needed, so that few have to go back again.
    usual = np.quantile(np.repeat(trial.values, trial.counts), 0.9) * 1.2
    most = max(pilot.cap_from(trial), sweeps or 0)
    return Start.from_past(int(usual) + 1, most, name)


def _fastest_source(chain: HasWorstStart, context: Context) -> tuple[str, Job, int]:
    """The name of the draws that take least work, their job, and the steps that its pilot may take.

    The chain's own sweeps get about the work of the cheapest detour. If they need more, they get
    as much as the detour is seen to take. So they never run long where they are hopeless.
    """

    def patience(job: Job) -> int:
        return min(pilot.step_limit(job, context.budget), pilot.default_limit(job, context.budget))

    def own_within(work: float) -> int | None:
        try:
            own.claim()
        except NoScopeError:  # it has no coupling of all starts
            return None
        steps = min(max(int(work / own.work(1)), _FEWEST_OWN_SWEEPS), patience(own))
        return None if pilot.attempt(own, context, steps) is None else steps

    own = Job.from_worst_start(*source_of(chain, ""))
    if not isinstance(chain, HasDetour):
        return own.coupling, own, patience(own)
    if steps := own_within(own.chain.work(_DETOUR_SWEEPS)):
        return own.coupling, own, steps
    if chain.detour() is None:
        return own.coupling, own, patience(own)
    other = Job.from_worst_start(*source_of(chain, DETOUR))
    times = pilot.attempt(other, context, patience(other))
    if steps := own_within(other.work(patience(other) if times is None else times.values[-1])):
        return own.coupling, own, steps
    return DETOUR, other, patience(other)
