"""A lower bound for a reversible chain, from the autocorrelation of one statistic.

In stationarity, the correlation of any statistic with itself s steps later is at most lambda^s, for
the largest modulus lambda among the eigenvalues after the first. The distance from the worst start
is at least lambda^t / 2, so that bounds a mixing time too.
"""

import contextlib
import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

import engine.exact
from engine.chains.base import Chain
from engine.chains.protocols import Unverified
from engine.methods import base
from engine.methods.base import Figure, Finding, Known, Plan, Question
from engine.methods.events.design import SMALL_EPS
from engine.methods.events.experiment import Experiment, Observed
from engine.runtime.batch import Batch
from engine.runtime.budget import PILOT_SHARE
from engine.runtime.context import Context
from engine.runtime.seeds import pilot_key
from engine.support.errors import TooLargeError
from engine.support.result import Status

_CLIP = 2.5  # standard deviations, at which the statistic is cut off
_LARGEST_BET = 0.45  # every term is at least -2, so every factor stays positive
_NOT_SHOWN = "it needs perfect samples, and a statistic whose autocorrelation they show"


def is_reversible(chain: Chain) -> bool | None:
    """Return whether the chain is reversible; None for a user's that is too large to tell."""
    with contextlib.suppress(TooLargeError):
        return chain.reversible or engine.exact.is_reversible(chain)
    return None if isinstance(chain, Unverified) else False


def plan(question: Question, context: Context, known: Known) -> Plan | Finding | None:
    """Choose the statistic and the lag from the pilot of the events, and size the runs."""
    is_relaxation = question.eps is None
    if question.x0 is not None or (question.eps or 0) >= SMALL_EPS:
        return None
    if known.pilot is None or not known.pilot.experiment.comparison.is_exact:
        return Finding(lower=Figure.missing(_NOT_SHOWN)) if is_relaxation else None
    if not (is_relaxation or is_reversible(question.chain)):
        return None
    experiment, scores = _chosen(known.pilot)
    n_runs = context.budget.n_runs(experiment.work, question.confidence_level, flatness=1, tail=0)
    n_trial = min(max(int(n_runs * PILOT_SHARE / 4), 32), 1024)
    observe = functools.partial(_observe, experiment, scores)
    key = pilot_key("autocorrelation")
    trials = experiment.collect(observe, n_trial, key, context.resources.local())
    correlations = [np.corrcoef(each)[0, 1] if each.std(axis=1).all() else 0 for each in trials]
    best = int(np.argmax(correlations))

    def run(alpha: float, context: Context) -> Finding:
        observe = functools.partial(_observe, experiment, [scores[best]])
        (values,) = experiment.collect(observe, n_runs, context.key(), context.resources)
        rho, error = _certified(trials[best], values, alpha)
        return _bound(question, rho, error, int(experiment.t[-1]), n_runs)

    return run


def _chosen(pilot: Observed) -> tuple[Experiment, list[Callable]]:
    """The pilot's experiment at the times 0 and a lag, and the score of each of its events."""
    t = pilot.experiment.t
    # An event is fitted best while its difference is still clear.
    times = [int(t[np.searchsorted(t[:-1], decay.time_to(0.1))]) for decay in pilot.decays]
    scores = [each[time].score for each, time in zip(pilot.experiment.events, times, strict=True)]
    # Half a relaxation time is about best. An even lag makes a negative eigenvalue count too.
    relaxation = 1 / max(pilot.decays[pilot.slowest].rate, 1 / (t[-1] + 1))
    lag = 2 * math.ceil(relaxation / 4) or 2
    return replace(pilot.experiment, t=np.array([0, lag])), scores


def _observe(experiment: Experiment, scores: list[Callable], batch: Batch) -> np.ndarray:
    """The scores of perfect samples, whose axes are score, time and run; NaN with no draw."""
    starts, draws, drawn = experiment.comparison.begin(batch)
    path = experiment.comparison.follow(batch, starts, draws, experiment.t)
    rows = [experiment.observer(y) for _, y in path]
    return np.where(drawn, [[score(each) for each in rows] for score in scores], np.nan)


def _bound(question: Question, rho: float, error: float, lag: int, n_runs: int) -> Finding:
    """Turn a certified correlation, with its standard error, into a bound on the time."""
    if not rho > 0:
        return Finding(lower=None if question.eps else Figure.missing(_NOT_SHOWN))
    rate = -math.log(rho) / lag  # -ln(lambda) is at most this
    noise = error / rho / -math.log(rho)
    method = f"the autocorrelation of perfect samples, in {n_runs:,} runs"
    caveat = question.chain.draw_caveat
    if question.eps is None:
        if is_reversible(question.chain) is None:
            caveat = f"{caveat} and the chain is reversible"
        steps: float = max(base.relaxation(rate, outwards=-1), 1.0)
        error = base.relaxation_error(rate, noise)
    else:
        steps = math.ceil(-math.log(2 * question.eps) / rate * (1 - 1e-9))
        error = steps * noise
    return Finding(lower=Figure(steps, Status.CERTIFIED, method, caveat, error))


def _certified(trial: np.ndarray, values: np.ndarray, alpha: float) -> tuple[float, float]:
    """A lower bound on the correlation of the two rows of `values`, and its standard error.

    The `trial` rows set the scale at which the statistic is cut off, and the size of the bet.
    """
    if np.isnan(trial).any() or np.isnan(values).any() or not trial.std(axis=1).all():
        return 0.0, 0.0
    center = trial.mean()
    scale = _CLIP * trial.std()
    trial, values = (((each - center) / scale).clip(-1, 1) for each in (trial, values))
    n_runs = values.shape[1]
    noise = _terms(trial, np.corrcoef(trial)[0, 1], 0).std()
    bet = min(_LARGEST_BET, math.sqrt(2 * math.log(2 / alpha) / n_runs) / max(noise, 1e-9))
    rho = least_correlation(values, bet, alpha)
    return rho, _terms(values, rho, 0).std() / math.sqrt(n_runs) / max(np.mean(values**2), 1e-300)


def least_correlation(values: np.ndarray, bet: float, alpha: float) -> float:
    """Return a lower bound on the correlation of two rows that have one law, within [-1, 1].

    If the correlation is at most rho, the terms have a mean of at most 0. A fortune that is bet on
    each in turn then reaches 2 / alpha with probability at most alpha / 2. The other half of
    `alpha` pays for Hoeffding's bound on the mean.
    """
    n = values.shape[1]
    squared_mean = min(abs(values.mean()) + math.sqrt(2 * math.log(4 / alpha) / n), 1) ** 2

    def is_refuted(rho: float) -> bool:
        return np.log1p(bet * _terms(values, rho, squared_mean)).sum() >= math.log(2 / alpha)

    low, high = 0.0, 1.0
    # The logarithm of the fortune is concave in rho, so all between two refuted values are too.
    for _ in range(30 if is_refuted(0) else 0):
        middle = (low + high) / 2
        low, high = (middle, high) if is_refuted(middle) else (low, middle)
    return low


def _terms(values: np.ndarray, rho: float, squared_mean: float) -> np.ndarray:
    a, b = values
    return a * b - rho * (a * a + b * b) / 2 - (1 - rho) * squared_mean
