"""`unbiased`: stationary means with no burn-in bias, from lagged pairs."""

import functools
import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from engine._kernels.chains.custom.walks import Window
from engine._kernels.driver import UNMET
from engine.chains.base import Chain, as_chain
from engine.chains.custom.fitted import FittedChain
from engine.jobs import pilot
from engine.jobs.job import Job
from engine.jobs.planning import LONGEST, plan_lagged, read_lag
from engine.jobs.walks import LaggedRuns, StateFunction, first_state, step_cap
from engine.runtime.batch import MOST_RUNS, Batch
from engine.runtime.context import Context
from engine.runtime.scheduling import Task
from engine.runtime.seeds import pilot_key
from engine.support import arguments, wording
from engine.support.arguments import Coupling, Lag
from engine.support.curves import plain
from engine.support.errors import NoMeetingError
from engine.support.memory import require_memory
from engine.support.progress import shown_as
from engine.support.result import Result, Status

_PILOT_RUNS = 1000
_QUANTILE = 0.99
_M_OVER_K = 10  # which leaves a tenth of the work as burn-in
_MOST_OBSERVATIONS = 64  # in the time that the pairs take to meet
_LATE = 0.05  # the share of runs that may meet after k before that costs much


@dataclass(frozen=True, eq=False, repr=False)
class UnbiasedEstimate(Result):
    """The mean of independent unbiased estimates of a stationary expectation.

    Figures are numbers if `h` gives a number, and otherwise arrays of its shape.

    Attributes
    ----------
    mean, standard_error : float or array
        The mean of the runs' estimates, and its standard error.
    inefficiency : float or array
        `cost` times the variance of one run's estimate. It nears the asymptotic variance of plain
        MCMC as k and m - k grow.
    values : read-only array
        Each run's estimate, a row a run: for ratios and covariances.
    k, m, lag, thin : int
        The settings that were used.
    cost : float
        The mean number of steps in a run, where a coupled step counts twice.
    late : float
        The share of runs that took more than k steps to meet.
    status : Status
        Always "estimate": the interval rests on the central limit theorem.
    """

    mean: Any
    standard_error: Any
    inefficiency: Any
    values: np.ndarray
    k: int
    m: int
    lag: int
    thin: int
    cost: float
    late: float
    n_runs: int
    seed: int
    chain: str
    unit: str
    caveat: str
    status: Status = Status.ESTIMATE

    def interval(self, confidence_level: float = 0.99) -> tuple[Any, Any]:
        """Return the ends of Student's interval, for each entry on its own.

        Parameters
        ----------
        confidence_level : float
            About how often the interval holds the stationary mean.
        """
        level = arguments.fraction("confidence_level", confidence_level)
        margin = float(-special.stdtrit(self.n_runs - 1, (1 - level) / 2)) * self.standard_error
        return self.mean - margin, self.mean + margin

    def __repr__(self) -> str:
        pairs = zip(np.ravel(self.mean), np.ravel(self.standard_error), strict=True)
        entries = [f"{mean:.6g} ± {error:.2g}" for mean, error in pairs]
        every = f", at every {self.thin:,} {self.unit}" if self.thin > 1 else ""
        return wording.lines(
            f"Unbiased estimate for {self.chain}",
            mean=wording.listed(entries),
            status=", ".join(filter(None, ["an estimate, ± one standard error", self.caveat])),
            method=f"the average from k={self.k:,} to m={self.m:,}{every}, lag {self.lag:,}",
            runs=(
                f"{self.n_runs:,} from seed {self.seed}, of {self.cost:,.1f} {self.unit} each; "
                f"{self.late:.1%} met after k"
            ),
        )


@shown_as("unbiased estimates")
def unbiased(
    chain: Chain,
    n_runs: int,
    *,
    x0: Any,
    h: Any = None,
    k: int | str = "auto",
    m: int | str = "auto",
    lag: Lag = "auto",
    thin: int | None = None,
    coupling: Coupling | None = None,
    check: bool = True,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> UnbiasedEstimate:
    """Estimate the stationary mean of `h` with no bias from the start.

    Each run averages h(X_t) over t from k to m, and adds a correction from a second copy Y that is
    `lag` steps behind, until the two meet. Its expectation is the stationary mean, if the coupling
    is valid, the meeting time has light tails, and `h` has a bounded moment above the second.

    Parameters
    ----------
    n_runs : int
        At least 2. Choose it beforehand.
    x0 : state or engine.RANDOM
        The start of both copies.
    h : function, optional
        ``h(x, params)``, or ``h(x)``, returns a number or an array. By default it is the state.
        `x` is a read-only 1-D array, which for a `FiniteChain` holds one label.
    k, m, lag : int or "auto"
        In steps. A pilot sets `k` and `lag` to the 0.99 quantile of the meeting time, and `m` to
        ten times the greater of them.
    thin : int, optional
        Evaluate `h` only every so many steps, which must divide k, m and the lag. It is 1,
        except for a built-in chain when all three are "auto": then it is up to a sweep.

    Returns
    -------
    UnbiasedEstimate

    Raises
    ------
    NoMeetingError
        If any run has not met within `max_steps`, since leaving it out would bring bias back.

    References
    ----------
    Jacob, O'Leary and Atchadé (2020), Unbiased Markov chain Monte Carlo methods with couplings.

    Douc, Jacob, Lee and Vats (2022), Solving the Poisson equation using coupled Markov chains.

    Examples
    --------
    >>> import engine
    >>> chain = engine.FiniteChain([[0.9, 0.1], [0.4, 0.6]])
    >>> low, high = unbiased(chain, 10_000, x0=0, rng=0).interval(0.999)
    >>> low < 0.2 < high
    True
    """
    n_runs = arguments.whole("n_runs", n_runs, low=2, high=MOST_RUNS)
    given = {"k": read_lag("k", k, 0), "m": read_lag("m", m, 0), "lag": read_lag("lag", lag)}
    times = {name: value for name, value in given.items() if isinstance(value, int)}
    thin = _read_thin(thin, times)
    context = Context.of(rng, workers, executor, max_steps)
    chain = as_chain(chain, x0, check=check)
    needs_pilot = "k" not in times or "lag" not in times
    first_lag = "auto" if needs_pilot else lag
    job = plan_lagged(chain, context, x0, first_lag, coupling, n_runs)
    observer, shape = _observer(job, h)
    cap = step_cap(job, context)
    quantile = _meeting_quantile(job, n_runs, cap, context) if needs_pilot else 1
    window = _window(job, times, thin, quantile, cap)
    walk = LaggedRuns(replace(job, lag=window.lag), window, observer)

    width = math.prod(shape)
    require_memory("the estimates of the runs", 16 * n_runs * (width + 1))
    estimates = functools.partial(_estimates, walk, width)
    task = Task(estimates, context.key(), walk.min_batch, chain.state_size + width)
    met, values = map(np.concatenate, zip(*context.resources.chunks(task, n_runs), strict=True))
    values = values.reshape(n_runs, *shape)
    values.flags.writeable = False
    cost = float(np.mean(2.0 * met + np.maximum(window.m - met, window.lag)))
    variance = values.var(axis=0, ddof=1)
    late = float(np.mean(met > window.k))
    if late > _LATE:
        warnings.warn(
            f"{late:.0%} of the runs met after k={window.k:,}: the mean is unbiased, but a larger "
            "k would give a smaller and more reliable standard error",
            stacklevel=3,
        )
    return UnbiasedEstimate(
        mean=plain(values.mean(axis=0)),
        standard_error=plain(np.sqrt(variance / n_runs)),
        inefficiency=plain(cost * variance),
        values=values,
        k=window.k,
        m=window.m,
        lag=window.lag,
        thin=window.thin,
        cost=cost,
        late=late,
        n_runs=n_runs,
        seed=context.seed,
        chain=repr(chain),
        unit=chain.unit,
        caveat=job.claim().caveat,
    )


def _read_thin(thin: object, times: dict[str, int]) -> int | None:
    """Check `thin` against the times that are given, and those against each other."""
    if times.get("k", 0) > times.get("m", LONGEST):
        raise ValueError(f"k={times['k']} is above m={times['m']}: the average runs from k to m")
    if thin is None:
        return 1 if times else None
    thin = arguments.whole("thin", thin, low=1, high=LONGEST)
    for name, value in times.items():
        if value % thin:
            raise arguments.refusal(name, value, f"a multiple of thin={thin}")
    return thin


def _state(x: np.ndarray, params: Any) -> np.ndarray:
    return x


def _observer(job: Job, h: Any) -> tuple[StateFunction, tuple[int, ...]]:
    """The function to average, and the shape of its values."""
    state = first_state(job)
    if h is None:
        if state.dtype == np.object_:
            raise ValueError(f"a state such as {state[0]!r} has no mean: pass h")
        blank = np.zeros((1, len(state)), job.chain.state_dtype)
        return StateFunction.own("h", _state), job.chain.as_samples(blank).shape[1:]
    observer = StateFunction.of(job, "h", h)
    value = np.asarray(observer(state))
    if value.dtype.kind not in "biuf" or not value.size:
        raise ValueError(f"h returned {value.tolist()!r}: return a number or an array of numbers")
    return observer, value.shape


def _meeting_quantile(job: Job, n_runs: int, cap: int, context: Context) -> int:
    """The 0.99 quantile of the meeting time under a long lag. A short one would understate it."""
    first = pilot.trial(job, context.limited(cap))
    shorter = replace(job, lag=min(job.lag, max(2 * int(first.values[-1]), 1)))
    task = shorter.task(pilot_key("meeting time quantile"), cap)
    tally = first + context.resources.total(task, min(n_runs, _PILOT_RUNS), "pilot")
    if tally.n_unmet:
        raise _unmet(job, cap)
    return max(math.ceil(np.quantile(np.repeat(tally.values, tally.counts), _QUANTILE)), 1)


def _window(job: Job, times: dict[str, int], thin: int | None, quantile: int, cap: int) -> Window:
    """Fill in the times that the user left open."""
    chain = job.chain
    if thin is None and not isinstance(chain, FittedChain):
        # Evaluating h costs as much as a sweep, and each launch as much as many steps.
        sweep = chain.state_size // chain.updates_per_step
        thin = max(min(sweep, quantile // 4), quantile // _MOST_OBSERVATIONS)
    thin = thin or 1
    quantile = -(-quantile // thin) * thin
    k = times.get("k", min(quantile, times.get("m", quantile)))
    lag = times.get("lag", quantile)
    return Window(k, times.get("m", _M_OVER_K * max(k, lag)), lag, thin, cap)


def _estimates(walk: LaggedRuns, width: int, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Each run's meeting time and estimate."""
    k, m, _, thin, cap = walk.window
    met, sums = walk(batch, width)
    if (met == UNMET).any():
        raise _unmet(walk.job, cap)
    if not np.isfinite(sums).all():
        raise ValueError("h returned NaN or an infinity: return finite numbers for every state")
    return met, sums / ((m - k) // thin + 1)


def _unmet(job: Job, cap: int) -> NoMeetingError:
    return NoMeetingError(
        f"a run of {job.chain!r} had not met after {cap:,} {job.chain.unit}, and leaving it out "
        f"would bias the mean: pass a larger max_steps. {job.chain.advice('start')}"
    )
