"""A sweep's plots. Color tells cases apart, and line style a bound from the exact distance."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from engine import plots
from engine.chains.finite import FiniteChain
from engine.studies.cases import Case, describe
from engine.studies.outcomes import EXACT, Outcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Results = list[tuple[Case, Outcome]]

_KINDS = "curves", "scaling", "rescaled"
_SIZE_KEYS = "n", "graph", "file", "script"
_OWN = "the chain's own distance"
_MOST_NAMED = 24  # cases in a legend
_LINES: dict[str, dict[str, Any]] = {
    "upper": {"drawstyle": "steps-post"},  # held, so that the line stays above a falling curve
    "lower": {"drawstyle": "steps-pre", "linestyle": ":"},
    "exact": {"linestyle": "--", "linewidth": 1.2},
}


def names(sweep: int) -> list[str]:
    """The files that a sweep's plots may take."""
    return [f"plots/sweep-{sweep}-{kind}.png" for kind in _KINDS]


def render(results: Results) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the PNG of each plot that one sweep has something to show in."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    drawings = curves, scaling, rescaled
    for name, draw in zip(names(results[0][0].sweep), drawings, strict=True):
        figure, image = Figure((10, 5.5), layout="constrained"), io.BytesIO()
        with rc_context({"legend.loc": "upper left"}):
            drawn = draw(figure.subplots(), results)
        if drawn:
            figure.savefig(image, format="png", dpi=150)
            yield name, image.getvalue()


def curves(ax: Axes, results: Results) -> bool:
    """Draw distance against time."""
    if not _draw_curves(ax, results, lambda case, _: 1):
        return False
    if len({case.size for case, _ in results}) > 1:
        ax.set_xscale("log", nonpositive="clip")
        ax.set_xlim(left=max(min(_first_fall(*result) for result in results) / 2, 1))
    return _finish(ax, results, _unit(results), "total variation distance", _shown(results))


def rescaled(ax: Axes, results: Results) -> bool:
    """Draw distance against time over n ln n, or where n says little, over the upper limit."""
    sizes = {case.size for case, _ in results}
    by_size = len(sizes) > 1 and min(sizes) > 1 and not isinstance(results[0][0].chain, FiniteChain)

    def scale(case: Case, outcome: Outcome) -> float:
        if by_size:
            return case.size * np.log(case.size)
        return (outcome.row.get("upper") or 0) * case.chain._step_cost

    if not _draw_curves(ax, results, scale):
        return False
    xlabel = f"{_unit(results)} / {'(n ln n)' if by_size else 'the upper limit'}"
    warning = ["A bound's cutoff is not the chain's."] if _has(results, "upper") else []
    return _finish(ax, results, xlabel, "total variation distance", _shown(results), *warning)


def scaling(ax: Axes, results: Results) -> bool:
    """Draw the limits against size, with the laws that fit the upper ones."""
    series: dict[str, Results] = defaultdict(list)
    for label, members in _group(results, *_SIZE_KEYS).items():
        for case, outcome in members:
            if outcome.row.get("upper"):  # one law through exact times and bounds would fit neither
                name = f"{label}: {_upper_kind(case, outcome)}".removeprefix(": ")
                series[name].append((case, outcome))
    sizes = sorted({case.size for members in series.values() for case, _ in members})
    if len(sizes) < 2:
        return False
    named = len(series) <= _MOST_NAMED // 3
    marks = {}
    for (label, members), color in zip(series.items(), _colors(len(series)), strict=True):
        n, steps = _limits(members, "upper")
        ax.plot(n, steps, "o", color=color, label=label if named else None)
        for law, values in _fits(n, steps):
            style = "-" if "ln" in law else "-."
            text = f"   fit: {law}" if named else None
            ax.plot(*values, style, color=color, linewidth=1, label=text)
        for case, outcome in members:
            if outcome.row.get("lower") and outcome.row["method"] != EXACT:
                is_exact = outcome.row["lower_method"] == EXACT
                mark, words = ("x", "exact mixing time") if is_exact else ("^", "lower limit")
                ax.plot(*_limits([(case, outcome)], "lower"), mark, color=color)
                marks[mark] = words
    for mark, words in marks.items():
        ax.plot([], [], mark, color="black", label=words)
    if not named:
        ax.plot([], [], "o", color="black", label="upper limit, a color a series")
    ax.set_xscale("log")
    if len(sizes) <= 10:
        ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
        ax.set_xticks([], minor=True)
    case = results[0][0]
    xlabel = "n, the number of " + ("states" if isinstance(case.chain, FiniteChain) else "sites")
    title = [f"Time until {_subject(results)} is at most eps"]
    if any(outcome.row.get("method") not in (None, EXACT) for _, outcome in results):
        title.append("A fit describes the upper limits; the chain itself may be faster.")
    return _finish(ax, results, xlabel, _unit(results), *title, yscale="log")


def _fits(n: np.ndarray, steps: np.ndarray) -> Iterator[tuple[str, tuple[np.ndarray, np.ndarray]]]:
    """Least squares in logarithms, for c n ln n and for c n^a."""
    n, steps = n[n > 1], steps[n > 1]
    if (count := len(set(n))) < 2:
        return
    line = np.geomspace(n.min(), n.max(), 50)
    factor = np.exp(np.mean(np.log(steps / (n * np.log(n)))))
    yield f"{factor:.3g} n ln n", (line, factor * line * np.log(line))
    power, offset = np.polyfit(np.log(n), np.log(steps), 1)
    law = f"{np.exp(offset):.3g} n^{power:.2f}" + (" (through two sizes)" if count == 2 else "")
    yield law, (line, np.exp(offset) * line**power)


def _limits(results: Results, which: str) -> tuple[np.ndarray, np.ndarray]:
    points = [(case.size, outcome.row[which] * case.chain._step_cost) for case, outcome in results]
    n, steps = np.array(points, float).T
    return n, steps


def _draw_curves(ax: Axes, results: Results, scale: Callable[[Case, Outcome], float]) -> bool:
    """Draw each case's curves once, whatever its eps, and return whether there were any."""
    shown = {}
    for label, members in _group(results, "eps").items():
        case, outcome = min(members, key=lambda member: member[0].eps)
        if len(outcome.curves) > 1 and scale(case, outcome):
            shown[label] = case, outcome
    styles = {}
    for (label, (case, outcome)), color in zip(shown.items(), _colors(len(shown)), strict=True):
        t = np.array(outcome.curves["t"], float) * case.chain._step_cost / scale(case, outcome)
        words = {"upper": _upper_kind(case, outcome), "lower": "lower bound", "exact": _OWN}
        for name in _LINES.keys() & outcome.curves.keys():
            ax.plot(t, outcome.curves[name], color=color, **_LINES[name])
            styles[words[name]] = _LINES[name]
        if label and len(shown) <= _MOST_NAMED:
            ax.plot([], [], "s", color=color, label=label)
    for text, style in sorted(styles.items(), reverse=True):
        ax.plot([], [], color="black", label=text, **style)
    for eps in sorted({case.eps for case, _ in results}):
        ax.axhline(eps, color="gray", linewidth=0.8, label=f"eps = {eps}")
    return bool(shown)


def _first_fall(case: Case, outcome: Outcome) -> float:
    """The first time at which a curve has left 1."""
    t = np.array(outcome.curves.get("t", []), float) * case.chain._step_cost
    falls = (t[np.less(outcome.curves[name], 0.99)] for name in _LINES if name in outcome.curves)
    return min((fall[0] for fall in falls if fall.size), default=t[-1] if t.size else np.inf)


def _group(results: Results, *ignored: str) -> dict[str, Results]:
    """Group cases by the keys that vary, apart from those `ignored`, and name each group."""
    keys = dict.fromkeys(key for case, _ in results for key in case.written if key not in ignored)
    varying = [key for key in keys if len({str(case.written.get(key)) for case, _ in results}) > 1]
    groups: dict[str, Results] = defaultdict(list)
    labels: dict[str, str] = {}
    for case, outcome in results:
        values = {key: case.written[key] for key in varying if key in case.written}
        if (full := repr(values)) not in labels:
            # Two long values can be cut to the same text.
            label = describe(values)
            labels[full] = f"{label} ({len(labels) + 1})" if label in groups else label
        groups[labels[full]].append((case, outcome))
    return groups


def _upper_kind(case: Case, outcome: Outcome) -> str:
    if outcome.row["method"] == EXACT:
        return "exact mixing time"
    return "L-lag estimate, not certified" if case.lag else "upper bound"


def _has(results: Results, curve: str) -> bool:
    return any(curve in outcome.curves for _, outcome in results)


def _subject(results: Results) -> str:
    subjects = {outcome.row["subject"] for _, outcome in results if "subject" in outcome.row}
    if len(subjects) == 1:
        return subjects.pop()
    pair = results[0][0].scope == "pair"  # a sweep has one scope
    return "the distance between two copies" if pair else "the distance to stationarity from x0"


def _shown(results: Results) -> str:
    if not (_has(results, "upper") or _has(results, "lower")):
        return f"The chain's own curve: {_subject(results)}"
    kind = "Estimated bounds" if results[0][0].lag else "Bounds"
    return f"{kind} on {_subject(results)}"


def _unit(results: Results) -> str:
    if all(case.chain._step_cost == 1 for case, _ in results):
        return results[0][0].chain.unit
    return "site updates (n in a sweep)"


def _colors(count: int) -> list[Any]:
    from matplotlib import colormaps

    if count <= 10:
        return [f"C{index}" for index in range(count)]
    return list(colormaps["turbo"](np.linspace(0.05, 0.95, count)))


def _finish(
    ax: Axes, results: Results, xlabel: str, ylabel: str, *title: str, yscale: str = "linear"
) -> bool:
    first = results[0][0]
    fixed = {
        key: value
        for key, value in ({"eps": first.eps} | first.written).items()
        if all(case.written.get(key, value) == value for case, _ in results)
    }
    heading = f"Sweep {first.sweep}, {fixed.pop('chain')}: {describe(fixed)}".removesuffix(": ")
    heading = ", ".join(filter(None, (heading, first.chain._caveat)))
    plots.finish(ax, xlabel, ylabel, heading, *title, yscale=yscale)
    if legend := ax.get_legend():
        legend.set_bbox_to_anchor((1.01, 1))
    return True
