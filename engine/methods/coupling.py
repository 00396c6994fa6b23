"""Upper bounds from meeting times: of all starts, or of one start and a perfect sample."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from engine.chains.protocols import Unverified
from engine.jobs import pilot
from engine.jobs.checks.false_meetings import RoundedMeetingError
from engine.jobs.job import Job
from engine.jobs.planning import plan
from engine.meeting import simulation
from engine.meeting.tv_bound import TVBound, shortfall
from engine.methods import base
from engine.methods.base import Curve, Figure, Finding, Known, Plan, Question, best
from engine.runtime.context import Context
from engine.support.errors import NoMeetingError, NoRoomError, NoScopeError

_SLOWER = 16  # a coupling that is this many times slower than a theorem is not waited for
_RESAMPLES = 24
_USEFUL = 100  # a theorem for all starts will do if it is within this factor of what runs show


def couple(
    question: Question, context: Context, known: Known, x0: Any = None
) -> Plan | Finding | None:
    """Couple all starts at once, which bounds the distance from any, or `x0` with a perfect sample.

    Run a pilot of the coupling, and plan its runs unless a theorem will be better.
    """
    budget = context.budget
    useful = max(_SLOWER * known.proven, 1)
    try:
        draws = min(context.max_steps or question.chain.step_limit(budget), useful)
        wait = context.max_steps is not None
        # No theorem cuts short the pilots of a user's chain, and its checks share them.
        limited = context if isinstance(question.chain, Unverified) else context.limited(int(draws))
        job = plan(question.chain, limited, x0, wait=wait)
        patient = context.limited(int(min(pilot.step_limit(job, budget), useful)))
        try:
            trial = pilot.trial(job, patient)
        except NoMeetingError:
            if patient.max_steps != context.max_steps or context.max_steps is None:
                raise
            # Most runs may still meet within a limit that the user chose. A few will tell.
            n_runs = budget.n_runs(job.work(context.max_steps), question.confidence_level)
            return functools.partial(_run, question, job, n_runs, context.max_steps)
        work = pilot.work(job, patient)
    except (NoMeetingError, NoRoomError, NoScopeError) as error:
        known.meet_by_rounding |= isinstance(error, RoundedMeetingError)
        return Finding(upper=Figure.missing(str(error)))
    times = np.repeat(trial.values, trial.counts)
    known.coalescence = min(known.coalescence, float(np.median(times)))
    if question.eps and np.quantile(times, min(1 - question.eps, 0.5)) >= known.best_upper:
        return None
    # The tail of the meeting times falls by a factor of e in about one standard deviation.
    flatness = times.std(ddof=1) / max(times.mean(), 1)
    work *= max(times.mean(), 1) / max(times[-1], 1)
    n_runs = budget.n_runs(work, question.confidence_level, flatness, tail=question.eps or 0)
    cap = context.max_steps or pilot.cap_from(trial)
    return functools.partial(_run, question, job, n_runs, cap)


def _run(
    question: Question, job: Job, n_runs: int, max_steps: int, alpha: float, context: Context
) -> Finding:
    """Make the runs, and read the answer off their band."""
    times = simulation.run(job, n_runs, max_steps, context.seed, context.resources)
    times = replace(times, _job=None)  # a result holds no chain
    band = TVBound(times, 1 - alpha, extrapolate=job.scope == "worst", focus=question.eps)
    if question.eps is None:
        value, error = _relaxation_time(band)
    else:
        value = band.steps_to(question.eps)
        error = band.standard_error(question.eps)
    method = f"{n_runs:,} runs of {times.claim.method}"
    upper = Figure(value, band.status, method, times.claim.caveat, error)
    curve = Curve(f"upper band ({band.scope} scope)", "upper", band.status, band.upper)
    return Finding(
        upper=Figure.missing(shortfall(band)) if value is None else upper, curves=(curve,)
    )


def _relaxation_time(band: TVBound) -> tuple[Any, float | None]:
    """A bound from lambda^t <= P(T > t), if the band gives one, and its standard error."""
    if not (rate := _least_rate(band)) > 0:
        return None, None
    # The best time to read the band at depends on the whole tail, so the error is a bootstrap's.
    rng = np.random.default_rng(band.times.seed)
    rates = [_least_rate(_resampled(band, rng)) for _ in range(_RESAMPLES)]
    noise = float(np.std(rates, ddof=1)) / rate
    return base.relaxation(rate, outwards=1), base.relaxation_error(rate, noise)


def _least_rate(band: TVBound) -> float:
    """The least that -ln(lambda) can be."""
    t = np.maximum(band.grid(200), 1)
    return float(np.max(-np.log(band.upper(t)) / t))


def _resampled(band: TVBound, rng: np.random.Generator) -> TVBound:
    """The band of as many runs, drawn from these with replacement."""
    times = band.times
    drawn = rng.multinomial(times.n_runs, np.append(times.counts, times.n_unmet) / times.n_runs)
    seen = np.flatnonzero(drawn[:-1])
    times = replace(times, values=times.values[seen], counts=drawn[seen], n_unmet=drawn[-1])
    return replace(band, times=times, extrapolate=False)


def one_start(question: Question, context: Context, known: Known) -> Plan | Finding | None:
    """Couple the user's start with an exact stationary draw."""
    return None if question.x0 is None else couple(question, context, known, question.x0)


def slowest_start(question: Question, context: Context, known: Known) -> Plan | Finding | None:
    """Where nothing bounds all starts, couple the slowest that pilots found, as if it were `x0`."""
    if question.eps is None or question.x0 is not None or known.is_spent:
        return None
    if known.coalescence < np.inf or known.slowest_start is None or known.pilot is None:
        return None
    upper = best(known.findings).upper
    if upper and upper.value is not None and upper.value <= _USEFUL * known.pilot.experiment.t[-1]:
        return None
    start = question.chain.label(known.slowest_start)
    try:
        # What these pilots show holds for one start only, so later methods must not learn it.
        outcome = couple(question, context, Known(), start)
    except ValueError as error:  # a user's coupling failed a test, and no other figure rests on it
        outcome = Finding(upper=Figure.missing(str(error)))
    if callable(outcome):
        return lambda alpha, context: _of_one_start(outcome(alpha, context), start)
    return outcome and _of_one_start(outcome, start)


def _of_one_start(found: Finding, start: Any) -> Finding:
    """Move an upper bound and its band to where nothing takes them for bounds on all starts."""
    label = "upper band, from the slowest start found only"
    curves = tuple(each._replace(label=label, side="slowest_start_upper") for each in found.curves)
    upper = found.upper and found.upper._replace(start=start)
    return Finding(curves=curves, slowest_start_upper=upper)
