"""A job: the chain and options that, with a seed and a run's number, fix that run."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.batch import Batch, Stream
from engine.chains.base import Chain, Start
from engine.results import Claim
from engine.scheduling import Task
from engine.tally import Tally


@dataclass(frozen=True, eq=False)
class Job:
    """Checked options. With no starts, the job is the coupling of all starts."""

    chain: Chain
    x0: Start | None = None
    y0: Start | None = None
    coupling: str = ""

    @property
    def scope(self) -> str:
        return "worst" if self.x0 is None else "pair"

    @property
    def identity(self) -> tuple[Any, ...]:
        """Equal for two jobs of one chain just when their runs are."""
        starts = (start and start.identity for start in (self.x0, self.y0))
        return *starts, self.coupling

    def claim(self) -> Claim:
        """What the job's meeting times bound."""
        chain, method = self.chain, f"the {self.coupling} coupling"
        if self.x0 is None or self.y0 is None:
            subject, method = "the distance to stationarity from every start", chain._worst().method
        elif self.x0.kind == self.y0.kind == "state":
            subject = "the distance between the copies started at x0 and y0"
        else:
            subject = "the average distance between copies started from a draw of x0 and of y0"
        return Claim(self.scope, repr(chain), chain.unit, subject, method, None, chain._caveat)

    def times(self, batch: Batch, max_steps: int) -> np.ndarray:
        """The meeting time of each run."""
        chain = self.chain
        if self.x0 is None or self.y0 is None:
            kernel, x, y, _ = chain._worst()
            return batch.meet(kernel, x, y, max_steps)
        x, y = (
            chain._draw(self.x0, batch.on(Stream.X_START)),
            chain._draw(self.y0, batch.on(Stream.Y_START)),
        )
        return chain._meet(self.coupling, batch, x, y, max_steps)

    def task(self, key: int, max_steps: int) -> Task[Tally]:
        """The work of counting meeting times."""
        kernel = self.chain._worst().kernel if self.x0 is None else self.chain._pair(self.coupling)
        shared = all(start is None or start.kind == "state" for start in (self.x0, self.y0))
        values = 1 if shared else self.chain._size
        return Task(_Counter(self, max_steps), key, min(kernel.scheme.cohort, 256), values)


@dataclass(frozen=True)
class _Counter:
    job: Job
    max_steps: int

    def __call__(self, batch: Batch) -> Tally:
        return Tally.of(self.job.times(batch, self.max_steps))


def make_job(chain: Any, x0: Any, y0: Any, coupling: Any) -> Job:
    """Check the user's options."""
    chain = as_chain(chain)
    if x0 is None:
        if y0 is not None:
            raise ValueError("y0 is given without x0: pass both for a pair, or neither")
        if coupling is not None:
            raise ValueError(
                f"coupling={coupling!r} would be ignored, since the worst start has a coupling of "
                "its own: leave it out, or pass x0"
            )
        chain._worst()
        return Job(chain)
    if y0 is None:
        raise ValueError("x0 is given without y0: pass both for a pair, or neither")
    return Job(chain, chain._start("x0", x0), chain._start("y0", y0), chain._coupling(coupling))


def as_chain(chain: Any) -> Chain:
    """Refuse what is not a chain."""
    if not isinstance(chain, Chain):
        raise ValueError(
            f"chain is a {type(chain).__name__}: pass a chain, such as engine.FiniteChain(P) or "
            "engine.Colorings(graph, q)"
        )
    return chain
