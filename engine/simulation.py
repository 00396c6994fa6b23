"""`meeting_times`: the simulation that every upper bound rests on."""

from typing import Any

from engine import checks, pilot
from engine.batch import MOST_RUNS, key_from, seed_from
from engine.chains.base import Chain
from engine.jobs import Job
from engine.planning import plan
from engine.results import MeetingTimes
from engine.scheduling import Resources
from engine.tally import Tally


def meeting_times(
    chain: Chain,
    n_runs: int,
    *,
    x0: Any = None,
    y0: Any = None,
    lag: int | str | None = None,
    coupling: str | None = None,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> MeetingTimes:
    """Run independent couplings of a chain until they meet, and count the meeting times.

    By the coupling lemma, the chance of not having met after t steps bounds a total variation
    distance. The starts decide which, and the result carries that as its `scope`:

    ============ ========= ====================================================
    Given        Scope     Bounds the distance
    ============ ========= ====================================================
    neither      "worst"   to stationarity, from every start
    `x0`         "start"   to stationarity, from `x0`
    `x0`, `y0`   "pair"    between those two copies; it says nothing of mixing
    ============ ========= ====================================================

    Parameters
    ----------
    chain : Chain
    n_runs : int
        Choose it beforehand: stopping when the bound looks good voids its confidence.
    x0, y0 : state or engine.RANDOM, optional
    lag : int or "auto", optional
        With `x0` alone: couple with a copy that is `lag` steps ahead, in place of an exact
        stationary draw. The result is then an estimate, and never certified.
    coupling : str, optional
        One of ``chain.couplings``; the first by default.
    max_steps : int, optional
        Runs that have not met by then count as unmet. By default, at least 50 times the slowest
        run of a short pilot.
    rng : int or numpy.random.Generator, optional
        The seed. The counts depend on nothing else but the chain and the options above.
    workers : int, optional
        Threads; all cores by default.
    progress : bool, optional
        Show a bar on long work; by default, only in a terminal or a notebook.

    Raises
    ------
    NoMeetingError
        If the pilot's runs do not meet.

    Examples
    --------
    >>> import engine
    >>> times = engine.meeting_times(engine.Hypercube(64), 1_000_000, rng=0)
    >>> times.scope, 345 <= times.tv_bound().steps_to(0.25) <= 347
    ('worst', True)
    """
    n_runs = checks.whole("n_runs", n_runs, low=1, high=MOST_RUNS)
    max_steps = checks.optional_whole("max_steps", max_steps)
    seed, resources = seed_from(rng), Resources(workers, progress)
    return run(plan(chain, resources, x0, y0, lag, coupling), n_runs, max_steps, seed, resources)


def run(
    job: Job, n_runs: int, max_steps: int | None, seed: int, resources: Resources
) -> MeetingTimes:
    """Simulate a checked job."""
    max_steps = pilot.step_cap(job, resources) if max_steps is None else max_steps
    tally = sum(resources.chunks(job.task(key_from(seed), max_steps), n_runs), Tally())
    return MeetingTimes(tally.values, tally.counts, tally.n_unmet, max_steps, seed, job.claim())
