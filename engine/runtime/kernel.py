"""A scheme with its compiled driver."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from engine._kernels import driver
from engine._kernels.jit import compiled
from engine.support.memory import require_memory


@dataclass(eq=False)
class Kernel:
    """A scheme (see the driver in kernels/), and what may be done with it.

    Attributes
    ----------
    replayable : bool
        A step's draws depend on its number alone, and `evolve` takes the steps that `meet` does.
        So a span may be run in pieces, or begun further in the past.
    portable : bool
        All of its code is in kernels/, so it runs on a GPU and can be cached on disk.
    cpu_only : bool
        It has no form for a GPU, so it runs on the CPU even in a job with `device="cuda"`.
    update_work : float or None
        The work of one update of one run, if that is far from its chain's `update_work`.
    forward : Kernel or None
        For a bounding chain that is not replayable, because its draws depend on its own bounds: the
        kernel that moves one real copy through the steps that this kernel takes over the same span.
    in_groups : function or None
        Returns a faster scheme whose runs share their sites in groups, if it finds one.
    """

    scheme: Any
    replayable: bool = True
    portable: bool = True
    cpu_only: bool = False
    update_work: float | None = None
    forward: "Kernel | None" = None
    in_groups: Callable[[], Any] | None = None
    _function: Any = field(default=None, init=False)

    @property
    def min_batch(self) -> int:
        """The fewest runs that keep it busy."""
        return getattr(self.scheme, "min_batch", self.scheme.max_runs)

    @cached_property
    def grouped(self) -> "Kernel | None":
        """The kernel of `in_groups`. Its scheme has a `group_size`."""
        scheme = self.in_groups and self.in_groups()
        return None if scheme is None else Kernel(scheme)

    def check_memory(self, threads: int) -> None:
        """Refuse a workspace that so many threads cannot have. Its pages are not touched."""
        try:
            size = sum(array.nbytes for array in self.scheme.workspace())
        except MemoryError as error:
            size = getattr(error, "_total_size", math.inf)
        require_memory(f"the runs of {threads} threads (see workers=)", size * threads)

    def __call__(self, *args: Any) -> None:
        self.run(self.scheme, self.scheme.workspace(), *args)

    def run(self, *args: Any) -> None:
        """Call the driver with all of its arguments."""
        if self._function is None:
            self._function = compiled(driver.simulate, *args, cache=self.portable)
        self._function(*args)
