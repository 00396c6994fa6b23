"""Perfect samples from the stationary law, by coupling from the past (Propp and Wilson)."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from engine.runtime.batch import Batch
from engine.runtime.kernel import Kernel
from engine.support.errors import NoScopeError

if TYPE_CHECKING:
    from engine.chains.protocols import HasWorstStart, WorstStart


class Sampler:
    """Coupling from the past, with one of the `worst_couplings` of `chain`.

    Saved results store its `name`, so that must never change.
    """

    head_start = 16  # this one is not tried if the usual one coalesces with so many sweeps' work
    patience = math.inf  # the most steps of its pilot, at an effort of 1

    def __init__(self, chain: HasWorstStart, coupling: str) -> None:
        self.chain = chain
        self.coupling = coupling
        self.name = coupling

    @property
    def worst_start(self) -> WorstStart:
        return self.chain.worst_start(self.coupling)

    def applies(self) -> bool:
        """Whether the chain's settings allow this sampler. If not, `draw` says why."""
        try:
            _ = self.worst_start
        except NoScopeError:
            return False
        return True

    def work(self, steps: float) -> float:
        """The work of one try of that many steps."""
        return self.chain.work(steps, self.worst_start.kernel)

    def draw(
        self, batch: Batch, first: int, last: int, sites: Any = slice(None)
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a state for each run, and which of them are perfect samples.

        All starts are run for `first` steps, then for twice as many, and so on up to `last`, until
        they end in one state. If only some `sites` are wanted, only they need agree, which on a
        large graph is far sooner.
        """
        worst = self.worst_start
        if (forward := worst.kernel.forward) is not None:
            return _by_blocks(worst, forward, batch, _lengths(first, last), sites)
        return _by_doubling(worst, batch, _lengths(first, last), sites)


def _lengths(first: int, last: int) -> Iterator[int]:
    while first < last:
        yield first
        first *= 2
    yield last


def _by_doubling(
    worst: WorstStart, batch: Batch, lengths: Iterator[int], sites: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Every try ends at step 0, and replays the steps of the try before.

    A step's draws depend on its number alone, so the state is the same for every longer try, and
    the lengths change nothing but the cost.
    """
    kernel, low, high, method = worst
    if not kernel.replayable:
        raise NoScopeError(f"{method} cannot replay its steps, so its draws would be biased")
    states, y = batch.evolve(kernel, low, high, -next(lengths), 0)
    waiting = (states[:, sites] != y[:, sites]).any(axis=1)
    for length in lengths:
        if not waiting.any():
            break
        x, y = batch.only(waiting).evolve(kernel, low, high, -length, 0)
        states[waiting] = x
        waiting[waiting] = (x[:, sites] != y[:, sites]).any(axis=1)
    return states, ~waiting


def _by_blocks(
    worst: WorstStart, forward: Kernel, batch: Batch, lengths: Iterator[int], sites: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Every try is a block of new steps, which ends where the one before began.

    The bounds start afresh in each block, so the blocks are independent random maps that keep the
    stationary law. Once one is constant, the `forward` kernel takes its state through the later
    ones to step 0. The lengths must not depend on the run's own draws.
    """
    kernel, low, high, _ = worst
    states = batch.spread(low)
    waiting = np.ones(len(batch), bool)
    failures = []
    end = 0
    for length in lengths:
        x, y = batch.only(waiting).evolve(kernel, low, high, end - length, end)
        states[waiting] = x
        waiting[waiting] = (x[:, sites] != y[:, sites]).any(axis=1)
        if not waiting.any():
            break
        failures.append((waiting.copy(), end - length, end))
        end -= length
        sites = slice(None)  # a state that is to be carried must be known everywhere
    for failed, begin, end in reversed(failures):
        carried = failed & ~waiting
        x = states[carried]
        states[carried] = batch.only(carried).evolve(forward, x, x, begin, end)[0]
    return states, ~waiting
