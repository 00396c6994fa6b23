"""The commands of ``mixing``: what each does with its parsed arguments, and which it takes."""

import contextlib
import functools
import json
import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from engine.catalog import Parameter
from engine.estimators.sample import sample
from engine.meeting.result import MeetingTimes
from engine.meeting.tv_bound import TVBound
from engine.readers.times import read_times
from engine.runtime.seeds import LONGEST_SEED, seed_from
from engine.studies import outcomes, study
from engine.support import arguments, axes
from engine.support.errors import options_written
from engine.support.files import write_rows
from engine.tasks import OPTIONS, STARTS, TASKS, whole_option

_UNPRINTED = (  # columns of a study's table
    "certified confidence_level subject method lower_method estimate_method size runs n_unmet "
    "mean seed saved note"
)
_PLOT_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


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


_JSON = Parameter("json", "print one JSON object", bool, default=False)
_PLOT = Parameter("plot", "save a figure in this file", _plot_path)
_SEED = whole_option("seed", "default: a fresh one, which is printed", 0, LONGEST_SEED)
_WORKERS = whole_option("workers", "threads (default: all cores); no result depends on them")
_SCHEDULER = Parameter("scheduler", "the address of a Dask scheduler to send runs to")
_ON_A_CHAIN = _JSON, _SEED, _WORKERS, _SCHEDULER
_one_device = functools.partial(arguments.choice, options=["cpu", "cuda"])
_DEVICE = Parameter("device", "cpu or cuda", check=_one_device, default="cpu")
_BOUND = (  # the options of "bound" that a study sets for itself, or lacks
    Parameter("extrapolate", "carry a worst-start bound below 1/runs", bool, default=False),
    Parameter("checkpoint", "a file for the runs so far, and then the result; run again to resume"),
    _DEVICE,
)


class Command(NamedTuple):
    """A command, the function that runs it, and its parameters besides those of a chain."""

    help: str
    run: Callable[[Namespace], None]
    parameters: Sequence[Parameter]
    takes_chain: bool = True


def _task_command(task: str) -> Command:
    """The command that runs one of `TASKS`, and prints its result."""
    call = TASKS[task]
    options = [OPTIONS[name] for name in call.options]
    options += _BOUND if task == "bound" else []

    def run(args: Namespace) -> None:
        if task == "bound" and args.extrapolate and (args.x0, args.y0) != (None, None):
            raise ValueError("--extrapolate needs the worst start: leave it out, or --x0 and --y0")
        _, result = _call_on_chain(call.run, args, [each.name for each in options])
        _print(args, result)

    return Command(call.help, run, [*options, *([_PLOT] if call.has_curve else []), *_ON_A_CHAIN])


COMMANDS = {task: _task_command(task) for task in TASKS}


def _command(name: str, help: str, *parameters: Parameter, takes_chain: bool = True) -> Any:
    """Add the decorated function to `COMMANDS`."""

    def add(run: Callable[[Namespace], None]) -> Callable[[Namespace], None]:
        COMMANDS[name] = Command(help, run, parameters, takes_chain)
        return run

    return add


@_command(
    "sample",
    "draw perfect samples from the stationary law, a state a line",
    whole_option("draws", "how many", default=1),
    whole_option("steps", "approximate draws: the states after this many steps"),
    Parameter("x0", "where those steps begin (default: random)"),
    OPTIONS["max_steps"],
    *_ON_A_CHAIN,
)
def run_sample(args: Namespace) -> None:
    """Print the draws as CSV, and on stderr what they are."""
    args.seed = seed_from(args.seed)
    draw = functools.partial(sample, n=args.draws)
    chain, states = _call_on_chain(draw, args, ("steps", "x0", "max_steps"))
    if args.json:
        about = {"chain": repr(chain), "exact": args.steps is None, "steps": args.steps}
        print(json.dumps({**about, "seed": args.seed, "samples": states.tolist()}, allow_nan=False))
        return
    kind = "perfect samples" if args.steps is None else f"states after {args.steps:,} {chain.unit}"
    print(f"{args.draws:,} {kind} of {chain!r}, from seed {args.seed}", file=sys.stderr)
    rows = states.reshape(args.draws, -1)
    if rows.dtype.kind == "i" and int(rows.max()) - int(rows.min()) < rows.shape[1]:
        _print_small_integers(rows)
    else:
        write_rows(sys.stdout, (row.tolist() for row in rows))


def _print_small_integers(rows: np.ndarray) -> None:
    """Print CSV from a table of each value's text, which is many times faster than formatting."""
    least = int(rows.min())
    cells = np.array([f"{value},".encode() for value in range(least, int(rows.max()) + 1)])
    for row in rows:
        text = cells.take(row - least).tobytes().translate(None, b"\0")  # short cells are padded
        print(text[:-1].decode())


@_command(
    "study",
    "run or resume a TOML study; its file can run a Python script, so trust it first",
    Parameter("file", "the study, in TOML", required=True),
    Parameter("out", "the folder for results and plots", Path, required=True),
    _DEVICE,
    _WORKERS,
    _SCHEDULER,
    takes_chain=False,
)
def run_study(args: Namespace) -> None:
    """Run the study, and print the main columns of its table."""
    with _prints_to_stderr():
        table = study(args.file, args.out, device=args.device, **_resources(args))
    shown = table.drop(columns=[*_UNPRINTED.split(), *table.filter(like="_standard_error")])
    shown = shown.astype(object)
    print(shown.where(shown.notna(), "-").to_string(index=False, max_colwidth=32))
    print(f"\nlower and upper are bounds, in the row's unit. Fits and figures are in {args.out}.")
    if (table["scope"] == "pair").any():
        print("Rows of the scope 'pair' compare two copies, and give no mixing time.")
    if n_old := table["estimate_method"].tolist().count(outcomes.OLD_ESTIMATE):
        print(f"In {n_old} of the rows, the estimate was {outcomes.OLD_ESTIMATE}.")
    failed = table[table["status"] == "failed"]
    if len(failed):
        sweep, note = failed.iloc[0][["sweep", "note"]]
        raise ValueError(
            f"{len(failed)} of {len(table)} cases failed, first in sweep {sweep}: {note}"
        )


@_command(
    "from-csv",
    "estimate a total variation bound from a file of lagged meeting times",
    Parameter("file", "a time on each line, and Inf for an unmet run", Path, required=True),
    Parameter("column", "the name or number of the column of times, if there are several"),
    whole_option("lag", "the steps that one copy took alone", required=True),
    Parameter("includes_lag", "whether the times count the lag, as R's do", bool, required=True),
    OPTIONS["eps"],
    OPTIONS["confidence_level"],
    _JSON,
    _PLOT,
    takes_chain=False,
)
def run_from_csv(args: Namespace) -> None:
    """Print the L-lag estimate from meeting times that were made elsewhere."""
    values = read_times(args.file.expanduser(), args.column)
    times = MeetingTimes.from_array(values, lag=args.lag, includes_lag=args.includes_lag)
    _print(args, times.tv_bound(args.confidence_level))


@contextlib.contextmanager
def _prints_to_stderr() -> Iterator[None]:
    """Keep stdout for the result, whatever a user's code or its child processes print."""
    with contextlib.ExitStack() as undo:
        with contextlib.suppress(OSError):  # one of the two descriptors is closed
            undo.callback(os.close, stdout := os.dup(1))
            undo.callback(os.dup2, stdout, 1)
            os.dup2(2, 1)
        undo.callback(sys.stdout.flush)
        undo.enter_context(contextlib.redirect_stdout(sys.stderr))
        yield


def _call_on_chain(call: Callable[..., Any], args: Namespace, names: Sequence[str]) -> Any:
    """Return the chain that `args` names, and what `call` makes of it with the named options."""
    values = {each.name: getattr(args, each.name) for each in args.entry.parameters}
    options = {name: getattr(args, name) for name in names}
    with _prints_to_stderr():
        with options_written(_as_flag):
            chain = args.entry.build(**{key: v for key, v in values.items() if v is not None})
        for name in STARTS:
            if options.get(name) is not None:
                options[name] = args.entry.parse_start(chain, options[name])
        return chain, call(chain, rng=args.seed, **options, **_resources(args))


def _as_flag(name: str, value: Any) -> str:
    flag = ("--no-" if value is False else "--") + name.replace("_", "-")
    return f"{flag} {shlex.quote(value)}" if isinstance(value, str) else flag


def _resources(args: Namespace) -> dict[str, Any]:
    """The library's keywords for ``--workers`` and ``--scheduler``."""
    if args.scheduler is None:
        return {"workers": args.workers}
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: install the extra [dask]") from None
    client = Client(args.scheduler, set_as_default=False)
    return {"workers": args.workers, "executor": args.cleanup.enter_context(client)}


def _print(args: Namespace, result: Any) -> None:
    """Print a result, and save its figure if one was asked for."""
    is_bound = isinstance(result, TVBound)  # which covers every eps, and is read at the one asked
    if args.json:
        record = result.to_dict(args.eps) if is_bound else result.to_dict()
        print(json.dumps(record, allow_nan=False))
    else:
        print(result.summary(args.eps) if is_bound else result)
    if args.plot:
        axes.save(result.plot, args.plot)
