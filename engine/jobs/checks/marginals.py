"""Tests that each copy of a coupling moves as the chain does."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from engine.chains.base import Chain
from engine.chains.custom.fitted import FittedChain
from engine.chains.custom.movement import first_move
from engine.chains.custom.step_work import FEW_RUNS, HELD_VALUES
from engine.chains.starts import Start
from engine.jobs.checks import screening
from engine.jobs.checks.events import EventSet
from engine.jobs.job import Job
from engine.runtime.batch import LANES, Batch, Stream
from engine.runtime.budget import PILOT_WORK
from engine.runtime.context import Context
from engine.runtime.scheduling import Task
from engine.support.result import Result
from engine.support.wording import show

SHORT_LAG = 3  # steps that separate two copies of one start
_PATHS_A_PAIR = 3  # that are followed to find the pairs to test
_TIMES = 80  # at which a path is observed
_VALUE_WORK = 500  # that is charged for each number in a state that is drawn and counted


class Effort(NamedTuple):
    """The most to spend. A costly chain gets fewer pairs, and only then fewer draws at each."""

    pairs: int
    draws: int  # at each pair
    rounds: int  # of as many draws, in the retest of a suspect
    work: float  # of one copy's draws at all pairs
    total_draws: float = math.inf  # at all pairs, for a small job


# A gap of 0.02 is at least 5.7 standard errors in the full screen, and 12.8 in the retest.
FULL = Effort(pairs=96, draws=40_960, rounds=5, work=25 * PILOT_WORK)
QUICK = Effort(pairs=32, draws=4096, rounds=24, work=PILOT_WORK / 2)


@dataclass(frozen=True)
class Discrepancy(Result):
    """An event whose probability under the coupling is not that under a single step.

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
            + screening.strength(self.n_draws, self.p_value)
        )


@dataclass(frozen=True, eq=False)
class _OneStep:
    """Compares each copy after a coupled step from `pair` with that copy after a single step."""

    sides: ClassVar[tuple[str, ...]] = ("x", "y")
    job: Job
    pair: np.ndarray
    n_draws: int

    def samples(self, batch: Batch, sides: Sequence[str]) -> screening.Samples:
        starts = self.pair[:1], self.pair[1:]
        coupled = batch.evolve(self.job.kernel, *starts, 0, 1)
        copies = zip(self.sides, starts, coupled, (Stream.X_START, Stream.Y_START), strict=True)
        return {
            side: (ends, self.job.chain.advance(batch.on(stream), start, 0, 1))
            for side, start, ends, stream in copies
            if side in sides
        }

    def events(self, side: str, first: np.ndarray, second: np.ndarray) -> EventSet:
        start = self.pair[self.sides.index(side)]
        ends = np.concatenate([first, second])
        # Couplings go wrong where the copies differ, and only a coordinate that moves can show it.
        interest = (ends != start).mean(axis=0) * (1 + 3 * (self.pair[0] != self.pair[1]))
        return EventSet.of(side, start, ends, interest)


def quick_effort(chain: Chain, job_steps: float | None) -> Effort:
    """Return the whole quick check, unless a job of so many steps cannot show a slight fault."""
    # A draw is three steps. Finding pairs, choosing events and retesting take up to five more.
    total = screening.wanted_draws(job_steps, chain.work(8))
    return QUICK if total >= QUICK.pairs * QUICK.draws else QUICK._replace(total_draws=total)


def compare_marginals(
    job: Job, effort: Effort, max_steps: int | None, context: Context
) -> tuple[tuple[Discrepancy, ...], int, int]:
    """Return the evidence, strongest first, the number of pairs tested, and the draws at each.

    The pairs come from coupled paths of `max_steps`, or by default of the `horizon`.
    """
    chain = job.chain
    draw_work = chain.work(1) + _VALUE_WORK * (chain.state_size + 8)
    total = min(effort.work / draw_work, effort.total_draws)
    n_pairs = int(np.clip(total / effort.draws, FEW_RUNS, effort.pairs))
    n_draws = int(np.clip(total / FEW_RUNS, LANES, effort.draws))
    rounds = int(np.clip(effort.work / chain.work(n_draws), FEW_RUNS, effort.rounds))

    pairs = _covering(_visited(job, effort, max_steps, context), n_pairs, context.key("pairs"))
    designs = [_OneStep(job, pair, n_draws) for pair in pairs]
    evidence = []
    for i, side, event, difference in screening.differences(chain, designs, rounds, context):
        x, y = map(chain.label, pairs[i])
        evidence.append(Discrepancy(x, y, side, event, *difference))
    evidence.sort(key=lambda found: (found.p_value, -abs(found.coupled - found.single)))
    return tuple(evidence), len(pairs), n_draws


def horizon(chain: Chain, effort: Effort) -> int:
    """Return how far paths are followed: ten sweeps or more, if that is affordable."""
    steps = max(2000, 10 * chain.state_size) // chain.updates_per_step
    return max(min(steps, _path_steps(chain, effort) // 2), 20)


def _path_steps(chain: Chain, effort: Effort) -> int:
    """The steps that all paths together may take."""
    return int(min(effort.work / chain.work(1), effort.total_draws / 2))


def _visited(job: Job, effort: Effort, max_steps: int | None, context: Context) -> np.ndarray:
    """Unequal pairs along coupled paths, with shape (pairs, 2, size)."""
    chain = job.chain
    usual = horizon(chain, effort)
    end = usual if max_steps is None else max_steps
    affordable = _path_steps(chain, effort) // (min(end, usual) + 1)  # paths end at a meeting
    for jobs in _path_jobs(job, max(min(usual // 4, end), 1)):
        room = max(HELD_VALUES // (chain.state_size * len(jobs)), 16)  # pairs kept from each job
        n_paths = max(min(room // _TIMES, _PATHS_A_PAIR * effort.pairs, affordable), 2)
        times = np.geomspace(1, end + 1, min(room // n_paths, _TIMES)).round().astype(np.int64) - 1
        found: list[np.ndarray] = []
        for i, each in enumerate(jobs):
            follow = functools.partial(_unequal_pairs, each, np.unique(times))
            task = Task(follow, context.key("paths", i), 8)
            found += context.resources.chunks(task, n_paths, label="paths")
        if len(visited := np.concatenate(found)):
            return visited
    raise ValueError(
        f"the copies of {chain!r} never differed, so there is no pair to test the coupling on: "
        "pass two unequal starts"
    )


def _path_jobs(job: Job, lag: int) -> Iterator[list[Job]]:
    """Ways to begin the paths. Each list is tried if those before it gave no unequal pair."""
    chain = job.chain
    x, y = job.starts
    if job.scope == "pair" and (x.kind != "state" or x.identity != y.identity):
        yield [job]
    jobs = [Job(chain, "start", (x, x), job.coupling, steps) for steps in (SHORT_LAG, lag)]
    if (partner := chain.direct_draw()) is not None:
        jobs.append(Job(chain, "start", (x, partner), job.coupling))
    yield jobs
    # A custom chain can be run until a move that is too rare for those lags.
    if isinstance(chain, FittedChain) and (move := first_move(chain, x)) is not None:
        before, after = (Start("state", state[None]) for state in move)
        orders = (after, before), (before, after)
        yield [Job(chain, "pair", pair, job.coupling) for pair in orders]


def _unequal_pairs(job: Job, times: np.ndarray, batch: Batch) -> np.ndarray:
    seen = []
    for x, y in job.follow(batch, times):
        seen.append(np.stack([x, y], axis=1))
        if (x == y).all():
            break
    pairs = np.stack(seen, axis=1).reshape(-1, 2, x.shape[1])
    return pairs[(pairs[:, 0] != pairs[:, 1]).any(axis=1)]


def _covering(pairs: np.ndarray, most: int, key: int) -> np.ndarray:
    """Pick up to `most` of the pairs, as unlike as they can be.

    After the first come, in turn, one with a new x, one with a new y and one with a new difference.
    """
    order = np.random.default_rng(key % (1 << 63)).permutation(len(pairs))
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
