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
_RUNS = 4  # of each coupling, that are compared


def chosen(usual: Job, context: Context) -> Job:
    """Return the job with look-back if a pilot shows that it meets far sooner, or else `usual`.

    1. If one run of the usual coupling meets soon, that stays, and look-back is not even compiled.
    2. One run of look-back gets a share of a pilot's work. It gets twice as much, again and again,
       as long as that halves its undecided sites. So a hopeless chain costs little.
    3. If that run settles, a few runs of each coupling are compared.
    """
    chain = with_worst_start(usual.chain)
    if look_back.NAME not in chain.worst_couplings or context.resources.device != "cpu":
        return usual
    limit = pilot.step_limit(usual, context.budget)
    easy = _EASY_SWEEPS * chain.sweep_steps
    work = PILOT_SHARE * PILOT_WORK * context.budget.effort

    def choose() -> Job:
        # Where the work would not even buy an easy run of the usual coupling, nothing is tried.
        if limit <= easy or usual.work(easy) > work or _times(usual, context, 1, easy)[0] < easy:
            return usual
        rival = Job.from_worst_start(chain, look_back.NAME)
        if not (steps := _settles_within(rival, context, int(work / rival.work(1)), limit)):
            return usual
        needed = _GAIN * _times(rival, context, _RUNS, 2 * steps).mean()
        is_slow = _times(usual, context, _RUNS, int(2 * needed)).mean() > needed
        return rival if is_slow else usual

    return chain.remember(("worst coupling", limit, work), choose)


def _times(job: Job, context: Context, n_runs: int, limit: int) -> np.ndarray:
    """The meeting times of a few pilot runs, cut off at `limit`."""
    kernel, x, y, _ = job.worst_start
    meet = functools.partial(Batch.meet, kernel=kernel, x=x, y=y, max_steps=limit)
    times = _on_pilot(Task(meet, PILOT_KEY, kernel.min_batch), context, n_runs)
    return np.where(times == UNMET, limit, times)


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
        if steps == limit or 2 * left > before:
            return 0
        before = left
        steps *= 2


def _on_pilot(task: Task[np.ndarray], context: Context, n_runs: int) -> np.ndarray:
    return np.concatenate(list(context.resources.local().chunks(task, n_runs, label="pilot")))
