"""From a sweep's rows to the points that are fitted and drawn: an ensemble is one point."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from engine.studies.cases import Case, describe
from engine.studies.outcomes import FROM_SLOWEST, QUANTITIES, Outcome
from engine.support.result import Status

SIZE = "size"  # among a point's keys, it stands for whichever of the file's keys sets the size
SHOWN = *QUANTITIES, FROM_SLOWEST  # what is averaged and drawn
_SIZE_KEYS = "n", "graph", "file", "script"


class Value(NamedTuple):
    """A quantity, its standard error if that is known, and how surely it holds."""

    mean: float
    error: float | None
    status: str


class Point(NamedTuple):
    """The members of an ensemble, or a single case."""

    case: Case  # the first member
    outcome: Outcome  # of that member
    rows: dict[int, dict[str, Any]]  # of all members, by their numbers in the table, from 1

    @property
    def keys(self) -> dict[str, Any]:
        """The values that distinguish it from the sweep's other points."""
        skipped = "member", *([self.case.size_key] if self.case.size_key else _SIZE_KEYS)
        others = {key: value for key, value in self.case.written.items() if key not in skipped}
        return {"family": self.case.family, **others, SIZE: self.case.size}

    @property
    def file(self) -> str:
        """The file of its graph or matrix, cut short, or "" if it has none."""
        name = self.case.written.get("graph", self.case.written.get("file", ""))
        return "" if self.case.family else describe({"": name}, "")

    def number(self, key: str) -> Any:
        """The value of one of its `keys` if that is a number, or else None."""
        value = self.keys.get(key)
        return value if isinstance(value, int | float) and not isinstance(value, bool) else None

    def value(self, quantity: str) -> Value | None:
        """The mean over the members. If one has none, so has the mean: it may be the slowest."""
        rows = self.rows.values()
        names = [quantity] * len(rows)
        if quantity == FROM_SLOWEST and any(quantity in row for row in rows):
            # A member's bound on all of its starts holds for its slowest one too.
            names = [quantity if quantity in row else "upper" for row in rows]
        named = list(zip(rows, names, strict=True))
        values: list[Any] = [row.get(name) for row, name in named]
        if None in values:
            return None
        statuses = {_status(row, name) for row, name in named}
        errors = [row.get(f"{name}_standard_error") for row, name in named]
        error = errors[0]
        if len(rows) > 1:  # a few members may happen to agree, so their own errors are a floor
            among = float(np.std(values, ddof=1)) / math.sqrt(len(rows))
            error = max(among, math.hypot(*filter(None, errors)) / len(rows))
        return Value(float(np.mean(values)), error, " or ".join(sorted(statuses)))


def _status(row: dict[str, Any], quantity: str) -> str:
    """How surely a row's figure holds. The estimate of an exact row is the exact value."""
    if quantity != "estimate":
        return row[f"{quantity}_status"]
    return Status.EXACT if row["upper_status"] == Status.EXACT else Status.ESTIMATE


def points_of(results: dict[Case, Outcome]) -> dict[int, list[Point]]:
    """The points of each sweep, from all rows in their order."""
    sweeps: dict[int, dict[str, Point]] = defaultdict(dict)
    for number, (case, outcome) in enumerate(results.items(), start=1):
        ensemble = repr(case.written | {"member": None})
        point = sweeps[case.sweep].setdefault(ensemble, Point(case, outcome, {}))
        point.rows[number] = outcome.row
    return {sweep: list(points.values()) for sweep, points in sweeps.items()}


def varying(points: list[Point]) -> list[str]:
    """The keys in which some points differ."""
    keys = dict.fromkeys(key for point in points for key in point.keys)
    return [key for key in keys if len({str(point.keys.get(key)) for point in points}) > 1]


def grouped(points: list[Point], keys: list[str]) -> dict[str, list[Point]]:
    """The points that agree in these keys, under a name that gives their values."""
    groups: dict[str, list[Point]] = defaultdict(list)
    names: dict[str, str] = {}
    for point in points:
        values = {key: point.keys[key] for key in keys if key in point.keys}
        if (full := repr(values)) not in names:
            family = values.pop("family", "")
            name = ", ".join(filter(None, [family, describe(values, " = ")]))
            # Two long values can be cut to the same text.
            names[full] = f"{name} ({len(names) + 1})" if name in groups else name
        groups[names[full]].append(point)
    return groups


def averages(sweeps: dict[int, list[Point]], columns: list[str]) -> list[list[Any]]:
    """The table of the points, with its header. `columns` are the keys that the study sets."""
    figures = [name + end for name in SHOWN for end in ("", "_standard_error", "_status")]
    table: list[list[Any]] = [["sweep", *columns, "size", "members", "unit", *figures]]
    for sweep, points in sweeps.items():
        for point in points:
            row = [sweep, *map(point.case.written.get, columns), point.case.size, len(point.rows)]
            row.append(point.outcome.row.get("unit"))
            for quantity in SHOWN:
                row += point.value(quantity) or (None, None, "not established")
            table.append(row)
    return table
