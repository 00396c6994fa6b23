"""Chooses how a chain's perfect samples are drawn."""

import contextlib

import numpy as np

from engine.chains.base import Chain
from engine.chains.from_the_past import Sampler
from engine.chains.protocols import HasWorstStart, Unverified
from engine.chains.starts import Start
from engine.jobs import checks, pilot
from engine.jobs.job import Job
from engine.runtime.context import Context
from engine.support import arguments
from engine.support.errors import NoMeetingError, NoScopeError


def sweeps_in(chain: Chain, steps: int | None) -> int | None:
    """Convert a number of steps to sweeps, which are the steps of perfect samples, rounding up."""
    if steps is None or isinstance(chain, Unverified):  # a user's chain draws by its own steps
        return steps
    return -(-steps * chain.updates_per_step // chain.state_size)


def perfect_samples(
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
    sizes the test of a custom chain's `stationary`.
    """
    if (direct := checks.tested_draw(chain, n_runs)) is not None:
        return direct
    if not isinstance(chain, HasWorstStart):
        raise NoScopeError(
            f"no perfect samples from {chain!r}: build it with stationary=, or call "
            'meeting_times with x0 and lag="auto" for an L-lag estimate'
        )
    sweeps = context.max_steps
    sampler, limit = _fastest_sampler(chain, context)
    trial = None
    with contextlib.suppress(NoMeetingError):  # the limit on the work of a run may end it sooner
        trial = pilot.attempt(_job(sampler), context, limit)
    if trial is None:
        if wait and sweeps is not None and sweeps > limit:
            return Start.from_past(limit, sweeps, sampler.name)
        raise NoMeetingError(
            f"no perfect samples from {chain!r}: coupling from the past had not coalesced in a "
            f"pilot of up to {limit:,} {sampler.chain.unit}. To wait longer, pass a larger "
            f"max_steps. {advice}"
        )
    # Begin a little beyond what nine runs in ten needed, so that few have to go back again.
    usual = np.quantile(np.repeat(trial.values, trial.counts), 0.9) * 1.2
    longest = max(pilot.cap_from(trial), sweeps or 0)
    return Start.from_past(int(usual) + 1, longest, sampler.name)


def uncapped(start: Start, context: Context) -> Start:
    """Return the same perfect samples, with no limit on their tries but the user's `max_steps`."""
    if start.kind != "past":
        return start
    return Start.from_past(start.tries[0], context.max_steps or arguments.LARGEST, start.sampler)


def all_drawn(states: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Return the states of a batch of perfect samples, and refuse them if any is unfinished."""
    if not drawn.all():
        raise NoMeetingError(
            "coupling from the past had not coalesced within max_steps, and leaving out a slow "
            "draw would bias the others: raise max_steps, or leave it out"
        )
    return states


def _fastest_sampler(chain: HasWorstStart, context: Context) -> tuple[Sampler, int]:
    """The sampler that takes the least work, and the steps that its pilot may take.

    Of two, the first gets a short pilot. If that fails, it gets as much work as the second is seen
    to take, so it never runs long where it is hopeless.
    """
    first, *others = chain.exact_samplers()

    def limit_of(sampler: Sampler) -> int:
        job = _job(sampler)
        budget = context.budget
        patience = sampler.patience * max(budget.effort, 1)
        return int(min(pilot.step_limit(job, budget), pilot.default_limit(job, budget), patience))

    def first_within(work: float) -> int | None:
        """The steps that this work buys, if the first sampler coalesces within them."""
        if not first.applies():
            return None
        steps = min(max(int(work / first.work(1)), Sampler.head_start), limit_of(first))
        return None if pilot.attempt(_job(first), context, steps) is None else steps

    if others and (steps := first_within(first.chain.work(others[0].head_start))):
        return first, steps
    second = next(filter(Sampler.applies, others), None)
    if second is None:
        return first, limit_of(first)
    limit = limit_of(second)
    times = pilot.attempt(_job(second), context, limit)
    if steps := first_within(second.work(limit if times is None else times.values[-1])):
        return first, steps
    return second, limit


def _job(sampler: Sampler) -> Job:
    return Job(sampler.chain, "worst", (), sampler.coupling, sampler=sampler)
