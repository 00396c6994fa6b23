"""One line of progress for a whole call, which appears after a second."""

import functools
import shutil
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, ParamSpec, Self, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.2
_this_thread = threading.local()


class Progress:
    """A phase of work, which counts toward `total` if that is known.

    Phases nest. The outermost decides whether any is shown on stderr: if `wanted`, or by default
    in a terminal or a notebook.
    """

    def __init__(
        self, wanted: bool | None, label: str, total: int | None = None, done: int = 0
    ) -> None:
        if wanted not in (None, True, False):
            raise ValueError(f"progress={wanted!r} is not valid: pass True, False or None")
        self.label = label
        self.total = total
        self.first = done
        self.done = done
        self.began = time.perf_counter()
        self._wanted = wanted

    def update(self, count: int) -> None:
        self.done += count
        self._line.draw()

    def say(self, text: str) -> None:
        """Write a line of text to stderr, in the place of the bar."""
        self._line.replace_with(text + "\n")

    def __enter__(self) -> Self:
        self._line: _Line = getattr(_this_thread, "line", None) or _Line(self._wanted)
        _this_thread.line = self._line
        self._line.phases.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._line.phases.remove(self)
        if not self._line.phases:
            _this_thread.line = None
            self._line.close()


def shown_as(label: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make all of a function one phase, which follows its keyword `progress` if it has one."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def call(*args: P.args, **options: P.kwargs) -> R:
            wanted: Any = options.get("progress")
            with Progress(wanted, label):
                return function(*args, **options)

        return call

    return decorate


class _Line:
    """Draws the open phases, from a thread of its own so that a long step cannot silence it."""

    def __init__(self, wanted: bool | None) -> None:
        if wanted is None:
            in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
            wanted = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
        self.phases: list[Progress] = []
        self._wanted = wanted
        self._due = time.perf_counter() + _QUIET_SECONDS
        self._width = 0  # of what is on the screen
        self._lock = threading.RLock()
        self._closed = threading.Event()
        if wanted:
            threading.Thread(target=self._keep_drawing, daemon=True).start()

    def draw(self) -> None:
        now = time.perf_counter()
        if not self._wanted or now < self._due:
            return
        from tqdm import tqdm  # imported late, since that takes as long as a small call

        with self._lock:
            # Short phases are left out, since they would only flicker.
            lasting = [phase for phase in self.phases if now - phase.began >= _QUIET_SECONDS / 2]
            if not lasting:
                return
            *outer, last = lasting
            names = [f"{p.label} {p.done:,}/{p.total:,}" if p.total else p.label for p in outer]
            text = tqdm.format_meter(
                last.done,
                last.total,
                now - last.began,
                ncols=shutil.get_terminal_size().columns - 1,
                prefix=", ".join([*names, last.label]),
                ascii=True,
                unit="",
                unit_scale=(last.total or 0) > 9999,
                bar_format=None if last.total else "{desc} [{elapsed}]",
                initial=last.first,
            )
            self.replace_with(text)
            self._width = len(text)
            self._due = now + _REDRAW_SECONDS

    def replace_with(self, text: str) -> None:
        with self._lock:
            erasure = f"\r{' ' * self._width}\r" if self._width else ""
            print(erasure + text, end="", file=sys.stderr, flush=True)
            self._width = 0

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            if self._width:
                self.replace_with("")

    def _keep_drawing(self) -> None:
        while not self._closed.wait(_REDRAW_SECONDS):
            self.draw()
