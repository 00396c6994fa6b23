"""What a method is: a function that plans from pilots, and a plan that returns plain data."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from engine.chains.base import Chain
from engine.chains.starts import Start
from engine.runtime.context import Context
from engine.support.result import Status

if TYPE_CHECKING:
    from engine.methods.events.experiment import Observed

MIXING_EPS = 0.25  # the distance that defines "the" mixing time, and that sets the scale of pilots
DIGITS = 6  # that a relaxation time is printed with


@dataclass(frozen=True, eq=False)
class Question:
    """What a call wants to know: the mixing time for `eps` or, with none, the relaxation time."""

    chain: Chain
    confidence_level: float
    eps: float | None = None
    x0: Any = None  # as the user wrote it; None for the worst start
    exact: bool = False  # whether the answer may be computed

    @functools.cached_property
    def start(self) -> Start | None:
        """The user's start, checked."""
        return None if self.x0 is None else self.chain.read_start("x0", self.x0)


class Figure(NamedTuple):
    """A bound or an estimate, how surely it holds, and how it was found or why it was not."""

    value: Any
    status: Status
    method: str
    caveat: str = ""
    error: float | None = None  # the standard error of a simulated value, if it is known
    start: Any = None  # that is at least so slow, in a form that `x0=` takes

    @classmethod
    def missing(cls, reason: str) -> "Figure":
        return cls(None, Status.NOT_ESTABLISHED, reason)

    @property
    def standard_error(self) -> float | None:
        return 0.0 if self.status in (Status.EXACT, Status.PROVEN) else self.error


class Curve(NamedTuple):
    """A bound on the distance to stationarity over time, or an estimate of it."""

    label: str
    side: Literal["lower", "estimate", "upper", "slowest_start_upper"]
    status: Status
    at: Callable[[np.ndarray], np.ndarray]


class Finding(NamedTuple):
    """What a method found. A figure is None if the method has nothing to say about it."""

    lower: Figure | None = None
    estimate: Figure | None = None
    upper: Figure | None = None
    curves: tuple[Curve, ...] = ()
    opposites_meet: int | None = None  # the median time that two distant starts took to meet
    slowest_start_upper: Figure | None = None  # a bound from its `start` alone, and not from all
    obstacle: str = ""  # to an exact answer for a user's chain, whose size its user may not know

    @property
    def is_exact(self) -> bool:
        return self.upper is not None and self.upper.status is Status.EXACT

    @property
    def slowest_start(self) -> Any:
        """The start behind the lower bound, or else behind another figure."""
        figures = filter(None, [self.lower, self.estimate, self.slowest_start_upper])
        return next((figure.start for figure in figures if figure.start is not None), None)


@dataclass
class Known:
    """What the pilots of earlier methods have shown, for those of later ones."""

    proven: float = np.inf  # a theorem's steps to a distance of `MIXING_EPS`
    best_upper: float = np.inf  # the least upper bound on the answer that is proven
    coalescence: float = np.inf  # the median time of a coupling whose pilot runs all met
    pilot: "Observed | None" = None  # runs from the slowest start, beside stationary ones
    slowest_start: np.ndarray | None = None  # of those runs, unless some starts seem to be stuck
    findings: list[Finding] = field(default_factory=list)  # those that needed no runs
    meet_by_rounding: bool = False  # whether coupled copies were seen to
    is_spent: bool = False  # whether a method has used up its budget, so that others must be brief
    is_settled: bool = False  # whether a method has planned both bounds as no later one could


# A plan makes the runs that count. Its bounds must fail with at most the probability that it is
# given, and its runs must draw from the context that it is given, whose seed is its own.
Plan = Callable[[float, Context], Finding]

# A method returns None where it does not apply, and a finding where it needs no runs or has none
# to make. Whatever it simulates itself is a pilot, and must use a `pilot_key`.
Method = Callable[[Question, Context, Known], Plan | Finding | None]


def best(findings: list[Finding]) -> Finding:
    """Return the greatest lower bound, the least upper one, and an estimate between them."""
    lower = _extreme([each.lower for each in findings], sign=1)
    upper = _extreme([each.upper for each in findings], sign=-1)
    # An estimate follows one start and some of its features, so it can only err low.
    estimate = _extreme([each.estimate for each in findings], sign=1)
    if estimate.value is None and upper.value == (lower.value or 0):
        estimate = Figure(upper.value, Status.ESTIMATE, "the bounds agree", upper.caveat)
    if estimate.value is not None and estimate.value < (lower.value or 0):
        estimate = estimate._replace(value=lower.value, error=lower.standard_error)
    if estimate.value is not None and upper.value is not None and estimate.value > upper.value:
        estimate = estimate._replace(value=upper.value, error=upper.standard_error)
    curves = tuple(curve for each in findings for curve in each.curves)
    meeting = next((each.opposites_meet for each in findings if each.opposites_meet), None)
    from_one = next(filter(None, (each.slowest_start_upper for each in findings)), None)
    obstacle = "".join(each.obstacle for each in findings)
    found = Finding(lower, estimate, upper, curves, meeting, from_one, obstacle)
    if upper.value is not None:
        found = found._replace(opposites_meet=None)
    # Runs may have bounded all starts after all, or shown that another start is slower.
    is_beaten = from_one and upper.value is not None and upper.value <= (from_one.value or np.inf)
    if from_one and (is_beaten or from_one.start != found.slowest_start):
        curves = tuple(curve for curve in curves if curve.side != "slowest_start_upper")
        return found._replace(curves=curves, slowest_start_upper=None)
    return found


def _extreme(figures: list[Figure | None], sign: int) -> Figure:
    """The greatest figure, or the least for the sign -1. With none, the last reason given."""
    given = [figure for figure in figures if figure is not None]
    reason = given[-1] if given else Figure.missing("no method applies to this chain")
    found = [figure for figure in given if figure.value is not None]
    return max(found, key=lambda figure: sign * figure.value, default=reason)


def relaxation(rate: float, outwards: int = 0) -> float:
    """Return 1 / (1 - lambda) for lambda = exp(-rate), moved by more than printing can round it."""
    return float(-1 / np.expm1(-rate)) * (1 + outwards * 10.0 ** (1 - DIGITS))


def relaxation_error(rate: float, noise: float) -> float:
    """Return the standard error of `relaxation(rate)`, if the rate's is the share `noise` of it."""
    return noise * rate * float(np.exp(-rate)) * relaxation(rate) ** 2
