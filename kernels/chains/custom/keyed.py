"""The `rng` of a monotone chain: draw k of step t depends on the key, the run, t and k alone.

So every copy sees the same draws, however many the others take, and any span can be replayed.
Each draw owns two 32-bit words. A step's first `_PLANES` words each come from a *plane*, a
substream that holds that word for successive steps, so a step pays only for the words that it
reads. Its other words come from later substreams, a buffer at a time.
"""

from typing import Any

import numpy as np

from ...intrinsics.promises import nothing_raised
from ...intrinsics.scalar import i64, no_inline, rarely, scale, set_bits
from ...intrinsics.simd import lane, splat
from ...jit import inline, method
from ...rng.streams import word
from .normal import gaussian
from .rng import BUFFER, LANES, LOW, Buffers, refill, type_of
from .variates import Variates, require_outcomes

_PLANES = 16
WORDS = (_PLANES + 1) * BUFFER
# In `place`: the step's next word; a bit for each plane in the buffer; the substream there; t; and
# the first step beyond the buffer.
_NEXT, _MADE, _SUBSTREAM, _STEP, _BEYOND = range(5)
# Then a bit for each of the next two that is kept: the step's first integer, with its n, and the
# word of its second draw. The second copy takes what is kept, so the compiler sees that both
# copies have the same numbers, and computes all that follows from them once.
_KEPT, _FIRST_N, _FIRST_VALUE, _SECOND_WORD = range(5, 9)
_HAS_FIRST, _HAS_SECOND = 1, 2


class KeyedRng(Buffers, Variates):
    """It needs room for `WORDS` words and nine places. Call `seek` before each step."""

    @method
    def next_word(self) -> np.uint64:
        first = _take(self)
        if first == 2 and self.place[_KEPT] & _HAS_SECOND:
            return np.uint64(self.place[_SECOND_WORD])
        bits = _word(self, first) << 32 | _word(self, first + 1)
        if first == 2:
            self.place[_KEPT] |= _HAS_SECOND
            self.place[_SECOND_WORD] = bits
        return np.uint64(bits)

    @method
    def next_below(self, n: int) -> int:
        """floor(n u) for the draw's uniform u. Rejection would decouple copies whose n differ."""
        first = _take(self)
        if first == 0 and self.place[_KEPT] & _HAS_FIRST and n == self.place[_FIRST_N]:
            return self.place[_FIRST_VALUE]
        if first == 0:
            self.place[_KEPT] |= _HAS_FIRST
            self.place[_FIRST_N] = n
        high = _word(self, first)
        product = np.uint64(high * n)
        value = i64(product >> np.uint64(32))
        # That is right unless further bits of u could carry into it. The same test catches an n
        # that is large or invalid.
        if rarely(i64(product) & LOW >= LOW - i64(min(np.uint64(n - 1), np.uint64(LOW)))):
            require_outcomes(n)
            value = _refined(self, first, high, n)
        if first == 0:
            self.place[_FIRST_VALUE] = value
        return value

    @method
    def next_normal(self) -> float:
        return _normal(self.next_word())


KEYED_TYPE = type_of(KeyedRng)


@inline
def new_keyed(room: tuple[Any, ...], key: int, run: int) -> KeyedRng:
    words, normals, place = room[:3]
    place[_NEXT] = 0
    place[_MADE] = 1  # nearly every step reads the first plane, so it is always made
    place[_BEYOND] = np.iinfo(np.int64).min
    return KeyedRng(words, normals, place, key, run)


@inline
def seek(rng: KeyedRng, step: int) -> None:
    """Go to the first draw of a step: the first one since `new_keyed`, or a later one."""
    rng.place[_NEXT] = 0
    rng.place[_SUBSTREAM] = -1
    rng.place[_KEPT] = 0
    rng.place[_STEP] = step
    if rarely(step >= rng.place[_BEYOND]):
        rng.place[_BEYOND] = (step & -BUFFER) + BUFFER
        # This loop also keeps the caller's from being an innermost one. In those, LLVM turns
        # conditional moves into branches, which a random step mispredicts half of the time.
        for plane in set_bits(rng.place[_MADE]):
            _make(rng, plane, plane, step & -BUFFER)


@inline
def _take(rng: KeyedRng) -> int:
    first = rng.place[_NEXT]
    rng.place[_NEXT] = first + 2
    return first


@inline
def _word(rng: KeyedRng, index: int) -> int:
    """One of the step's 32-bit words."""
    step = rng.place[_STEP]
    if index < _PLANES:
        if index and rarely(rng.place[_MADE] >> index & 1 == 0):
            rng.place[_MADE] |= 1 << index
            _make(rng, index, index, step & -BUFFER)
        return i64(rng.words[index * BUFFER + (step & (BUFFER - 1))])
    substream = _PLANES + index // BUFFER
    if rng.place[_SUBSTREAM] != substream:
        rng.place[_SUBSTREAM] = substream
        _make(rng, _PLANES, substream, step * BUFFER)
    return i64(rng.words[_PLANES * BUFFER + (index & (BUFFER - 1))])


@inline
def _make(rng: KeyedRng, buffer: int, substream: int, position: int) -> None:
    refill(rng.words, buffer * BUFFER, rng.key + substream, position, rng.run)


@inline
def _refined(rng: KeyedRng, first: int, high: int, n: int) -> int:
    """floor(n u), for the u whose 96 bits are `high` and then a word from its own substream."""
    # Numba clears the slots for a call's results on entering the function that makes it. So a call
    # that is not inlined belongs in a function that is seldom reached.
    low = word(rng.key - 1 - first, rng.place[_STEP], rng.run)
    nothing_raised()
    half = np.uint64(32)
    value, rest = scale(np.uint64(high) << half | low >> half, n)
    return value + (rest + np.uint64(scale(low << half, n)[0]) < rest)


@inline
def _normal(bits: np.uint64) -> float:
    no_inline()
    return lane(gaussian(splat(bits, np.uint64, LANES)), 0)
