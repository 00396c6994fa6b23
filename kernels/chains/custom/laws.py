"""The laws that a user's `rng` draws from, each with its sampler and its density.

A law is its family and two parameters. A draw is made in two stages, noise and then value, so that
two copies of a chain can share the noise. `tape.py` uses the densities to make their values equal.
"""

import math
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numba.np.random import distributions

from ...intrinsics.scalar import i64
from ...jit import inline, method
from ...rng.streams import unit
from .elementwise import ALLOCATING

UNIT, UNIFORM, INTEGERS, NORMAL, EXPONENTIAL, GAMMA, BETA, POISSON, BINOMIAL = range(9)
NORMALS, ITEMS, WEIGHTED_ITEMS = range(9, 12)  # the families that are not given by two numbers

_PRECISE = 1e9  # a parameter up to which a ratio of densities keeps enough digits
_LEAST = 1e-300  # smaller values may have been rounded to one
_FEW_COINS = 16


class Law(NamedTuple):
    """By default the noise is the value, and cannot be shared."""

    family: int
    a: Any
    b: Any

    @method
    def draw_noise(self, rng: Any) -> Any:
        raise NotImplementedError

    @method
    def from_noise(self, noise: Any) -> Any:
        return noise

    @method
    def shares_noise(self, a: Any, b: Any) -> bool:
        """Whether the law with these parameters has the same noise."""
        return False

    @method
    def density_ratio(self, a: Any, b: Any, value: Any) -> float:
        """Its density over that of the law with these parameters.

        It is NaN, whichever of the two laws is asked, where rounding makes the ratio doubtful.
        """
        raise NotImplementedError


class Integers(Law):
    """Uniform on the b integers from a."""

    def draw_noise(self, rng: Any) -> int:
        return self.a + rng.next_below(self.b)

    def density_ratio(self, a: int, b: int, value: int) -> float:
        is_ours = np.uint64(value - self.a) < np.uint64(self.b)
        is_theirs = np.uint64(value - a) < np.uint64(b)
        return (is_ours / self.b) / (is_theirs / b)


class _Scaled(Law):
    """The value is a + b times the noise, where b may be negative."""

    def from_noise(self, noise: float) -> float:
        return self.a + self.b * noise

    def shares_noise(self, a: float, b: float) -> bool:
        return True


class Uniform(_Scaled):
    """The noise is uniform in [0, 1)."""

    def draw_noise(self, rng: Any) -> float:
        return unit(rng.next_word())

    def density_ratio(self, a: float, b: float, value: float) -> float:
        ours = (0 <= (value - self.a) / self.b <= 1) / abs(self.b)
        theirs = (0 <= (value - a) / b <= 1) / abs(b)
        return ours / theirs if _is_resolved(self, a, b) else np.nan


class Unit(Uniform):
    """Uniform in [0, 1). All such laws are equal, so no code is compiled to couple two."""


class Normal(_Scaled):
    """The noise is standard normal."""

    def draw_noise(self, rng: Any) -> float:
        return rng.next_normal()

    def density_ratio(self, a: float, b: float, value: float) -> float:
        ours = (value - self.a) / self.b
        theirs = (value - a) / b
        ratio = abs(b / self.b) * math.exp((theirs * theirs - ours * ours) / 2)
        return ratio if _is_resolved(self, a, b) else np.nan


class Exponential(_Scaled):
    """With mean b. Its a is -0.0."""

    def draw_noise(self, rng: Any) -> float:
        return _SAMPLERS.random_standard_exponential(rng)

    def density_ratio(self, a: float, b: float, value: float) -> float:
        ratio = b / self.b * math.exp(value / b - value / self.b)
        return ratio if min(b, self.b, value) > _LEAST else np.nan


class Gamma(Law):
    """With shape a and scale b."""

    def draw_noise(self, rng: Any) -> float:
        return _SAMPLERS.random_standard_gamma(rng, self.a)

    def from_noise(self, noise: float) -> float:
        return self.b * noise

    def shares_noise(self, a: float, b: float) -> bool:
        return a == self.a

    def density_ratio(self, a: float, b: float, value: float) -> float:
        if not (min(a, b, self.a, self.b, value) > _LEAST and max(a, self.a) < _PRECISE):
            return np.nan
        exponent = a * math.log(b / self.b) + value / b - value / self.b
        if a != self.a:
            exponent += (self.a - a) * math.log(value / self.b)
            exponent += math.lgamma(a) - math.lgamma(self.a)
        return math.exp(exponent)


class Beta(Law):
    def draw_noise(self, rng: Any) -> float:
        return _SAMPLERS.random_beta(rng, self.a, self.b)

    def density_ratio(self, a: float, b: float, value: float) -> float:
        if not (_LEAST < value < 1 - 1 / _PRECISE and max(a, b, self.a, self.b) < _PRECISE):
            return np.nan
        exponent = (self.a - a) * math.log(value) + (self.b - b) * math.log1p(-value)
        return math.exp(exponent + _log_beta(a, b) - _log_beta(self.a, self.b))


class Poisson(Law):
    """With mean a."""

    def draw_noise(self, rng: Any) -> int:
        return i64(_SAMPLERS.random_poisson(rng, self.a))

    def density_ratio(self, a: float, b: float, value: int) -> float:
        ratio = math.exp(_times_log(value, self.a / a) + a - self.a)
        return ratio if max(a, self.a) < _PRECISE else np.nan


class Binomial(Law):
    """The successes in a trials, each with probability b."""

    def draw_noise(self, rng: Any) -> int:
        # A trial is a uniform number below p. The middle one of n has a beta law, and those on
        # either side of it are uniform again. So each beta number settles half of the trials.
        n = self.a
        p = self.b
        count = 0
        while n > _FEW_COINS:
            rank = (n + 1) // 2
            middle = _SAMPLERS.random_beta(rng, float(rank), float(n + 1 - rank))
            if middle < p:
                count += rank
                n -= rank
                p = (p - middle) / (1 - middle)
            else:
                n = rank - 1
                p /= middle
        for _ in range(n):
            count += rng.next_weighted((p, 1 - p), 1.0) == 0
        return count

    def density_ratio(self, a: int, b: float, value: int) -> float:
        ratio = math.exp(_log_binomial(self.a, self.b, value) - _log_binomial(a, b, value))
        return ratio if max(a, self.a) < _PRECISE else np.nan


@inline
def _is_resolved(law: Law, a: float, b: float) -> bool:
    """Whether both laws spread over so many floats that they have densities."""
    return min(abs(b), abs(law.b)) * _PRECISE > max(abs(a), abs(law.a), _LEAST)


@inline
def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


@inline
def _times_log(count: int, x: float) -> float:
    return count * math.log(x) if count else 0.0


@inline
def _log_binomial(n: int, p: float, k: int) -> float:
    """The logarithm of the probability of k successes, times k!."""
    if k > n:
        return -np.inf
    orders = math.lgamma(n + 1.0) - math.lgamma(n - k + 1.0)
    return orders + _times_log(k, p) + _times_log(n - k, 1 - p)


def _borrowed() -> Any:
    """Numba's samplers, as parts of our kernels that draw from our generators."""
    module = ModuleType("samplers")
    scope = vars(module)
    scope.update(vars(distributions))
    for name, function in vars(distributions).items():
        if name.startswith("random_") and function.__module__ == distributions.__name__:
            scope[name] = FunctionType(function.__code__, scope, name)
            register_jitable(**ALLOCATING)(scope[name])
    scope["next_uint64"] = inline(lambda rng: rng.next_word())
    scope["next_double"] = inline(lambda rng: unit(rng.next_word()))
    return module


_SAMPLERS = _borrowed()
