"""Gets a task to each Dask worker once, including workers that join or restart later."""

from dataclasses import dataclass
from typing import Any

from distributed import WorkerPlugin

from engine.runtime import executors


@dataclass(repr=False)
class Delivery(WorkerPlugin):
    token: str
    payload: bytes

    def setup(self, worker: Any) -> None:
        executors.hold(self.token, self.payload)

    def teardown(self, worker: Any) -> None:
        # Workers that share a process share its tasks, so one that is leaving must not stop them.
        if worker.status.name != "closing":
            executors.release(self.token)
