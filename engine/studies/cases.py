"""One point of a sweep's grid, and the seed and file name that its content gives it."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine._kernels.jit import source_hash
from engine.chains.base import Chain, as_chain
from engine.chains.protocols import Unverified
from engine.chains.starts import RANDOM, Start
from engine.jobs.job import scope_of
from engine.jobs.planning import plan
from engine.readers.families import kind_of
from engine.runtime.context import Context
from engine.runtime.seeds import SHORT_SEEDS
from engine.tasks import TASKS, Call

_ENGINE = Path(__file__).parents[1]
_FIRST_CHECK = 64  # a user's coupling is checked as for so many runs, and again when it runs


@dataclass(frozen=True, eq=False)
class Case:
    """A chain and the options of one row of results."""

    sweep: int  # counted from 1
    written: dict[str, Any]  # the keys and values of the file
    chain: Chain
    fingerprint: str
    built_from: tuple[str, ...]  # the keys of `written` that made the chain
    size_key: str  # the one among them that is its size, or "" for the chain's own size
    task: str
    runs: int  # this field and those below are the `OPTIONS`
    eps: float
    confidence_level: float
    x0: Any
    y0: Any
    lag: int | str | None
    coupling: str | None
    grouped: bool
    max_steps: int | None
    effort: float
    rel_error: float

    def __post_init__(self) -> None:
        """Refuse what the simulation would refuse, without its pilot runs."""
        options = {"x0": self.x0, "y0": self.y0, "lag": self.lag, "coupling": self.coupling}
        if self.task == "time":
            if self.x0 is not None:
                self._fitted.read_start("x0", self.x0)
        elif any(option is not None for option in options.values()):
            if self.scope == "start":  # a pair has the same checks, and needs no perfect samples
                options.update(y0=self.x0, lag=None)
            plan(self.chain, Context(), **options, n_runs=_FIRST_CHECK, bounds_tv=False)

    @property
    def call(self) -> Call:
        return TASKS[self.task]

    @property
    def scope(self) -> str:
        """What the case bounds: "worst", "start" or "pair"."""
        return scope_of(self.x0, self.y0)

    @property
    def size(self) -> int:
        """The n that plots are drawn against."""
        return self.written[self.size_key] if self.size_key else self._fitted.scale[0]

    @property
    def family(self) -> str:
        """The kind of its graph. Each kind is fitted separately."""
        return kind_of(self.written.get("graph", ""))

    @property
    def size_noun(self) -> str:
        """What `size` counts: "sites", "states", or a parameter's name."""
        return self.size_key.rpartition(".")[2] or self._fitted.scale[1]

    def seed(self, study_seed: int) -> int:
        """The seed of the runs. It depends on what is simulated, and not on how that is written."""
        chain = self._fitted
        starts = [chain.read_start("x0", x) for x in (self.x0, self.y0) if x is not None]
        content = (
            study_seed,
            self.fingerprint,
            self.task,
            [(x.kind, None if x.array is None else x.array.tolist()) for x in starts],
            chain.choose_coupling(self.coupling) if starts else self.coupling,
            self.lag,
            self.max_steps,
            *["grouped"] * self.grouped,
        )
        return int(_digest(content), 16) % SHORT_SEEDS

    def file(self, seed: int) -> str:
        """The name of the saved result, which holds no text of the user's."""
        stem = f"cases/{self.chain.kind.lower()}-{seed:014x}"
        if self.lag == "auto":
            stem += "-auto"  # so that 0.1.0's file, whose lag could be far too short, is not read
        if self.task == "bound":
            return f"{stem}-{self.runs}.npz"
        asked = [self.rel_error if self.task == "count" else self.eps, self.confidence_level]
        asked += [] if self.effort == 1 else [self.effort]
        return f"{stem}-{_digest(asked)[:12]}.json"

    def stamp(self) -> str:
        """What its runs depend on besides its file's name: the code, and any timed costs."""
        chain = self._fitted
        costs = [chain.update_work]
        if isinstance(chain, Unverified):
            starts = chain.direct_draw(), Start("random") if self.x0 is RANDOM else None
            costs += [chain.draw_work(start) for start in starts if start is not None]
        return _digest([source_hash(_ENGINE), costs])

    @property
    def _fitted(self) -> Chain:
        return as_chain(self.chain, self.x0, self.y0)


def describe(written: dict[str, Any], sign: str = "=") -> str:
    """Put keys and values on one line, with long values cut short."""
    texts = {key: str(value) for key, value in written.items()}
    return ", ".join(
        f"{key}{sign}{text if len(text) <= 32 else f'{text[:12]}...{text[-17:]}'}"
        for key, text in texts.items()
    )


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
