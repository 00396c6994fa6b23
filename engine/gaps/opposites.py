"""A first look at a chain: two opposite starts, followed until nothing tells them apart."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from engine.gaps import events
from engine.gaps.comparison import Comparison
from engine.gaps.large import is_large
from engine.runtime.batch import Batch
from engine.runtime.scheduling import Resources
from engine.runtime.seeds import PILOT_KEY

_PAIRS = 64
_FIRST_PAIRS = 12  # of a large state
_GROWTH = 1.4  # of the time, from one look to the next
_SHIFT = 1.0  # standard deviations between the means of a statistic, which tell the copies apart
_SLOW_SITE = 3  # standard errors
_SUSPECT = 2.2  # the same: five pairs that are all apart in one way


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
    if is_large(pair.chain):
        # So few pairs cannot prove that a site is slow, but they can show that none is.
        found, suspicion = _look(pair, origin, limit, resources, _FIRST_PAIRS)
        if suspicion < _SUSPECT and not found.stay_apart:
            return found
    return _look(pair, origin, limit, resources, _PAIRS)[0]


def _look(
    pair: Comparison, origin: np.ndarray, limit: int, resources: Resources, n_pairs: int
) -> tuple[Look, float]:
    """The look, and the standard errors by which the slowest site stands out in the end."""
    chain = pair.chain
    slow_sites = np.arange(0)
    reader = events.Reader.near(chain, origin, slow_sites)
    # No site of n stands this far out by chance, but seldom.
    standing_out = math.sqrt(2 * math.log(chain.state_size) + 8)
    in_threads = functools.partial(_in_threads, pair, n_pairs, resources)
    x, y = in_threads(lambda batch: pair.begin(batch)[:2], 0)
    now = 0
    end = min(max(chain.state_size // chain.updates_per_step, 2), limit)
    while True:
        x, y = in_threads(functools.partial(_advance, pair, x, y, now, end), end)
        # So few pairs fit in a byte, which keeps these sums fast.
        ours, theirs = (x == origin).view(np.int8), (y == origin).view(np.int8)
        differing = (ours ^ theirs).sum(axis=0, dtype=np.int8)
        z = (ours - theirs).sum(axis=0, dtype=np.int8) / np.sqrt(
            np.maximum(differing, 1), dtype=float
        )
        apart = z.max() > standing_out
        if apart:
            slow_sites = np.flatnonzero(z > _SLOW_SITE)
        apart |= events.shifts(reader(x)[None], reader(y)[None]).max() > _SHIFT
        if not apart or end == limit:
            # A part that is most of the state shows in the chain's statistics, with less noise.
            is_small = len(slow_sites) <= chain.state_size // 2
            return Look(end, bool(apart), slow_sites if is_small else slow_sites[:0]), z.max()
        now, end = end, min(math.ceil(_GROWTH * end), limit)


def _advance(
    pair: Comparison, x: np.ndarray, y: np.ndarray, now: int, end: int, batch: Batch
) -> tuple[np.ndarray, np.ndarray]:
    return next(pair.follow(batch, x[batch.runs], y[batch.runs], np.array([end]), now))


def _in_threads(
    pair: Comparison,
    n_pairs: int,
    resources: Resources,
    function: Callable[[Batch], Any],
    steps: int,
) -> list[np.ndarray]:
    """Both copies of every pair, as `function` gives them for a batch."""
    task = pair.task(function, PILOT_KEY, np.array([steps]))
    chunks = resources.local().chunks(task, n_pairs, label="pilot")
    return [np.concatenate(copy) for copy in zip(*chunks, strict=True)]
