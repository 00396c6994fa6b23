"""The options that every part of a call shares."""

from dataclasses import dataclass, field, replace
from typing import Any

from engine.runtime.budget import Budget
from engine.runtime.scheduling import Resources
from engine.runtime.seeds import key_from, seed_from


@dataclass(frozen=True)
class Context:
    """A call's seed, where its runs are made, and what it may spend."""

    seed: int = 0
    resources: Resources = field(default_factory=Resources)
    budget: Budget = field(default_factory=Budget)

    @classmethod
    def of(
        cls,
        rng: Any,
        workers: int | None,
        executor: Any,
        max_steps: int | None = None,
        *,
        effort: float = 1,
        device: str = "cpu",
    ) -> "Context":
        """Check the arguments of a public call."""
        budget = Budget(effort, max_steps)
        return cls(seed_from(rng), Resources(workers, executor, device), budget)

    @property
    def max_steps(self) -> int | None:
        """The limit on a run that the user has set, if any."""
        return self.budget.max_steps

    def key(self, *name: str | int) -> int:
        """The generator's key for the named part of the call. Parts are independent."""
        return key_from(self.seed, *name)

    def limited(self, max_steps: int | None) -> "Context":
        """The same context with another limit on a run, or with none."""
        return replace(self, budget=replace(self.budget, max_steps=max_steps))
