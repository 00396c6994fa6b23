"""The tests that a user's own code must pass before a job relies on it."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.chains.base import Chain
from engine.chains.custom import movement
from engine.chains.custom.fitted import FittedChain
from engine.chains.protocols import direct_draw
from engine.chains.starts import Start
from engine.jobs.checks import false_meetings, marginal_test, stationary_test
from engine.jobs.job import Job
from engine.runtime.scheduling import on_pilot

_TRIFLE = 3e7  # of work, which the check of a coupling may always take
# A job of any size gives a false bound once a fault outweighs its margin. To convict that fault
# takes many times the job's steps: they are spread over pairs, and the verdict must be far surer.
_MULTIPLE = 128
_FEWEST_STEPS = 2048
_SIZING_RUNS = 4
_SIZING_STEPS = 200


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
    if job.coupling == "custom":  # replayed draws couple any step
        effort = _effort(job, max_steps, size)
        check = functools.partial(marginal_test.quick_check, job, max_steps, effort)
        if evidence := chain.remember(("vetted", job.identity, max_steps, effort), check):
            raise ValueError(
                "coupled_step is not a coupling of step, so it bounds nothing: "
                f"{evidence[0]}. Check that it changes x and y in place, each as step would. "
                "engine.check_coupling shows more."
            )
    examine = functools.partial(false_meetings.require_true_meetings, job, max_steps)
    chain.remember(("true meetings", job.identity, max_steps), examine)


def _effort(job: Job, max_steps: int | None, size: Size | None) -> marginal_test.Effort:
    """The whole quick check, unless the job is known to be too small to show a slight fault."""
    affordable = _TRIFLE / job.chain.work(1)
    if size is None or marginal_test.quick_effort(int(affordable)) == marginal_test.QUICK:
        return marginal_test.QUICK
    steps = size.n_runs * (size.alone + 2 * _coupled_steps(job, max_steps))
    budget = max(int(affordable), _MULTIPLE * steps, _FEWEST_STEPS)
    return marginal_test.quick_effort(1 << budget.bit_length() >> 1)  # so that verdicts can be kept


def _coupled_steps(job: Job, max_steps: int | None) -> int:
    """About how many a run takes, at least, from a few short trials."""
    cap = max(int(_TRIFLE / 8 / job.chain.work(1)), _SIZING_STEPS)
    cap = min(cap, max_steps or cap)
    trial = job
    if job.scope == "start":
        partner = direct_draw(job.chain)
        if partner is None:
            trial = replace(job, lag=cap)
        else:
            trial = replace(job, starts=(job.starts[0], partner))

    def measure() -> int:
        tally = on_pilot(functools.partial(trial.tally, cap), _SIZING_RUNS)
        return int(np.dot(tally.values, tally.counts) + tally.n_unmet * cap) // _SIZING_RUNS + 1

    return job.chain.remember(("coupled steps", job.identity, cap), measure)


def tested_draw(chain: Chain, n_runs: int | None) -> Start | None:
    """Return the chain's direct stationary draw, if any, unless its steps change that law.

    `n_runs` is how many runs will rest on the draws, if that is known.
    """
    start = direct_draw(chain)
    if start is not None and isinstance(chain, FittedChain) and chain.is_checked:
        horizons = stationary_test.horizons_for(chain, start, n_runs)
        test = functools.partial(stationary_test.drift, chain, start, horizons)
        if drift := chain.remember(("drift", horizons), test):
            raise ValueError(
                f"stationary= does not draw from a law that step preserves: {drift}. Mend it, or "
                'leave it out and pass lag="auto" for an estimate.'
            )
    return start
