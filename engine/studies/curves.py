"""A sweep's distances against time. Color is the size, and line style the kind of curve."""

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
_MOST_NAMED = 12  # colors in the legend


def curves(figure: Any, points: list[Point]) -> str:
    """Draw distance against time, and return the caption, or "" if there is nothing to draw."""
    scale = drawing.plain_scale(points)
    return _draw(figure, points, scale, scale or points[0].case.chain.unit)


def rescaled(figure: Any, points: list[Point]) -> str:
    """The same against time over n ln n, or where n says little, over the upper bound."""
    unit = "updates" if drawing.plain_scale(points) else points[0].case.chain.unit
    unit, scale = (unit, drawing.N_LN_N) if drawing.has_n_ln_n(points) else ("time", drawing.UPPER)
    caption = _draw(figure, points, scale, f"{unit} / {scale}")
    return caption and f"{caption} A sharp drop in a bound is not a cutoff of the chain."


def _draw(figure: Any, points: list[Point], scale: str, xlabel: str) -> str:
    from matplotlib import colormaps

    # Cases that differ only in eps have one curve; the least eps has the longest.
    by_eps = sorted(points, key=lambda point: -point.case.eps)
    each = {repr(point.case.written | {"eps": 0}): point for point in by_eps}
    distinct = sorted(each.values(), key=lambda point: min(point.rows))
    shown = [p for p in distinct if len(p.outcome.curves) > 1 and drawing.factor(p, scale)]
    if not shown:
        return ""
    keys = [key for key in varying(distinct) if key != "eps"]
    by_color = [keys.pop(keys.index(SIZE) if SIZE in keys else 0)] if keys else []
    # Numbers go in ascending order, and other values stay in that of the file.
    ordered = sorted(distinct, key=lambda p: [p.number(key) or 0 for key in by_color])
    has_files = len({point.file for point in distinct}) > 1
    labels = {
        point.case: ", ".join(filter(None, [point.file * has_files, name.replace(SIZE, "n", 1)]))
        for name, members in grouped(ordered, by_color).items()
        for point in members
    }
    # From dark to light, which color-blind readers can also order, and alike in both figures.
    names = dict.fromkeys(labels.values())
    palette = dict(zip(names, colormaps["viridis"](np.linspace(0, 0.85, len(names))), strict=True))
    groups = grouped(shown, keys)
    marks: dict[str, Any] = {}
    falls = []
    for ax, members in drawing.panels(figure, groups, keys):
        for point in members:
            found = point.outcome.curves
            t = np.array(found["t"], float) * drawing.factor(point, scale)
            for name in (name for name in _LINES if name in found):
                values = np.array(found[name])
                drawn = positive(values) if name == "lower" else values  # 0 says nothing
                ax.plot(t, drawn, color=palette[labels[point.case]], **_LINES[name])
                style = _LINES[name] | {"color": "black", "drawstyle": "default"}
                marks[drawing.name_of(point, name)] = style
                falls.append(_fall(t, values))
        for eps in {point.case.eps for point in points}:
            ax.axhline(eps, color="gray", linewidth=0.5)
    first, last = min(begin for begin, _ in falls), max(end for _, end in falls)
    if drawing.needs_log_axis(first, last) and len(shown) > 1:
        ax.set_xscale("log", nonpositive="clip")
        ax.set_xlim(first / 3, 1.2 * last)
    elif last:
        ax.set_xlim(0, 1.05 * last)
    used = {labels[point.case] for point in shown}
    listed = [name for name in names if name and name in used]
    for i in np.linspace(0, len(listed) - 1, min(len(listed), _MOST_NAMED)).round().astype(int):
        marks[listed[i]] = {"color": palette[listed[i]], "linewidth": 3}
    drawing.finish(figure, points, xlabel, DISTANCE, marks)
    caption = f"Curves of {shown[0].outcome.row['subject']}. The gray line is eps."
    if set(marks) & set(drawing.NAMES.values()):
        caption += f" {drawing.confidence(shown)}"
    if drawing.NAMES["lower"] in marks:
        caption += (
            " A lower bound is computed at chosen times, so it starts at the level of the first,"
            " falls in steps, and ends at its last value above 0."
        )
    methods = str([point.outcome.row.get("lower_method") for point in shown])
    if "older runs" in methods or "a second start" in methods:
        caption += (
            " One that starts at 1/2 or below may compare runs with other runs instead of perfect"
            " samples: the triangle inequality at first gives only half of their distance."
        )
    if drawing.NAMES[FROM_SLOWEST] in marks:
        caption += f" A curve for one start {drawing.ONE_START}"
    if any(len(point.rows) > 1 for point in shown):
        caption += " An ensemble shows its first member."
    if missing := len(distinct) - len(shown):
        caption += f" {missing} of {len(distinct)} cases have no such curve."
    return caption + drawing.omitted(groups)


def _fall(t: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """When a curve begins to fall, and when it has done most of its falling."""
    begun = t[values < values[:2].min() - 0.1]  # a lower bound drops right after time 0
    going = t[values > values[-1] + 0.02]
    return begun[0] if len(begun) else t[-1], going[-1] if len(going) else t[-1]
