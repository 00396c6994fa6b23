"""Upper bounds from the theorems of `engine.theory`."""

import numpy as np

from engine.methods.base import MIXING_EPS, Curve, Figure, Finding, Known, Question, relaxation
from engine.runtime.context import Context
from engine.support.arguments import LARGEST
from engine.support.result import Status
from engine.theory import builders
from engine.theory.theorem import Theorem


def plan(question: Question, context: Context, known: Known) -> Finding | None:
    """Return the bound of the best theorem that applies to the chain."""
    if (usual := builders.best(question.chain, MIXING_EPS)) is None:
        return None
    known.proven = usual[1]
    if question.eps is None:
        bounds = [(each, _relaxation_time(each)) for each in builders.proven(question.chain)]
        found = min(bounds, key=lambda bound: bound[1])
    else:
        found = builders.best(question.chain, question.eps) or (usual[0], np.inf)
    theorem, known.best_upper = found
    if known.best_upper == np.inf:
        return None
    curve = Curve(theorem.name, "upper", Status.PROVEN, theorem.upper)
    return Finding(upper=Figure(known.best_upper, Status.PROVEN, theorem.name), curves=(curve,))


def _relaxation_time(theorem: Theorem) -> float:
    """A bound from lambda^t <= 2 d(t), at the time t that gives the least."""
    t = np.unique(np.geomspace(1, LARGEST, 500).astype(np.int64))
    rate = np.max(-np.log(2 * theorem.upper(t)) / t)
    return relaxation(rate, outwards=1) if rate > 0 else np.inf
