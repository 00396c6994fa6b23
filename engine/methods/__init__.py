"""The ways of bounding a mixing time or a relaxation time. A range is the best of them all."""

from dataclasses import replace

from engine.methods import autocorrelation, computation, coupling, events, theorems
from engine.methods.base import Figure, Finding, Known, Method, Plan, Question
from engine.methods.matrices import gap, mixing
from engine.runtime.context import Context
from engine.runtime.seeds import SHORT_SEEDS
from engine.support.result import Status

# A method may read in `Known` what those before it have learnt. Its name fixes its random streams.
METHODS: dict[str, Method] = {
    "exact": computation.whole_chain,
    "theorems": theorems.plan,
    "sketch": mixing.plan,
    "gap": gap.plan,
    "all starts": coupling.all_starts,
    "one start": coupling.one_start,
    "events": events.plan,
    "autocorrelation": autocorrelation.plan,
}


def answer(question: Question, context: Context) -> Finding:
    """Return the best figures of all the methods, which hold together at the stated confidence.

    Every method is planned before any is run. So the error probability is split among a number of
    plans that no run that counts has influenced.
    """
    known = Known()
    plans: dict[str, Plan] = {}
    for name, method in METHODS.items():
        outcome = method(question, context, known)
        if isinstance(outcome, Finding):
            if outcome.upper is not None and outcome.upper.status is Status.EXACT:
                return outcome
            known.findings.append(outcome)
        elif outcome is not None:
            plans[name] = outcome
        if known.is_settled:
            break
    findings = list(known.findings)
    for name, plan in plans.items():
        alpha = (1 - question.confidence_level) / len(plans)
        findings.append(plan(alpha, replace(context, seed=context.key(name) % SHORT_SEEDS)))
    return best(findings)


def best(findings: list[Finding]) -> Finding:
    """Return the greatest lower bound, the least upper one, and an estimate between them."""
    lower = _extreme([each.lower for each in findings], sign=1)
    upper = _extreme([each.upper for each in findings], sign=-1)
    # An estimate follows one start and some of its features, so it can only err low.
    estimate = _extreme([each.estimate for each in findings], sign=1)
    if estimate.value is None and upper.value == (lower.value or 0):
        estimate = Figure(upper.value, Status.ESTIMATE, "the bounds agree", upper.caveat)
    if estimate.value is not None and estimate.value < (lower.value or 0):
        estimate = estimate._replace(value=lower.value, error=lower.standard_error)
    if estimate.value is not None and upper.value is not None and estimate.value > upper.value:
        estimate = estimate._replace(value=upper.value, error=upper.standard_error)
    curves = tuple(curve for each in findings for curve in each.curves)
    meeting = next((each.opposites_meet for each in findings if each.opposites_meet), None)
    return Finding(lower, estimate, upper, curves, meeting if upper.value is None else None)


def _extreme(figures: list[Figure | None], sign: int) -> Figure:
    """The greatest figure, or the least for the sign -1. With none, the last reason given."""
    given = [figure for figure in figures if figure is not None]
    reason = given[-1] if given else Figure.missing("no method applies to this chain")
    found = [figure for figure in given if figure.value is not None]
    return max(found, key=lambda figure: sign * figure.value, default=reason)
