"""Results in plain words. A printed figure never claims more than the computed one."""

from collections.abc import Callable, Sequence
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

import numpy as np

from engine.support.result import Status

AT_ALL_TIMES = ", at all times at once"
_SHOWN = 12  # items of a long list


def round_up(value: float, digits: int = 3) -> str:
    """Format `value` to `digits` significant digits, rounding up.

    Examples
    --------
    >>> round_up(0.12301)
    '0.124'
    """
    rounded = Context(prec=digits, rounding=ROUND_CEILING).create_decimal(repr(float(value)))
    return f"{float(rounded):.{digits}g}"


def percent(share: float) -> str:
    """Format `share` as a percentage with all its digits, so that none reads as 100%."""
    return f"{Decimal(repr(share)).scaleb(2):f}%"


def duration(seconds: float) -> str:
    """Format a length of time in a unit that suits it."""
    for length, name in (86400, "days"), (3600, "hours"), (60, "minutes"):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {name}"
    return f"{seconds:.0f} seconds"


def surety(status: Status, level: float, caveat: str = "", span: str = "") -> str:
    """Say how surely a limit holds, and what it assumes. `span` is the times that it covers."""
    words = {
        Status.CERTIFIED: f"certified with {percent(level)} confidence{span}",
        Status.ESTIMATE: (
            f"an estimate, not certified, with a {percent(level)} normal-approximation margin"
        ),
    }.get(status, str(status))
    return f"{words}, {caveat}" if caveat else words


def lines(title: str, **rows: str) -> str:
    """Lay out a result as a title and a few named rows."""
    return "\n".join([title, *(f"  {name + ':':<9} {text}" for name, text in rows.items())])


def listed(items: Sequence[Any] | np.ndarray, text: Callable[[Any], str] = str) -> str:
    """The text of the first few items, and the number of the rest."""
    rest = f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""
    return ", ".join(map(text, items[:_SHOWN])) + rest


def show(state: Any) -> str:
    """A state as users write it, cut short if it is long."""
    if not isinstance(state, tuple):
        return repr(state)
    items = [f"{item:.6g}" if isinstance(item, float) else repr(item) for item in state[:_SHOWN]]
    return f"[{', '.join(items)}{', ...' if len(state) > _SHOWN else ''}]"
