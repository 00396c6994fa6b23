"""Answers that need no runs: exact ones for a small chain, and the bounds of `engine.theory`."""

import numpy as np

import engine.exact
from engine.chains.finite import FiniteChain
from engine.chains.protocols import Unverified
from engine.chains.random_walk import RandomWalk
from engine.data.matrices import MAX_DENSE, MAX_SPECTRAL
from engine.exact.choice import exact_method, exact_model
from engine.methods.base import MIXING_EPS, Curve, Figure, Finding, Known, Question, relaxation
from engine.runtime.context import Context
from engine.support.arguments import LARGEST
from engine.support.errors import TooLargeError
from engine.support.result import Status
from engine.theory import builders
from engine.theory.theorem import Theorem


def whole_chain(question: Question, context: Context, known: Known) -> Finding | None:
    """Compute the answer, unless the chain is too large."""
    if not question.exact or _is_large_matrix(question):
        return None
    try:
        figure = _mixing_time(question, question.eps) if question.eps else _relaxation(question)
    except TooLargeError as error:
        cause = str(error).removeprefix("no exact answer: ").rsplit("; ", 1)[0]
        return Finding(obstacle=cause) if isinstance(question.chain, Unverified) else None
    return Finding(figure, figure, figure)


def _is_large_matrix(question: Question) -> bool:
    """Whether the methods of `matrices/` apply, and find an exact answer sooner if there is one."""
    chain = question.chain
    if not isinstance(chain, FiniteChain):
        return False
    if question.eps:
        return chain.n_states > MAX_DENSE
    return chain.n_states > MAX_SPECTRAL and chain.balance() is not None


def _mixing_time(question: Question, eps: float) -> Figure:
    chain = question.chain
    model = exact_model(chain, question.x0)
    steps, index = model.mixing_time(eps, question.x0)
    start = chain.label(model.state(index)) if question.x0 is None else question.x0
    return Figure(steps, Status.EXACT, exact_method(chain), start=start)


def _relaxation(question: Question) -> Figure:
    chain = question.chain
    if not (gap := engine.exact.spectral_gap(chain)):
        if isinstance(chain, RandomWalk):
            chain.require_convergence()
        raise ValueError(f"{chain!r} has no spectral gap: it is periodic, or has several classes")
    return Figure(1 / gap, Status.EXACT, exact_method(chain))


def by_theorem(question: Question, context: Context, known: Known) -> Finding | None:
    """Return the bound of the best theorem that applies to the chain."""
    if (usual := builders.best(question.chain, MIXING_EPS)) is None:
        return None
    known.proven = usual[1]
    if question.eps is None:
        bounds = [(each, _proven_relaxation(each)) for each in builders.proven(question.chain)]
        found = min(bounds, key=lambda bound: bound[1])
    else:
        found = builders.best(question.chain, question.eps) or (usual[0], np.inf)
    theorem, known.best_upper = found
    if known.best_upper == np.inf:
        return None
    curve = Curve(theorem.name, "upper", Status.PROVEN, theorem.upper)
    return Finding(upper=Figure(known.best_upper, Status.PROVEN, theorem.name), curves=(curve,))


def _proven_relaxation(theorem: Theorem) -> float:
    """A bound from lambda^t <= 2 d(t), at the time t that gives the least."""
    t = np.unique(np.geomspace(1, LARGEST, 500).astype(np.int64))
    rate = np.max(-np.log(2 * theorem.upper(t)) / t)
    return relaxation(rate, outwards=1) if rate > 0 else np.inf
