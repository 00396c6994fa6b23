"""The laws that are compared: of a coupled copy, or of a stationary draw, with plain steps.

If a bound is too low by d at time t, the laws of the two copies at time t are wrong by d in all. So
they are compared at several times up to the length of the runs, over which a small fault adds up.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from engine.chains.base import Chain
from engine.chains.custom.step_work import CHECK_WORK, HELD_VALUES
from engine.chains.starts import Start
from engine.jobs import pilot
from engine.jobs.checks import screening
from engine.jobs.checks.screening import Design, Samples
from engine.jobs.job import Job, draw_work
from engine.runtime.batch import LANES, Batch, Stream
from engine.runtime.budget import PILOT_WORK
from engine.runtime.context import Context
from engine.runtime.scheduling import Resources, on_pilot
from engine.runtime.seeds import SHORT_SEEDS, pilot_key

_RATIO = 4  # of one time to the one before
_ROUNDS = 24  # of as many draws as its screen, in the retest of a suspect
_LONG = 16_384  # steps that stationary draws are followed for, if that is cheap
_MOST_DRAWS = 32_768  # at one time, unless the job's size pays for more
_VALUE_WORK = 500  # that is charged for each number in a state that is drawn and counted


class Runs(NamedTuple):
    """The runs that rest on a test: how many they are, and how long."""

    n: int
    mean: float = 0  # steps
    length: int = 0  # steps, that nearly all of them stay within


def require_marginals(job: Job, runs: Runs) -> None:
    """Refuse a `coupled_step` under which a copy is seen not to move as `step` does."""
    chain = job.chain
    sizes = schedule(runs, runs.length or _LONG, job.work(1), counting_work(chain))

    def test() -> str:
        # Starts may be costly to draw, so all times share some.
        work = chain.work(job.lag) + sum(draw_work(chain, start) for start in job.starts)
        n_pairs = min(CHECK_WORK / (work + counting_work(chain)), HELD_VALUES / chain.state_size)
        pairs = on_pilot(functools.partial(start_pairs, job), max(int(n_pairs), pilot.n_runs(job)))
        words = "{0:.4f} after {2} of coupled_step but {1:.4f} under step"
        samples = functools.partial(coupled_and_plain, job, pairs)
        return _evidence(chain, "Marginals", samples, sizes, words)

    if evidence := chain.remember(("coupling", job.identity, *sizes), test):
        raise ValueError(
            f"coupled_step is not a coupling of step, so it bounds nothing: {evidence}. Check "
            "that it changes x and y in place, each as step would, or leave it out for the "
            "automatic coupling. engine.check_coupling shows more."
        )


def start_pairs(job: Job, batch: Batch) -> np.ndarray:
    """The starts of the runs, with the shape (pairs, 2, size)."""
    starts = job.pairs(batch)[:2] if job.starts else (job.worst_start.x, job.worst_start.y)
    return np.stack([batch.spread(start) for start in starts], axis=1)


def require_stationary(chain: Chain, start: Start, runs: Runs) -> None:
    """Refuse draws whose law the steps are seen to change."""
    work = 2 * chain.draw_work(start) + counting_work(chain)
    sizes = schedule(runs, max(runs.length, _LONG), chain.update_work + chain.state_size, work)
    samples = functools.partial(_before_and_after, chain, start)
    words = "{:.4f} in its draws but {:.4f} after {}"
    test = functools.partial(_evidence, chain, "Stationarity", samples, sizes, words)
    if drift := chain.remember(("drift", *sizes), test):
        raise ValueError(
            f"stationary= does not draw from a law that step preserves: {drift}. Mend it, or "
            'leave it out and pass lag="auto" for an estimate.'
        )


def coupled_and_plain(job: Job, pairs: np.ndarray, steps: int, batch: Batch) -> list[Samples]:
    """Each copy after some coupled `steps`, and after as many plain ones.

    Every draw starts from a random one of the `pairs`, which have the shape (pairs, 2, size).
    """
    picks = batch.on(Stream.LAG).words(2) % np.uint64(len(pairs))
    x, y = (pairs[picks[:, 0], side] for side in range(2))
    coupled = batch.evolve(job.kernel, x, y, 0, steps)
    apart = pairs[0, 0] != pairs[0, 1]
    found = []
    for side, stream in enumerate((Stream.X_START, Stream.Y_START)):
        starts = pairs[picks[:, 1], side]
        plain = job.chain.advance(batch.on(stream), starts, 0, steps)
        found.append(Samples("xy"[side], coupled[side], plain, pairs[0, side], apart))
    return found


def _before_and_after(chain: Chain, start: Start, steps: int, batch: Batch) -> list[Samples]:
    """Draws of `start`, and independent ones that have taken some `steps`."""
    before = chain.draw(start, batch.on(Stream.X_START))
    others = chain.draw(start, batch.on(Stream.Y_START))
    after = chain.advance(batch, others, 0, steps)
    return [Samples("x", before, after, before[0])]


def _evidence(chain: Chain, name: str, samples: Any, sizes: list[Any], words: str) -> str:
    """The first difference that is confirmed, or "". `words` takes its shares and its time."""
    designs = [Design(samples, *size) for size in sizes]
    context = Context(pilot_key(name) % SHORT_SEEDS, Resources(workers=1))
    for i, _, event, found in screening.differences(chain, designs, _ROUNDS, context):
        steps = designs[i].steps
        shares = words.format(found.first, found.second, f"{steps:,} step{'s' * (steps > 1)}")
        return f"the chance that {event} is {shares} {screening.strength(*found[2:])}"
    return ""


def counting_work(chain: Chain) -> float:
    """Return the work of finding the events that a state is in."""
    return _VALUE_WORK * (chain.state_size + 8)


def schedule(runs: Runs, end: int, step_work: float, draw_work: float) -> list[tuple[int, int]]:
    """Return the times up to `end` at which laws are compared, each with its number of draws.

    A fault gives a false bound only if it outweighs the bound's margin, which few runs make wide.
    So a time gets four draws for each run while that is cheap, and otherwise an eighth of the work
    of the runs. A time beyond their length gets less, and is left out if that buys too few draws.

    Examples
    --------
    >>> schedule(Runs(10_000, mean=50, length=100), end=100, step_work=1e6, draw_work=0)
    [(1, 40000), (6, 10416), (25, 2500), (100, 625)]
    """
    found = []
    steps = max(end, 1)
    while steps:
        work = steps * step_work + draw_work
        is_within = steps <= runs.length
        cheap = min(PILOT_WORK / (8 if is_within else 32) / work, _MOST_DRAWS)
        paid = runs.n * runs.mean * step_work / (8 * work) if is_within else 0
        n = int(max(min(max(cheap, paid), 4 * runs.n), min(CHECK_WORK / work, _MOST_DRAWS)))
        if is_within or steps == 1 or n >= LANES:
            found.append((steps, max(n, LANES)))
        steps = steps // _RATIO or int(steps > 1)
    return found[::-1]
