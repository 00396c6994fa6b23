"""A progress bar that appears only once work has proved long."""

import sys
import time
from typing import Any, Self

_QUIET_SECONDS = 1.0


class Progress:
    """Counts toward `total` on stderr: if `wanted`, or by default in a terminal or notebook."""

    def __init__(self, wanted: bool | None, label: str, total: int, done: int = 0) -> None:
        if wanted is None:
            in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
            wanted = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
        self._wanted, self._label, self._total, self._done = wanted, label, total, done
        self._began = time.perf_counter()
        self._bar: Any = None

    def update(self, count: int) -> None:
        self._done += count
        if self._bar is not None:
            self._bar.update(count)
        elif self._wanted and time.perf_counter() - self._began > _QUIET_SECONDS:
            from tqdm import tqdm  # building a bar, even a hidden one, would double a small call

            style = {"unit": "", "unit_scale": self._total > 9999, "leave": False}
            self._bar = tqdm(desc=self._label, total=self._total, initial=self._done, **style)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
