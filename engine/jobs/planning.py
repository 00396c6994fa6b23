"""From a user's options to a job: the scope, the partner and the lag."""

import contextlib
import math
from dataclasses import replace
from typing import Any

import numpy as np

from engine.chains.base import Chain, as_chain
from engine.chains.protocols import (
    DETOUR,
    HasDetour,
    HasWorstStart,
    Unverified,
    contrasts,
    source_of,
)
from engine.chains.starts import Start
from engine.jobs import pilot, vetting
from engine.jobs.claim import scope_of
from engine.jobs.job import Job, with_worst_start
from engine.runtime.scheduling import Resources
from engine.support import arguments
from engine.support.errors import NoMeetingError, NoScopeError

_TRIAL_LAG = 1000  # updates
_LAG_ROUNDS = 8
_DETOUR_SWEEPS = 16  # the cheapest detour takes the work of so many sweeps that share no vectors
_FEWEST_OWN_SWEEPS = 16


def plan(
    chain: Any,
    resources: Resources,
    x0: Any = None,
    y0: Any = None,
    lag: Any = None,
    coupling: Any = None,
    max_steps: int | None = None,
    *,
    wait: bool = True,
    size: vetting.Size | None = None,
) -> Job:
    """Check the options, and return the job that they ask for.

    `wait` is that of `exact_draws`. `size` is that of the job, if the user has chosen one.
    """
    chain = as_chain(chain, x0, y0)
    if x0 is None:
        for name, value in {"y0": y0, "lag": lag}.items():
            if value is not None:
                raise ValueError(
                    f"{name} is given without x0, and would be ignored for the worst start: "
                    "leave it out, or pass x0"
                )
        if coupling is not None and coupling not in with_worst_start(chain).worst_couplings:
            names = ", ".join(map(repr, with_worst_start(chain).worst_couplings))
            raise ValueError(
                f"coupling is given without x0, and would be ignored: {coupling!r} is no coupling "
                f"of all starts of {chain!r}. Leave it out, pick from {names}, or pass x0"
            )
        job = Job.from_worst_start(chain, coupling)
        job.claim()  # refuses settings that have no worst start
        return job
    if y0 is not None and lag is not None:
        raise ValueError("lag is given with y0, and would be ignored for a pair: pass one of them")
    start = chain.read_start("x0", x0)
    other = start if y0 is None else chain.read_start("y0", y0)
    job = Job(chain, scope_of(x0, y0), (start, other), chain.choose_coupling(coupling))
    lag = None if lag is None else read_lag("lag", lag)
    if size is not None and lag is not None:
        size = size._replace(alone=max(size.alone, lag if isinstance(lag, int) else _TRIAL_LAG))
    vetting.require_valid(job, max_steps, size)
    if y0 is not None:
        return job
    if lag is None:
        advice = "If distant starts meet, lag='auto' gives an estimate with no exact draws."
        sweeps = sweeps_in(chain, max_steps)
        n_runs = None if size is None else size.n_runs
        partner = exact_draws(chain, resources, sweeps, advice, wait=wait, n_runs=n_runs)
        return replace(job, starts=(start, partner))
    chain.require_convergence()
    return _with_lag(job, resources, max_steps) if lag == "auto" else replace(job, lag=lag)


def plan_lagged(
    chain: Chain,
    resources: Resources,
    x0: Any,
    lag: Any,
    coupling: Any,
    max_steps: int | None,
    size: vetting.Size,
) -> Job:
    """`plan`, for a call that has no meaning without a start and a lag."""
    if x0 is None:
        raise ValueError("x0 is None: pass a state, or engine.RANDOM")
    return plan(chain, resources, x0, None, read_lag("lag", lag), coupling, max_steps, size=size)


def read_lag(name: str, value: object) -> int | str:
    """Return `value` as a number of steps, or "auto"."""
    if isinstance(value, str):
        return arguments.choice(name, value, ["auto"])
    return arguments.whole(name, value, low=1, high=1 << 40)


def sweeps_in(chain: Chain, steps: int | None) -> int | None:
    """Convert a number of steps to sweeps, which are the steps of exact draws, rounding up."""
    if steps is None or isinstance(chain, Unverified):  # a user's chain draws by its own steps
        return steps
    return -(-steps * chain.updates_per_step // chain.state_size)


def exact_draws(
    chain: Chain,
    resources: Resources,
    sweeps: int | None,
    advice: str = "",
    *,
    wait: bool = True,
    n_runs: int | None = None,
) -> Start:
    """Return the start that is an exact stationary draw.

    `sweeps` is how far into the past the user will wait for one. Without `wait`, that is no further
    than a pilot would. `n_runs` is how many draws are wanted, which sizes the test of a user's own.
    """
    if (direct := vetting.tested_draw(chain, n_runs)) is not None:
        return direct
    if not isinstance(chain, HasWorstStart):
        raise NoScopeError(
            f"no exact draws from {chain!r}: build it with stationary=, or call "
            'meeting_times with x0 and lag="auto" for an L-lag estimate'
        )
    name, sampler, limit = _fastest_source(chain, resources, sweeps)
    trial = None
    with contextlib.suppress(NoMeetingError):  # a cap on the work of a run may end it sooner
        trial = pilot.attempt(sampler, resources, limit)
    if trial is None:
        if wait and sweeps is not None and sweeps > limit:
            return Start.from_past(limit, sweeps, name)
        raise NoMeetingError(
            f"no exact draws from {chain!r}: coupling from the past had not coalesced after "
            f"{limit:,} {sampler.chain.unit}. To wait longer, pass a larger max_steps. {advice}"
        )
    # Begin a little beyond what nine runs in ten needed, so that few have to go back again.
    usual = np.quantile(np.repeat(trial.values, trial.counts), 0.9) * 1.2
    most = max(pilot.cap_from(trial), sweeps or 0)
    return Start.from_past(int(usual) + 1, most, name)


def _fastest_source(
    chain: HasWorstStart, resources: Resources, sweeps: int | None
) -> tuple[str, Job, int]:
    """The name of the draws that take least work, their job, and the steps that its pilot may take.

    The chain's own sweeps get about the work of the cheapest detour. If they need more, they get
    as much as the detour is seen to take. So they never run long where they are hopeless.
    """

    def patience(job: Job) -> int:
        return min(pilot.patience(job, sweeps), pilot.patience(job, None))

    def own_within(work: float) -> int | None:
        try:
            own.claim()
        except NoScopeError:  # it has no coupling of all starts
            return None
        steps = min(max(int(work / own.work(1)), _FEWEST_OWN_SWEEPS), patience(own))
        return None if pilot.attempt(own, resources, steps) is None else steps

    own = Job.from_worst_start(*source_of(chain, ""))
    if not isinstance(chain, HasDetour):
        return own.coupling, own, patience(own)
    if steps := own_within(own.chain.work(_DETOUR_SWEEPS)):
        return own.coupling, own, steps
    if chain.detour() is None:
        return own.coupling, own, patience(own)
    other = Job.from_worst_start(*source_of(chain, DETOUR))
    times = pilot.attempt(other, resources, patience(other))
    if steps := own_within(other.work(patience(other) if times is None else times.values[-1])):
        return own.coupling, own, steps
    return DETOUR, other, patience(other)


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
                f"{pilot.patience(pair, max_steps):,} {chain.unit}, so an L-lag estimate could "
                "miss a mode, and none is given. To wait longer, pass a larger max_steps."
            ) from None
    for _ in range(_LAG_ROUNDS):
        lag = _out_of_phase(chain, lag)
        slowest = int(pilot.trial(replace(job, lag=lag), resources, max_steps).values[-1])
        if slowest <= lag:
            return replace(job, lag=_out_of_phase(chain, max(lag, 2 * slowest)))
        lag = 2 * slowest
    raise NoMeetingError(
        f"the meeting times of {chain!r} kept growing with the lag, up to {lag:,}, so no estimate "
        "is given: the chain may have no stationary law, or modes that it seldom leaves"
    )


def _out_of_phase(chain: Chain, lag: int) -> int:
    """The next prime, if the chain may be periodic: copies whole periods apart would look mixed."""
    while isinstance(chain, Unverified) and not all(lag % d for d in range(2, math.isqrt(lag) + 1)):
        lag += 1
    return lag


def _distant_starts(chain: Chain, start: Start) -> list[Start]:
    """Starts that may lie in another mode. A custom chain has only those that its user gave it."""
    found = []
    if start.kind == "state" and start.array is not None:
        found.append(Start("state", chain.opposite(start.array)))
    with contextlib.suppress(NoScopeError):
        extremes = chain.extremes()
        found += [Start("state", state) for state in (*extremes, *contrasts(chain, extremes[0]))]
    if (direct := vetting.tested_draw(chain, n_runs=0)) is not None:  # it only sets the lag
        found.append(direct)
    return found
