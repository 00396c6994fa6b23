"""`device="cuda"`: a job's batches, with their kernels run on a GPU."""

import importlib
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from engine.batch import LANES, Batch, Kernel, StoppedError
from engine.jobs import Job
from engine.scheduling import Task
from engine.tally import Tally
from kernels.driver import UNMET

_MOST_VALUES = 1 << 26  # of states, held by the host for one chunk
_RUNS_A_THREAD = 8  # in a chunk; they even out the threads' loads
_INSTALL = "pip install '.[cuda]' in a clone"


class MismatchError(ValueError):
    """The GPU and the CPU disagree about a run."""


def require(job: Job | None = None) -> None:
    """Refuse `device="cuda"` if there is no usable GPU, or if it cannot run `job`."""
    if job is not None and not _portable(job):
        raise ValueError(
            f"device='cuda' runs only the built-in chains, not {job.chain!r}: use device='cpu'"
        )
    if not _backend().available():
        raise ValueError(
            "device='cuda' found no usable NVIDIA GPU: it needs one with a driver for CUDA 13, "
            f"and the extra ({_INSTALL}); check nvidia-smi, or use device='cpu'"
        )


def task(job: Job, key: int, max_steps: int) -> Task[Tally]:
    """The work of `Job.task` on the GPU. Run it with one worker."""
    require(job)
    on_cpu = job.task(key, max_steps)
    full = _backend().MOST_THREADS * _RUNS_A_THREAD
    grain = max(min(full, _MOST_VALUES // on_cpu.values_per_run), 1)
    return replace(on_cpu, function=_Counter(job, max_steps), grain=grain)


def _portable(job: Job) -> bool:
    # A kernel is cached just when all of its code is in `kernels`, which is what a GPU needs too.
    # Code from elsewhere can only be a named coupling.
    return not job.starts or job.chain._pair(job.coupling)._cache


def _backend() -> Any:
    try:
        importlib.import_module("numba_cuda")  # without it, `numba.cuda` is an older target
        return importlib.import_module("kernels.cuda")
    except ImportError as error:
        raise ValueError(
            f"device='cuda' needs numba-cuda ({error}): {_INSTALL}, or use device='cpu'"
        ) from error


@dataclass(frozen=True)
class GpuBatch(Batch):
    """A batch whose kernels run on the GPU. `residents` keeps their tables there."""

    residents: WeakKeyDictionary[Kernel, Any] = field(default_factory=WeakKeyDictionary)

    def _launch(self, kernel: Kernel, span: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return super()._launch(self._resident(kernel), span, x, y)

    def _resident(self, kernel: Kernel) -> Any:
        if kernel not in self.residents:
            self.residents[kernel] = _backend().Resident(kernel.scheme)
        return self.residents[kernel]


@dataclass(frozen=True)
class _CountingBatch(GpuBatch):
    """For a job that only calls `meet`. Its times stay on the GPU, which fills `tallies`."""

    tallies: list[Tally] = field(default_factory=list)

    def _launch(self, kernel: Kernel, span: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        for values, counts in self._resident(kernel).count(span, self.runs, x, y, self.stop):
            met = values != UNMET
            self.tallies.append(Tally(values[met], counts[met], int(counts[~met].sum())))
        if self.stop[0]:
            raise StoppedError
        return np.empty(0, np.int64)


class _Counter:
    """Counts meeting times, once some runs of the first chunk are seen to match the CPU's."""

    def __init__(self, job: Job, max_steps: int) -> None:
        self._job, self._max_steps, self._checked = job, max_steps, False
        self._fixed_starts = not job.lag and all(start.kind == "state" for start in job.starts)
        self._residents: WeakKeyDictionary[Kernel, Any] = WeakKeyDictionary()

    def __call__(self, batch: Batch) -> Tally:
        if self._checked and self._fixed_starts:
            counting = _CountingBatch(batch.key, batch.runs, batch.stop, residents=self._residents)
            self._job.times(counting, self._max_steps)
            return sum(counting.tallies, Tally())
        on_gpu = GpuBatch(batch.key, batch.runs, batch.stop, residents=self._residents)
        times = self._job.times(on_gpu, self._max_steps)
        if not self._checked:
            places = np.linspace(0, len(batch) - 1, min(len(batch), LANES)).astype(np.int64)
            self._compare(batch.only(places), times[places])
            self._checked = len(batch) > 0
        return Tally.of(times)

    def _compare(self, batch: Batch, found: np.ndarray) -> None:
        expected = self._job.times(batch, self._max_steps)
        if (wrong := np.flatnonzero(found != expected)).size:
            i = wrong[0]
            raise MismatchError(
                f"the GPU and the CPU disagree on {len(wrong)} of {len(batch)} runs compared (run "
                f"{batch.runs[i]} has meeting time {found[i]} against {expected[i]}), so the job "
                "was stopped: use device='cpu', and report this with the GPU's name and driver"
            )
