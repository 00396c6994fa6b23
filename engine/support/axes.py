"""What all figures share. Each plot draws on axes and returns them; none is shown."""

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from engine.support import files

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes = Any  # Matplotlib is slow to import

DISTANCE = "total variation distance"
# File names and state labels can hold dollar signs and backslashes.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}


def finish(ax: Axes, xlabel: str, ylabel: str, *title: str, yscale: str = "linear") -> Axes:
    """Label the axes, keeping all text as it is written."""
    ax.set_yscale(yscale)
    ax.set_xlabel(xlabel, **VERBATIM)
    ax.set_ylabel(ylabel, **VERBATIM)
    wrapped = (textwrap.fill(part, 72, max_lines=2) for part in title)
    ax.set_title("\n".join(wrapped), fontsize="medium", **VERBATIM)
    ax.grid(alpha=0.3)
    for text in ax.legend(fontsize="small").get_texts():
        text.set(**VERBATIM)
    return ax


def save(draw: Callable[[Axes], Any], path: Path) -> None:
    """Draw on new axes, and write the figure. An old file stays if that fails."""
    from matplotlib.figure import Figure  # pyplot would look for a display

    figure = Figure(layout="constrained")
    draw(figure.subplots())
    with files.atomic(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)


def given_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def above(ax: Axes, t: np.ndarray, values: np.ndarray, **style: Any) -> list[Any]:
    """Draw an upper bound on a falling curve as steps, so that it holds between the times too."""
    return ax.step(t, values, where="post", **style)


def positive(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, np.nan)
