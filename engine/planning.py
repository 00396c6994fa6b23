"""From a user's options to a job: the scope, the partner and the lag."""

from dataclasses import replace
from typing import Any

import numpy as np

from engine import checks, pilot
from engine.chains.base import Chain, Start
from engine.jobs import Job
from engine.scheduling import Resources

_TRIAL_LAG = 1000  # updates
_LAG_ROUNDS = 8


def as_chain(chain: Any, *starts: Any) -> Chain:
    """Refuse what is not a chain, and fit a chain to the user's starts."""
    if not isinstance(chain, Chain):
        raise ValueError(
            f"chain is a {type(chain).__name__}: pass a chain, such as engine.FiniteChain(P) or "
            "engine.Colorings(graph, q)"
        )
    return chain._for_starts(*(start for start in starts if start is not None))


def plan(
    chain: Any,
    resources: Resources,
    x0: Any = None,
    y0: Any = None,
    lag: Any = None,
    coupling: Any = None,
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
        chain._worst()
        return Job(chain)
    if y0 is not None and lag is not None:
        raise ValueError("lag is given with y0, and would be ignored for a pair: pass one of them")
    start, coupling = chain._start("x0", x0), chain._coupling(coupling)
    other = start if y0 is None else chain._start("y0", y0)
    automatic = isinstance(lag, str) and bool(checks.choice("lag", lag, ["auto"]))
    steps = 0 if lag is None or automatic else checks.whole("lag", lag, low=1, high=1 << 40)
    chain._vet(start, other, coupling)
    if y0 is not None:
        return Job(chain, "pair", (start, other), coupling)
    if lag is None:
        advice = "Pass lag='auto' for an L-lag estimate, which needs no exact draws."
        return Job(chain, "start", (start, stationary(chain, resources, advice)), coupling)
    chain._require_convergence()
    job = Job(chain, "start", (start, start), coupling, steps)
    return _with_lag(job, resources) if automatic else job


def stationary(
    chain: Chain, resources: Resources, advice: str = "", most: int | None = None
) -> Start:
    """Return the start that is an exact stationary draw, from at most `most` steps in the past."""
    if (direct := chain._direct_draw(advice)) is not None:
        return direct
    sampler = Job(chain._sampler())
    patience = sampler.chain._patience
    if most is not None and patience < most < checks.LARGEST:  # the user will wait longer
        return Start("past", np.array([1, most]))
    try:
        trial = pilot.trial(sampler, resources)
    except pilot.NoMeetingError:
        raise pilot.NoMeetingError(
            f"no exact draws from {chain!r}: coupling from the past had not coalesced after "
            f"{patience:,} {sampler.chain.unit}. {advice}"
        ) from None
    usual = np.quantile(np.repeat(trial.values, trial.counts), 0.9) * 1.2
    most = pilot.step_cap(sampler, resources) if most is None else most
    return Start("past", np.array([int(usual) + 1, most]))


def _with_lag(job: Job, resources: Resources) -> Job:
    """Choose a lag that nearly every meeting time is below, so that the sum has one term."""
    chain = job.chain
    lag = max(_TRIAL_LAG, 10 * chain._size) // chain._step_cost
    for _ in range(_LAG_ROUNDS):  # a short lag can hide how long meeting takes, so begin high
        slowest = int(pilot.trial(replace(job, lag=lag), resources).values[-1])
        if slowest <= lag:
            break
        lag = 2 * slowest
    return replace(job, lag=2 * slowest or lag)
