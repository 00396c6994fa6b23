"""Running one case, or reading it back: its row of the table, and its curves."""

import contextlib
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from engine import exact, files, report
from engine.chains.base import NoScopeError
from engine.chains.hypercube import Hypercube
from engine.exact.enumeration import states
from engine.mixing import MixingTime, mixing_time
from engine.pilot import NoMeetingError
from engine.simulation import meeting_times
from engine.studies.cases import Case
from engine.studies.folder import read_json, write_json

EXACT = "exact computation"
_POINTS = 200
_CHEAP_DIMENSION, _CHEAP_STATES = 20_000, 256  # an exact curve takes about a second at most


@dataclass(frozen=True)
class Outcome:
    """What is known of one case."""

    row: dict[str, Any]
    curves: dict[str, list[float]] = field(default_factory=dict)  # "upper", "lower", "exact" at "t"


def find(case: Case, seed: int, path: Path, device: str, **resources: Any) -> Outcome:
    """Return the outcome of a case, saved at `path`. A refusal becomes a row that says so."""
    try:
        if case.scope != "pair":
            _require_convergence(case)
        if case.task == "bound":
            return _bound(case, seed, path, device=device, **resources)
        if not path.exists():
            write_json(path, vars(_time(case, seed, **resources)))
        return Outcome(**read_json(path, row=dict, curves=dict))
    except ValueError as error:
        statuses: dict[type, str] = {NoMeetingError: "no meeting", NoScopeError: "no scope"}
        status = statuses.get(type(error), "failed")
        return Outcome({"status": status, "certified": False, "note": str(error)})


def _require_convergence(case: Case) -> None:
    try:
        case.chain._require_convergence()
    except ValueError as error:
        raise NoMeetingError(str(error)) from None


def _bound(case: Case, seed: int, path: Path, **resources: Any) -> Outcome:
    _start_from_fewer_runs(path, case.runs)
    options = {name: getattr(case, name) for name in ("x0", "y0", "lag", "coupling", "max_steps")}
    times = meeting_times(case.chain, case.runs, rng=seed, checkpoint=path, **options, **resources)
    bound, claim = times.tv_bound(case.confidence_level), times.claim
    upper, t = bound.steps_to(case.eps), bound.grid(_POINTS)
    status, note = "ok", report.assurance(bound)
    if upper is None:
        status = "not established" if times.values.size else "no meeting"
        remedy = "raise max_steps" if times.n_unmet else "use more runs"
        note = f"the bound stops at {report.round_up(bound.upper(t[-1]))}: {remedy}"
    row = {
        "status": status,
        "upper": upper,
        "unit": claim.unit,
        "subject": claim.subject,
        "certified": bound.certified and upper is not None,
        "method": claim.method + (f", lag {claim.lag:,}" if claim.lag else ""),
        "runs": times.n_runs,
        "n_unmet": times.n_unmet,
        "mean": None if times.n_unmet else times.mean(),
        "note": note,
    }
    curves = {"t": t.tolist(), "upper": bound.upper(t).tolist()}
    with contextlib.suppress(ValueError):
        if _is_cheap(case):
            curves["exact"] = exact.tv(case.chain, t, case.x0).tolist()
            row.update(lower=exact.mixing_time(case.chain, case.eps, case.x0), lower_method=EXACT)
    return Outcome(row, curves)


def _start_from_fewer_runs(path: Path, runs: int) -> None:
    """Copy the largest saved result of this job with fewer runs, for the simulation to continue."""
    job = path.stem.rpartition("-")[0]
    ends = {other.stem.rpartition("-")[2]: other for other in path.parent.glob(f"{job}-*.npz")}
    fewer = [end for end in ends if end.isdecimal() and int(end) < runs]
    if fewer and not path.exists():
        with ends[max(fewer, key=int)].open("rb") as source, files.atomic(path) as copy:
            shutil.copyfileobj(source, copy)


def _is_cheap(case: Case) -> bool:
    """Whether the exact distance is quick to find; a chain of many states raises a `ValueError`."""
    if case.scope == "pair":
        return False
    if isinstance(case.chain, Hypercube):
        return case.size <= _CHEAP_DIMENSION
    return len(states(case.chain, _CHEAP_STATES)) > 0


def _time(case: Case, seed: int, **resources: Any) -> Outcome:
    options = {name: getattr(case, name) for name in ("x0", "confidence_level", "max_steps")}
    result = mixing_time(case.chain, case.eps, rng=seed, **options, **resources)
    row = {
        "status": "not established" if result.upper is None else "ok",
        "lower": result.lower,
        "upper": result.upper,
        "unit": result.unit,
        "subject": result.subject,
        "certified": result.lower is not None or result.upper is not None,
        "method": result.upper_method,
        "lower_method": result.lower_method,
        "note": "exact" if result.exact else result.caveat or None,
    }
    return Outcome(row, {name: values.tolist() for name, values in _time_curves(result).items()})


def _time_curves(result: MixingTime) -> dict[str, np.ndarray]:
    """The curves behind a mixing time. They need no simulation beyond what it has done."""
    known, end = result._evidence, 2.5 * (result.upper or result.lower or 1)
    t = np.unique(np.linspace(0, min(end, 2.0**62), _POINTS).astype(np.int64))
    curves = {}
    if result.exact:
        curves["exact"] = known.exact(t)
    else:
        uppers = [band.upper(t) for band in known.bands.uppers]
        uppers += [theorem.upper(t) for theorem in known.theorems]
        if uppers:
            curves["upper"] = np.min(uppers, axis=0)
        if known.bands.lower is not None:
            curves["lower"] = known.bands.lower.lower(t)
    return {"t": t} | {name: curve for name, curve in curves.items() if curve is not None}
