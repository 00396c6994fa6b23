"""A finite-sample interval for ln Z, from exact draws along a path. docs/counting.md proves it."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.chains.ferromagnets import ClusterSampler
from engine.chains.occupancy import Occupancy
from engine.chains.pairwise import Pairwise
from engine.estimators.partition.paths import Path, TermsPath, path_to
from engine.estimators.partition.stages import Averages, Stages, Survey, marginals, survey
from engine.jobs.exact_draws import exact_draws, uncapped
from engine.runtime.batch import LANES
from engine.runtime.context import Context
from engine.runtime.scheduling import Task
from engine.support.errors import NoMeetingError, NoScopeError
from engine.support.memory import require_memory

_SHARES = 0.9, 0.09, 0.01  # of the error probability, for each attempt
_SLACK = 0.002  # of the width, for a path whose start is not known exactly
_MARGIN = 1.15  # a plan takes this many times the stages that its survey asks for
_MOST_DRAWS = 1e13
_POOLING = 8  # m stages are merged into this many times the root of m


class Interval(NamedTuple):
    """An estimate of ln Z and its limits, the draws that were made, and the standard error."""

    estimate: float
    low: float
    high: float
    n_draws: int
    standard_error: float


def simulated(
    chain: Pairwise | Occupancy,
    width: float,
    alpha: float,
    context: Context,
    announce: Callable[[float], None],
) -> Interval:
    """Return limits that miss with probability at most `alpha`, planned to be `width` apart.

    If they are further apart, fresh draws follow a better plan. Each attempt's share of `alpha` is
    fixed beforehand, so whichever is returned holds. `announce` is told each one's seconds.
    """
    try:
        plan = _survey(path_to(chain, _SLACK * width), width, alpha, context)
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
    least, most = plan.path.known
    attempts = []
    for number, share in enumerate(_SHARES, 1):
        k = _draws_a_stage(width, share * alpha)
        markov = math.log(2 / (share * alpha)) / k
        cuts = plan.cuts((width - 2 * markov - (most - least)) / _MARGIN)
        stages = _stages(plan, cuts, k)
        cuts = np.diff(stages.numbers)
        announce(stages.n_draws * float(cuts @ [point.seconds for point in plan.points[1:]]))
        task = Task(stages, context.key(number), 1, chain.state_size)
        chunks = context.resources.chunks(task, len(stages.times), label="stages")
        averages = Averages(*np.concatenate(list(chunks)).T)
        attempts.append(found := _interval(stages, averages, markov))
        if found.high - found.low <= width:
            break
        # This attempt is a far closer survey than the pilot was.
        gaps = np.diff(stages.times) * np.diff(averages.mean)
        seen = cuts * np.add.reduceat(gaps, stages.numbers[:-1])
        plan = replace(plan, spreads=_MARGIN * np.maximum(plan.spreads, seen))
    best = min(attempts, key=lambda each: each.high - each.low)
    return best._replace(n_draws=sum(each.n_draws for each in attempts))


def _interval(stages: Stages, averages: Averages, markov: float) -> Interval:
    """The result of one attempt. `markov` is the term that Markov's inequality adds to a limit."""
    lengths = np.diff(stages.times)
    least, most = stages.path.known
    low = least + math.fsum(averages.after) - markov
    high = most + math.fsum(averages.before) + markov
    # The midpoint is nearly the trapezoid rule for the integral of the mean of S. It is taken
    # before any limit is tightened, since tightening only one would move it.
    weights = np.convolve(lengths, [0.5, 0.5])
    noise = math.sqrt(weights**2 @ averages.variance / stages.n_draws)
    error = math.hypot(noise, (most - least) / 2)
    floor, ceiling = stages.path.bounds
    values = np.clip([low, (low + high) / 2, high], floor, ceiling)
    low, estimate, high = sorted(values.tolist())  # limits that cross have missed already
    error = min(error, (ceiling - floor) / 2)
    return Interval(estimate, low, high, stages.n_draws * len(stages.times), error)


def _draws_a_stage(width: float, alpha: float) -> int:
    """Half of the width goes to Markov's inequality, and the rest to the stages' lengths."""
    return LANES * math.ceil(4 * math.log(2 / alpha) / width / LANES)


def _survey(path: Path, width: float, alpha: float, context: Context) -> Survey:
    """Survey the path that starts at the model's marginals, which is far shorter, or else `path`.

    Draws by way of clusters need fields of one sign, which the shorter path does not keep.
    """
    plan = width / 2, _draws_a_stage(width, alpha), context
    if isinstance(path, TermsPath) and path.can_be_fitted:
        last = path.stage(1.0)
        start = uncapped(exact_draws(last, context), context)
        if start.sampler != ClusterSampler.name:
            with contextlib.suppress(NoMeetingError):
                fitted = survey(path.fitted(marginals(last, start, context)), *plan)
                if all(point.start.sampler != ClusterSampler.name for point in fitted.points):
                    return fitted
    return survey(path, *plan)


def _stages(plan: Survey, cuts: np.ndarray, k: int) -> Stages:
    """Cut each piece of a survey into its number of equal stages, of k draws each.

    Building a stage's model costs more than k draws. So j stages are merged into one, with k pools
    of j draws, which leaves the same width while the weights within a pool are much alike.
    """
    if not k * cuts.sum() <= _MOST_DRAWS:
        raise ValueError(
            f"rel_error needs about {cuts.sum():.1e} stages of {k:,} exact draws each: raise it"
        )
    pool = max(math.isqrt(int(cuts.sum())) // _POOLING, 1)
    cuts = np.ceil(cuts / pool)
    require_memory("the stages that rel_error needs", 100 * cuts.sum())
    numbers = np.concatenate([[0], np.cumsum(cuts)]).astype(np.int64)
    times = np.interp(np.arange(numbers[-1] + 1), numbers, [point.t for point in plan.points])
    starts = [point.start for point in plan.points]
    return Stages(plan.path, times, numbers, starts, k * pool, pool)
