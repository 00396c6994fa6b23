"""Checkpoints: a saved result that grows, and that the same call takes up again."""

from dataclasses import replace
from pathlib import Path

from engine.jobs.job import Job
from engine.meeting import storage
from engine.meeting.result import MeetingTimes


def resume(
    path: Path, job: Job, n_runs: int, max_steps: int | None, seed: int | None
) -> MeetingTimes | None:
    """Return the runs of this job that `path` holds, if there is such a file.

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
        "other starts or coupling": saved._job is None or not _is_same(saved._job, job),
        f"a lag of {lag:,}, not {job.lag:,}": lag != job.lag,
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
        return saved  # it stands as it is, and `extend` refuses to add to it
    return replace(saved, claim=saved._job.claim())  # its caveats follow this call's `check`


def _is_same(saved: Job, job: Job) -> bool:
    """Whether the saved job is the one asked for. Format 1 named no coupling of all starts."""
    return _asked(saved) == _asked(job) and saved.coupling in ("", job.coupling)


def _asked(job: Job) -> tuple[object, ...]:
    """The user's part of a job. A computed stationary law may differ by a bit between machines."""
    starts = job.starts[:1] if job.scope == "start" else job.starts
    return job.scope, *(start.identity for start in starts)
