"""What a sweep's figures share: a grid of panels that fits a journal's page, colors and units."""

import math
import textwrap
from string import ascii_lowercase
from typing import Any

from engine.chains.sites import SiteChain
from engine.studies.cases import describe
from engine.studies.outcomes import FROM_SLOWEST
from engine.studies.points import Point
from engine.support import wording
from engine.support.axes import VERBATIM, Axes

_COLUMN = 3.4  # the width of a journal's column, in inches
_PAGE = 7.0
_MOST_ACROSS = 4  # panels
_MOST_PANELS = 60  # Matplotlib's time grows with the square of the number that share axes
_WIDEST_LINEAR = 30  # the ratio of the ends of a linear axis
ONE_START = "bounds only the slowest start that was found, and so not the mixing time."
SWEEPS = "sweeps"  # this and the next two are the scales that time may be drawn in
N_LN_N = "(n ln n)"
UPPER = "upper bound"
LAGGED = "L-lag estimate, not certified"
NAMES = {"upper": UPPER, FROM_SLOWEST: "upper bound, one start only", "lower": "lower bound"}
_MODELS = {
    "Colorings": "Proper colorings",
    "HardCore": "Hard-core model",
    "Hypercube": "Walk on the hypercube",
    "Ising": "Ising model",
    "Matchings": "Matchings",
    "Potts": "Potts model",
    "RandomCluster": "Random-cluster model",
    "RandomWalk": "Random walk",
    "Shuffle": "Card shuffle",
    "SpinSystem": "Spin system",
}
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
    figure: Any, groups: dict[str, list[Point]], keys: list[str], sharey: bool = True
) -> list[tuple[Axes, list[Point]]]:
    """Give each group a lettered panel. The last of two or more `keys` runs along the rows."""
    count = min(len(groups), _MOST_PANELS)
    across = 2 if count == 4 else min(count, 3)
    if len(keys) > 1:
        values = len({str(points[0].keys.get(keys[-1])) for points in groups.values()})
        across = values if values <= _MOST_ACROSS and count % values == 0 else across
    down = math.ceil(count / across)
    figure.set_size_inches(_COLUMN if count == 1 else _PAGE, 1.2 + 1.7 * down)
    grid = list(figure.subplots(down, across, sharex=True, sharey=sharey, squeeze=False).flat)
    for i, ax in enumerate(grid[count:], start=count):
        grid[i - across].tick_params(labelbottom=True)
        ax.remove()
    for i, name in enumerate(list(groups)[:count]):
        letter = ascii_lowercase[i % len(ascii_lowercase)] * (1 + i // len(ascii_lowercase))
        words = f"({letter}) {name}" if count > 1 else name
        grid[i].set_title(textwrap.fill(words, 108 // max(across, 2), max_lines=2), **VERBATIM)
        grid[i].locator_params(axis="x", nbins=4)  # long numbers would overprint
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
    figure.suptitle(textwrap.fill(title(points), 48 if is_narrow else 96, max_lines=2), **VERBATIM)
    lines = [Line2D([], [], **style) for style in marks.values()]
    longest = max(map(len, marks))
    columns = max(min(int(figure.get_figwidth() * 18 / (longest + 8)), len(marks)), 1)
    figure.set_figheight(figure.get_figheight() + 0.14 * (math.ceil(len(marks) / columns) - 1))
    legend = figure.legend(lines, list(marks), loc="outside lower center", ncols=columns)
    for text in legend.get_texts():
        text.set(**VERBATIM)


def title(points: list[Point]) -> str:
    """The model, its graph, and the settings that the sweep holds fixed, as a phrase."""
    first = points[0].case
    fixed = {
        key: first.written[key]
        for key in first.built_from
        if all(point.case.written[key] == first.written[key] for point in points)
    }
    words = _MODELS.get(first.chain.kind, "Markov chain")
    if first.family and len({point.case.family for point in points}) == 1:
        words += f" on {first.family} graphs"
        words += f" (n = {first.size:,})" if fixed.pop("graph", None) else ""
    for key in fixed.keys() & {"graph", "file", "script"}:
        words += " " + describe({"from": fixed.pop(key)}, " ")
    dynamics = f"{fixed.pop('dynamics')} dynamics" if "dynamics" in fixed else ""
    settings = ", ".join(filter(None, [dynamics, describe(fixed, " = ")]))
    return f"{words} with {settings}" if settings else words


def confidence(points: list[Point]) -> str:
    """The sentence of a caption that says how surely the bounds hold."""
    levels = dict.fromkeys(wording.percent(point.case.confidence_level) for point in points)
    return (
        f"Simulated bounds hold with {' or '.join(levels)} confidence, for each case separately; "
        "estimates have no guarantee."
    )


def has_n_ln_n(points: list[Point]) -> bool:
    """Whether mixing times at several numbers of sites can be compared with n ln n updates."""
    sizes = {point.case.size for point in points}
    first = points[0].case
    return len(sizes) > 1 and min(sizes) > 1 and first.size_noun == "sites" and first.call.has_curve


def plain_scale(points: list[Point]) -> str:
    """`SWEEPS`, which are n updates of a site, for chains on graphs; or "" for their own steps."""
    has_sites = all(isinstance(p.case.chain, SiteChain) and p.case.task != "count" for p in points)
    return SWEEPS if has_sites else ""


def factor(point: Point, scale: str) -> float:
    """One of the point's steps in this scale, or 0 if it has no upper bound to divide by."""
    chain = point.case.chain
    if scale == SWEEPS:
        return chain.updates_per_step / chain.state_size
    if scale == N_LN_N:
        return chain.updates_per_step / (point.case.size * math.log(point.case.size))
    if scale == UPPER:
        return 1 / upper if (upper := point.outcome.row.get("upper")) else 0
    return 1


def name_of(point: Point, quantity: str) -> str:
    """What a legend calls one of a point's figures or curves."""
    is_lagged = quantity == "upper" and point.outcome.estimated
    return LAGGED if is_lagged else NAMES.get(quantity, quantity)


def needs_log_axis(least: float, most: float) -> bool:
    return 0 < _WIDEST_LINEAR * least < most
