"""Checkpoints: a saved result that grows, and that the same call takes up again."""

from pathlib import Path

from engine import storage
from engine.jobs import Job
from engine.results import MeetingTimes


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
    differences = {
        "starts, coupling or lag": saved._job is None or _asked(saved._job) != _asked(job),
        f"seed {saved.seed}": seed not in (None, saved.seed),
        f"max_steps={saved.max_steps}": max_steps not in (None, saved.max_steps),
        f"{saved.n_runs:,} runs already": saved.n_runs > n_runs,
    }
    if any(differences.values()):
        found = "; ".join(name for name, differs in differences.items() if differs)
        raise ValueError(
            f"{path} is the checkpoint of a different job ({found}), and is left as it is: "
            "repeat its call, or use another path"
        )
    return saved


def _asked(job: Job) -> tuple[object, ...]:
    """The user's part of a job. A computed stationary law may differ by a bit between machines."""
    starts = job.starts[:1] if job.scope == "start" else job.starts
    return job.scope, job.coupling, job.lag, *(start.identity for start in starts)
