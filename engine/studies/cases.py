"""One point of a sweep's grid, and the seed and file name that its content gives it."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from engine.chains.base import Chain, as_chain
from engine.chains.finite import FiniteChain
from engine.jobs.planning import plan
from engine.runtime.scheduling import Resources


@dataclass(frozen=True, eq=False)
class Case:
    """A chain and the options of one row of results."""

    sweep: int  # counted from 1
    written: dict[str, Any]  # the keys and values of the file
    chain: Chain
    fingerprint: str
    task: str = "bound"
    runs: int = 10_000
    eps: float = 0.25
    confidence_level: float = 0.99
    x0: Any = None
    y0: Any = None
    lag: int | str | None = None
    coupling: str | None = None
    max_steps: int | None = None

    def __post_init__(self) -> None:
        """Refuse what the simulation would refuse, without its pilot runs."""
        x0, y0, lag = self.x0, self.y0, self.lag
        if self.task == "time":
            if x0 is not None:
                self._fitted.read_start("x0", x0)
            return
        if x0 is not None and y0 is None:
            y0, lag = x0, None  # a pair has the same checks, and needs no partner to be found
        if any(option is not None for option in (x0, y0, lag, self.coupling)):
            plan(self.chain, Resources(), x0, y0, lag, self.coupling)

    @property
    def scope(self) -> str:
        """What the case bounds: "worst", "start" or "pair"."""
        return "worst" if self.x0 is None else "start" if self.y0 is None else "pair"

    @property
    def size(self) -> int:
        """The states of a finite chain, or else the numbers in a state."""
        chain = self._fitted
        return chain.n_states if isinstance(chain, FiniteChain) else chain.state_size

    def seed(self, study_seed: int) -> int:
        """The seed of the runs. It depends on what is simulated, and not on how that is written."""
        chain = self._fitted
        starts = [
            chain.read_start("x0", start) for start in (self.x0, self.y0) if start is not None
        ]
        content = (
            study_seed,
            self.fingerprint,
            self.task,
            [
                (start.kind, None if start.array is None else start.array.tolist())
                for start in starts
            ],
            chain.choose_coupling(self.coupling) if starts else None,
            self.lag,
            self.max_steps,
        )
        return int(_digest(content), 16) % (1 << 53)  # exact in spreadsheets' and JSON's numbers

    def file(self, seed: int) -> str:
        """The name of the saved result, which holds no text of the user's."""
        stem = f"cases/{type(self.chain).__name__.lower()}-{seed:014x}"
        if self.lag == "auto":
            stem += "-auto"  # passes over the runs of 0.1.0, whose lag could be far too short
        if self.task == "bound":
            return f"{stem}-{self.runs}.npz"
        return f"{stem}-{_digest([self.eps, self.confidence_level])[:12]}.json"

    @property
    def _fitted(self) -> Chain:
        return as_chain(self.chain, self.x0, self.y0)


def describe(written: dict[str, Any]) -> str:
    """Put keys and values on one line, with long values cut short."""
    texts = {key: str(value) for key, value in written.items()}
    return ", ".join(
        f"{key}={text if len(text) <= 32 else f'{text[:12]}...{text[-17:]}'}"
        for key, text in texts.items()
    )


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
