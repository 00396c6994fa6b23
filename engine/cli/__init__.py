"""The ``mixing`` command. `options` parses its arguments, and `commands` acts on them."""

import argparse
import contextlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from engine import __version__
from engine.cli import options


class _Parser(argparse.ArgumentParser):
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
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # the locale's encoding may lack a label's letters
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    argv = sys.argv[1:] if argv is None else argv
    parser = _Parser(prog="mixing", description="Certified bounds on how fast Markov chains mix.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    options.add_commands(parser, argv)
    try:
        with warnings.catch_warnings(), contextlib.ExitStack() as cleanup:
            warnings.showwarning = lambda message, *_, **__: _notice("note", message)
            args = parser.parse_args(argv)
            args.cleanup = cleanup
            args.run(args)
        sys.stdout.flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Python flushes again at exit, and would report the closed pipe then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, MemoryError) as error:
        _notice("error", _cause(error))
        return 1
    return 0


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory: use a smaller chain or fewer --workers. {error}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def _notice(kind: str, message: object) -> None:
    print(f"mixing: {kind}:", *str(message).split(), file=sys.stderr)
