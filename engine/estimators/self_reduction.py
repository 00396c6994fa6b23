"""The number of colorings, as a product of probabilities (Jerrum, Valiant and Vazirani)."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from engine.chains.colorings import Colorings
from engine.estimators.partition.interval import Interval
from engine.estimators.partition.stages import FIRST_POINTS, PILOT_DRAWS
from engine.jobs.exact_draws import exact_draws
from engine.runtime.batch import LANES, Batch
from engine.runtime.context import Context
from engine.runtime.scheduling import Resources, Task
from engine.runtime.seeds import PILOT_KEY
from engine.support.errors import NoMeetingError
from engine.support.progress import Progress

_FIRST_SWEEPS = 6  # of the first try of coupling from the past
_MOST = 10**10  # successes in a stage; beyond this, rounding would spoil `gamma_interval`
_RAREST = 1e-6  # a stage that succeeds less often would take too many draws


def count_colorings(
    chain: Colorings,
    width: float,
    alpha: float,
    context: Context,
    announce: Callable[[float], None],
) -> Interval:
    """Return limits of the count's logarithm, at most `width` apart, with error `alpha`.

    The graph is built up a few edges at a time, and each stage changes the count by a factor r: the
    probability that a coloring of the earlier edges is proper on the new ones. Exact draws are made
    until k succeed. If that takes n draws and g is Gamma(n), then r * g is exactly Gamma(k)
    (Huber), so Chernoff's bound gives an interval for the product with no asymptotics.
    """
    chain._base()  # refuses a graph with no known coloring, where a stage might never succeed
    generator = np.random.default_rng(context.seed)
    edges = generator.permutation(chain.graph.edges)
    log_count = chain.state_size * math.log(chain.q)  # with no edges
    # The ends of a new edge agree with probability at most 1 / (q - max_degree + 1). So a stage can
    # add this many edges and still succeed at least once in e**2 draws, which is near the rate
    # that costs the least.
    size = max(2 * (chain.q - chain.graph.max_degree), 1)
    m = -(-len(edges) // size)
    if not m:
        return Interval(log_count, log_count, log_count, 0, 0.0)

    def stage(i: int) -> _Stage:
        earlier, new = np.split(edges[: (i + 1) * size], [i * size])
        return _Stage.of(chain.on_subgraph(earlier), new, f"stage {i + 1:,} of {m:,}", context)

    k = successes_needed(m, alpha, width)
    n_draws = [0] * m
    with Progress(None, "stages", m) as bar:
        # The last stages are the hardest, so they go first: a count that must fail does so early.
        timed = np.linspace(m - 1, 0, FIRST_POINTS).astype(int).tolist()
        announce(m * float(np.median([stage(i).seconds(k, context.resources) for i in timed])))
        for i in reversed(range(m)):
            n_draws[i] = stage(i).draws_until(k, context.key(i), context.resources)
            bar.update(1)
    log_count -= sum(math.log(generator.gamma(n)) for n in n_draws)
    low, high = gamma_interval(m, k, alpha)
    estimate = log_count + m * float(special.digamma(k))
    error = math.sqrt(m * special.polygamma(1, k))
    return Interval(estimate, log_count + low, log_count + high, sum(n_draws), error)


def gamma_interval(m: int, k: int, alpha: float) -> tuple[float, float]:
    """Return limits for the sum of the logs of m Gamma(k) variables, with error `alpha`."""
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
class _Stage:
    """A draw from `chain` succeeds if it is proper on the new edges, whose ends are `sites`."""

    chain: Colorings
    sites: list[int]
    name: str
    sampler: str
    first: int  # the sweeps of the first try of a draw, and of the last
    last: int

    @classmethod
    def of(cls, chain: Colorings, new_edges: np.ndarray, name: str, context: Context) -> "_Stage":
        sampler = ""
        first = _FIRST_SWEEPS
        # With blocks, a short try is costly, since a whole state must then be run through it.
        if chain.exact_sampler().worst_start.kernel.forward is not None:
            try:
                start = exact_draws(chain, context)
            except NoMeetingError:
                raise _no_draws(name, "in a pilot run") from None
            sampler = start.sampler
            first, _ = start.tries
        last = context.max_steps or chain.step_limit(context.budget)
        return cls(chain, new_edges.ravel().tolist(), name, sampler, first, last)

    def __call__(self, batch: Batch) -> np.ndarray:
        sampler = self.chain.exact_sampler(self.sampler)
        states, drawn = sampler.draw(batch, self.first, self.last, self.sites)
        if not drawn.all():  # leaving out a slow draw would bias the count
            raise _no_draws(self.name, f"after {self.last:,} sweeps")
        colors = states[:, self.sites]
        return (colors[:, ::2] != colors[:, 1::2]).all(axis=1)

    def task(self, key: int) -> Task[np.ndarray]:
        return Task(self, key, LANES, self.chain.state_size)

    def seconds(self, k: int, resources: Resources) -> float:
        """About the time that one worker needs for k successes, from a pilot."""
        n_runs = max(math.isqrt(k), PILOT_DRAWS)  # a longer job gets a closer timing
        chunks = list(resources.local().timed_chunks(self.task(PILOT_KEY), n_runs, label="pilot"))
        return k * sum(took for _, took in chunks) / (1 + sum(each.sum() for each, _ in chunks))

    def draws_until(self, k: int, key: int, resources: Resources) -> int:
        """The number of runs, in their order, that it takes to see k successes."""
        done = seen = 0
        end = k
        while True:
            for successes in resources.chunks(self.task(key), end, done, label="draws"):
                if seen + successes.sum() >= k:
                    return done + int(np.flatnonzero(successes)[k - seen - 1]) + 1
                done += len(successes)
                seen += int(successes.sum())
            if seen + 10 < _RAREST * done:
                raise ValueError(
                    f"at {self.name} of the count, only {seen:,} of {done:,} draws succeeded, and "
                    f"{k:,} must: that would take too long; try more colors"
                )
            # Ask for a little more than the successes so far suggest, but at most tenfold.
            end += min(int(1.05 * (k - seen) * done / (seen + 1)), 10 * done) + 4 * LANES


def _no_draws(stage: str, when: str) -> NoMeetingError:
    return NoMeetingError(
        f"counting needs exact draws, and at {stage} coupling from the past had not coalesced "
        f"{when}. To wait longer, pass a larger max_steps."
    )
