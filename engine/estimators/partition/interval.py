"""A finite-sample interval for ln Z, from exact draws along a path. docs/counting.md proves it."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.chains.ferromagnets import ClusterSampler
from engine.chains.pairwise import Pairwise
from engine.chains.protocols import HasFugacity
from engine.estimators.partition.paths import FugacityPath, Path, TermsPath, path_to
from engine.estimators.partition.stages import Drawing, Stages, Survey
from engine.runtime.batch import LANES
from engine.runtime.scheduling import Task
from engine.support.errors import NoMeetingError, NoScopeError

_SHARES = 0.9, 0.09, 0.01  # of the error probability, for each attempt
_SLACK = 0.002  # of the width, for a path whose start is not known exactly
_MARGIN = 1.15  # on the stages that a survey asks for
_MOST_STAGES = 10**8
_MOST_DRAWS = 1e13


class Interval(NamedTuple):
    """Limits of ln Z, the draws that were made for them, and the midpoint's standard error."""

    low: float
    high: float
    n_draws: int
    standard_error: float


def simulated(
    chain: Pairwise | HasFugacity,
    width: float,
    alpha: float,
    drawing: Drawing,
    announce: Callable[[float], None],
) -> Interval:
    """Return limits that miss with chance at most `alpha`, and are planned to be `width` apart.

    If they are further apart, fresh draws follow a better plan. Each attempt's share of `alpha` is
    fixed beforehand, so whichever is returned holds. `announce` is told each one's seconds.
    """
    try:
        survey = _survey(path_to(chain, _SLACK * width), width, alpha, drawing)
    except NoMeetingError:
        why = "is too large to sum exactly, so it " if isinstance(chain, Pairwise) else ""
        raise NoMeetingError(
            f"{chain!r} {why}needs exact draws to be counted, and coupling from the past had not "
            "coalesced in a pilot run. Its interactions or its fugacity may be too strong for "
            "that: try weaker ones, or to wait longer, pass a larger max_steps."
        ) from None
    except NoScopeError as error:
        cause = str(error).partition(":")[0]  # its remedies are for other calls
        raise NoScopeError(
            f"{chain!r} is too large to sum exactly, and has no exact draws: {cause}"
        ) from None
    least, most = survey.path.known
    attempts = []
    n_draws = 0
    for number, share in enumerate(_SHARES, 1):
        tail = math.log(2 / (share * alpha))
        k = _draws_a_stage(width, share * alpha)
        cuts = survey.cuts((width - 2 * tail / k - (most - least)) / _MARGIN)
        stages = _stages(survey, cuts, k)
        announce(k * float(cuts @ [point.seconds for point in survey.points[1:]]))
        task = Task(stages, drawing.context.key(number), 1, chain.state_size)
        chunks = drawing.context.resources.chunks(task, len(stages.times), label="stages")
        means = np.concatenate(list(chunks))
        lengths = np.diff(stages.times)
        low = least + math.fsum(lengths * means[:-1]) - tail / k
        high = most + math.fsum(lengths * means[1:]) + tail / k
        if isinstance(survey.path, FugacityPath):  # Z only grows along it
            low = max(low, least)
        # The mean of S rises at the rate of its variance, so the means' rise gives the sum's.
        variance = max(math.fsum(lengths * np.diff(means)), 0) / k
        attempts.append((high - low, low, high, math.sqrt(variance)))
        n_draws += k * len(means)
        if high - low <= width:
            break
        # This attempt is a far closer survey than the pilot was.
        seen = cuts * np.add.reduceat(lengths * np.diff(means), stages.numbers[:-1])
        survey = replace(survey, spreads=_MARGIN * np.maximum(survey.spreads, seen))
    _, *ends, spread = min(attempts)
    low, high = sorted(ends)  # limits that cross have missed already
    return Interval(low, high, n_draws, spread)


def _draws_a_stage(width: float, alpha: float) -> int:
    """Half of the width goes to Markov's inequality, and the rest to the stages' lengths."""
    return LANES * math.ceil(4 * math.log(2 / alpha) / width / LANES)


def _survey(path: Path, width: float, alpha: float, drawing: Drawing) -> Survey:
    """Survey the path from the model's marginals, which is far shorter, or else the given one.

    Draws by way of clusters need fields of one sign, which that path does not keep.
    """
    plan = width / 2, _draws_a_stage(width, alpha)
    if isinstance(path, TermsPath) and path.can_be_fitted:
        last = path.stage(1.0)
        if (start := drawing.start(last)).sampler != ClusterSampler.name:
            with contextlib.suppress(NoMeetingError):
                survey = drawing.survey(path.fitted(drawing.marginals(last, start)), *plan)
                if all(point.start.sampler != ClusterSampler.name for point in survey.points):
                    return survey
    return drawing.survey(path, *plan)


def _stages(survey: Survey, cuts: np.ndarray, k: int) -> Stages:
    if not (cuts.sum() <= _MOST_STAGES and k * cuts.sum() <= _MOST_DRAWS):
        raise ValueError(
            f"rel_error needs about {cuts.sum():.1e} stages of {k:,} exact draws each: raise it"
        )
    numbers = np.concatenate([[0], np.cumsum(cuts)]).astype(np.int64)
    times = np.interp(np.arange(numbers[-1] + 1), numbers, [point.t for point in survey.points])
    return Stages(survey.path, times, numbers, [point.start for point in survey.points], k)
