"""The relaxation time of a reversible matrix, and the bounds on its mixing time that follow."""

import functools
import math

import numpy as np

from engine.chains.finite import FiniteChain
from engine.data.balance import Balance
from engine.exact import blocks
from engine.exact.lanczos import Lanczos
from engine.methods.base import DIGITS, Curve, Figure, Finding, Known, Plan, Question
from engine.runtime.budget import PILOT_SHARE, PILOT_WORK
from engine.runtime.context import Context
from engine.support.curves import never_zero
from engine.support.result import Status

_TOLERANCE = 0.01  # of a relaxation time
_ROUGH = 0.1  # the same, where it only leads to a mixing time, or is good for an estimate
_PRINTING = 10.0 ** (1 - DIGITS)  # a bound moves outwards by more than printing can round it


def plan(question: Question, context: Context, known: Known) -> Plan | None:
    """Plan a Lanczos iteration. For a relaxation time, no later method could do better."""
    chain = question.chain
    if not isinstance(chain, FiniteChain) or (balance := chain.balance()) is None:
        return None
    chain.require_convergence()
    known.is_settled = question.eps is None
    return functools.partial(_run, question, chain, balance)


def _run(
    question: Question, chain: FiniteChain, balance: Balance, alpha: float, context: Context
) -> Finding:
    """Iterate until the gap is known well enough, or the budget is spent."""
    budget = context.budget
    lanczos = Lanczos(chain.P, balance.law, blocks.accuracy(chain), context.seed)
    work = 2 * blocks.product_work(chain, 1)
    if question.eps is not None:
        lanczos.run(alpha, _ROUGH, budget.step_limit(work, 1))
        return _mixing_time(question, balance, lanczos, alpha)
    # More digits come quickly once the eigenvalue is isolated, so they are taken if they are cheap.
    cheap = int(PILOT_SHARE * PILOT_WORK * budget.effort / work)
    if question.exact and (modulus := lanczos.exact(cheap)) is not None:
        figure = Figure(1 / (1 - modulus), Status.EXACT, "exact computation")
        return Finding(figure, figure, figure)
    lanczos.run(alpha, _TOLERANCE, 2 * budget.step_limit(work, 1))
    return _relaxation_time(lanczos, alpha)


def _relaxation_time(lanczos: Lanczos, alpha: float) -> Finding:
    high = lanczos.upper(alpha)
    method = f"{len(lanczos.rows):,} Lanczos steps from a random vector"
    least = max((1 - _PRINTING) / (1 - lanczos.lower(high)), 1.0)
    lower = Figure(least, Status.PROVEN, f"a Rayleigh quotient, from {method}")
    estimate = upper = Figure.missing(f"{method} were too few: pass a larger effort")
    if high < 1:
        upper = Figure((1 + _PRINTING) / (1 - high), Status.CERTIFIED, method)
    if lanczos.is_within(alpha, _ROUGH):
        if high == 1:
            upper = Figure.missing("rounding could hide an eigenvalue: lower the confidence_level")
        estimate = Figure(1 / (1 - lanczos.ritz), Status.ESTIMATE, "the Ritz value")
    return Finding(lower, estimate, upper)


def _mixing_time(question: Question, balance: Balance, lanczos: Lanczos, alpha: float) -> Finding:
    """Use lambda^t / 2 <= d(t) <= lambda^t / (2 sqrt(min pi)). The second holds for any x0."""
    high = lanczos.upper(alpha)
    log_eps = math.log(2 * (question.eps or 0))
    method = f"the spectral gap, from {len(lanczos.rows):,} Lanczos steps"
    lower = None
    if question.x0 is None and log_eps < 0 and (low := lanczos.lower(high)):
        lower = Figure(math.ceil(log_eps / math.log(low) * (1 - 1e-9)), Status.PROVEN, method)
    if high == 1:
        return Finding(lower)
    log_factor = balance.error - balance.log_least / 2
    steps = max(math.ceil((log_eps - log_factor) / math.log(high) * (1 + 1e-9)), 0)
    upper = Figure(steps, Status.CERTIFIED, f"{method}; a larger effort may narrow it")
    band = functools.partial(_band, log_factor, math.log(high))
    return Finding(lower, None, upper, (Curve("spectral gap", "upper", Status.CERTIFIED, band),))


def _band(log_factor: float, log_modulus: float, t: np.ndarray) -> np.ndarray:
    return never_zero(np.exp(np.minimum(log_factor + log_modulus * t - math.log(2), 0)))
