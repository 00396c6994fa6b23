"""`meeting_times`: the simulation that every upper bound rests on, and its checkpoints."""

import contextlib
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.chains import look_back
from engine.chains.base import Chain, as_chain
from engine.jobs import pilot
from engine.jobs.groups import Groups
from engine.jobs.job import Job
from engine.jobs.planning import plan
from engine.meeting import storage
from engine.meeting.result import MeetingTimes
from engine.runtime.batch import MOST_RUNS
from engine.runtime.context import Context
from engine.runtime.scheduling import Resources
from engine.runtime.seeds import key_from
from engine.runtime.summaries import Tally
from engine.support import arguments, files
from engine.support.arguments import Coupling, Device, Lag
from engine.support.progress import shown_as

_CHECKPOINT_SECONDS = 2.0


@shown_as("meeting times")
def meeting_times(
    chain: Chain,
    n_runs: int,
    *,
    x0: Any = None,
    y0: Any = None,
    lag: Lag | None = None,
    coupling: Coupling | None = None,
    grouped: bool = False,
    check: bool = True,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    device: Device = "cpu",
    executor: Any = None,
    checkpoint: files.PathLike | None = None,
    progress: bool | None = None,
) -> MeetingTimes:
    """Run independent couplings of a chain until they meet, and count the meeting times.

    By the coupling lemma, the probability of not having met after t steps bounds a total
    variation distance. The starts decide which, and the result carries that as its `scope`:

    - With neither start, "worst": the distance to stationarity from every start.
    - With `x0`, "start": the distance to stationarity from `x0`.
    - With `x0` and `y0`, "pair": the distance between those two copies. It says nothing of mixing.

    Parameters
    ----------
    n_runs : int
        Choose it beforehand: stopping when the bound looks good voids its confidence.
    x0, y0 : state or engine.RANDOM, optional
        The starts of the two copies. `engine.RANDOM` draws a fresh one for each run.
    lag : int or "auto", optional
        With `x0` alone: couple with a copy that is `lag` steps ahead, in place of a perfect
        sample. The result is then an estimate, and never certified. "auto" gives
        none if `x0` does not meet a distant start.
    coupling : str, optional
        One of ``chain.couplings``, or with no `x0` of ``chain.worst_couplings``; the first by
        default. With no `x0`, a pilot takes "look-back" instead if that meets far sooner.
    grouped : bool
        True lets 32 or 64 runs share their random sites, which is several times as fast for
        thousands of runs. The band allows for that, but stops further above 0. It applies to
        single-site updates under random scan, with no lag; the result's `grouped` says if it did.
    max_steps : int, optional
        Runs that have not met by then count as unmet. By default, at least 50 times the slowest
        run of a short pilot. It is also the cap on perfect samples and on the choice of a lag.
    rng : int or numpy.random.Generator, optional
        The seed. The counts depend on nothing else but the chain and the options above.
    checkpoint : str or path, optional
        A file that holds the runs so far, and at the end the saved result. The same call resumes
        from it, and adopts its seed if `rng` is None. A second job on it is refused meanwhile.

    Returns
    -------
    MeetingTimes
        How many runs met at each time. Its `tv_bound()` gives the bound.

    Raises
    ------
    NoMeetingError
        If the pilot's runs do not meet.

    References
    ----------
    Levin and Peres (2017), Markov Chains and Mixing Times, second edition.

    Huber (2004), Perfect sampling using bounding chains.

    Biswas, Jacob and Vanetti (2019), Estimating convergence of Markov chains with L-lag couplings.

    Examples
    --------
    >>> import engine
    >>> times = engine.meeting_times(engine.Hypercube(64), 1_000_000, rng=0)
    >>> times.scope, 345 <= times.tv_bound().steps_to(0.25) <= 347
    ('worst', True)
    """
    n_runs = arguments.whole("n_runs", n_runs, low=1, high=MOST_RUNS)
    context = Context.of(rng, workers, executor, max_steps, device=device)
    path = None if checkpoint is None else files.as_path("checkpoint", checkpoint)
    resources = context.resources
    with files.reserved(path) if path else contextlib.nullcontext():
        chain = as_chain(chain, x0, y0, check=check)
        single = plan(chain, context, x0, y0, lag, coupling, n_runs=n_runs)
        if device == "cuda" and not single.kernel.portable:
            raise ValueError(f"device='cuda' cannot run {chain!r}: use device='cpu'")
        if device == "cuda" and single.kernel.cpu_only:
            raise ValueError(
                f"coupling={single.coupling!r} runs only on the CPU: use device='cpu', or leave "
                "it out"
            )
        job = single.grouped() if grouped else single
        if device == "cuda" and job.group_size > 1:
            raise ValueError("a GPU gives each run a thread of its own: leave out grouped=True")
        asked_seed = None if rng is None else context.seed
        saved = path and _resume(path, job, coupling, n_runs, context.max_steps, asked_seed)
        if saved:
            return saved if saved.n_runs == n_runs else extend(saved, n_runs, resources, path)
        return run(job, n_runs, pilot.step_cap(single, context), context.seed, resources, path)


def extend(
    times: MeetingTimes, n_runs: int, resources: Resources, path: Path | None = None
) -> MeetingTimes:
    """Go on with a result's job until it has `n_runs`."""
    if times.seed is None:
        raise ValueError("these times were made elsewhere, so more must be made there")
    if times._job is None:
        raise ValueError("this result lacks its chain: read it with engine.load(path, chain=...)")
    if change := times._changed_streams():
        raise ValueError(f"this result {change}: it can be used as it is, but not extended")
    if n_runs == times.n_runs:
        return times
    earlier = Tally(times.values, times.counts, times.n_unmet)
    if times._groups is not None:  # one that is not whole is run again: its runs cannot begin apart
        earlier = times._groups.whole()
    return run(times._job, n_runs, times.max_steps, times.seed, resources, path, earlier)


def run(
    job: Job,
    n_runs: int,
    max_steps: int,
    seed: int,
    resources: Resources,
    path: Path | None = None,
    earlier: Tally = Tally(),  # noqa: B008 (it is immutable)
) -> MeetingTimes:
    """Simulate a checked job, after the `earlier` runs, saving to `path` as it goes."""

    def result(tally: Tally) -> MeetingTimes:
        groups = Groups(job.group_size, tally) if job.group_size > 1 else None
        runs = tally if groups is None else groups.runs()
        counts = runs.values, runs.counts, runs.n_unmet
        times = MeetingTimes(*counts, max_steps, seed, job.claim(), job, groups)
        if path:
            times.save(path)
        return times

    tally = earlier
    due = 0.0  # the first chunk is saved at once, which shows that the file can be written
    chunks = resources.chunks(job.task(key_from(seed), max_steps), n_runs, earlier.n_runs)
    try:
        with contextlib.closing(chunks):
            for chunk in chunks:
                tally += chunk
                if path and time.monotonic() > due:
                    result(tally)
                    due = time.monotonic() + _CHECKPOINT_SECONDS
        return result(tally)
    except KeyboardInterrupt:
        if tally is not earlier:
            result(tally)
        raise


def _resume(
    path: Path, job: Job, coupling: str | None, n_runs: int, max_steps: int | None, seed: int | None
) -> MeetingTimes | None:
    """Return the runs of this job that the checkpoint holds, if there is such a file.

    A cap or a seed of None is taken from the file.
    """
    if not path.exists() or not path.stat().st_size:
        return None
    try:
        saved = storage.load(path, job.chain)
    except ValueError as error:
        raise ValueError(f"the checkpoint is left as it is; use another path. {error}") from None
    lag = saved.claim.lag or 0
    differences = {
        "other starts or coupling": saved._job is None or not _is_same(saved._job, job, coupling),
        f"a lag of {lag:,}, not {job.lag:,}": lag != job.lag,
        f"grouped={saved.grouped}": saved.grouped != (job.group_size > 1),
        f"seed {saved.seed}": seed not in (None, saved.seed),
        f"max_steps={saved.max_steps}": max_steps not in (None, saved.max_steps),
        f"{saved.n_runs:,} runs already": saved.n_runs > n_runs,
    }
    if any(differences.values()):
        found = "; ".join(name for name, differs in differences.items() if differs)
        raise ValueError(
            f"{path} is the checkpoint of a different job ({found}), and is left as it is: "
            "use another path for this one"
        )
    if saved._job is None or saved._changed_streams():
        return saved  # it can be used, but `extend` refuses to add to it
    return replace(saved, claim=saved._job.claim())  # its caveats follow this call's `check`


def _is_same(saved: Job, job: Job, asked: str | None) -> bool:
    """Whether the saved job is the one asked for, apart from the choices that pilots make."""
    # Format 1 named no coupling of all starts. A pilot's choice of a rule follows a colon.
    couplings = {"", job.coupling.partition(":")[0]}
    if job.scope == "worst" and asked is None:
        couplings = {"", Job.from_worst_start(job.chain).coupling, look_back.NAME}
    n_given = 1 if job.scope == "start" else 2  # a computed partner may differ between machines
    ours, theirs = ([start.identity for start in each.starts[:n_given]] for each in (job, saved))
    is_accepted = saved.coupling.partition(":")[0] in couplings
    return is_accepted and saved.scope == job.scope and ours == theirs
