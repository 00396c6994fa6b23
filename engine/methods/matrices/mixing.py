"""The mixing time of a matrix: exact from its slowest starts, and by a sketch from the others."""

import contextlib
import functools
import math
from dataclasses import dataclass

import numpy as np

from engine.chains.finite import FiniteChain
from engine.exact import blocks
from engine.exact.blocks import WIDTH, Block, Propagator
from engine.exact.model import MatrixModel
from engine.methods.base import Curve, Figure, Finding, Known, Plan, Question, best
from engine.methods.matrices import gap, laws, sketch
from engine.methods.matrices.laws import Laws, Passage
from engine.runtime.budget import PILOT_WORK, Budget
from engine.runtime.context import Context
from engine.runtime.seeds import pilot_key
from engine.support.curves import as_steps, never_zero
from engine.support.errors import NoRoomError, TooLargeError
from engine.support.memory import require_memory
from engine.support.progress import Progress
from engine.support.result import Status

_BLOCKS = 6, 64  # of a sketch, at the least and where they are cheap
_CHEAP_WORK = PILOT_WORK / 8  # that is spent on more blocks than are needed
_MOST_BLOCKS = 4000  # counts have 16 bits
_LATER = 4  # laws are followed for this many times the pilot's work, and its square times as long
_EXACT_WORK = 4 * PILOT_WORK  # that it is worth to follow every start
# A sketch fails if its pilot has missed many slow starts. A second pilot then looks further ahead.
# The rest of alpha is for the bound from the gap, if both fail.
_ATTEMPTS = {1.0: 0.9, 0.25: 0.05}  # its level, as a share of eps, and its share of alpha
_OBSTACLES = {
    "work": "the chain mixes too slowly to follow its matrix: pass a larger effort",
    "rounding": "rounding errors would hide a distance of eps",
}


@dataclass(frozen=True, eq=False)
class _Pilot:
    """The slow starts that a pilot sketch found, and their laws."""

    propagator: Propagator  # of the sketch
    anchors: sketch.Anchors
    followed: Laws
    passage: Passage
    block: Block | None  # the anchors' laws when they are first within eps


def plan(question: Question, context: Context, known: Known) -> Plan | Finding | None:
    """Compute the time from the slowest starts, and plan the sketch that bounds the rest."""
    chain = question.chain
    if not isinstance(chain, FiniteChain) or question.eps is None:
        return None
    chain.require_convergence()
    if question.x0 is not None and not question.exact:
        return None
    max_work = context.budget.pass_work(blocks.product_work(chain))
    with contextlib.suppress(TooLargeError, NoRoomError), Progress(None, "slow starts"):
        require_memory("a sketch", 8 * laws.BLOCKS_HELD * WIDTH * chain.n_states + 48 * chain.P.nnz)
        center = laws.center_of(chain, question.eps, question.x0 is not None, max_work / _LATER)
        if question.x0 is not None:
            return _from_start(question, chain, center, question.eps, max_work, known)
        pilot = _pilot(chain, center, question.eps, 1.0, max_work)
        return _from_worst(question, pilot, context, known)
    return None


def _from_start(
    question: Question,
    chain: FiniteChain,
    center: laws.Center,
    eps: float,
    max_work: float,
    known: Known,
) -> Finding:
    """Follow the law from the user's start."""
    law = MatrixModel(chain).start_law("x0", question.x0)
    propagator = Propagator(chain, True, laws.TOLERANCE * eps)
    followed = Laws(propagator, center, eps, propagator.last_time, _LATER * max_work)
    passage, block = followed.passage(followed.from_law(law), np.zeros(1))
    known.is_settled = block is not None
    return _computed(passage, question.x0, _curve(followed, law))


def _pilot(
    chain: FiniteChain, center: laws.Center, eps: float, depth: float, max_work: float
) -> _Pilot:
    """Find the slow starts at `depth` times eps, and follow their laws."""
    key = pilot_key("sketch", int(1 / depth))
    for scale in eps, 0:  # plain steps round less than jumps do
        propagator = Propagator(chain, False, sketch.TOLERANCE * scale)
        anchors = sketch.find_anchors(propagator, center.law, depth * eps, key, max_work)
        if anchors.obstacle != "rounding" or propagator.expansion is None:
            break
    horizon = min(_LATER**2 * (anchors.t + 1), propagator.last_time)
    max_work = max_work / _LATER if anchors.obstacle else max_work * _LATER
    followed = Laws(Propagator(chain, True, laws.TOLERANCE * scale), center, eps, horizon, max_work)
    passage, block = followed.passage(followed.from_states(anchors.states), anchors.states)
    return _Pilot(propagator, anchors, followed, passage, block)


def _from_worst(
    question: Question, pilot: _Pilot, context: Context, known: Known
) -> Plan | Finding:
    """Follow every start if that is cheap, or else plan the sketch if the pilot allows one."""
    followed = pilot.followed
    chain = followed.propagator.chain
    if pilot.block is None:
        known.is_spent = True
        return _bounded_below(pilot, pilot.passage)
    known.is_settled = not pilot.anchors.obstacle
    since = pilot.block.t
    work = followed.propagator.work(pilot.block._replace(t=0, work=0), since)
    if question.exact and work * chain.n_states / WIDTH <= _EXACT_WORK * context.budget.effort:
        others = followed.slowest(np.arange(chain.n_states), since, context.resources)
        passage = laws.latest(pilot.passage, others)
        return _computed(passage, *_slowest_start(followed, passage))
    return functools.partial(_run, question, pilot)


def _run(question: Question, pilot: _Pilot, alpha: float, context: Context) -> Finding:
    """Run the sketch, and follow the laws from the starts that it leaves in doubt."""
    chain = pilot.propagator.chain
    passage = pilot.passage
    for attempt, (depth, share) in enumerate(_ATTEMPTS.items()):
        followed = pilot.followed
        if attempt:
            pilot = _pilot(chain, followed.center, followed.eps, depth, followed.max_work / _LATER)
            followed = pilot.followed
        if pilot.block is None:
            break
        n_blocks = _n_blocks(pilot, pilot.block, context.budget)
        factor = sketch.noise_factor(chain.n_states, n_blocks * WIDTH, share * alpha) / depth
        grid = sketch.grid_for(followed, pilot.block, factor)
        design = sketch.Sketch(pilot.propagator, followed, pilot.anchors, grid)
        cleared, doubtful = design.clear(
            n_blocks,
            WIDTH * (1 + n_blocks // 8),
            share * alpha,
            context.key(attempt),
            context.resources,
        )
        found = [pilot.passage]
        if len(doubtful):
            found.append(followed.slowest(doubtful, pilot.block.t, context.resources))
        passage = laws.latest(passage, *found)
        if (steps := max(cleared, laws.latest(*found).upper)) < math.inf:
            method = f"a Cauchy sketch of all starts, with {n_blocks * WIDTH:,} columns"
            upper = Figure(int(steps), Status.CERTIFIED, method)
            return _with_upper(followed, passage, upper)
    below = _bounded_below(pilot, passage)
    if (by_gap := gap.plan(question, context, Known())) is None:
        return below
    return best([below, by_gap(alpha * (1 - sum(_ATTEMPTS.values())), context)])


def _n_blocks(pilot: _Pilot, block: Block, budget: Budget) -> int:
    """The blocks of a sketch: more if its noise would cost many steps, or if they are cheap."""
    followed = pilot.followed
    later = followed.propagator.advance(block, block.t + block.t // 64 + 1)
    distances = followed.at_most(block).max(), followed.at_most(later).max()
    # The time in which the distance falls by a factor of e, as a share of the time so far.
    flatness = laws.share_of_fall(distances[0], distances[0] / math.e, distances[1])
    flatness *= (later.t - block.t) / later.t
    fewest, most = _BLOCKS
    need = min(flatness, 3 * pilot.anchors.unexplained, 1)
    wanted = fewest * (1 + 2 * need) + _CHEAP_WORK / (block.work + 1)
    return int(np.clip(min(wanted, most) * budget.effort, fewest, _MOST_BLOCKS))


def _computed(passage: Passage, start: object, curve: Curve) -> Finding:
    """The finding of laws that cover every start that was asked about."""
    status = Status.EXACT if passage.lower == passage.upper else Status.PROVEN
    lower = Figure(passage.lower, status, "exact computation", start=start)
    if passage.upper == math.inf:
        missing = Figure.missing(_OBSTACLES["work"])
        return Finding(lower, missing, missing, (curve,))
    estimate = lower if status is Status.EXACT else lower._replace(status=Status.ESTIMATE)
    return Finding(lower, estimate, lower._replace(value=int(passage.upper)), (curve,))


def _bounded_below(pilot: _Pilot, passage: Passage) -> Finding:
    """The finding of a chain that no sketch could bound."""
    reason = Figure.missing(_OBSTACLES[pilot.anchors.obstacle or "work"])
    found = _with_upper(pilot.followed, passage, reason)
    # Without an upper bound, nothing shows that an iterated law is near the stationary one.
    is_known = pilot.followed.center.error < math.inf
    return found._replace(estimate=found.upper, curves=found.curves if is_known else ())


def _with_upper(followed: Laws, passage: Passage, upper: Figure) -> Finding:
    """Add the lower bound, the estimate and the curves of the slowest start to an upper bound."""
    start, curve = _slowest_start(followed, passage)
    method = "exact computation from the slowest start that was found"
    lower = Figure(passage.lower, Status.PROVEN, method, start=start)
    estimate = lower._replace(status=Status.ESTIMATE, error=0.0)
    if upper.value is None:
        return Finding(lower, estimate, upper, (curve,))
    band = functools.partial(_band, upper.value, followed.eps)
    return Finding(lower, estimate, upper, (Curve("sketch", "upper", upper.status, band), curve))


def _slowest_start(followed: Laws, passage: Passage) -> tuple[object, Curve]:
    """The start behind a lower bound, as users write it, and its curve."""
    chain = followed.propagator.chain
    law = np.eye(1, chain.n_states, passage.start)[0]
    return chain.label(np.array([passage.start])), _curve(followed, law)


def _curve(followed: Laws, law: np.ndarray) -> Curve:
    distances = functools.partial(_distances, followed, law)
    status = Status.PROVEN if followed.center.error < math.inf else Status.CERTIFIED
    return Curve("exact, from the slowest start", "lower", status, distances)


def _distances(followed: Laws, law: np.ndarray, t: np.ndarray) -> np.ndarray:
    """The distance from one start at each time, or NaN from where that would take too long."""
    times, places = np.unique(as_steps(t), return_inverse=True)
    found = np.full(len(times), np.nan)
    block = followed.from_law(law)
    for i, time in enumerate(times.tolist()):
        if time > followed.horizon or followed.propagator.work(block, time) > followed.max_work:
            break
        block = followed.propagator.advance(block, time)
        found[i] = followed.at_least(block._replace(t=followed.horizon))[0]
    return found.clip(0)[places]


def _band(steps: int, eps: float, t: np.ndarray) -> np.ndarray:
    """Each further `steps` multiply the distance by 2 eps at most."""
    rounds = as_steps(t) // max(steps, 1) + (steps == 0)
    return never_zero(np.where(rounds > 0, eps * min(2 * eps, 1) ** (rounds - 1.0).clip(0), 1))
