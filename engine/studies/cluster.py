"""Whole cases on a cluster's workers, since a small case has too few runs to share out.

A worker gives a case a short while, in a folder of its own, and sends back the files. A case that
is not finished by then goes on from those, with its runs shared among all the workers.
"""

import contextlib
import pickle
import queue
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from engine._kernels.rng.versions import VERSIONS
from engine.runtime import executors
from engine.runtime.journal import OutOfTimeError
from engine.runtime.scheduling import BACKLOG, Resources
from engine.studies.cases import Case
from engine.studies.outcomes import Outcome, Work, find
from engine.support import files

_SECONDS = 20.0  # that a worker gives a case


def attempts(cases: list[Work], resources: Resources) -> Iterator[tuple[Case, Outcome]]:
    """Send out each case with its seed, save what comes back, and yield those that finish."""
    waiting = cases[::-1]
    in_flight: dict[Any, tuple[Case, Path]] = {}  # by future
    ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
    try:
        while waiting or in_flight:
            while waiting and len(in_flight) < BACKLOG * resources.size():
                case, seed, path = waiting.pop()
                payload = pickle.dumps((case, seed, path.name, _SECONDS))
                future = resources.executor.submit(_attempt, VERSIONS, payload)
                in_flight[future] = case, path
                future.add_done_callback(ended.put)
            with contextlib.suppress(queue.Empty):
                future = ended.get(timeout=executors.POLL_SECONDS)
                case, path = in_flight.pop(future)
                outcome, written = future.result()
                for suffix, content in written.items():
                    with files.atomic(path.with_suffix(suffix)) as file:
                        file.write(content)
                if outcome is not None:
                    yield case, outcome
    finally:
        for future in in_flight:
            future.cancel()


def _attempt(versions: dict[str, int], payload: bytes) -> tuple[Outcome | None, dict[str, bytes]]:
    """On a worker: the outcome if there was time for it, and the case's files by suffix."""
    executors.require_streams(versions)
    case, seed, name, seconds = pickle.loads(payload)
    outcome = None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        with contextlib.suppress(OutOfTimeError):
            outcome = find(case, seed, path, "cpu", seconds, workers=1, progress=False)
        written = path.parent.glob(f"{path.stem}.*")
        return outcome, {file.suffix: file.read_bytes() for file in written}
