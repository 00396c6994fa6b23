"""Exact draws from the stationary law, by coupling from the past (Propp and Wilson)."""

import numpy as np

from engine.batch import Batch
from engine.chains.base import Chain


def from_the_past(
    chain: Chain, batch: Batch, first: int, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a state for each run, and which of them are exact draws.

    All starts are run from step -t to step 0, for t doubling from `first` up to `most`, until they
    end in one state. A step's draws depend on its number alone, so that state is the same for every
    larger t, and `first` changes nothing but the cost.
    """
    kernel, low, high, _ = chain._sampler()._worst()
    states, waiting, t = batch.spread(low), np.arange(len(batch)), min(first, most)
    while True:
        x, y = batch.only(waiting).evolve(kernel, low, high, -t, 0)
        states[waiting], waiting = x, waiting[(x != y).any(axis=1)]
        if not len(waiting) or t == most:
            return states, ~np.isin(np.arange(len(batch)), waiting)
        t = min(2 * t, most)
