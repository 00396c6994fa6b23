"""Chooses the coupling of all starts, if the user has named none."""

import functools

import numpy as np

from engine._kernels.driver import UNMET
from engine.chains import look_back
from engine.jobs import pilot
from engine.jobs.job import Job, with_worst_start
from engine.runtime.batch import Batch
from engine.runtime.budget import PILOT_SHARE, PILOT_WORK
from engine.runtime.context import Context
from engine.runtime.scheduling import Task
from engine.runtime.seeds import PILOT_KEY

_EASY_SWEEPS = 100  # a coupling that meets within so many has no rival
_GAIN = 1.5  # look-back must meet so many times as soon
_FEWEST_RUNS = 4  # of each coupling, that are compared


def chosen(usual: Job, context: Context) -> Job:
    """Return the job with look-back if a pilot shows that it meets far sooner, or else `usual`.

    1. If one run of the usual coupling meets soon, that stays, and look-back is not even compiled.
    2. One run of look-back gets as many steps, and then twice as many, again and again, as long as
       each try leaves a quarter fewer sites undecided. So a hopeless chain costs little.
    3. If that run settles, the mean times of some runs of each coupling are compared.

    Nothing is tried on a GPU, or where the first of those tries would cost more than pilots may.
    """
    chain = with_worst_start(usual.chain)
    if look_back.NAME not in chain.worst_couplings or context.resources.device != "cpu":
        return usual
    limit = pilot.step_limit(usual, context.budget)
    easy = _EASY_SWEEPS * chain.sweep_steps
    affordable = PILOT_SHARE * PILOT_WORK * context.budget.effort
    if limit <= easy or chain.look_back_cost * chain.work(easy) > affordable:
        return usual

    def choose() -> str:
        if chain.has_exact_sets() or _mean_time(usual, context, 1, easy) < easy:
            return usual.coupling
        rival = Job.from_worst_start(chain, look_back.NAME)
        longest = min(limit, pilot.default_limit(rival, context.budget))
        if not (steps := _settles_within(rival, context, easy, longest)):
            return usual.coupling
        n_runs = min(max(int(affordable / rival.work(steps)), _FEWEST_RUNS), pilot.n_runs(usual))
        needed = _GAIN * _mean_time(rival, context, n_runs, longest)
        is_slow = _mean_time(usual, context, n_runs, int(2 * needed) + 1) > needed
        return (rival if is_slow else usual).coupling

    key = "worst coupling", limit, context.budget.effort
    return Job.from_worst_start(chain, chain.remember(key, choose))


def _mean_time(job: Job, context: Context, n_runs: int, limit: int) -> float:
    """The mean meeting time of a few pilot runs, each cut off at `limit`."""
    kernel, x, y, _ = job.worst_start
    meet = functools.partial(Batch.meet, kernel=kernel, x=x, y=y, max_steps=limit)
    times = _on_pilot(Task(meet, PILOT_KEY, kernel.min_batch), context, n_runs)
    return float(np.where(times == UNMET, limit, times).mean())


def _settles_within(job: Job, context: Context, steps: int, limit: int) -> int:
    """The steps, doubled from these up to `limit`, that leave no site undecided; or else 0."""
    kernel, x, y, _ = job.worst_start

    def undecided(steps: int, batch: Batch) -> np.ndarray:
        return np.not_equal(*batch.evolve(kernel, x, y, 0, steps)).sum(axis=1)

    before = x.size
    while True:
        steps = min(steps, limit)
        (left,) = _on_pilot(Task(functools.partial(undecided, steps), PILOT_KEY), context, 1)
        if not left:
            return steps
        if steps == limit or 4 * left > 3 * before:
            return 0
        before = left
        steps *= 2


def _on_pilot(task: Task[np.ndarray], context: Context, n_runs: int) -> np.ndarray:
    return np.concatenate(list(context.resources.local().chunks(task, n_runs, label="pilot")))
