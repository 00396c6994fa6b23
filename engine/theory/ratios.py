"""The ratio bound for Ising and hard-core dynamics, proved in docs/proofs/ratio-bound.md.

It follows, through continuous time s, how much changing one site can raise the probability of
reaching a state. That gives "peaks": bounds B on the largest ln(P(z, z) / pi(z)), which
`chi_square.gap_curve` turns into a distance. The letters are those of the proof.
"""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from engine.data.graphs import Graph
from engine.theory.chi_square import GapCurve, gap_curve
from engine.theory.site_classes import SiteClasses, site_classes
from engine.theory.theorem import SLACK

Floats = NDArray[np.float64]

_TIME_STEP = 0.01  # the first time s, and each later step as a share of min(s, 1); any is valid
_FINE_LEVELS = 2500  # with more levels, time steps are longer in proportion
_FINE_SITES = 20  # likewise with fewer sites, since the bound is rounded to whole updates
_MAX_LEVELS = 100_000
_WORK = 12_000_000  # visits to a level, over all steps of time
_STEP_WORK = 1500  # what a step costs besides its levels
_MAX_STEPS = 30_000  # for hard-core, whose step is a few operations
_ITERATIONS = 200  # of each fixed-point iteration for the weights of the classes
_LARGEST_WEIGHT = 1e6  # beyond it, the rounding of one site's terms could swamp another's
_LEAST_WEIGHT = 1e-3  # in Dobrushin's contraction, as a share of the largest
_LOWEST = np.finfo(float).min  # stands for -inf in a maximum, but gives no NaN when subtracted


class Bounds(NamedTuple):
    """Dobrushin's d(t) <= scale (1 - gap/n)^t, and the ratio bound if its recursion can start."""

    gap: float
    scale: float
    ratio: GapCurve | None


def ising(graph: Graph, beta: float, field: float) -> Bounds | None:
    """Return the bounds, or None where Dobrushin's condition is not shown to hold."""
    classes = site_classes(graph)
    n_levels = int((classes.degrees + 1).sum()) * (2 if field else 1)
    if n_levels > _MAX_LEVELS:
        return None
    n = graph.n_vertices
    step_share = _TIME_STEP * max(1, n_levels / _FINE_LEVELS, _FINE_SITES / n)
    # Overflow gives infinities and NaN, which fail every test that would let the bound go on.
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        recursion = IsingRatios(classes, abs(beta), abs(field))
        gap, scale = recursion.dobrushin()
        if not gap > 0:
            return None
        if (L := recursion.start()) is None:
            return Bounds(gap, scale, None)
        peaks = recursion.peaks(L, step_share, _WORK // (n_levels + _STEP_WORK))
        return Bounds(gap, scale, gap_curve(n, gap, peaks))


class IsingRatios:
    """The recursion for ln g_w <= L_w + eta H_w, with one L for each class of sites.

    A class of degree D has the levels b = 0..D. Arrays over levels list all classes end to end,
    with one row for each sign of the field.
    """

    def __init__(self, classes: SiteClasses, beta: float, field: float) -> None:
        self.classes = classes
        self.beta = beta
        degrees = classes.degrees
        self.site = np.repeat(np.arange(len(degrees)), degrees + 1)
        self.first = np.cumsum(degrees + 1) - degrees - 1  # each class's level b = 0
        self.ends = np.stack([self.first, self.first + degrees])
        b = np.arange(len(self.site)) - self.first[self.site]
        self.list_start = (np.cumsum(degrees) - degrees)[self.site]
        self.list_stop = self.list_start + b
        self.m = field + beta * degrees
        self.shares = classes.sizes * (special.expit(2 * self.m) if field else 0.5)
        fields = np.array([[field], [-field]] if field else [[0.0]])
        self.H = fields + beta * (2 * b - degrees[self.site])
        self.flip = special.expit(-2 * self.H)
        self.stay = special.expit(2 * self.H)
        # The first axis of these is the edge: unsatisfied, then satisfied.
        self.j = np.array([-beta, beta])[:, None, None]
        self.flip_after = special.expit(-2 * (self.H - 2 * self.j))
        self.possible = np.stack([b < degrees[self.site], b > 0])[:, None]

    def dobrushin(self) -> tuple[float, float]:
        """The gap and the scale of `Bounds`. The gap is 1 less the radius of the influences."""
        influence = self._largest_change(self.flip, self.flip_after[1])
        candidate = np.ones_like(influence)
        for _ in range(_ITERATIONS):
            weights = np.maximum(candidate / candidate.max(), _LEAST_WEIGHT)
            following = influence * self.classes.around(weights)
            # For any positive weights, the radius lies between the least and the largest ratio.
            ratios = following / weights
            radius = float(ratios.max())
            if ratios.min() >= min(1, radius * (1 - 1e-6)):
                break
            candidate = weights / 4 + following / radius  # damped, for bipartite graphs
        return 1 - radius - SLACK, float(self.classes.sizes @ weights / weights.min())

    def peaks(self, L: Floats, step_share: float, n_steps: int) -> Iterator[tuple[float, float]]:
        """Yield (s, B) from the L of `start`, until the steps are spent or some L has to rise."""
        s = _TIME_STEP
        eta = 1.0
        longest = step_share
        yield s, float(self.shares @ (L + self.m))
        for _ in range(n_steps):
            tau = step_share * min(s, 1)
            if (stepped := self._step(L, eta, tau)) is not None:
                L, eta = stepped
                s += tau
                step_share = min(1.05 * step_share, longest)
                yield s, float(self.shares @ (L + eta * self.m))
            elif step_share > _TIME_STEP / 2:  # a shorter step is tighter, and may succeed
                step_share /= 2
            else:
                return

    def _step(self, L: Floats, eta: float, tau: float) -> tuple[Floats, float] | None:
        """L and eta a time tau later, or None if some L has to rise."""
        next_eta = min(max(eta + tau * self._drift(L, eta), 0), 1)
        low, high = sorted((eta, next_eta))
        tilts = self._tilts(low, high)
        rest = self._neighbor_sums(self._pushes(L, low, high, tilts))
        rest = rest - self.H * ((next_eta - eta) / tau)
        slope = self._largest(self._own(L[self.site] + tilts[0]) + rest)
        if not slope.max() <= 0:
            return None
        # The slope at the lowest point that L could reach is safe for the whole step.
        slope = self._largest(self._own((L + tau * slope)[self.site] + tilts[0]) + rest)
        return L + tau * np.minimum(slope, 0), next_eta

    def start(self) -> Floats | None:
        """L at the time `_TIME_STEP`, for eta = 1, or None if none is found."""
        q = self._largest_change(0.5 / np.cosh(self.H), 0.5 / np.cosh(self.H - 2 * self.beta))
        phi = 0.5 / np.cosh(self.m)
        C = np.zeros_like(phi)
        for _ in range(_ITERATIONS):
            around = self.classes.around(q * C)
            if (phi * C >= 1 + around).all():
                K = 1.5 + self.beta * self.classes.degrees.max()
                return np.log(C * (1 / _TIME_STEP + K))
            C = (1.01 + around) / phi
            if not C.max() < _LARGEST_WEIGHT:
                break
        return None

    def _drift(self, L: Floats, eta: float) -> float:
        """A slope for eta that evens out the slopes of the end levels. Any other is as valid."""
        classes = self.classes
        if not (spread := 2 * self.beta * (classes.sizes @ classes.degrees)):
            return -2 * eta
        tilt = eta * self.H
        unsatisfied, satisfied = self._pushes(L, eta, eta, (tilt, tilt))
        pushes = classes.sizes[classes.owners] @ (satisfied - unsatisfied)[classes.neighbors]
        bottom, top = self._own(L[self.site] + tilt).sum(axis=0)[self.ends] @ classes.sizes
        return float(((top - bottom) / len(self.H) + pushes) / spread)

    def _tilts(self, low: float, high: float) -> tuple[Floats, Floats]:
        """The least and the largest of eta H, for eta from `low` to `high`."""
        one = low * self.H
        other = high * self.H
        return np.minimum(one, other), np.maximum(one, other)

    def _own(self, log_ratio: Floats) -> Floats:
        """What a site's own flips add to the slope of its log ratio."""
        return self.stay * np.expm1(-log_ratio) - self.flip * np.expm1(log_ratio)

    def _pushes(self, L: Floats, low: float, high: float, tilts: tuple[Floats, Floats]) -> Floats:
        """The table of T, the most that a site adds to a neighbor's slope, by the kind of edge."""
        etas = np.array([high, low])[:, None, None]  # those that make e^(-2 j eta) largest
        constant = self.flip_after * np.expm1(-2 * self.j * etas)
        # T is constant + factor * (g - 1), so the factor's sign picks the largest or the least g.
        factor = constant + self.flip_after - self.flip
        spread = L[self.site]
        log_g = np.where(factor > 0, tilts[1] + spread, tilts[0] - spread)
        pushes = np.where(self.possible, constant + factor * np.expm1(log_g), _LOWEST)
        return self.classes.table(self._largest(pushes))

    def _neighbor_sums(self, pushes: Floats) -> Floats:
        """S at each level b: the most that all neighbors add, if b of the edges are satisfied."""
        classes = self.classes
        unsatisfied, satisfied = pushes
        gains = satisfied - unsatisfied
        # One sort of whole numbers, the owner and then the rank, orders every list by its gains.
        order = (-gains).argsort()
        rows = classes.owners * len(gains)
        ranks = np.sort(rows + order.argsort()[classes.neighbors]) - rows
        running = np.concatenate([[0], gains[order][ranks].cumsum()])
        base = np.bincount(classes.owners, unsatisfied[classes.neighbors], len(self.first))
        return base[self.site] + running[self.list_stop] - running[self.list_start]

    def _largest(self, values: Floats) -> Floats:
        """The largest value over the levels of each class."""
        return np.maximum.reduceat(values, self.first, axis=-1).max(axis=-2)

    def _largest_change(self, before: Floats, after: Floats) -> Floats:
        """The most that a value changes when one satisfied edge of a site is broken."""
        return self._largest(np.where(self.possible[1], abs(after - before), 0))


def hard_core(graph: Graph, fugacity: float) -> Bounds | None:
    """Return the bounds, or None where Dobrushin's condition fails for the largest degree."""
    n = graph.n_vertices
    degree = graph.max_degree
    if not (gap := 1 - degree * (fugacity / (1 + fugacity)) - SLACK) > 0:
        return None
    if not 1e-100 < fugacity < 1e100:  # e^U or e^V could overflow
        return Bounds(gap, n, None)
    # The vertices outside an independent set cover all edges, and each covers `degree` at most.
    largest_set = n - math.ceil(graph.n_edges / max(degree, 1))
    peaks = hard_core_peaks(n, degree, largest_set, fugacity)
    return Bounds(gap, n, gap_curve(n, gap, islice(peaks, _MAX_STEPS)))


def hard_core_peaks(
    n: int, degree: int, largest_set: int, fugacity: float
) -> Iterator[tuple[float, float]]:
    """Yield (s, B), for as long as neither U, for adding, nor V, for removing, has to rise."""
    fill = fugacity / (1 + fugacity)
    empty = 1 / (1 + fugacity)
    scale = 1 / _TIME_STEP + 1 + degree * fill
    s = _TIME_STEP
    U = math.log(scale / fill)
    V = math.log((degree + 1) * scale / empty)
    while not math.isnan(peak := largest_set * U + n * fill * V):
        yield s, peak
        tau = _TIME_STEP * min(s, 1)
        push_on_adding = -degree * fill * math.expm1(-V)
        push_on_removing = degree * fill * math.expm1(U)
        U = _lowered(U, tau, fill, empty, push_on_adding)
        V = _lowered(V, tau, empty, fill, push_on_removing)
        s += tau


def _lowered(log_ratio: float, tau: float, forth: float, back: float, push: float) -> float:
    """The log ratio of a move with the rate `forth`, a time tau later, or NaN if it has to rise."""

    def slope(x: float) -> float:
        return back * math.expm1(-x) - forth * math.expm1(x) + push

    if not (now := slope(log_ratio)) <= 0:
        return math.nan
    # The slope is not negative at 0 or below, where exp(-x) could overflow.
    lowest = max(log_ratio + tau * now, 0)
    return log_ratio + tau * min(slope(lowest), 0)
