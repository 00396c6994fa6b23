"""`lower_bound`: a certified lower band, from events that tell two laws apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from engine.chains.base import Chain, as_chain
from engine.jobs.job import scope_of, stationarity_from
from engine.methods.base import Question
from engine.methods.events import band_at
from engine.methods.events.design import Search, design_for
from engine.runtime.batch import MOST_RUNS
from engine.runtime.context import Context
from engine.support import arguments, axes, wording
from engine.support.curves import plain
from engine.support.progress import shown_as
from engine.support.result import Result, Status


@dataclass(frozen=True, eq=False, repr=False)
class LowerBound(Result):
    """A lower bound on the distance to stationarity, which holds at all times at once.

    Attributes
    ----------
    t, values : arrays
        The times that were observed, and the bound at each.
    scope : {"worst", "start"}
    method : str
        How the bound was found.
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
        return plain(band_at(self.t, self.values, t))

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
    check: bool = True,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> LowerBound:
    """Bound the distance to stationarity from below, from `x0` or from the worst start.

    Two laws are at least as far apart as the probabilities that they give any event. Each run is
    coupled with a partner: a perfect sample or, where those are missing or dear, a much
    older run, whose own distance is allowed for. The start, the events and the times, up to
    `max_steps`, are chosen by pilot runs on streams of their own.

    Parameters
    ----------
    x0 : state or engine.RANDOM, optional
        The start. By default, the slowest one that the pilots find.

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
    question = Question(as_chain(chain, x0, check=check), level, x0=x0)
    experiment = design_for(Search(question, context, n_runs)).experiment
    seen = experiment.run(n_runs, context.key(), context.resources)
    worst = "the distance to stationarity from the worst start"
    return LowerBound(
        t=experiment.t,
        values=seen.lower_band(1 - level, worst=x0 is None),
        scope=scope_of(x0),
        chain=repr(question.chain),
        unit=chain.unit,
        subject=worst if x0 is None else stationarity_from(question.start),
        method=experiment.description,
        confidence_level=level,
        n_runs=n_runs,
        seed=context.seed,
        status=Status.CERTIFIED,
        caveat=experiment.comparison.caveat,
    )
