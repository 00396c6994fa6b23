"""Exact draws from the stationary law, by coupling from the past (Propp and Wilson)."""

from typing import Any

import numpy as np

from engine.chains.protocols import HasWorstStart
from engine.runtime.batch import Batch
from engine.support.errors import NoScopeError


def from_the_past(
    chain: HasWorstStart, batch: Batch, first: int, most: int, sites: Any = slice(None)
) -> tuple[np.ndarray, np.ndarray]:
    """Return a state for each run, and which of them are exact draws.

    All starts are run from step -t to step 0, for t doubling from `first` up to `most`, until they
    end in one state. A step's draws depend on its number alone, so that state is the same for every
    larger t, and `first` changes nothing but the cost. If only some `sites` are wanted, only they
    need agree, which on a large graph is far sooner.
    """
    kernel, low, high, method = chain.sampler().worst_start()
    if not kernel.replayable:
        raise NoScopeError(f"{method} cannot replay its steps, so its draws would be biased")
    states = batch.spread(low)
    waiting = np.arange(len(batch))
    t = min(first, most)
    while True:
        x, y = batch.only(waiting).evolve(kernel, low, high, -t, 0)
        states[waiting] = x
        waiting = waiting[(x[:, sites] != y[:, sites]).any(axis=1)]
        if not len(waiting) or t == most:
            drawn = np.ones(len(batch), bool)
            drawn[waiting] = False
            return states, drawn
        t = min(2 * t, most)
