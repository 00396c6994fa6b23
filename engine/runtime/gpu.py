"""`device="cuda"`: any task's batches, with their kernels run on a GPU."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from engine._kernels.driver import UNMET, Span
from engine.runtime.batch import LANES, Batch, StoppedError
from engine.runtime.kernel import Kernel
from engine.runtime.summaries import Tally

R = TypeVar("R")

_MOST_VALUES = 1 << 26  # of states, held by the host for one chunk
_WAVES = 8  # a chunk fills the card this often, so that little time is lost on its last runs
_INSTALL = "pip install '.[cuda]' in a clone"


class MismatchError(ValueError):
    """The GPU and the CPU disagree about a run."""


def require() -> None:
    """Refuse `device="cuda"` if there is no usable GPU."""
    if not _backend().available():
        raise ValueError(
            "device='cuda' found no usable NVIDIA GPU: it needs one with a driver for CUDA 13, "
            f"and the extra ({_INSTALL}); check nvidia-smi, or use device='cpu'"
        )


def min_batch(values_per_run: int) -> int:
    """The runs of a chunk: enough to fill the card, if the host can hold their states."""
    return max(min(_backend().MOST_THREADS * _WAVES, _MOST_VALUES // values_per_run), 1)


def on_gpu(function: Callable[[Batch], R]) -> Callable[[Batch], R]:
    """Return `function` with its kernels on the GPU, where their tables stay between batches."""
    card = _Card()
    return lambda batch: function(GpuBatch(batch.key, batch.runs, batch.stop, card=card))


def _backend() -> Any:
    try:
        importlib.import_module("numba_cuda")  # without it, `numba.cuda` is an older target
        return importlib.import_module("engine._kernels.gpu.launcher")
    except ImportError as error:
        raise ValueError(
            f"device='cuda' needs numba-cuda ({error}): {_INSTALL}, or use device='cpu'"
        ) from error


class _Card:
    """The kernels whose tables are on the GPU, and those that were seen to match the CPU."""

    def __init__(self) -> None:
        self._residents: WeakKeyDictionary[Kernel, Any] = WeakKeyDictionary()
        self.checked: WeakSet[Kernel] = WeakSet()

    def resident(self, kernel: Kernel) -> Any:
        if not kernel.portable:
            raise ValueError("device='cuda' runs only the built-in chains: use device='cpu'")
        if kernel not in self._residents:
            self._residents[kernel] = _backend().Resident(kernel.scheme)
        return self._residents[kernel]


@dataclass(frozen=True)
class GpuBatch(Batch):
    """A batch whose kernels run on the GPU. Some runs of each one's first launch are repeated."""

    card: _Card = field(default_factory=_Card)

    def tally(self, kernel: Kernel, x: np.ndarray, y: np.ndarray, max_steps: int) -> Tally:
        if kernel not in self.card.checked or len(x) > 1 or len(y) > 1:
            return super().tally(kernel, x, y, max_steps)
        # Counting on the card saves copying every time to the host.
        total = Tally()
        span = Span(self.key, 0, max_steps, True)
        for values, counts in self.card.resident(kernel).count(span, self.runs, x, y, self.stop):
            met = values != UNMET
            total += Tally(values[met], counts[met], int(counts[~met].sum()))
        if self.stop[0]:
            raise StoppedError
        return total

    def _launch(self, kernel: Kernel, span: Span, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if kernel.cpu_only:
            return super()._launch(kernel, span, x, y)
        resident = self.card.resident(kernel)
        if kernel in self.card.checked:
            return super()._launch(resident, span, x, y)
        places = np.linspace(0, len(self) - 1, min(len(self), LANES)).astype(np.int64)
        rows = places if len(x) > 1 else np.arange(len(x))
        cpu_x, cpu_y = x[rows], y[rows]  # copies, since a launch may change its states
        times = super()._launch(resident, span, x, y)
        expected = Batch(self.key, self.runs[places], self.stop)._launch(kernel, span, cpu_x, cpu_y)
        if span.until_met:
            differs = times[places] != expected
        else:
            differs = ((x[rows] != cpu_x) | (y[rows] != cpu_y)).any(axis=1)
        if differs.any():
            raise MismatchError(
                f"the GPU and the CPU disagree on {differs.sum()} of {len(places)} runs compared "
                f"(run {self.runs[places[differs.argmax()]]} has another result), so the job was "
                "stopped: use device='cpu', and report this with the GPU's name and driver"
            )
        if len(self):
            self.card.checked.add(kernel)
        return times
