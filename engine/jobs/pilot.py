"""A few trial runs that show whether a job can finish, and what its runs cost."""

import contextlib
import functools

import numpy as np

from engine._kernels.driver import UNMET
from engine.chains.base import Chain
from engine.jobs.job import Job, draw_work, with_worst_start
from engine.runtime.batch import Batch
from engine.runtime.scheduling import Resources, Task
from engine.runtime.seeds import PILOT_KEY
from engine.runtime.tally import Tally
from engine.support import arguments
from engine.support.errors import NoMeetingError
from engine.theory import builders

_MARGIN = 50
_LEAST_CAP = 1000
_METERED_RUNS = 2
_TRIFLING_WORK = 1e6


def patience(chain: Chain, max_steps: int | None) -> int:
    """Return the steps that a pilot run may take: `max_steps`, or more if that costs a trifle."""
    if max_steps is None:
        return chain.pilot_max_steps
    return max(max_steps, min(int(_TRIFLING_WORK / chain.work(1)), chain.pilot_max_steps))


def trial(job: Job, resources: Resources, max_steps: int | None = None) -> Tally:
    """Return the meeting times of the pilot's runs, all of which met."""
    chain = job.chain
    limit = patience(chain, max_steps)

    def run() -> Tally:
        if limit <= chain.pilot_max_steps:
            _metered_work(job, resources, capped=True)
        total = Tally()
        n_runs = 32 if chain.state_size <= 2000 else 4
        seconds = 0.0
        chunks = resources.local().timed_chunks(job.task(PILOT_KEY, limit), n_runs, label="pilot")
        with contextlib.closing(chunks):  # or the threads would live as long as the error does
            for tally, took in chunks:
                if tally.n_unmet:
                    raise _no_meeting(job, f"after {limit:,} {chain.unit}")
                total += tally
                seconds += took
        chain.memory["rate", job.identity] = n_runs / seconds
        return total

    return chain.remember(("pilot", job.identity, limit), run)


def step_cap(job: Job, resources: Resources, max_steps: int | None = None) -> int:
    """Return a number of steps that hardly any run of a job will need."""
    return max(_MARGIN * int(trial(job, resources, max_steps).values[-1]), _LEAST_CAP)


def work(job: Job, resources: Resources, max_steps: int | None = None) -> float:
    """Return about the work of a slow run, the draws of its starts included."""
    chain = job.chain
    steps = int(trial(job, resources, max_steps).values[-1])
    draws = sum(draw_work(chain, start) for start in job.starts)
    return _metered_work(job, resources, capped=False) or chain.work(steps) + draws


def _metered_work(job: Job, resources: Resources, *, capped: bool) -> int | None:
    """Measure the work of the first pilot runs, if their steps differ in cost.

    They need to be `capped` only until they are known to meet.
    """
    if job.starts or (meter := with_worst_start(job.chain).worst_start_meter()) is None:
        return None
    kernel, cap = meter
    most = cap if capped else arguments.LARGEST
    worst = job.worst_start

    def measure() -> int:
        meet = functools.partial(Batch.meet, kernel=kernel, x=worst.x, y=worst.y, max_steps=most)
        chunks = resources.local().chunks(Task(meet, PILOT_KEY), _METERED_RUNS, label="pilot")
        spent = np.concatenate(list(chunks))
        if (spent == UNMET).any():
            raise _no_meeting(job, f"after {most:,} look-ups")
        return int(spent.max())

    return job.chain.remember(("metered work", job.coupling), measure)


def _no_meeting(job: Job, when: str) -> NoMeetingError:
    chain = job.chain
    return NoMeetingError(
        f"under {job.claim().method}, a pilot run of {chain!r} had not met {when}. "
        f"{chain.advice(job.scope)} To wait longer, pass a larger max_steps.{_proven(chain)}"
    )


def _proven(chain: Chain) -> str:
    if (found := builders.best(chain, 0.25)) is None:
        return ""
    theorem, steps = found
    return f" With no simulation, {theorem.name} gives 0.25 within {steps:,} {chain.unit}."
