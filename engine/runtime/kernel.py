"""A scheme with its compiled driver."""

import math
from typing import Any

from engine.support.memory import require_memory
from kernels import driver
from kernels.jit import compiled


class Kernel:
    """A scheme (see `kernels.driver`) with its compiled driver."""

    def __init__(self, scheme: Any, *, cache: bool = True) -> None:
        self.scheme, self._cache = scheme, cache
        self._function: Any = None

    @property
    def grain(self) -> int:
        """The fewest runs that keep it busy."""
        return getattr(self.scheme, "grain", self.scheme.cohort)

    def check_memory(self, threads: int) -> None:
        """Refuse a workspace that so many threads cannot have. Its pages are not touched."""
        try:
            size = sum(array.nbytes for array in self.scheme.workspace())
        except MemoryError as error:
            size = getattr(error, "_total_size", math.inf)
        require_memory(f"the runs of {threads} threads (see workers=)", size * threads)

    def __call__(self, *args: Any) -> None:
        args = self.scheme, self.scheme.workspace(), *args
        if self._function is None:
            self._function = compiled(driver.simulate, *args, cache=self._cache)
        self._function(*args)
