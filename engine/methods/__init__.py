"""The ways of bounding a mixing time or a relaxation time. A range is the best of them all."""

from dataclasses import replace

from engine.methods import autocorrelation, computation, coupling, events
from engine.methods.base import Finding, Known, Method, Plan, Question, best
from engine.methods.matrices import gap, mixing
from engine.runtime.context import Context
from engine.runtime.seeds import SHORT_SEEDS

# A method may read in `Known` what those before it have learnt. Its name fixes its random streams.
METHODS: dict[str, Method] = {
    "exact": computation.whole_chain,
    "theorems": computation.by_theorem,
    "sketch": mixing.plan,
    "gap": gap.plan,
    "all starts": coupling.couple,
    "one start": coupling.one_start,
    "events": events.plan,
    "slowest start": coupling.slowest_start,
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
            if outcome.is_exact:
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
