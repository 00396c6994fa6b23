"""Geometric draws, `floor(E * mean)` for the Exp(1) draw E of a word, in single precision.

Single precision nearly always gives the right integer. Where it might not, the draw is flagged as
undecided and the caller repeats it with `exponential`, so no result changes.
"""

import math

import numpy as np

from ..intrinsics.simd import Vec, bitcast, cast, convert, floor, fma
from ..jit import inline
from .streams import horner

# From `_LEAST` on, dropping all but 31 bits moves E by under 2e-6. The polynomial moves it by 2e-6,
# and the roundings, those of the mean and the product too, by under 4e-6 in all.
_LEAST = 1 << 19
_ERROR = 1e-5

_ROOT_HALF = 0x3F3504F3  # the bits of sqrt(1/2)
MANTISSA = (1 << 23) - 1
LN2 = math.log(2)
# -ln(1 + f) / f, for 1 + f from sqrt(1/2) to sqrt(2)
_RATIO = 0.14319855, -0.22330088, 0.25472468, -0.33225871, 0.49985051, -1.00001278


@inline
def split_uniform(bits: Vec) -> tuple[Vec, Vec]:
    """Write bits / 2**31 as (1 + f) * 2**power, with 1 + f from sqrt(1/2) to sqrt(2)."""
    shifted = bitcast(cast(bits, np.float32), np.int32) - (_ROOT_HALF + (31 << 23))
    f = bitcast((shifted & MANTISSA) + _ROOT_HALF, np.float32) - 1.0
    return f, cast(shifted >> 23, np.float32)


@inline
def rough_geometric(words: Vec, means: Vec) -> tuple[Vec, Vec]:
    """The draws as 32-bit floats, and a mask of the undecided ones. The rest are below 2**20."""
    bits = bitcast(convert(words >> 32, np.uint32) >> 1, np.int32)
    f, power = split_uniform(bits)
    least = fma(f, horner(_RATIO, f), fma(power, -LN2, -_ERROR))
    draws = floor(least * means)
    return draws, ((least + 2 * _ERROR) * means - draws >= 1.0) | (bits < _LEAST)
