"""A lower bound and an estimate, from events that tell runs from stationary ones.

Two laws are at least as far apart as the probabilities that they give any event.
"""

import functools
import math

import numpy as np
from numpy.typing import ArrayLike

from engine.chains.protocols import Unverified
from engine.chains.starts import RANDOM
from engine.jobs import planning
from engine.methods import base
from engine.methods.base import MIXING_EPS, Curve, Figure, Finding, Known, Plan, Question
from engine.methods.events.decay import Decay
from engine.methods.events.design import Design, Search, design_for
from engine.methods.events.experiment import Observed
from engine.methods.events.survey import FEWEST_PAIRS
from engine.runtime.batch import LANES
from engine.runtime.budget import PILOT_SHARE, Budget
from engine.runtime.context import Context
from engine.runtime.seeds import pilot_key
from engine.support.arguments import LARGEST
from engine.support.curves import as_steps
from engine.support.errors import NoMeetingError, NoRoomError, NoScopeError
from engine.support.result import Status

_MEETING = 10  # times the estimate, within which most pairs must meet
_ALIKE = 1.2  # starts whose times have a smaller ratio count as equally slow
_LAGGED_RUNS = 2048
_STAY_APART = "the starts that were tried stay apart for {:,} {}"


def plan(question: Question, context: Context, known: Known) -> Plan | Finding | None:
    """Design the experiment, and decide from the pilots whether its estimate can be trusted."""
    if known.is_spent and known.coalescence == np.inf and context.max_steps is None:
        # No coupling was seen to meet either, so long runs would only raise the lower bound.
        brief = Budget(context.budget.effort * PILOT_SHARE)
        context = context.limited(brief.step_limit(question.chain.work(1), 1, LANES))
    search = Search(question, context)
    try:
        design = design_for(search)
    except NoScopeError:
        reason = Figure.missing("the chain has no start of its own: pass x0")
        return Finding(lower=reason, estimate=reason)
    except NoRoomError as error:
        return Finding(lower=Figure.missing(str(error)), estimate=Figure.missing(str(error)))
    known.pilot = design.pilot
    known.slowest_start = None if design.has_modes else design.pairs.origin[0]
    doubt = _doubt(search, design, known)
    meeting = None if doubt else _opposites_meet(search, design, known)
    return functools.partial(_run, question, design, doubt, meeting)


def _run(
    question: Question, design: Design, doubt: str, met: int | None, alpha: float, context: Context
) -> Finding:
    """Make the runs, and read the bound and the estimate off them."""
    seen = design.experiment.run(design.n_runs, context.key(), context.resources)
    comparison = seen.experiment.comparison
    is_worst = question.x0 is None
    start = question.chain.label(design.pairs.origin[0]) if is_worst else question.x0
    estimate = _estimate(question, seen)
    if estimate.value is not None:
        estimate = Figure.missing(doubt) if doubt else estimate._replace(start=start)
    if question.eps is None:
        return Finding(estimate=estimate)
    method = f"{seen.experiment.description}, in {seen.n_runs:,} runs"
    lower = Figure.missing(f"no difference above {question.eps} is shown by {method}")
    if steps := seen.steps_above(question.eps, alpha, worst=is_worst):
        error = seen.time_error(steps)
        lower = Figure(steps, Status.CERTIFIED, method, comparison.caveat, error, start)
    band = functools.partial(band_at, seen.experiment.t, seen.lower_band(alpha, worst=is_worst))
    curves = [Curve("lower band", "lower", Status.CERTIFIED, band)]
    if estimate.value is not None:
        largest = functools.partial(_largest, seen.decays)
        curves.append(Curve("estimate", "estimate", Status.ESTIMATE, largest))
    return Finding(lower, estimate, None, tuple(curves), met)


def _estimate(question: Question, seen: Observed) -> Figure:
    """When the measured difference falls to `eps`, or the rate at which it falls in the end."""
    chain = question.chain
    eps = question.eps or 0
    decay = seen.decays[seen.slowest]
    if max(each.at(0) for each in seen.decays) <= max(eps, 1 / seen.n_runs):
        return Figure.missing(
            f"no difference above {eps:g} was seen, but the statistics may be blind to one"
        )
    end = int(seen.experiment.t[-1])
    # The fall to an ordinary distance must have been seen. A smaller one may be extrapolated.
    is_seen = seen.time_to(max(eps, MIXING_EPS)) <= 1.5 * end
    if not is_seen or seen.time_to(eps or seen.n_runs**-2) > LARGEST:
        return Figure.missing(_STAY_APART.format(end, chain.unit))
    assumed = []  # what no run of a user's chain could have refuted
    if isinstance(chain, Unverified) and not seen.experiment.comparison.is_exact:
        assumed.append("if the runs reach every mode")
    if question.x0 is None and not chain.knows_slow_starts:
        assumed.append("if no start that was not tried is slower")
    caveat = " and ".join(assumed)
    if question.eps is None:
        rate = min(decay.rate, 1e3)
        method = "the rate at which runs from a slow start forget it"
        error = base.relaxation_error(rate, decay.rate_noise)
        return Figure(base.relaxation(rate), Status.ESTIMATE, method, caveat, error)
    steps = math.ceil(seen.time_to(eps))
    method = "the runs of the lower bound"
    if question.x0 is None:
        method += ", from the slowest start that was tried"
    return Figure(steps, Status.ESTIMATE, method, caveat, seen.time_error(steps))


def band_at(times: np.ndarray, values: np.ndarray, t: ArrayLike) -> np.ndarray:
    """Return a lower band at any times: the distance is at least what it is shown to be later."""
    return np.append(values, 0)[np.searchsorted(times, as_steps(t))]


def _largest(decays: list[Decay], t: np.ndarray) -> np.ndarray:
    return np.max([decay.at(t) for decay in decays], axis=0)


def _doubt(search: Search, design: Design, known: Known) -> str:
    """Return why the design's runs can give no estimate, or "" if they can.

    Runs only show that a start is still far from stationary. So an estimate can only err low, and
    it does so badly if the statistics are blind or the slow start is not tried. Evidence from the
    other side must agree with it: coupled copies must meet not very much later.
    """
    question = search.question
    chain = question.chain
    if known.meet_by_rounding:
        return "coupled copies meet only by rounding, so their laws may never overlap"
    # Where there are modes, a start may still mix fast, but only if every pilot of it has met.
    if design.spread == math.inf or (design.has_modes and known.coalescence == math.inf):
        return _STAY_APART.format(search.limit, chain.unit)
    if question.eps and design.spread > _ALIKE and not chain.knows_slow_starts:
        return (
            "some starts are slower than others, and the slowest of a custom chain is not known: "
            "pass x0, such as the result's slowest_start"
        )
    mixed_by = min(known.coalescence, known.proven)
    if not design.experiment.comparison.is_exact and mixed_by == math.inf:
        # The partners are only older runs, which may share a class or a mode with ours.
        try:
            chain.require_convergence()
        except ValueError as error:
            return str(error)
        if isinstance(chain, Unverified) and (mode := _hidden_mode(question, search.context)):
            return mode
    limit = _MEETING * math.ceil(max(_usual_time(design), 1))
    # The memory of an ordered start is seen well, even where the coupling is poor. Order that grows
    # out of disorder is not.
    if chain.knows_slow_starts and len(design.experiment.observer.statistics) == 1:
        limit *= 2
    if mixed_by <= limit:
        return ""
    pairs = design.pairs
    pair = pairs.begin(_n_pairs(design))
    if pairs.median_meeting(pair, limit) <= limit or pairs.have_contracted(pair, limit):
        return ""
    return (
        f"coupled copies of the start and a stationary partner mostly stay apart for {limit:,} "
        f"{chain.unit}, so the statistics may be blind to what is slow"
    )


def _opposites_meet(search: Search, design: Design, known: Known) -> int | None:
    """Return the median time that two distant starts take to meet, if nothing bounds the answer."""
    pairs = design.distant
    is_bounded = min(known.coalescence, known.best_upper) < math.inf
    if is_bounded or isinstance(pairs.comparison.chain, Unverified):
        return None
    limit = min(_MEETING**2 * math.ceil(_usual_time(design) + 1), search.limit)
    median = pairs.median_meeting(pairs.begin(_n_pairs(design)), limit)
    return None if median == math.inf else int(median)


def _usual_time(design: Design) -> float:
    """The pilot's estimate of the mixing time."""
    return min(design.pilot.time_to(MIXING_EPS), design.pilot.experiment.t[-1])


def _n_pairs(design: Design) -> int:
    """So many pairs can wait for a meeting in a part of the pilots' share of the work."""
    return min(max(int(design.n_runs * PILOT_SHARE / 4 / _MEETING), FEWEST_PAIRS), 8 * FEWEST_PAIRS)


def _hidden_mode(question: Question, context: Context) -> str:
    """A user's chain has no distant start, but a few of many lagged runs may find another mode."""
    x0 = RANDOM if question.x0 is None else question.x0
    try:
        job = planning.plan(question.chain, context, x0, lag="auto", bounds_tv=False)
    except NoMeetingError as error:
        return str(error)
    task = job.task(pilot_key("modes"), 2 * job.lag)
    if n_unmet := context.resources.total(task, _LAGGED_RUNS, "lagged runs").n_unmet:
        return f"{n_unmet:,} of {_LAGGED_RUNS:,} lagged runs stay apart, as in another mode"
    return ""
