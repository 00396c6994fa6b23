"""A few trial runs that set the cap on a job's steps."""

from engine import theory
from engine.batch import key_from
from engine.chains.base import Chain
from engine.jobs import Job
from engine.scheduling import Resources
from engine.tally import Tally

# The pilot's streams are the same for every seed and no job's, so its verdict can be kept.
KEY = key_from(0, (1 << 32) - 1)
_MARGIN = 50
_LEAST_CAP = 1000


class NoMeetingError(ValueError):
    """The copies did not meet in the steps that a pilot may take, so no bound can be had."""


def trial(job: Job, resources: Resources) -> Tally:
    """Return the meeting times of the pilot's runs, all of which met."""
    chain = job.chain

    def run() -> Tally:
        total, task = Tally(), job.task(KEY, chain._patience)
        n_runs, seconds = 32 if chain._size <= 2000 else 4, 0.0
        for tally, took in resources.local().timed_chunks(task, n_runs, label="pilot"):
            if tally.n_unmet:
                raise NoMeetingError(
                    f"under {job.claim().method}, a pilot run of {chain!r} had not met after "
                    f"{chain._patience:,} {chain.unit}. {chain._advice(job.scope)} "
                    f"To wait longer, pass max_steps.{_proven(chain)}"
                )
            total, seconds = total + tally, seconds + took
        chain._memory["rate", job.identity] = n_runs / seconds
        return total

    return chain._remember(("pilot", job.identity), run)


def _proven(chain: Chain) -> str:
    limits = [(theorem.steps_to(0.25), theorem.name) for theorem in theory.proven(chain)]
    steps, name = min((pair for pair in limits if pair[0] is not None), default=(None, ""))
    return name and f" With no simulation, {name} gives 0.25 within {steps:,} {chain.unit}."


def step_cap(job: Job, resources: Resources) -> int:
    """Return the default `max_steps` of a job."""
    return max(_MARGIN * int(trial(job, resources).values[-1]), _LEAST_CAP)
