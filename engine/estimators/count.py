"""`count`: a number of matchings, colorings or independent sets, or a partition function."""

import decimal
import math
from dataclasses import dataclass
from decimal import MAX_EMAX, MAX_PREC, ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from typing import Any

from engine.chains.base import Chain, as_chain
from engine.chains.colorings import Colorings
from engine.chains.occupancy import Occupancy
from engine.chains.pairwise import Pairwise
from engine.estimators.partition import Request
from engine.estimators.partition.elimination import summed
from engine.estimators.partition.interval import simulated
from engine.estimators.self_reduction import count_colorings
from engine.runtime.context import Context
from engine.support import arguments, wording
from engine.support.progress import Progress, shown_as
from engine.support.result import Result, Status

_LONG_SECONDS = 5  # a job that should take longer says so first
_Z = "Z"  # what a model with weights has counted


@dataclass(frozen=True, repr=False)
class Count(Result):
    """A count or a partition function Z, and its interval, in natural logarithms.

    Attributes
    ----------
    log_estimate, log_low, log_high : float
        The estimate of ln Z, and the ends of its interval.
    counted : str
        What was counted, in words.
    n_draws : int
        The number of perfect samples that were used.
    status : {"certified", "exact"}
        The bounds of an exact answer differ by no more than rounding.
    on_target : bool
        Whether the interval is as narrow as `rel_error` asked. It holds either way.
    standard_error : float
        About how far `log_estimate` lies from the truth.
    """

    log_estimate: float
    log_low: float
    log_high: float
    confidence_level: float
    counted: str
    chain: str
    n_draws: int
    seed: int
    status: Status = Status.CERTIFIED
    on_target: bool = True
    standard_error: float = 0.0

    def __repr__(self) -> str:
        is_exact = self.status == Status.EXACT
        level = wording.percent(self.confidence_level)
        if self.counted == _Z:
            title = f"Partition function of {self.chain}"
            rows = {"ln Z": self._in_base(math.e), "log10 Z": self._in_base(10)}
            rows["status"] = wording.surety(self.status, self.confidence_level)
        else:
            title = f"Number of {self.counted} for {self.chain}"
            estimate = _exp(self.log_estimate, ROUND_HALF_EVEN)
            low = _exp(self.log_low, ROUND_FLOOR)
            high = _exp(self.log_high, ROUND_CEILING)
            rows = {"result": f"about {estimate} (log {self.log_estimate:.4f})"}
            between = f"between {low} and {high}, with {level} confidence"
            rows["status"] = str(self.status) if is_exact else between
        if not is_exact:
            rows["runs"] = f"{self.n_draws:,} perfect samples from seed {self.seed}"
        if not self.on_target:
            rows["note"] = "the interval holds, but is wider than rel_error asked"
        return wording.lines(title, **rows)

    def _in_base(self, base: float) -> str:
        """The logarithm and its limits, rounded outwards, to the digits that their width merits."""
        logs = self.log_low, self.log_estimate, self.log_high
        low, estimate, high = (log / math.log(base) for log in logs)
        digits = -math.floor(math.log10(max(high - low, 1e-300)))
        if self.status == Status.EXACT:
            return _rounded(estimate, min(digits - 1, 9), ROUND_HALF_EVEN)
        least = _rounded(low, digits + 2, ROUND_FLOOR)
        most = _rounded(high, digits + 2, ROUND_CEILING)
        middle = _rounded(estimate, digits + 2, ROUND_HALF_EVEN)
        return f"about {middle}, between {least} and {most}"


def _rounded(value: float, places: int, rounding: str) -> str:
    last_place = Decimal(1).scaleb(-places)
    return f"{Decimal(value).quantize(last_place, rounding, decimal.Context(MAX_PREC)):g}"


def _exp(log: float, rounding: str) -> str:
    value = decimal.Context(Emax=MAX_EMAX).exp(Decimal(log))
    return f"{decimal.Context(4, rounding, Emax=MAX_EMAX).create_decimal(value):g}"


@shown_as("counting")
def count(
    chain: Chain,
    rel_error: float = 0.1,
    *,
    confidence_level: float = 0.99,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> Count:
    """Count the states of a chain, each with its weight, and give an interval with no asymptotics.

    For `Matchings`, `Colorings` and `HardCore` that is their number, weighted by any fugacity. For
    `Ising`, `Potts` and `SpinSystem` it is the partition function Z, with the weights that their
    documentation gives, whatever the dynamics. Z is summed exactly where the graph is small or
    narrow enough. All else takes perfect samples. The expected time of a long job is written to
    stderr first, unless `progress` is False.

    Parameters
    ----------
    chain : Matchings, Colorings, HardCore, Ising, Potts or SpinSystem
    rel_error : float
        The interval's ends have a ratio of at most (1 + rel_error) / (1 - rel_error). Except for
        colorings that is a target, and the result says so if three attempts all miss it.
    max_steps : int, optional
        As for `sample`, but by default a coloring may go only as far back as a pilot run.

    Returns
    -------
    Count
        The natural logarithm of the total weight, with its bounds.

    Raises
    ------
    NoMeetingError
        If perfect samples are needed, and coupling from the past does not coalesce.

    References
    ----------
    Jerrum, Valiant and Vazirani (1986), Random generation of combinatorial structures from a
    uniform distribution.

    Huber (2017), A Bernoulli mean estimate with known relative error distribution.

    Examples
    --------
    >>> import engine, math, networkx as nx
    >>> result = engine.count(engine.Matchings(nx.petersen_graph()), rng=0)
    >>> result.log_low < math.log(332) < result.log_high
    True
    >>> engine.count(engine.Ising(nx.cycle_graph(10), 0.5))
    Partition function of Ising(10 vertices, 10 edges, beta=0.5, field=0.0)
      ln Z:     8.133060918
      log10 Z:  3.532143478
      status:   exact
    """
    chain = as_chain(chain)
    error = arguments.fraction("rel_error", rel_error)
    level = arguments.fraction("confidence_level", confidence_level)
    context = Context.of(rng, workers, executor, max_steps)
    width = math.log((1 + error) / (1 - error))

    def announce(seconds: float) -> None:
        seconds /= context.resources.size()
        if seconds > _LONG_SECONDS and progress is not False:
            with Progress(progress, "counting") as bar:
                bar.say(f"counting will take about {wording.duration(seconds)}")

    request = Request(width, 1 - level, context, announce)
    if isinstance(chain, Occupancy):
        counted = chain.counted
        found = simulated(chain, request)
    elif isinstance(chain, Colorings):
        counted = "proper colorings"
        found = count_colorings(chain, request)
    elif isinstance(chain, Pairwise):
        counted = _Z
        found = summed(chain) or simulated(chain, request)
    else:
        raise ValueError(
            f"{chain!r} has nothing to count: pass Matchings, Colorings, HardCore, Ising, Potts "
            "or SpinSystem"
        )
    estimate, low, high, n_draws, spread = found
    status = Status.CERTIFIED if n_draws else Status.EXACT
    on_target = not n_draws or high - low <= width
    fields = estimate, low, high, level, counted, repr(chain), n_draws, context.seed, status
    return Count(*fields, on_target, spread)
