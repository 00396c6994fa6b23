"""`meeting_times`: the simulation that every upper bound rests on."""

from typing import Any

from engine import checks, pilot
from engine.batch import MOST_RUNS, key_from, seed_from
from engine.chains.base import Chain
from engine.jobs import make_job
from engine.results import MeetingTimes
from engine.scheduling import Resources
from engine.tally import Tally


def meeting_times(
    chain: Chain,
    n_runs: int,
    *,
    x0: Any = None,
    y0: Any = None,
    coupling: str | None = None,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> MeetingTimes:
    """Run independent couplings of a chain until they meet."""
    n_runs = checks.whole("n_runs", n_runs, low=1, high=MOST_RUNS)
    seed, resources = seed_from(rng), Resources(workers, progress)
    job = make_job(chain, x0, y0, coupling)
    if max_steps is None:
        max_steps = pilot.step_cap(job, resources)
    max_steps = checks.whole("max_steps", max_steps)
    tally = sum(resources.chunks(job.task(key_from(seed), max_steps), n_runs), Tally())
    return MeetingTimes(tally.values, tally.counts, tally.n_unmet, max_steps, seed, job.claim())
