"""A sweep's limits against size, and the laws that fit them."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from engine.studies import drawing
from engine.studies.drawing import MOST_NAMED, Result, Results
from engine.support.axes import Axes
from engine.support.status import Status

_SIZE_KEYS = "n", "graph", "file", "script"
_ENDS = "lower", "upper"
_MARKS: dict[str, dict[str, Any]] = {
    "exact mixing time": {"marker": "x"},
    "lower limit": {"marker": "^"},
    "lower limit, with no upper limit": {"marker": r"$\uparrow$", "markersize": 13},
    "neither limit was found": {"marker": "$?$", "markersize": 9},
    "upper limit of 0": {"marker": "v", "fillstyle": "none"},
}
# What has no place on the logarithmic scale goes at this share of the height of the axes.
_AT_EDGE = {"neither limit was found": 0.97, "upper limit of 0": 0.03}


def scaling(ax: Axes, results: Results) -> bool:
    """Draw the limits against size, with the laws that fit the upper ones."""
    sizes = sorted({case.size for case, _ in results})
    if len(sizes) < 2 or not any(drawing.limit(result, end) for result in results for end in _ENDS):
        return False
    series = _series(results)
    named = len(series) <= MOST_NAMED // 3
    marks = set()
    for (label, members), color in zip(series.items(), drawing.colors(len(series)), strict=True):
        _draw_series(ax, members, color, label if named else None)
        marks |= {_draw_mark(ax, result, color) for result in members}
    for words, style in _MARKS.items():
        if words in marks:
            ax.plot([], [], linestyle="", color="black", label=words, **style)
    if not named:
        ax.plot([], [], "o", color="black", label="upper limit, a color a series")
    ax.set_xscale("log")
    ax.set_xlim(sizes[0] / 1.15, sizes[-1] * 1.15)
    if len(sizes) <= 10:
        ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
        ax.set_xticks([], minor=True)
    xlabel = f"n, the number of {results[0][0].size_noun}"
    title = [f"Time until {drawing.subject(results)} is at most eps"]
    statuses = [outcome.row["upper_status"] for _, outcome in results]
    if set(statuses) - {Status.EXACT, Status.NOT_ESTABLISHED}:
        title.append("A fit describes the upper limits; the chain itself may be faster.")
    if missing := statuses.count(Status.NOT_ESTABLISHED):
        title.append(f"No upper limit in {missing} of {len(results)} cases, which no fit includes.")
    return drawing.finish(ax, results, xlabel, drawing.unit(results), *title, yscale="log")


def _series(results: Results) -> dict[str, Results]:
    """Group the cases that differ only in size. Exact times and bounds share no law."""
    series: dict[str, Results] = defaultdict(list)
    for label, members in drawing.group(results, *_SIZE_KEYS).items():
        kind = "no upper limit"
        # A case with no upper limit comes last, and joins the series of the largest that has one.
        for case, outcome in sorted(members, key=lambda m: (_lacks_upper(m), m[0].size)):
            if not _lacks_upper((case, outcome)):
                kind = drawing.upper_kind(outcome)
            series[f"{label}: {kind}".removeprefix(": ")].append((case, outcome))
    return series


def _draw_series(ax: Axes, members: Results, color: Any, label: str | None) -> None:
    """Draw the upper limits and their fits, and name the sizes that those leave out."""
    n = np.array([case.size for case, _ in members], float)
    steps = np.array([drawing.limit(result, "upper") for result in members], float)
    ax.plot(n[steps > 0], steps[steps > 0], "o", color=color, label=label)
    fitted = (steps > 0) & (n > 1)  # the rest have no logarithm
    fits = list(_fits(n[fitted], steps[fitted]))
    for law, values in fits:
        style = "-" if "ln" in law else "-."
        ax.plot(*values, style, color=color, linewidth=1, label=label and f"   fit: {law}")
    if fits and label and not fitted.all():
        left_out = ", ".join(f"{size:,.0f}" for size in np.unique(n[~fitted]))
        ax.plot([], [], " ", label=f"   fits leave out n = {textwrap.shorten(left_out, 30)}")


def _draw_mark(ax: Axes, result: Result, color: Any) -> str | None:
    """Draw what a case's upper limit does not show, and return the mark's key in `_MARKS`."""
    case, outcome = result
    lower = drawing.limit(result, "lower")
    if _lacks_upper(result):
        words = "lower limit, with no upper limit" if lower else "neither limit was found"
    elif not drawing.limit(result, "upper"):
        words = "upper limit of 0"
    elif lower and outcome.row["upper_status"] != Status.EXACT:
        is_exact = outcome.row["lower_status"] == Status.EXACT
        words = "exact mixing time" if is_exact else "lower limit"
    else:
        return None
    place = ax.get_xaxis_transform() if words in _AT_EDGE else ax.transData
    ax.plot(case.size, _AT_EDGE.get(words, lower), color=color, transform=place, **_MARKS[words])
    return words


def _fits(n: np.ndarray, steps: np.ndarray) -> Iterator[tuple[str, tuple[np.ndarray, np.ndarray]]]:
    """Least squares in logarithms, for c n ln n and for c n^a."""
    if (count := len(set(n))) < 2:
        return
    line = np.geomspace(n.min(), n.max(), 50)
    factor = np.exp(np.mean(np.log(steps / (n * np.log(n)))))
    yield f"{factor:.3g} n ln n", (line, factor * line * np.log(line))
    power, offset = np.polyfit(np.log(n), np.log(steps), 1)
    law = f"{np.exp(offset):.3g} n^{power:.2f}" + (" (through two sizes)" if count == 2 else "")
    yield law, (line, np.exp(offset) * line**power)


def _lacks_upper(result: Result) -> bool:
    return result[1].row["upper_status"] == Status.NOT_ESTABLISHED
