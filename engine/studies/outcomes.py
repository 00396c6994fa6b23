"""Running one case, or reading it back: its row of the table, and its curves."""

import contextlib
import functools
import math
import re
import shutil
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from engine import exact
from engine.chains.protocols import Unverified
from engine.estimators.mixing_time import curves_of
from engine.exact.choice import exact_method, exact_model
from engine.meeting.storage import load
from engine.meeting.tv_bound import TVBound, assurance, shortfall
from engine.runtime import journal
from engine.studies.cases import Case
from engine.studies.folder import read_json, write_json
from engine.support import files
from engine.support.errors import NoMeetingError, NoScopeError, exit_message
from engine.support.result import Status

_SURE = Status.EXACT, Status.PROVEN, Status.CERTIFIED
_POINTS = 200  # on a curve
QUANTITIES = "lower", "estimate", "upper"
ERRORS = tuple(f"{name}_standard_error" for name in QUANTITIES)
FROM_SLOWEST = "slowest_start_upper"  # it bounds one start, and not the mixing time
SLOWEST_COLUMNS = FROM_SLOWEST, f"{FROM_SLOWEST}_standard_error", f"{FROM_SLOWEST}_status"
_ALWAYS_SAVED = "status", "lower", "upper", "unit", "subject", "method", "lower_method", "note"
JOURNAL = ".journal"  # the suffix of the file that holds an unfinished case's runs
# Within these, the rounding that 0.1.0 left unchecked is far less than one step's fall.
_SAFE_STEPS = 100_000
_SAFE_EPS = 1e-6
OLD_ESTIMATE = (
    "saved by release 0.2.0, whose estimates can be far too low: "
    "delete the row's saved file to compute it again"
)


Work = tuple[Case, int, Path]  # a case, its seed, and the file that holds its result


@dataclass(frozen=True)
class Outcome:
    """What is known of one case."""

    row: dict[str, Any]
    curves: dict[str, list[float]] = field(default_factory=dict)  # "upper", "lower", "exact" at "t"
    estimated: bool = False  # whether the upper curve is only an estimate


def find(
    case: Case, seed: int, path: Path, device: str, seconds: float = math.inf, **resources: Any
) -> Outcome:
    """Return the outcome of a case, saved at `path`. A refusal becomes a row that says so.

    After `seconds` it raises `OutOfTimeError`. As after a kill, the next call goes on from there.
    """
    try:
        outcome = None if case.task == "bound" else _saved(case, path)
        if outcome is None:
            case.chain.memory.clear()  # pilots cached by an earlier case would change the journal
            with journal.kept(path.with_suffix(JOURNAL), case.stamp(), seconds):
                outcome = _computed(case, seed, path, device, resources)
    except SystemExit as stop:
        outcome = Outcome({"status": "failed", "note": exit_message(stop)})
    except ValueError as error:
        with contextlib.suppress(OSError):
            path.with_suffix(JOURNAL).unlink()
        outcome = Outcome({"status": _kind_of_refusal(error, case, path), "note": str(error)})
    row = outcome.row
    for column in "lower_status", "upper_status":
        row[column] = str(row.get(column, Status.NOT_ESTABLISHED))
    row["certified"] = row["upper_status"] in _SURE
    is_saved = row["status"] != "failed" and path.exists()
    row.update(seed=seed, saved=case.file(seed) if is_saved else None)
    return outcome


def _computed(case: Case, seed: int, path: Path, device: str, resources: Any) -> Outcome:
    options = {name: getattr(case, name) for name in case.call.options} | resources
    if case.task == "bound":
        options.update(rng=seed, checkpoint=path, device=device)
        run = functools.partial(case.call.run, case.chain, **options)
        try:
            return _bound(case, run())
        except ValueError as error:
            if not _is_outdated(case, path, error):
                raise
        path.rename(path.with_suffix(f".old-{uuid.uuid4().hex[:8]}.npz"))
        return _bound(case, run())
    result = case.call.run(case.chain, rng=seed, **options)
    row = _count_row(result) if case.task == "count" else _range_row(result)
    curves = _curves(result) if case.call.has_curve else {}
    write_json(path, {"row": row, "curves": curves})
    return Outcome(row, curves)


def _is_outdated(case: Case, path: Path, error: ValueError) -> bool:
    """Whether `path` is sound, but was refused since today's streams, coupling or lag differ."""
    if not path.exists() or isinstance(error, files.InUseError):
        return False
    return bool(load(path, case.chain)._changed_streams()) or str(path) in str(error)


def _kind_of_refusal(error: ValueError, case: Case, path: Path) -> str:
    if isinstance(error, NoScopeError):
        return "no scope"
    if isinstance(error, NoMeetingError):
        return "no meeting"
    # Where there is a saved file, that may be the cause.
    if case.call.has_curve and case.scope != "pair" and not path.exists():
        try:
            case.chain.require_convergence()
        except ValueError:
            return "no meeting"
    return "failed"


def _bound(case: Case, bound: TVBound) -> Outcome:
    times = bound.times
    upper = bound.steps_to(case.eps)
    status = "ok"
    if upper is None:
        status = "not established" if times.values.size else "no meeting"
    row = {
        "status": status,
        "upper": upper,
        "upper_standard_error": bound.standard_error(case.eps),
        "unit": times.claim.unit,
        "subject": times.claim.subject,
        "upper_status": Status.NOT_ESTABLISHED if upper is None else bound.status,
        "method": times.claim.method_with_lag,
        "runs": times.n_runs,
        "n_unmet": times.n_unmet,
        "mean": None if times.n_unmet else times.mean(),
        "note": shortfall(bound) if upper is None else assurance(bound),
    }
    t = bound.grid(_POINTS)
    curves = {"t": t.tolist(), "upper": bound.upper(t).tolist()}
    with contextlib.suppress(ValueError):  # some chains have no exact answers
        if case.scope != "pair" and exact_model(case.chain).is_small:
            curves["exact"] = exact.tv(case.chain, t, case.x0).tolist()
            row["lower"] = exact.mixing_time(case.chain, case.eps, case.x0)
            row.update(lower_standard_error=0.0, lower_status=Status.EXACT)
            row.update(lower_method=exact_method(case.chain, case.x0))
    return Outcome(row, curves, estimated=bound.status is Status.ESTIMATE)


def start_from_fewer_runs(case: Case, path: Path, others: Iterable[Path]) -> None:
    """Copy the largest result of this job with fewer runs, for the simulation to continue."""
    if case.task != "bound" or path.exists():
        return
    job = path.stem.rpartition("-")[0] + "-"
    ends = {other.stem.removeprefix(job): other for other in others if other.suffix == ".npz"}
    fewer = [end for end in ends if end.isdecimal() and int(end) < case.runs]
    for end in sorted(fewer, key=int, reverse=True):
        with contextlib.suppress(ValueError):  # it is damaged
            if ends[end].exists() and not load(ends[end], case.chain)._changed_streams():
                with ends[end].open("rb") as source, files.atomic(path) as copy:
                    shutil.copyfileobj(source, copy)
                return


def _saved(case: Case, path: Path) -> Outcome | None:
    if not path.exists():
        return None
    saved = read_json(path, row=dict, curves=dict)
    with contextlib.suppress(KeyError, TypeError):
        if _is_whole(saved["row"], saved["curves"]):
            row = upgraded(case, saved["row"])
            return None if row is None else Outcome(row, saved["curves"])
    raise ValueError(f"{str(path)!r} is damaged: move it, or choose another folder")


def _is_whole(row: dict[str, Any], curves: dict[str, Any]) -> bool:
    """Whether a saved case has all that its release wrote, with numbers where numbers belong."""
    since_0_2 = {"estimate", "lower_status", "upper_status", *ERRORS}
    numbers = *QUANTITIES, *ERRORS, *SLOWEST_COLUMNS[:2]
    return (
        row.keys() >= set(_ALWAYS_SAVED)
        and (row.keys() >= since_0_2 or since_0_2.isdisjoint(row))
        and all(isinstance(row.get(name), int | float | None) for name in numbers)
        and (row.get(FROM_SLOWEST) is None or row.keys() >= set(SLOWEST_COLUMNS))
        and all(len(values) == len(curves["t"]) for values in curves.values())
    )


def upgraded(case: Case, row: dict[str, Any]) -> dict[str, Any] | None:
    """Return an earlier release's row as it is written today, or None to compute it again."""
    if "upper_status" in row:
        is_simulated = row.get("estimate") is not None and row["upper_status"] != Status.EXACT
        is_marked = is_simulated and case.task != "count"  # releases after 0.2.0 save their own
        return {"estimate_method": OLD_ESTIMATE} | row if is_marked else row
    # This is a "time" case of 0.1.0, which saved no statuses and no estimate.
    if isinstance(case.chain, Unverified):
        return None  # its steps and its stationary draws were not checked
    lower = _old_status(row["lower"], row["lower_method"], Status.CERTIFIED)
    otherwise = Status.CERTIFIED if re.match(r"[\d,]+ runs of ", row["method"]) else Status.PROVEN
    upper = _old_status(row["upper"], row["method"], otherwise)
    is_safe_eps = _SAFE_EPS <= case.eps <= 1 - _SAFE_EPS
    if upper is Status.EXACT and (row["upper"] > _SAFE_STEPS or not is_safe_eps):
        return None
    note = row["method"] if row["upper"] is None else row["note"]
    return row | {"lower_status": lower, "upper_status": upper, "note": note}


def _old_status(steps: int | None, method: str, otherwise: Status) -> Status:
    if steps is None:
        return Status.NOT_ESTABLISHED
    return Status.EXACT if method == "exact computation" else otherwise


def _range_row(result: Any) -> dict[str, Any]:
    """The row of a mixing time or a relaxation time."""
    names = "unit", "lower_status", "upper_status", "lower_method", "estimate_method"
    row = {name: getattr(result, name) for name in (*QUANTITIES, *ERRORS, *names)}
    if getattr(result, FROM_SLOWEST, None) is not None:
        row |= {name: getattr(result, name) for name in SLOWEST_COLUMNS}
    note = "exact" if result.exact else result.caveat or None
    return row | {
        "status": "not established" if result.upper is None else "ok",
        "subject": getattr(result, "subject", "the relaxation time"),
        "method": result.upper_method,
        "note": result.upper_method if result.upper is None else note,
    }


def _count_row(result: Any) -> dict[str, Any]:
    logs = result.log_low, result.log_estimate, result.log_high
    method = f"{result.n_draws:,} perfect samples" if result.n_draws else "exact computation"
    return {
        **dict(zip(QUANTITIES, logs, strict=True)),
        **dict.fromkeys(ERRORS, result.standard_error),
        **dict.fromkeys(["lower_status", "upper_status"], result.status),
        **dict.fromkeys(["method", "lower_method"], method),
        "status": "ok",
        "unit": "ln Z",
        "subject": f"the logarithm of the count ({result.counted})",
        "note": None if result.on_target else "wider than rel_error asked",
    }


def _curves(result: Any) -> dict[str, list[float]]:
    """The curves behind a mixing time."""
    # The limits can be far apart, so each has times of its own.
    limits = result.lower, result.upper, result.slowest_start_upper
    ends = [min(2.5 * steps, 2.0**62) for steps in limits if steps]
    t = np.unique(np.linspace(0, ends or [2], _POINTS).astype(np.int64))
    curves = {"t": t.tolist()}
    with contextlib.suppress(ValueError):  # the answer stands without its curves
        curves |= {name: values.tolist() for name, values in curves_of(result, t).items()}
    return curves
