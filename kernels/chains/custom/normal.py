"""Normal numbers from random words, by inverting the distribution function."""

import numpy as np

from ...intrinsics.simd import Vec, bitcast, bitmask, sqrt, where
from ...jit import inline
from ...rng.streams import exponential, horner

# Numerators and denominators of Wichura's (1988) algorithm AS 241, highest power first.
# fmt: off
_CENTER = (
    (2.5090809287301226727e3, 3.3430575583588128105e4, 6.7265770927008700853e4,
     4.5921953931549871457e4, 1.3731693765509461125e4, 1.9715909503065514427e3,
     1.3314166789178437745e2, 3.3871328727963666080e0),
    (5.2264952788528545610e3, 2.8729085735721942674e4, 3.9307895800092710610e4,
     2.1213794301586595867e4, 5.3941960214247511077e3, 6.8718700749205790830e2,
     4.2313330701600911252e1, 1.0),
)
_TAIL = (
    (7.74545014278341407640e-4, 2.27238449892691845833e-2, 2.41780725177450611770e-1,
     1.27045825245236838258e0, 3.64784832476320460504e0, 5.76949722146069140550e0,
     4.63033784615654529590e0, 1.42343711074968357734e0),
    (1.05075007164441684324e-9, 5.47593808499534494600e-4, 1.51986665636164571966e-2,
     1.48103976427480074590e-1, 6.89767334985100004550e-1, 1.67638483018380384940e0,
     2.05319162663775882187e0, 1.0),
)
_FAR_TAIL = (
    (2.01033439929228813265e-7, 2.71155556874348757815e-5, 1.24266094738807843860e-3,
     2.65321895265761230930e-2, 2.96560571828504891230e-1, 1.78482653991729133580e0,
     5.46378491116411436990e0, 6.65790464350110377720e0),
    (2.04426310338993978564e-15, 1.42151175831644588870e-7, 1.84631831751005468180e-5,
     7.86869131145613259100e-4, 1.48753612908506148525e-2, 1.36929880922735805310e-1,
     5.99832206555887937690e-1, 1.0),
)
# fmt: on


@inline
def gaussian(words: Vec) -> Vec:
    """The z with P(|Z| > |z|) = u, for the u in a word's top 52 bits. Its last bit is the sign."""
    # |z| is the quantile at 1/2 + q, with q = (1 - u) / 2, and r = sqrt(-log(u / 2)). It is a ratio
    # of polynomials: in q at the center, and in r in the tails.
    q = ((2.0 - bitcast((words >> 12) | 0x3FF0000000000000, np.float64)) - 2.0**-53) * 0.5
    r = sqrt(exponential(words) + 0.6931471805599453)
    square = 0.180625 - q * q
    above = where(q <= 0.425, q * horner(_CENTER[0], square), horner(_TAIL[0], r - 1.6))
    below = where(q <= 0.425, horner(_CENTER[1], square), horner(_TAIL[1], r - 1.6))
    if bitmask(r > 5.0):
        above = where(r > 5.0, horner(_FAR_TAIL[0], r - 5.0), above)
        below = where(r > 5.0, horner(_FAR_TAIL[1], r - 5.0), below)
    return bitcast(bitcast(above / below, np.uint64) ^ (words << 63), np.float64)
