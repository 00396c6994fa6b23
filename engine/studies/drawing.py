"""What a sweep's plots share: groups of cases, their colors, and their words."""

from collections import defaultdict
from typing import Any

import numpy as np

from engine.studies.cases import Case, describe
from engine.studies.outcomes import Outcome
from engine.support import axes
from engine.support.status import Status

Result = tuple[Case, Outcome]
Results = list[Result]

MOST_NAMED = 24  # cases in a legend


def limit(result: Result, end: str) -> float:
    """A case's "lower" or "upper" limit in the plot's unit, or 0 if it has none."""
    case, outcome = result
    return float(outcome.row.get(end) or 0) * case.chain.updates_per_step


def group(results: Results, *ignored: str) -> dict[str, Results]:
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


def upper_kind(outcome: Outcome) -> str:
    """Name what a case's upper limit or curve is."""
    if outcome.row["upper_status"] == Status.EXACT:
        return "exact mixing time"
    return "L-lag estimate, not certified" if outcome.estimated else "upper bound"


def subject(results: Results) -> str:
    """Name the distance that a sweep bounds."""
    subjects = {outcome.row["subject"] for _, outcome in results if "subject" in outcome.row}
    if len(subjects) == 1:
        return subjects.pop()
    pair = results[0][0].scope == "pair"  # a sweep has one scope
    return "the distance between two copies" if pair else "the distance to stationarity from x0"


def unit(results: Results) -> str:
    """Name the unit of time that a sweep is drawn in."""
    if all(case.chain.updates_per_step == 1 for case, _ in results):
        return results[0][0].chain.unit
    return "site updates (n in a sweep)"


def colors(count: int) -> list[Any]:
    """Return so many colors."""
    from matplotlib import colormaps

    if count <= 10:
        return [f"C{index}" for index in range(count)]
    return list(colormaps["turbo"](np.linspace(0.05, 0.95, count)))


def finish(
    ax: axes.Axes, results: Results, xlabel: str, ylabel: str, *title: str, yscale: str = "linear"
) -> bool:
    """Label the axes under a heading of the keys that the sweep holds fixed."""
    first = results[0][0]
    fixed = {
        key: value
        for key, value in ({"eps": first.eps} | first.written).items()
        if all(case.written.get(key, value) == value for case, _ in results)
    }
    heading = f"Sweep {first.sweep}, {fixed.pop('chain')}: {describe(fixed)}".removesuffix(": ")
    heading = ", ".join(filter(None, (heading, first.chain.coupling_caveat)))
    axes.finish(ax, xlabel, ylabel, heading, *title, yscale=yscale)
    if legend := ax.get_legend():
        legend.set_bbox_to_anchor((1.01, 1))
    return True
