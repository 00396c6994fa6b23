"""Which scheme runs a single-site rule."""

from typing import Any

from ..jit import constant
from ..rng.draws import uniform
from .groups import Group
from .lanes import Scattered, Sweeps
from .neighbors import SMALL
from .serial import site_scan
from .sliced import Sliced, sliced

_FEWEST_SLICED = 48  # sites: draws are made for 64 at a time


def scheme_for(rule: Any, n: int, *, systematic: bool) -> Any:
    """The fastest scheme that can run `rule` on n sites. It never depends on the processor."""
    needs = rule.needs(n)
    has_bits = systematic and n >= _FEWEST_SLICED and hasattr(rule, "in_bits")
    if has_bits and (bits := rule.in_bits(n)):
        return sliced(rule, bits, n)
    if systematic and not needs.extra:
        return Sweeps(rule, n)
    if needs.own_cell_only and not needs.extra and n <= SMALL:
        return Scattered(rule, n, picks=uniform(n))
    dense = hasattr(rule, "graph") and bool(rule.graph.dense)
    return site_scan(rule, n, systematic=systematic, dense=dense)


def group_scheme(rule: Any, n: int) -> Any:
    """The scheme for random scan in groups, or None if a sweep of `rule` cannot share vectors."""
    rule = rule.for_group() if hasattr(rule, "for_group") else rule
    sweeps = scheme_for(rule, n, systematic=True)
    if not isinstance(sweeps, Sliced | Sweeps):
        return None
    return Group(sweeps._replace(grouped=constant(1)), len(sweeps.width))
