"""Distributions on a finite set, their distance and their couplings.

A distribution is a vector of probabilities. A coupling of mu and nu is a matrix of joint
probabilities whose rows sum to mu and whose columns sum to nu.

Examples
--------
A fair coin and one that shows heads a third of the time can agree in five tosses out of six.
Tossed independently, they agree in three.

>>> fair, bent = [1 / 2, 1 / 2], [1 / 3, 2 / 3]
>>> round(6 * tv_distance(fair, bent), 12)
1.0
>>> 6 * optimal_coupling(fair, bent)
array([[2., 1.],
       [0., 3.]])
>>> independent = np.outer(fair, bent)
>>> is_coupling(independent, fair, bent), float(6 * independent.trace())
(True, 3.0)
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from engine import checks

_TOLERANCE = 1e-6  # on a total of 1; float32 input passes


def as_distribution(name: str, value: Any, size: int | None = None) -> np.ndarray:
    """Check a vector of probabilities, and return it in float64 with a sum of 1."""
    try:
        law = np.array(value, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} is not a vector of numbers: pass probabilities") from None
    if law.ndim != 1 or size not in (None, len(law)):
        wanted = "a vector of" if size is None else f"{size:,}"
        raise ValueError(f"{name} has shape {law.shape}: pass {wanted} probabilities")
    if not (valid := law >= 0).all():
        place = int(valid.argmin())
        raise ValueError(f"{name}[{place}]={law[place]} is not valid: pass probabilities")
    if not abs(law.sum() - 1) <= _TOLERANCE:
        raise ValueError(f"{name} sums to {law.sum():.9g}: pass probabilities that sum to 1")
    return law / law.sum()


def tv_distance(mu: ArrayLike, nu: ArrayLike) -> float:
    """Return the total variation distance, max_A |mu(A) - nu(A)| = sum_x |mu(x) - nu(x)| / 2.

    Examples
    --------
    >>> tv_distance([0.5, 0.5, 0], [0.25, 0.25, 0.5])
    0.5
    """
    mu, nu = _pair(mu, nu)
    return min(float(np.abs(mu - nu).sum() / 2), 1.0)


def tv_event(mu: ArrayLike, nu: ArrayLike) -> np.ndarray:
    """Return the outcomes of A = {x: mu(x) > nu(x)}, for which mu(A) - nu(A) is the distance.

    Examples
    --------
    >>> tv_event([0.5, 0.5, 0], [0.25, 0.25, 0.5]).tolist()
    [0, 1]
    """
    mu, nu = _pair(mu, nu)
    return np.flatnonzero(mu > nu)


def optimal_coupling(mu: ArrayLike, nu: ArrayLike) -> np.ndarray:
    """Return a coupling with P(X != Y) = TV(mu, nu), the least that the coupling lemma allows.

    Its diagonal is min(mu, nu). Elsewhere it is (mu - nu)+(x) (nu - mu)+(y) / TV(mu, nu), or 0
    if mu = nu.

    Examples
    --------
    >>> optimal_coupling([0.5, 0.5], [0.25, 0.75])
    array([[0.25, 0.25],
           [0.  , 0.5 ]])
    """
    mu, nu = _pair(mu, nu)
    return maximal_joint(mu, nu, np.eye(len(mu), dtype=bool))


def maximal_joint(mu: np.ndarray, nu: np.ndarray, same: np.ndarray) -> np.ndarray:
    """`optimal_coupling` for stacks of unchecked laws; `same` pairs off their equal outcomes."""
    common = np.minimum(mu[..., :, None], nu[..., None, :]) * same
    left, right = mu - common.sum(axis=-1), nu - common.sum(axis=-2)
    total = right.sum(axis=-1, keepdims=True)
    return common + left[..., :, None] * (right / np.where(total > 0, total, 1))[..., None, :]


def is_coupling(joint: ArrayLike, mu: ArrayLike, nu: ArrayLike, *, atol: float = 1e-9) -> bool:
    """Return whether `joint` is non-negative, with row sums mu and column sums nu within `atol`.

    Examples
    --------
    >>> is_coupling([[0.5, 0], [0, 0.5]], [0.5, 0.5], [0.25, 0.75])
    False
    """
    mu, nu = as_distribution("mu", mu), as_distribution("nu", nu)
    joint, atol = _as_matrix(joint), checks.finite("atol", atol)
    if joint.shape != (len(mu), len(nu)) or not (joint >= -atol).all():
        return False
    misses = np.concatenate([joint.sum(axis=1) - mu, joint.sum(axis=0) - nu])
    return bool(np.abs(misses).max() <= atol)


def sample_coupling(joint: ArrayLike, n: int, *, rng: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Return n independent pairs with P(X = x, Y = y) = joint[x, y], as the arrays X and Y.

    Examples
    --------
    >>> x, y = sample_coupling([[0, 0.5], [0.5, 0]], 100, rng=0)
    >>> bool((x != y).all())
    True
    """
    joint = _as_matrix(joint)
    law = as_distribution("joint.flat", joint.ravel())
    cells = np.random.default_rng(rng).choice(len(law), checks.whole("n", n), p=law)
    return np.divmod(cells, joint.shape[1])


def _pair(mu: ArrayLike, nu: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    first = as_distribution("mu", mu)
    return first, as_distribution("nu", nu, len(first))


def _as_matrix(joint: ArrayLike) -> np.ndarray:
    try:
        matrix = np.asarray(joint, np.float64)
    except (TypeError, ValueError):
        raise ValueError("joint is not an array of numbers: pass a dense matrix") from None
    if matrix.ndim != 2:
        raise ValueError(f"joint has shape {matrix.shape}: pass a matrix of probabilities")
    return matrix
