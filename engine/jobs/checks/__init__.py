"""The tests that a user's own code must pass before a job relies on it.

Two are statistical, and share `screening.py`: that of the coupling, and that of `stationary`. The
tests of the step alone are in chains/custom/, below `engine.exact`, which needs them too.

All of them run on streams that are the same for every seed, so a chain remembers their verdicts.
"""

import functools
from dataclasses import replace
from typing import NamedTuple

from engine.chains.base import Chain
from engine.chains.custom import false_meetings, movement, step_work
from engine.chains.custom.fitted import FittedChain
from engine.chains.starts import Start
from engine.jobs.checks import marginals, stationarity
from engine.jobs.job import Job
from engine.runtime.context import Context
from engine.runtime.scheduling import Resources
from engine.runtime.seeds import SHORT_SEEDS, pilot_key


class Size(NamedTuple):
    """How large a job is, as far as its options tell."""

    n_runs: int
    alone: int = 0  # steps in a run besides the coupled ones


def require_valid(job: Job, max_steps: int | None, size: Size | None = None) -> None:
    """Refuse a coupling that is seen to be wrong. A lone start stands in both places of `job`."""
    chain = job.chain
    if not isinstance(chain, FittedChain):
        return
    if job.scope == "start":  # two copies that never move would seem to have mixed at once
        movement.require_move(chain, "x0", job.starts[0])
    if not chain.is_checked:
        return
    examine = functools.partial(_require_true_meetings, job, max_steps)
    coupled_steps = chain.remember(("true meetings", job.identity, max_steps), examine)
    if job.coupling != "custom":  # the others are valid by construction
        return
    job_steps = None if size is None else size.n_runs * (size.alone + 2 * coupled_steps)
    effort = marginals.quick_effort(chain, job_steps)
    end = None if max_steps is None else min(max_steps, marginals.horizon(chain, effort))
    evidence, _, _ = chain.remember(
        ("coupling", job.identity, end, effort),
        lambda: marginals.compare_marginals(job, effort, end, _context("coupling")),
    )
    if evidence:
        raise ValueError(
            f"coupled_step is not a coupling of step, so it bounds nothing: {evidence[0]}. Check "
            "that it changes x and y in place, each as step would. engine.check_coupling shows "
            "more."
        )


def tested_draw(chain: Chain, n_runs: int | None) -> Start | None:
    """Return the chain's direct stationary draw, if any, unless its steps change that law.

    `n_runs` is how many runs will rest on the draws, if that is known.
    """
    start = chain.direct_draw()
    if start is not None and isinstance(chain, FittedChain) and chain.is_checked:
        sizes = stationarity.sizes_for(chain, start, n_runs)
        test = functools.partial(stationarity.drift, chain, start, sizes, _context("stationarity"))
        if drift := chain.remember(("drift", sizes), test):
            raise ValueError(
                f"stationary= does not draw from a law that step preserves: {drift}. Mend it, or "
                'leave it out and pass lag="auto" for an estimate.'
            )
    return start


def _require_true_meetings(job: Job, max_steps: int | None) -> float:
    """Refuse meetings by overflow or rounding, and return about how many steps a pair takes.

    A lone start is tried with each of its partners: a lagged copy, and a stationary draw.
    """
    chain = job.chain
    jobs = [job if job.scope == "pair" else replace(job, lag=marginals.SHORT_LAG)]
    if job.scope == "start" and (partner := chain.direct_draw()) is not None:
        jobs.append(replace(job, starts=(job.starts[0], partner)))
    steps = step_work.steps_within(chain, step_work.CHECK_WORK)
    steps = min(steps, max_steps or steps)
    return 1 + max(false_meetings.examine(chain, job.kernel, each.pairs, steps) for each in jobs)


def _context(name: str) -> Context:
    return Context(pilot_key(name) % SHORT_SEEDS, Resources(workers=1))
