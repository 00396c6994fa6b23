"""A job: the chain and options that, with a seed and a run's number, fix that run."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.chains.base import Chain
from engine.chains.starts import Start
from engine.jobs.claim import Claim
from engine.jobs.from_the_past import from_the_past
from engine.runtime.batch import LANES, Batch, Stream
from engine.runtime.scheduling import Task
from engine.runtime.tally import Tally
from engine.support.status import Status
from kernels.driver import UNMET


@dataclass(frozen=True, eq=False)
class Job:
    """Checked options. In the scope "start", Y starts stationary, or like X if there is a lag."""

    chain: Chain
    scope: str = "worst"
    starts: tuple[Start, ...] = ()  # of the two copies; none for the worst start
    coupling: str = ""
    lag: int = 0

    @property
    def identity(self) -> tuple[Any, ...]:
        """Equal for two jobs of one chain just when their runs are."""
        return self.scope, *(start.identity for start in self.starts), self.coupling, self.lag

    def claim(self) -> Claim:
        """What the job's meeting times bound."""
        chain, method = self.chain, f"the {self.coupling} coupling"
        subject = stationarity_from(*self.starts[:1])
        if self.scope == "worst":
            method = chain.worst_start().method
        elif self.scope == "start":
            method += "" if self.lag else " with an exact stationary partner"
        elif all(start.kind == "state" for start in self.starts):
            subject = "the distance between the copies started at x0 and y0"
        else:
            subject = "the average distance between copies started from a draw of x0 and of y0"
        assumed = [chain.coupling_caveat]
        if self.lag:
            assumed.append("if the runs reach every mode")
        elif self.scope == "start":
            assumed.append(chain.draw_caveat)
        return Claim(
            scope=self.scope,
            chain=repr(chain),
            unit=chain.unit,
            subject=subject,
            method=method,
            lag=self.lag or None,
            caveat=" and ".join(filter(None, assumed)),
            # No number of runs can certify the mean of the unbounded term of an L-lag bound.
            status=Status.ESTIMATE if self.lag else Status.CERTIFIED,
        )

    def pairs(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The two copies when coupling begins, and which runs could be started."""
        x, _ = draw(self.chain, self.starts[0], batch, Stream.X_START)
        y, drawn = draw(self.chain, self.starts[1], batch, Stream.Y_START)
        if self.lag:
            x = self.chain.advance(batch.on(Stream.LAG), x, 0, self.lag)
        return x, y, drawn

    def times(self, batch: Batch, max_steps: int) -> np.ndarray:
        """The meeting time of each run."""
        if not self.starts:
            return batch.meet(*self.chain.worst_start()[:3], max_steps)
        x, y, drawn = self.pairs(batch)
        if drawn.all():
            return self.chain.meet(self.coupling, batch, x, y, max_steps)
        y[~drawn] = batch.spread(x)[~drawn]
        return np.where(drawn, self.chain.meet(self.coupling, batch, x, y, max_steps), UNMET)

    def task(self, key: int, max_steps: int) -> Task[Tally]:
        """The work of counting meeting times."""
        kernel = (
            self.chain.pair_kernel(self.coupling)
            if self.starts
            else self.chain.worst_start().kernel
        )
        shared = not self.lag and all(start.kind == "state" for start in self.starts)
        grain, values = (
            (kernel.grain, 1) if shared else (max(kernel.grain, LANES), self.chain.state_size)
        )
        rate = self.chain.memory.get(("rate", self.identity), 0.0)  # the pilot's
        return Task(_Counter(self, max_steps), key, grain, values, rate)


@dataclass(frozen=True)
class _Counter:
    job: Job
    max_steps: int

    def __call__(self, batch: Batch) -> Tally:
        return Tally.of(self.job.times(batch, self.max_steps))


def draw(chain: Chain, start: Start, batch: Batch, stream: Stream) -> tuple[np.ndarray, np.ndarray]:
    """Return each run's start, or one row for all, and whether each could be drawn."""
    if start.kind != "state":
        batch = batch.on(stream)
    if start.kind == "past" and start.array is not None:
        return from_the_past(chain, batch, *start.array.tolist())
    return chain.draw(start, batch), np.ones(1, bool)


def stationarity_from(start: Start | None = None) -> str:
    """Name the distance to stationarity from a start, or from the worst one."""
    where = "every start" if start is None else "x0" if start.kind == "state" else "a draw of x0"
    return f"the distance to stationarity from {where}"
