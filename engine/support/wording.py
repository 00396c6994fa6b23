"""Results in plain words. A printed figure never claims more than the computed one."""

from __future__ import annotations

from decimal import ROUND_CEILING, Context, Decimal
from typing import TYPE_CHECKING, Any

from engine.support import arguments
from engine.support.status import Status

if TYPE_CHECKING:
    from engine.meeting.result import MeetingTimes
    from engine.meeting.tv_bound import TVBound

AT_ALL_TIMES = ", at all times at once"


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


def fields(result: object) -> dict[str, Any]:
    """Return the public attributes of a result."""
    return {name: value for name, value in vars(result).items() if not name.startswith("_")}


def surety(status: Status, level: float, caveat: str = "", span: str = "") -> str:
    """Say how surely a limit holds, and what it assumes. `span` is the times that it covers."""
    words = {
        Status.CERTIFIED: f"certified with {percent(level)} confidence{span}",
        Status.ESTIMATE: (
            f"an estimate, not certified, with a {percent(level)} normal-approximation margin"
        ),
    }.get(status, str(status))
    return f"{words}, {caveat}" if caveat else words


def assurance(bound: TVBound) -> str:
    """Say how surely `bound` holds."""
    return surety(bound.status, bound.confidence_level, bound.times.claim.caveat, AT_ALL_TIMES)


def describe_times(times: MeetingTimes) -> str:
    """Return the lines that `times` prints."""
    claim = times.claim
    return lines(
        f"Meeting times for {claim.chain}",
        bounding=", ".join(filter(None, (claim.subject, claim.caveat))),
        **_evidence(times),
    )


def describe_bound(bound: TVBound, eps: float) -> str:
    """Return the lines that `bound` prints, with the steps to reach `eps`."""
    claim = bound.times.claim
    steps = bound.steps_to(eps)
    if steps is None:
        result = f"{eps} is not established: {shortfall(bound)}"
    else:
        verb = "at most" if bound.certified else "estimated at most"
        result = f"{verb} {eps} after {steps:,} {claim.unit}"
    evidence = _evidence(bound.times)
    if bound.extrapolate:
        evidence["method"] += ", extrapolated by submultiplicativity"
    return lines(
        f"Total variation bound for {claim.chain}",
        bounding=claim.subject,
        result=result,
        status=assurance(bound) if steps is not None else f"the curve is {assurance(bound)}",
        **evidence,
    )


def shortfall(bound: TVBound) -> str:
    """Say how low the bound gets, and what would take it lower."""
    remedy = "raise max_steps" if bound.times.n_unmet else "use more runs"
    if bound.scope == "worst" and not bound.extrapolate and bound.times.values.size:
        remedy += " or extrapolate"
    return f"the bound stops at {round_up(bound.upper(arguments.LARGEST))}; {remedy}"


def _evidence(times: MeetingTimes) -> dict[str, str]:
    claim = times.claim
    if times.n_unmet:
        met = f"{times.n_unmet:,} unmet after {times.max_steps:,} {claim.unit}, counted as apart"
    else:
        met = f"all met, mean {times.mean():,.1f} and longest {times.values[-1]:,} {claim.unit}"
    return {
        "method": claim.method + (f", lag {claim.lag:,}" if claim.lag else ""),
        "runs": f"{times.n_runs:,} from seed {times.seed}; {met}",
    }


def lines(title: str, **rows: str) -> str:
    """Lay out a result as a title and a few named rows."""
    return "\n".join([title, *(f"  {name + ':':<10}{text}" for name, text in rows.items())])


_SHOWN = 12


def show(state: Any) -> str:
    """A state as users write it, cut short if it is long."""
    if not isinstance(state, tuple):
        return repr(state)
    items = [f"{item:.6g}" if isinstance(item, float) else repr(item) for item in state[:_SHOWN]]
    return f"[{', '.join(items)}{', ...' if len(state) > _SHOWN else ''}]"
