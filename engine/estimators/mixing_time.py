"""`mixing_time`: the best limits from exact, proven and simulated bounds, and an estimate."""

import contextlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import engine.exact
from engine.chains.base import Chain, as_chain
from engine.chains.protocols import checked_if
from engine.estimators.evidence import Evidence, Limit
from engine.exact.choice import exact_method, exact_model
from engine.jobs.claim import scope_of, stationarity_from
from engine.runtime.scheduling import Resources
from engine.runtime.seeds import seed_from
from engine.support import arguments, axes, wording
from engine.support.errors import TooLargeError
from engine.support.progress import shown_as
from engine.support.status import Status

_WIDEST = 50  # estimates, across a plot; a theorem's limit can be astronomical


@dataclass(frozen=True, eq=False, repr=False)
class MixingTime:
    """A range that holds the first time at which the distance to stationarity is at most `eps`.

    Attributes
    ----------
    lower, upper : int or None
        The limits, both included; None for one that is not established.
    estimate : int or None
        A best guess within the limits, with no guarantee; None if the starts tried stay apart.
    opposites_meet : int or None
        Where there is no upper limit: the median time that two opposite starts take to meet.
    lower_standard_error, estimate_standard_error, upper_standard_error : float or None
        About how much each figure varies with the seed; None where that is not known.
    lower_status, upper_status : Status
        "exact", "proven", "certified" or "not established".
    lower_method, upper_method : str
        How each limit was found, or why it was not.
    exact : bool
        Whether the time was computed, so that no chance is involved.
    eps, confidence_level : float
    scope : {"worst", "start"}
    chain, unit, subject : str
    caveat : str
        What the limits assume.
    seed : int
    """

    lower: int | None
    estimate: int | None
    upper: int | None
    opposites_meet: int | None
    lower_standard_error: float | None
    estimate_standard_error: float | None
    upper_standard_error: float | None
    lower_status: Status
    upper_status: Status
    lower_method: str
    upper_method: str
    exact: bool
    eps: float
    confidence_level: float
    scope: str
    chain: str
    unit: str
    subject: str
    caveat: str
    seed: int
    _limits: tuple[Limit, Limit, Limit]
    _evidence: Evidence

    @shown_as("plotting")
    def plot(self, ax: axes.Axes | None = None) -> axes.Axes:
        """Draw the bands, the best theorem, and the exact curve or its estimate, where each exists.

        After an exact answer, the first call runs the simulations that were not needed for it.
        """
        ax = axes.given_or_new(ax)
        runs = self._evidence.runs
        ends = [bound.steps_to(self.eps) for bound in runs.uppers]
        middle = self.estimate or self.lower or 1
        end = min(max(filter(None, [*ends, self.upper, 2 * middle])), _WIDEST * middle)
        t = np.unique(np.linspace(0, 1.4 * end + 1, 200).astype(np.int64))
        for label, (status, values) in _upper_curves(self._evidence, t).items():
            style = "--" if status is Status.PROVEN else "-"
            axes.above(ax, t, values, linestyle=style, label=label)
        if runs.lower is not None:
            ax.step(runs.lower.t, runs.lower.values, where="pre", label="lower band")
        curves = curves_of(self, t)
        for name, style in {"exact": "-", "estimate": "-."}.items():
            if name in curves:
                ax.plot(t, curves[name], style, color="black", linewidth=1, label=name)
        ax.axhline(self.eps, color="gray", linestyle=":", label=f"eps = {self.eps}")
        if self.lower is not None and self.upper is not None:
            ax.axvspan(self.lower, self.upper, color="gray", alpha=0.25, label="mixing time")
        if self.estimate is not None and not self.exact:
            ax.plot(self.estimate, self.eps, "o", color="black")
        ax.set_xlim(0, t[-1])
        title = self.chain, self.subject.capitalize()
        yscale = "log" if self.eps < 0.01 else "linear"
        return axes.finish(ax, self.unit, axes.DISTANCE, *title, yscale=yscale)

    def __repr__(self) -> str:
        rows = {"until": f"{self.subject} is at most {self.eps}"}
        names = {"lower": "at least", "estimate": "about", "upper": "at most"}
        for (name, words), limit in zip(names.items(), self._limits, strict=True):
            rows[name] = limit.line(words, self.unit, self.confidence_level)
        if self.exact:
            del rows["estimate"]
            return wording.lines(f"Mixing time of {self.chain}", **rows)
        if self.opposites_meet is not None:
            met = f"{self.opposites_meet:,} {self.unit}"
            rows["meeting"] = f"two opposite starts meet in about {met}, which bounds nothing"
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

    The time is computed where the chain is small enough. Otherwise the upper limit is the least
    that a theorem or a simulated coupling gives. The lower limit and the estimate come from the
    runs of `lower_bound`, from the slowest of the starts that it tries. The error probability is
    split evenly among the simulations, whose sizes are fixed beforehand.

    `check`, `max_steps`, `rng`, `workers`, `executor` and `progress` are as for `meeting_times`.

    Parameters
    ----------
    chain : Chain
    eps : float
    x0 : state or engine.RANDOM, optional
        The start. By default, the worst one.
    confidence_level : float
        The chance, at least, that both limits hold.
    exact : bool
        False skips the exact computation.
    effort : float
        Multiplies the number of runs and the patience of the pilots, for a narrower range.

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
    evidence = Evidence(
        chain=as_chain(checked_if(check, chain), x0),
        x0=x0,
        eps=arguments.fraction("eps", eps),
        level=arguments.fraction("confidence_level", confidence_level),
        effort=arguments.positive("effort", effort),
        max_steps=arguments.max_steps(max_steps),
        seed=seed_from(rng),
        resources=Resources(workers, executor),
    )
    subject = stationarity_from(evidence.start)
    computed = _exact_limit(evidence) if exact else None
    if computed and x0 is None and exact_model(evidence.chain).coverage:
        subject += " that it can reach"
    least = computed or _lower_limit(evidence)
    most = computed or _upper_limit(evidence)
    guess = computed or _estimate(evidence, least, most)
    return MixingTime(
        lower=least.value,
        estimate=guess.value,
        upper=most.value,
        opposites_meet=evidence.opposites_meet() if most.value is None else None,
        lower_standard_error=least.standard_error,
        estimate_standard_error=guess.standard_error,
        upper_standard_error=most.standard_error,
        lower_status=least.status,
        upper_status=most.status,
        lower_method=least.method,
        upper_method=most.method,
        exact=computed is not None,
        eps=evidence.eps,
        confidence_level=evidence.level,
        scope=scope_of(x0),
        chain=repr(evidence.chain),
        unit=chain.unit,
        subject=subject,
        caveat=_both(most.caveat, least.caveat),
        seed=evidence.seed,
        _limits=(least, guess, most),
        _evidence=evidence,
    )


def curves_of(result: MixingTime, t: np.ndarray) -> dict[str, np.ndarray]:
    """The curves behind a result: "exact", or those of "upper", "estimate" and "lower" it has."""
    known = result._evidence
    curves = {}
    if result.exact:
        with contextlib.suppress(TooLargeError):
            curves["exact"] = engine.exact.tv(known.chain, t, known.x0)
        return curves
    if uppers := [values for _, values in _upper_curves(known, t).values()]:
        curves["upper"] = np.min(uppers, axis=0)
    if known.runs.lower is not None and known.runs.found is not None:
        curves["lower"] = known.runs.lower.lower(t)
        if result.estimate is not None:
            estimate = np.max([decay.at(t) for decay in known.runs.found.decays], axis=0)
            curves["estimate"] = estimate.clip(curves["lower"], curves.get("upper", 1))
    return curves


def _upper_curves(known: Evidence, t: np.ndarray) -> dict[str, tuple[Status, np.ndarray]]:
    """Each simulated upper band, and the theorem that is best at `eps`, by name."""
    curves = {f"upper band ({b.scope} scope)": (b.status, b.upper(t)) for b in known.runs.uppers}
    if proven := known.proven:
        curves[proven[0].name] = Status.PROVEN, proven[0].upper(t)
    return curves


def _both(caveat: str, other: str) -> str:
    return caveat if other in caveat else " and ".join(filter(None, [caveat, other]))


def _exact_limit(known: Evidence) -> Limit | None:
    with contextlib.suppress(TooLargeError):
        steps = engine.exact.mixing_time(known.chain, known.eps, known.x0)
        return Limit(steps, Status.EXACT, exact_method(known.chain))
    return None


def _lower_limit(known: Evidence) -> Limit:
    band, found, rate = known.runs.lower, known.runs.found, known.runs.fastest_rate
    if band is None or found is None:
        return Limit.missing(known.doubt)
    runs = f"in {band.n_runs:,} runs"
    steps = found.steps_above(known.eps, 1 - band.confidence_level, worst=known.x0 is None)
    error = found.time_error(steps or 0)
    limits = [Limit(steps, band.status, f"{band.method}, {runs}", band.caveat, error)]
    if rate is not None:  # the distance from the worst start is at least half of lambda^t
        steps = math.ceil(-math.log(2 * known.eps) / rate.value * (1 - 1e-9))
        method = f"the memory of exact draws, {runs}"
        limits.append(Limit(steps, band.status, method, band.caveat, steps * rate.noise))
    unknown = Limit.missing(f"no gap above {known.eps} is shown by {limits[0].method}")
    return max(
        (each for each in limits if each.value), key=lambda each: each.value, default=unknown
    )


def _upper_limit(known: Evidence) -> Limit:
    limits = []
    if proven := known.proven:
        limits.append(Limit(proven[1], Status.PROVEN, proven[0].name))
    for bound in known.runs.uppers:
        claim = bound.times.claim
        method = f"{bound.times.n_runs:,} runs of {claim.method}"
        steps, error = bound.steps_to(known.eps), bound.standard_error(known.eps)
        limits.append(Limit(steps, bound.status, method, claim.caveat, error))
    found = [limit for limit in limits if limit.value is not None]
    return min(found, key=lambda limit: limit.value, default=Limit.missing(known.runs.obstacle))


def _estimate(known: Evidence, least: Limit, most: Limit) -> Limit:
    if known.doubt or known.runs.found is None:
        return Limit.missing(known.doubt)
    steps = max(math.ceil(known.runs.found.time_to(known.eps)), least.value or 0)
    method = "the runs of the lower limit"
    if known.x0 is None:
        method += ", from the slowest start that was tried"
    steps = steps if most.value is None else min(steps, most.value)
    return Limit(steps, Status.ESTIMATE, method, error=known.runs.found.time_error(steps))
