"""What a user's `rng` offers, in terms of four draws that each kind of generator makes its own way.

A new variate is one more method here, written with those draws. Numba's samplers run on them too.
"""

import functools
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload_method, register_jitable
from numba.np.random import distributions

from ...intrinsics.scalar import i64, pick
from ...jit import inline, method
from ...rng.streams import unit
from .elementwise import ALLOCATING, by_types, elementwise

OFFERED = (
    "random, integers, uniform, normal, standard_normal, exponential, gamma, beta, poisson "
    "and choice, with NumPy's arguments"
)
_SLACK = 2.0**-26  # that NumPy allows the sum of `p`
_LARGEST_MEAN = 1e18  # of a count


def _is_generator(kind: Any) -> bool:
    return issubclass(getattr(kind, "instance_class", tuple), Variates)


def _offered(function: Callable[..., Any]) -> Any:
    """Like `jit.method`, for a method of `Variates` that may have defaults and take keywords."""
    declare: Any = overload_method

    @declare(types.BaseTuple, function.__name__, strict=False, jit_options=ALLOCATING)
    @functools.wraps(function)
    def resolve(self: Any, *args: Any, **keywords: Any) -> Any:
        return function if _is_generator(self) else None

    return function


class Variates:
    """A generator is a `NamedTuple` with this as a second base."""

    __slots__ = ()

    @method
    def next_word(self) -> np.uint64:
        """64 random bits."""
        raise NotImplementedError

    @method
    def next_below(self, n: int) -> int:
        """A uniform integer in [0, n). It calls `require_outcomes`, where that costs least."""
        raise NotImplementedError

    @method
    def next_normal(self) -> float:
        """A standard normal number."""
        raise NotImplementedError

    @method
    def next_weighted(self, p: Any, total: float) -> int:
        """The index i with probability p[i] / total, by inversion of one uniform number."""
        target = unit(self.next_word()) * total
        chosen = 0
        reached = 0.0
        for i in range(len(p)):
            chosen = pick((p[i] > 0) & (reached <= target), i, chosen)
            reached += p[i]
        return chosen

    @_offered
    def random(self, size: Any = None) -> Any:
        """Uniform in [0, 1)."""
        return _random(self, 0, 0, size)

    @_offered
    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """Uniform between `low` and `high`."""
        return _uniform(self, low, high, size)

    @_offered
    def integers(self, low: Any, high: Any = None, size: Any = None) -> Any:
        """A uniform integer in [low, high), or in [0, low)."""
        if high is None:
            return _integer(self, 0, low, size)
        return _integer(self, low, high, size)

    @_offered
    def choice(self, a: Any, size: None = None, replace: bool = True, p: Any = None) -> Any:
        """An item of `a`, or of range(a), with the probabilities `p` or else uniformly."""
        if size is not None:
            raise ValueError("rng.choice draws one item: leave out size, and name the chances p=")
        items = _items(a)
        n = len(items)
        if n < 1:
            raise ValueError("rng.choice was given nothing to choose from")
        if p is None:
            return _item(items, self.next_below(n))
        probs = _items(p)
        return _item(items, self.next_weighted(probs, _total(probs, n)))

    @_offered
    def normal(self, loc: Any = -0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Normal, with mean `loc` and standard deviation `scale`."""
        # Adding -0.0 changes no number, so by default the compiler leaves the sum out.
        return _normal(self, loc, scale, size)

    @_offered
    def standard_normal(self, size: Any = None) -> Any:
        """Normal, with mean 0 and standard deviation 1."""
        return _normal(self, -0.0, 1.0, size)

    @_offered
    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        """Exponential, with mean `scale`, which is 1 / rate."""
        return _exponential(self, scale, 0, size)

    @_offered
    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        """Gamma, with mean shape * scale. The scale is 1 / rate."""
        return _gamma(self, shape, scale, size)

    @_offered
    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        """Beta, with mean a / (a + b)."""
        return _beta(self, a, b, size)

    @_offered
    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        """Poisson, with mean `lam`."""
        return _poisson(self, lam, 0, size)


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


@elementwise(np.float64)
def _random(rng: Any, unused: int, also_unused: int) -> float:
    return unit(rng.next_word())


@elementwise(np.float64)
def _uniform(rng: Any, low: float, high: float) -> float:
    if not low <= high:
        raise ValueError("rng.uniform(low, high) was called with high < low, or with NaN")
    return low + (high - low) * unit(rng.next_word())


@elementwise(np.int64)
def _integer(rng: Any, low: int, high: int) -> int:
    # `| 0` does not compile for a real number, which would be truncated.
    return i64(low | 0) + rng.next_below(i64(high | 0) - i64(low))


@elementwise(np.float64)
def _normal(rng: Any, loc: float, scale: float) -> float:
    if scale < 0:
        raise ValueError("rng.normal(loc, scale) was called with scale < 0")
    return float(loc) + scale * rng.next_normal()


@elementwise(np.float64)
def _exponential(rng: Any, scale: float, unused: int) -> float:
    if not scale >= 0:
        raise ValueError("rng.exponential(scale) was called with scale < 0, or with NaN")
    return scale * _SAMPLERS.random_standard_exponential(rng)


# A sampler that rejects draws would never accept one for a NaN.


@elementwise(np.float64)
def _gamma(rng: Any, shape: float, scale: float) -> float:
    if not (0 <= shape < np.inf and scale >= 0):
        raise ValueError("rng.gamma(shape, scale) needs a finite shape >= 0, and scale >= 0")
    return scale * _SAMPLERS.random_standard_gamma(rng, float(shape))


@elementwise(np.float64)
def _beta(rng: Any, a: float, b: float) -> float:
    if not (0 < a < np.inf and 0 < b < np.inf):
        raise ValueError("rng.beta(a, b) needs finite a > 0 and b > 0")
    return _SAMPLERS.random_beta(rng, float(a), float(b))


@elementwise(np.int64)
def _poisson(rng: Any, lam: float, unused: int) -> int:
    if not 0 <= lam <= _LARGEST_MEAN:
        raise ValueError("rng.poisson(lam) needs lam from 0 to 1e18")
    return i64(_SAMPLERS.random_poisson(rng, float(lam)))


@inline
def require_outcomes(n: int) -> None:
    if n < 1:
        raise ValueError("rng.integers was called with n < 1, or with high <= low")


@inline
def _total(p: Any, n: int) -> float:
    total = 0.0
    is_valid = len(p) == n
    for i in range(len(p)):
        total += p[i]
        is_valid &= p[i] >= 0
    if not (is_valid and abs(total - 1) <= _SLACK):
        raise ValueError("rng.choice needs a chance in p for each item, none negative, with sum 1")
    return total


@by_types
def _items(a: Any) -> Any:
    """A list as an array, and an integer as a range."""
    if isinstance(a, types.List):
        return lambda a: np.array(a)
    if isinstance(a, types.Integer):
        return lambda a: range(i64(a))
    return (lambda a: a) if isinstance(a, types.Array | types.UniTuple | types.RangeType) else None


@by_types
def _item(a: Any, i: Any) -> Any:
    if isinstance(a, types.RangeType):
        return lambda a, i: a.start + i * a.step
    return lambda a, i: a[i]
