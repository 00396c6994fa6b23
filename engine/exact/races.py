"""The joint law of two draws by an exponential race, which share a variate E_k for each outcome."""

import itertools

import numpy as np


def race_joint(mu: np.ndarray, nu: np.ndarray) -> np.ndarray:
    """Entry (row, i, j): the probability that E_k / mu_k is least at i, and E_k / nu_k at j.

    Given t = E_j / E_i, each E_k must exceed E_i times the greater of mu_k / mu_i and
    t nu_k / nu_j. With S(t) the sum of those, t has the density 1 / S(t)**2 from mu_j / mu_i to
    nu_j / nu_i. Here t is written as an angle, so that zeros and tiny entries cannot overflow.
    """
    joint = np.zeros((*mu.shape, mu.shape[1]))
    angles = np.arctan2(mu, nu)
    order = np.argsort(angles, axis=1)
    # Outcomes are sorted by mu_k / nu_k. Past each, one more term of S is nu's and not mu's.
    p = np.take_along_axis(mu, order, axis=1)
    r = np.take_along_axis(nu, order, axis=1)
    size = np.hypot(p, r)
    sines = np.divide(p, size, out=np.zeros_like(p), where=size > 0)
    cosines = np.divide(r, size, out=np.ones_like(r), where=size > 0)
    sums = np.maximum(p[:, None] * cosines[..., None], r[:, None] * sines[..., None]).sum(axis=2)
    spans = sines[:, 1:] * cosines[:, :-1] - sines[:, :-1] * cosines[:, 1:]
    integrals = np.cumsum(np.pad(spans / (sums[:, 1:] * sums[:, :-1]), [(0, 0), (1, 0)]), axis=1)
    rows = np.arange(len(mu))
    for j, i in itertools.combinations(range(mu.shape[1]), 2):
        between = (integrals[:, i] - integrals[:, j]).clip(min=0)
        joint[rows, order[:, i], order[:, j]] = p[:, i] * r[:, j] * between
    joint[rows[:, None], order, order] = p * cosines / sums
    return joint
