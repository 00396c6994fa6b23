"""Tests that a chain's steps leave the law of its stationary draws unchanged."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from engine.chains.base import Chain
from engine.chains.starts import Start
from engine.jobs.checks.marginal_events import Counts, Events, differences, events_between, strength
from engine.runtime.batch import LANES, Batch, Stream
from engine.runtime.scheduling import Resources, Task
from engine.runtime.seeds import PILOT_SEED, key_from

_HORIZONS = (1, 8, 64, 512, 4096, 32_768)  # a small fault in one step adds up over many
# The most to spend at each horizon:
_DRAWS = 16_384
_STEPS = 2_500_000
_VALUES = 1_000_000  # of states
_WORK = 3e8
# A small job's margin hides a slight fault, so its test may take less:
_LEAST_WORK = 1e8
_DRAWS_A_RUN = 8
_TRIAL_DRAWS = 512
_SUSPICIOUS = 3.2  # standard errors
_SUSPECTS = 2
_RETESTS = 8  # times as many draws, for each suspect
_DRIFT = 5  # this test's part of the pilot's seed; those before it are the marginal test's
_DESIGN, _SCREEN, _RETEST = range(3)  # its own parts, at each horizon


class _Probe(NamedTuple):
    steps: int
    n_draws: int
    events: Events


Horizons = tuple[tuple[int, int], ...]  # numbers of steps, each with its number of draws


def horizons_for(chain: Chain, start: Start, n_runs: int | None) -> Horizons:
    """The size of the test for a job of `n_runs`. If those are not known, it is the largest."""
    wanted = _DRAWS if n_runs is None else _DRAWS_A_RUN * n_runs
    most = min(_DRAWS, max(_VALUES / chain.state_size, LANES))
    horizons = []
    for steps in _HORIZONS:
        work = chain.work(steps) + 2 * chain.draw_work(start)
        affordable = min(max(wanted, _LEAST_WORK / work), _WORK / work)
        n = int(min(most, _STEPS / steps, affordable))
        if n < LANES and steps > 1:
            break
        horizons.append((steps, max(n, LANES)))
    return tuple(horizons)


def drift(chain: Chain, start: Start, horizons: Horizons) -> str:
    """Return the evidence that steps change the law of `start`, or "" if none is found.

    Draws are compared with independent draws that have taken some steps: see `differences`.
    """

    def total(function: Callable[[Batch], Any], n: int, steps: int, part: int) -> Any:
        key = key_from(PILOT_SEED, _DRIFT, steps, part)
        task = Task(function, key, LANES, 4 * chain.state_size)
        return Resources(1).total(task, n, "checking stationary=")

    def count(probe: _Probe, part: int) -> Counts:
        n = probe.n_draws * (_RETESTS if part == _RETEST else 1)
        return Counts(total(functools.partial(_hits, chain, start, probe), n, probe.steps, part), n)

    probes = []
    for steps, n in horizons:
        n_trial = min(max(n // 4, LANES // 2), _TRIAL_DRAWS)
        trial = total(functools.partial(_samples, chain, start, steps), n_trial, steps, _DESIGN)
        probes.append(_Probe(steps, n, events_between(*np.concatenate(trial, axis=1))))

    def recount(suspects: list[int]) -> Iterator[Counts]:
        return (count(probes[i], _RETEST) for i in suspects)

    screened = [count(probe, _SCREEN) for probe in probes]
    for i, event, (before, after), n, p in differences(screened, recount, _SUSPICIOUS, _SUSPECTS):
        steps, _, events = probes[i]
        return (
            f"the chance that {events.describe_state(event, chain.label)} is {before:.4f} in its "
            f"draws but {after:.4f} after {steps:,} step{'s' * (steps > 1)} {strength(n, p)}"
        )
    return ""


def _samples(chain: Chain, start: Start, steps: int, batch: Batch) -> list[np.ndarray]:
    """Draws, and independent draws after `steps`, in a list so that chunks can be joined."""
    before = chain.draw(start, batch.on(Stream.X_START))
    after = chain.advance(batch, chain.draw(start, batch.on(Stream.Y_START)), 0, steps)
    return [np.stack([before, after])]


def _hits(chain: Chain, start: Start, probe: _Probe, batch: Batch) -> np.ndarray:
    (samples,) = _samples(chain, start, probe.steps, batch)
    return np.array([probe.events.count(states) for states in samples])
