"""The number of colorings, as a product of chances."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from engine.chains.protocols import Countable, Reduction, Stage
from engine.jobs.exact_draws import exact_draws
from engine.runtime.batch import LANES, Batch
from engine.runtime.context import Context
from engine.runtime.scheduling import Resources, Task
from engine.runtime.seeds import PILOT_KEY
from engine.support.errors import NoMeetingError
from engine.support.progress import Progress

_FIRST_SWEEPS = 6
_FEW_DRAWS = 20_000
_TRIAL_RUNS = 64, 1024
_TRIAL_SECONDS = 0.005
_MOST = 10**10  # successes a stage
_RAREST = 1e-6  # a stage that succeeds less often would take too many draws


def reduced(
    chain: Countable,
    width: float,
    alpha: float,
    context: Context,
    announce: Callable[[float], None],
) -> tuple[list[float], int, float]:
    """Return the logarithms of a lower limit, an estimate and an upper limit.

    They come with the draws that were made, and with their standard error.

    The graph is built up a few edges at a time, and each step changes the count by a
    factor r that is a probability. Exact draws are made until k succeed. If that takes n draws and
    g is Gamma(n), then r * g is exactly Gamma(k) (Huber), so Chernoff's bound gives an interval for
    the product with no asymptotics.
    """
    generator = np.random.default_rng(context.seed)
    plan = chain.reduction(generator)
    if not plan.length:
        return [plan.log_first] * 3, 0, 0.0
    log_ratios = 0.0
    n_draws = 0
    k = successes_needed(plan.length, alpha, width)
    with Progress(None, "stages", plan.length) as bar:
        announce(_rehearse(plan, k, context))
        for i in range(plan.length):
            draws = _Successes.at(plan, i, context)
            n = _draws_until(k, draws, context.key(i), context.resources)
            log_ratios -= math.log(generator.gamma(n))
            n_draws += n
            bar.update(1)
    low, high = gamma_interval(plan.length, k, alpha)
    middle = plan.length * float(special.digamma(k))
    logs = [plan.log_first + log_ratios + g for g in (low, middle, high)]
    return logs, n_draws, math.sqrt(plan.length * special.polygamma(1, k))


def gamma_interval(m: int, k: int, alpha: float) -> tuple[float, float]:
    """Return limits that the sum of the logs of m Gamma(k) variables leaves with chance `alpha`."""
    # Every s gives a valid limit, so a grid around the best one loses only a little width.
    s = math.sqrt(2 * k * math.log(2 / alpha) / m) * np.geomspace(0.01, 100, 999)
    s = np.concatenate([s, -s[s < k]])
    # log E[g ** s] = log(Gamma(k + s) / Gamma(k)), by the beta function so that nothing cancels.
    log_moments = np.sign(s) * (
        special.gammaln(abs(s)) - special.betaln(np.minimum(k, k + s), abs(s))
    )
    limits = (m * log_moments + math.log(2 / alpha)) / s
    return float(limits[s < 0].max(initial=-math.inf)), float(limits[s > 0].min())


def successes_needed(m: int, alpha: float, width: float) -> int:
    """Return a k whose interval over m stages is no wider than `width`."""

    def enough(k: int) -> bool:
        low, high = gamma_interval(m, k, alpha)
        return high - low <= width

    if not enough(_MOST):
        raise ValueError(
            f"rel_error needs over {_MOST:.0e} draws for each of {m:,} stages: raise it"
        )
    return 1 + bisect_left(range(1, _MOST), True, key=enough)


@dataclass(frozen=True)
class _Successes:
    stage: Stage
    name: str
    first: int  # the sweeps of the first try of a draw, and of the last
    most: int

    @classmethod
    def at(cls, plan: Reduction, i: int, context: Context) -> "_Successes":
        stage = plan.stage(i)
        name = f"stage {i + 1:,} of {plan.length:,}"
        most = context.max_steps or stage.chain.step_limit(context.budget)
        if stage.chain.exact_sampler().worst_start.kernel.carrier is None:
            return cls(stage, name, _FIRST_SWEEPS, most)
        try:  # a block that is too short is dear, since a whole state must be carried through it
            first, _ = exact_draws(stage.chain, context).tries
        except NoMeetingError:
            raise _no_draws(name, "in a pilot run") from None
        return cls(stage, name, first, most)

    def __call__(self, batch: Batch) -> np.ndarray:
        chain, sites = self.stage
        states, drawn = chain.exact_sampler().draw(batch, self.first, self.most, sites)
        if not drawn.all():  # leaving out a slow draw would bias the count
            raise _no_draws(self.name, f"after {self.most:,} sweeps")
        return chain.succeeds(states[:, sites])

    def task(self, key: int) -> Task[np.ndarray]:
        return Task(self, key, LANES, self.stage.chain.state_size)


def _no_draws(stage: str, when: str) -> NoMeetingError:
    return NoMeetingError(
        f"counting needs exact draws, and at {stage} coupling from the past had not coalesced "
        f"{when}. To wait longer, pass a larger max_steps."
    )


def _draws_until(k: int, draws: _Successes, key: int, resources: Resources) -> int:
    """Return the number of runs, in their order, that it takes to see k successes."""
    done = seen = 0
    end = k
    while True:
        for successes in resources.chunks(draws.task(key), end, done, label="draws"):
            if seen + successes.sum() >= k:
                return done + int(np.flatnonzero(successes)[k - seen - 1]) + 1
            done += len(successes)
            seen += int(successes.sum())
        if seen + 10 < _RAREST * done:
            raise ValueError(
                f"at {draws.name} of the count, only {seen:,} of {done:,} draws succeeded, and "
                f"{k:,} must: that would take too long; try more colors"
            )
        # Ask for a little more than the successes so far suggest, but at most tenfold.
        end += min(int(1.05 * (k - seen) * done / (seen + 1)), 10 * done) + 4 * LANES


def _rehearse(plan: Reduction, k: int, context: Context) -> float:
    """Try a few stages, the hardest first, and return the seconds that one worker needs for all."""
    # A stage that cannot finish should not wait for all the others, unless they are quick.
    if k > _FEW_DRAWS:
        for i in range(plan.length):
            draws = _Successes.at(plan, i, context)
            list(context.resources.local().chunks(draws.task(PILOT_KEY), LANES))
    seconds = []
    for i in np.linspace(plan.length - 1, 0, 9).astype(int).tolist():
        draws = _Successes.at(plan, i, context)
        for n_runs in _TRIAL_RUNS:  # a few quick runs would time little but the call itself
            timed = list(
                context.resources.local().timed_chunks(draws.task(PILOT_KEY), n_runs, 0, "pilot")
            )
            if sum(took for _, took in timed) > _TRIAL_SECONDS:
                break
        seconds.append(sum(t for _, t in timed) / (1 + sum(s.sum() for s, _ in timed)))
    return float(np.median(seconds)) * k * plan.length
