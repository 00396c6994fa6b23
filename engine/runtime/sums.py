"""Sums of real numbers over runs, whose rounding does not depend on the sizes of chunks."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from engine.runtime.batch import LANES


@dataclass(frozen=True)
class Sums:
    """Each block of `LANES` runs is summed alone, and the blocks are then added one by one.

    A task that returns these needs a grain that is a multiple of `LANES`.
    """

    blocks: np.ndarray  # a row for each block, and a column for each quantity

    @classmethod
    def of(cls, quantities: Iterable[np.ndarray]) -> "Sums":
        """Sum each quantity, which has a value or a row for each run of a chunk."""
        sums = [np.add.reduceat(values, np.arange(0, len(values), LANES)) for values in quantities]
        return cls(np.column_stack(sums))

    @property
    def total(self) -> np.ndarray:
        return np.cumsum(self.blocks, axis=0)[-1]  # `sum` would choose an order of its own

    def __add__(self, later: "Sums") -> "Sums":
        return Sums(np.vstack([self.total, later.blocks]))
