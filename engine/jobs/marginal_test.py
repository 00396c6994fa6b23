"""Tests that each copy of a coupling moves as the chain does."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from engine.chains.base import Chain
from engine.chains.protocols import Unverified, direct_draw
from engine.chains.starts import Start
from engine.jobs.job import Job
from engine.jobs.marginal_events import FALSE_ALARM, Events, events_for, fisher, z_scores
from engine.runtime.batch import LANES, Batch, Stream
from engine.runtime.scheduling import Resources, Task
from engine.runtime.seeds import PILOT_SEED, key_from
from engine.support import wording
from engine.support.wording import show

_VALUES = 1 << 20  # of states, held at once
_BLOCK = 4096  # draws made at once
_TRIAL_DRAWS = 512
_PATHS, _TIMES = 256, 80
_SUSPICIOUS = 2.5  # standard errors
_VALUE_WORK = 500  # the work of a step that counts as much as one more value in a state
_FEWEST_RETESTS = 4


class _Effort(NamedTuple):
    """The most to spend. Large states get fewer pairs, and then fewer draws."""

    pairs: int
    draws: int  # at each pair
    suspects: int
    retests: int  # times as many draws, for each suspect
    values: float  # of states, in the draws of one copy at all pairs


# A gap of 0.02 is at least 5.7 standard errors in the full screen, and 12.8 in the retest.
FULL = _Effort(96, 40_960, 12, 5, 1e8)
_QUICK = _Effort(32, 4096, 3, 24, 2e6)


@dataclass(frozen=True)
class Discrepancy:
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
            f"({self.n_draws:,} draws each, p < {wording.round_up(max(self.p_value, 1e-300), 1)})"
        )


@dataclass(frozen=True, repr=False)
class CouplingCheck:
    """The verdict of `check_coupling`. A pass is evidence, not proof.

    Attributes
    ----------
    evidence : tuple of Discrepancy
        The strongest first.
    n_pairs, n_draws : int
        The pairs that were tested, and the steps that were drawn from each.
    false_alarm : float
        The chance, at most, that a valid coupling fails.
    chain, coupling : str
    seed : int
    """

    evidence: tuple[Discrepancy, ...]
    n_pairs: int
    n_draws: int
    false_alarm: float
    chain: str
    coupling: str
    seed: int

    @property
    def ok(self) -> bool:
        """Whether some pair was tested, and no marginal was found to be wrong."""
        return self.n_pairs > 0 and not self.evidence

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        summary = wording.lines(
            f"Check of the {self.coupling} coupling of {self.chain}",
            result="no marginal was found to be wrong" if self.ok else "a marginal is wrong",
            tested=f"{self.n_pairs:,} pairs, {self.n_draws:,} steps each, from seed {self.seed}",
            status=f"a valid coupling fails with probability at most {self.false_alarm:g}",
        )
        return "\n  - ".join([summary, *map(str, self.evidence[:3])])


def quick_check(job: Job, max_steps: int | None) -> CouplingCheck:
    """A short check on the pilot's streams. A lone start stands in both places of `job`."""
    end = None if max_steps is None else min(max_steps, _horizon(job.chain, _QUICK))
    return check(job, _QUICK, end, PILOT_SEED, Resources(1))


def _beginnings(job: Job, lag: int) -> Iterator[list[Job]]:
    """The ways in which runs begin. Each list is tried if those before gave no unequal pair."""
    chain, coupling = job.chain, job.coupling
    x, y = job.starts
    if job.scope == "pair" and (x.kind != "state" or x.identity != y.identity):
        yield [job]
    jobs = [Job(chain, "start", (x, x), coupling, steps) for steps in (3, lag)]
    if (partner := direct_draw(chain)) is not None:
        jobs.append(Job(chain, "start", (x, partner), coupling))
    yield jobs
    # A custom chain can be watched for a move that is too rare for those lags.
    if isinstance(chain, Unverified) and (move := chain.first_move(x)) is not None:
        before, after = (Start("state", state[None]) for state in move)
        yield [Job(chain, "pair", pair, coupling) for pair in ((after, before), (before, after))]


def _affordable_steps(chain: Chain, effort: _Effort) -> int:
    return int(effort.values * _VALUE_WORK / chain.work(1))


def _horizon(chain: Chain, effort: _Effort) -> int:
    steps = max(2000, 10 * chain.state_size) // chain.updates_per_step
    return max(min(steps, _affordable_steps(chain, effort) // 2), 20)


def check(
    job: Job, effort: _Effort, max_steps: int | None, seed: int, resources: Resources
) -> CouplingCheck:
    chain, coupling = job.chain, job.coupling
    cost = chain.state_size + 8 + chain.work(1) // _VALUE_WORK
    most = int(np.clip(effort.values / (effort.draws * cost), 4, effort.pairs))
    draws = int(np.clip(effort.values / (most * cost), LANES, effort.draws))
    draws = effort.draws if most > 4 else draws
    block = min(max(_VALUES // chain.state_size, LANES), _BLOCK, draws)
    blocks = -(-draws // block)
    repeats = int(
        np.clip(_affordable_steps(chain, effort) // draws, _FEWEST_RETESTS, effort.retests)
    )

    def each(function: Callable[..., Any], items: list[Any], count: int, part: int) -> list[Any]:
        work = _Blocks(functools.partial(function, chain, coupling), items, count, block)
        task = Task(work, key_from(seed, part), 1, 32 * chain.state_size)
        totals: list[Any] = [None] * len(items)
        for chunk in resources.chunks(task, len(items) * count, label="checking"):
            for i, result in chunk:
                totals[i] = result if totals[i] is None else totals[i] + result
        return totals

    horizon = _horizon(chain, effort)
    end = horizon if max_steps is None else max_steps
    for jobs in _beginnings(job, max(min(horizon // 4, end), 1)):
        if len(visited := _visited(jobs, end, effort, seed, resources)):
            break
    else:
        raise ValueError(
            f"the copies of {chain!r} never differed, so there is no pair to test the coupling on: "
            "pass two unequal starts"
        )
    pairs = _covering(visited, most, seed)
    probes = each(_design, list(pairs), 1, 2)
    scores = [
        (z[event], i, side, event)
        for i, sides in enumerate(each(_count, probes, blocks, 3))
        for side, z in enumerate(z_scores(sides, blocks * block))
        if z[event := int(z.argmax())] > _SUSPICIOUS
    ]
    suspects = sorted(scores, reverse=True)[: max(effort.suspects * most // effort.pairs, 2)]
    retests = each(_count, [probes[i] for _, i, _, _ in suspects], blocks * repeats, 4)
    evidence, n = [], blocks * block * repeats
    for (_, i, side, event), counts in zip(suspects, retests, strict=True):
        a, b = counts[side, :, event].tolist()
        if (p := fisher(a, b, n)) * len(suspects) <= FALSE_ALARM:
            words = probes[i][side].describe(event, "xy"[side], chain.label)
            x, y = map(chain.label, pairs[i])
            evidence.append(Discrepancy(x, y, "xy"[side], words, a / n, b / n, n, p))
    evidence.sort(key=lambda found: (found.p_value, -abs(found.coupled - found.single)))
    about = len(pairs), blocks * block, FALSE_ALARM, repr(chain), coupling, seed
    return CouplingCheck(tuple(evidence), *about)


def _visited(
    jobs: list[Job], end: int, effort: _Effort, seed: int, resources: Resources
) -> np.ndarray:
    """Unequal pairs along coupled paths, with shape (pairs, 2, size)."""
    found: list[np.ndarray] = []
    room = max(_VALUES // (jobs[0].chain.state_size * len(jobs)), 16)
    paths = int(np.clip(room // _TIMES, 2, _PATHS * effort.pairs // FULL.pairs))
    reach = min(end, _horizon(jobs[0].chain, effort)) + 1  # paths end when their copies meet
    paths = max(min(paths, _affordable_steps(jobs[0].chain, effort) // reach), 2)
    times = np.geomspace(1, end + 1, min(room // paths, _TIMES)).round().astype(np.int64) - 1
    for part, job in enumerate(jobs):
        task = Task(
            functools.partial(_unequal_pairs, job, np.unique(times)), key_from(seed, 0, part), 8
        )
        found += resources.chunks(task, paths, label="paths")
    return np.concatenate(found)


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
    order = np.random.default_rng(key_from(seed, 1) % (1 << 63)).permutation(len(pairs))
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


@dataclass(frozen=True)
class _Blocks:
    """Work in which a "run" is a block of draws for one item."""

    function: Callable[[Any, Batch], Any]
    items: list[Any]
    repeats: int  # blocks for each item
    size: int

    def __call__(self, batch: Batch) -> list[tuple[int, Any]]:
        results = []
        for run in batch.runs.tolist():
            block = Batch(batch.key, np.arange(self.size) + run * self.size, batch.stop)
            item = run // self.repeats
            results.append((item, self.function(self.items[item], block)))
        return results


def _steps(chain: Chain, coupling: str, pair: Any, batch: Batch) -> list[tuple[Any, Any]]:
    """For each copy, its states after coupled steps and after independent single steps."""
    x, y = pair[0][None], pair[1][None]
    coupled = batch.evolve(chain.pair_kernel(coupling), x, y, 0, 1)
    return [
        (coupled[0], chain.advance(batch.on(Stream.X_START), x, 0, 1)),
        (coupled[1], chain.advance(batch.on(Stream.Y_START), y, 0, 1)),
    ]


def _design(chain: Chain, coupling: str, pair: np.ndarray, batch: Batch) -> list[Events]:
    sides = _steps(chain, coupling, pair, batch.only(batch.runs < batch.runs[0] + _TRIAL_DRAWS))
    return [events_for(pair[i], pair[1 - i], np.concatenate(sides[i])) for i in range(2)]


def _count(chain: Chain, coupling: str, probe: list[Events], batch: Batch) -> np.ndarray:
    """Counts by copy, by coupled or single step, and by event."""
    sides = _steps(chain, coupling, [events.start for events in probe], batch)
    return np.array([[probe[i].count(states) for states in sides[i]] for i in range(2)])
