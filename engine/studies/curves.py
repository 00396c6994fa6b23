"""A sweep's distances against time. Color is the size, and line style the kind of curve."""

from collections.abc import Callable
from typing import Any

import numpy as np

from engine.studies import drawing
from engine.studies.outcomes import FROM_SLOWEST
from engine.studies.points import SIZE, Point, grouped, varying
from engine.support.axes import DISTANCE, positive

_LINES: dict[str, dict[str, Any]] = {
    "upper": {"drawstyle": "steps-post"},  # a step function that stays above a falling curve
    FROM_SLOWEST: {"drawstyle": "steps-post", "linestyle": (0, (7, 2))},
    "lower": {"drawstyle": "steps-pre", "linestyle": ":"},
    "exact": {"linestyle": "--"},
    "estimate": {"linestyle": "-.", "linewidth": 0.6},
}
_NAMES = {
    "upper": "upper bound",
    FROM_SLOWEST: "upper bound, one start only",
    "lower": "lower bound",
}
_MOST_NAMED = 12  # colors in the legend


def curves(figure: Any, points: list[Point]) -> str:
    """Draw distance against time, and return the caption, or "" if there is nothing to draw."""
    sweeps = drawing.in_sweeps(points)
    unit = "sweeps" if sweeps else points[0].case.chain.unit
    return _draw(figure, points, unit, lambda point: drawing.factor(point.case, sweeps))


def rescaled(figure: Any, points: list[Point]) -> str:
    """The same against time over n ln n, or where n says little, over the upper bound."""
    by_size = drawing.has_n_ln_n(points)

    def factor(point: Point) -> float:
        if by_size:
            return drawing.over_n_ln_n(point.case)
        return 1 / upper if (upper := point.outcome.row.get("upper")) else 0

    unit = "updates" if drawing.in_sweeps(points) else points[0].case.chain.unit
    label = f"{unit} / (n ln n)" if by_size else "time / upper bound"
    caption = _draw(figure, points, label, factor)
    return caption and f"{caption} A sharp drop in a bound is not a cutoff of the chain."


def _draw(figure: Any, points: list[Point], xlabel: str, factor: Callable[[Point], float]) -> str:
    # Cases that differ only in eps have one curve; the least eps has the longest.
    each = {repr(p.written | {"eps": 0}): p for p in sorted(points, key=lambda p: -p.case.eps)}
    distinct = sorted(each.values(), key=lambda point: point.rows)
    shown = [point for point in distinct if len(point.outcome.curves) > 1 and factor(point)]
    if not shown:
        return ""
    keys = [key for key in varying(shown) if key != "eps"]
    by_color = [keys.pop(keys.index(SIZE) if SIZE in keys else 0)] if keys else []
    # Numbers go in ascending order, and other values stay in that of the file.
    ordered = sorted(shown, key=lambda p: [p.number(key) or 0 for key in by_color])
    has_files = len({point.file for point in shown}) > 1
    labels = {
        id(point): ", ".join(filter(None, [point.file * has_files, name.replace(SIZE, "n", 1)]))
        for name, members in grouped(ordered, by_color).items()
        for point in members
    }
    names = dict.fromkeys(labels.values())
    palette = dict(zip(names, drawing.colors(len(names)), strict=True))
    groups = grouped(shown, keys)
    marks: dict[str, Any] = {}
    falls = []
    for ax, members in drawing.panels(figure, groups, keys):
        for point in members:
            found = point.outcome.curves
            t = np.array(found["t"], float) * factor(point)
            for name in (name for name in _LINES if name in found):
                values = np.array(found[name])
                drawn = positive(values) if name == "lower" else values  # 0 says nothing
                ax.plot(t, drawn, color=palette[labels[id(point)]], **_LINES[name])
                is_lagged = name == "upper" and point.outcome.estimated
                words = "L-lag estimate, not certified" if is_lagged else _NAMES.get(name, name)
                marks[words] = _LINES[name] | {"color": "black", "drawstyle": "default"}
                falls.append(_fall(t, values))
        for eps in {point.case.eps for point in points}:
            ax.axhline(eps, color="gray", linewidth=0.5)
    first, last = min(begin for begin, _ in falls), max(end for _, end in falls)
    if drawing.needs_log_axis(first, last) and len(shown) > 1:
        ax.set_xscale("log", nonpositive="clip")
        ax.set_xlim(first / 2, 1.2 * last)
    elif last:
        ax.set_xlim(0, 1.05 * last)
    named = np.unique(np.linspace(0, len(palette) - 1, _MOST_NAMED).round().astype(int))
    for name in (name for i, name in enumerate(palette) if name and i in named):
        marks[name] = {"color": palette[name], "linewidth": 3}
    drawing.finish(figure, points, xlabel, DISTANCE, marks)
    caption = f"Curves of {shown[0].outcome.row['subject']}. The gray line is eps."
    if set(marks) & set(_NAMES.values()):
        caption += f" {drawing.confidence(shown)}"
    if _NAMES["lower"] in marks:
        caption += " A lower bound is computed at chosen times, and ends at its last value above 0."
    methods = str([point.outcome.row.get("lower_method") for point in shown])
    if "older runs" in methods or "a second start" in methods:
        caption += (
            " One that starts at 1/2 compares runs with other runs instead of perfect samples,"
            " and the triangle inequality at first gives only half of their distance."
        )
    if _NAMES[FROM_SLOWEST] in marks:
        caption += f" A curve for one start {drawing.ONE_START}"
    if any(len(point.rows) > 1 for point in shown):
        caption += " An ensemble shows its first member."
    if missing := len(distinct) - len(shown):
        caption += f" {missing} of {len(distinct)} cases have no such curve."
    return caption + drawing.omitted(groups)


def _fall(t: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """When a curve begins to fall, and when it has done most of its falling."""
    begun = t[values < values[0] - 0.01]
    going = t[values > values[-1] + 0.02]
    return begun[0] if len(begun) else t[-1], going[-1] if len(going) else t[-1]
