"""Running one case, or reading it back: its row of the table, and its curves."""

import contextlib
import math
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from engine import exact
from engine.estimators.count import count
from engine.estimators.mixing_time import curves_of, mixing_time
from engine.estimators.relaxation_time import relaxation_time
from engine.exact.choice import exact_method, exact_model
from engine.meeting.simulation import meeting_times
from engine.meeting.tv_bound import assurance, shortfall
from engine.runtime import journal
from engine.studies import migration
from engine.studies.cases import Case
from engine.studies.folder import read_json, write_json
from engine.support import files
from engine.support.errors import NoMeetingError, NoScopeError
from engine.support.status import Status

_SURE = Status.EXACT, Status.PROVEN, Status.CERTIFIED
_POINTS = 200
QUANTITIES = "lower", "estimate", "upper"
JOURNAL = ".journal"  # the suffix of what an unfinished case has done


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
            case.chain.memory.clear()  # what an earlier case left there would change its tasks
            with journal.kept(path.with_suffix(JOURNAL), case.stamp(), seconds):
                outcome = _computed(case, seed, path, device, resources)
    except ValueError as error:
        path.with_suffix(JOURNAL).unlink(missing_ok=True)
        outcome = Outcome({"status": _kind_of_refusal(error, case, path), "note": str(error)})
    row = outcome.row
    for column in "lower_status", "upper_status":
        row[column] = str(row.get(column, Status.NOT_ESTABLISHED))
    row["certified"] = row["upper_status"] in _SURE
    return outcome


def _computed(case: Case, seed: int, path: Path, device: str, resources: Any) -> Outcome:
    if case.task == "bound":
        return _bound(case, seed, path, device=device, **resources)
    compute = {"time": _time, "relaxation": _relaxation, "count": _count}[case.task]
    options = {"confidence_level": case.confidence_level, "max_steps": case.max_steps}
    outcome = compute(case, rng=seed, **options, **resources)
    write_json(path, {"row": outcome.row, "curves": outcome.curves})
    return outcome


def _kind_of_refusal(error: ValueError, case: Case, path: Path) -> str:
    if isinstance(error, NoScopeError):
        return "no scope"
    if isinstance(error, NoMeetingError):
        return "no meeting"
    # Where there is a saved file, that may be the cause.
    if case.task in ("bound", "time") and case.scope != "pair" and not path.exists():
        try:
            case.chain.require_convergence()
        except ValueError:
            return "no meeting"
    return "failed"


def _bound(case: Case, seed: int, path: Path, **resources: Any) -> Outcome:
    _start_from_fewer_runs(path, case.runs)
    options = {name: getattr(case, name) for name in ("x0", "y0", "lag", "coupling", "max_steps")}
    times = meeting_times(case.chain, case.runs, rng=seed, checkpoint=path, **options, **resources)
    bound = times.tv_bound(case.confidence_level)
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
    with contextlib.suppress(ValueError):
        if _is_cheap(case):
            curves["exact"] = exact.tv(case.chain, t, case.x0).tolist()
            row["lower"] = exact.mixing_time(case.chain, case.eps, case.x0)
            row.update(lower_standard_error=0.0, lower_status=Status.EXACT)
            row.update(lower_method=exact_method(case.chain, case.x0))
    return Outcome(row, curves, estimated=bound.status is Status.ESTIMATE)


def _start_from_fewer_runs(path: Path, runs: int) -> None:
    """Copy the largest saved result of this job with fewer runs, for the simulation to continue."""
    job = path.stem.rpartition("-")[0]
    ends = {other.stem.rpartition("-")[2]: other for other in path.parent.glob(f"{job}-*.npz")}
    fewer = [end for end in ends if end.isdecimal() and int(end) < runs]
    if fewer and not path.exists():
        with ends[max(fewer, key=int)].open("rb") as source, files.atomic(path) as copy:
            shutil.copyfileobj(source, copy)


def _is_cheap(case: Case) -> bool:
    """Whether the exact distance is quick to find; a chain with none raises a `ValueError`."""
    return case.scope != "pair" and exact_model(case.chain).is_small


def _saved(case: Case, path: Path) -> Outcome | None:
    if not path.exists():
        return None
    saved = read_json(path, row=dict, curves=dict)
    try:
        row = migration.upgraded(case, saved["row"])
    except (KeyError, TypeError):
        raise ValueError(f"{str(path)!r} is damaged: move it, or choose another folder") from None
    return None if row is None else Outcome(row, saved["curves"])


def _range(result: Any) -> dict[str, Any]:
    """The row of a mixing time or a relaxation time."""
    names = *QUANTITIES, *(f"{name}_standard_error" for name in QUANTITIES)
    row = {name: getattr(result, name) for name in (*names, "unit", "lower_status", "upper_status")}
    note = "exact" if result.exact else getattr(result, "caveat", "") or None
    return row | {
        "status": "not established" if result.upper is None else "ok",
        "method": result.upper_method,
        "lower_method": result.lower_method,
        "note": result.upper_method if result.upper is None else note,
    }


def _relaxation(case: Case, **options: Any) -> Outcome:
    result = relaxation_time(case.chain, effort=case.effort, **options)
    row = _range(result) | {"subject": "the relaxation time"}
    caveats = [limit.caveat for limit in result._limits if limit.caveat]
    return Outcome(row | {"note": row["note"] or " and ".join(caveats) or None})


def _count(case: Case, **options: Any) -> Outcome:
    result = count(case.chain, case.rel_error, **options)
    logs = result.log_low, result.log_estimate, result.log_high
    row: dict[str, Any] = dict(zip(QUANTITIES, logs, strict=True))
    row |= {f"{name}_standard_error": result.standard_error for name in QUANTITIES}
    method = f"{result.n_draws:,} exact draws" if result.n_draws else "exact computation"
    row.update(status="ok", unit="ln Z", subject=f"the logarithm of the count ({result.counted})")
    row.update(lower_status=result.status, upper_status=result.status)
    row.update(method=method, lower_method=method)
    return Outcome(row | {"note": None if result.on_target else "wider than rel_error asked"})


def _time(case: Case, **options: Any) -> Outcome:
    result = mixing_time(case.chain, case.eps, x0=case.x0, effort=case.effort, **options)
    row = _range(result) | {"subject": result.subject}
    # The limits can be far apart, so each has times of its own.
    ends = [min(2.5 * steps, 2.0**62) for steps in (result.lower, result.upper) if steps]
    t = np.unique(np.linspace(0, ends or [2], _POINTS).astype(np.int64))
    curves = {"t": t.tolist()}
    with contextlib.suppress(ValueError):  # the answer stands without its curves
        curves |= {name: values.tolist() for name, values in curves_of(result, t).items()}
    return Outcome(row, curves)
