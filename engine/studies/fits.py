"""How a sweep's bounds and estimates grow with size: straight lines in logarithms."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from engine.studies.outcomes import QUANTITIES
from engine.studies.points import SIZE, Point, Value, grouped, varying
from engine.support.result import Status

_COEFFICIENTS = "exponent", "constant", "exponent_with_log", "n_ln_n_constant"
COLUMNS = (
    *("sweep", "group", "quantity", "unit"),
    *(name + end for name in _COEFFICIENTS for end in ("", "_low", "_high")),
    *("confidence_level", "status", "sizes", "cases", "left_out", "note"),
)


class Coefficient(NamedTuple):
    """A fitted number. Its interval needs three sizes."""

    value: float
    low: float | None = None
    high: float | None = None


class Fit(NamedTuple):
    """One quantity against size. It has `coefficients` if at least two sizes could be used."""

    used: list[Point]
    coefficients: dict[str, Coefficient]
    status: str
    note: str


def fit(points: list[Point], quantity: str) -> Fit:
    """Fit c n^a, c n^a ln n and, in updates of a site, c n ln n."""
    values: dict[int, Value] = {}
    notes: dict[str, None] = {}
    for i, point in sorted(enumerate(points), key=lambda pair: pair[1].case.size):
        if (value := point.value(quantity)) is None:
            notes["some cases have no such figure"] = None
        elif value.mean <= 0 or point.case.size <= 1:
            notes["some figures or sizes have no logarithm"] = None
        else:
            values[i] = value
    # An exact time and a bound on one follow different laws, so the largest size's kind is kept.
    is_exact = {i: value.status == Status.EXACT for i, value in values.items()}
    is_bound = points[0].case.task != "count" and quantity != "estimate"
    if is_bound and len(set(is_exact.values())) > 1:
        largest = is_exact[[*values][-1]]
        values = {i: value for i, value in values.items() if is_exact[i] == largest}
        notes["exact figures and bounds are not fitted together"] = None
    used = [points[i] for i in values]
    n_sizes = len({point.case.size for point in used})
    if n_sizes < len(used):
        notes["several models share a size, and are fitted as one"] = None
    if n_sizes < 3:
        notes["an interval needs three sizes" if n_sizes == 2 else "a fit needs two sizes"] = None
    if n_sizes < 2:
        return Fit(used, {}, Status.NOT_ESTABLISHED, "; ".join(notes))
    fitted = list(values.values())
    return Fit(used, _coefficients(used, fitted), _status(fitted), "; ".join(notes))


def _status(values: list[Value]) -> str:
    """Say what was fitted. The fit itself has no guarantee, whatever its values have."""
    nouns = {Status.EXACT.value: "exact values", Status.ESTIMATE.value: "estimates"}
    kinds = {nouns.get(part, "bounds") for value in values for part in value.status.split(" or ")}
    return f"fitted to {' and '.join(sorted(kinds))}"


@np.errstate(over="ignore")  # a wide interval may reach infinity
def _coefficients(points: list[Point], values: list[Value]) -> dict[str, Coefficient]:
    level = points[0].case.confidence_level
    x = np.log([point.case.size for point in points])
    y = np.log([value.mean for value in values])
    errors = np.array([(value.error or 0) / value.mean for value in values])
    line = np.column_stack([np.ones(len(x)), x])
    offset, exponent = _regression(line, y, errors, level)
    found = {"exponent": exponent, "constant": np.exp(offset)}
    offset, exponent = _regression(line, y - np.log(x), errors, level)
    found |= {"exponent_with_log": exponent, "constant_with_log": np.exp(offset)}
    if points[0].case.task != "count":
        updates = y + np.log([point.case.chain.updates_per_step for point in points])
        (factor,) = _regression(line[:, :1], updates - x - np.log(x), errors, level)
        found["n_ln_n_constant"] = np.exp(factor)
    kept = 3 if len(set(x)) > 2 else 1
    return {name: Coefficient(*row[:kept].tolist()) for name, row in found.items()}


def _regression(X: np.ndarray, y: np.ndarray, errors: np.ndarray, level: float) -> np.ndarray:
    """Least squares: a row of each coefficient and its two ends, by the wider of two margins.

    Student's, from the residuals, grows where the law does not fit. The normal one, from the
    points' own standard errors, holds where a few noisy points happen to lie on a line.
    """
    solver = np.linalg.pinv(X)
    coefficients = solver @ y
    degrees_of_freedom = max(len(y) - X.shape[1], 1)
    scatter = np.sqrt(np.sum((y - X @ coefficients) ** 2) / degrees_of_freedom)
    tail = (1 - level) / 2
    student = -special.stdtrit(degrees_of_freedom, tail)
    from_scatter = student * scatter * np.linalg.norm(solver, axis=1)
    from_errors = -special.ndtri(tail) * np.linalg.norm(solver * errors, axis=1)
    return coefficients[:, None] + np.outer(np.maximum(from_scatter, from_errors), [0, -1, 1])


def table(sweeps: dict[int, list[Point]]) -> list[list[Any]]:
    """The rows of fits.csv, under its header."""
    rows: list[list[Any]] = [list(COLUMNS)]
    for sweep, points in sweeps.items():
        besides_size = [key for key in varying(points) if key != SIZE]
        for group, members in grouped(points, besides_size).items():
            for quantity in QUANTITIES:
                found = fit(members, quantity)
                unit = found.used[0].outcome.row["unit"] if found.used else None
                row: list[Any] = [sweep, group or "all", quantity, unit]
                for name in _COEFFICIENTS:
                    row += found.coefficients.get(name, [None] * 3)
                sizes = " ".join(str(point.case.size) for point in found.used)
                row += [members[0].case.confidence_level, found.status, sizes]
                used = {number for point in found.used for number in point.rows}
                left_out = {number for point in members for number in point.rows} - used
                row += [" ".join(map(str, sorted(numbers))) for numbers in (used, left_out)]
                rows.append([*row, found.note])
    return rows
