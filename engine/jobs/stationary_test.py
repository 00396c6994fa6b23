"""Tests that a chain's steps leave the law of its stationary draws unchanged."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from engine.chains.base import Chain
from engine.chains.starts import Start
from engine.jobs.marginal_events import FALSE_ALARM, Events, events_between, fisher, z_scores
from engine.runtime.batch import LANES, Batch, Stream
from engine.runtime.scheduling import Resources, Task
from engine.runtime.seeds import PILOT_SEED, key_from
from engine.support import wording

_HORIZONS = (1, 8, 64, 512, 4096, 32_768)  # a small fault in one step adds up over many
# The most to spend at each horizon:
_DRAWS = 16_384
_STEPS = 2_500_000
_VALUES = 1_000_000  # of states
_WORK = 3e8
_TRIAL_DRAWS = 512
_SUSPICIOUS = 3.2  # standard errors
_SUSPECTS = 2
_RETESTS = 8  # times as many draws, for each suspect


class _Suspect(NamedTuple):
    z: float
    steps: int
    n_draws: int
    events: Events
    event: int


def drift(chain: Chain, start: Start) -> str:
    """Return the evidence that steps change the law of `start`, or "" if none is found.

    Draws are compared with independent draws that have taken some steps, on many events. The most
    suspicious get Fisher's exact test on fresh draws, so a stationary law is accused with
    probability at most `FALSE_ALARM`.
    """
    suspects = []
    for steps in _HORIZONS:
        work = chain.work(steps) + 2 * chain.draw_work(start)
        n = int(min(_DRAWS, _STEPS / steps, max(_VALUES / chain.state_size, LANES), _WORK / work))
        if n < LANES and steps > 1:
            break
        n = max(n, LANES)
        trial = functools.partial(_samples, chain, start, steps)
        n_trial = min(max(n // 4, LANES // 2), _TRIAL_DRAWS)
        events = events_between(*np.concatenate(_chunks(chain, trial, n_trial, steps, 0), axis=1))
        (z,) = z_scores(_counts(chain, start, steps, events, n, 1)[None], n)
        if z.max() > _SUSPICIOUS:
            suspects.append(_Suspect(z.max(), steps, n, events, int(z.argmax())))
    suspects.sort(key=lambda suspect: -suspect.z)
    for _, steps, n_draws, events, event in suspects[:_SUSPECTS]:
        n = n_draws * _RETESTS
        before, after = _counts(chain, start, steps, events, n, 2)[:, event].tolist()
        if (p := fisher(before, after, n)) * _SUSPECTS <= FALSE_ALARM:
            return (
                f"the chance that {events.describe_state(event, chain.label)} is {before / n:.4f} "
                f"in its draws but {after / n:.4f} after {steps:,} step{'s' * (steps > 1)} "
                f"({n:,} draws each, p < {wording.round_up(max(p, 1e-300), 1)})"
            )
    return ""


def _samples(chain: Chain, start: Start, steps: int, batch: Batch) -> np.ndarray:
    """Draws, and independent draws after `steps`."""
    before = chain.draw(start, batch.on(Stream.X_START))
    after = chain.advance(batch, chain.draw(start, batch.on(Stream.Y_START)), 0, steps)
    return np.stack([before, after])


def _counts(
    chain: Chain, start: Start, steps: int, events: Events, n: int, part: int
) -> np.ndarray:
    """How many of `n` draws are in each event, before `steps` and after."""

    def count(batch: Batch) -> np.ndarray:
        return np.array([events.count(states) for states in _samples(chain, start, steps, batch)])

    return np.sum(_chunks(chain, count, n, steps, part), axis=0)


def _chunks(
    chain: Chain, function: Callable[[Batch], np.ndarray], n: int, *part: int
) -> list[np.ndarray]:
    task = Task(function, key_from(PILOT_SEED, 5, *part), LANES, 4 * chain.state_size)
    return list(Resources(1).chunks(task, n, label="checking stationary="))
