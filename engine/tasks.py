"""The tasks that the command line and study files offer, and the options that each takes.

A task is a subcommand of ``mixing``, and a value of a study's key `task`. Both read these tables.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from engine.catalog import Parameter, parse_whole
from engine.estimators.count import count
from engine.estimators.mixing_time import mixing_time
from engine.estimators.relaxation_time import relaxation_time
from engine.jobs.planning import read_lag
from engine.meeting.simulation import meeting_times
from engine.meeting.tv_bound import TVBound
from engine.runtime.batch import MOST_RUNS
from engine.runtime.budget import Budget
from engine.support.arguments import LARGEST, fraction, whole


def _parse_lag(text: str) -> int | str:
    return text if text == "auto" else parse_whole(text)


def whole_option(name: str, help: str, low: int = 1, high: int = LARGEST, **more: Any) -> Parameter:
    """An option that is a whole number from `low` to `high`."""
    check = functools.partial(whole, low=low, high=high)
    return Parameter(name, help, parse_whole, check, **more)


_OPTIONS = (
    Parameter("x0", "the start to measure from (default: the worst start)"),
    Parameter("y0", "a second start, to bound the distance between the two"),
    Parameter("lag", "with x0 alone: an L-lag estimate; steps, or 'auto'", _parse_lag, read_lag),
    Parameter("coupling", "how the two copies, or all starts, move together"),
    Parameter("grouped", "let runs share their random sites, which is faster", bool, default=False),
    whole_option("runs", "independent coupled runs, such as 1e7", high=MOST_RUNS, default=10_000),
    Parameter("eps", "the distance to reach", float, fraction, 0.25),
    Parameter("confidence_level", "the probability that the answer holds", float, fraction, 0.99),
    whole_option("max_steps", "the limit on the length of a run (default: set by a short pilot)"),
    Parameter(
        "effort",
        "multiplies the runs and the pilots' step limits, for a narrower range",
        float,
        check=lambda _, effort: Budget(effort=effort).effort,
        default=1.0,
    ),
    Parameter("rel_error", "the relative error to allow", float, fraction, 0.1),
)
OPTIONS = {option.name: option for option in _OPTIONS}
STARTS = "x0", "y0"  # how these are read depends on the chain
_COMMON = "confidence_level", "max_steps"


@dataclass(frozen=True)
class Call:
    """How a task is done. `run` takes a chain, its `options` by name, `rng` and where to run."""

    run: Callable[..., Any]
    help: str
    quantity: str  # what its limits are on, for a figure's axis
    options: tuple[str, ...]  # the keys of `OPTIONS` that it takes

    @property
    def has_curve(self) -> bool:
        """Whether it is about a distance that falls with time, which can be plotted."""
        return "eps" in self.options


def _bound(
    chain: Any,
    runs: int,
    eps: float,  # the bound covers every eps, so its reader applies this
    confidence_level: float,
    extrapolate: bool = False,
    **options: Any,
) -> TVBound:
    return meeting_times(chain, runs, **options).tv_bound(confidence_level, extrapolate)


TASKS = {
    "bound": Call(
        _bound,
        "bound the total variation distance from coupled runs",
        "mixing time",
        ("runs", "eps", "x0", "y0", "lag", "coupling", "grouped", *_COMMON),
    ),
    "time": Call(
        mixing_time,
        "find a range and an estimate for the mixing time",
        "mixing time",
        ("eps", "x0", "effort", *_COMMON),
    ),
    "relaxation": Call(
        relaxation_time,
        "find a range and an estimate for the relaxation time of a reversible chain",
        "relaxation time",
        ("effort", *_COMMON),
    ),
    "count": Call(
        count,
        "count matchings, proper colorings or independent sets, or find a model's ln Z",
        "ln Z",
        ("rel_error", *_COMMON),
    ),
}
