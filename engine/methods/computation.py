"""Exact answers, where the chain is small."""

import contextlib

import engine.exact
from engine.chains.finite import FiniteChain
from engine.chains.random_walk import RandomWalk
from engine.data.matrices import MAX_DENSE, MAX_SPECTRAL
from engine.exact.choice import exact_method, exact_model
from engine.methods.base import Figure, Finding, Known, Question
from engine.runtime.context import Context
from engine.support.errors import TooLargeError
from engine.support.result import Status


def whole_chain(question: Question, context: Context, known: Known) -> Finding | None:
    """Compute the answer, unless the chain is too large."""
    if not question.exact or _is_large_matrix(question):
        return None
    with contextlib.suppress(TooLargeError):
        return computed(question)
    return None


def computed(question: Question) -> Finding:
    """Return the exact answer, or raise the `TooLargeError` that says why there is none."""
    figure = _mixing_time(question, question.eps) if question.eps else _relaxation(question)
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
