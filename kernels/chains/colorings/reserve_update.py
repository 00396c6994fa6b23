"""One update of the bounding chain with reserve colors, for a vector of runs.

A vertex with one possible color is *settled*, and any other is *open*. Each open neighbor of the
vertex to update gets a spare color (see `spares.py`), and a copy in which that neighbor blocks the
proposal takes the spare. So the copies end up with few different colors.
"""

from typing import Any, NamedTuple

import numpy as np

from ...intrinsics.simd import Vec, bitmask, convert, where, zeros_like
from ...jit import Constant, constant, inline
from ...rng.streams import below, xoroshiro
from .spares import (
    NOTES,
    SETS,
    Near,
    copy_holds,
    copy_takes,
    entry,
    find_spares,
    held_spares,
    reach,
    several,
    without,
)

_MOST_TRIES = 10

State = tuple[Vec, Vec]  # of the generators


class Rule(NamedTuple):
    """The chain, and how its spares are chosen."""

    q: int
    metropolis: bool
    steered: Constant  # prefer the spares that the neighbors' other neighbors may have
    word: np.ndarray  # empty, of the type of a set
    digit_bits: int  # heat-bath cuts `tries` proposals of this many bits from a random word
    tries: int
    tracks_copy: Constant = constant(0)  # a real copy moves along with the sets


def make_rule(q: int, metropolis: bool, steered: bool) -> Rule:
    """The rule for at most 64 colors."""
    word = np.empty(0, np.uint32 if q <= 32 else np.uint64)
    digit_bits = max((q - 1).bit_length(), 1)
    tries = min(8 * word.itemsize // digit_bits, _MOST_TRIES)
    return Rule(q, metropolis, constant(steered), word, digit_bits, tries)


@inline
def every_color(rule: Rule) -> int:
    """The full set."""
    return ~(-2 << (rule.q - 1))


@inline
def votes(table: np.ndarray, n_voters: int, like: Vec) -> Any:
    """The sets of colors whose counts of votes have the bit 4, 2 and 1."""
    fours = twos = ones = zeros_like(like)
    for u in range(n_voters):
        colors = entry(table, NOTES, u, like)
        carry = ones & colors
        ones = ones ^ colors
        fours |= twos & carry
        twos = twos ^ carry
    return fours, twos, ones


@inline
def update(
    rule: Rule, table: np.ndarray, count: int, old: Vec, state: State
) -> tuple[Vec, Vec, State]:
    """Return each run's new set, and the color that its real copy takes, or 0 if that holds.

    `table` has the `count` neighbors. A lane whose `old` set is empty has no run.
    """
    none = zeros_like(old)
    sure = maybe = color = none
    for u in range(count):
        colors = entry(table, SETS, u, old)
        sure |= where(several(colors), 0, colors)
        maybe |= colors
    allowed = where(old != 0, sure ^ every_color(rule), 0)
    offers = maybe & allowed
    if rule.metropolis:
        bits, state = xoroshiro(state)
        color = (none + 1) << convert(below(bits, rule.q), rule.word.dtype) & allowed
        # A color that is blocked in all copies or in none needs no plan.
        offers = where((color & offers) != 0, offers, 0)
        if not bitmask(offers != 0):
            return where(color != 0, color, old), color, state
    near = Near(table, count, sure, votes(table, count * len(rule.steered), old))
    spares = find_spares(near, offers)

    blocked = moving = held = none
    if len(rule.tracks_copy):
        held = held_spares(near, spares, spares)
        blocked, holding = copy_holds(near, spares, held)
        moving = without(allowed, holding)
    tried = color
    first_moving = color & moving
    if not rule.metropolis:
        tried, first_moving, state = _until_no_spare(rule, allowed, spares, moving, state)

    last = without(tried, spares)
    new = reach(near, SETS, spares, last)  # where a walk from that color may end, in some copy
    if not len(rule.tracks_copy) and bitmask(tried != last):
        held = held_spares(near, spares, tried ^ last)
    new |= without(tried, held)
    if rule.metropolis:
        new = where(last != 0, new, new | old)
    taken = none
    if len(rule.tracks_copy):
        taken = copy_takes(near, spares, blocked, first_moving)
    return new, taken, state


@inline
def _until_no_spare(
    rule: Rule, allowed: Vec, spares: Vec, moving: Vec, state: State
) -> tuple[Vec, Vec, State]:
    """Draw `allowed` colors until one is no spare. Return them all, and the first that is `moving`.

    Colors first appear in the order of a uniform permutation, so a repeat does no harm. A run's
    generator moves only while that run draws, as it would if the run were alone.
    """
    ending = allowed ^ spares
    tried = first_moving = zeros_like(allowed)
    while True:
        drawing = ((tried & ending) == 0) & (tried != allowed)
        if not bitmask(drawing):
            return tried, first_moving, state
        bits, moved = xoroshiro(state)
        state = where(drawing, moved[0], state[0]), where(drawing, moved[1], state[1])
        digits = convert(bits, rule.word.dtype)
        for _ in range(rule.tries):
            color = (zeros_like(digits) + 1) << (digits & ((1 << rule.digit_bits) - 1)) & allowed
            digits = digits >> rule.digit_bits
            tried = where((tried & ending) == 0, tried | color, tried)
            first_moving = where(first_moving == 0, tried & moving, first_moving)
