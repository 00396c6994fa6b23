"""Figures. Each plot draws on axes and returns them; none is shown."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from engine.support import files, wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from engine.estimators.contraction import Contraction
    from engine.estimators.lower_bound import LowerBound
    from engine.estimators.mixing_time import MixingTime
    from engine.meeting.tv_bound import TVBound

_DISTANCE = "total variation distance"
# File names and state labels can hold dollar signs and backslashes.
_VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}


def plot_bound(bound: TVBound, ax: Axes | None = None) -> Axes:
    """Draw a bound and its estimate against time, on a logarithmic scale, and return the axes."""
    ax, claim, t = _axes(ax), bound.times.claim, bound.grid(200)
    level = wording.percent(bound.confidence_level)
    label = f"upper bound, {level} confidence" if bound.certified else f"with a {level} margin"
    color = _above(ax, t, bound.upper(t), label=label)[0].get_color()
    label = "share of runs still apart" if bound.certified else "L-lag estimate"
    _above(ax, t, _positive(bound.estimate(t)), color=color, alpha=0.5, linewidth=1, label=label)
    title = claim.chain, f"Bound on {claim.subject}", f"({wording.assurance(bound)})"
    return finish(ax, claim.unit, _DISTANCE, *title, yscale="log")


def plot_lower(band: LowerBound, ax: Axes | None = None) -> Axes:
    """Draw a lower bound against time, and return the axes."""
    ax = _axes(ax)
    _below(ax, band, label=f"lower bound, {wording.percent(band.confidence_level)} confidence")
    return finish(ax, band.unit, _DISTANCE, band.chain, f"Lower bound on {band.subject}")


def plot_contraction(result: Contraction, ax: Axes | None = None) -> Axes:
    """Draw the mean distance between two copies, on a logarithmic scale, and return the axes."""
    ax, mean, margin = _axes(ax), _positive(result.mean), 2 * result.standard_error
    rate = "" if result.rate is None else f", fitted rate {result.rate:.3g}"
    ax.plot(result.t, mean, label=f"{result.coupling} coupling{rate}")
    ax.fill_between(result.t, _positive(mean - margin), mean + margin, alpha=0.3)
    return finish(ax, result.unit, "mean distance between the copies", result.chain, yscale="log")


def plot_mixing_time(result: MixingTime, ax: Axes | None = None) -> Axes:
    """Draw all that is known of the distance around a mixing time, and return the axes."""
    ax, known = _axes(ax), result._evidence
    bands, eps = known.bands, result.eps
    ends = [bound.steps_to(eps) for bound in bands.uppers] + [result.upper, 2 * (result.lower or 1)]
    t = np.unique(np.linspace(0, 1.4 * max(end or 0 for end in ends) + 1, 200).astype(np.int64))
    for bound in bands.uppers:
        _above(ax, t, bound.upper(t), label=f"upper band ({bound.scope} scope)")
    if known.theorems:
        best = min(known.theorems, key=lambda theorem: theorem.steps_to(eps) or np.inf)
        _above(ax, t, best.upper(t), linestyle="--", label=best.name)
    if bands.lower is not None:
        _below(ax, bands.lower, label="lower band")
    if result.exact and (curve := known.exact(t)) is not None:
        ax.plot(t, curve, color="black", linewidth=1, label="exact")
    ax.axhline(eps, color="gray", linestyle=":", label=f"eps = {eps}")
    if result.lower is not None and result.upper is not None:
        ax.axvspan(result.lower, result.upper, color="gray", alpha=0.25, label="mixing time")
    ax.set_xlim(0, t[-1])
    title = result.chain, result.subject.capitalize()
    return finish(ax, result.unit, _DISTANCE, *title, yscale="log" if eps < 0.01 else "linear")


def finish(ax: Axes, xlabel: str, ylabel: str, *title: str, yscale: str = "linear") -> Axes:
    """Label the axes, keeping all text as it is written."""
    ax.set_yscale(yscale)
    ax.set_xlabel(xlabel, **_VERBATIM)
    ax.set_ylabel(ylabel, **_VERBATIM)
    wrapped = (textwrap.fill(part, 72, max_lines=2) for part in title)
    ax.set_title("\n".join(wrapped), fontsize="medium", **_VERBATIM)
    ax.grid(alpha=0.3)
    for text in ax.legend(fontsize="small").get_texts():
        text.set(**_VERBATIM)
    return ax


def save(draw: Callable[[Axes], Any], path: Path) -> None:
    """Draw on new axes, and write the figure. An old file stays if that fails."""
    from matplotlib.figure import Figure  # pyplot would look for a display

    figure = Figure(layout="constrained")
    draw(figure.subplots())
    with files.atomic(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def _above(ax: Axes, t: np.ndarray, values: np.ndarray, **style: Any) -> list[Any]:
    """Hold each value until the next time, which keeps the drawn curve above a falling one."""
    return ax.step(t, values, where="post", **style)


def _below(ax: Axes, band: LowerBound, **style: Any) -> None:
    ax.step(band.t, band.values, where="pre", **style)


def _positive(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, np.nan)
