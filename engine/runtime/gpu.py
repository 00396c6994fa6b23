"""`device="cuda"`: any task's batches, with their kernels run on a GPU."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from engine._kernels.driver import UNMET, Span
from engine._kernels.gpu.deferred import Deferred
from engine.runtime.batch import LANES, Batch, StoppedError
from engine.runtime.kernel import Kernel
from engine.runtime.summaries import Tally

R = TypeVar("R")

_MOST_VALUES = 1 << 26  # of states, held by the host for one chunk
_WAVES = 8  # the largest chunk fills the card this often
_LONGEST = 4  # times the shortest chunk, so that little time is lost on a chunk's last runs
_OLDEST = 7, 5  # the least compute capability that CUDA 13 compiles for
_INSTALL = "pip install '.[cuda]' in a clone"


class MismatchError(ValueError):
    """The GPU and the CPU disagree about a run."""


def require() -> None:
    """Refuse `device="cuda"` if there is no usable GPU."""
    capability = _backend("card").capability()
    if capability is None:
        raise ValueError(
            "device='cuda' found no usable NVIDIA GPU: it needs one with a driver for CUDA 13, "
            f"and the extra ({_INSTALL}); check nvidia-smi, or use device='cpu'"
        )
    if capability < _OLDEST:
        raise ValueError(
            f"device='cuda' needs compute capability {_OLDEST[0]}.{_OLDEST[1]} or more, and this "
            f"GPU has {capability[0]}.{capability[1]}: choose a newer one with "
            "CUDA_VISIBLE_DEVICES, or use device='cpu'"
        )


def chunk_size(values_per_run: int, rate: float, shortest: float, seconds: float) -> int:
    """The runs of the next chunk, after one of `rate` runs a second, or with a rate of 0 the first.

    A chunk should take `seconds`. But no launch ends before its slowest run, however few it has, so
    a chunk may also take several times the `shortest` so far. Chunks thus grow while the card has
    room, up to a size that fills it several times, or whose states the host can just hold.
    """
    launcher = _backend("launcher")
    most = min(launcher.MOST_THREADS * _WAVES, _MOST_VALUES // values_per_run)
    wanted = int(rate * max(seconds, _LONGEST * shortest)) if rate else launcher.LEAST_RUNS
    return max(min(wanted, most), 1)


def on_gpu(function: Callable[[Batch], R]) -> Callable[[Batch], R]:
    """Return `function` with its kernels on the GPU, where their tables stay between batches."""
    card = _Card()
    return lambda batch: function(GpuBatch(batch.key, batch.runs, batch.stop, card=card))


def _backend(module: str) -> Any:
    """A module of kernels/gpu that needs numba-cuda."""
    try:
        importlib.import_module("numba_cuda")  # without it, `numba.cuda` is an older target
        if np.lib.NumpyVersion(np.__version__) >= "2.5.0.dev0":  # as pyproject.toml says
            raise ValueError(
                f"device='cuda' needs numba-cuda, which fails with NumPy {np.__version__}: "
                "pip install 'numpy<2.5', or use device='cpu'"
            )
        return importlib.import_module(f"engine._kernels.gpu.{module}")
    except ImportError as error:
        raise ValueError(
            f"device='cuda' needs numba-cuda ({error}): {_INSTALL}, or use device='cpu'"
        ) from error


class _Card:
    """The kernels whose tables are on the GPU, and those that were seen to match the CPU."""

    def __init__(self) -> None:
        self._card = _backend("card").Card()
        self._residents: WeakKeyDictionary[Kernel, Any] = WeakKeyDictionary()
        self.checked: WeakSet[Kernel] = WeakSet()

    def resident(self, kernel: Kernel) -> Any:
        if not kernel.portable:
            raise ValueError(
                "device='cuda' cannot run a CustomChain or a Shuffle: use device='cpu'"
            )
        if kernel not in self._residents:
            self._residents[kernel] = _backend("launcher").Resident(kernel.scheme, self._card)
        return self._residents[kernel]


@dataclass(frozen=True)
class GpuBatch(Batch):
    """A batch whose kernels run on the GPU. Some runs of each one's first launch are repeated."""

    card: _Card = field(default_factory=_Card)

    def meet(
        self, kernel: Kernel, x: np.ndarray, y: np.ndarray, max_steps: int, begin: int = 0
    ) -> np.ndarray:
        if kernel.cpu_only:
            return super().meet(kernel, np.asarray(x), np.asarray(y), max_steps, begin)
        return self._launch(kernel, Span(self.key, begin, begin + max_steps, True), x, y)

    def evolve(self, kernel: Kernel, x: np.ndarray, y: np.ndarray, begin: int, end: int) -> Any:
        """Return both copies as `Deferred`, so that a later launch finds them on the card.

        Coupling from the past, whose steps have negative numbers, needs them on the host at once.
        """
        fetch = functools.cache(functools.partial(super().evolve, kernel, x, y, begin, end))
        if kernel.cpu_only or begin < 0:
            return fetch()

        def repeat(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            cpu = Batch(self.key, self.runs[rows], self.stop)
            return cpu.evolve(kernel, _by_cpu(x, rows), _by_cpu(y, rows), begin, end)

        launch = self.card.resident(kernel), Span(self.key, begin, end, False), self.runs, (x, y)
        return Deferred(*launch, 0, fetch, repeat), Deferred(*launch, 1, fetch, repeat)

    def tally(self, kernel: Kernel, x: np.ndarray, y: np.ndarray, max_steps: int) -> Tally:
        if kernel not in self.card.checked:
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
        cpu_x, cpu_y = _by_cpu(x, places), _by_cpu(y, places)
        times = super()._launch(resident, span, x, y)
        expected = Batch(self.key, self.runs[places], self.stop)._launch(kernel, span, cpu_x, cpu_y)
        if span.until_met:
            differs = times[places] != expected
        else:
            differs = ((x[places] != cpu_x) | (y[places] != cpu_y)).any(axis=1)
        if differs.any():
            raise MismatchError(
                f"the GPU and the CPU disagree on {differs.sum()} of {len(places)} runs compared "
                f"(run {self.runs[places[differs.argmax()]]} has another result), so the job was "
                "stopped: use device='cpu', and report this with the GPU's name and driver"
            )
        if len(self):
            self.card.checked.add(kernel)
        return times


def _by_cpu(states: np.ndarray | Deferred, rows: np.ndarray) -> np.ndarray:
    """A copy of the states of some runs. The CPU computes those that are deferred."""
    if isinstance(states, Deferred):
        return states.repeat(rows)[states.side]
    return states[rows if len(states) > 1 else np.zeros_like(rows)]
