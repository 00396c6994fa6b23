"""Paths of models from one whose Z is known, at t = 0, to a given one at t = 1."""

import math
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy.special import logsumexp

from engine._kernels.statistics import energies
from engine.chains.ising import Ising
from engine.chains.many_valued import ManyValued
from engine.chains.occupancy import Occupancy
from engine.chains.pairwise import Pairwise, Spins, Terms
from engine.chains.sites import SiteChain
from engine.chains.spin_system import SpinSystem
from engine.data.graphs import Graph

_SIGNS = np.array([-1.0, 1.0])
_DECISIVE = 400  # a field this far beyond the couplings decides a spin, in floating point


class _FromTerms(ManyValued):
    """A model from the logarithms of its weights. A weight that underflowed would bar a value."""

    _terms: Terms

    def __init__(self, graph: Graph, terms: Terms) -> None:
        self._set(graph=graph, scan="systematic", q=terms.sites.shape[1], _terms=terms)

    def terms(self) -> Terms:
        return self._terms

    def __repr__(self) -> str:
        return "a stage of the model"


class Path(ABC):
    """At t, a state's weight is that at 0 times exp(t * S), for a function S of the state.

    ln Z is then within `known`, plus the logarithm of the ratio of the ends' total weights.
    """

    known: tuple[float, float]
    bounds = -math.inf, math.inf  # limits of ln Z at t = 1 that need no draws

    @abstractmethod
    def stage(self, t: float) -> SiteChain:
        """The model at t."""

    @abstractmethod
    def energies(self, indices: np.ndarray) -> np.ndarray:
        """S for each state, which is given by the indices of its values in `site_values`."""


class FugacityPath(Path):
    """The fugacity rises by a factor of exp(`rise`), to that of `chain`."""

    def __init__(self, chain: Occupancy, slack: float) -> None:
        """Begin at a fugacity so low that `_fugacity_bounds` are within `slack`."""
        n = chain.state_size
        self.chain = chain
        self.rise = max(math.log(chain.fugacity) + math.log(n / math.sqrt(slack)), 0.0)
        self.known = _fugacity_bounds(n, chain.fugacity * math.exp(-self.rise))
        self.bounds = _fugacity_bounds(n, chain.fugacity)

    def stage(self, t: float) -> SiteChain:
        return self.chain.at_fugacity(self.chain.fugacity * math.exp(self.rise * (t - 1)))

    def energies(self, indices: np.ndarray) -> np.ndarray:
        return self.rise * self.chain.distance(indices, np.zeros_like(indices[:1]))


@dataclass(frozen=True, eq=False)
class TermsPath(Path):
    """S is the sum of the terms of `slope`."""

    known: tuple[float, float]
    graph: Graph
    first: np.ndarray  # the terms of the sites at t = 0
    slope: Terms  # with two values and no `fixed` terms, it is that of an Ising model
    fixed: Terms | None = None  # it has the terms of the edges, if they are the same at every t
    can_be_fitted: bool = False  # another product law may lie nearer; with symmetry none does

    def stage(self, t: float) -> Pairwise:
        sites = self.first + t * self.slope.sites
        if self.fixed is not None:
            return _FromTerms(self.graph, self.fixed._replace(sites=sites))
        strengths = self.slope.strengths
        if sites.shape[1] > 2:
            return _FromTerms(self.graph, self.slope._replace(sites=sites, strengths=t * strengths))
        most = abs(strengths).sum() + _DECISIVE
        fields = ((sites[:, 1] - sites[:, 0]) / 2).clip(-most, most)
        return Ising(self.graph.with_weights(strengths), t, fields, "systematic")

    def energies(self, indices: np.ndarray) -> np.ndarray:
        return energies(indices, self.graph.edges, *self.slope)[:, 0]

    def fitted(self, counts: np.ndarray) -> "TermsPath":
        """The path that starts at the product of smoothed marginals, from counts of each value."""
        allowed = np.isfinite(self.first)
        logs = np.log(counts + 1 / counts.shape[1])
        first = np.where(allowed, logs, -np.inf)
        sites = np.where(allowed, self.first - logs, 0)
        shift = _log_total(first) - _log_total(self.first)
        known = self.known[0] + shift, self.known[1] + shift
        return replace(self, first=first, slope=self.slope._replace(sites=sites), known=known)


def path_to(chain: Pairwise | Occupancy, slack: float) -> Path:
    """Return the path that turns the edges on, or else one whose start is known within `slack`."""
    if isinstance(chain, Occupancy):
        return FugacityPath(chain, slack)
    sites, pairs, kinds, strengths = chain.terms()
    allowed = np.isfinite(sites)
    zeros = np.isneginf(pairs)
    if isinstance(chain, SpinSystem) and zeros.any():
        tails, heads = chain.graph.edges.T
        if (zeros[kinds] & allowed[tails, :, None] & allowed[heads, None, :]).any():
            return _from_one_state(chain, slack)
        pairs = np.where(zeros, pairs.max(axis=(1, 2), keepdims=True), pairs)  # no state has these
    is_uneven = isinstance(chain, SpinSystem)
    constant = 0.0
    if sites.shape[1] == 2:  # the Ising model has the fastest draws
        if chain.as_spins() is None:  # the zeros come back as infinite fields
            finite = Terms(np.where(allowed, sites, 0), pairs, kinds, strengths)
            chain = _FromTerms(chain.graph, finite)
        strengths, fields, constant = cast(Spins, chain.as_spins())
        sites = np.where(allowed, np.outer(fields, _SIGNS), -np.inf)
        pairs = np.outer(_SIGNS, _SIGNS)[None]
        kinds = np.zeros_like(kinds)
        is_uneven = bool(np.ptp(sites))
    known = constant + _log_total(sites)
    slope = Terms(np.zeros(sites.shape), pairs, kinds, strengths)
    return TermsPath((known, known), chain.graph, sites, slope, can_be_fitted=is_uneven)


def _fugacity_bounds(n: int, f: float) -> tuple[float, float]:
    """Limits of ln Z for n sites at the fugacity f, which differ by about (n f)^2 / 2 if small.

    Z is at least the weight of the empty set and the single sites, and at most that of all sets.
    """
    singles = min(n * f, sys.float_info.max)
    return math.log1p(singles) * (1 - 1e-12), n * math.log1p(f) * (1 + 1e-12)  # rounded outwards


def _from_one_state(chain: SpinSystem, slack: float) -> Path:
    """Zeros on edges cannot be turned on gradually, so lift a penalty on leaving one state x.

    Changing site v multiplies the weight of x by at most R_v, the product over v's terms of the
    greatest entry over that of x. With the penalty ln(q R_v n / slack), the total weight at t = 0
    is therefore at most that of x times (1 + slack / n) ** n.
    """
    terms = chain.terms()
    n, q = terms.sites.shape
    x = chain.feasible_state()
    tails, heads = chain.graph.edges.T
    at_sites = terms.sites[np.arange(n), x]
    at_edges = terms.pairs[terms.kinds, x[tails], x[heads]]
    gains = terms.sites.max(axis=1) - at_sites
    for ends in tails, heads:
        gains += np.bincount(ends, terms.pairs.max(axis=(1, 2))[terms.kinds] - at_edges, n)
    penalties = (gains + math.log(q * n / slack))[:, None] * (np.arange(q) != x[:, None])
    slope = Terms(penalties, np.zeros((1, q, q)), np.zeros_like(terms.kinds), terms.strengths)
    least = float(at_sites.sum() + at_edges.sum())
    first = terms.sites - penalties
    return TermsPath((least, least + slack), chain.graph, first, slope, terms)


def _log_total(sites: np.ndarray) -> float:
    return float(logsumexp(sites, axis=1).sum())
