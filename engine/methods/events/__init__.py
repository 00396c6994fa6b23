"""A lower bound and an estimate, from events that tell runs from stationary ones.

Two laws are at least as far apart as the probabilities that they give any event.
"""

import functools
import math

import numpy as np
from numpy.typing import ArrayLike

from engine.methods import base
from engine.methods.base import Curve, Figure, Finding, Known, Plan, Question
from engine.methods.events import trust
from engine.methods.events.decay import Decay
from engine.methods.events.design import Design, design_for
from engine.methods.events.experiment import Observed
from engine.methods.events.search import Search
from engine.runtime.batch import LANES
from engine.runtime.budget import PILOT_SHARE, Budget
from engine.runtime.context import Context
from engine.support.arguments import LARGEST
from engine.support.curves import as_steps
from engine.support.errors import NoRoomError, NoScopeError
from engine.support.result import Status


def plan(question: Question, context: Context, known: Known) -> Plan | Finding | None:
    """Design the experiment, and decide from the pilots whether its estimate can be trusted."""
    if known.is_spent and known.coalescence == np.inf and context.max_steps is None:
        # No coupling was seen to meet either, so long runs would only raise the lower bound.
        brief = Budget(context.budget.effort * PILOT_SHARE).step_limit(
            question.chain.work(1), 1, LANES
        )
        context = context.limited(brief)
    try:
        design = design_for(Search(question, context))
    except NoScopeError:
        reason = Figure.missing("the chain has no start of its own: pass x0")
        return Finding(lower=reason, estimate=reason)
    except NoRoomError as error:
        return Finding(lower=Figure.missing(str(error)), estimate=Figure.missing(str(error)))
    known.pilot = design.pilot
    known.slowest_start = None if design.has_modes else design.pairs.origin[0]
    doubt = trust.doubt(question, design, context, known)
    meeting = None if doubt else trust.opposites_meet(question, design, context, known)
    return functools.partial(_run, question, design, doubt, meeting)


def _run(
    question: Question,
    design: Design,
    doubt: str,
    meeting: int | None,
    alpha: float,
    context: Context,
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
    return Finding(lower, estimate, None, tuple(curves), meeting)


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
    is_seen = seen.time_to(max(eps, base.MIXING_EPS)) <= 1.5 * end
    if not is_seen or seen.time_to(eps or seen.n_runs**-2) > LARGEST:
        return Figure.missing(trust.stay_apart(end, chain.unit))
    caveat = trust.assumptions(question, seen.experiment.comparison)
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
