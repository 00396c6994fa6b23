"""States that are computed only when they are needed, so that they can stay on the card."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..driver import Span


@dataclass(frozen=True, eq=False)
class Deferred(NDArrayOperatorsMixin):
    """One of the two copies after a span that has not been run yet, with a row for each run.

    A launch that starts from it first runs the span, and takes the states where they lie. To
    index it, or to pass it to NumPy, brings them to the host.
    """

    resident: Any  # runs the span
    span: Span
    runs: np.ndarray
    starts: tuple[Any, Any]  # each is an array or `Deferred`
    side: int  # 0 for x, and 1 for y
    fetch: Callable[[], tuple[np.ndarray, np.ndarray]]  # both copies, on the host
    repeat: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # some rows of both, by the CPU

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.starts[0].shape[1]

    @property
    def dtype(self) -> np.dtype:
        return self.starts[0].dtype

    def __len__(self) -> int:
        return len(self.runs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        states = np.asarray(self.fetch()[self.side], dtype)
        return states.copy() if copy else states

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        arrays = (np.asarray(each) if isinstance(each, Deferred) else each for each in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]
