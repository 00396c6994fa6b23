"""What a *folded* draw becomes: `x + s * rng.standard_normal(d)` is drawn as `rng.normal(x, s)`.

As written, both copies would draw from one law, and could only share the noise. Once folded they
draw from two, and can be given one value. `rewriting.py` replaces the draw and the arithmetic on it
by these functions. They pass on the `parts` (loc, scale, shape) of a draw that is not made yet.
"""

import operator
from typing import Any

import numpy as np
from numba import types
from numba.extending import register_jitable

from . import laws
from .elementwise import ALLOCATING, by_types, entry, shape_of
from .variates import require_scale, require_width

_compilable = register_jitable(**ALLOCATING)
_dividing = register_jitable(**ALLOCATING | {"error_model": "python"})  # as the user's code does


# Arrays in the parts are always new ones, since the user's may change before the draw is made.


@_compilable
def _normal(loc: Any = -0.0, scale: Any = 1.0, size: Any = None) -> Any:
    for i in range(np.size(scale)):
        require_scale(entry(scale, i))
    return 1.0 * loc, 1.0 * scale, shape_of(loc, scale, size)


@_compilable
def _uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    shape = shape_of(low, high, size)
    width = 1.0 * (high - low)
    for i in range(np.size(width)):
        require_width(entry(width, i))
    return 1.0 * low, width, shape


@_compilable
def _standard(size: Any = None) -> Any:
    return -0.0, 1.0, shape_of(0, 0, size)


@_compilable
def _correlated(mean: Any, cov: Any) -> Any:
    """The covariance stands in the place of the shape."""
    return 1.0 * np.asarray(mean), 1.0, 1.0 * np.asarray(cov)


@by_types
def _times(loc: Any, c: Any) -> Any:
    """A mean of 0 stays so, even if the factor is infinite."""
    if isinstance(loc, types.Float) and isinstance(c, types.Float):
        return lambda loc, c: loc * c if loc else loc
    return lambda loc, c: loc * c


# By the operator, and by whether the draw is its left operand.
_PLUS = _compilable(lambda parts, c: (parts[0] + c, parts[1], parts[2]))
_TIMES = _compilable(lambda parts, c: (_times(parts[0], c), parts[1] * c, parts[2]))
OPERATIONS = {
    (operator.add, True): _PLUS,
    (operator.add, False): _PLUS,
    (operator.sub, True): _compilable(lambda parts, c: (parts[0] - c, parts[1], parts[2])),
    (operator.sub, False): _compilable(lambda parts, c: (c - parts[0], -parts[1], parts[2])),
    (operator.mul, True): _TIMES,
    (operator.mul, False): _TIMES,
    (operator.truediv, True): _dividing(lambda parts, c: (parts[0] / c, parts[1] / c, parts[2])),
}


def _drawing(law: Any, family: int) -> Any:
    """The function that makes a folded draw from a law of this class."""

    def number(rng: Any, parts: Any) -> Any:
        return rng.variate(law(family, float(parts[0]), float(parts[1])))

    def vector(rng: Any, parts: Any) -> Any:
        loc, scale, (n,) = parts
        broadcast = n
        for length in np.size(loc), np.size(scale):
            if length != 1 and broadcast != 1 and length != broadcast:
                raise ValueError("a draw of rng meets an array of another length")
            broadcast = broadcast if length == 1 else length
        values = np.empty(broadcast)
        if n == len(values):
            fill(rng, loc, scale, values)
            return values
        noise = rng.variate(law(family, -0.0, 1.0))  # one number moves the whole vector
        for i in range(len(values)):
            values[i] = entry(loc, i) + entry(scale, i) * noise
        return values

    @_compilable
    def each(rng: Any, loc: Any, scale: Any, values: np.ndarray) -> None:
        for i in range(len(values)):
            values[i] = rng.variate(law(family, float(entry(loc, i)), float(entry(scale, i))))

    together = _compilable(lambda rng, loc, scale, values: rng.fill_normals(loc, scale, values))
    fill = together if law is laws.Normal else each

    def unfolded(rng: Any, parts: Any) -> Any:
        noise = rng.standard_normal(parts[2]) if family == laws.NORMAL else rng.random(parts[2])
        return parts[0] + parts[1] * noise

    @by_types
    def draw(rng: Any, parts: Any) -> Any:
        *terms, shape = parts.types
        is_real = all(isinstance(getattr(term, "dtype", term), types.Float) for term in terms)
        axes = max(getattr(term, "ndim", 0) for term in terms)
        own_axes = 0 if shape == types.none else shape.count
        # A draw that is broadcast moves many entries by one number, and must stay as it is.
        if not is_real or axes > own_axes or own_axes > 1:
            return unfolded
        return vector if own_axes else number

    return draw


@by_types
def _draw_correlated(rng: Any, parts: Any) -> Any:
    def folded(rng: Any, parts: Any) -> Any:
        return rng.multivariate_normal(parts[0], parts[1] ** 2 * parts[2])

    def unfolded(rng: Any, parts: Any) -> Any:
        return parts[0] + parts[1] * rng.multivariate_normal(np.zeros(len(parts[2])), parts[2])

    is_plain = parts[0].ndim == 1 and parts[0].dtype == parts[1] == types.float64
    return folded if is_plain else unfolded


_NORMAL = _drawing(laws.Normal, laws.NORMAL)
_UNIFORM = _drawing(laws.Uniform, laws.UNIFORM)
# For each method of `rng`: the functions that begin the parts, and that draw from them.
DRAWS = {
    "normal": (_normal, _NORMAL),
    "standard_normal": (_standard, _NORMAL),
    "multivariate_normal": (_correlated, _draw_correlated),
    "uniform": (_uniform, _UNIFORM),
    "random": (_standard, _UNIFORM),
}


@by_types
def stored(target: Any, values: Any) -> Any:
    """The result of `target += ...`, which changes an array in place. Integers cannot hold it."""

    def in_place(target: Any, values: Any) -> Any:
        if target.shape != np.shape(values):
            raise ValueError("a draw of rng is added to an array of another shape")
        for i in range(target.size):
            target.flat[i] = entry(values, i)
        return target

    if not isinstance(target, types.Array):
        return lambda target, values: values
    return None if isinstance(target.dtype, types.Integer) else in_place
