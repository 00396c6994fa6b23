"""What a sweep's figures share: a grid of panels that fits a journal's page, colors and units."""

import math
import textwrap
from typing import Any

import numpy as np

from engine.chains.sites import SiteChain
from engine.studies.cases import Case, describe
from engine.studies.points import Point, varying
from engine.support.axes import VERBATIM, Axes

_COLUMN = 3.4  # the width of a journal's column, in inches
_PAGE = 7.0
_MOST_ACROSS = 4  # panels
_MOST_PANELS = 60  # Matplotlib's time grows with the square of the number that share axes
_WIDEST_LINEAR = 30  # the ratio of the ends of a linear axis
ONE_START = "bounds only the slowest start that was found, and so not the mixing time."
STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.titlesize": 9,
    "figure.labelsize": 8,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1,
    "lines.markersize": 4,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}


def panels(
    figure: Any, groups: dict[str, list[Point]], keys: list[str]
) -> list[tuple[Axes, list[Point]]]:
    """Give each group a titled panel. The last of two or more `keys` runs along the rows."""
    count = min(len(groups), _MOST_PANELS)
    across = 2 if count == 4 else min(count, 3)
    if len(keys) > 1:
        values = len({str(points[0].keys.get(keys[-1])) for points in groups.values()})
        across = values if values <= _MOST_ACROSS and count % values == 0 else across
    down = math.ceil(count / across)
    figure.set_size_inches(_COLUMN if count == 1 else _PAGE, 1.2 + 1.7 * down)
    grid = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel().tolist()
    for i, ax in enumerate(grid[count:], start=count):
        grid[i - across].tick_params(labelbottom=True)
        ax.remove()
    for ax, name in zip(grid[:count], groups, strict=False):
        ax.set_title(textwrap.fill(name, 120 // max(across, 2), max_lines=2), **VERBATIM)
    return list(zip(grid[:count], groups.values(), strict=False))


def omitted(groups: dict[str, list[Point]]) -> str:
    """The sentence of a caption that says which groups have no panel, if any."""
    if len(groups) <= _MOST_PANELS:
        return ""
    return f" Only the first {_MOST_PANELS} of {len(groups):,} panels are drawn."


def finish(
    figure: Any, points: list[Point], xlabel: str, ylabel: str, marks: dict[str, Any]
) -> None:
    """Add the title, the labels and one legend, whose `marks` are the styles of lines by name."""
    from matplotlib.lines import Line2D

    is_narrow = len(figure.axes) == 1
    for ax in figure.axes:
        if ax.xaxis.get_major_ticks()[0].label1.get_visible():
            ax.set_xlabel(xlabel, **VERBATIM)
        if ax.get_subplotspec().is_first_col():
            ax.set_ylabel(ylabel, **VERBATIM)
    figure.suptitle(textwrap.shorten(title(points), 48 if is_narrow else 96), **VERBATIM)
    lines = [Line2D([], [], **style) for style in marks.values()]
    longest = max(map(len, marks))
    columns = max(min(int(figure.get_figwidth() * 18 / (longest + 8)), len(marks)), 1)
    figure.set_figheight(figure.get_figheight() + 0.14 * (math.ceil(len(marks) / columns) - 1))
    legend = figure.legend(lines, list(marks), loc="outside lower center", ncols=columns)
    for text in legend.get_texts():
        text.set(**VERBATIM)


def title(points: list[Point]) -> str:
    """The chain, and those of its settings that the sweep holds fixed."""
    first = points[0]
    changing = varying(points)
    fixed = {key: first.written[key] for key in first.case.built_from if key not in changing}
    if "family" in changing or "size" in changing:
        fixed = {key: value for key, value in fixed.items() if key in first.keys}
    family = first.case.family if "size" in changing and "family" not in changing else ""
    return ", ".join(filter(None, [first.written["chain"], family, describe(fixed, " = ")]))


def in_sweeps(points: list[Point]) -> bool:
    """Whether time is drawn in sweeps, which are n updates of a site."""
    return all(isinstance(p.case.chain, SiteChain) and p.case.task != "count" for p in points)


def factor(case: Case, sweeps: bool) -> float:
    """One of the case's steps, in the figure's unit."""
    return case.chain.updates_per_step / case.chain.state_size if sweeps else 1


def needs_log_axis(least: float, most: float) -> bool:
    return 0 < _WIDEST_LINEAR * least < most


def colors(count: int) -> list[Any]:
    """So many colors, from dark to light, which color-blind readers can also order."""
    from matplotlib import colormaps

    return list(colormaps["viridis"](np.linspace(0, 0.85, count)))
