"""Tests that a chain's steps leave the law of its stationary draws unchanged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from engine.chains.base import Chain
from engine.chains.custom.step_work import HELD_VALUES
from engine.chains.starts import Start
from engine.jobs.checks import screening
from engine.jobs.checks.events import EventSet
from engine.runtime.batch import LANES, Batch, Stream
from engine.runtime.budget import PILOT_WORK
from engine.runtime.context import Context

_HORIZONS = (1, 8, 64, 512, 4096, 32_768)  # a small fault in one step adds up over many
_MOST_DRAWS = 16_384  # at each horizon
_MOST_STEPS = 2_500_000  # of those draws together
_ROUNDS = 8  # of as many draws, in the retest of a suspect

Sizes = tuple[tuple[int, int], ...]  # numbers of steps, each with its number of draws


@dataclass(frozen=True)
class _BeforeAndAfter:
    """Compares draws of `start` with independent ones that have taken some `steps`."""

    sides: ClassVar[tuple[str, ...]] = ("x",)
    chain: Chain
    start: Start
    steps: int
    n_draws: int

    def samples(self, batch: Batch, sides: Sequence[str]) -> screening.Samples:
        before = self.chain.draw(self.start, batch.on(Stream.X_START))
        others = self.chain.draw(self.start, batch.on(Stream.Y_START))
        return {"x": (before, self.chain.advance(batch, others, 0, self.steps))}

    def events(self, side: str, first: np.ndarray, second: np.ndarray) -> EventSet:
        both = np.concatenate([first, second])
        # Rank the coordinates by how far their quantiles have moved.
        with np.errstate(all="ignore"):  # a constant coordinate has no spread
            gaps = np.sort(first, axis=0).astype(float) - np.sort(second, axis=0)
            interest = np.nan_to_num(abs(gaps).mean(axis=0) / both.std(axis=0))
        return EventSet.of(side, first[0], both, interest)


def sizes_for(chain: Chain, start: Start, n_runs: int | None) -> Sizes:
    """Return the size of the test for a job of `n_runs`, or the largest if those are not known."""
    most = min(_MOST_DRAWS, max(HELD_VALUES // chain.state_size, LANES))
    share = PILOT_WORK / (len(_HORIZONS) + 1)  # for each horizon, and for the retest
    sizes = []
    for steps in _HORIZONS:
        work = chain.work(steps) + 2 * chain.draw_work(start)
        n = int(min(screening.wanted_draws(n_runs, work), most, share / work, _MOST_STEPS / steps))
        if n < LANES and steps > 1:
            break
        sizes.append((steps, max(n, LANES)))
    return tuple(sizes)


def drift(chain: Chain, start: Start, sizes: Sizes, context: Context) -> str:
    """Return the evidence that steps change the law of `start`, or "" if none is found."""
    designs = [_BeforeAndAfter(chain, start, *size) for size in sizes]
    for i, _, event, found in screening.differences(chain, designs, _ROUNDS, context):
        steps = designs[i].steps
        return (
            f"the chance that {event} is {found.first:.4f} in its draws but {found.second:.4f} "
            f"after {steps:,} step{'s' * (steps > 1)} "
            + screening.strength(found.n_draws, found.p_value)
        )
    return ""
