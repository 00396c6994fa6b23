"""Reading the rows that earlier releases saved. Their files are left as they are."""

import re
from typing import Any

from engine.chains.protocols import Unverified
from engine.studies.cases import Case
from engine.support.result import Status

# Within these, the rounding that 0.1.0 left unchecked is far less than one step's fall.
_SAFE_STEPS = 100_000
_SAFE_EPS = 1e-6
OLD_ESTIMATE = (
    "saved by release 0.2.0, whose estimates can be far too low: "
    "delete the row's saved file to compute it again"
)


def upgraded(case: Case, row: dict[str, Any]) -> dict[str, Any] | None:
    """Return a saved row as it is written today, or None if it has to be computed again."""
    if "upper_status" not in row:
        return _with_statuses(case, row)
    is_simulated = row.get("estimate") is not None and row["upper_status"] != Status.EXACT
    if is_simulated and case.task != "count":
        return {"estimate_method": OLD_ESTIMATE} | row  # later releases save their own
    return row


def _with_statuses(case: Case, row: dict[str, Any]) -> dict[str, Any] | None:
    """The same for a "time" case of 0.1.0, which saved no statuses and no estimate."""
    lower_status = _status(row["lower"], row["lower_method"], Status.CERTIFIED)
    simulated = re.match(r"[\d,]+ runs of ", row["method"])
    otherwise = Status.CERTIFIED if simulated else Status.PROVEN
    upper_status = _status(row["upper"], row["method"], otherwise)
    if isinstance(case.chain, Unverified):
        return None  # its steps and its stationary draws were not checked
    if upper_status is Status.EXACT and (
        row["upper"] > _SAFE_STEPS or not _SAFE_EPS <= case.eps <= 1 - _SAFE_EPS
    ):
        return None
    note = row["method"] if row["upper"] is None else row["note"]
    return row | {"lower_status": lower_status, "upper_status": upper_status, "note": note}


def _status(steps: int | None, method: str, otherwise: Status) -> Status:
    if steps is None:
        return Status.NOT_ESTABLISHED
    return Status.EXACT if method == "exact computation" else otherwise
