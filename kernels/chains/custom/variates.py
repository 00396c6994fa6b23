"""What a user's `rng` offers, in terms of four draws that each kind of generator makes its own way.

The methods check their arguments, and name a law of `laws.py`. A generator that couples two copies
also has its own `variate`, `fill_normals` and `choose_index`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload_method, register_jitable

from ...intrinsics.scalar import i64, pick
from ...jit import inline, method
from ...rng.streams import unit
from . import laws
from .elementwise import ALLOCATING, by_types, elementwise, entry

OFFERED = (
    "random, integers, uniform, normal, standard_normal, exponential, gamma, beta, poisson, "
    "binomial, dirichlet, multivariate_normal, choice, shuffle and permutation, "
    "with NumPy's usual arguments"
)
_SLACK = 2.0**-26  # that NumPy allows the sum of `p`
_ROUNDED = 2.0**-50  # a conditional variance this small, for each entry, is 0
_NO_COVARIANCE = "rng.multivariate_normal needs a cov that is symmetric and positive semidefinite"
_NUMBERS = {types.boolean, *types.integer_domain, *types.real_domain}
_SMALL_SHAPE = 0.1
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

    @method
    def variate(self, law: laws.Law) -> Any:
        """A draw of the law."""
        return law.from_noise(law.draw_noise(self))

    @method
    def fill_normals(self, loc: Any, scale: Any, values: np.ndarray) -> None:
        """Independent normal numbers. The mean and the scale are each a number or an array."""
        for i in range(values.size):
            values.flat[i] = float(entry(loc, i)) + entry(scale, i) * self.next_normal()

    @method
    def choose_index(self, items: Any, p: Any, total: float) -> int:
        """The index of a random one of some numbers."""
        return pick_index(self, len(items), p, total)

    @_offered
    def random(self, size: Any = None) -> Any:
        """Uniform in [0, 1)."""
        return _random(self, 0, 0, size)

    @_offered
    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """Uniform between `low` and `high`."""
        return _uniform(self, low, high, size)

    @_offered
    def integers(self, low: Any, high: Any = None, size: Any = None, endpoint: bool = False) -> Any:
        """A uniform integer in [low, high), or in [0, low). `endpoint` includes the upper end."""
        if high is None:
            return _integer(self, 0, low + endpoint, size)
        return _integer(self, low, high + endpoint, size)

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
            return item(items, _chosen(self, items, None, 1.0))
        probs = _items(p)
        return item(items, _chosen(self, items, probs, _total(probs, n)))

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

    @_offered
    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        """The successes in n trials, each with probability p."""
        return _binomial(self, n, p, size)

    @_offered
    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        """Probabilities, with means in proportion to `alpha`."""
        return _dirichlet(self, np.asarray(alpha), 0, size)

    @_offered
    def multivariate_normal(self, mean: Any, cov: Any, size: Any = None) -> Any:
        """A normal vector with this covariance matrix."""
        return _multivariate_normal(self, np.asarray(mean), np.asarray(cov), size)

    @_offered
    def shuffle(self, x: Any) -> None:
        """Put a 1-D array or a list in a uniform order, in place."""
        _shuffle(self, x)

    @_offered
    def permutation(self, x: Any) -> Any:
        """A shuffled copy of a 1-D array, or of range(x)."""
        values = _copied(x)
        _shuffle(self, values)
        return values


@elementwise(np.float64)
def _random(rng: Any, unused: int, also_unused: int) -> float:
    return rng.variate(laws.Unit(laws.UNIT, -0.0, 1.0))


@elementwise(np.float64)
def _uniform(rng: Any, low: float, high: float) -> float:
    require_width(high - low)
    return rng.variate(laws.Uniform(laws.UNIFORM, float(low), float(high - low)))


@elementwise(np.int64)
def _integer(rng: Any, low: int, high: int) -> int:
    # `| 0` does not compile for a real number, which would be truncated.
    return rng.variate(laws.Integers(laws.INTEGERS, i64(low | 0), i64(high | 0) - i64(low)))


def _normals(rng: Any, loc: Any, scale: Any, values: np.ndarray) -> None:
    for i in range(np.size(scale)):
        require_scale(entry(scale, i))
    rng.fill_normals(loc, scale, values)


@elementwise(np.float64, _normals)
def _normal(rng: Any, loc: float, scale: float) -> float:
    require_scale(scale)
    return rng.variate(laws.Normal(laws.NORMAL, float(loc), float(scale)))


@inline
def require_width(width: float) -> None:
    if not width >= 0:
        raise ValueError("rng.uniform(low, high) was called with high < low, or with NaN")


@inline
def require_scale(scale: float) -> None:
    if scale < 0:
        raise ValueError("rng.normal(loc, scale) was called with scale < 0")


@elementwise(np.float64)
def _exponential(rng: Any, scale: float, unused: int) -> float:
    if not scale >= 0:
        raise ValueError("rng.exponential(scale) was called with scale < 0, or with NaN")
    return rng.variate(laws.Exponential(laws.EXPONENTIAL, -0.0, float(scale)))


# A sampler that rejects draws would never accept one for a NaN.


@elementwise(np.float64)
def _gamma(rng: Any, shape: float, scale: float) -> float:
    if not (0 <= shape < np.inf and scale >= 0):
        raise ValueError("rng.gamma(shape, scale) needs a finite shape >= 0, and scale >= 0")
    return rng.variate(laws.Gamma(laws.GAMMA, float(shape), float(scale)))


@elementwise(np.float64)
def _beta(rng: Any, a: float, b: float) -> float:
    if not (0 < a < np.inf and 0 < b < np.inf):
        raise ValueError("rng.beta(a, b) needs finite a > 0 and b > 0")
    return rng.variate(laws.Beta(laws.BETA, float(a), float(b)))


@elementwise(np.int64)
def _poisson(rng: Any, lam: float, unused: int) -> int:
    if not 0 <= lam <= _LARGEST_MEAN:
        raise ValueError("rng.poisson(lam) needs lam from 0 to 1e18")
    return rng.variate(laws.Poisson(laws.POISSON, float(lam), 0.0))


@elementwise(np.int64)
def _binomial(rng: Any, n: int, p: float) -> int:
    if not (n >= 0 and n == i64(n) and 0 <= p <= 1):
        raise ValueError("rng.binomial(n, p) needs a whole n >= 0, and p from 0 to 1")
    return rng.variate(laws.Binomial(laws.BINOMIAL, i64(n), float(p)))


@inline
def pick_index(rng: Any, n: int, p: Any, total: float) -> int:
    """An index below n, with the probabilities `p` or else uniformly."""
    if p is None:
        return rng.next_below(n)
    return rng.next_weighted(p, total)


@by_types
def _chosen(rng: Any, items: Any, p: Any, total: Any) -> Any:
    """The index of a random item. A list of numbers is a law of its own, as `tape.py` needs."""
    is_range = isinstance(items, types.RangeType)
    is_flat = is_range or (getattr(items, "ndim", 1) == 1 and items.dtype in _NUMBERS)
    if is_flat and not (is_range and p == types.none):
        return lambda rng, items, p, total: rng.choose_index(items, p, total)
    if p == types.none:
        return lambda rng, items, p, total: _integer(rng, 0, len(items), None)
    return lambda rng, items, p, total: rng.choose_index(range(len(items)), p, total)


@by_types
def _shuffle(rng: Any, x: Any) -> Any:
    def by_fisher_and_yates(rng: Any, x: Any) -> None:
        for i in range(len(x) - 1, 0, -1):
            j = _integer(rng, 0, i + 1, None)
            x[i], x[j] = x[j], x[i]

    return by_fisher_and_yates if getattr(x, "ndim", 1) == 1 else None


@by_types
def _copied(x: Any) -> Any:
    """A new array with the items of x, or with the integers below it."""
    if isinstance(x, types.Integer):
        return lambda x: np.arange(x)
    if isinstance(x, types.RangeType):
        return lambda x: np.arange(x.start, x.stop, x.step)
    return lambda x: np.asarray(x).copy()


def _rows(draw: Callable[..., Any]) -> Callable[..., Any]:
    """Make `draw(rng, a, b)`, which returns a vector like `a`, into `draw(rng, a, b, size)`."""
    one = register_jitable(**ALLOCATING)(draw)

    def many(rng: Any, a: Any, b: Any, size: Any) -> Any:
        rows = np.empty((size, len(a)))
        for k in range(size):
            for i, value in enumerate(one(rng, a, b)):
                rows[k, i] = value
        return rows

    @by_types
    def either(rng: Any, a: Any, b: Any, size: Any) -> Any:
        return (lambda rng, a, b, size: one(rng, a, b)) if size == types.none else many

    return either


@_rows
def _dirichlet(rng: Any, alpha: Any, unused: int) -> np.ndarray:
    """Gamma numbers over their sum. Where all could underflow, each takes a beta share instead."""
    values = np.empty(len(alpha))
    later = 0.0
    for i in range(len(alpha) - 1, -1, -1):
        if not 0 <= alpha[i] < np.inf:
            raise ValueError("rng.dirichlet(alpha) needs finite numbers, none negative")
        values[i] = later
        later += alpha[i]
    if not later:
        raise ValueError("rng.dirichlet(alpha) needs a number above 0")
    if alpha.max() >= _SMALL_SHAPE:
        for i in range(len(alpha)):
            values[i] = _gamma(rng, alpha[i], 1.0, None)
        return values / values.sum()
    left = 1.0
    for i in range(len(alpha)):
        is_shared = alpha[i] * values[i] > 0
        share = _beta(rng, alpha[i], values[i], None) if is_shared else 1.0 * (alpha[i] > 0)
        values[i] = left * share
        left *= 1 - share
    return values


@_rows
def _multivariate_normal(rng: Any, mean: Any, cov: Any) -> np.ndarray:
    """With cov = L D L', for a unit triangular L, this is L times independent normal numbers.

    Their means make up for L. So two copies with one covariance can be given the same value.
    """
    n = len(mean)
    if cov.shape != (n, n):
        raise ValueError("rng.multivariate_normal needs a square cov, as wide as the mean")
    factor = np.zeros((n, n))  # column k belongs to the k-th entry that is taken
    rest = np.empty(n)  # each entry's variance, given those that were taken
    values = np.empty(n)  # at first, each entry's mean less its part from those
    loc = np.empty(n)
    scales = np.empty(n)
    for i in range(n):
        rest[i] = cov[i, i]
        values[i] = mean[i]
    for k in range(n):
        # Taking the largest variance first keeps rounding small, and no factor above 1.
        taken = rest.argmax()
        variance = rest[taken] if rest[taken] > _ROUNDED * n * cov[taken, taken] else 0.0
        if not rest[taken] >= -_SLACK * abs(cov[taken, taken]):
            raise ValueError(_NO_COVARIANCE)
        scales[k] = np.sqrt(variance)
        loc[k] = values[taken]
        factor[taken, k] = 1.0
        rest[taken] = -np.inf
        for i in range(n):
            if rest[i] == -np.inf:
                continue
            shared = float(cov[i, taken])
            for j in range(k):
                shared -= factor[i, j] * factor[taken, j] * scales[j] ** 2
            slack = _SLACK * np.sqrt(abs(cov[i, i] * cov[taken, taken]))
            if abs(cov[i, taken] - cov[taken, i]) > slack or (abs(shared) > slack and not variance):
                raise ValueError(_NO_COVARIANCE)
            factor[i, k] = shared / variance if variance else 0.0
            rest[i] -= factor[i, k] * shared
            values[i] -= factor[i, k] * loc[k]
    rng.fill_normals(loc, scales, rest)
    for i in range(n):
        values[i] = 0.0
        for k in range(n):
            values[i] += factor[i, k] * rest[k]
    return values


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
def item(a: Any, i: Any) -> Any:
    if isinstance(a, types.RangeType):
        return lambda a, i: a.start + i * a.step
    return lambda a, i: a[i]
