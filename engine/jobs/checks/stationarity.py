"""Tests that a chain's steps leave the law of its stationary draws unchanged."""

from typing import NamedTuple

import numpy as np

from engine.chains.base import Chain
from engine.chains.starts import Start
from engine.jobs.checks import screening
from engine.jobs.checks.marginal_events import Events
from engine.runtime.batch import LANES, Batch, Stream
from engine.runtime.budget import PILOT_WORK
from engine.runtime.context import Context

_HORIZONS = (1, 8, 64, 512, 4096, 32_768)  # a small fault in one step adds up over many
_MOST_DRAWS = 16_384  # at each horizon
_MOST_STEPS = 2_500_000  # of those draws together

Sizes = tuple[tuple[int, int], ...]  # numbers of steps, each with its number of draws


class _BeforeAndAfter(NamedTuple):
    """Compares draws of `start` with independent ones that have taken some `steps`."""

    chain: Chain
    start: Start
    steps: int
    n_draws: int

    def samples(self, batch: Batch) -> screening.Samples:
        before = self.chain.draw(self.start, batch.on(Stream.X_START))
        others = self.chain.draw(self.start, batch.on(Stream.Y_START))
        return [(before, self.chain.advance(batch, others, 0, self.steps))]

    def events(self, trial: screening.Samples) -> list[Events]:
        ((before, after),) = trial
        both = np.concatenate([before, after])
        # Rank the coordinates by how far their quantiles have moved.
        with np.errstate(all="ignore"):  # a constant coordinate has no spread
            gaps = np.sort(before, axis=0).astype(float) - np.sort(after, axis=0)
            interest = np.nan_to_num(abs(gaps).mean(axis=0) / both.std(axis=0))
        return [Events.of("x", before[0], both, interest)]


def sizes_for(chain: Chain, start: Start, n_runs: int | None) -> Sizes:
    """Return the size of the test for a job of `n_runs`, or the largest if those are not known."""
    sizes = []
    for steps in _HORIZONS:
        work = chain.work(steps) + 2 * chain.draw_work(start)
        affordable = screening.affordable_draws(chain, work, PILOT_WORK / len(_HORIZONS))
        wanted = screening.wanted_draws(n_runs, work)
        n = int(min(wanted, affordable, _MOST_DRAWS, _MOST_STEPS / steps))
        if n < LANES and steps > 1:
            break
        sizes.append((steps, max(n, LANES)))
    return tuple(sizes)


def drift(chain: Chain, start: Start, sizes: Sizes, context: Context, rounds: int = 8) -> str:
    """Return the evidence that steps change the law of `start`, or "" if none is found."""
    experiments = [_BeforeAndAfter(chain, start, *size) for size in sizes]
    for i, _, event, found in screening.differences(chain, experiments, rounds, context):
        steps = experiments[i].steps
        return (
            f"the chance that {event} is {found.first:.4f} in its draws but {found.second:.4f} "
            f"after {steps:,} step{'s' * (steps > 1)} "
            + screening.strength(found.n_draws, found.p_value)
        )
    return ""
