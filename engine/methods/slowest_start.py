"""An upper bound from the slowest start that pilots found, where nothing bounds all starts."""

import math
from dataclasses import replace
from typing import Any

from engine.methods import coupling
from engine.methods.base import Figure, Finding, Known, Plan, Question, best
from engine.runtime.context import Context

_USEFUL = 100  # a theorem for all starts will do if it is within this factor of what runs show


def plan(question: Question, context: Context, known: Known) -> Plan | Finding | None:
    """Couple that start with exact draws, as if the user had passed it."""
    if question.eps is None or question.x0 is not None or known.is_spent:
        return None
    if known.coalescence < math.inf or known.slowest_start is None or known.pilot is None:
        return None
    upper = best(known.findings).upper
    if upper and upper.value is not None and upper.value <= _USEFUL * known.pilot.experiment.t[-1]:
        return None
    start = question.chain.label(known.slowest_start)
    try:
        # What these pilots show holds for one start only, so later methods must not learn it.
        outcome = coupling.one_start(replace(question, x0=start), context, Known())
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
