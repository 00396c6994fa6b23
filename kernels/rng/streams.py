"""Random numbers as a pure function of (key, substream, position, run).

The generator is that of `philox.py`. Its 128-bit counter is (position, run), and its key is the
job's key plus the number of a *substream*. So one step can draw as much as it needs, from further
substreams, without moving the draws of any other step or run. Where updates need few bits each, one
Philox block seeds xoroshiro128++ for a fixed range of them.
"""

from typing import Any, NamedTuple

import numpy as np

from ..intrinsics.scalar import i64, no_inline, rarely, scale
from ..intrinsics.simd import Vec, bitcast, fma, lane, lanes, splat, where, zeros_like
from ..jit import inline, method
from .philox import philox as philox

_LOW = 0xFFFFFFFF
_ONE = 0x3FF0000000000000  # the bits of 1.0
_ROOT_HALF = 0x3FE6A09E667F3BCD  # the bits of sqrt(1/2)
_ATANH = tuple(2 / k for k in range(19, 0, -2))  # 2 atanh(s) / s, in powers of s * s

# A 64-bit word chooses among at most this many outcomes. Each then stands for at least 2**32 of the
# word's values, so rounding changes its probability by at most one part in 2**32.
OUTCOMES = 1 << 32


@inline
def xoroshiro(state: tuple[Vec, Vec]) -> tuple[Vec, tuple[Vec, Vec]]:
    """The next word of xoroshiro128++ (Blackman and Vigna, 2021), and its next state.

    It stretches one block of Philox over up to a few hundred words, at a quarter of the cost.
    """
    a, b = state
    mixed = a ^ b
    return _rotated(a + b, 17) + a, (_rotated(a, 49) ^ mixed ^ (mixed << 21), _rotated(mixed, 28))


@inline
def _rotated(words: Vec, places: int) -> Vec:
    return (words << places) | (words >> (64 - places))


@inline
def word(key: int, position: int, run: int) -> np.uint64:
    """One random word. It is slow, so it serves only draws that are rarely needed."""
    no_inline()
    return lane(philox(key, position, splat(run, np.uint64, 1))[0], 0)


@inline
def unit(bits: np.uint64) -> float:
    """A uniform number in [0, 1) from a random word."""
    return i64(bits >> np.uint64(11)) * 2.0**-53


@inline
def horner(coefficients: Any, x: Vec) -> Vec:
    """The value of a polynomial, whose highest power comes first."""
    total = zeros_like(x) + coefficients[0]
    for k in range(1, len(coefficients)):
        total = fma(total, x, coefficients[k])
    return total


@inline
def exponential(words: Vec) -> Vec:
    """Positive Exp(1) draws from random words, by a logarithm that every device rounds alike."""
    # 52 random bits under the exponent of 1.0 make a number in [1, 2), which moves into (0, 1).
    uniform = bitcast((words >> 12) | _ONE, np.float64) - (1 - 2.0**-53)
    shifted = bitcast(uniform, np.uint64) + (_ONE - _ROOT_HALF)
    # uniform = m / 2**halvings, with m between sqrt(1/2) and sqrt(2)
    halvings = (2.0**52 + 1023) - bitcast((shifted >> 52) | 0x4330000000000000, np.float64)
    m = bitcast((shifted & ((1 << 52) - 1)) + _ROOT_HALF, np.float64)
    # -log(m) = 2 atanh(s), whose series converges fast since |s| < 0.18.
    s = (1.0 - m) / (1.0 + m)
    return fma(halvings, 0.6931471805599453, s * horner(_ATANH, s * s))


@inline
def lesser(a: Vec, b: Vec) -> Vec:
    """The smaller of each pair of lanes."""
    return where(a < b, a, b)


@inline
def scaled(words: Vec, n: Any) -> tuple[Vec, Vec]:
    """What `scale` gives, in each lane, for n < 2**32."""
    if lanes(words) == 1:
        value, rest = scale(lane(words, 0), lane(zeros_like(words) + n, 0))
        return zeros_like(words) + value, zeros_like(words) + rest
    # Vectors have no 128-bit product, so each half of the word is multiplied alone.
    low = (words & _LOW) * (n & _LOW)
    high = (words >> 32) * (n & _LOW) + (low >> 32)
    return high >> 32, (high << 32) | (low & _LOW)


@inline
def below(words: Vec, n: int) -> Vec:
    """An integer below n < 2**32 in each lane."""
    return scaled(words, n)[0]


class ExtraDraws(NamedTuple):
    """The draws of an update beyond its site and value, for a rule that needs any number."""

    key: int  # of the next unused substream
    position: int
    run: int
    bits: np.uint64
    spent: np.uint64  # the number of outcomes that `bits` has been divided into
    spare: np.uint64  # if `bits` was filled in bulk, a second word that `draw_below` never uses

    @method
    def more_bits(self, slot: int) -> np.uint64:
        """A word for the run in that lane. A rule may use this or `draw_below`, but not both."""
        return word(self.key, self.position, self.run)


@inline
def extra_draws(
    key: int, position: int, run: int, bits: np.uint64, spare: np.uint64, filled: bool
) -> ExtraDraws:
    """Draws that start from `bits` if `filled`, and otherwise from the substream of `key`."""
    spent = np.uint64(1) if filled else np.uint64(OUTCOMES)
    return ExtraDraws(key, position, run, bits, spent, spare)


@inline
def draw_below(extra: ExtraDraws, n: int) -> tuple[int, ExtraDraws]:
    """An integer below `n` < 2**32, and the state for the next draw."""
    key, position, run, bits, spent, spare = extra
    spent *= np.uint64(n)
    if rarely(spent > np.uint64(OUTCOMES)):  # too little is left of this word
        bits = word(key, position, run)
        key = key + 1
        spent = np.uint64(n)
    value, bits = scale(bits, n)
    return value, ExtraDraws(key, position, run, bits, spent, spare)


def fill_words(key: int, runs: np.ndarray, words: np.ndarray) -> None:
    """Fill row i of `words` with the first words of run `runs[i]`."""
    for i in range(len(runs)):
        for j in range(words.shape[1]):
            words[i, j] = word(key, j, runs[i])
