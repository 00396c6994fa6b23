"""Each scheme's twin for a GPU's thread: the same runs, one at a time and with no wide vectors."""

from typing import Any

from kernels.color_bounds import Bounding
from kernels.finite import Pairs
from kernels.hypercube import Jumps
from kernels.jit import constant
from kernels.scans import SiteScan
from kernels.solo_pairs import SoloPairs
from kernels.solo_scans import solo_scan
from kernels.sweeps import Lanes


def solo(scheme: Any) -> Any:
    """The twin of `scheme`. One that has none is its own: right, but perhaps slow."""
    if isinstance(scheme, SiteScan | Lanes):
        return solo_scan(scheme)
    if isinstance(scheme, Pairs):
        return SoloPairs(scheme.rule)
    if isinstance(scheme, Jumps):
        return scheme._replace(width=constant(1), cohort=1)
    if isinstance(scheme, Bounding):
        return scheme._replace(sets=scheme.sets.for_one_run(), cohort=1)
    return scheme
