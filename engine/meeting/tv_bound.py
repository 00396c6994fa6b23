"""From the tail of the meeting times to a bound on total variation distance."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from engine.meeting import confidence
from engine.support import arguments, axes, wording
from engine.support.curves import as_steps, first_below, never_zero, plain
from engine.support.result import Result, Status

if TYPE_CHECKING:
    import pandas as pd

    from engine.meeting.result import MeetingTimes

_FOCUS_SHARE = 0.9  # of the error probability, spent on the test at `focus`
_BLOCK_LENGTHS = 1024  # the most that extrapolation tries


@dataclass(frozen=True, eq=False, repr=False)
class TVBound(Result):
    """A bound on total variation distance at every time; `MeetingTimes.tv_bound` makes one.

    By the coupling lemma the distance after t steps is at most P(T > t), for the meeting time T.
    `upper` is a confidence band on that tail. Unmet runs count as apart for ever. For grouped runs
    the band comes from bets on whole groups, and its floor is about 12 over their number.

    With `extrapolate`, the largest distance between two starts, D, is bounded by the band and is
    submultiplicative, so D(t) <= band(s) ** (t // s) for every block length s.

    With a lag L, the distance is at most the mean of J = max(0, ceil((T - t) / L)) (Biswas, Jacob
    and Vanetti). No number of runs can certify the mean of an unbounded J, so this is an estimate.

    Attributes
    ----------
    times : MeetingTimes
        The runs behind the bound.
    extrapolate : bool
        Whether submultiplicativity carries the bound below 1/n_runs.
    focus : float or None
        A distance, chosen beforehand, that the band spends most of its error probability to reach,
        if the runs are independent.

    References
    ----------
    Clopper and Pearson (1934), The use of confidence or fiducial limits illustrated in the case of
    the binomial.

    Biswas, Jacob and Vanetti (2019), Estimating convergence of Markov chains with L-lag couplings.

    Examples
    --------
    >>> from engine.meeting.result import Claim, MeetingTimes
    >>> claim = Claim("worst", "a chain", "steps", "the distance", "a coupling", "certified")
    >>> times = MeetingTimes([5, 9], [900, 100], n_unmet=0, max_steps=100, seed=0, claim=claim)
    >>> times.tv_bound().steps_to(0.25), times.tv_bound().steps_to(1e-9)
    (5, None)
    >>> times.tv_bound(extrapolate=True).steps_to(1e-9)
    45
    """

    times: MeetingTimes
    confidence_level: float = 0.99
    extrapolate: bool = False
    focus: float | None = None

    def __post_init__(self) -> None:
        level = arguments.fraction("confidence_level", self.confidence_level)
        object.__setattr__(self, "confidence_level", level)
        object.__setattr__(self, "extrapolate", bool(self.extrapolate))
        if self.extrapolate and (self.scope != "worst" or self.times.claim.lag is not None):
            raise ValueError(
                f"extrapolate=True needs the worst start, but the scope is {self.scope!r}: "
                "call meeting_times without x0, y0 and lag, or leave extrapolate out"
            )

    @property
    def scope(self) -> str:
        """What is bounded: "worst", "start" or "pair"."""
        return self.times.scope

    @property
    def status(self) -> Status:
        """How surely `upper` holds: "certified" or "estimate"."""
        return self.times.claim.status

    @property
    def certified(self) -> bool:
        """Whether `upper` holds for all t at once at the stated confidence, with no asymptotics.

        That needs a number of runs chosen beforehand. An L-lag estimate is never certified.
        """
        return self.status is Status.CERTIFIED

    def estimate(self, t: ArrayLike) -> Any:
        """Return the bound after `t` steps with no allowance for sampling error, at most 1.

        It estimates the coupling's bound, which can be well above the distance itself.
        A number gives a float, and an array an array of the same shape.
        """
        return plain(np.minimum(self._moments(as_steps(t))[0], 1.0))

    def upper(self, t: ArrayLike) -> Any:
        """Return the upper confidence bound after `t` steps, which never rises with `t`.

        A number gives a float, and an array an array of the same shape.
        """
        steps = as_steps(t)
        if self.times.claim.lag is not None:
            mean, variance = self._moments(steps)
            margin = confidence.margin(variance, self.times.n_runs, self._alpha)
            return plain(np.minimum(mean + margin, 1.0))  # this margin keeps the curve from rising
        bound = self._band(steps)
        if self.extrapolate:
            bound = np.minimum(bound, self._extrapolated(steps))
        return plain(bound)

    def steps_to(self, eps: float) -> int | None:
        """Return the first t with ``upper(t) <= eps``, or None if the runs establish none.

        For the worst start, this is an upper bound on the mixing time.
        """
        end = arguments.LARGEST if self.extrapolate else self._last_meeting
        return first_below(self.upper, arguments.fraction("eps", eps), end)

    def standard_error(self, eps: float) -> float | None:
        """Return about how much `steps_to(eps)` varies with the seed, if runs outlast that time."""
        steps = self.steps_to(eps)
        if steps is None or not (share := self.estimate(steps)):
            return None
        _, variance = self._moments(as_steps(steps))
        error = float(np.sqrt(variance / self.times.n_runs))
        if self.times._groups is not None:
            error = self.times._groups.standard_error(steps)
        early = first_below(self.estimate, share + error, steps)
        late = first_below(self.estimate, max(share - error, 0), self._last_meeting)
        return None if early is None or late is None else (late - early) / 2

    def summary(self, eps: float = 0.25) -> str:
        """Return the lines that the bound prints, with the steps to reach `eps`."""
        claim = self.times.claim
        eps = arguments.fraction("eps", eps)
        status = assurance(self)
        if (steps := self.steps_to(eps)) is None:
            result = f"{eps} is not established: {shortfall(self)}"
            status = f"the curve is {status}"
        else:
            verb = "at most" if self.certified else "estimated at most"
            result = f"{verb} {eps} after {steps:,} {claim.unit}"
        evidence = self.times._evidence()
        if self.extrapolate:
            evidence["method"] += ", extrapolated by submultiplicativity"
        title = f"Total variation bound for {claim.chain}"
        rows = {"bounding": claim.subject, "result": result, "status": status}
        return wording.lines(title, **rows, **evidence)

    def to_dict(self, eps: float = 0.25) -> dict[str, Any]:
        """Return what ``mixing bound --json`` prints: the claim, the runs and `steps_to(eps)`.

        A figure that is not established is None.
        """
        eps = arguments.fraction("eps", eps)
        bound = {
            "confidence_level": self.confidence_level,
            "certified": self.certified,
            "extrapolate": self.extrapolate,
            "eps": eps,
            "steps": self.steps_to(eps),
        }
        return self.times._overview() | bound

    def to_pandas(self, t: ArrayLike | None = None) -> pd.DataFrame:
        """Return a table with the columns `t`, `estimate` and `upper`.

        By default it has a row for every step of a short simulation, and at most about 4,000 rows
        spread over a long one. Pass `t` to choose the rows.
        """
        import pandas as pd

        steps = self.grid(2000) if t is None else as_steps(t).ravel()
        columns = {"t": steps, "estimate": self.estimate(steps), "upper": self.upper(steps)}
        return pd.DataFrame(columns)

    def plot(self, ax: axes.Axes | None = None) -> axes.Axes:
        """Draw `upper` and `estimate` against time on `ax`, or on new axes, and return the axes."""
        ax = axes.given_or_new(ax)
        claim = self.times.claim
        t = self.grid(200)
        level = wording.percent(self.confidence_level)
        label = f"upper bound, {level} confidence" if self.certified else f"with a {level} margin"
        color = axes.above(ax, t, self.upper(t), label=label)[0].get_color()
        label = "share of runs still apart" if self.certified else "L-lag estimate"
        estimate = axes.positive(self.estimate(t))
        axes.above(ax, t, estimate, color=color, alpha=0.5, linewidth=1, label=label)
        title = claim.chain, f"Bound on {claim.subject}", f"({assurance(self)})"
        return axes.finish(ax, claim.unit, axes.DISTANCE, *title, yscale="log")

    def grid(self, points: int) -> NDArray[np.int64]:
        """Return times that show the curve: `points` even ones, and as many where it falls.

        Parameters
        ----------
        points : int
            How many times to take of each kind.
        """
        end = self.times.max_steps if self.times.n_unmet else self._last_meeting
        end = max(2 * end if self.extrapolate else end, 1)
        even = as_steps(np.linspace(0, end, points).round())
        return np.union1d(even, self._knots(points))

    def __repr__(self) -> str:
        return self.summary()

    @property
    def _alpha(self) -> float:
        return min(1 - self.confidence_level, 1 - 2**-53)

    @property
    def _last_meeting(self) -> int:
        return int(self.times.values[-1]) if self.times.values.size else 0

    def _moments(self, steps: NDArray[np.int64]) -> tuple[NDArray, NDArray]:
        """The mean and variance of a run's term: J with a lag, or else 1 while the run is apart."""
        times = self.times
        if (lag := times.claim.lag) is None:
            share = np.asarray(times.tail(steps))
            return share, share * (1 - share)
        mean = np.full(steps.shape, np.inf)
        square = np.zeros(steps.shape)
        if times.n_unmet:  # an unmet run's J has no bound
            return mean, square
        weights = times.counts / times.n_runs
        for index, t in np.ndenumerate(steps):
            first = np.searchsorted(times.values, t, "right")
            J = ((times.values[first:] - (t + 1)) // lag).astype(float) + 1
            terms = weights[first:] * J
            mean[index] = terms.sum()
            square[index] = (terms * J).sum()
        return mean, np.maximum(square - mean**2, 0.0)

    def _band(self, steps: NDArray[np.int64]) -> NDArray[np.float64]:
        if self.times._groups is not None:
            return self.times._groups.band(steps, self._alpha)
        distinct, where = np.unique(self.times.n_apart(steps), return_inverse=True)
        return self._limits(distinct)[where.reshape(steps.shape)]

    def _limits(self, apart: NDArray[np.int64]) -> NDArray[np.float64]:
        """The band's value for each number of runs that are still apart."""
        n = self.times.n_runs
        focused = _FOCUS_SHARE * self._alpha
        if self.focus is None or confidence.upper_limit(0, n, focused) > self.focus / 2:
            return confidence.band(apart, n, self._alpha)
        # The tail never rises, so a false claim of `focus` at any time is also one at the last time
        # at which the tail is above it. That is a single binomial test.
        band = confidence.band(apart, n, self._alpha - focused)
        is_shown = confidence.upper_limit(apart, n, focused) <= self.focus
        return np.where(is_shown, np.minimum(band, self.focus), band)

    def _knots(self, limit: int) -> NDArray[np.int64]:
        """Pick at most `limit` meeting times, evenly in the log odds of having met."""
        values = self.times.values
        if values.size <= limit:
            return values
        met = np.cumsum(self.times.counts)
        reach = np.log(2.0 * met[-1])
        targets = met[-1] * special.expit(np.linspace(-reach, reach, limit))
        return np.unique(values[np.searchsorted(met, targets).clip(max=values.size - 1)])

    @cached_property
    def _blocks(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Block lengths, and the log of the band at each, rounded towards 0."""
        lengths = np.maximum(self._knots(_BLOCK_LENGTHS), 1)
        return lengths, np.log(self._band(lengths)) * (1 - 1e-12)

    def _extrapolated(self, steps: NDArray[np.int64]) -> NDArray[np.float64]:
        lengths, logs = self._blocks
        best = [np.min(t // lengths * logs, initial=0.0) for t in steps.flat]
        return never_zero(np.exp(best)).reshape(steps.shape)


def assurance(bound: TVBound) -> str:
    """Say how surely `bound` holds."""
    caveat = bound.times.claim.caveat
    return wording.surety(bound.status, bound.confidence_level, caveat, wording.AT_ALL_TIMES)


def shortfall(bound: TVBound) -> str:
    """Say how low the bound gets, and what would take it lower."""
    remedy = "raise max_steps" if bound.times.n_unmet else "use more runs"
    if bound.times.n_unmet and bound.times.seed is None:
        remedy = "run every pair until it meets"
    floor = bound.upper(arguments.LARGEST)
    if bound.scope == "worst" and not bound.extrapolate and floor < 1:
        remedy += " or extrapolate"
    return f"the bound stops at {wording.round_up(floor)}; {remedy}"
