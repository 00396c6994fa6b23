"""A sweep's limits and estimates against size, with their fits; or else against a parameter."""

from typing import Any

import numpy as np

from engine.studies import drawing
from engine.studies.fits import fit
from engine.studies.outcomes import FROM_SLOWEST, QUANTITIES
from engine.studies.points import SHOWN, SIZE, Point, Value, grouped, varying
from engine.support import wording
from engine.support.axes import Axes
from engine.support.result import Status

# Colors of Okabe and Ito's palette, and a marker for each as well.
_MARKS: dict[str, dict[str, Any]] = {
    "upper limit": {"marker": "v", "color": "#D55E00"},
    "L-lag estimate, not certified": {"marker": "v", "color": "#D55E00", "fillstyle": "none"},
    "upper limit, one start only": {"marker": "s", "color": "#CC79A7", "fillstyle": "none"},
    "estimate": {"marker": "o", "color": "black", "fillstyle": "none"},
    "exact": {"marker": "o", "color": "black"},
    "lower limit": {"marker": "^", "color": "#0072B2"},
    "lower limit, with no upper": {"marker": r"$\uparrow$", "color": "#0072B2", "markersize": 8},
    "no limit found": {"marker": "$?$", "color": "gray", "markersize": 7},
}
_MOST_TICKS = 6


def scaling(figure: Any, points: list[Point]) -> str:
    """Draw the figure and return its caption, or "" if there is nothing to draw."""
    keys = varying(points)
    numeric = [key for key in keys if all(point.number(key) is not None for point in points)]
    sweeps = drawing.in_sweeps(points)
    heights = [
        value.mean * drawing.factor(point.case, sweeps)
        for point in points
        for value in filter(None, map(point.value, SHOWN))
    ]
    if not numeric or not heights:
        return ""
    along = SIZE if SIZE in numeric else numeric[0]
    keys.remove(along)
    groups = grouped(points, keys)
    shown = set()
    for ax, members in drawing.panels(figure, groups, keys):
        for point in members:
            shown |= _draw_point(ax, point, point.keys[along], drawing.factor(point.case, sweeps))
        if along == SIZE:
            _draw_fits(ax, members, sweeps)
    _set_scales(ax, points, along, heights)
    first = points[0].case
    what = {point.case.call.quantity for point in points}
    noun = "time" if len(what) > 1 or first.scope == "pair" else what.pop()
    unit = "" if noun == "ln Z" else f" ({'sweeps' if sweeps else first.chain.unit})"
    xlabel = f"{first.size_noun}, n" if along == SIZE else along
    marks = {name: style | {"linestyle": ""} for name, style in _MARKS.items() if name in shown}
    drawing.finish(figure, points, xlabel, noun + unit, marks)
    return _caption(points, along == SIZE) + drawing.omitted(groups)


def _kind(point: Point, quantity: str, value: Value) -> str:
    if Status.EXACT in (value.status, getattr(point.value("upper"), "status", "")):
        return "exact"
    if quantity == "upper":
        return "L-lag estimate, not certified" if point.outcome.estimated else "upper limit"
    if quantity == FROM_SLOWEST:
        return "upper limit, one start only"
    if quantity == "lower":
        return "lower limit" if point.value("upper") else "lower limit, with no upper"
    return "estimate"


def _draw_point(ax: Axes, point: Point, x: float, factor: float) -> set[str]:
    """Draw each quantity with its standard error, and return the kinds of mark."""
    kinds = set()
    for quantity in SHOWN:
        if (value := point.value(quantity)) is not None:
            kinds.add(kind := _kind(point, quantity, value))
            error = (value.error or 0) * factor or None
            ax.errorbar(x, value.mean * factor, error, elinewidth=0.7, capsize=2, **_MARKS[kind])
    if not kinds:
        ax.plot(x, 0.95, transform=ax.get_xaxis_transform(), **_MARKS["no limit found"])
    return kinds or {"no limit found"}


def _draw_fits(ax: Axes, points: list[Point], sweeps: bool) -> None:
    """Draw each quantity's power law over the sizes that it used, and give the exponents."""
    lines = {}
    for quantity in reversed(QUANTITIES):
        found = fit(points, quantity)
        if not found.coefficients or (value := found.used[-1].value(quantity)) is None:
            continue
        n = np.array([point.case.size for point in found.used], float)
        factors = np.array([drawing.factor(point.case, sweeps) for point in found.used])
        exponent = found.coefficients["exponent"]
        kind = _kind(found.used[-1], quantity, value)
        law = found.coefficients["constant"].value * n**exponent.value * factors
        ax.plot(n, law, color=_MARKS[kind]["color"], linewidth=0.6)
        margin = "" if exponent.high is None else f" ± {exponent.high - exponent.value:.2f}"
        lines["exact" if kind == "exact" else quantity] = f"{exponent.value:.2f}{margin}"
    if lines:
        name = next((name for name in ("exact", "estimate") if name in lines), next(iter(lines)))
        unit = " in updates" if sweeps and points[0].case.chain.updates_per_step == 1 else ""
        words = f"{name}: exponent {lines[name]}{unit}"
        ax.text(0.03, 1, words, transform=ax.transAxes, va="top", fontsize="x-small")


def _set_scales(ax: Axes, points: list[Point], along: str, heights: list[float]) -> None:
    """The panels share their axes, so setting those of one sets all."""
    if drawing.needs_log_axis(min(heights), max(heights)):
        ax.set_yscale("log")
        ax.set_ylim(min(heights) / 1.5, max(heights) * 3)
    elif min(heights) >= 0 and max(heights):
        ax.set_ylim(0, 1.25 * max(heights))
    if along == SIZE:
        sizes = sorted({point.case.size for point in points})
        ax.set_xscale("log")
        ax.set_xlim(sizes[0] / 1.3, sizes[-1] * 1.3)
        if len(sizes) <= _MOST_TICKS or sizes[-1] < 10 * sizes[0]:
            ticks = sizes[:: 1 + (len(sizes) - 1) // _MOST_TICKS]
            ax.set_xticks(ticks, [f"{size:,}" for size in ticks])
            ax.set_xticks([], minor=True)


def _caption(points: list[Point], is_fitted: bool) -> str:
    first = points[0].case
    subjects = dict.fromkeys(filter(None, (point.outcome.row.get("subject") for point in points)))
    level = wording.percent(first.confidence_level)
    parts = [f"Limits and estimates for {' or '.join(subjects)}."]
    if first.call.has_curve:
        reached = ", ".join(map(str, dict.fromkeys(point.case.eps for point in points)))
        parts = [f"Time until {' or '.join(subjects)} is at most {reached}."]
    parts.append(f"Each case's simulated limits hold with {level} confidence; an estimate may not.")
    parts.append("Bars are one standard error.")
    if (members := max(len(point.rows) for point in points)) > 1:
        parts.append(f"A random model's point is the mean of {members} members.")
    if is_fitted:
        parts.append(
            f"Lines are power laws. An exponent is that of the table's unit, with a {level} "
            "interval, and a limit's need not be the chain's."
        )
    if missing := sum(point.value("upper") is None for point in points):
        parts.append(
            f"No upper limit in {missing} of {len(points)} cases, which its fit leaves out."
        )
    if any(point.value(FROM_SLOWEST) for point in points):
        parts.append(f"A square {drawing.ONE_START}")
    return " ".join(parts)
