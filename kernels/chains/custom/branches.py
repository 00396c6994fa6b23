"""Follows every branch of a user's function, with an `rng` that reads its draws from a script."""

from typing import Any, NamedTuple

import numpy as np

from ...intrinsics.scalar import uncounted
from ...jit import inline, method
from .scheme import copy_state
from .variates import Variates, require_outcomes

MOST_DRAWS = 256  # in one branch
# In `notes`: the draws made in this branch; those that the script fixes; and the roundings in its
# probability, now and at most; whether a draw was refused, since a user's `try` may hide the error.
_MADE, _FIXED, _ROUNDINGS, MOST_ROUNDINGS, _REFUSED = range(5)


class UnlistedError(Exception):
    """The branches cannot be listed. Its message goes after the name of the function."""


class _Script(NamedTuple):
    picks: np.ndarray  # the outcome of each draw
    counts: np.ndarray  # the number of outcomes that each has
    notes: np.ndarray
    prob: np.ndarray  # of the branch so far


class ScriptedRng(_Script, Variates):
    """Replays the scripted draws. Any later draw takes its first outcome, and joins the script."""

    @method
    def next_word(self) -> np.uint64:
        return np.uint64(_refuse_reals(self))

    @method
    def next_normal(self) -> float:
        return float(_refuse_reals(self))

    @method
    def next_below(self, n: int) -> int:
        require_outcomes(n)
        self.prob[0] /= n
        self.notes[_ROUNDINGS] += 1
        return _pick(self, n)

    @method
    def next_weighted(self, p: Any, total: float) -> int:
        possible = 0
        for i in range(len(p)):
            possible += p[i] > 0
        skipped = _pick(self, possible)
        chosen = 0
        while skipped or not p[chosen] > 0:
            skipped -= p[chosen] > 0
            chosen += 1
        self.prob[0] *= p[chosen] / total
        self.notes[_ROUNDINGS] += possible + 1
        return chosen


def new_script() -> ScriptedRng:
    picks, counts = np.zeros((2, MOST_DRAWS), np.int64)
    return ScriptedRng(picks, counts, np.zeros(5, np.int64), np.ones(1))


def as_step(function: Any) -> Any:
    """The step to the state that `function(rng, params)` draws."""

    def draw(x: np.ndarray, rng: Any, params: Any) -> None:
        state = np.asarray(function(rng, params))
        copy_state(state, x)
        is_held = len(state) == len(x)
        for i in range(min(len(state), len(x))):
            is_held &= state[i] == x[i]
        if not is_held:
            raise UnlistedError("returns states of different lengths or types")

    return draw


def branching(step: Any) -> Any:
    """A loop that lists the branches of a step from each of `states`, and returns their number.

    For each it writes its state's index to `sources`, and fills a row of `ends` and of `probs`.
    """

    def follow(params: Any, script: Any, states: Any, sources: Any, ends: Any, probs: Any) -> int:
        rng = uncounted(script)
        row = 0
        for i in range(len(states)):
            first = row
            while row == first or rng.notes[_FIXED]:
                if row == len(ends):
                    raise UnlistedError("has too many branches")
                copy_state(states[i], ends[row])
                step(ends[row], rng, params)
                if rng.notes[_REFUSED]:
                    raise UnlistedError("draws real numbers, or too many times, inside a try")
                sources[row] = i
                probs[row] = _end_branch(rng)
                row += 1
        return row

    return follow


@inline
def _refuse_reals(rng: ScriptedRng) -> int:
    rng.notes[_REFUSED] = 1
    if len(rng.notes):  # always, but a function that only raises would have no type
        raise UnlistedError("draws real numbers, and only integers and choice can be followed")
    return 0


@inline
def _pick(rng: ScriptedRng, n: int) -> int:
    made = rng.notes[_MADE]
    if made == MOST_DRAWS:
        rng.notes[_REFUSED] = 1
        raise UnlistedError("can draw too many times, as a loop that rejects draws does")
    if made >= rng.notes[_FIXED]:
        rng.picks[made] = 0
        rng.counts[made] = n
    rng.notes[_MADE] = made + 1
    return rng.picks[made]


@inline
def _end_branch(rng: ScriptedRng) -> float:
    """Return the branch's probability, and move the script to the next branch, or empty it."""
    last = rng.notes[_MADE] - 1
    while last >= 0 and rng.picks[last] + 1 == rng.counts[last]:
        last -= 1
    if last >= 0:
        rng.picks[last] += 1
    prob = rng.prob[0]
    rng.prob[0] = 1.0
    rng.notes[MOST_ROUNDINGS] = max(rng.notes[MOST_ROUNDINGS], rng.notes[_ROUNDINGS])
    rng.notes[_ROUNDINGS] = 0
    rng.notes[_MADE] = 0
    rng.notes[_FIXED] = last + 1
    return prob
