"""Distributions on a finite set, their distance and their couplings.

A distribution is a vector of probabilities. A coupling of mu and nu is a matrix of joint
probabilities whose rows sum to mu and whose columns sum to nu.

A Series, a dict or a DataFrame is read by label, and gives probability 0 to an outcome that it
leaves out. The outcomes of a plain vector or matrix are 0, 1, 2 and so on.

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

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from engine.data.matrices import Labels, distinct_labels
from engine.support import arguments

__all__ = ["is_coupling", "optimal_coupling", "sample_coupling", "tv_distance", "tv_event"]

_TOLERANCE = 1e-6  # on a total of 1; float32 input passes


def as_distribution(name: str, value: Any, outcomes: Sequence[Any] | None = None) -> np.ndarray:
    """Check probabilities, and return them in the order of `outcomes`, with a sum of 1."""
    labels = _labels(value)
    size = len(outcomes) if labels is None and outcomes is not None else None
    if isinstance(value, Mapping):
        value = list(value.values())
    try:
        law = np.array(value, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} is not a vector of numbers: pass probabilities") from None
    if law.ndim != 1 or size not in (None, len(law)):
        wanted = "a vector of" if size is None else f"{size:,}"
        raise ValueError(f"{name} has shape {law.shape}: pass {wanted} probabilities")
    if not (valid := law >= 0).all():
        place = int(valid.argmin())
        where = place if labels is None else labels[place]
        raise ValueError(f"{name}[{where!r}]={law[place]} is not valid: pass probabilities")
    if not abs(law.sum() - 1) <= _TOLERANCE:
        raise ValueError(f"{name} sums to {law.sum():.9g}: pass probabilities that sum to 1")
    if labels is not None and outcomes is not None:
        law = np.bincount(_places(name, labels, outcomes), law, len(outcomes)).astype(float)
    return law / law.sum()


def tv_distance(mu: ArrayLike, nu: ArrayLike) -> float:
    """Return the total variation distance, max_A |mu(A) - nu(A)| = sum_x |mu(x) - nu(x)| / 2.

    Returns
    -------
    float
        From 0 for equal laws to 1 for laws that share no outcome.

    Examples
    --------
    >>> tv_distance([0.5, 0.5, 0], [0.25, 0.25, 0.5])
    0.5
    >>> tv_distance({"a": 0.75, "b": 0.25}, {"b": 0.25, "a": 0.75})
    0.0
    """
    mu, nu, _ = _pair(mu, nu)
    return min(float(np.abs(mu - nu).sum() / 2), 1.0)


def tv_event(mu: ArrayLike, nu: ArrayLike) -> np.ndarray:
    """Return the outcomes of A = {x: mu(x) > nu(x)}, for which mu(A) - nu(A) is the distance.

    Returns
    -------
    numpy.ndarray
        Labels, or indices if the distributions have none.

    Examples
    --------
    >>> tv_event([0.5, 0.5, 0], [0.25, 0.25, 0.5]).tolist()
    [0, 1]
    """
    mu, nu, labels = _pair(mu, nu)
    return _named(np.flatnonzero(mu > nu), labels)


def optimal_coupling(mu: ArrayLike, nu: ArrayLike) -> Any:
    """Return a coupling with P(X != Y) = TV(mu, nu), the least that the coupling lemma allows.

    Its diagonal is min(mu, nu). Elsewhere it is (mu - nu)+(x) (nu - mu)+(y) / TV(mu, nu), or 0
    if mu = nu. Two labelled distributions give a DataFrame.

    Returns
    -------
    numpy.ndarray or pandas.DataFrame
        The joint probabilities, with a row for each outcome of `mu`.

    References
    ----------
    Levin and Peres (2017), Markov Chains and Mixing Times, second edition.

    Examples
    --------
    >>> optimal_coupling([0.5, 0.5], [0.25, 0.75])
    array([[0.25, 0.25],
           [0.  , 0.5 ]])
    """
    mu, nu, labels = _pair(mu, nu)
    joint = maximal_joint(mu, nu, np.eye(len(mu), dtype=bool))
    if labels is None:
        return joint
    import pandas as pd

    return pd.DataFrame(joint, list(labels), list(labels))


def maximal_joint(mu: np.ndarray, nu: np.ndarray, same: np.ndarray) -> np.ndarray:
    """`optimal_coupling` for stacks of unchecked laws; `same` pairs off their equal outcomes."""
    common = np.minimum(mu[..., :, None], nu[..., None, :]) * same
    left, right = mu - common.sum(axis=-1), nu - common.sum(axis=-2)
    total = right.sum(axis=-1, keepdims=True)
    return common + left[..., :, None] * (right / np.where(total > 0, total, 1))[..., None, :]


def is_coupling(joint: ArrayLike, mu: ArrayLike, nu: ArrayLike, *, atol: float = 1e-9) -> bool:
    """Return whether `joint` is non-negative, with row sums mu and column sums nu within `atol`.

    Parameters
    ----------
    atol : float
        How far a sum may be from its probability.

    Returns
    -------
    bool

    Examples
    --------
    >>> is_coupling([[0.5, 0], [0, 0.5]], [0.5, 0.5], [0.25, 0.75])
    False
    """
    atol = arguments.finite("atol", atol)
    joint, rows, columns = _as_matrix(joint)
    mu, row_places = _marginal("mu", mu, rows, joint.shape[0])
    nu, column_places = _marginal("nu", nu, columns, joint.shape[1])
    if joint.shape != (len(row_places), len(column_places)) or not (joint >= -atol).all():
        return False
    mu[row_places] -= joint.sum(axis=1)
    nu[column_places] -= joint.sum(axis=0)
    return bool(np.abs(np.concatenate([mu, nu])).max() <= atol)


def sample_coupling(joint: ArrayLike, n: int, *, rng: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Return n independent pairs with P(X = x, Y = y) = joint[x, y], as the arrays X and Y.

    Parameters
    ----------
    n : int
        The number of pairs.

    Returns
    -------
    tuple of numpy.ndarray
        X and Y, each of length n.

    Examples
    --------
    >>> x, y = sample_coupling([[0, 0.5], [0.5, 0]], 100, rng=0)
    >>> bool((x != y).all())
    True
    """
    joint, rows, columns = _as_matrix(joint)
    law = as_distribution("joint.flat", joint.ravel())
    cells = np.random.default_rng(rng).choice(len(law), arguments.whole("n", n), p=law)
    x, y = np.divmod(cells, joint.shape[1])
    return _named(x, rows), _named(y, columns)


def _labels(value: Any) -> Labels | None:
    """The outcomes of a Series or a dict."""
    if isinstance(value, Mapping):
        return tuple(value)
    return distinct_labels(value.index, len(value)) if hasattr(value, "iloc") else None


def _places(name: str, labels: Labels, outcomes: Sequence[Any]) -> list[int]:
    place = {outcome: i for i, outcome in enumerate(outcomes)}
    if strangers := [label for label in labels if label not in place]:
        raise ValueError(
            f"{name} has the label {strangers[0]!r}, which is not a state (those are "
            f"{outcomes[0]!r} and so on): label both alike, or pass a list to match by position"
        )
    return [place[label] for label in labels]


def _union(first: Labels, second: Labels) -> Labels:
    """All outcomes of two labelled distributions, unless they seem to be named in two ways."""
    texts = [{isinstance(label, str) for label in labels} for labels in (first, second)]
    if texts[0].isdisjoint(texts[1]):
        raise ValueError(
            f"only one of the outcomes {first[0]!r} and {second[0]!r} is text: label both alike"
        )
    return tuple(dict.fromkeys(first + second))


def _named(places: np.ndarray, labels: Labels | None) -> np.ndarray:
    if labels is None:
        return places
    whole = all(type(label) is int for label in labels)
    return (np.array(labels) if whole else np.fromiter(labels, object))[places]


def _pair(mu: ArrayLike, nu: ArrayLike) -> tuple[np.ndarray, np.ndarray, Labels | None]:
    """Two distributions on the same outcomes, and the labels of those if both have labels."""
    sizes = len(as_distribution("mu", mu)), len(as_distribution("nu", nu))
    first, second = _labels(mu), _labels(nu)
    labels = _union(first, second) if first and second else None
    outcomes = labels or range(sizes[1] if first else sizes[0])
    return as_distribution("mu", mu, outcomes), as_distribution("nu", nu, outcomes), labels


def _marginal(name: str, law: Any, side: Labels | None, size: int) -> tuple[np.ndarray, list[int]]:
    """A distribution, and the place in it of each row (or each column) of a joint matrix."""
    own = _labels(law)
    length = len(as_distribution(name, law))
    outcomes = _union(side, own) if side and own else range(size if own else length)
    places = _places("joint", side, outcomes) if side else list(range(len(outcomes)))
    return as_distribution(name, law, outcomes), places


def _as_matrix(joint: Any) -> tuple[np.ndarray, Labels | None, Labels | None]:
    """A joint law's numbers, and the labels of its rows and of its columns."""
    try:
        matrix = np.asarray(joint, np.float64)
    except (TypeError, ValueError):
        raise ValueError("joint is not an array of numbers: pass a dense matrix") from None
    if matrix.ndim != 2:
        raise ValueError(f"joint has shape {matrix.shape}: pass a matrix of probabilities")
    if hasattr(joint, "iloc"):
        return matrix, _labels(joint), _labels(joint.T)
    return matrix, None, None
