"""The number of colorings, as a product of probabilities (Jerrum, Valiant and Vazirani)."""

import math
from bisect import bisect_left

import numpy as np
from scipy import sparse, special

from engine._kernels.statistics import free_colors
from engine.chains.colorings import Colorings
from engine.chains.spin_system import SpinSystem
from engine.data.matrices import Sparse
from engine.estimators.partition import FIRST_POINTS, PILOT_DRAWS, Interval, Request
from engine.estimators.partition.elimination import summed
from engine.jobs.perfect_samples import perfect_samples
from engine.runtime.batch import LANES, Batch, Stream
from engine.runtime.budget import SLIGHT_WORK
from engine.runtime.context import Context
from engine.runtime.scheduling import Resources, Task
from engine.runtime.seeds import PILOT_KEY
from engine.runtime.summaries import Sums
from engine.support.errors import NoMeetingError
from engine.support.progress import Progress

_FIRST_SWEEPS = 6  # of the first try of coupling from the past
_MOST = 10**10  # successes in a stage; beyond this, rounding would spoil `gamma_interval`
_RAREST = 1e-6  # a stage that succeeds less often would take too many draws


def count_colorings(chain: Colorings, request: Request) -> Interval:
    """Return limits of the count's logarithm, at most `width` apart, with error `alpha`.

    The graph is built up a few vertices at a time. A vertex with d earlier neighbors is left at
    least q - d colors by them. A stage's draw is a coloring of all vertices so far, and it succeeds
    with the product, over the new ones, of q - d over the number of colors left. So the rate r of
    success is the count before the stage, times each q - d, over the count after it.

    Perfect samples are made until k succeed. If that takes n draws and g is Gamma(n), then r * g is
    exactly Gamma(k) (Huber), so Chernoff's bound gives an interval for the product with no
    asymptotics. Where there are no perfect samples, a small graph is summed exactly.
    """
    chain._base()  # refuses a graph with no known coloring
    if chain._greedy().degeneracy >= max(chain.q - 1, 2) and (found := _summed(chain)):
        return found  # the chain may be frozen, which a pilot is slow to find out
    try:
        return _by_stages(chain, request)
    except NoMeetingError:
        if found := _summed(chain):
            return found
        raise


def _summed(chain: Colorings) -> Interval | None:
    """The exact count, if that is cheap."""
    if chain.q * (chain.q + chain.state_size) > SLIGHT_WORK:
        return None
    sites = np.ones((chain.state_size, chain.q))
    return summed(SpinSystem(chain.graph, sites, 1 - np.eye(chain.q)))


def _by_stages(chain: Colorings, request: Request) -> Interval:
    width, alpha, context, announce = request
    _, degeneracy, order = chain._greedy()
    if chain.q <= degeneracy:
        raise NoMeetingError(
            f"counting needs perfect samples, and with q={chain.q} the neighbors of a vertex can "
            f"block every color: use q > {degeneracy} (the degeneracy)"
        )
    # Row i lists the places in the order of the earlier neighbors of the vertex at place i.
    earlier = sparse.tril(chain.graph.adjacency()[order][:, order], format="csr")
    degrees = np.diff(earlier.indptr)
    log_count = math.fsum(np.log(chain.q - degrees))
    # A vertex with fewer than two earlier neighbors is always left exactly q - d colors.
    if not len(places := np.flatnonzero(degrees > 1)):
        rounding = 4 * math.ulp(log_count)
        return Interval(log_count, log_count - rounding, log_count + rounding)

    def stage(i: int) -> _Stage:
        return _Stage(chain, earlier, parts[i], f"stage {i + 1:,} of {m:,}", context)

    # A rate of success near e**-2 costs the least. A pilot shows how far each vertex lowers it.
    whole = _Stage(chain, earlier, places, "the last stage", context)
    losses = np.cumsum(whole.losses(context.resources))
    parts = np.split(places, np.flatnonzero(np.diff(losses // 2)) + 1)
    m = len(parts)
    k = successes_needed(m, alpha, width)
    n_draws = [0] * m
    with Progress(None, "stages", m) as bar:
        timed = set(np.linspace(0, m - 1, FIRST_POINTS).astype(int).tolist())
        announce(m * float(np.median([stage(i).seconds(k, context.resources) for i in timed])))
        for i in range(m):
            n_draws[i] = stage(i).draws_until(k, context.key(i), context.resources)
            bar.update(1)
    generator = np.random.default_rng(context.seed)
    log_count += sum(math.log(generator.gamma(n)) for n in n_draws)
    low, high = gamma_interval(m, k, alpha)
    estimate = log_count - m * float(special.digamma(k))
    error = math.sqrt(m * special.polygamma(1, k))
    return Interval(estimate, log_count - high, log_count - low, sum(n_draws), error)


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


class _Stage:
    """The graph so far. New vertex j has the earlier neighbors `sites[starts[j]:starts[j + 1]]`."""

    def __init__(
        self, chain: Colorings, earlier: Sparse, new: np.ndarray, name: str, context: Context
    ) -> None:
        """The stage that adds the vertices at the places `new` in the order."""
        order = chain._greedy().order
        self.chain = chain.on_subgraph(order[np.column_stack(earlier[: new[-1] + 1].nonzero())])
        self.starts = earlier[new].indptr.astype(np.int64)
        self.sites = order[earlier[new].indices]
        self.name = name
        self.sampler = ""
        self.first = _FIRST_SWEEPS  # the sweeps of the first try of a draw, and of the last
        self.last = context.max_steps or self.chain.step_limit(context.budget)
        # With blocks, a short try is costly, since a whole state must then be run through it.
        if self.chain.exact_sampler().worst_start.kernel.forward is not None:
            try:
                start = perfect_samples(self.chain, context)
            except NoMeetingError:
                raise self._no_draws("in a pilot run") from None
            self.sampler = start.sampler
            self.first, _ = start.tries

    def _no_draws(self, when: str) -> NoMeetingError:
        return NoMeetingError(
            f"counting needs perfect samples, and at {self.name} coupling from the past had not "
            f"coalesced {when}. To wait longer, pass a larger max_steps."
        )

    def __call__(self, batch: Batch) -> np.ndarray:
        """Whether each run's draw succeeds."""
        uniforms = batch.on(Stream.LAG).words(1)[:, 0] / 2.0**64
        return uniforms < self._shares(batch).prod(axis=1)

    def losses(self, resources: Resources) -> np.ndarray:
        """The mean of minus the logarithm of each new vertex's share, in a pilot."""

        def logs(batch: Batch) -> Sums:
            return Sums.of([np.log(self._shares(batch))])

        task = Task(logs, PILOT_KEY, LANES, self.chain.state_size)
        return -resources.local().total(task, PILOT_DRAWS, "pilot").total.ravel() / PILOT_DRAWS

    def _shares(self, batch: Batch) -> np.ndarray:
        """For each run and each new vertex: q - d over the number of colors that it is left."""
        sampler = self.chain.exact_sampler(self.sampler)
        states, drawn = sampler.draw(batch, self.first, self.last, self.sites)
        if not drawn.all():  # leaving out a slow draw would bias the count
            raise self._no_draws(f"after {self.last:,} sweeps")
        q = self.chain.q
        return (q - np.diff(self.starts)) / free_colors(states, self.starts, self.sites, q)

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
