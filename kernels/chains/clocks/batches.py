"""The rings of a batch of updates, which are drawn together, and a rule's scratch memory.

A batch has a *row* for each value of each update, with a ring for each run. A run's 64-bit word
gives two rows, and words are stored as they come, so those two rows are interleaved.
"""

from typing import NamedTuple

import numpy as np

from ...intrinsics.scalar import (
    carved,
    keep_serial,
    load_item,
    lowest_bit,
    no_inline,
    set_bits,
    store_item,
)
from ...intrinsics.simd import Vec, bitmask, convert, load, splat, store, where
from ...jit import inline
from ...rng.streams import lesser
from . import rings

TURN = 32  # rings that are computed at once


class Stream(NamedTuple):
    """What the draws of an update depend on. Page 0 of the key seeds batches; ties use the next."""

    key: int
    position: int
    run: int


class Parts(NamedTuple):
    """What `work.ints` holds, after some words of the rule's own."""

    bits: np.ndarray
    rings: np.ndarray
    marks: np.ndarray  # this and the next serve to settle a tie
    lows: np.ndarray
    codes: np.ndarray
    totals: np.ndarray  # rounded costs that the rule keeps


@inline
def offsets(first: int, draws: int, width: int) -> tuple[int, int, int, int, int]:
    """The word at which each part up to the codes begins, for a batch of so many draws."""
    row = max(width, 16)
    batch = (draws + TURN + row) // 2
    marks = first + 2 * batch
    return first, first + batch, marks, marks + row, marks + 2 * row


@inline
def carve(
    ints: np.ndarray, at: tuple[int, ...], code_words: int, costs: np.ndarray, codes: np.ndarray
) -> Parts:
    """The parts at those `offsets`. `costs` and `codes` are arrays of the types wanted."""
    cost = load_item(costs, 0)
    per_word = 8 >> lowest_bit(costs.itemsize)  # a division would not be moved out of loops
    last = at[4] + code_words
    return Parts(
        carved(ints, at[0], 2 * (at[1] - at[0]), np.uint32(0)),
        carved(ints, at[1], per_word * (at[2] - at[1]), cost),
        carved(ints, at[2], per_word * (at[3] - at[2]), cost),
        carved(ints, at[3], at[4] - at[3], np.float64(0)),
        carved(ints, at[4], 8 * code_words >> lowest_bit(codes.itemsize), load_item(codes, 0)),
        carved(ints, last, per_word * (len(ints) - last), cost),
    )


@inline
def place_of(row: int, slot: int, runs: int) -> int:
    return (row & -2) * runs + 2 * slot + (row & 1)


@inline
def fill_rings(
    bits: np.ndarray, drawn: np.ndarray, q: int, rows: int, runs: int, scale: float
) -> None:
    """Turn a batch's bits into rough rings."""
    no_inline()
    count = rows * runs
    rarest = splat(0, np.uint32, TURN)
    for place in range(0, count, TURN):
        some = load(bits, place, TURN)
        store(drawn, place, convert(rings.rough(some, scale), drawn.dtype))
        rarest = greater(rarest, rings.rarity(some))
    if not bitmask(rarest >= rings.ORDINARY):
        return
    # An update with a draw that is not ordinary gets the latest rings, so that all its values tie.
    for first in range(0, count, TURN):
        for j in set_bits(bitmask(rings.rarity(load(bits, first, TURN)) >= rings.ORDINARY)):
            place = first + j
            row = (place // (2 * runs) * 2 + (place & 1)) // q * q
            for each in range(row, min(row + q, rows)):
                keep_serial()
                store_item(drawn, place_of(each, place // 2 % runs, runs), -1)


@inline
def added(a: Vec, b: Vec) -> Vec:
    """A sum that stops at the greatest value, which is one instruction."""
    return a + lesser(b, a ^ -1)


@inline
def greater(a: Vec, b: Vec) -> Vec:
    return where(a > b, a, b)
