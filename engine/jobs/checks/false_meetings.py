"""Tries a job's pairs for meetings that only overflow or rounding brings about."""

import functools
from dataclasses import replace

from engine.chains.custom import last_steps
from engine.chains.protocols import direct_draw
from engine.jobs.job import Job
from engine.runtime.batch import Batch
from engine.runtime.scheduling import on_pilot

_LAG = 3


def require_true_meetings(job: Job, max_steps: int | None) -> None:
    """Look at the step in which each of a few pairs meets, with each partner of a lone start."""
    chain = job.chain
    jobs = [job if job.scope == "pair" else replace(job, lag=_LAG)]
    if job.scope == "start" and (partner := direct_draw(chain)) is not None:
        jobs.append(replace(job, starts=(job.starts[0], partner)))
    steps = last_steps.affordable_steps(chain)
    if max_steps is not None:
        steps = min(steps, max_steps)
    for each in jobs:
        on_pilot(functools.partial(_examine, each, steps), last_steps.RUNS)


def _examine(job: Job, steps: int, batch: Batch) -> None:
    x, y, _ = job.pairs(batch)
    last_steps.examine(job.chain, job.kernel, x, y, steps, batch)
