"""Exact answers: for the whole chain where it is small, and for a few starts of a large matrix."""

import contextlib

import engine.exact
from engine.chains.finite import FiniteChain
from engine.exact.choice import exact_method, exact_model, mixing_time_from
from engine.methods.base import Figure, Finding, Known, Question
from engine.runtime.budget import PILOT_SHARE, PILOT_WORK
from engine.runtime.context import Context
from engine.support.errors import TooLargeError
from engine.support.result import Status


def whole_chain(question: Question, context: Context, known: Known) -> Finding | None:
    """Compute the answer, unless the chain is too large."""
    if not question.exact:
        return None
    with contextlib.suppress(TooLargeError):
        figure = _mixing_time(question, question.eps) if question.eps else _relaxation(question)
        return Finding(figure, figure, figure)
    return None


def _mixing_time(question: Question, eps: float) -> Figure:
    chain = question.chain
    model = exact_model(chain, question.x0)
    steps, index = model.mixing_time(eps, question.x0)
    start = chain.label(model.state(index)) if question.x0 is None else question.x0
    return Figure(steps, Status.EXACT, exact_method(chain), start=start)


def _relaxation(question: Question) -> Figure:
    chain = question.chain
    if not (gap := engine.exact.spectral_gap(chain)):
        raise ValueError(f"{chain!r} has no spectral gap: it is periodic, or has several classes")
    return Figure(1 / gap, Status.EXACT, exact_method(chain))


def slow_starts(question: Question, context: Context, known: Known) -> Finding | None:
    """Compute the mixing time from each of a matrix's slow starts. The worst is no less."""
    chain = question.chain
    if not (question.exact and question.eps and question.x0 is None):
        return None
    if not isinstance(chain, FiniteChain):
        return None
    work = PILOT_WORK * context.budget.effort
    starts = chain.slow_starts(int(work / chain.work(1)), work * PILOT_SHARE)
    with contextlib.suppress(TooLargeError):
        times = {
            chain.label(start[0]): mixing_time_from(chain, question.eps, start, work)
            for start in starts
        }
        slowest = max(times, key=times.__getitem__)
        method = "exact computation from the slowest start that was tried"
        lower = Figure(times[slowest], Status.PROVEN, method, start=slowest)
        return Finding(lower, lower._replace(status=Status.ESTIMATE, error=0.0))
    return None
