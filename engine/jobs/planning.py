"""From a user's options to a job: the scope, the partner and the lag."""

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np

from engine.chains.base import Chain, as_chain
from engine.chains.starts import Start
from engine.jobs import pilot
from engine.jobs.job import Job
from engine.runtime.batch import pilot_run
from engine.runtime.scheduling import Resources
from engine.support import arguments
from engine.support.errors import NoMeetingError, NoScopeError

_TRIAL_LAG = 1000  # updates
_LAG_ROUNDS = 8


def plan(
    chain: Any,
    resources: Resources,
    x0: Any = None,
    y0: Any = None,
    lag: Any = None,
    coupling: Any = None,
    max_steps: int | None = None,
) -> Job:
    """Check the options, and return the job that they ask for."""
    chain = as_chain(chain, x0, y0)
    if x0 is None:
        for name, value in {"y0": y0, "lag": lag, "coupling": coupling}.items():
            if value is not None:
                raise ValueError(
                    f"{name} is given without x0, and would be ignored for the worst start: "
                    "leave it out, or pass x0"
                )
        chain.worst_start()
        return Job(chain)
    if y0 is not None and lag is not None:
        raise ValueError("lag is given with y0, and would be ignored for a pair: pass one of them")
    start, coupling = chain.read_start("x0", x0), chain.choose_coupling(coupling)
    other = start if y0 is None else chain.read_start("y0", y0)
    automatic = isinstance(lag, str) and bool(arguments.choice("lag", lag, ["auto"]))
    steps = 0 if lag is None or automatic else arguments.whole("lag", lag, low=1, high=1 << 40)
    chain._vet(start, other, coupling, max_steps)
    if y0 is not None:
        return Job(chain, "pair", (start, other), coupling)
    if lag is None:
        advice = "If distant starts meet, lag='auto' gives an estimate with no exact draws."
        partner = stationary(chain, resources, sweeps_in(chain, max_steps), advice)
        return Job(chain, "start", (start, partner), coupling)
    chain.require_convergence()
    job = Job(chain, "start", (start, start), coupling, steps)
    return _with_lag(job, resources, max_steps) if automatic else job


def sweeps_in(chain: Chain, steps: int | None) -> int | None:
    """Convert a number of steps to those of the chain's exact sampler, rounding up."""
    if steps is None:
        return None
    return min(
        -(-steps * chain.updates_per_step // chain.sampler().updates_per_step), arguments.LARGEST
    )


def stationary(
    chain: Chain, resources: Resources, sweeps: int | None, advice: str = "", *, wait: bool = True
) -> Start:
    """Return the start that is an exact stationary draw.

    `sweeps` is how far into the past the user will wait for one, in the sampler's steps. Without
    `wait`, no longer than a pilot would.
    """
    if (direct := chain.direct_draw(advice)) is not None:
        return direct
    sampler = Job(chain.sampler())
    limit = min(pilot.patience(sampler.chain, sweeps), sampler.chain.pilot_max_steps)
    try:
        trial = pilot.trial(sampler, resources, limit)
    except NoMeetingError:
        if wait and sweeps is not None and sweeps > limit:
            return Start("past", np.array([limit, sweeps]))
        raise NoMeetingError(
            f"no exact draws from {chain!r}: coupling from the past had not coalesced after "
            f"{limit:,} {sampler.chain.unit}. To wait longer, pass a larger max_steps. {advice}"
        ) from None
    usual = np.quantile(np.repeat(trial.values, trial.counts), 0.9) * 1.2
    most = max(pilot.step_cap(sampler, resources, limit), sweeps or 0)
    return Start("past", np.array([int(usual) + 1, most]))


def _with_lag(job: Job, resources: Resources, max_steps: int | None) -> Job:
    """Choose a lag that outlasts nearly every meeting time, from the start and from distant ones.

    The lag only ever grows. Copies that meet quickly may just share a mode that neither has left.
    """
    chain = job.chain
    lag = max(max(_TRIAL_LAG, 10 * chain.state_size) // chain.updates_per_step, 1)
    for other in _distant_starts(chain, job.starts[0]):
        pair = Job(chain, "pair", (job.starts[0], other), job.coupling)
        try:
            lag = max(lag, 2 * int(pilot.trial(pair, resources, max_steps).values[-1]))
        except NoMeetingError:
            raise NoMeetingError(
                f"x0 and a distant start of {chain!r} had not met after "
                f"{pilot.patience(chain, max_steps):,} {chain.unit}, so an L-lag estimate could "
                "miss a mode, and none is given. To wait longer, pass a larger max_steps."
            ) from None
    for _ in range(_LAG_ROUNDS):
        slowest = int(pilot.trial(replace(job, lag=lag), resources, max_steps).values[-1])
        if slowest <= lag:
            return replace(job, lag=max(lag, 2 * slowest))
        lag = 2 * slowest
    raise NoMeetingError(
        f"the meeting times of {chain!r} kept growing with the lag, up to {lag:,}, so no estimate "
        "is given: the chain may have no stationary law, or modes that it seldom leaves"
    )


def _distant_starts(chain: Chain, start: Start) -> list[Start]:
    """Starts that may lie in another mode. A custom chain has only those that its user gave it."""
    found = []
    if start.kind == "state" and start.array is not None:
        found.append(Start("state", chain.opposite(start.array)))
    with contextlib.suppress(NoScopeError):
        found += [Start("state", state) for state in chain.extremes(pilot_run())]
    with contextlib.suppress(NoScopeError):
        found += filter(None, [chain.direct_draw("")])
    return found
