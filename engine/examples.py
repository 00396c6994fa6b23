"""Custom chains, to run or to copy."""

import math
from typing import Any

import numpy as np

from engine.chains import shuffle
from engine.chains.custom.chain import CustomChain
from engine.support import arguments

__all__ = [
    "exclusion",
    "hmc",
    "lazy_cycle",
    "lozenge_tilings",
    "mala",
    "metropolis",
    "pumps",
    "random_to_top",
]


def lazy_cycle(n: int) -> CustomChain:
    """Return the lazy walk on a cycle of `n` states. A state is ``[position]``.

    A fair coin picks the one copy that moves, so copies k apart meet after k (n - k) steps on
    average. The automatic coupling meets sooner, but its steps cost far more. `engine.RANDOM` is
    uniform.

    Returns
    -------
    CustomChain

    Examples
    --------
    >>> import engine
    >>> round(engine.meeting_times(lazy_cycle(8), 100_000, x0=[0], y0=[4], rng=0).mean())
    16
    """

    def step(x: np.ndarray, rng: Any, params: Any) -> None:
        move = rng.integers(4)
        x[0] = _around(x[0] + (move == 0) - (move == 1), params[0])

    def coupled_step(x: np.ndarray, y: np.ndarray, rng: Any, params: Any) -> None:
        move = rng.integers(4)
        x[0] = _around(x[0] + (move == 0) - (move == 1), params[0])
        y[0] = _around(y[0] + (move == 2) - (move == 3), params[0])

    def uniform(rng: Any, params: Any) -> np.ndarray:
        return np.full(1, rng.integers(params[0]))

    def distance(x: np.ndarray, params: Any) -> int:
        return min(x[0], params[0] - x[0])

    params = (arguments.whole("n", n, low=2),)
    return CustomChain(
        step, coupled_step, params, initial=uniform, stationary=uniform, statistic=distance
    )


def _around(position: int, n: int) -> int:
    return position + n * (position < 0) - n * (position >= n)


def random_to_top(n: int) -> CustomChain:
    """Return the shuffle that moves a random card to the top. A state lists the cards 0 to n - 1.

    Both decks move the same card, so they agree once every card has been picked. `engine.RANDOM`
    is uniform.

    Returns
    -------
    CustomChain

    Examples
    --------
    >>> import engine
    >>> times = engine.meeting_times(random_to_top(52), 10_000, x0=range(52), rng=0)
    >>> times.tv_bound().steps_to(0.25) < 52 * math.log(52 * 4)
    True
    """

    def shuffled(rng: Any, params: Any) -> np.ndarray:
        return rng.permutation(params[0])

    params = (arguments.whole("n", n, low=1, high=10**7),)
    return CustomChain(shuffle.random_to_top, None, params, initial=shuffled, stationary=shuffled)


def lozenge_tilings(a: int, b: int, c: int) -> CustomChain:
    """Return Glauber dynamics on the lozenge tilings of a hexagon with sides `a`, `b` and `c`.

    A tiling is a plane partition: stacks of 0 to c cubes on an a x b floor, whose heights never
    rise along a row or a column. A state lists them row by row. A step picks a stack, and by a fair
    coin adds a cube or removes one, if that is allowed. The chain is monotone, and its stationary
    law is uniform.

    Parameters
    ----------
    a, b, c : int
        The sides of the hexagon.

    Returns
    -------
    CustomChain

    Examples
    --------
    >>> import engine
    >>> engine.sample(lozenge_tilings(4, 5, 6), 100, rng=0).reshape(100, 4, 5).shape
    (100, 4, 5)
    """

    def flip(x: np.ndarray, rng: Any, params: Any) -> None:
        _, _, c, table = params
        move = rng.integers(len(table))
        stack = np.uint64(move >> 1)
        sign = 2 * (move & 1) - 1
        # It may not pass the two stacks that the table names. At an edge that is the stack itself.
        beside = np.uint64(table[np.uint64(move)] & 0xFFFFFFFF)
        behind = np.uint64(table[np.uint64(move)] >> 32)
        is_free = (beside == stack) | (x[beside] != x[stack])
        is_free &= (behind == stack) | (x[behind] != x[stack])
        x[stack] += sign * (is_free & _is_below(x[stack] + sign, c + 1))

    a, b, c = (arguments.whole(name, n, 1, 1000) for name, n in zip("abc", (a, b, c), strict=True))
    stacks = np.pad(np.arange(a * b).reshape(a, b), 1, "edge")
    lower = stacks[1:-1, 2:] | stacks[2:, 1:-1] << 32
    higher = stacks[1:-1, :-2] | stacks[:-2, 1:-1] << 32
    table = np.stack([lower, higher], axis=2).ravel()
    return CustomChain(flip, None, (a, b, c, table), bottom=0, top=np.full(a * b, c))


def _is_below(i: int, n: int) -> Any:
    """Whether 0 <= i < n, with no branch. Unsigned indices likewise spare a test for i < 0."""
    return np.uint64(i) < np.uint64(n)


def exclusion(n: int, k: int, p: float = 0.5) -> CustomChain:
    """Return the exclusion process of `k` particles on the sites 0 to n - 1 of a segment.

    A state lists their positions in ascending order. A step picks a particle, which tries to move
    right with probability `p` and otherwise left, and stays if that site is taken or missing. The
    chain is monotone. A state's stationary weight is p / (1 - p) to the power of its sum, and at
    p = 1/2 the spectral gap is (1 - cos(pi / n)) / k.

    Parameters
    ----------
    k : int
        The number of particles.
    p : float
        The probability of trying to move right.

    Returns
    -------
    CustomChain

    Examples
    --------
    >>> import engine
    >>> round(engine.exact.spectral_gap(exclusion(6, 2)) * 2 / (1 - math.cos(math.pi / 6)), 6)
    1.0
    """

    def fair_hop(x: np.ndarray, rng: Any, params: Any) -> None:
        move = rng.integers(2 * len(x))
        _hop(x, move >> 1, move & 1, params[0])

    def biased_hop(x: np.ndarray, rng: Any, params: Any) -> None:
        _hop(x, rng.integers(len(x)), rng.choice(2, p=(1 - params[2], params[2])), params[0])

    n = arguments.whole("n", n, low=2, high=10**7)
    left = np.arange(arguments.whole("k", k, low=1, high=n - 1))
    p = arguments.fraction("p", p)
    step = fair_hop if p == 0.5 else biased_hop
    return CustomChain(step, None, (n, len(left), p), bottom=left, top=left + n - len(left))


def _hop(x: np.ndarray, particle: int, right: int, n: int) -> None:
    # A particle at an end of the list looks at itself, which never blocks. There is no branch on a
    # random number, since the processor would guess half of them wrong.
    sign = 2 * right - 1
    ahead = x[np.uint64(min(max(particle + sign, 0), len(x) - 1))]
    target = x[np.uint64(particle)] + sign
    x[np.uint64(particle)] += sign * ((target != ahead) & _is_below(target, n))


def metropolis(dimension: int = 1, scale: float = 1.0, log_density: Any = None) -> CustomChain:
    """Return random-walk Metropolis, with proposals N(x, scale^2 I).

    The target is given by ``log_density(x)``, up to a constant, and by default is standard normal.
    `engine.RANDOM` is standard normal too, so only the default target has perfect samples.

    Returns
    -------
    CustomChain

    Examples
    --------
    >>> import engine
    >>> times = engine.meeting_times(metropolis(), 10_000, x0=[10], rng=0)
    >>> times.scope, times.tv_bound().certified
    ('start', True)
    """
    target = log_density or _log_normal

    def step(x: np.ndarray, rng: Any, params: Any) -> None:
        proposal = rng.normal(x, params[1])
        _accept(x, proposal, target(proposal) - target(x), rng)

    def line_step(x: np.ndarray, rng: Any, params: Any) -> None:  # it allocates no proposal
        old, before = x[0], target(x)
        x[0] = rng.normal(old, params[1])
        if not math.log(1 - rng.random()) <= target(x) - before:
            x[0] = old

    exact = None if log_density else _normal
    return _sampler(line_step if dimension == 1 else step, dimension, scale, exact)


def mala(dimension: int, scale: float, log_density: Any, gradient: Any) -> CustomChain:
    """Return the Metropolis-adjusted Langevin algorithm, as `metropolis` with ``gradient(x)``.

    Its proposals are N(x + scale^2 gradient(x) / 2, scale^2 I).

    Returns
    -------
    CustomChain
    """

    def step(x: np.ndarray, rng: Any, params: Any) -> None:
        variance = params[1] ** 2
        mean = x + variance / 2 * gradient(x)
        proposal = rng.normal(mean, params[1])
        back = proposal + variance / 2 * gradient(proposal)
        hastings = (_log_normal(x - back) - _log_normal(proposal - mean)) / variance
        _accept(x, proposal, log_density(proposal) - log_density(x) + hastings, rng)

    return _sampler(step, dimension, scale)


def hmc(
    dimension: int, scale: float, log_density: Any, gradient: Any, n_leapfrog: int = 10
) -> CustomChain:
    """Return Hamiltonian Monte Carlo, as `mala` with `n_leapfrog` leapfrog steps of size `scale`.

    A shared momentum brings two copies close, but never makes them equal. So each step ends with a
    random-walk Metropolis move, at a tenth of `scale`. The two together are not reversible.

    Parameters
    ----------
    n_leapfrog : int
        The leapfrog steps in one proposal.

    Returns
    -------
    CustomChain
    """
    n_leapfrog = arguments.whole("n_leapfrog", n_leapfrog, low=1)

    def step(x: np.ndarray, rng: Any, params: Any) -> None:
        proposal, momentum = x.copy(), rng.standard_normal(len(x))
        before = log_density(x) + _log_normal(momentum)
        for i in range(n_leapfrog):
            momentum += params[1] * (1.0 if i else 0.5) * gradient(proposal)
            proposal += params[1] * momentum
        momentum += params[1] / 2 * gradient(proposal)
        _accept(x, proposal, log_density(proposal) + _log_normal(momentum) - before, rng)
        nearby = rng.normal(x, params[1] / 10)
        _accept(x, nearby, log_density(nearby) - log_density(x), rng)

    return _sampler(step, dimension, scale)


def _sampler(step: Any, dimension: int, scale: float, stationary: Any = None) -> CustomChain:
    if not (scale := arguments.finite("scale", scale)) > 0:
        raise ValueError(f"scale={scale} is not valid: pass a positive number")
    params = arguments.whole("dimension", dimension, low=1, high=10**7), scale
    return CustomChain(step, params=params, initial=_normal, stationary=stationary)


def _normal(rng: Any, params: Any) -> np.ndarray:
    return rng.standard_normal(params[0])


def _log_normal(x: np.ndarray) -> float:
    total = 0.0
    for value in x:
        total -= value * value / 2
    return total


def _accept(x: np.ndarray, proposal: np.ndarray, log_ratio: float, rng: Any) -> None:
    if math.log(1 - rng.random()) <= log_ratio:
        for i in range(len(x)):
            x[i] = proposal[i]


def pumps() -> CustomChain:
    """Return the Gibbs sampler for the failure rates of ten pumps.

    The counts are those of Gaver and O'Muircheartaigh (1987). Pump i has Poisson(rate_i time_i)
    failures. Each rate is Gamma(1.802, rate beta), and beta is Gamma(0.01, rate 1). A state is the
    ten rates and then beta.

    Returns
    -------
    CustomChain

    Examples
    --------
    >>> import engine
    >>> round(engine.unbiased(pumps(), 10_000, x0=np.ones(11), rng=0).mean[10].item(), 1)
    2.5
    """

    def step(x: np.ndarray, rng: Any, params: Any) -> None:
        shapes, times, shape = params
        total = 1.0
        for i in range(10):
            x[i] = rng.gamma(shapes[i], 1 / (x[10] + times[i]))
            total += x[i]
        x[10] = rng.gamma(shape, 1 / total)

    failures = np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22])
    times = np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5])
    return CustomChain(step, params=(1.802 + failures, times, 0.01 + 10 * 1.802))
