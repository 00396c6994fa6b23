"""A run's draws for a block of 64 sites at once, one in each bit of a word.

A *plane* is a random word that gives each site one bit of a 12-bit number. Each value of a draw
gets as many of the 4,096 numbers as fit within its probability. The few numbers left over are the
highest, and leave the draw undecided: such a site draws again, from the residual probabilities. The
first one in a block uses the generator's next word, and any other a word of its own.
"""

import itertools
from typing import NamedTuple

import numpy as np

from ..intrinsics.scalar import i64, load_item, store_item
from ..intrinsics.simd import Vec, bitcast, load, splat, store, transposed, where, zeros_like
from ..jit import inline
from .streams import xoroshiro

BLOCK = 64
PLANES = 12
GENERATORS = 16  # that draw side by side, each for one run

# Numbers are compared by octal digits. Each digit has a table of the sites at which it is below 0,
# below 1, and so on up to 8, which every comparison shares.
_DIGITS = PLANES // 3
_TABLE = 9 * GENERATORS
TABLES = _DIGITS * _TABLE  # words


class Events(NamedTuple):
    """Events of the form "the value is at most j". The last is that the draw is decided."""

    heads: np.ndarray  # an event happens if the 12-bit number is below its entry here
    tails: np.ndarray  # or, if that is undecided, if 62 more bits are below its entry here
    places: np.ndarray  # for each digit of each head, lowest first, its entry in the tables


def events(cuts: np.ndarray, values: np.ndarray) -> Events:
    """The events that a draw with the 64-bit thresholds `cuts` is at most each of `values`."""
    unit = 1 << 64 - PLANES
    probs = [high - low for low, high in itertools.pairwise([0, *cuts.tolist(), 1 << 64])]
    shares = [prob // unit for prob in probs]
    if sum(shares) == 1 << PLANES:  # a head must fit in 12 bits
        shares[shares.index(max(shares))] -= 1
    residuals = [prob - share * unit for prob, share in zip(probs, shares, strict=True)]
    tails = np.array(
        [(total << 62) // sum(residuals) for total in itertools.accumulate([0, *residuals])]
    )
    chosen = np.append(values, len(cuts)) + 1
    heads = np.cumsum([0, *shares])[chosen]
    digits = np.arange(_DIGITS)
    places = digits * _TABLE + (heads[:, None] >> 3 * digits & 7) * GENERATORS
    return Events(heads, tails[chosen], places.astype(np.uint32).ravel())


class Code(NamedTuple):
    """A number for each value of a draw, stored bit-sliced: a *mask* of sites for each bit.

    Bit b is the parity of the first `ends[b]` events, changed if `fixed[b]` is -1.
    """

    events: Events
    ends: np.ndarray
    fixed: np.ndarray


def code(cuts: np.ndarray, numbers: np.ndarray, n_bits: int) -> Code:
    """The low bits of `numbers[value]`. Each of the numbers must differ from the next by 1."""
    bits = np.arange(n_bits)
    # A step of 1 changes a bit only if it changes all lower ones. So if the steps that reach
    # highest come first, each bit's events begin with all those of the bit above.
    changes = (numbers[:-1] ^ numbers[1:])[:, None] >> bits & 1
    order = np.argsort(-changes.sum(axis=1), kind="stable")
    return Code(events(cuts, order), changes.sum(axis=0), -(numbers[-1] >> bits & 1))


@inline
def prepare(tables: np.ndarray) -> None:
    """Fill in the entries that never change."""
    for digit in range(_DIGITS):
        store(tables, digit * _TABLE, splat(0, np.uint64, GENERATORS))
        store(tables, digit * _TABLE + 8 * GENERATORS, splat(-1, np.uint64, GENERATORS))


@inline
def draw_masks(
    wanted: Code, tables: np.ndarray, masks: np.ndarray, first: int, state: tuple[Vec, Vec]
) -> tuple[Vec, tuple[Vec, Vec]]:
    """Draw a block with each generator. Return the sites left to `refine`, and the next state.

    Generator i's mask of the sites whose code has bit b goes in `masks[b * BLOCK + first + i]`.
    """
    for digit in range(_DIGITS):
        low, state = xoroshiro(state)
        middle, state = xoroshiro(state)
        high, state = xoroshiro(state)
        _tabulate(tables, digit * _TABLE, low, middle, high)
    decided = _below(wanted.events, tables, len(wanted.events.heads) - 1)
    first_undecided = (decided ^ -1) & (decided + 1)
    bits, state = xoroshiro(state)
    again = bitcast(bits >> 2, np.int64)
    parity = zeros_like(bits)
    event = 0
    for b in range(len(wanted.ends) - 1, -1, -1):
        while event < load_item(wanted.ends, b):
            parity = parity ^ _below(wanted.events, tables, event)
            happens = again < load_item(wanted.events.tails, event)
            parity = where(happens, parity ^ first_undecided, parity)
            event += 1
        store(masks, b * BLOCK + first, parity ^ load_item(wanted.fixed, b))
    return (decided | first_undecided) ^ -1, state


@inline
def _tabulate(tables: np.ndarray, start: int, low: Vec, middle: Vec, high: Vec) -> None:
    """Write a digit's table from its planes, in which a set bit stands for 0."""
    both = middle & low
    either = middle | low
    store(tables, start + 1 * GENERATORS, high & both)
    store(tables, start + 2 * GENERATORS, high & middle)
    store(tables, start + 3 * GENERATORS, high & either)
    store(tables, start + 4 * GENERATORS, high)
    store(tables, start + 5 * GENERATORS, high | both)
    store(tables, start + 6 * GENERATORS, high | middle)
    store(tables, start + 7 * GENERATORS, high | either)


@inline
def _below(wanted: Events, tables: np.ndarray, event: int) -> Vec:
    """The sites whose number is below an event's head."""
    mask = load(tables, load_item(wanted.places, event * _DIGITS), GENERATORS)
    for digit in range(1, _DIGITS):
        # This digit is below the head's, or it is no greater and the lower digits decide.
        entry = i64(load_item(wanted.places, event * _DIGITS + digit))
        no_greater = load(tables, entry + GENERATORS, GENERATORS)
        mask = load(tables, entry, GENERATORS) | (no_greater & mask)
    return mask


@inline
def refine(wanted: Code, masks: np.ndarray, generator: int, place: int, bits: np.uint64) -> None:
    """Decide the draw in bit `place` of a generator's masks, by fresh `bits`."""
    again = i64(bits >> np.uint64(2))
    parity = 0
    event = 0
    for b in range(len(wanted.ends) - 1, -1, -1):
        while event < load_item(wanted.ends, b):
            parity ^= i64(again < load_item(wanted.events.tails, event))
            event += 1
        entry = b * BLOCK + generator
        store_item(masks, entry, i64(load_item(masks, entry)) ^ (parity << place))


@inline
def crossed(index: int) -> int:
    """A number below 64, with its two octal digits exchanged."""
    return (index & 7) << 3 | index >> 3


@inline
def transpose(masks: np.ndarray, first: int) -> None:
    """Move bit `crossed(j)` of word i to bit `crossed(i)` of word j, in 64 words from `first` on.

    That order needs no shift between the lanes of a vector, but only one shuffle of its bytes.
    """
    for shift, low in (1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F):
        for k in range(4):  # each row of 8 words trades with the one that is `shift` rows away
            row = first + 8 * (k + (k & -shift))
            a, b = traded(load(masks, row, 8), load(masks, row + 8 * shift, 8), shift, low)
            store(masks, row, a)
            store(masks, row + 8 * shift, b)
    for k in range(8):
        octets = bitcast(load(masks, first + 8 * k, 8), np.uint8)
        store(masks, first + 8 * k, bitcast(transposed(octets, 8), np.uint64))


@inline
def traded(a: Vec, b: Vec, shift: int, low: int) -> tuple[Vec, Vec]:
    """Exchange the `low` bits of b with the bits of a that lie `shift` places higher."""
    return (a & low) | ((b << shift) & ~low), ((a >> shift) & low) | (b & ~low)
