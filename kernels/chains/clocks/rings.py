"""When a clock rings: the logarithm of an Exp(1) draw, which is minus a Gumbel draw.

The draw is -ln u for a uniform u. `rough` has only the first 32 bits of u, and `exact` all 64.
"""

import math

import numpy as np

from ...intrinsics.simd import Vec, cast, fma, splat, view
from ...jit import inline
from ...rng.geometric import LN2, MANTISSA, split_uniform
from ...rng.streams import exponential, horner

EARLIEST = -9.1  # `rough` holds for rings between these two
LATEST = 2.8
ERROR = 4e-4  # the most by which it is then off, before it is rounded down

_LEAST_BITS = 1 << 10
ORDINARY = (1 << 32) - (1 << 19) - _LEAST_BITS

_ONE = 0x3F800000  # the bits of 1.0
_OFFSET = math.log(LN2) - 127 * LN2 - EARLIEST
# -log2(1 + f) / f, for 1 + f from sqrt(1/2) to sqrt(2), to within 6e-5 of itself
_RATIO = -0.2547551, 0.3908967, -0.485307, 0.7205548, -1.442646
# ln m - (m - 1) ln 2, for m from 1 to 2, to within 7e-5
_BULGE = -0.056572381, 0.44718332, -1.4699528, 2.1280394, -1.048637


@inline
def rarity(bits: Vec) -> Vec:
    """At least `ORDINARY` for the one draw in 8,000 that is too near 0 or 1 for `rough`."""
    return bits - _LEAST_BITS


@inline
def rough(bits: Vec, scale: float) -> Vec:
    """(ring - EARLIEST) * scale, as 32-bit integers."""
    # u = (1 + f) * 2**power. This form keeps the relative error of -log2(u) small near u = 1.
    f, power = split_uniform(view(bits >> 1, np.int32))
    draw = view(fma(f, horner(_RATIO, f), power * -1.0), np.int32)
    # A float's bits, read as an integer, are its logarithm but for a bulge between powers of two.
    m = view((draw & MANTISSA) | _ONE, np.float32)
    bulge = splat(_BULGE[0] * scale, np.float32, bits)
    for k in range(1, len(_BULGE) - 1):
        bulge = fma(bulge, m, _BULGE[k] * scale)
    bulge = fma(bulge, m, (_BULGE[-1] + _OFFSET) * scale)
    return cast(fma(cast(draw, np.float32), LN2 * 2.0**-23 * scale, bulge), np.int32)


@inline
def exact(words: Vec) -> Vec:
    """The ring of each 64-bit word."""
    # The draw is m * 2**power with m in [1/2, 1), and `exponential` of m's digits is -ln m.
    bits = view(exponential(words), np.uint64)
    power = cast(view(bits >> 52, np.int64) - 1022, np.float64)
    return fma(power, LN2, 0.0 - exponential((bits << 11) | (-1 << 63)))
