"""A proven bound on the distance to stationarity, as a curve over time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from engine.support import arguments
from engine.support.curves import as_steps, first_below, never_zero, plain
from engine.support.result import Result

SLACK = 1e-9  # by which a curve is raised and a rate lowered, to cover rounding


@dataclass(frozen=True, eq=False)
class Theorem(Result):
    """A bound on the distance to stationarity from every start; `proven` lists a chain's.

    Attributes
    ----------
    name : str
        The theorem, in words.

    Examples
    --------
    >>> theorem = geometric("contraction", rate=0.1, scale=10)
    >>> theorem.steps_to(0.25), round(theorem.upper(36), 3)
    (36, 0.225)
    """

    name: str
    _curve: Callable[[NDArray[np.int64]], NDArray[np.float64]] = field(repr=False)

    def upper(self, t: ArrayLike) -> Any:
        """Return the bound after `t` steps, rounded up and at most 1.

        A number gives a float, and an array an array of the same shape.
        """
        return plain(never_zero(self._curve(as_steps(t)) * (1 + SLACK)))

    def steps_to(self, eps: float) -> int | None:
        """Return the t at which `upper` falls to `eps`, or None if that is beyond 2**62."""
        return first_below(self.upper, arguments.fraction("eps", eps))

    def to_dict(self) -> dict[str, Any]:
        """Return the `name`, and the bound `upper` at some `times`, as values that JSON can hold.

        The times are those at which it falls to 1/2, 1/4, and so on to 2**-20.
        """
        reached = {self.steps_to(0.5**k) for k in range(1, 21)}
        times = sorted(t for t in reached if t is not None)
        return {"name": self.name, "times": times, "upper": self.upper(times).tolist()}


def geometric(name: str, rate: float, scale: float = 1, block: int = 1) -> Theorem:
    """The bound ``scale * (1 - rate) ** (t // block)``."""
    return Theorem(name, partial(_geometric, rate, scale, block))


def _geometric(rate: float, scale: float, block: int, t: NDArray[np.int64]) -> NDArray[np.float64]:
    return np.exp(np.log(scale) + special.xlog1py(t // block, -rate))
