"""Time jobs on request, with the engine of the working directory. It speaks lines of JSON."""

import contextlib
import functools
import json
import sys
from pathlib import Path

from benchmarks.timing import Job, calibrated, timed

SECONDS = 0.04


@functools.lru_cache(1)
def _warm(name: str) -> Job:
    import engine

    if Path(engine.__file__).parents[1] != Path.cwd():
        raise ImportError("this tree has no package named engine")
    from benchmarks.jobs import JOBS

    job = JOBS[name]()
    job.run(1, 0)
    return job


def _answer(name: str, count: int | None, seed: int) -> float:
    """The seconds of `count` runs; with no count, a count to use."""
    run = _warm(name).run
    return calibrated(run, SECONDS) if count is None else timed(run, count, seed)[1]


def main() -> None:
    for line in sys.stdin:
        try:
            with contextlib.redirect_stdout(sys.stderr):
                reply = {"value": _answer(**json.loads(line))}
        except (Exception, SystemExit) as error:  # an old revision can lack a job in any way
            reply = {"error": f"{type(error).__name__}: {error}".splitlines()[0][:100]}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
