"""Whether an estimate can be trusted.

Runs only show that a start is still far from stationary. So an estimate can only err low, and it
does so badly if the statistics are blind or the slow start is not tried. Evidence from the other
side must agree with it: coupled copies must meet not very much later.
"""

import math

from engine.chains.protocols import Unverified
from engine.chains.starts import RANDOM
from engine.jobs.planning import plan
from engine.methods.base import MIXING_EPS, Known, Question
from engine.methods.events.comparison import Comparison
from engine.methods.events.design import Design
from engine.methods.events.search import Search
from engine.methods.events.survey import FEWEST_PAIRS
from engine.runtime.budget import PILOT_SHARE
from engine.runtime.context import Context
from engine.runtime.seeds import pilot_key
from engine.support.errors import NoMeetingError

_MEETING = 10  # times the estimate, within which most pairs must meet
_ALIKE = 1.2  # starts whose times have a smaller ratio count as equally slow
_LAGGED_RUNS = 2048


def doubt(question: Question, design: Design, context: Context, known: Known) -> str:
    """Return why the design's runs can give no estimate, or "" if they can."""
    chain = question.chain
    if known.meet_by_rounding:
        return "coupled copies meet only by rounding, so their laws may never overlap"
    # Where there are modes, a start may still mix fast, but only if every pilot of it has met.
    if design.spread == math.inf or (design.has_modes and known.coalescence == math.inf):
        return stay_apart(Search(question, context).limit, chain.unit)
    if question.eps and design.spread > _ALIKE and not chain.knows_slow_starts:
        return (
            "some starts are slower than others, and the slowest of a custom chain is not known: "
            "pass x0, such as the result's slowest_start"
        )
    if (
        not design.experiment.comparison.is_exact
        and min(known.coalescence, known.proven) == math.inf
    ):
        # The partners are only older runs, which may share a class or a mode with ours.
        try:
            chain.require_convergence()
        except ValueError as error:
            return str(error)
        if isinstance(chain, Unverified) and (mode := _hidden_mode(question, context)):
            return mode
    limit = _MEETING * math.ceil(max(_usual_time(design), 1))
    # The memory of an ordered start is seen well, even where the coupling is poor. Order that grows
    # out of disorder is not.
    if chain.knows_slow_starts and len(design.experiment.observer.statistics) == 1:
        limit *= 2
    if min(known.coalescence, known.proven) <= limit:
        return ""
    pairs = design.pairs
    pair = pairs.begin(_n_pairs(design))
    if pairs.median_meeting(pair, limit) <= limit or pairs.have_contracted(pair, limit):
        return ""
    return (
        f"coupled copies of the start and a stationary partner mostly stay apart for {limit:,} "
        f"{chain.unit}, so the statistics may be blind to what is slow"
    )


def assumptions(question: Question, comparison: Comparison) -> str:
    """Return what an estimate assumes that no run of a user's chain could have refuted."""
    chain = question.chain
    assumed = []
    if isinstance(chain, Unverified) and not comparison.is_exact:
        assumed.append("if the runs reach every mode")
    if question.x0 is None and not chain.knows_slow_starts:
        assumed.append("if no start that was not tried is slower")
    return " and ".join(assumed)


def opposites_meet(
    question: Question, design: Design, context: Context, known: Known
) -> int | None:
    """Return the median time that two distant starts take to meet, if nothing bounds the answer."""
    pairs = design.distant
    is_bounded = min(known.coalescence, known.best_upper) < math.inf
    if is_bounded or isinstance(pairs.comparison.chain, Unverified):
        return None
    limit = min(_MEETING**2 * math.ceil(_usual_time(design) + 1), Search(question, context).limit)
    median = pairs.median_meeting(pairs.begin(_n_pairs(design)), limit)
    return None if median == math.inf else int(median)


def stay_apart(steps: int, unit: str) -> str:
    """Say that no difference was seen to fall."""
    return f"the starts that were tried stay apart for {steps:,} {unit}"


def _usual_time(design: Design) -> float:
    """The pilot's estimate of the mixing time."""
    return min(design.pilot.time_to(MIXING_EPS), design.pilot.experiment.t[-1])


def _n_pairs(design: Design) -> int:
    """So many pairs can wait for a meeting in a part of the pilots' share of the work."""
    return min(max(int(design.n_runs * PILOT_SHARE / 4 / _MEETING), FEWEST_PAIRS), 8 * FEWEST_PAIRS)


def _hidden_mode(question: Question, context: Context) -> str:
    """A user's chain has no distant start, but a few of many lagged runs may find another mode."""
    x0 = RANDOM if question.x0 is None else question.x0
    try:
        job = plan(question.chain, context, x0, lag="auto", bounds_tv=False)
    except NoMeetingError as error:
        return str(error)
    task = job.task(pilot_key("modes"), 2 * job.lag)
    if n_unmet := context.resources.total(task, _LAGGED_RUNS, "lagged runs").n_unmet:
        return f"{n_unmet:,} of {_LAGGED_RUNS:,} lagged runs stay apart, as in another mode"
    return ""
