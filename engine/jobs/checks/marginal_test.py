"""Tests that each copy of a coupling moves as the chain does."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from engine.chains.base import Chain
from engine.chains.custom.fitted import FittedChain
from engine.chains.custom.movement import first_move
from engine.chains.protocols import direct_draw
from engine.chains.starts import Start
from engine.jobs.checks.marginal_events import Counts, Events, differences, events_for, strength
from engine.jobs.job import Job
from engine.runtime.batch import LANES, Batch, Stream
from engine.runtime.scheduling import Resources, Task
from engine.runtime.seeds import PILOT_SEED, key_from
from engine.support.result import Result
from engine.support.wording import show

_VALUES = 1 << 20  # of states, held at once
_BLOCK = 4096  # draws made at once
_TRIAL_DRAWS = 512
_PATHS = 256
_TIMES = 80  # at which a path is looked at
_VALUE_WORK = 500  # the work of a step that counts as much as one more value in a state
_FEWEST_RETESTS = 4
_FEWEST_PAIRS = 4
_SUSPICIOUS = 2.5  # standard errors, beyond which an event is tested again
_WALK, _ORDER, _DESIGN, _SCREEN, _RETEST, _SIFT = range(6)  # parts of a check, each with its key


class Effort(NamedTuple):
    """The most to spend. Large states get fewer pairs, and then fewer draws."""

    pairs: int
    draws: int  # at each pair
    suspects: int
    retests: int  # times as many draws, for each suspect
    values: float  # of states, in the draws of one copy at all pairs
    path_steps: float = math.inf  # in the search for pairs
    sifts: int = 0  # times as many draws, which may clear a suspect before its retest


# A gap of 0.02 is at least 5.7 standard errors in the full screen, and 12.8 in the retest.
FULL = Effort(96, 40_960, 12, 5, 1e8)
QUICK = Effort(32, 4096, 3, 24, 2e6, sifts=2)


@dataclass(frozen=True)
class Discrepancy(Result):
    """An event whose chance under the coupling is not its chance under a single step.

    Attributes
    ----------
    x, y : state
        The pair that the step was taken from.
    copy : {"x", "y"}
    event : str
    coupled, single : float
        The event's share of `n_draws` coupled steps, and of as many single ones.
    n_draws : int
    p_value : float
        Of Fisher's exact test, two-sided.
    """

    x: Any
    y: Any
    copy: str
    event: str
    coupled: float
    single: float
    n_draws: int
    p_value: float

    def __str__(self) -> str:
        return (
            f"from x={show(self.x)}, y={show(self.y)}, the chance that {self.event} is "
            f"{self.coupled:.4f} in a coupled step but {self.single:.4f} in a single step "
            + strength(self.n_draws, self.p_value)
        )


def quick_effort(steps: int) -> Effort:
    """The effort that takes about so many steps, up to that of a whole quick check."""
    draws = steps // 8  # each is three steps; choosing pairs and events, and retests, take the rest
    if draws >= QUICK.pairs * QUICK.draws:
        return QUICK
    pairs = max(draws // QUICK.draws, _FEWEST_PAIRS)
    draws = min(draws // pairs, QUICK.draws)
    return QUICK._replace(pairs=pairs, draws=draws, path_steps=steps / 16)


def quick_check(job: Job, max_steps: int | None, effort: Effort) -> tuple[Discrepancy, ...]:
    """A short check on the pilot's streams. A lone start stands in both places of `job`."""
    end = None if max_steps is None else min(max_steps, _horizon(job.chain, effort))
    return check(job, effort, end, PILOT_SEED, Resources(1))[0]


def _beginnings(job: Job, lag: int) -> Iterator[list[Job]]:
    """The ways in which runs begin. Each list is tried if those before gave no unequal pair."""
    chain = job.chain
    x, y = job.starts
    if job.scope == "pair" and (x.kind != "state" or x.identity != y.identity):
        yield [job]
    jobs = [Job(chain, "start", (x, x), job.coupling, steps) for steps in (3, lag)]
    if (partner := direct_draw(chain)) is not None:
        jobs.append(Job(chain, "start", (x, partner), job.coupling))
    yield jobs
    # A custom chain can be watched for a move that is too rare for those lags.
    if isinstance(chain, FittedChain) and (move := first_move(chain, x)) is not None:
        before, after = (Start("state", state[None]) for state in move)
        orders = (after, before), (before, after)
        yield [Job(chain, "pair", pair, job.coupling) for pair in orders]


def _affordable_steps(chain: Chain, effort: Effort) -> int:
    return int(min(effort.values * _VALUE_WORK / chain.work(1), effort.path_steps))


def _horizon(chain: Chain, effort: Effort) -> int:
    steps = max(2000, 10 * chain.state_size) // chain.updates_per_step
    return max(min(steps, _affordable_steps(chain, effort) // 2), 20)


def check(
    job: Job, effort: Effort, max_steps: int | None, seed: int, resources: Resources
) -> tuple[tuple[Discrepancy, ...], int, int]:
    """Return the evidence, strongest first, the number of pairs tested, and the draws at each."""
    chain = job.chain
    # A costly state gets fewer pairs. Only at the fewest pairs does it get fewer draws as well.
    cost = chain.state_size + 8 + chain.work(1) // _VALUE_WORK  # of a draw, in values
    n_pairs = int(np.clip(effort.values / (effort.draws * cost), _FEWEST_PAIRS, effort.pairs))
    draws = int(np.clip(effort.values / (_FEWEST_PAIRS * cost), LANES, effort.draws))
    # Draws are made in blocks that fit in memory. A block is one "run" of a task.
    block = min(max(_VALUES // chain.state_size, LANES), _BLOCK, draws)
    n_blocks = -(-draws // block)
    affordable = int(effort.values * _VALUE_WORK / chain.work(draws))
    repeats = min(max(affordable, _FEWEST_RETESTS), effort.retests)
    n_suspects = max(effort.suspects * n_pairs // effort.pairs, 2)

    def total(function: Callable[..., Any], n_runs: int, part: int, *args: Any) -> Any:
        work = functools.partial(function, job, block, *args)
        task = Task(work, key_from(seed, part), 1, 32 * chain.state_size)
        return resources.total(task, n_runs, "checking")

    # Comparison 2 * i is of the copy x at pair i, and comparison 2 * i + 1 is of its y.
    def recount(part: int, times: int, suspects: list[int]) -> list[Counts]:
        chosen = [probes[i // 2] for i in suspects]
        blocks = n_blocks * times
        hits = total(_count, len(chosen) * blocks, part, chosen, blocks)
        return [Counts(both[i % 2], blocks * block) for i, both in zip(suspects, hits, strict=True)]

    # Find pairs that runs visit, choose events at each, and count those events under both steps.
    pairs = _covering(_visited(job, max_steps, effort, seed, resources), n_pairs, seed)
    probes = total(_design, len(pairs), _DESIGN, pairs)
    hits = total(_count, len(pairs) * n_blocks, _SCREEN, probes, n_blocks)
    screened = [Counts(one, n_blocks * block) for both in hits for one in both]
    retest = functools.partial(recount, _RETEST, repeats)
    sift = functools.partial(recount, _SIFT, effort.sifts) if effort.sifts else None
    evidence = []
    for i, event, shares, n, p in differences(screened, retest, _SUSPICIOUS, n_suspects, sift):
        pair, side = divmod(i, 2)
        words = probes[pair][side].describe(event, "xy"[side], chain.label)
        x, y = map(chain.label, pairs[pair])
        evidence.append(Discrepancy(x, y, "xy"[side], words, *shares, n, p))
    evidence.sort(key=lambda found: (found.p_value, -abs(found.coupled - found.single)))
    return tuple(evidence), len(pairs), n_blocks * block


def _visited(
    job: Job, max_steps: int | None, effort: Effort, seed: int, resources: Resources
) -> np.ndarray:
    """Unequal pairs along coupled paths, with shape (pairs, 2, size)."""
    chain = job.chain
    horizon = _horizon(chain, effort)
    end = horizon if max_steps is None else max_steps
    reach = min(end, horizon) + 1  # paths end when their copies meet
    for jobs in _beginnings(job, max(min(horizon // 4, end), 1)):
        room = max(_VALUES // (chain.state_size * len(jobs)), 16)  # pairs kept from each job
        paths = min(room // _TIMES, _PATHS * effort.pairs // FULL.pairs)
        paths = max(min(paths, _affordable_steps(chain, effort) // reach), 2)
        times = np.geomspace(1, end + 1, min(room // paths, _TIMES)).round().astype(np.int64) - 1
        found: list[np.ndarray] = []
        for i, each in enumerate(jobs):
            walk = functools.partial(_unequal_pairs, each, np.unique(times))
            found += resources.chunks(Task(walk, key_from(seed, _WALK, i), 8), paths, label="paths")
        if len(visited := np.concatenate(found)):
            return visited
    raise ValueError(
        f"the copies of {chain!r} never differed, so there is no pair to test the coupling on: "
        "pass two unequal starts"
    )


def _unequal_pairs(job: Job, times: np.ndarray, batch: Batch) -> np.ndarray:
    seen = []
    for x, y in job.follow(batch, times):
        seen.append(np.stack([x, y], axis=1))
        if (x == y).all():
            break
    pairs = np.stack(seen, axis=1).reshape(-1, 2, x.shape[1])
    return pairs[(pairs[:, 0] != pairs[:, 1]).any(axis=1)]


def _covering(pairs: np.ndarray, most: int, seed: int) -> np.ndarray:
    """The first pair, then ones with a new x, y or difference in turn, then any new ones."""
    order = np.random.default_rng(key_from(seed, _ORDER) % (1 << 63)).permutation(len(pairs))
    pairs = np.concatenate([pairs[:1], pairs[order]])

    def firsts(rows: np.ndarray) -> list[int]:
        places: dict[bytes, int] = {}
        for i, row in enumerate(rows):
            places.setdefault(row.tobytes(), i)
            if len(places) == most:
                break
        return list(places.values())

    with np.errstate(over="ignore"):
        kinds = map(firsts, (pairs[:, 0], pairs[:, 1], pairs[:, 0] - pairs[:, 1]))
    turns = [i for turn in itertools.zip_longest(*kinds) for i in turn if i is not None]
    return pairs[list(dict.fromkeys(turns + firsts(pairs)))[:most]]


def _steps(job: Job, pair: Any, batch: Batch, first: int, n: int) -> list[tuple[Any, Any]]:
    """For each copy, its states after n coupled steps and n single ones, from run `first` on."""
    draws = Batch(batch.key, np.arange(first, first + n), batch.stop)
    x, y = pair[0][None], pair[1][None]
    coupled = draws.evolve(job.kernel, x, y, 0, 1)
    return [
        (coupled[0], job.chain.advance(draws.on(Stream.X_START), x, 0, 1)),
        (coupled[1], job.chain.advance(draws.on(Stream.Y_START), y, 0, 1)),
    ]


def _design(job: Job, block: int, pairs: np.ndarray, batch: Batch) -> list[list[Events]]:
    """The probe of each pair in the batch: the events to count, for each of its copies."""
    probes = []
    for run in batch.runs.tolist():
        x, y = pairs[run]
        xs, ys = _steps(job, (x, y), batch, run * block, min(block // 2, _TRIAL_DRAWS))
        probes.append([events_for(x, y, np.concatenate(xs)), events_for(y, x, np.concatenate(ys))])
    return probes


def _count(
    job: Job, block: int, probes: list[list[Events]], n_blocks: int, batch: Batch
) -> np.ndarray:
    """Counts by probe, by copy, by coupled or single step, and by event."""
    hits = np.zeros((len(probes), 2, 2, len(probes[0][0])), np.int64)
    for run in batch.runs.tolist():
        probe = probes[run // n_blocks]
        sides = _steps(job, [events.start for events in probe], batch, run * block, block)
        hits[run // n_blocks] += [[probe[i].count(states) for states in sides[i]] for i in range(2)]
    return hits
