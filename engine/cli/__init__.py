"""The ``mixing`` command. `options` parses its arguments, and `commands` acts on them."""

import argparse
import contextlib
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from engine import __version__
from engine.cli import options
from engine.support import startup
from engine.support.errors import exit_message

_OUTPUT_CLOSED = 141  # the exit status of a process that SIGPIPE has ended


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # Before Python 3.14, argparse takes values such as -1e-1 and -1,1 for options.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)", re.IGNORECASE)

    def error(self, message: str) -> NoReturn:
        """Give the cause on one line, without the usage text."""
        _notice("error", f"{message} (see '{self.prog} --help')")
        self.exit(2)


def main(argv: Sequence[str] | None = None) -> int:
    """Run ``mixing`` with the arguments `argv`, or those of the process.

    Returns
    -------
    int
        The exit status: 0, 1 for refused input, 2 for bad usage, 130 after Ctrl-C, or 141 if
        the output was closed.
    """
    is_closed = sys.stdout is None
    for name in "stdout", "stderr":
        if (stream := getattr(sys, name)) is None:  # the process was started with it closed
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115 (it stays open)
        elif isinstance(stream, io.TextIOWrapper):  # the locale's encoding may lack some letters
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        startup.finish()
        status = _run(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return startup.INTERRUPTED
    except BrokenPipeError:
        # Python flushes again at exit, and would report the closed pipe then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _OUTPUT_CLOSED
    except (ValueError, OSError, MemoryError, SystemExit) as error:
        _notice("error", _cause(error))
        return 1
    return status or _OUTPUT_CLOSED * is_closed


def _run(argv: Sequence[str]) -> int:
    parser = _Parser(prog="mixing", description="Certified bounds on how fast Markov chains mix.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    options.add_commands(parser, argv)
    with warnings.catch_warnings(), contextlib.ExitStack() as cleanup:
        warnings.showwarning = lambda message, *_, **__: _notice("note", message)
        try:
            args = parser.parse_args(argv)
        except SystemExit as stop:
            return int(stop.code or 0)
        args.cleanup = cleanup
        args.run(args)
    return 0


def _cause(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return exit_message(error)
    if isinstance(error, MemoryError):
        return f"out of memory: use a smaller chain or fewer --workers. {error}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def _notice(kind: str, message: object) -> None:
    print(f"mixing: {kind}:", *str(message).split(), file=sys.stderr)
