"""The schemes that couple a user's step with itself. A pilot chooses among their rules."""

from typing import Any

import numpy as np

from ...driver import Work, workspace
from ...intrinsics.scalar import i64, load_item, no_inline, section, uncounted
from ...jit import inline, method
from . import tape
from .rng import below, new_rng
from .scheme import Custom, copy_state
from .tape import MOST_OUTCOMES, TapeRng

# Each draw is kept as often as can be; that is so in one step of eight, and other steps share their
# noise; the copies ignore each other; both read the same stream. From LOOK_AHEAD on, the rule
# counts the integer draw whose outcomes are paired.
MAXIMAL, TWO_SCALE, INDEPENDENT, REPLAY, LOOK_AHEAD = range(5)
_TWO_SCALE_PERIOD = 8
_TAPE_WORDS = 1 << 16  # and this many for each number in the state and the parameters:
_WORDS_A_NUMBER = 24
_COST_UNIT = 1 << 30  # costs are whole numbers, so that ties are exact
_NO_COST = 1 << 62


class Automatic(Custom):
    """It runs alone, and under the rule `REPLAY`, on the same draws as `Custom`."""

    def workspace(self) -> Work:
        size = len(self.blank)
        words = _TAPE_WORDS + _WORDS_A_NUMBER * (size + _count(self.params))
        if self.rule >= LOOK_AHEAD:
            words += (2 * MOST_OUTCOMES + 1) * size
        # The tape is never read before it is written, and most of it is never touched.
        work = workspace(self.blank.dtype, cells=size, trace=size, notes=3)
        return work._replace(ints=np.empty(words, np.int64))

    @method
    def generator(self, room: Any, work: Work, key: int, begin: int, run: int) -> TapeRng:
        plain = new_rng(room, key + begin, run, work.notes[0])
        plain.place[tape.OUTCOMES] = 0
        return tape.new_tape_rng(plain, uncounted(work.ints), room[3], len(work.cells))

    @method
    def step_by_tape(self, x: np.ndarray, y: np.ndarray, rng: Any, params: Any) -> None:
        place = rng.place
        place[tape.IS_SHARING] = self.rule == TWO_SCALE and below(rng, _TWO_SCALE_PERIOD) > 0
        place[tape.LENGTH] = 0
        start = place[0]
        tape.begin_copy(rng, tape.RECORDING)
        self.step_one(x, rng, params)
        end = place[0]
        if self.rule >= INDEPENDENT:
            place[tape.LENGTH] = 0
            place[0] = start if self.rule == REPLAY else end
        tape.begin_copy(rng, tape.FOLLOWING)
        self.step_one(y, rng, params)
        place[0] = max(place[0], end)
        place[tape.MODE] = tape.PLAIN

    step_both = step_by_tape


class LookingAhead(Automatic):
    """For integer states, which have the rules that look ahead too."""

    @method
    def step_both(self, x: np.ndarray, y: np.ndarray, rng: Any, params: Any) -> None:
        if self.rule < LOOK_AHEAD:
            self.step_by_tape(x, y, rng, params)
        else:
            _by_looking_ahead(self, x, y, rng, params)

    @method
    def save_place(self, work: Work, rng: Any) -> None:
        """The third note tells a pilot how many outcomes the last step paired."""
        work.notes[0] = rng.place[0]
        work.notes[2] = rng.place[tape.OUTCOMES]


def _count(params: Any) -> int:
    return sum(map(_count, params)) if isinstance(params, tuple) else np.size(params)


@inline
def _by_looking_ahead(scheme: Any, x: np.ndarray, y: np.ndarray, rng: TapeRng, params: Any) -> None:
    """Try every outcome of one draw in both copies, on shared noise, and pair the results.

    The pairing is a permutation that does not depend on x's outcome, so y's is uniform too.
    """
    place = rng.place
    size = len(x)
    # The tape is not in use. It holds each outcome's state, for x and then for y, and a rest.
    ends = rng.tape
    rest = rng.tape[2 * MOST_OUTCOMES * size :]
    start = end = place[0]
    x_count = y_count = 1
    for side in range(2):
        outcome = 0
        place[tape.OUTCOMES] = 1  # unless the step reaches that draw, and it has few outcomes
        while outcome < place[tape.OUTCOMES]:
            first = (side * MOST_OUTCOMES + outcome) * size
            scratch = ends[first : first + size]
            copy_state(y if side else x, scratch)
            place[0] = start
            place[tape.MODE] = tape.FORCED
            place[tape.COUNTDOWN] = scheme.rule - LOOK_AHEAD
            place[tape.OUTCOME] = outcome
            scheme.step_one(scratch, rng, params)
            end = max(end, place[0])
            outcome += 1
        x_count = x_count if side else outcome
        y_count = outcome
    place[0] = end
    place[tape.MODE] = tape.PLAIN
    both = below(rng, x_count * y_count)
    ours = both // y_count
    theirs = both // x_count
    if x_count == y_count > 1:
        theirs = _partner(ends, size, x_count, ours, rest)
    copy_state(ends[ours * size :], x)
    copy_state(ends[(MOST_OUTCOMES + theirs) * size :], y)


@inline
def _partner(ends: np.ndarray, size: int, n: int, outcome: int, rest: np.ndarray) -> int:
    """The outcome of y that is paired with this one of x, where the results differ least in all.

    The cost is the sum of |x_i - y_i|^(1/8). It must be concave, or equal moves would tie with
    opposite ones, and the copies might never approach.
    """
    no_inline()
    costs = rest
    for pair in range(n * n):
        costs[pair] = pair // n != pair % n  # a tie leaves the outcomes as they are
    for site in range(size):
        y_site = MOST_OUTCOMES * size + site
        varies = False
        for k in range(1, n):
            varies |= load_item(ends, k * size + site) != load_item(ends, site)
        for k in range(n * varies):  # otherwise every pairing pays the same here
            for m in range(n):
                gap = float(load_item(ends, k * size + site)) - load_item(ends, m * size + y_site)
                costs[k * n + m] += i64(_COST_UNIT * np.sqrt(np.sqrt(np.sqrt(abs(gap)))))
    return _assignment(costs, n, rest[n * n :], outcome)


@inline
def _assignment(costs: np.ndarray, n: int, room: np.ndarray, wanted: int) -> int:
    """The column of the row `wanted` in a cheapest assignment, by the Hungarian method.

    Rows join one at a time, each along a shortest path. Column n stands for the joining row.
    """
    width = n + 1
    room = room[: 6 * width]
    for k in range(len(room)):
        room[k] = 0
    row_prices = section(room, 0, 6)
    column_prices = section(room, 1, 6)
    owners = section(room, 2, 6)  # one more than the row that has each column, or 0
    slack = section(room, 3, 6)
    came_from = section(room, 4, 6)
    is_reached = section(room, 5, 6)
    for joining in range(n):
        for k in range(width):
            slack[k] = _NO_COST
            is_reached[k] = 0
        column = n
        owners[n] = joining + 1
        while owners[column]:
            is_reached[column] = 1
            row = owners[column] - 1
            nearest = n  # whose slack is never lowered
            for k in range(n):
                if not is_reached[k]:
                    reduced = costs[row * n + k] - row_prices[row] - column_prices[k]
                    if reduced < slack[k]:
                        slack[k] = reduced
                        came_from[k] = column
                    nearest = k if slack[k] < slack[nearest] else nearest
            least = slack[nearest]
            for k in range(width):
                if is_reached[k]:
                    row_prices[owners[k] - 1] += least
                    column_prices[k] -= least
                else:
                    slack[k] -= least
            column = nearest
        while column != n:
            owners[column] = owners[came_from[column]]
            column = came_from[column]
    column = 0
    while owners[column] != wanted + 1:
        column += 1
    return column
