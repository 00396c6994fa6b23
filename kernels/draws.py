"""The value that a site update draws, from 16 random bits and, rarely, 64 more.

`decode(bits)` gives the value of each lane and a mask of the lanes that 16 bits leave undecided;
`refine(bits, word)` decides one of those.
"""

from typing import NamedTuple

import numpy as np

from kernels.bits import scale
from kernels.jit import method
from kernels.simd import Vec, convert


class Uniform(NamedTuple):
    """An integer below q, by Lemire's multiply-and-reject."""

    q: int
    surplus: int

    @method
    def decode(self, bits: Vec) -> tuple[Vec, Vec]:
        value = (convert(bits, np.uint32) * np.uint16(self.q)) >> 16
        return convert(value, np.uint16), bits * self.q < self.surplus

    @method
    def refine(self, bits: int, word: np.uint64) -> int:
        return scale(word, self.q)[0]


def uniform(q: int) -> Uniform:
    """The draw of an integer below `q` < 65,536."""
    return Uniform(q, (1 << 16) % q)
