"""A sweep's bounds and estimates against size, with their fits; or else against a parameter."""

from typing import Any

import numpy as np

from engine.studies import drawing
from engine.studies.fits import fit
from engine.studies.outcomes import FROM_SLOWEST
from engine.studies.points import SHOWN, SIZE, Point, Value, grouped, varying
from engine.support import wording
from engine.support.axes import Axes
from engine.support.result import Status

_UNBOUNDED = "no upper bound, or one start only"
# Colors of Okabe and Ito's palette, and a marker for each as well.
_MARKS: dict[str, dict[str, Any]] = {
    "upper bound": {"marker": "v", "color": "#D55E00"},
    drawing.LAGGED: {"marker": "v", "color": "#D55E00", "fillstyle": "none"},
    "upper bound, one start only": {"marker": "s", "color": "#CC79A7", "fillstyle": "none"},
    "estimate": {"marker": "o", "color": "black", "fillstyle": "none"},
    "exact": {"marker": "o", "color": "black"},
    "lower bound": {"marker": "^", "color": "#0072B2"},
    _UNBOUNDED: {"marker": r"$\uparrow$", "color": "gray", "markersize": 7},
    "no bound found": {"marker": "$?$", "color": "gray", "markersize": 7},
}
_MOST_TICKS = 6
_HEADROOM = 0.4  # above the highest point, as a share of the points' range, for arrows and text


def scaling(figure: Any, points: list[Point]) -> str:
    """Draw the figure and return its caption, or "" if there is nothing to draw."""
    keys = varying(points)
    numeric = [key for key in keys if all(point.number(key) is not None for point in points)]
    if not numeric or not any(point.value(name) for point in points for name in SHOWN):
        return ""
    along = SIZE if SIZE in numeric else numeric[0]
    keys.remove(along)
    first = points[0].case
    is_divided = along == SIZE and drawing.has_n_ln_n(points)
    scale = drawing.N_LN_N if is_divided else ""  # a fit is in the table's unit
    if along != SIZE:
        scale = drawing.plain_scale(points)
    groups = grouped(points, keys)
    shown = set()
    lines: dict[str, Any] = {}
    for ax, members in drawing.panels(figure, groups, keys, sharey=False):
        for point in members:
            shown |= _draw_point(ax, point, point.keys[along], drawing.factor(point, scale))
        _set_heights(ax, members, scale)
        if along == SIZE:
            lines |= _draw_fits(ax, members, scale)
    if along == SIZE:
        _set_sizes(ax, sorted({point.case.size for point in points}))
    what = {point.case.call.quantity for point in points}
    noun = "time" if len(what) > 1 or first.scope == "pair" else what.pop()
    unit = "" if noun == "ln Z" else f" ({scale or first.chain.unit})"
    ylabel = f"{noun} / {scale}" if is_divided else noun + unit
    counted = first.size_key.rpartition(".")[2] or f"number of {first.size_noun}, n"
    xlabel = counted if along == SIZE else along
    marks = {name: style | {"linestyle": ""} for name, style in _MARKS.items() if name in shown}
    drawing.finish(figure, points, xlabel, ylabel, marks | lines)
    scales = " Each panel has its own vertical scale." if len(groups) > 1 else ""
    return _caption(points, shown, bool(lines), is_divided) + scales + drawing.omitted(groups)


def _kind(point: Point, quantity: str, value: Value) -> str:
    is_exact = Status.EXACT in (value.status, getattr(point.value("upper"), "status", ""))
    return "exact" if is_exact else drawing.name_of(point, quantity)


def _draw_point(ax: Axes, point: Point, x: float, factor: float) -> set[str]:
    """Draw each quantity with its standard error, and return the kinds of mark."""
    kinds = set()
    for quantity in SHOWN:
        if (value := point.value(quantity)) is not None:
            kinds.add(kind := _kind(point, quantity, value))
            error = (value.error or 0) * factor or None
            ax.errorbar(x, value.mean * factor, error, elinewidth=0.7, capsize=2, **_MARKS[kind])
    if not point.value("upper"):
        kinds.add(kind := _UNBOUNDED if kinds else "no bound found")
        ax.plot(x, 0.82, transform=ax.get_xaxis_transform(), **_MARKS[kind])
    return kinds


def _draw_fits(ax: Axes, points: list[Point], scale: str) -> dict[str, Any]:
    """Draw the laws that fit the best quantity, give its exponent, and return the lines' styles."""
    for quantity in "estimate", "upper", "lower":
        found = fit(points, quantity)
        if found.coefficients and (value := found.used[-1].value(quantity)):
            break
    else:
        return {}
    cases = [point.case for point in found.used]
    n = np.array([case.size for case in cases], float)
    fitted = {name: each.value for name, each in found.coefficients.items()}
    is_divided = scale == drawing.N_LN_N
    laws = {}
    if is_divided:
        law = fitted["constant_with_log"] * n ** fitted["exponent_with_log"] * np.log(n)
        laws["c $n^a$ ln n, fitted"] = law, "-"
    else:
        laws["power law, fitted"] = fitted["constant"] * n ** fitted["exponent"], "-"
    if cases[0].call.has_curve and cases[0].size_noun != "states":
        steps = n * np.log(n) / [case.chain.updates_per_step for case in cases]
        laws["c n ln n, fitted"] = fitted["n_ln_n_constant"] * steps, "--"
    styles: dict[str, Any] = {}
    for name, (law, dashes) in laws.items():
        styles[name] = {"color": "gray", "linewidth": 0.8, "linestyle": dashes}
        ax.plot(n, law * [drawing.factor(p, scale) for p in found.used], zorder=1, **styles[name])
    exponent = found.coefficients["exponent_with_log" if is_divided else "exponent"]
    margin = "" if exponent.high is None else f" ± {exponent.high - exponent.value:.2f}"
    unit = "" if cases[0].chain.updates_per_step == 1 else f" {cases[0].chain.unit}"
    form = f"$n^a$ ln n{unit}" if is_divided else "$n^a$"
    kind = _kind(found.used[-1], quantity, value).partition(",")[0]
    words = f"{kind} ∝ {form}, a = {exponent.value:.2f}{margin}"
    ax.text(0.03, 1, words, transform=ax.transAxes, va="top", fontsize="x-small")
    return styles


def _set_heights(ax: Axes, points: list[Point], scale: str) -> None:
    values = [(v, drawing.factor(p, scale)) for p in points for v in map(p.value, SHOWN) if v]
    least = min((value.mean * factor for value, factor in values), default=0)
    most = max(((value.mean + (value.error or 0)) * factor for value, factor in values), default=0)
    if drawing.needs_log_axis(least, most):
        ax.set_yscale("log")
        ax.set_ylim(least / 1.5, most * (most / least) ** _HEADROOM)
    elif least >= 0 and most:
        ax.set_ylim(0, most * (1 + _HEADROOM))


def _set_sizes(ax: Axes, sizes: list[int]) -> None:
    """Put ticks at sizes that are far enough apart to be read. All panels share this axis."""
    ax.set_xscale("log")
    ax.set_xlim(sizes[0] / 1.3, sizes[-1] * 1.3)
    least_ratio = (1.3**2 * sizes[-1] / sizes[0]) ** (1 / _MOST_TICKS)
    ticks = sizes[:1]
    for size in sizes:
        if size >= least_ratio * ticks[-1]:
            ticks.append(size)
    ax.set_xticks(ticks, [f"{size:,}" for size in ticks])
    ax.set_xticks([], minor=True)


def _caption(points: list[Point], shown: set[str], is_fitted: bool, is_divided: bool) -> str:
    first = points[0].case
    subjects = dict.fromkeys(filter(None, (point.outcome.row.get("subject") for point in points)))
    parts = [f"Bounds and estimates for {' or '.join(subjects)}."]
    if first.call.has_curve:
        reached = ", ".join(map(str, dict.fromkeys(point.case.eps for point in points)))
        parts = [f"Time until {' or '.join(subjects)} is at most {reached}."]
    if is_divided:
        parts.append("It is in single updates over n ln n, so growth as n ln n is level.")
    if shown != {"exact"}:
        parts += [drawing.confidence(points), "Bars are one standard error."]
    if (members := max(len(point.rows) for point in points)) > 1:
        parts.append(f"A random model's point is the mean of {members} members.")
    if is_fitted:
        parts.append(
            "Lines are fitted to the quantity that a panel names, whose exponent has a "
            f"{wording.percent(first.confidence_level)} interval if there are three sizes or more. "
            "A bound's growth need not be the chain's."
        )
    if missing := sum(point.value("upper") is None for point in points):
        parts.append(f"No upper bound in {missing} of {len(points)} cases, marked at the top.")
    if any(point.value(FROM_SLOWEST) for point in points):
        parts.append(f"A square {drawing.ONE_START}")
    if len(files := {point.file: point.case.size for point in points if point.file}) > 1:
        parts.append(f"Files: {', '.join(f'{name} (n = {n:,})' for name, n in files.items())}.")
    return " ".join(parts)
