"""A small chain of the contract suite, beside its naive model."""

from dataclasses import dataclass

import naive

import engine


@dataclass
class Case:
    name: str
    chain: object
    model: naive.Model
    x: tuple
    y: tuple
    horizon: int = 30
    has_worst: bool = True

    @property
    def fitted(self):
        """The chain as the engine runs it: a start gives a custom one the shape of its states."""
        return self.chain.for_starts(self.start(self.x))

    @property
    def couplings(self):
        """Those that the model knows. Automatic couplings have tests of their own."""
        names = [name for name in self.chain.couplings if name != "automatic"]
        return names[:1] if "custom" in names else names

    def start(self, state):
        """A state as users write it."""
        return state[0] if isinstance(self.chain, engine.FiniteChain) else state

    def row(self, state):
        """A state as kernels hold it."""
        return self.fitted.read_start("x0", self.start(state)).array
