"""`check_coupling`: tests that each copy of a coupling moves as the chain does."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.chains.base import Chain, as_chain
from engine.chains.custom.fitted import FittedChain
from engine.chains.custom.movement import first_move
from engine.chains.custom.step_work import FEW_RUNS, HELD_VALUES
from engine.chains.starts import Start
from engine.jobs.checks import screening
from engine.jobs.checks.events import hashes
from engine.jobs.checks.marginals import counting_work, coupled_and_plain
from engine.jobs.job import Job
from engine.runtime.batch import LANES, Batch
from engine.runtime.budget import PILOT_WORK
from engine.runtime.context import Context
from engine.runtime.scheduling import Task
from engine.support import arguments, wording
from engine.support.arguments import Coupling
from engine.support.progress import shown_as
from engine.support.result import Result
from engine.support.wording import show

# A gap of 0.02 is at least 5.7 standard errors in the screen, and 12.8 in the retest. A costly
# chain gets fewer pairs, and only then fewer draws at each.
_PAIRS = 96
_DRAWS = 40_960  # at each pair
_ROUNDS = 5  # of as many draws, in the retest of a suspect
_WORK = 25 * PILOT_WORK  # of one copy's draws at all pairs
_SHORT_LAG = 3  # steps that separate two copies of one start
_TIMES = 80  # at which a path is observed


@dataclass(frozen=True)
class Discrepancy(Result):
    """An event whose probability under the coupling is not that under a single step.

    Attributes
    ----------
    x, y : state
        The pair that the step was taken from.
    copy : {"x", "y"}
        The copy that moved wrongly.
    event : str
        The event, in words.
    coupled, single : float
        The event's share of `n_draws` coupled steps, and of as many single ones.
    n_draws : int
        The steps that were drawn of each kind.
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


@dataclass(frozen=True, repr=False)
class CouplingCheck(Result):
    """The verdict of `check_coupling`. A pass is evidence, not proof.

    Attributes
    ----------
    evidence : tuple of Discrepancy
        The strongest first.
    n_pairs, n_draws : int
        The pairs that were tested, and the steps that were drawn from each.
    false_alarm : float
        The probability, at most, that a valid coupling fails.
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

    def to_dict(self) -> dict[str, Any]:
        """Return `ok` and the attributes, as values that JSON can hold."""
        return {"ok": self.ok} | super().to_dict()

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


@shown_as("checking")
def check_coupling(
    chain: Chain,
    x0: Any,
    y0: Any,
    *,
    coupling: Coupling | None = None,
    check: bool = True,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> CouplingCheck:
    """Test both marginals of a coupling against the chain's single step.

    Unequal pairs are taken from coupled paths that begin at `x0` and `y0`, to cover as many states
    of each copy, and differences between them, as possible. Equal starts are first moved apart. At
    each pair, coupled steps are compared with independent single steps on many events, and the most
    suspicious events get Fisher's exact test on fresh draws. docs/own-chain.md gives its power.

    If the copies never differ, nothing can be tested and that is an error.

    Parameters
    ----------
    check : bool
        False skips only the quick test of a monotone chain's order.
    max_steps : int, optional
        How far the paths are followed.

    Returns
    -------
    CouplingCheck
        Its `ok` is False if a copy was found not to move as the chain does.

    Examples
    --------
    >>> import engine
    >>> check_coupling(engine.Hypercube(2), [0, 0], [1, 1], rng=0).ok
    True
    """
    if x0 is None or y0 is None:
        raise ValueError("x0 or y0 is None: pass two states, or engine.RANDOM")
    max_steps = arguments.optional_whole("max_steps", max_steps)
    context = Context.of(rng, workers, executor)
    chain = as_chain(chain, x0, y0, check=check)
    starts = chain.read_start("x0", x0), chain.read_start("y0", y0)
    job = Job(chain, "pair", starts, chain.choose_coupling(coupling)).tuned(context.budget)
    affordable = _WORK / (chain.work(1) + counting_work(chain))
    n_pairs = int(np.clip(affordable / _DRAWS, FEW_RUNS, _PAIRS))
    n_draws = int(np.clip(affordable / FEW_RUNS, LANES, _DRAWS))
    pairs = _covering(_visited(job, max_steps, context), n_pairs, context.key("pairs"))
    samplers = (functools.partial(coupled_and_plain, job, pair[None]) for pair in pairs)
    designs = [screening.Design(samples, 1, n_draws) for samples in samplers]
    evidence = []
    for i, copy, event, difference in screening.differences(chain, designs, _ROUNDS, context):
        x, y = map(chain.label, pairs[i])
        evidence.append(Discrepancy(x, y, copy, event, *difference))
    evidence.sort(key=lambda found: (found.p_value, -abs(found.coupled - found.single)))
    settings = screening.FALSE_ALARM, repr(chain), job.coupling, context.seed
    return CouplingCheck(tuple(evidence), len(pairs), n_draws, *settings)


def _visited(job: Job, max_steps: int | None, context: Context) -> np.ndarray:
    """Unequal pairs along coupled paths, with shape (pairs, 2, size)."""
    chain = job.chain
    all_steps = int(_WORK / chain.work(1))  # that the paths may take together
    sweeps = max(2000, 10 * chain.state_size) // chain.updates_per_step
    usual = max(min(sweeps, all_steps // 2), 20)
    end = usual if max_steps is None else max_steps
    affordable = all_steps // (min(end, usual) + 1)  # paths end at a meeting
    for jobs in _path_jobs(job, max(min(usual // 4, end), 1)):
        room = max(HELD_VALUES // (chain.state_size * len(jobs)), 16)  # pairs kept from each job
        n_paths = max(min(room // _TIMES, 3 * _PAIRS, affordable), 2)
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
    jobs = [Job(chain, "start", (x, x), job.coupling, steps) for steps in (_SHORT_LAG, lag)]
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
        _, places = np.unique(hashes(rows.reshape(len(rows), -1)), return_index=True)
        return np.sort(places)[:most].tolist()

    with np.errstate(over="ignore"):
        kinds = map(firsts, (pairs[:, 0], pairs[:, 1], pairs[:, 0] - pairs[:, 1]))
    turns = [i for turn in itertools.zip_longest(*kinds) for i in turn if i is not None]
    return pairs[list(dict.fromkeys(turns + firsts(pairs)))[:most]]
