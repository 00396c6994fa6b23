"""`lower_bound`: a certified lower band, from events that tell two laws apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from engine.chains.base import Chain, as_chain
from engine.chains.starts import Start
from engine.gaps.design import Search
from engine.gaps.experiment import Findings
from engine.jobs.claim import scope_of, stationarity_from
from engine.runtime.batch import MOST_RUNS
from engine.runtime.context import Context
from engine.support import arguments, axes, wording
from engine.support.curves import as_steps, plain
from engine.support.progress import shown_as
from engine.support.status import Status


@dataclass(frozen=True, eq=False, repr=False)
class LowerBound:
    """A lower bound on the distance to stationarity, which holds at all times at once.

    Attributes
    ----------
    t, values : arrays
        The times that were looked at, and the bound at each.
    scope : {"worst", "start"}
    status : Status
    chain, unit, subject, method, caveat : str
    confidence_level : float
    n_runs, seed : int
    """

    t: np.ndarray
    values: np.ndarray
    scope: str
    chain: str
    unit: str
    subject: str
    method: str
    confidence_level: float
    n_runs: int
    seed: int
    status: Status
    caveat: str

    def lower(self, t: ArrayLike) -> Any:
        """Return the bound after `t` steps: a float for a number, or an array for an array."""
        return plain(np.append(self.values, 0)[np.searchsorted(self.t, as_steps(t))])

    def steps_to(self, eps: float) -> int | None:
        """Return a number of steps that reaching `eps` takes at least, or None if none is shown."""
        above = self.t[self.values > arguments.fraction("eps", eps)]
        return int(above[-1]) + 1 if len(above) else None

    def plot(self, ax: axes.Axes | None = None) -> axes.Axes:
        """Draw the bound against time on `ax`, or on new axes, and return the axes."""
        ax = axes.given_or_new(ax)
        label = f"lower bound, {wording.percent(self.confidence_level)} confidence"
        ax.step(self.t, self.values, where="pre", label=label)
        title = self.chain, f"Lower bound on {self.subject}"
        return axes.finish(ax, self.unit, axes.DISTANCE, *title)

    def __repr__(self) -> str:
        steps = self.steps_to(0.25)
        found = f"reaching 0.25 takes at least {steps or 0:,} {self.unit}"
        sure = wording.surety(self.status, self.confidence_level, self.caveat, wording.AT_ALL_TIMES)
        return wording.lines(
            f"Lower bound for {self.chain}",
            bounding=self.subject,
            result=found if steps else "a distance above 0.25 is not established",
            status=sure,
            method=self.method,
            runs=f"{self.n_runs:,} from seed {self.seed}",
        )


@shown_as("lower bound")
def lower_bound(
    chain: Chain,
    n_runs: int,
    *,
    x0: Any = None,
    confidence_level: float = 0.99,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> LowerBound:
    """Bound the distance to stationarity from below, from `x0` or from the worst start.

    Two laws are at least as far apart as the chances that they give any event. Each run is coupled
    with a partner: an exact stationary draw or, where those are missing or dear, a much older run,
    whose own distance is allowed for. The start, the events and the times, up to `max_steps`, are
    chosen by trial runs on streams of their own. The other arguments are those of `meeting_times`.

    Returns
    -------
    LowerBound

    References
    ----------
    Levin and Peres (2017), Markov Chains and Mixing Times, second edition.

    Clopper and Pearson (1934), The use of confidence or fiducial limits illustrated in the case of
    the binomial.

    Examples
    --------
    >>> import engine
    >>> 140 < engine.lower_bound(engine.Hypercube(64), 20_000, rng=0).steps_to(0.25) <= 162
    True
    """
    n_runs = arguments.whole("n_runs", n_runs, low=1, high=MOST_RUNS)
    level = arguments.fraction("confidence_level", confidence_level)
    context = Context.of(rng, workers, executor, max_steps)
    chain = as_chain(chain, x0)
    start = None if x0 is None else chain.read_start("x0", x0)
    design = Search(
        chain, start, context.max_steps or chain.step_limit(context.budget), 1, context.resources
    ).design(None)
    return band_of(
        design.experiment.run(n_runs, context.key(), context.resources), start, level, context.seed
    )


def band_of(found: Findings, x0: Start | None, level: float, seed: int) -> LowerBound:
    """Return the band that these findings certify."""
    comparison = found.experiment.comparison
    chain = comparison.chain
    partners = "older runs" if comparison.burn_in else "a second start"
    if comparison.is_exact:
        partners = "exact draws"
    worst = "the distance to stationarity from the worst start"
    return LowerBound(
        t=found.experiment.t,
        values=found.lower_band(1 - level, worst=x0 is None),
        scope=scope_of(x0),
        chain=repr(chain),
        unit=chain.unit,
        subject=worst if x0 is None else stationarity_from(x0),
        method=f"{chain.statistic_name}, against {partners}",
        confidence_level=level,
        n_runs=found.n_runs,
        seed=seed,
        status=Status.CERTIFIED,
        caveat=chain.draw_caveat if comparison.is_exact else "",
    )
