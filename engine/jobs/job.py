"""A job: the chain and options that, with a seed and a number, fix a run; and what runs bound."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from engine._kernels.driver import UNMET
from engine.chains.base import Chain
from engine.chains.from_the_past import Sampler
from engine.chains.protocols import HasWorstStart, Unverified, WorstStart
from engine.chains.starts import Start
from engine.jobs.groups import ranked
from engine.runtime.batch import LANES, Batch, Stream, streams_of
from engine.runtime.budget import Budget
from engine.runtime.kernel import Kernel
from engine.runtime.scheduling import Task
from engine.runtime.summaries import Tally
from engine.support import arguments
from engine.support.errors import NoScopeError
from engine.support.result import Status


@dataclass(frozen=True)
class Claim:
    """What the tail of the meeting times bounds, in the words that results print.

    Attributes
    ----------
    scope : {"worst", "start", "pair"}
        The distance to stationarity from every start or from one, or that between two copies.
    chain : str
        A description of the chain.
    unit : str
        What a step is, as a plural noun such as "site updates".
    subject : str
        What is bounded, such as "the distance to stationarity from every start".
    method : str
        The coupling, such as "the bounding chain".
    status : Status
        How surely a bound from these times holds: "certified" or "estimate".
    lag : int or None
        The lag of an L-lag coupling.
    caveat : str
        A condition on the bound, such as "if your coupling is valid".
    """

    scope: str
    chain: str
    unit: str
    subject: str
    method: str
    status: Status
    lag: int | None = None
    caveat: str = ""

    def __post_init__(self) -> None:
        arguments.choice("scope", self.scope, ("worst", "start", "pair"))
        object.__setattr__(self, "status", Status(self.status))
        if self.lag is not None:
            object.__setattr__(self, "lag", arguments.whole("lag", self.lag, low=1))
            if self.status is not Status.ESTIMATE:
                raise ValueError(f"a bound with a lag is an estimate, and cannot be {self.status}")

    @property
    def method_with_lag(self) -> str:
        return self.method + (f", lag {self.lag:,}" if self.lag else "")


def coupling_in_words(coupling: str) -> str:
    """Name a coupling, with the rule after its colon if it has one."""
    name, _, rule = coupling.partition(": ")
    return f"the {name} coupling" + (f" ({rule})" if rule else "")


def scope_of(x0: object, y0: object = None) -> str:
    """The scope that these starts, or their absence, ask for."""
    return "worst" if x0 is None else "start" if y0 is None else "pair"


def stationarity_from(start: Start | None = None) -> str:
    """Name the distance to stationarity from a start, or from the worst one."""
    where = "every start" if start is None else "x0" if start.kind == "state" else "a draw of x0"
    return f"the distance to stationarity from {where}"


@dataclass(frozen=True, eq=False)
class Job:
    """Checked options. In the scope "start", Y starts stationary, or like X if there is a lag."""

    chain: Chain
    scope: str
    starts: tuple[Start, ...]  # of the two copies; none for the worst start
    coupling: str  # of the pair, or of all starts
    lag: int = 0
    group_size: int = 1  # of the runs that share their sites; its tallies are then `groups.ranked`
    sampler: Sampler | None = None  # whose kernel is run forward, in place of the chain's own

    @classmethod
    def from_worst_start(cls, chain: Chain, coupling: str | None = None) -> "Job":
        """The job that couples all starts, in the named way or else the chain's default one."""
        name = coupling or with_worst_start(chain).worst_couplings[0]
        return cls(chain, "worst", (), name)

    @property
    def identity(self) -> tuple[Any, ...]:
        """A key that two jobs of one chain share if and only if they have the same runs."""
        starts = tuple(start.identity for start in self.starts)
        return self.scope, starts, self.coupling, self.lag, self.group_size

    @property
    def worst_start(self) -> WorstStart:
        if self.sampler is not None:  # it need not be one of the chain's `worst_couplings`
            return self.sampler.worst_start
        return with_worst_start(self.chain).worst_start(self.coupling)

    @property
    def kernel(self) -> Kernel:
        return self.chain.pair_kernel(self.coupling) if self.starts else self.worst_start.kernel

    def work(self, steps: float) -> float:
        """The work of that many steps of one run."""
        return self.chain.work(steps, self.kernel)

    def claim(self) -> Claim:
        """What the job's meeting times bound."""
        method = coupling_in_words(self.coupling)
        subject = stationarity_from(*self.starts[:1])
        assumed = [self.chain.caveat_of(self.coupling)]
        if self.scope == "worst":
            method = self.worst_start.method
        elif self.lag:
            aperiodic = "the chain is aperiodic and " if isinstance(self.chain, Unverified) else ""
            assumed.append(f"if {aperiodic}the runs reach every mode")
        elif self.scope == "start":
            method += " with an exact stationary partner"
            if self.chain.draw_caveat not in assumed[0]:
                assumed.append(self.chain.draw_caveat)
        elif all(start.kind == "state" for start in self.starts):
            subject = "the distance between the copies started at x0 and y0"
        else:
            subject = "the average distance between copies started from a draw of x0 and of y0"
        return Claim(
            scope=self.scope,
            chain=repr(self.chain),
            unit=self.chain.unit,
            subject=subject,
            method=method,
            # No number of runs can certify the mean of the unbounded term of an L-lag bound.
            status=Status.ESTIMATE if self.lag else Status.CERTIFIED,
            lag=self.lag or None,
            caveat=" and ".join(filter(None, assumed)),
        )

    def tuned(self, budget: Budget) -> "Job":
        """The job with the settings of its coupling chosen, by a pilot from its own starts."""
        chain = self.chain
        limit = budget.max_steps or chain.step_limit(budget)
        choose = functools.partial(chain.tuned_coupling, self.coupling, self.pairs, limit)
        return replace(self, coupling=chain.remember(("tuned", self.identity, limit), choose))

    def streams(self) -> dict[str, int]:
        """The version of the streams of each scheme that the runs use."""
        return streams_of(functools.partial(self.tally, 1))

    def pairs(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The two copies when coupling begins, and which runs could be started."""
        x, _ = draw(self.chain, self.starts[0], batch, Stream.X_START)
        y, drawn = draw(self.chain, self.starts[1], batch, Stream.Y_START)
        if self.lag:
            x = self.chain.advance(batch.on(Stream.LAG), x, 0, self.lag)
        return x, y, drawn

    def follow(self, batch: Batch, times: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The two copies at each of the ascending `times`."""
        x, y, _ = self.pairs(batch)
        return batch.follow(self.kernel, x, y, times)

    def tally(self, max_steps: int, batch: Batch) -> Tally:
        """Count the meeting times. A run whose partner could not be drawn is unmet."""
        if self.group_size > 1:
            return ranked(self._times_in_groups(max_steps, batch), self.group_size)
        if not self.starts:
            kernel, x, y, _ = self.worst_start
            return batch.tally(kernel, x, y, max_steps)
        x, y, drawn = self.pairs(batch)
        if drawn.all():
            return batch.tally(*self.chain.meeting(self.coupling, x, y), max_steps)
        meeting = self.chain.meeting(self.coupling, batch.spread(x)[drawn], y[drawn])
        return batch.only(drawn).tally(*meeting, max_steps) + Tally(n_unmet=int((~drawn).sum()))

    def grouped(self) -> "Job":
        """The job with its runs in groups, if the chain can make them so and there is no lag."""
        kernel = None if self.lag else self.kernel.grouped
        return self if kernel is None else replace(self, group_size=kernel.scheme.group_size)

    def _times_in_groups(self, max_steps: int, batch: Batch) -> np.ndarray:
        if (kernel := self.kernel.grouped) is None or kernel.scheme.group_size != self.group_size:
            raise NoScopeError(f"{self.chain!r} has no groups of {self.group_size} runs")
        if not self.starts:
            return batch.meet(kernel, self.worst_start.x, self.worst_start.y, max_steps)
        x, y, drawn = self.pairs(batch)
        y = y if drawn.all() else np.where(drawn[:, None], y, x)
        return np.where(drawn, batch.meet(kernel, x, y, max_steps), UNMET)

    def task(self, key: int, max_steps: int) -> Task[Tally]:
        """The task that counts meeting times."""
        count = functools.partial(self.tally, max_steps)
        min_batch = self.kernel.min_batch if self.group_size == 1 else self.group_size
        if not self.lag and all(start.kind == "state" for start in self.starts):
            return Task(count, key, min_batch)  # all runs share their starts
        return Task(count, key, max(min_batch, LANES), self.chain.state_size)


def with_worst_start(chain: Chain) -> HasWorstStart:
    """Refuse a chain that cannot couple all of its starts."""
    if not isinstance(chain, HasWorstStart):
        lag = "" if chain.direct_draw() else ', lag="auto"'
        raise NoScopeError(
            f"{chain!r} has no coupling of all starts: call meeting_times(chain, n_runs, "
            f"x0=...{lag}) for one start, or pass x0 and y0 for a pair"
        )
    chain.require_worst_start()
    return chain


def _sampler(chain: Chain, start: Start) -> Sampler:
    return cast(HasWorstStart, chain).exact_sampler(start.sampler)


def draw(chain: Chain, start: Start, batch: Batch, stream: Stream) -> tuple[np.ndarray, np.ndarray]:
    """Return each run's start, or one row for all, and whether each could be drawn."""
    if start.kind != "state":
        batch = batch.on(stream)
    if start.kind == "past":
        return _sampler(chain, start).draw(batch, *start.tries)
    return chain.draw(start, batch), np.ones(1, bool)


def draw_work(chain: Chain, start: Start) -> float:
    """Return the work of `draw` for one run."""
    if start.kind == "past":
        return _sampler(chain, start).work(start.tries[0])
    return chain.draw_work(start)
