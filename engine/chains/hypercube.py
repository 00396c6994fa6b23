"""Random walks on the hypercube."""

from fractions import Fraction
from typing import Any, Literal

import numpy as np

from engine._kernels.chains import hypercube
from engine._kernels.rng.draws import uniform
from engine._kernels.sites.serial import site_scan
from engine.chains.base import Record, remembered
from engine.chains.protocols import HasWorstStart, WorstStart
from engine.chains.starts import Start, vector_state
from engine.runtime.batch import Batch
from engine.runtime.kernel import Kernel
from engine.support import arguments
from engine.support.memory import require_memory


class Hypercube(HasWorstStart):
    """A random walk on {0, 1}^n. A state is an array of n bits; `RANDOM` draws fair ones.

    Parameters
    ----------
    n : int
        The dimension.
    walk : {"lazy", "active"}
        The lazy walk holds with probability 1/2, and the active walk with probability 1/(n+1).
        Otherwise they flip a uniform bit. Their couplings are "identity" and "cyclic".

    Examples
    --------
    >>> Hypercube(64)
    Hypercube(64, walk='lazy')
    """

    n: int
    walk: str
    kind = "Hypercube"
    reversible = True
    unit = "steps"
    state_dtype = np.uint8
    worst_couplings = ("worst pair",)

    def __init__(self, n: int, walk: Literal["lazy", "active"] = "lazy") -> None:
        n = arguments.whole("n", n, low=1, high=10**9)
        walk = arguments.choice("walk", walk, ("lazy", "active"))
        self._set(
            n=n, walk=walk, state_size=n, couplings=("identity" if walk == "lazy" else "cyclic",)
        )

    def __repr__(self) -> str:
        return f"Hypercube({self.n}, walk={self.walk!r})"

    @property
    def hold(self) -> Fraction:
        """The probability that a step flips no bit."""
        return Fraction(1, 2 if self.walk == "lazy" else self.n + 1)

    def to_record(self) -> Record:
        return Record({"n": self.n, "walk": self.walk}, {})

    def _read_state(self, name: str, value: Any) -> np.ndarray:
        return vector_state(name, value, self.n, range(2), "0 or 1")

    def _random(self, batch: Batch) -> np.ndarray:
        return batch.bits(self.n)

    def direct_draw(self) -> Start:
        return Start("random")

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros((1, self.n), self.state_dtype), np.ones((1, self.n), self.state_dtype)

    @remembered
    def pair_kernel(self, coupling: str) -> Kernel:
        if self.walk == "lazy":
            return Kernel(site_scan(hypercube.Lazy(uniform(2), self.n), self.n))
        return Kernel(site_scan(hypercube.Cyclic(uniform(1), self.n), self.n, choices=self.n + 1))

    @remembered
    def _jumps(self) -> Kernel:
        require_memory(f"the tables of {self!r}", 24 * self.n)
        return Kernel(hypercube.jumps(self.n, self.walk == "lazy"), replayable=False)

    def meeting(
        self, coupling: str, x: np.ndarray, y: np.ndarray
    ) -> tuple[Kernel, np.ndarray, np.ndarray]:
        distances = self.distance(x, y)[:, None]  # the meeting time depends on nothing else
        return self._jumps(), distances, distances

    def _worst_start(self, name: str) -> WorstStart:
        # The cyclic coupling is slowest from the largest odd distance, not from opposite corners.
        distance = self.n if self.walk == "lazy" else (self.n - 1) | 1
        method = f"the {self.couplings[0]} coupling from its worst pair, at distance {distance:,}"
        return WorstStart(self._jumps(), np.array([[distance]]), np.array([[distance]]), method)
