"""Figures. Each function draws on axes and returns them; none shows or saves."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from engine import report

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from engine.bounds import TVBound

# File names and state labels can hold dollar signs and backslashes.
_VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}


def plot_bound(bound: TVBound, ax: Axes | None = None) -> Axes:
    """Draw a bound and its estimate against time, on a logarithmic scale, and return the axes."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(layout="constrained")
    claim = bound.times.claim
    t = bound.grid(200)
    estimate = bound.estimate(t)
    level = report.percent(bound.confidence_level)
    label = f"upper bound, {level} confidence" if bound.certified else f"with a {level} margin"

    # Holding each value until the next grid point keeps the drawn curve above the bound.
    (line,) = ax.step(t, bound.upper(t), where="post", label=label)
    ax.step(
        t,
        np.where(estimate > 0, estimate, np.nan),
        where="post",
        color=line.get_color(),
        alpha=0.5,
        linewidth=1,
        label="share of runs still apart" if bound.certified else "L-lag estimate",
    )
    ax.set_yscale("log")
    ax.set_xlabel(claim.unit, **_VERBATIM)
    ax.set_ylabel("total variation distance")
    title = (claim.chain, f"Bound on {claim.subject}", f"({report.assurance(bound)})")
    wrapped = (textwrap.fill(part, 72, max_lines=2) for part in title)
    ax.set_title("\n".join(wrapped), fontsize="medium", **_VERBATIM)
    ax.grid(alpha=0.3)
    ax.legend()
    return ax
