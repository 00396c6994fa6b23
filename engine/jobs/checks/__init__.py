"""The tests that a user's own code must pass before a job relies on it.

One statistical test serves a hand-written coupling and `stationary`. The tests of the step alone
are in chains/custom/, below `engine.exact`, which needs them too.

All of them run on streams that are the same for every seed, so a chain remembers their verdicts.
"""

import functools

import numpy as np

from engine.chains.base import Chain
from engine.chains.custom.fitted import FittedChain
from engine.chains.custom.step_work import FEW_RUNS
from engine.chains.starts import Start
from engine.jobs import pilot
from engine.jobs.checks import false_meetings
from engine.jobs.checks.marginals import Runs, require_marginals, require_stationary
from engine.jobs.job import Job
from engine.runtime.context import Context
from engine.runtime.scheduling import on_pilot

_USUAL_RUNS = 4096  # that rest on stationary draws, if nothing tells how many do


def require_valid(job: Job, context: Context, n_runs: int | None, *, bounds_tv: bool) -> None:
    """Refuse a job whose code is seen to be wrong. Without `n_runs`, its budget sets their number.

    Meetings by rounding are refused only if the job `bounds_tv`. They harm no mean or distance.
    """
    chain = job.chain
    if not isinstance(chain, FittedChain) or not chain.is_checked:
        return
    if chain.state_dtype is np.int64 and job.starts:
        examine = functools.partial(false_meetings.refuse_overflow, job)
        chain.remember(("overflow", job.identity), lambda: on_pilot(examine, FEW_RUNS))
    is_drawn = any(start.kind == "stationary" for start in job.starts)
    may_round = bounds_tv and chain.state_dtype is np.float64
    if not (is_drawn or may_round or job.coupling == "custom"):  # valid by construction
        return
    runs = _runs(job, context, n_runs)
    if is_drawn:
        require_stationary(chain, job.starts[1], runs)
    if job.coupling == "custom":
        require_marginals(job, runs)
    if may_round:
        search = functools.partial(false_meetings.by_rounding, job, runs.length)
        key = "rounding", job.identity, runs.length
        if pair := chain.remember(key, lambda: on_pilot(search, pilot.n_runs(job))):
            message = f"under {job.claim().method}, {pair}. {false_meetings.REMEDY}"
            raise false_meetings.RoundedMeetingError(message)


def tested_draw(chain: Chain, n_runs: int | None) -> Start | None:
    """Return the chain's direct stationary draw, if any, unless its steps change that law.

    `n_runs` is how many runs will rest on the draws, if that is known.
    """
    start = chain.direct_draw()
    if start is not None and isinstance(chain, FittedChain) and chain.is_checked:
        require_stationary(chain, start, Runs(_USUAL_RUNS if n_runs is None else n_runs))
    return start


def _runs(job: Job, context: Context, n_runs: int | None) -> Runs:
    """The job's runs, as its pilot shows them. With no meeting and no limit, it will make none."""
    limit = context.max_steps
    tally = pilot.attempt(job, context, pilot.step_limit(job, context.budget))
    times = np.array([limit or 0]) if tally is None else np.repeat(tally.values, tally.counts)
    times = times.clip(max=limit or times.max())
    mean = float(times.mean())
    n_runs = n_runs or context.budget.n_runs(job.work(mean), 0.99, times.std() / max(mean, 1))
    rounded = 1 << (n_runs.bit_length() - 1)  # so that jobs of about one size share a verdict
    return Runs(rounded, mean, int(np.quantile(times, 0.9, method="higher")))
