"""The tests that a user's own code must pass before a job relies on it.

One statistical test serves a hand-written coupling and `stationary`. The tests of the step alone
are in chains/custom/, below `engine.exact`, which needs them too.

All of them run on streams that are the same for every seed, so a chain remembers their verdicts.
"""

import functools
from collections.abc import Sequence

import numpy as np

from engine.chains.base import Chain
from engine.chains.custom import false_meetings
from engine.chains.custom.fitted import FittedChain
from engine.chains.custom.step_work import CHECK_WORK, HELD_VALUES
from engine.chains.starts import Start
from engine.jobs import pilot
from engine.jobs.checks import screening
from engine.jobs.checks.marginals import Marginals, Runs, Stationarity, counting_work, schedule
from engine.jobs.job import Job, draw_work
from engine.runtime.batch import Batch
from engine.runtime.context import Context
from engine.runtime.scheduling import Resources, on_pilot
from engine.runtime.seeds import SHORT_SEEDS, pilot_key

_ROUNDS = 24  # of as many draws as its screen, in the retest of a suspect
_LONG = 16_384  # steps that stationary draws are followed for, if that is cheap
_USUAL_RUNS = 4096  # that rest on stationary draws, if nothing tells how many do


def require_valid(job: Job, context: Context, n_runs: int | None, *, bounds_tv: bool) -> None:
    """Refuse a job whose code is seen to be wrong. Without `n_runs`, its budget sets their number.

    Meetings by rounding are refused only if the job `bounds_tv`. They harm no mean or distance.
    """
    chain = job.chain
    if not isinstance(chain, FittedChain) or not chain.is_checked:
        return
    if chain.state_dtype is np.int64 and job.starts:
        examine = functools.partial(false_meetings.refuse_overflow, chain, job.kernel, job.pairs)
        chain.remember(("overflow", job.identity), examine)
    is_drawn = any(start.kind == "stationary" for start in job.starts)
    may_round = bounds_tv and chain.state_dtype is np.float64
    if not (is_drawn or may_round or job.coupling == "custom"):  # valid by construction
        return
    runs = _runs(job, context, n_runs)
    if is_drawn:
        _require_stationary(chain, job.starts[1], runs)
    if job.coupling == "custom":
        _require_marginals(job, runs)
    if may_round:
        search = functools.partial(_rounded_pair, job, runs.length)
        if pair := chain.remember(("rounding", job.identity, runs.length), search):
            message = f"under {job.claim().method}, {pair}. {false_meetings.REMEDY}"
            raise false_meetings.RoundedMeetingError(message)


def tested_draw(chain: Chain, n_runs: int | None) -> Start | None:
    """Return the chain's direct stationary draw, if any, unless its steps change that law.

    `n_runs` is how many runs will rest on the draws, if that is known.
    """
    start = chain.direct_draw()
    if start is not None and isinstance(chain, FittedChain) and chain.is_checked:
        _require_stationary(chain, start, Runs(_USUAL_RUNS if n_runs is None else n_runs))
    return start


def _require_stationary(chain: Chain, start: Start, runs: Runs) -> None:
    work = 2 * chain.draw_work(start) + counting_work(chain)
    sizes = schedule(runs, max(runs.length, _LONG), chain.update_work + chain.state_size, work)
    designs = [Stationarity(chain, start, *size) for size in sizes]
    words = "{:.4f} in its draws but {:.4f} after {}"
    if drift := chain.remember(("drift", *sizes), lambda: _evidence(chain, designs, words)):
        raise ValueError(
            f"stationary= does not draw from a law that step preserves: {drift}. Mend it, or "
            'leave it out and pass lag="auto" for an estimate.'
        )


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


def _require_marginals(job: Job, runs: Runs) -> None:
    chain = job.chain
    sizes = schedule(runs, runs.length or _LONG, job.work(1), counting_work(chain))

    def test() -> str:
        # Starts may be costly to draw, so all times share some.
        work = chain.work(job.lag) + sum(draw_work(chain, start) for start in job.starts)
        n_pairs = min(CHECK_WORK / (work + counting_work(chain)), HELD_VALUES / chain.state_size)
        pairs = on_pilot(functools.partial(_pairs, job), max(int(n_pairs), pilot.n_runs(job)))
        designs = [Marginals(job, pairs, *size) for size in sizes]
        return _evidence(chain, designs, "{0:.4f} after {2} of coupled_step but {1:.4f} under step")

    if evidence := chain.remember(("coupling", job.identity, *sizes), test):
        raise ValueError(
            f"coupled_step is not a coupling of step, so it bounds nothing: {evidence}. Check "
            "that it changes x and y in place, each as step would, or leave it out for the "
            "automatic coupling. engine.check_coupling shows more."
        )


def _pairs(job: Job, batch: Batch) -> np.ndarray:
    """The starts of the runs, with the shape (pairs, 2, size)."""
    starts = job.pairs(batch)[:2] if job.starts else (job.worst_start.x, job.worst_start.y)
    return np.stack([batch.spread(start) for start in starts], axis=1)


def _rounded_pair(job: Job, length: int) -> str:
    def search(batch: Batch) -> str:
        pairs = _pairs(job, batch)
        return false_meetings.by_rounding(job.chain, job.kernel, batch, pairs, length)

    return on_pilot(search, pilot.n_runs(job))


def _evidence(chain: Chain, designs: Sequence[Marginals | Stationarity], words: str) -> str:
    """The first difference that is confirmed, or "". `words` takes its shares and its time."""
    context = Context(pilot_key(type(designs[0]).__name__) % SHORT_SEEDS, Resources(workers=1))
    for i, _, event, found in screening.differences(chain, designs, _ROUNDS, context):
        steps = designs[i].steps
        shares = words.format(found.first, found.second, f"{steps:,} step{'s' * (steps > 1)}")
        return f"the chance that {event} is {shares} {screening.strength(*found[2:])}"
    return ""
