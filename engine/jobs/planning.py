"""From a user's options to a job: the scope, the coupling, the partner and the lag."""

import contextlib
import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from engine._kernels.driver import UNMET
from engine.chains import look_back
from engine.chains.base import Chain, as_chain
from engine.chains.custom import movement
from engine.chains.custom.fitted import FittedChain
from engine.chains.protocols import Unverified
from engine.chains.starts import Start
from engine.jobs import checks, pilot
from engine.jobs.job import Job, scope_of, with_worst_start
from engine.jobs.perfect_samples import perfect_samples, sweeps_in
from engine.runtime.batch import Batch
from engine.runtime.budget import PILOT_SHARE, PILOT_WORK
from engine.runtime.context import Context
from engine.support import arguments
from engine.support.errors import NoMeetingError, NoScopeError

LONGEST = 1 << 40  # steps, in a lag or a window of time
_TRIAL_LAG = 1000  # updates
_LAG_ROUNDS = 8
_EASY_SWEEPS = 100  # a coupling that meets within so many has no rival
_GAIN = 1.5  # look-back must meet so many times as soon
_FEWEST_RUNS = 4  # of each coupling, that are compared


def plan(
    chain: Any,
    context: Context,
    x0: Any = None,
    y0: Any = None,
    lag: Any = None,
    coupling: Any = None,
    *,
    wait: bool = True,
    n_runs: int | None = None,
    bounds_tv: bool = True,
) -> Job:
    """Check the options, and return the job that they ask for.

    `wait` is that of `perfect_samples`. `n_runs`, if the user has chosen it, and `bounds_tv` are
    those of `checks.require_valid`.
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
        if coupling is None and bounds_tv:
            job = _worst_coupling(job, context)
        checks.require_valid(job, context, n_runs, bounds_tv=bounds_tv)
        return job
    if y0 is not None and lag is not None:
        raise ValueError("lag is given with y0, and would be ignored for a pair: pass one of them")
    start = chain.read_start("x0", x0)
    other = start if y0 is None else chain.read_start("y0", y0)
    job = Job(chain, scope_of(x0, y0), (start, other), chain.choose_coupling(coupling))
    if coupling is None and y0 is None and lag is None:
        job = replace(job, coupling=chain.partner_coupling or job.coupling)
    lag = None if lag is None else read_lag("lag", lag)
    if y0 is None and isinstance(chain, FittedChain):
        movement.require_move(chain, "x0", start)  # copies that never move would seem to have mixed
    job = replace(job, coupling=_typical(job, lag).tuned(context.budget).coupling)
    if lag is not None:
        chain.require_convergence()
        job = _with_lag(job, context) if lag == "auto" else replace(job, lag=int(lag))
    elif y0 is None:
        advice = "If distant starts meet, lag='auto' gives an estimate with no perfect samples."
        in_sweeps = context.limited(sweeps_in(chain, context.max_steps))
        partner = chain.direct_draw() or perfect_samples(chain, in_sweeps, advice, wait=wait)
        job = replace(job, starts=(start, partner))
    checks.require_valid(job, context, n_runs, bounds_tv=bounds_tv)
    return job


def _typical(job: Job, lag: int | str | None) -> Job:
    """A job whose pairs are like those that this one will have, once it has a partner or a lag."""
    if job.scope == "pair" or job.coupling != "automatic":
        return job
    if not isinstance(lag, int) and (partner := job.chain.direct_draw()) is not None:
        return replace(job, starts=(job.starts[0], partner))
    return replace(job, lag=_aperiodic_lag(job.chain, _first_lag(job.chain)))


def _first_lag(chain: Chain) -> int:
    return max(max(_TRIAL_LAG, 10 * chain.state_size) // chain.updates_per_step, 1)


def plan_lagged(
    chain: Chain, context: Context, x0: Any, lag: Any, coupling: Any, n_runs: int
) -> Job:
    """`plan`, for a call that needs a start and a lag, and bounds no total variation."""
    if x0 is None:
        raise ValueError("x0 is None: pass a state, or engine.RANDOM")
    lag = read_lag("lag", lag)
    return plan(chain, context, x0, None, lag, coupling, n_runs=n_runs, bounds_tv=False)


def read_lag(name: str, value: object, low: int = 1) -> int | str:
    """Return `value` as a number of steps, or "auto"."""
    if isinstance(value, str):
        return arguments.choice(name, value, ["auto"])
    return arguments.whole(name, value, low=low, high=LONGEST)


def _with_lag(job: Job, context: Context) -> Job:
    """Choose a lag that outlasts nearly every meeting time, from the start and from distant ones.

    The lag only ever grows. Copies that meet quickly may just share a mode that neither has left.
    """
    chain = job.chain
    lag = _first_lag(chain)
    for other in _distant_starts(chain, job.starts[0]):
        pair = Job(chain, "pair", (job.starts[0], other), job.coupling)
        try:
            lag = max(lag, 2 * int(pilot.trial(pair, context).values[-1]))
        except NoMeetingError:
            limit = pilot.step_limit(pair, context.budget)
            raise NoMeetingError(
                f"x0 and a distant start of {chain!r} had not met after "
                f"{limit:,} {chain.unit}, so an L-lag estimate could "
                "miss a mode, and none is given. To wait longer, pass a larger max_steps."
                + (f" {chain.advice('pair')}" if isinstance(chain, Unverified) else "")
            ) from None
    for _ in range(_LAG_ROUNDS):
        lag = _aperiodic_lag(chain, lag)
        slowest = int(pilot.trial(replace(job, lag=lag), context).values[-1])
        if slowest <= lag:
            return replace(job, lag=_aperiodic_lag(chain, max(lag, 2 * slowest)))
        lag = 2 * slowest
    raise NoMeetingError(
        f"the meeting times of {chain!r} kept growing with the lag, up to {lag:,}, so no estimate "
        "is given: the chain may have no stationary law, or modes that it seldom leaves"
    )


def _aperiodic_lag(chain: Chain, lag: int) -> int:
    """Round the lag of a user's chain up to a prime.

    The chain may be periodic, and copies that are a whole number of periods apart would meet as if
    it had mixed.
    """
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
        found += [Start("state", state) for state in (*extremes, *chain.contrasts(extremes[0]))]
    if (direct := checks.tested_draw(chain, n_runs=0)) is not None:  # it only sets the lag
        found.append(direct)
    return found


def _worst_coupling(usual: Job, context: Context) -> Job:
    """Return the job with look-back if a pilot shows that it meets far sooner, or else `usual`.

    1. If one run of the usual coupling meets soon, that stays, and look-back is not even compiled.
    2. One run of look-back gets as many steps, and then twice as many, again and again, as long as
       each try leaves a quarter fewer sites undecided. So a hopeless chain costs little.
    3. If that run settles, the mean times of some runs of each coupling are compared.

    Nothing is tried on a GPU, or where the first of those tries would cost more than pilots may.
    """
    chain = with_worst_start(usual.chain)
    if look_back.NAME not in chain.worst_couplings or context.resources.device != "cpu":
        return usual
    limit = pilot.step_limit(usual, context.budget)
    easy = _EASY_SWEEPS * chain.sweep_steps
    affordable = PILOT_SHARE * PILOT_WORK * context.budget.effort
    if limit <= easy or chain.look_back_cost * chain.work(easy) > affordable:
        return usual

    def choose() -> str:
        if chain.has_exact_sets() or _mean_time(usual, context, 1, easy) < easy:
            return usual.coupling
        rival = Job.from_worst_start(chain, look_back.NAME)
        longest = min(limit, pilot.default_limit(rival, context.budget))
        if not (steps := _settles_within(rival, context, easy, longest)):
            return usual.coupling
        n_runs = min(max(int(affordable / rival.work(steps)), _FEWEST_RUNS), pilot.n_runs(usual))
        needed = _GAIN * _mean_time(rival, context, n_runs, longest)
        is_slow = _mean_time(usual, context, n_runs, int(2 * needed) + 1) > needed
        return (rival if is_slow else usual).coupling

    key = "worst coupling", limit, context.budget.effort
    return Job.from_worst_start(chain, chain.remember(key, choose))


def _mean_time(job: Job, context: Context, n_runs: int, limit: int) -> float:
    """The mean meeting time of a few pilot runs, each cut off at `limit`."""
    kernel, x, y, _ = job.worst_start
    meet = functools.partial(Batch.meet, kernel=kernel, x=x, y=y, max_steps=limit)
    times = pilot.collect(meet, context, n_runs, kernel.min_batch)
    return float(np.where(times == UNMET, limit, times).mean())


def _settles_within(job: Job, context: Context, steps: int, limit: int) -> int:
    """The steps, doubled from these up to `limit`, that leave no site undecided; or else 0."""
    kernel, x, y, _ = job.worst_start

    def undecided(steps: int, batch: Batch) -> np.ndarray:
        return np.not_equal(*batch.evolve(kernel, x, y, 0, steps)).sum(axis=1)

    before = x.size
    while True:
        steps = min(steps, limit)
        (left,) = pilot.collect(functools.partial(undecided, steps), context, 1)
        if not left:
            return steps
        if steps == limit or 4 * left > 3 * before:
            return 0
        before = left
        steps *= 2
