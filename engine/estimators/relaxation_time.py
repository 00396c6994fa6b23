"""`relaxation_time`: limits on one over the spectral gap of a reversible chain, and an estimate."""

import contextlib
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import engine.exact
from engine import theory
from engine.chains.base import Chain, as_chain
from engine.estimators.evidence import Evidence, Limit
from engine.exact.choice import exact_method
from engine.gaps.correlation import FAINT
from engine.meeting.tv_bound import TVBound
from engine.runtime.scheduling import Resources
from engine.runtime.seeds import seed_from
from engine.support import arguments, wording
from engine.support.errors import TooLargeError
from engine.support.progress import shown_as
from engine.support.status import Status
from engine.theory.theorem import Theorem

_DIGITS = 6  # that an exact gap has; every figure is rounded to them, a limit outwards
_RESAMPLES = 24
_TIMES = np.unique(np.geomspace(1, 2.0**62, 500).astype(np.int64))  # at which theorems are read


@dataclass(frozen=True, eq=False, repr=False)
class RelaxationTime:
    """A range that holds 1 / (1 - lambda), for the second largest modulus lambda of an eigenvalue.

    Attributes
    ----------
    lower, upper : float or None
        The limits, in the chain's unit; None for one that is not established.
    estimate : float or None
        A best guess within the limits, with no guarantee; None if the starts tried stay apart.
    lower_standard_error, estimate_standard_error, upper_standard_error : float or None
        About how much each figure varies with the seed; None where that is not known.
    lower_status, upper_status : Status
    lower_method, upper_method : str
        How each limit was found, or why it was not.
    exact : bool
        Whether the gap was computed, to six digits.
    confidence_level : float
    chain, unit : str
    seed : int
    """

    lower: float | None
    estimate: float | None
    upper: float | None
    lower_standard_error: float | None
    estimate_standard_error: float | None
    upper_standard_error: float | None
    lower_status: Status
    upper_status: Status
    lower_method: str
    upper_method: str
    exact: bool
    confidence_level: float
    chain: str
    unit: str
    seed: int
    _limits: tuple[Limit, Limit, Limit]

    def __repr__(self) -> str:
        names = {"lower": "at least", "estimate": "about", "upper": "at most"}
        rows = {
            name: limit.line(words, self.unit, self.confidence_level, f",.{_DIGITS}g")
            for (name, words), limit in zip(names.items(), self._limits, strict=True)
        }
        if not self.exact:
            rows["seed"] = str(self.seed)
        return wording.lines(f"Relaxation time of {self.chain}", **rows)


@shown_as("relaxation time")
def relaxation_time(
    chain: Chain,
    *,
    confidence_level: float = 0.99,
    exact: bool = True,
    effort: float = 1,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> RelaxationTime:
    """Find one over the absolute spectral gap of a reversible chain.

    It is computed where the chain is small enough. Otherwise, with lambda = 1 - gap, lambda^t is at
    most the distance between two starts after t steps, which a theorem or a coupling bounds, and at
    least the correlation of any statistic over t steps from an exact draw. The estimate is the rate
    at which runs from a slow start approach stationarity in the end.

    The arguments are those of `mixing_time`.

    Returns
    -------
    RelaxationTime

    Raises
    ------
    ValueError
        If the chain is not known to be reversible, as with a systematic scan. A custom chain is
        taken to be, and its limit says so.

    References
    ----------
    Levin and Peres (2017), Markov Chains and Mixing Times, second edition.

    Examples
    --------
    >>> import engine
    >>> relaxation_time(engine.Hypercube(64)).estimate
    64.0
    """
    evidence = Evidence(
        chain=as_chain(chain),
        x0=None,
        eps=FAINT,
        level=arguments.fraction("confidence_level", confidence_level),
        effort=arguments.positive("effort", effort),
        max_steps=arguments.max_steps(max_steps),
        seed=seed_from(rng),
        resources=Resources(workers, executor),
        trusts_reversibility=True,
    )
    if not evidence.is_reversible:
        raise ValueError(
            f"{chain!r} is not known to be reversible, so its spectral gap does not tell how fast "
            "it mixes: call mixing_time, or for a chain on a graph use scan='random'"
        )
    computed = _exact_limit(chain) if exact else None
    least = computed or _lower_limit(evidence)
    most = computed or _upper_limit(evidence)
    guess = computed or _estimate(evidence, least, most)
    return RelaxationTime(
        lower=least.value,
        estimate=guess.value,
        upper=most.value,
        lower_standard_error=least.standard_error,
        estimate_standard_error=guess.standard_error,
        upper_standard_error=most.standard_error,
        lower_status=least.status,
        upper_status=most.status,
        lower_method=least.method,
        upper_method=most.method,
        exact=computed is not None,
        confidence_level=evidence.level,
        chain=repr(chain),
        unit=chain.unit,
        seed=evidence.seed,
        _limits=(least, guess, most),
    )


def _time(rate: float, outwards: int = 0) -> float:
    """The relaxation time for lambda = exp(-rate), moved by more than printing can round it."""
    return -1 / math.expm1(-rate) * (1 + outwards * 10.0 ** (1 - _DIGITS))


def _time_error(rate: float, noise: float) -> float:
    """The standard error of `_time(rate)`, if that of the rate is the share `noise` of it."""
    return noise * rate * math.exp(-rate) * _time(rate) ** 2


def _exact_limit(chain: Chain) -> Limit | None:
    with contextlib.suppress(TooLargeError):
        if not (gap := engine.exact.spectral_gap(chain)):
            raise ValueError(
                f"{chain!r} has no spectral gap: it is periodic, or has several classes"
            )
        return Limit(1 / gap, Status.EXACT, exact_method(chain))
    return None


def _lower_limit(known: Evidence) -> Limit:
    band, rate = known.runs.lower, known.runs.fastest_rate
    if band is None or rate is None:
        return Limit.missing("it needs exact draws, and a statistic whose memory they show")
    method = f"the memory of exact draws, in {band.n_runs:,} runs"
    caveat = band.caveat and f"{band.caveat} and the chain is reversible"
    steps = max(_time(rate.value, -1), 1.0)
    return Limit(steps, band.status, method, caveat, _time_error(rate.value, rate.noise))


def _upper_limit(known: Evidence) -> Limit:
    limits = [*map(_from_theorem, theory.proven(known.chain)), *map(_from_runs, known.runs.uppers)]
    found = [limit for limit in limits if limit is not None]
    return min(found, key=lambda limit: limit.value, default=Limit.missing(known.runs.obstacle))


def _from_theorem(theorem: Theorem) -> Limit | None:
    # Two starts can be twice as far from each other as each is from stationarity.
    rate = np.max(-np.log(2 * theorem.upper(_TIMES)) / _TIMES)
    return Limit(_time(rate, 1), Status.PROVEN, theorem.name) if rate > 0 else None


def _from_runs(bound: TVBound) -> Limit | None:
    if not (rate := _slowest_rate(bound)) > 0:
        return None
    # The best time to read the band at depends on the whole tail, so the error is a bootstrap's.
    rng = np.random.default_rng(bound.times.seed)
    rates = [_slowest_rate(_resampled(bound, rng)) for _ in range(_RESAMPLES)]
    error = _time_error(rate, float(np.std(rates, ddof=1)) / rate)
    claim = bound.times.claim
    method = f"{bound.times.n_runs:,} runs of {claim.method}"
    return Limit(_time(rate, 1), bound.status, method, claim.caveat, error)


def _slowest_rate(bound: TVBound) -> float:
    """The least that -ln(lambda) can be."""
    t = np.maximum(bound.grid(200), 1)
    return float(np.max(-np.log(bound.upper(t)) / t))


def _resampled(bound: TVBound, rng: np.random.Generator) -> TVBound:
    """The band of as many runs, drawn from these with replacement."""
    times = bound.times
    drawn = rng.multinomial(times.n_runs, np.append(times.counts, times.n_unmet) / times.n_runs)
    seen = np.flatnonzero(drawn[:-1])
    times = replace(times, values=times.values[seen], counts=drawn[seen], n_unmet=drawn[-1])
    return replace(bound, times=times, extrapolate=False)


def _estimate(known: Evidence, least: Limit, most: Limit) -> Limit:
    if known.doubt or (found := known.runs.found) is None:
        return Limit.missing(known.doubt)
    rate = 1 / max(found.relaxation(FAINT), 1e-3)
    steps = _time(rate)
    error: float | None = _time_error(rate, found.decays[found.slowest(FAINT)].rate_noise)
    if steps < (least.value or 1):
        steps, error = least.value or 1, least.standard_error
    if steps > (most.value or math.inf):
        steps, error = most.value, most.standard_error
    method = "the rate at which runs from a slow start forget it"
    return Limit(steps, Status.ESTIMATE, method, error=error)
