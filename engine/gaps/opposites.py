"""A first look at a chain: two opposite starts, followed until nothing tells them apart."""

import functools
import math
from typing import NamedTuple

import numpy as np

from engine.gaps import events
from engine.gaps.comparison import Comparison
from engine.runtime.batch import Batch
from engine.runtime.scheduling import Resources
from engine.runtime.seeds import PILOT_KEY

_PAIRS = 64
_FIRST_SWEEPS = 8
_SHIFT = 1.0  # standard deviations between the means of a statistic, which tell the copies apart
_SLOW_SITE = 3  # standard errors


class Look(NamedTuple):
    """How long opposite starts are told apart, and by which sites in the end."""

    horizon: int
    stay_apart: bool
    slow_sites: np.ndarray


def look(pair: Comparison, origin: np.ndarray, limit: int, resources: Resources) -> Look:
    """Follow the pair for at most `limit` steps. Its first copy starts at or near `origin`.

    Each site is watched as well as the chain's statistics. A small slow part, such as a clique or
    a hub, hardly moves a statistic of the whole state, but its own sites stay apart.
    """
    chain = pair.chain
    slow_sites = np.arange(0)
    reader = events.Reader.near(chain, origin, slow_sites)
    # No site of n stands this far out by chance, but seldom.
    standing_out = math.sqrt(2 * math.log(chain.state_size) + 8)
    sweep = max(chain.state_size // chain.updates_per_step, 1)
    end = min(_FIRST_SWEEPS * sweep, limit)
    while True:
        t = np.unique([end // 4, end // 2, 3 * end // 4, end])
        task = pair.task(functools.partial(_watch, pair, reader, t), PILOT_KEY, t)
        readings, counts = zip(*resources.local().chunks(task, _PAIRS, label="pilot"), strict=True)
        ours, theirs = np.concatenate(readings, axis=2).swapaxes(0, 1)
        surplus, differing = sum(counts).swapaxes(0, 1)
        z = surplus / np.sqrt(np.maximum(differing, 1))
        by_site = z.max(axis=1) > standing_out
        if by_site.any():
            slow_sites = np.flatnonzero(z[by_site][-1] > _SLOW_SITE)
        apart = by_site | (events.shifts(ours, theirs).max(axis=1) > _SHIFT)
        if not apart[-1] or end == limit:
            horizon = t[min(np.flatnonzero(apart).max(initial=-1) + 1, len(t) - 1)]
            # A part that is most of the state shows in the chain's statistics, with less noise.
            is_small = len(slow_sites) <= chain.state_size // 2
            return Look(
                max(int(horizon), 1), bool(apart[-1]), slow_sites[: None if is_small else 0]
            )
        end = min(end * (2 if end < 64 * sweep else 4), limit)


def _watch(
    pair: Comparison, reader: events.Reader, t: np.ndarray, batch: Batch
) -> tuple[np.ndarray, np.ndarray]:
    """The readings; and by site, how much more often our copy is at the origin, and just one is."""
    readings = []
    counts = []
    for x, y in pair.follow(batch, t)[0]:
        ours, theirs = x == reader.origin, y == reader.origin
        readings.append([reader(x), reader(y)])
        counts.append([ours.sum(axis=0) - theirs.sum(axis=0), (ours != theirs).sum(axis=0)])
    return np.array(readings), np.array(counts)
