"""The commands and options of ``mixing``. Values are checked as they are parsed."""

import argparse
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from engine.catalog import CHAINS, Entry, Parameter, parse_whole
from engine.cli import commands
from engine.runtime.seeds import LONGEST_SEED
from engine.support import arguments
from engine.tasks import OPTIONS, TASKS

Parser = argparse.ArgumentParser

_PLOT_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
_FLAGS = {"confidence_level": "confidence"}  # where a flag differs from the library's keyword


def add_commands(parser: Parser, argv: Sequence[str]) -> None:
    """Add every command, each with the function that runs it as `run`."""
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, words: str, run: Callable[..., None]) -> Parser:
        added = subparsers.add_parser(name, help=words, description=words, allow_abbrev=False)
        added.set_defaults(run=run)
        return added

    def on_chains(name: str, words: str, run: Callable[..., None]) -> Iterator[Parser]:
        added = command(name, words, run)
        if name in argv:  # all the chains of all the commands would take longer than a small job
            chains = added.add_subparsers(title="chains", metavar="CHAIN", required=True)
            for chain, entry in CHAINS.items():
                yield _chain_parser(chains, chain, entry)

    for task, call in TASKS.items():
        for each in on_chains(task, call.help, functools.partial(commands.run_task, task)):
            _add_task(each, task)
    words = "draw perfect samples from the stationary law, a state a line"
    for each in on_chains("sample", words, commands.run_sample):
        _add_sample(each)
    words = "run or resume a TOML study; its file can run a Python script, so trust it first"
    _add_study(command("study", words, commands.run_study))
    words = "estimate a total variation bound from a file of lagged meeting times"
    _add_from_csv(command("from-csv", words, commands.run_from_csv))


def _chain_parser(chains: Any, name: str, entry: Entry) -> Parser:
    """A parser with the chain's parameters, and the options of every command that simulates."""
    parser = chains.add_parser(name, help=entry.help, description=entry.help, allow_abbrev=False)
    parser.set_defaults(entry=entry)
    group = parser.add_argument_group("the chain", f"A start is {entry.start_help}, or 'random'.")
    for parameter in entry.parameters:
        _add(group, parameter, by_position=parameter is entry.parameters[0])
    parser.add_argument("--seed", type=_seed, help="default: a fresh one, which is printed")
    _add_resources(parser)
    return parser


def _add_task(parser: Parser, task: str) -> None:
    for name in TASKS[task].options:
        _add(parser, OPTIONS[name])
    _add_outputs(parser, plot=TASKS[task].has_curve)
    if task == "bound":
        extrapolate = "carry the bound below 1/runs (for the worst start only)"
        parser.add_argument("--extrapolate", action="store_true", help=extrapolate)
        keep = "a file that holds the runs so far, and then the result; the same command resumes"
        parser.add_argument("--checkpoint", metavar="FILE", help=keep)
        _add_device(parser)


def _add_sample(parser: Parser) -> None:
    draws = "how many (default: %(default)s)"
    parser.add_argument("-n", "--draws", type=_positive, default=1, metavar="N", help=draws)
    approximate = "approximate draws: the states after this many steps"
    parser.add_argument("--steps", type=_positive, metavar="T", help=approximate)
    parser.add_argument("--x0", help="where those steps begin (default: random)")
    _add(parser, OPTIONS["max_steps"])
    _add_outputs(parser, plot=False)


def _add_study(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE", help="the study, in TOML")
    folder = "the folder for results and plots"
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help=folder)
    _add_resources(parser)
    _add_device(parser)


def _add_from_csv(parser: Parser) -> None:
    parser.add_argument("file", type=Path, help="a time on each line, and Inf for an unmet run")
    column = "the name or number of the column of times, if there are several"
    parser.add_argument("--column", help=column)
    lag = "the steps that one copy took alone"
    parser.add_argument("--lag", type=_positive, required=True, metavar="L", help=lag)
    parser.add_argument(
        "--includes-lag",
        action=argparse.BooleanOptionalAction,
        required=True,
        help="whether the times count those steps too, as those of R's packages do",
    )
    _add(parser, OPTIONS["eps"])
    _add(parser, OPTIONS["confidence_level"])
    _add_outputs(parser, plot=True)


def _add(parser: Any, parameter: Parameter, *, by_position: bool = False) -> None:
    """Add a chain's parameter or a task's option. Its value is stored under its own name."""
    name = _FLAGS.get(parameter.name, parameter.name)
    settings: dict[str, Any] = {"help": parameter.help}
    if parameter.default is not None:
        settings.update(default=parameter.default, help=f"{parameter.help} (default: %(default)s)")
    if name in ("header", "directed"):  # left out, it is found from the file
        settings.update(action=argparse.BooleanOptionalAction)
    elif parameter.parse is bool:
        settings.update(action="store_true")
    else:
        settings.update(type=_typed(parameter.read), metavar=name.upper())
    if not by_position:
        settings.update(dest=parameter.name, required=parameter.required)
        name = ("-" if len(name) == 1 else "--") + name.replace("_", "-")
    parser.add_argument(name, **settings)


def _add_resources(parser: Parser) -> None:
    group = parser.add_argument_group("where to run (no result depends on it)")
    group.add_argument(
        "--workers", type=_positive, metavar="N", help="threads (default: all cores)"
    )
    group.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler to send runs to")


def _add_device(parser: Parser) -> None:
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="default: cpu")


def _add_outputs(parser: Parser, *, plot: bool) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(plot=None)
    if plot:
        parser.add_argument("--plot", type=_plot_path, metavar="FILE", help="save a figure")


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
def _positive(text: str) -> int:
    """Read a whole number of at least 1."""
    return arguments.whole("value", parse_whole(text), low=1)


@_typed
def _plot_path(text: str) -> Path:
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
