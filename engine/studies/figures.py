"""A sweep's plots. Color tells cases apart, and line style a bound from the exact distance."""

import io
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from engine.studies import drawing
from engine.studies.cases import Case
from engine.studies.drawing import MOST_NAMED, Results
from engine.studies.outcomes import Outcome
from engine.studies.scaling import scaling
from engine.support.axes import DISTANCE, Axes

_KINDS = "curves", "scaling", "rescaled"
_OWN = "the chain's own distance"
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
        figure = Figure((10, 5.5), layout="constrained")
        with rc_context({"legend.loc": "upper left"}):
            drawn = draw(figure.subplots(), results)
        if drawn:
            image = io.BytesIO()
            figure.savefig(image, format="png", dpi=150)
            yield name, image.getvalue()


def curves(ax: Axes, results: Results) -> bool:
    """Draw distance against time."""
    if not _draw_curves(ax, results, lambda case, _: 1):
        return False
    if len({case.size for case, _ in results}) > 1:
        ax.set_xscale("log", nonpositive="clip")
        ax.set_xlim(left=max(min(_first_fall(*result) for result in results) / 2, 1))
    return drawing.finish(ax, results, drawing.unit(results), DISTANCE, _shown(results))


def rescaled(ax: Axes, results: Results) -> bool:
    """Draw distance against time over n ln n, or where n says little, over the upper limit."""
    sizes = {case.size for case, _ in results}
    by_size = len(sizes) > 1 and min(sizes) > 1 and results[0][0].size_noun == "sites"

    def scale(case: Case, outcome: Outcome) -> float:
        return case.size * np.log(case.size) if by_size else drawing.limit((case, outcome), "upper")

    if not _draw_curves(ax, results, scale):
        return False
    xlabel = f"{drawing.unit(results)} / {'(n ln n)' if by_size else 'the upper limit'}"
    warning = ["A bound's cutoff is not the chain's."] if _has(results, "upper") else []
    return drawing.finish(ax, results, xlabel, DISTANCE, _shown(results), *warning)


def _draw_curves(ax: Axes, results: Results, scale: Callable[[Case, Outcome], float]) -> bool:
    """Draw each case's curves once, whatever its eps, and return whether there were any."""
    shown = {}
    groups = drawing.group(results, "eps")
    for label, members in groups.items():
        case, outcome = min(members, key=lambda member: member[0].eps)
        if len(outcome.curves) > 1 and scale(case, outcome):
            shown[label] = case, outcome
    styles = {}
    colors = drawing.colors(len(shown))
    for (label, (case, outcome)), color in zip(shown.items(), colors, strict=True):
        t = _times(case, outcome) / scale(case, outcome)
        words = {"upper": drawing.upper_kind(outcome), "lower": "lower bound", "exact": _OWN}
        for name in _LINES.keys() & outcome.curves.keys():
            ax.plot(t, outcome.curves[name], color=color, **_LINES[name])
            styles[words[name]] = _LINES[name]
        if label and len(shown) <= MOST_NAMED:
            ax.plot([], [], "s", color=color, label=label)
    for text, style in sorted(styles.items(), reverse=True):
        ax.plot([], [], color="black", label=text, **style)
    for eps in sorted({case.eps for case, _ in results}):
        ax.axhline(eps, color="gray", linewidth=0.8, label=f"eps = {eps}")
    if missing := len(groups) - len(shown):
        ax.plot([], [], " ", label=f"{missing} of {len(groups)} cases have no such curve")
    return bool(shown)


def _times(case: Case, outcome: Outcome) -> np.ndarray:
    return np.array(outcome.curves.get("t", []), float) * case.chain.updates_per_step


def _first_fall(case: Case, outcome: Outcome) -> float:
    """The first time at which a curve has left 1."""
    t = _times(case, outcome)
    falls = (t[np.less(outcome.curves[name], 0.99)] for name in _LINES if name in outcome.curves)
    return min((fall[0] for fall in falls if fall.size), default=t[-1] if t.size else np.inf)


def _has(results: Results, curve: str) -> bool:
    return any(curve in outcome.curves for _, outcome in results)


def _shown(results: Results) -> str:
    if not (_has(results, "upper") or _has(results, "lower")):
        return f"The chain's own curve: {drawing.subject(results)}"
    kind = "Estimated bounds" if any(outcome.estimated for _, outcome in results) else "Bounds"
    return f"{kind} on {drawing.subject(results)}"
