"""A few trial runs that show whether a job can finish, and what its runs cost."""

import contextlib
import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from engine._kernels.driver import UNMET
from engine.jobs.job import Job, draw_work, with_worst_start
from engine.runtime.batch import LANES, Batch
from engine.runtime.budget import PILOT_WORK, SLIGHT_WORK, Budget
from engine.runtime.context import Context
from engine.runtime.scheduling import Task
from engine.runtime.seeds import PILOT_KEY
from engine.runtime.summaries import Tally
from engine.support import arguments
from engine.support.errors import NoMeetingError
from engine.theory import builders

_MARGIN = 50  # a run is capped at this many times the slowest run of its pilot
_LEAST_CAP = 1000
_METERED_RUNS = 2  # whose work is counted, where steps differ in cost


def n_runs(job: Job) -> int:
    """Return how many runs a job's pilot makes. Those of a large chain differ little."""
    return 32 if job.chain.state_size <= 2000 else 4


def default_limit(job: Job, budget: Budget) -> int:
    """Return the steps that a pilot run may take if the user has set no `max_steps`."""
    together = min(job.kernel.min_batch, LANES)
    return budget.step_limit(job.work(1), job.chain.sweep_steps, together)


def step_limit(job: Job, budget: Budget) -> int:
    """Return the steps that a pilot run may take: `max_steps`, or more if those cost little."""
    if budget.max_steps is None:
        return default_limit(job, budget)
    return max(budget.max_steps, int(SLIGHT_WORK / job.work(1)))


def trial(job: Job, context: Context) -> Tally:
    """Return the meeting times of the pilot's runs, all of which met."""
    limit = step_limit(job, context.budget)
    if (times := attempt(job, context, limit)) is None:
        raise _no_meeting(job, f"after {limit:,} {job.chain.unit}")
    return times


def attempt(job: Job, context: Context, limit: int) -> Tally | None:
    """Return the pilot's meeting times, or None once a run has not met within `limit` steps."""

    def run() -> Tally | None:
        _metered_work(job, context, allowed=max(limit / default_limit(job, Budget()), 1))
        total = Tally()
        count = functools.partial(_tally_until_unmet, job, limit)
        task = replace(job.task(PILOT_KEY, limit), function=count)
        chunks = context.resources.local().chunks(task, n_runs(job), label="pilot")
        with contextlib.closing(chunks):  # to stop the other runs, if one has not met
            for tally in chunks:
                if tally.n_unmet:
                    return None
                total += tally
        return total

    return job.chain.remember(("pilot", job.identity, limit), run)


def collect(function: Callable, context: Context, n_runs: int, min_batch: int = 1) -> np.ndarray:
    """Return the values that a function of a batch gives for a few of the pilot's runs."""
    task = Task(function, PILOT_KEY, min_batch)
    return np.concatenate(list(context.resources.local().chunks(task, n_runs, label="pilot")))


def _tally_until_unmet(job: Job, limit: int, batch: Batch) -> Tally:
    """Count meeting times, but wait for no second run that does not meet.

    The whole batch first shares the steps of a single run, which is mostly enough.
    """
    size = job.kernel.min_batch
    firsts = range(0, len(batch), size)
    total = job.tally(max(limit // max(len(firsts), 1), 1), batch)
    if total.n_unmet and len(firsts) > 1:
        total = Tally()
        for first in firsts:
            total += job.tally(limit, batch.only(np.arange(len(batch))[first : first + size]))
            if total.n_unmet:
                break
    return total


def step_cap(job: Job, context: Context) -> int:
    """Return the user's `max_steps`, or else a number that hardly any run will need."""
    return context.max_steps or cap_from(trial(job, context))


def cap_from(times: Tally) -> int:
    """Return a number of steps that hardly any run will need, from a pilot's meeting times."""
    return max(_MARGIN * int(times.values[-1]), _LEAST_CAP)


def work(job: Job, context: Context) -> float:
    """Return about the work of a slow run, the draws of its starts included."""
    chain = job.chain
    steps = int(trial(job, context).values[-1])
    draws = sum(draw_work(chain, start) for start in job.starts)
    return _metered_work(job, context, allowed=math.inf) or job.work(steps) + draws


def _metered_work(job: Job, context: Context, *, allowed: float) -> int | None:
    """Count the look-ups of the first pilot runs, if their steps differ in cost.

    A run gets a pilot's budget, or a margin over its first step, times `allowed`.
    """
    if job.starts or (meter := with_worst_start(job.chain).worst_start_meter()) is None:
        return None
    kernel, first_step = meter
    cap = max(PILOT_WORK / (kernel.update_work or 1), _MARGIN * first_step)
    most = int(min(cap * allowed, arguments.LARGEST))
    worst = job.worst_start

    def measure() -> int:
        meet = functools.partial(Batch.meet, kernel=kernel, x=worst.x, y=worst.y, max_steps=most)
        spent = collect(meet, context, _METERED_RUNS)
        if (spent == UNMET).any():
            raise _no_meeting(job, f"after {most:,} look-ups")
        return int(spent.max())

    return job.chain.remember(("metered work", job.coupling), measure)


def _no_meeting(job: Job, when: str) -> NoMeetingError:
    """The error, which ends with the best bound that a theorem gives, if any does."""
    chain = job.chain
    proven = ""
    if (found := builders.best(chain, 0.25)) is not None:
        theorem, steps = found
        proven = f" With no simulation, {theorem.name} gives 0.25 within {steps:,} {chain.unit}."
    return NoMeetingError(
        f"under {job.claim().method}, a pilot run of {chain!r} had not met {when}. "
        f"{chain.advice(job.scope)} To wait longer, pass a larger max_steps.{proven}"
    )
