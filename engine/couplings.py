"""Couplings of two laws, to write a `coupled_step` with.

Each takes `rng` first, and returns a pair (x, y) in which x has the first law and y the second.
They are maximal: x equals y with probability 1 - TV, and y is then a copy of x, so no rounding
can hide a meeting. They work in a compiled step, and in plain Python with a NumPy generator.

References
----------
Jacob, O'Leary and Atchadé (2020), Unbiased Markov chain Monte Carlo methods with couplings.

Bou-Rabee, Eberle and Zimmer (2020), Coupling and convergence for Hamiltonian Monte Carlo.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba.extending import overload, register_jitable

from engine._kernels.chains.custom.elementwise import ALLOCATING, entry

__all__ = ["categorical", "gamma", "maximal", "normal", "reflection"]

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: Any = {**ALLOCATING, "boundscheck": True}
_MOST_REJECTIONS = 10**9  # two true densities need more with probability under 4e-10
_LEAST = 5e-324  # the least positive number


def _compilable(function: F) -> F:
    return register_jitable(**_OPTIONS)(function)


def _by_entry(couple: F) -> F:
    """Let a coupling with four numbers take 1-D arrays for any of them."""
    one = _compilable(couple)

    def many(rng: Any, a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any]:
        x = np.empty(len(a + b + c + d))
        y = np.empty(len(x))
        for i in range(len(x)):
            x[i], y[i] = one(rng, entry(a, i), entry(b, i), entry(c, i), entry(d, i))
        return x, y

    def either(rng: Any, a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any]:
        if any(map(np.ndim, (a, b, c, d))):
            return many(rng, *np.broadcast_arrays(a, b, c, d))
        return one(rng, a, b, c, d)

    @overload(either, strict=False, jit_options=_OPTIONS)
    def resolve(rng: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
        if any(hasattr(kind, "ndim") for kind in (a, b, c, d)):
            return many
        return lambda rng, a, b, c, d: one(rng, a, b, c, d)

    return cast(F, either)


@_compilable
def maximal(rng: Any, draw: Any, log_density: Any, law_x: Any, law_y: Any) -> tuple[Any, Any]:
    """Couple any two laws of one family, by rejection.

    Parameters
    ----------
    rng : generator
    draw : function
        ``draw(rng, law)`` returns a number or an array.
    log_density : function
        ``log_density(value, law)``. It must be normalised, up to a term that both laws share.
    law_x, law_y : number, array or tuple
        The parameters of the two laws.

    Returns
    -------
    tuple
        The pair (x, y), each of the kind that `draw` returns.

    Examples
    --------
    >>> def draw(rng, rate):
    ...     return rng.exponential(1 / rate)
    >>> def log_density(value, rate):
    ...     return math.log(rate) - rate * value
    >>> x, y = maximal(np.random.default_rng(0), draw, log_density, 2.0, 2.0)
    >>> x == y
    True
    """
    x = draw(rng, law_x)
    # Minus an exponential variate is the logarithm of a uniform one.
    if -rng.exponential() <= _log_ratio(log_density(x, law_x), log_density(x, law_y)):
        return x, 1 * x
    for _ in range(_MOST_REJECTIONS):
        y = draw(rng, law_y)
        if -rng.exponential() > _log_ratio(log_density(y, law_y), log_density(y, law_x)):
            return x, y
    raise ValueError("couplings.maximal rejects every draw: normalise log_density")


@_compilable
def _log_ratio(own: float, other: float) -> float:
    """The log of another law's density over that of the law which was drawn from."""
    if not (abs(own) < np.inf and other < np.inf):
        raise ValueError("a coupling met a log density that is NaN, or infinite at its own draw")
    return other - own


@_compilable
def normal(rng: Any, loc_x: Any, scale_x: Any, loc_y: Any, scale_y: Any) -> tuple[Any, Any]:
    """Couple two normal laws on the line, given each one's mean and standard deviation.

    Arrays are coupled entry by entry. Unequal draws are independent: for proposals of one scale,
    `reflection` meets sooner.

    Returns
    -------
    tuple
        The pair (x, y): two numbers, or two arrays.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> pairs = [normal(rng, 0.0, 1.0, 1.0, 2.0) for _ in range(10_000)]
    >>> round(np.mean([x == y for x, y in pairs]).item(), 1)
    0.6
    """
    return _normal(rng, loc_x, scale_x, loc_y, scale_y)


@_by_entry
def _normal(rng: Any, loc_x: float, scale_x: float, loc_y: float, scale_y: float) -> Any:
    if not (abs(loc_x - loc_y) < np.inf and 0 < scale_x < np.inf and 0 < scale_y < np.inf):
        raise ValueError("couplings.normal needs finite means, and finite scales above 0")
    law_x = float(loc_x), float(scale_x), 0.0
    law_y = float(loc_y), float(scale_y), math.log(scale_x / scale_y)
    return maximal(rng, _draw_normal, _log_normal, law_x, law_y)


@_compilable
def _draw_normal(rng: Any, law: tuple[float, ...]) -> float:
    return rng.normal(law[0], law[1])


@_compilable
def _log_normal(value: float, law: tuple[float, ...]) -> float:
    loc, scale, constant = law
    return constant - ((value - loc) / scale) ** 2 / 2


@_compilable
def gamma(rng: Any, shape_x: Any, scale_x: Any, shape_y: Any, scale_y: Any) -> tuple[Any, Any]:
    """Couple two gamma laws, given each one's shape and scale. The scale is 1 / rate.

    Arrays are coupled entry by entry. The reciprocals of the pair couple two inverse gamma laws.

    Returns
    -------
    tuple
        The pair (x, y): two numbers, or two arrays.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> pairs = [gamma(rng, 3.0, 1.0, 3.0, 1 / 1.5) for _ in range(10_000)]
    >>> round(np.mean([x == y for x, y in pairs]).item(), 1)
    0.7
    """
    return _gamma(rng, shape_x, scale_x, shape_y, scale_y)


@_by_entry
def _gamma(rng: Any, shape_x: float, scale_x: float, shape_y: float, scale_y: float) -> Any:
    is_valid = 0 < shape_x < np.inf and 0 < shape_y < np.inf
    if not (is_valid and 0 < scale_x < np.inf and 0 < scale_y < np.inf):
        raise ValueError("couplings.gamma needs finite shapes and scales above 0")
    # Both log densities leave out every term of the first one except -value / scale.
    power = float(shape_y - shape_x)
    constant = shape_x * math.log(scale_x / scale_y)
    if power != 0:
        constant += math.lgamma(shape_x) - math.lgamma(shape_y) - power * math.log(scale_y)
    law_x = float(shape_x), float(scale_x), 0.0, 0.0
    law_y = float(shape_y), float(scale_y), power, constant
    return maximal(rng, _draw_gamma, _log_gamma, law_x, law_y)


@_compilable
def _draw_gamma(rng: Any, law: tuple[float, ...]) -> float:
    return rng.gamma(law[0], law[1])


@_compilable
def _log_gamma(value: float, law: tuple[float, ...]) -> float:
    shape, scale, power, constant = law
    if power == 0:
        return constant - value / scale
    if value == 0:  # a tiny shape often underflows: compare the probabilities of that
        return constant + power * math.log(_LEAST) + math.log1p(-power / shape)
    return constant + power * math.log(value) - value / scale


@_compilable
def categorical(rng: Any, p: Any, q: Any) -> tuple[int, int]:
    """Couple two laws on 0, 1, ..., n - 1, given as weights that need not sum to 1.

    Returns
    -------
    tuple of int
        An index drawn by the weights `p`, and one drawn by `q`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> pairs = [categorical(rng, [5, 3, 2], [2, 2, 6]) for _ in range(10_000)]
    >>> round(np.mean([x == y for x, y in pairs]).item(), 1)
    0.6
    """
    if len(p) != len(q):
        raise ValueError("couplings.categorical needs two laws of one length")
    law_x = _normalised(np.asarray(p))
    law_y = _normalised(np.asarray(q))
    x = rng.choice(len(law_x), p=law_x)
    if rng.random() * law_x[x] < law_y[x]:
        return x, x
    rest = np.maximum(law_y - law_x, 0.0)
    if rest.sum() == 0:  # the laws differ by rounding alone
        return x, x
    return x, rng.choice(len(rest), p=rest / rest.sum())


@_compilable
def _normalised(weights: np.ndarray) -> np.ndarray:
    total = weights.sum()
    if not (0 < total < np.inf and weights.min() >= 0):
        raise ValueError("couplings.categorical needs finite weights, none negative, not all 0")
    return weights / total


def reflection(rng: Any, loc_x: Any, loc_y: Any, scale: Any = 1.0) -> tuple[Any, Any]:
    """Couple two normal laws with one covariance. Unequal draws are mirror images.

    With one shared uniform number for both acceptances, this couples Metropolis and MALA.

    Parameters
    ----------
    rng : generator
    loc_x, loc_y : number or 1-D array
        The means.
    scale : number, 1-D array or 2-D array
        The standard deviation of all coordinates or of each, or the lower triangular factor
        ``np.linalg.cholesky(covariance)``.

    Returns
    -------
    tuple
        The pair (x, y): two numbers, or two arrays.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> pairs = [reflection(rng, np.zeros(2), np.array([1, 2]), 2.0) for _ in range(10_000)]
    >>> round(np.mean([(x == y).all() for x, y in pairs]).item(), 1)
    0.6
    """
    reflect = _reflection_for(np.ndim(loc_x), np.ndim(scale))
    return reflect(rng, *(np.asarray(value, float)[()] for value in (loc_x, loc_y, scale)))


@overload(reflection, strict=False, jit_options=_OPTIONS)
def _compiled_reflection(rng: Any, loc_x: Any, loc_y: Any, scale: Any = 1.0) -> Any:
    reflect = _reflection_for(getattr(loc_x, "ndim", 0), getattr(scale, "ndim", 0))
    return lambda rng, loc_x, loc_y, scale=1.0: reflect(rng, loc_x, loc_y, scale)


def _reflection_for(loc_axes: int, scale_axes: int) -> Callable[..., tuple[Any, Any]]:
    if not loc_axes:
        return _reflect_number
    return _reflect_by_factor if scale_axes == 2 else _reflect_by_scales


@_compilable
def _is_shared(rng: Any, along: float, square: float) -> bool:
    """Draw whether y takes x's value.

    `along` is z . g and `square` is g . g, where z is the standard noise, and g is the difference
    of the means in units of the scale.
    """
    if not square < np.inf:
        raise ValueError("couplings.reflection needs finite means, and finite scales above 0")
    return -rng.exponential() <= -along - square / 2


@_compilable
def _reflect_number(rng: Any, loc_x: float, loc_y: float, scale: float) -> tuple[float, float]:
    noise = rng.standard_normal()
    gap = (loc_x - loc_y) / scale if 0 < scale < np.inf else np.nan
    x = loc_x + scale * noise
    if _is_shared(rng, noise * gap, gap * gap):
        return x, x
    return x, loc_y - scale * noise


@_compilable
def _reflect_by_scales(rng: Any, loc_x: Any, loc_y: Any, scale: Any) -> tuple[Any, Any]:
    noise = rng.standard_normal(len(loc_x))
    return _mirrored(rng, loc_x, loc_y, scale * noise, noise, (loc_x - loc_y) / scale)


@_compilable
def _reflect_by_factor(rng: Any, loc_x: Any, loc_y: Any, factor: Any) -> tuple[Any, Any]:
    n = len(loc_x)
    if factor.shape != (n, n):
        raise ValueError("couplings.reflection needs a square factor, as wide as the means")
    noise = rng.standard_normal(n)
    move = np.zeros(n)
    gap = np.empty(n)
    for i in range(n):  # multiply the noise by the factor, and divide the gap by it
        rest = loc_x[i] - loc_y[i]
        for j in range(i):
            if factor[j, i] != 0:
                raise ValueError("couplings.reflection needs np.linalg.cholesky(covariance)")
            move[i] += factor[i, j] * noise[j]
            rest -= factor[i, j] * gap[j]
        move[i] += factor[i, i] * noise[i]
        gap[i] = rest / factor[i, i]
    return _mirrored(rng, loc_x, loc_y, move, noise, gap)


@_compilable
def _mirrored(rng: Any, loc_x: Any, loc_y: Any, move: Any, noise: Any, gap: Any) -> tuple[Any, Any]:
    """The pair in which x makes this `move`. `noise` and `gap` are in units of the scale."""
    if len(loc_x) != len(loc_y):
        raise ValueError("couplings.reflection needs two means of one length")
    along = 0.0
    square = 0.0
    for i in range(len(gap)):
        along += noise[i] * gap[i]
        square += gap[i] * gap[i] if abs(move[i]) < np.inf else np.nan
    is_shared = _is_shared(rng, along, square)
    shift = 0.0 if is_shared else 2 * along / square
    x = np.empty(len(gap))
    y = np.empty(len(gap))
    for i in range(len(gap)):
        x[i] = loc_x[i] + move[i]
        y[i] = x[i] if is_shared else loc_y[i] + move[i] - shift * (loc_x[i] - loc_y[i])
    return x, y
