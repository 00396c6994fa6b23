"""The ``mixing`` command. It parses the arguments that `commands` lists, and reports any error."""

import argparse
import contextlib
import functools
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from engine import __version__
from engine.catalog import CHAINS, Parameter
from engine.cli.commands import COMMANDS
from engine.support import startup
from engine.support.errors import exit_message

_OUTPUT_CLOSED = 141  # the exit status of a process that SIGPIPE has ended
_FLAGS = {"confidence_level": ["--confidence"], "draws": ["-n", "--draws"]}  # the irregular ones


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
    with warnings.catch_warnings(), contextlib.ExitStack() as cleanup:
        warnings.showwarning = lambda message, *_, **__: _notice("note", message)
        try:
            args = _parser(argv).parse_args(argv)
        except SystemExit as stop:
            return int(stop.code or 0)
        args.cleanup = cleanup
        args.run(args)
    return 0


def _parser(argv: Sequence[str]) -> _Parser:
    """The parser of every command. It gives the function that runs the command as `run`."""
    parser = _Parser(prog="mixing", description="Certified bounds on how fast Markov chains mix.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        added = _subparser(commands, name, command.help, run=command.run, plot=None)
        if not command.takes_chain:
            _add(added, command.parameters)
        elif name in argv:  # all the chains of all the commands would take longer than a small job
            chains = added.add_subparsers(title="chains", metavar="CHAIN", required=True)
            for chain, entry in CHAINS.items():
                each = _subparser(chains, chain, _summary(entry.call), entry=entry)
                starts = f"A start is {entry.start_help}, or 'random'."
                _add(each.add_argument_group("the chain", starts), entry.parameters)
                _add(each, command.parameters)
    return parser


def _summary(call: Any) -> str:
    return re.split(r"\.\s|\.$", call.__doc__ or "")[0]


def _subparser(choices: Any, name: str, words: str, **defaults: Any) -> Any:
    parser = choices.add_parser(name, help=words, description=words, allow_abbrev=False)
    parser.set_defaults(**defaults)
    return parser


def _add(parser: Any, parameters: Sequence[Parameter]) -> None:
    """Add parameters, each under its own name. A first one that is required goes by position."""
    for each in parameters:
        settings: dict[str, Any] = {"help": each.help, "default": each.default}
        if each.parse is bool:  # with no default, a switch can be turned on or off
            is_two_way = each.default is None
            settings["action"] = argparse.BooleanOptionalAction if is_two_way else "store_true"
        else:
            settings["type"] = functools.partial(_read, each)
            settings["help"] += "" if each.default is None else " (default: %(default)s)"
        if each.required and each is parameters[0]:
            parser.add_argument(each.name, metavar=each.name.upper(), **settings)
        else:
            flag = ("-" if len(each.name) == 1 else "--") + each.name.replace("_", "-")
            flags = _FLAGS.get(each.name, [flag])
            parser.add_argument(*flags, dest=each.name, required=each.required, **settings)


def _read(parameter: Parameter, text: str) -> Any:
    """Parse and check a value. A refusal keeps its message, which argparse would replace."""
    try:
        value = parameter.parse(text)
        return value if parameter.check is None else parameter.check(parameter.name, value)
    except (ValueError, OSError) as error:
        raise argparse.ArgumentTypeError(str(error)) from None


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
