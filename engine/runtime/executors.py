"""Running a task on a Dask client or any `concurrent.futures` executor.

Chunks name their task by a token, and each worker process keeps the task, with its chain's tables.
"""

import contextlib
import pickle
import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from engine._kernels.rng.versions import VERSIONS
from engine.support import machine

_KEPT = 4  # tasks that a worker caches; only Dask tells its workers when a task has ended
POLL_SECONDS = 0.1  # the longest wait; on Windows, Ctrl-C cannot interrupt one

Submit: TypeAlias = Callable[[int, int], Callable[[], Any]]  # runs [i, j) -> a wait for the result


@dataclass
class _Held:
    """A task on a worker, which is unpickled when its first chunk runs."""

    payload: bytes
    evictable: bool  # whether newer tasks may push it out
    task: Any = None
    stop: np.ndarray = field(default_factory=lambda: np.zeros(1, np.uint8))


_held: dict[str, _Held] = {}


def hold(token: str, payload: bytes, evictable: bool = False) -> None:
    """On a worker: keep a task."""
    _held.setdefault(token, _Held(payload, evictable))
    for old in [key for key, held in list(_held.items()) if held.evictable][:-_KEPT]:
        _held.pop(old, None)


def release(token: str) -> None:
    """On a worker: forget a task, and stop its chunks."""
    if (held := _held.pop(token, None)) is not None:
        held.stop[0] = 1


def _delivery(token: str, payload: bytes) -> Any:
    """A plugin that gets a task to each Dask worker once, even one that joins or restarts later."""
    from distributed import WorkerPlugin

    class Delivery(WorkerPlugin):
        def setup(self, worker: Any) -> None:
            hold(token, payload)

        def teardown(self, worker: Any) -> None:
            # Workers that share a process share its tasks, so one that leaves must not stop them.
            if worker.status.name != "closing":
                release(token)

    return Delivery()


def require_streams(versions: dict[str, int]) -> None:
    """On a worker: refuse work from an installation whose seeds give other runs."""
    if versions != VERSIONS:
        raise ValueError("a worker has other random streams: install one coupling-engine on all")


def run_chunk(
    token: str, version: dict[str, int], first: int, end: int, payload: bytes | None
) -> Any:
    """On a worker: run a chunk, or return None if its task is not here."""
    require_streams(version)
    if payload is not None:
        hold(token, payload, evictable=True)
    if (held := _held.get(token)) is None:
        return None
    if held.task is None:
        held.task = pickle.loads(held.payload)
    return held.task(first, end, held.stop)


def result_of(future: Any) -> Any:
    """Wait for a future, in a way that Ctrl-C can interrupt."""
    done = threading.Event()
    future.add_done_callback(lambda _: done.set())
    while not done.wait(POLL_SECONDS):
        pass
    return future.result()


def is_dask(executor: Any) -> bool:
    """Whether `executor` is a `dask.distributed.Client`."""
    return hasattr(executor, "register_plugin")


def size(executor: Any) -> int:
    """How many chunks an executor can run at once."""
    if is_dask(executor):
        return max(sum(executor.nthreads().values()), 1)
    return getattr(executor, "_max_workers", None) or machine.cores()


@contextlib.contextmanager
def pool(executor: Any, task: Any, workers: int) -> Iterator[Submit]:
    """Open an executor for one task. Leaving cancels the chunks that have not run."""
    token = uuid.uuid4().hex
    payload = pickle.dumps(task)
    futures = set()
    unserved = 0  # workers that are known to lack the task

    def submit(first: int, end: int, resend: bool = False) -> Callable[[], Any]:
        nonlocal unserved
        sent = payload if resend or unserved > 0 else None
        unserved -= 1
        future = executor.submit(run_chunk, token, VERSIONS, first, end, sent)
        futures.add(future)

        def wait() -> Any:
            result = result_of(future)
            futures.discard(future)
            return submit(first, end, resend=True)() if result is None else result

        return wait

    with contextlib.ExitStack() as stack:
        if is_dask(executor):
            executor.register_plugin(_delivery(token, payload), name=token)
            stack.callback(executor.unregister_worker_plugin, token)
        else:
            unserved = workers
        stack.callback(lambda: [future.cancel() for future in futures])
        yield submit
