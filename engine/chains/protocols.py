"""What a chain can do, beyond running a pair of copies."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from engine.runtime.kernel import Kernel


class WorstStart(NamedTuple):
    """A kernel and two starts whose meeting implies that of all starts."""

    kernel: Kernel
    x: np.ndarray
    y: np.ndarray
    method: str


Moves = Iterator[tuple[np.ndarray, np.ndarray]]


class Stage(NamedTuple):
    """One factor of a count: the chance that a draw from `chain` succeeds at `sites`."""

    chain: "SiteChain"
    sites: list[int]


class Reduction(NamedTuple):
    """A count, as exp(log_first) times the product of its stages to the power `sign`."""

    log_first: float
    sign: int
    length: int
    stage: Callable[[int], Stage]
