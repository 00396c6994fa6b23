"""The value that a site update draws, from 16 random bits and, rarely, 64 more.

`decode(bits)` gives the value of each lane and a mask of the lanes that 16 bits leave undecided;
`refine(bits, word)` decides one of those.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..intrinsics.scalar import load_item, scale
from ..intrinsics.simd import Vec, convert, gather, splat, where
from ..jit import Constant, inline, method

_FEW_CUTS = 1, 5, 9, 17, 33  # each one is compiled separately
_UNDECIDED = 0xFFFF


@inline
def extended(bits: int, word: np.uint64) -> np.uint64:
    """A uniform word that begins with these 16 bits, and takes the rest from `word`."""
    return (np.uint64(bits) << np.uint64(48)) | (word >> np.uint64(16))


class Bits(NamedTuple):
    """The 16 bits themselves, for a rule that draws more by itself when it needs them."""

    unused: Constant = ()

    @method
    def decode(self, bits: Vec) -> tuple[Vec, Vec]:
        return bits, bits != bits

    @method
    def refine(self, bits: int, word: np.uint64) -> int:
        return bits


class Uniform(NamedTuple):
    """An integer below q, by Lemire's multiply-and-reject."""

    q: int
    surplus: int  # 2**16 mod q: this many values of the bits are rejected, to leave equal shares
    # [q] as uint16. LLVM uses its fast 16-bit multiplication only if it sees q loaded as 16 bits.
    factor: np.ndarray

    @method
    def decode(self, bits: Vec) -> tuple[Vec, Vec]:
        q = splat(load_item(self.factor, 0), np.uint16, bits)
        value = (convert(bits, np.uint32) * convert(q, np.uint32)) >> 16
        return convert(value, np.uint16), bits * self.q < self.surplus

    @method
    def refine(self, bits: int, word: np.uint64) -> int:
        return scale(word, self.q)[0]


def uniform(q: int) -> Uniform:
    """The draw of an integer below `q` < 65,536."""
    return Uniform(q, (1 << 16) % q, np.array([q], np.uint16))


class Thresholds(NamedTuple):
    """How many of some ascending 64-bit thresholds a uniform word reaches."""

    cuts: np.ndarray
    heads: Any  # the cuts' top 16 bits, padded with 0xFFFF to a length that is known when compiling

    @method
    def decode(self, bits: Vec) -> tuple[Vec, Vec]:
        value = splat(0, np.uint16, bits)
        nearest = splat(self.heads[0], np.uint16, bits)
        for j, head in enumerate(self.heads):
            value = where(bits >= head, j + 1, value)
            nearest = where(bits >= head, head, nearest)
        # Bits that equal a threshold's top bits may lie on either side of the whole threshold.
        return value, nearest == bits

    @method
    def refine(self, bits: int, word: np.uint64) -> int:
        whole = extended(bits, word)
        low, high = 0, len(self.cuts)
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if self.cuts[middle] <= whole else (low, middle)
        return low


class ManyThresholds(Thresholds):
    """The same, with `heads` a table of the value for each 16 bits, or `_UNDECIDED`."""

    @method
    def decode(self, bits: Vec) -> tuple[Vec, Vec]:
        value = gather(self.heads, bits)
        return value, value == _UNDECIDED


def as_words(probs: np.ndarray) -> np.ndarray:
    """For each probability, the 64-bit word that a uniform word is below with that probability."""
    return np.minimum(probs * 2.0**64, np.nextafter(2.0**64, 0)).astype(np.uint64)


def thresholds(probs: ArrayLike) -> Thresholds:
    """The draw that is at most j with probability `probs[j]`, for fewer than 65,535 of them."""
    limits = as_words(np.array(probs, ndmin=1))
    heads = (limits >> 48).astype(np.uint16)
    for length in _FEW_CUTS:
        if len(heads) <= length:
            padded = np.pad(heads, (0, length - len(heads)), constant_values=0xFFFF)
            return Thresholds(limits, tuple(padded))
    table = np.searchsorted(heads, np.arange(1 << 16)).astype(np.uint16)
    table[heads] = _UNDECIDED
    return ManyThresholds(limits, table)
