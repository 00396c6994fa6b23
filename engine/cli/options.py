"""Options that the subcommands share, checked as they are parsed."""

import argparse
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from engine.catalog import CHAINS, Entry, parse_whole
from engine.jobs.planning import read_lag
from engine.runtime.seeds import LONGEST_SEED
from engine.support import arguments, axes

Parser = argparse.ArgumentParser

_PLOT_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def chain_parsers(command: Parser) -> Iterator[tuple[Parser, Entry]]:
    """Give `command` a parser for each chain, and yield each for the command's own options."""
    chains = command.add_subparsers(title="chains", metavar="CHAIN", required=True)
    for name, entry in CHAINS.items():
        parser = chains.add_parser(
            name, help=entry.help, description=entry.help, allow_abbrev=False
        )
        parser.set_defaults(entry=entry)
        group = parser.add_argument_group("the chain")
        for parameter in entry.parameters:
            settings: dict[str, Any] = {"help": parameter.help}
            if parameter.parse is bool:
                settings.update(action="store_true")
            else:
                settings.update(type=_typed(parameter.parse), metavar=parameter.name.upper())
            if parameter is entry.parameters[0]:
                group.add_argument(parameter.name, **settings)
            else:
                flag = ("-" if len(parameter.name) == 1 else "--") + parameter.name
                group.add_argument(flag.replace("_", "-"), required=parameter.required, **settings)
        yield parser, entry


def build_chain(args: argparse.Namespace) -> Any:
    """Build the chain that `args` names; a parameter left out takes the chain's default."""
    values = {parameter.name: getattr(args, parameter.name) for parameter in args.entry.parameters}
    return args.entry.build(**{name: value for name, value in values.items() if value is not None})


def read_start(args: argparse.Namespace, chain: Any, text: str | None) -> Any:
    """Return the start that `text` names, or None if it was not given."""
    return None if text is None else args.entry.parse_start(chain, text)


def add_simulation(parser: Parser) -> None:
    """Add the options of every command that simulates; `simulation` reads them back."""
    group = parser.add_argument_group("simulation")
    group.add_argument("--seed", type=_seed, help="default: a fresh one, which is printed")
    cap = "the cap on the length of a run (default: set by a short pilot)"
    group.add_argument("--max-steps", type=positive, metavar="N", help=cap)
    add_resources(parser)


def simulation(args: argparse.Namespace) -> dict[str, Any]:
    """Return the library's keywords for the options of `add_simulation`."""
    return {"rng": args.seed, "max_steps": args.max_steps, **resources(args)}


def add_resources(parser: Parser) -> None:
    """Add ``--workers`` and ``--scheduler``; `resources` reads them back."""
    group = parser.add_argument_group("where to run (no result depends on it)")
    group.add_argument("--workers", type=positive, metavar="N", help="threads (default: all cores)")
    group.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler to send runs to")


def add_device(parser: Parser) -> None:
    """Add ``--device``."""
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="default: cpu")


def resources(args: argparse.Namespace) -> dict[str, Any]:
    """Return the library's keywords for the options of `add_resources`."""
    if args.scheduler is None:
        return {"workers": args.workers}
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: install the extra [dask]") from None
    client = Client(args.scheduler, set_as_default=False)
    return {"workers": args.workers, "executor": args.cleanup.enter_context(client)}


def add_accuracy(parser: Parser) -> None:
    """Add ``--eps`` and ``--confidence``."""
    add_fraction(parser, "--eps", "EPS", 0.25, "the distance to reach")
    add_confidence(parser)


def add_confidence(parser: Parser) -> None:
    """Add ``--confidence``."""
    add_fraction(parser, "--confidence", "LEVEL", 0.99, "the chance that the answer holds")


def add_fraction(parser: Parser, flag: str, metavar: str, default: float, words: str) -> None:
    """Add an option that takes a number between 0 and 1."""
    words += f" (default: {default})"
    parser.add_argument(flag, type=_fraction, default=default, metavar=metavar, help=words)


def add_effort(parser: Parser) -> None:
    """Add ``--effort``."""
    words = "multiplies the runs and the pilots' patience, for a narrower range (default: 1)"
    parser.add_argument("--effort", type=float, default=1.0, metavar="FACTOR", help=words)


def add_outputs(parser: Parser, *, plot: bool = True) -> None:
    """Add ``--json`` and ``--plot``, which `emit` obeys."""
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    if plot:
        parser.add_argument("--plot", type=plot_path, metavar="FILE", help="save a figure")


def emit(
    args: argparse.Namespace, text: str, record: dict[str, Any], draw: Callable | None = None
) -> None:
    """Print a result, and save its figure if one was asked for."""
    print(json.dumps(record, allow_nan=False) if args.json else text)
    if draw is not None and args.plot:
        axes.save(draw, args.plot)


def _typed(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """Keep the message of a refusal, which argparse would replace with its own."""

    def convert(text: str) -> Any:
        try:
            return parse(text)
        except (ValueError, OSError) as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


@_typed
def _seed(text: str) -> int:
    return arguments.whole("value", parse_whole(text), high=LONGEST_SEED)


@_typed
def positive(text: str) -> int:
    """Read a whole number of at least 1."""
    return arguments.whole("value", parse_whole(text), low=1)


@_typed
def lag(text: str) -> int | str:
    """Read a number of steps, or 'auto'."""
    return read_lag("value", text if text == "auto" else parse_whole(text))


@_typed
def _fraction(text: str) -> float:
    return arguments.fraction("value", float(text))


@_typed
def plot_path(text: str) -> Path:
    """Read the path of a figure, and prove it writable before any time is spent simulating."""
    path = Path(text).expanduser()
    if path.suffix.lower() not in _PLOT_SUFFIXES:
        raise ValueError(f"{text!r} names no image format: end it in {', '.join(_PLOT_SUFFIXES)}")
    existed = path.exists()
    try:
        path.open("ab").close()
    except OSError as error:
        raise ValueError(f"cannot write {text!r} ({error.strerror}): choose another path") from None
    if not existed:
        path.resolve().unlink()
    return path
