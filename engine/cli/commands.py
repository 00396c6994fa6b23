"""What each command of ``mixing`` does with its parsed arguments."""

import contextlib
import json
import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

from engine.estimators.sample import sample
from engine.meeting.result import MeetingTimes
from engine.meeting.tv_bound import TVBound
from engine.readers.times import read_times
from engine.runtime.seeds import seed_from
from engine.studies import migration, study
from engine.support import axes
from engine.support.errors import options_written
from engine.support.files import write_rows
from engine.tasks import STARTS, TASKS

_UNPRINTED = (  # columns of a study's table
    "certified confidence_level subject method lower_method estimate_method size runs n_unmet "
    "mean seed saved note"
)


def run_task(task: str, args: Namespace) -> None:
    """Run one of `TASKS`, and print its result."""
    names = TASKS[task].options
    if task == "bound":
        names += "extrapolate", "checkpoint", "device"
        if args.extrapolate and (args.x0 is not None or args.y0 is not None):
            raise ValueError("--extrapolate needs the worst start: leave it out, or --x0 and --y0")
    with _prints_to_stderr():
        chain = _chain(args)
        result = TASKS[task].run(chain, **_keywords(args, chain, names))
    _print(args, result)


def run_sample(args: Namespace) -> None:
    """Print the draws as CSV, and on stderr what they are."""
    args.seed = seed_from(args.seed)
    with _prints_to_stderr():
        chain = _chain(args)
        states = sample(chain, args.draws, **_keywords(args, chain, ("steps", "x0", "max_steps")))
    if args.json:
        about = {"chain": repr(chain), "exact": args.steps is None, "steps": args.steps}
        print(json.dumps({**about, "seed": args.seed, "samples": states.tolist()}, allow_nan=False))
        return
    kind = "exact draws" if args.steps is None else f"states after {args.steps:,} {chain.unit}"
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
    if n_old := table["estimate_method"].tolist().count(migration.OLD_ESTIMATE):
        print(f"In {n_old} of the rows, the estimate was {migration.OLD_ESTIMATE}.")
    failed = table[table["status"] == "failed"]
    if len(failed):
        sweep, note = failed.iloc[0][["sweep", "note"]]
        raise ValueError(
            f"{len(failed)} of {len(table)} cases failed, first in sweep {sweep}: {note}"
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


def _chain(args: Namespace) -> Any:
    """Build the chain that `args` names; a parameter left out takes the chain's default."""
    values = {parameter.name: getattr(args, parameter.name) for parameter in args.entry.parameters}
    with options_written(_as_flag):
        return args.entry.build(**{key: each for key, each in values.items() if each is not None})


def _as_flag(name: str, value: Any) -> str:
    flag = ("--no-" if value is False else "--") + name.replace("_", "-")
    return f"{flag} {shlex.quote(value)}" if isinstance(value, str) else flag


def _keywords(args: Namespace, chain: Any, names: tuple[str, ...]) -> dict[str, Any]:
    """The library's keywords: the named options with their starts read, the seed and resources."""
    given = {name: getattr(args, name) for name in names}
    for name in STARTS:
        if given.get(name) is not None:
            given[name] = args.entry.parse_start(chain, given[name])
    return {**given, "rng": args.seed, **_resources(args)}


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
