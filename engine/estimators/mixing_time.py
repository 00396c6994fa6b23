"""`mixing_time`: the best bounds that any method gives, and an estimate."""

import contextlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import engine.exact
from engine import methods
from engine.chains.base import Chain, as_chain
from engine.chains.finite import FiniteChain
from engine.estimators.ranges import Range
from engine.exact.choice import exact_model
from engine.jobs.job import scope_of, stationarity_from
from engine.methods.base import Curve, Question
from engine.runtime.context import Context
from engine.runtime.scheduling import Resources
from engine.support import arguments, axes, wording
from engine.support.errors import TooLargeError
from engine.support.progress import shown_as
from engine.support.result import Status

_WIDEST = 50  # estimates, across a plot; a theorem's bound can be astronomical


@dataclass(frozen=True, eq=False, repr=False)
class MixingTime(Range):
    """A range that holds the first time at which the distance to stationarity is at most `eps`.

    It has the attributes of every `Range`, whose figures are whole numbers here, and these.

    Attributes
    ----------
    slowest_start : state or None
        The start behind the lower bound and the estimate, in a form that `x0=` takes.
    slowest_start_upper : int or None
        Where there is no upper bound: a certified one on the time from `slowest_start` alone. It
        needs perfect samples, and is no bound on the mixing time: another start may be slower.
    slowest_start_upper_standard_error : float or None
        About how much that bound varies with the seed.
    slowest_start_upper_status : Status
        How surely that bound holds.
    slowest_start_upper_method : str
        How that bound was found, or why it was not; empty if it was not tried.
    opposites_meet : int or None
        Where there is no upper bound: the median time that two opposite starts take to meet.
    eps : float
        The total variation distance to reach.
    scope : {"worst", "start"}
    """

    slowest_start: Any
    slowest_start_upper: int | None
    slowest_start_upper_standard_error: float | None
    slowest_start_upper_status: Status
    slowest_start_upper_method: str
    opposites_meet: int | None
    eps: float
    scope: str
    subject: str
    _obstacle: str  # to an exact answer
    _has_labels: bool  # so that a start is short enough to print
    _curves: tuple[Curve, ...]
    _call: tuple[Question, Context] | None  # of an exact answer, whose curves are made on demand

    @shown_as("plotting")
    def plot(self, ax: axes.Axes | None = None) -> axes.Axes:
        """Draw the bands, the best theorem, and the exact curve or its estimate, where each exists.

        After an exact answer, this runs the simulations that were not needed for it.
        """
        ax = axes.given_or_new(ax)
        bands = self._curves
        upper = self.upper or self.slowest_start_upper
        if self._call is not None:
            question, context = self._call
            simulated = methods.answer(replace(question, exact=False), context)
            bands = simulated.curves
            upper = simulated.upper and simulated.upper.value
        middle = self.estimate or self.lower or 1
        end = min(max(upper or 0, 2 * middle), _WIDEST * middle)
        t = np.unique(np.linspace(0, 1.4 * end + 1, 200).astype(np.int64))
        for band in bands:
            if band.side == "upper":
                style = "--" if band.status is Status.PROVEN else "-"
                axes.above(ax, t, band.at(t), linestyle=style, label=band.label)
            elif band.side == "slowest_start_upper":
                axes.above(ax, t, band.at(t), linestyle=":", label=band.label)
            elif band.side == "lower":
                ax.step(t, band.at(t), where="pre", label=band.label)
        curves = curves_of(self, t)
        for name, style in {"exact": "-", "estimate": "-."}.items():
            if name in curves:
                ax.plot(t, curves[name], style, color="black", linewidth=1, label=name)
        ax.axhline(self.eps, color="gray", linestyle=":", label=f"eps = {self.eps}")
        if self.lower is not None and self.upper is not None:
            ax.axvspan(self.lower, self.upper, color="purple", alpha=0.25, label="mixing time")
        if self.estimate is not None and not self.exact:
            ax.plot(self.estimate, self.eps, "o", color="black")
        ax.set_xlim(0, t[-1])
        title = self.chain, self.subject.capitalize()
        yscale = "log" if self.eps < 0.01 else "linear"
        return axes.finish(ax, self.unit, axes.DISTANCE, *title, yscale=yscale)

    def __repr__(self) -> str:
        rows = {"until": f"{self.subject} is at most {self.eps}", **self._rows(",")}
        if self._has_labels and self.scope == "worst" and self.slowest_start is not None:
            among = "of all" if self.exact else "that was found"
            rows["start"] = f"{self.slowest_start!r} is the slowest {among}"
        if self.exact:
            del rows["estimate"]
            return wording.lines(f"Mixing time of {self.chain}", **rows)
        if self.slowest_start_upper is not None:
            line = self._line("slowest_start_upper", "at most", ",")
            rows["slowest"] = f"no bound on the mixing time, but from slowest_start alone {line}"
        if self.opposites_meet is not None:
            met = f"{self.opposites_meet:,} {self.unit}"
            rows["meeting"] = f"two opposite starts meet in about {met}, which bounds nothing"
        if self._obstacle:
            rows["exact"] = f"no, since {self._obstacle}"
        return wording.lines(f"Mixing time of {self.chain}", **rows, seed=str(self.seed))


@shown_as("mixing time")
def mixing_time(
    chain: Chain,
    eps: float = 0.25,
    *,
    x0: Any = None,
    confidence_level: float = 0.99,
    exact: bool = True,
    effort: float = 1,
    check: bool = True,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> MixingTime:
    """Find how many steps bring the distance to stationarity down to `eps`.

    The time is computed where the chain is small enough. Otherwise the upper bound is the least
    that a theorem or a simulated coupling gives. The lower bound and the estimate come from the
    runs of `lower_bound`, from the slowest of the starts that it tries. The error probability is
    split evenly among the simulations, whose sizes are fixed beforehand. There is an estimate only
    if a difference from stationarity was seen to fall, and coupled copies meet not very much later.
    Where nothing bounds all starts, the slowest one found is coupled with perfect samples, if there
    are any, for a bound on the time from that start alone.

    Parameters
    ----------
    eps : float
        The total variation distance to reach.
    x0 : state or engine.RANDOM, optional
        The start. By default, the worst one.
    confidence_level : float
        The chance, at least, that both bounds hold.

    Returns
    -------
    MixingTime

    References
    ----------
    Levin and Peres (2017), Markov Chains and Mixing Times, second edition.

    Examples
    --------
    >>> import engine
    >>> result = engine.mixing_time(engine.Hypercube(64))
    >>> result.lower, result.estimate, result.upper
    (162, 162, 162)
    """
    eps = arguments.fraction("eps", eps)
    level = arguments.fraction("confidence_level", confidence_level)
    context = Context.of(rng, workers, executor, max_steps, effort=effort)
    chain = as_chain(chain, x0, check=check)
    question = Question(chain, level, eps, x0, exact)
    subject = stationarity_from(question.start)
    found = methods.answer(question, context)
    lacks_curves = found.is_exact and not found.curves
    if found.is_exact and x0 is None and exact_model(chain).coverage:
        subject += " that it can reach"
    return MixingTime._of(
        question,
        found,
        context.seed,
        slowest_start=found.slowest_start,
        opposites_meet=found.opposites_meet,
        eps=eps,
        scope=scope_of(x0),
        subject=subject,
        _obstacle=found.obstacle,
        _has_labels=isinstance(chain, FiniteChain),
        _curves=found.curves,
        _call=(question, replace(context, resources=Resources())) if lacks_curves else None,
    )


def curves_of(result: MixingTime, t: np.ndarray) -> dict[str, np.ndarray]:
    """The curves behind a result: "exact", or the best on each `Curve.side` that it has."""
    curves = {}
    if result._call is not None:
        question, _ = result._call
        with contextlib.suppress(TooLargeError):
            curves["exact"] = engine.exact.tv(question.chain, t, question.x0)
    uppers = dict.fromkeys(["upper", "slowest_start_upper"], np.minimum)
    for side, best in (uppers | {"lower": np.fmax, "estimate": np.maximum}).items():
        if values := [curve.at(t) for curve in result._curves if curve.side == side]:
            curves[side] = np.nan_to_num(best.reduce(values))  # NaN was not computed
    if "estimate" in curves:
        curves["estimate"] = curves["estimate"].clip(curves.get("lower"), curves.get("upper", 1))
    return curves
