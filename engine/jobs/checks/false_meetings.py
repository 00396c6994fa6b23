"""Tries a job's pairs for meetings that only overflow or rounding brings about."""

from dataclasses import replace

from engine.chains.custom import false_meetings, step_work
from engine.chains.protocols import direct_draw
from engine.jobs.job import Job

_LAG = 3


def require_true_meetings(job: Job, max_steps: int | None) -> None:
    """Look at the step in which each of a few pairs meets, with each partner of a lone start."""
    chain = job.chain
    jobs = [job if job.scope == "pair" else replace(job, lag=_LAG)]
    if job.scope == "start" and (partner := direct_draw(chain)) is not None:
        jobs.append(replace(job, starts=(job.starts[0], partner)))
    steps = step_work.steps_within(chain, step_work.CHECK_WORK)
    if max_steps is not None:
        steps = min(steps, max_steps)
    for each in jobs:
        false_meetings.examine(chain, each.kernel, each.pairs, steps)
