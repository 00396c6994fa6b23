"""What only some chains can do. A chain subclasses the protocols that it follows."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from engine.chains.base import Chain
from engine.chains.from_the_past import Sampler
from engine.runtime.kernel import Kernel
from engine.support.errors import NoScopeError

Moves = Iterator[tuple[np.ndarray, np.ndarray]]


class WorstStart(NamedTuple):
    """A kernel and two starts whose meeting implies that of all starts."""

    kernel: Kernel
    x: np.ndarray
    y: np.ndarray
    method: str


class HasWorstStart(Chain):
    """It couples all starts at once, which gives the scope "worst" and coupling from the past."""

    worst_couplings: tuple[str, ...] = ("bounding",)  # a job names one; the default is first
    look_back_cost = 30  # if that is one of them: its update, in updates of a pair

    def require_worst_start(self) -> None:
        """Raise a `NoScopeError` if this chain's settings leave `worst_couplings` empty."""
        return

    def worst_start(self, name: str | None = None) -> WorstStart:
        """The named coupling of all starts; a `NoScopeError` if these settings have none."""
        self.require_worst_start()
        name = name or self.worst_couplings[0]
        if name not in self.worst_couplings:
            raise NoScopeError(f"{self!r} has no coupling of all starts named {name!r}")
        return self.remember(("worst start", name), lambda: self._worst_start(name))

    @abstractmethod
    def _worst_start(self, name: str) -> WorstStart:
        """Build one of `worst_couplings`."""

    def has_exact_sets(self) -> bool:
        """Whether its default coupling is known to end just when all starts have met."""
        return False

    def worst_start_meter(self) -> tuple[Kernel, int] | None:
        """If steps differ in cost: a kernel that counts look-ups, and those of its first step."""
        return None

    def exact_samplers(self) -> list[Sampler]:
        """Its ways of coupling from the past, the usual one first. Listing them costs nothing.

        A sampler may run another chain with the same stationary law. Its kernel must be replayable,
        or have a `forward` kernel.
        """
        return [Sampler(self, self.worst_couplings[0])]

    def exact_sampler(self, name: str = "") -> Sampler:
        """The sampler of that name, or else the usual one.

        A saved result may name another of the `worst_couplings` of the usual sampler's chain.
        """
        usual, *others = self.exact_samplers()
        if name in ("", usual.name):
            return usual
        return next((other for other in others if other.name == name), Sampler(usual.chain, name))


class Pairing(NamedTuple):
    """How a coupling joins the `moves` of two copies x and y at a site v."""

    # "monotone": one uniform picks both moves. "maximal": v gets one value as often as it can.
    # "race": the Gumbel-max trick, with noise that both copies share.
    law: Literal["monotone", "maximal", "independent", "race"]
    partners: Callable[..., np.ndarray] | None = None  # of (x, y, v): a new order for y's moves
    # For a random scan in which y may move at another site. Of the states, it gives the move of y
    # for each x, y and move of x, with the moves of all sites numbered in order.
    exchanges: Callable[[np.ndarray], np.ndarray] | None = None


class Enumerable(Chain):
    """Its states and moves can be listed, site by site, which gives `engine.exact`."""

    site_values: range
    scan: str  # "random" or "systematic"

    @abstractmethod
    def list_states(self, limit: int) -> np.ndarray | None:
        """Every state, or None if there are more than `limit`."""

    @abstractmethod
    def moves(self, states: np.ndarray, v: int) -> Moves:
        """The results of updating site v, and their probabilities, in the shared draw's order.

        They satisfy detailed balance with `log_weights`. A forbidden move is listed as staying put.
        """

    def step_matrix(self, states: np.ndarray) -> np.ndarray | None:
        """The transition matrix, if a step is not made of `moves`. It must have no zeros."""
        return None

    def pairing(self, coupling: str) -> Pairing | None:
        """The joint law of a named coupling, or None if `moves` cannot express it."""
        return None

    def log_weights(self, states: np.ndarray) -> np.ndarray:
        """The logarithm of each state's stationary probability, up to a constant."""
        return np.zeros(len(states))


class Unverified(Chain):
    """Its code is the user's, so a job tests its coupling and its draws before it trusts them."""

    is_checked: bool  # False if the user has asked for no such tests
