"""From a user's `rng` to the generator's keys."""

import zlib
from typing import Any

import numpy as np

from engine.support import arguments

SHORT_SEEDS = 1 << 53  # the seeds that we make are exact in spreadsheets and JSON readers too
LONGEST_SEED = 1 << 256


def seed_from(rng: Any) -> int:
    """Return the seed that reproduces a call: `rng` itself if it is an integer."""
    if np.isscalar(rng):
        return arguments.whole("rng", rng, high=LONGEST_SEED)
    try:
        return int(np.random.default_rng(rng).integers(SHORT_SEEDS))
    except (TypeError, ValueError):
        raise ValueError(f"rng={rng!r} is not valid: pass a seed or a NumPy generator") from None


def key_from(seed: int, *name: str | int) -> int:
    """Return the generator's key for a seed, or for a named or numbered part of its job."""
    parts = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in name]
    return int(np.random.SeedSequence(seed, spawn_key=parts).generate_state(2).view(np.int64)[0])


# Pilots use the same streams whatever the seed, so what they find can be cached with the chain.
# No job uses these streams.
PILOT_KEY = key_from(0, (1 << 32) - 1)
PILOT_SEED = PILOT_KEY % SHORT_SEEDS


def pilot_key(*name: str | int) -> int:
    """Return the key of a named pilot, whose runs are independent of every other's."""
    return key_from(PILOT_SEED, *name)
