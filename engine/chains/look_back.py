"""Look-back as a coupling of all starts, for any chain that gives it a rule."""

from typing import Any

import numpy as np

from engine._kernels.chains.look_back.scheme import WORD_BITS, look_back
from engine.chains.protocols import WorstStart
from engine.chains.sites import SiteChain
from engine.runtime.kernel import Kernel

NAME = "look-back"


def names(chain: SiteChain) -> tuple[str, ...]:
    """Its name, if a word has a bit for each value of a site, and for it and each neighbor."""
    fits = len(chain.site_values) <= WORD_BITS and chain.graph.max_degree < WORD_BITS
    return (NAME,) if fits else ()


def as_sets(allowed: np.ndarray) -> np.ndarray:
    """A word of bits for each row of flags."""
    return allowed @ (1 << np.arange(allowed.shape[1]))


def worst_start(chain: SiteChain, rule: Any, sets: np.ndarray, choices: int = 0) -> WorstStart:
    """Begin with these sets. An update picks a site, or else one of so many `choices`."""
    scheme = look_back(rule, sets, choices or len(sets), chain.scan == "systematic")
    work = chain.look_back_cost * chain.update_work
    kernel = Kernel(scheme, replayable=False, cpu_only=True, update_work=work)
    return WorstStart(kernel, sets[None], (sets & -sets)[None], "the bounding chain with look-back")
