"""Each scheme's twin for a GPU's thread: the same runs, one at a time and with no wide vectors."""

from typing import Any, NamedTuple

from ..chains.colorings.bounding import Bounding
from ..chains.colorings.couplings import ColorRule
from ..chains.colorings.pooled import Pooled
from ..chains.colorings.reserve import Reserve
from ..chains.colorings.sets_one_word import Words
from ..chains.finite.pairs import Pairs
from ..chains.finite.race import Race
from ..chains.hypercube import Jumps, Lazy, Walk
from ..chains.local_fields import LocalFields
from ..chains.matchings import AddOrRemove
from ..chains.slides import Slide
from ..chains.spins import TwoValued
from ..chains.vertex_bytes import VertexBytes
from ..chains.vertex_sets import AddOrClear
from ..jit import constant
from ..sites.lanes import Lanes
from ..sites.serial import SiteScan
from ..sites.sliced import Sliced
from .pairs import SoloPairs
from .race import SoloRace
from .reserve import solo_reserve
from .scans import Solo, solo_scan
from .sliced import solo_sliced

# Rules that touch their cells one at a time, and only through `intrinsics/`.
_CELL_BY_CELL = Lazy | ColorRule | TwoValued | LocalFields | AddOrRemove | AddOrClear | Slide


class Habits(NamedTuple):
    """What the launcher may count on in a twin."""

    lean: bool  # it needs few registers, so a limit on them lets more threads run and costs nothing
    stripes: dict[str, int]  # the `Work` arrays that may be striped, and the items read as one
    in_step: bool = False  # the threads of a warp read the same items of those


def habits(twin: Any) -> Habits:
    """The habits of a scheme that `solo` gave."""
    if isinstance(twin, Solo) and isinstance(twin.scan.rule, _CELL_BY_CELL):
        lean = not isinstance(twin.scan.rule, LocalFields)  # its ties take logarithms
        return Habits(lean, {"cells": 2}, twin.scan.stride > 1)
    if isinstance(twin, Solo):
        return Habits(isinstance(twin.scan.rule, Walk), {})
    if isinstance(twin, Bounding) and isinstance(twin.sets, Words):
        return Habits(twin.sets.every.itemsize < 8, {"cells": 1}, bool(twin.sweeps))
    if isinstance(twin, Reserve):
        return Habits(twin.rule.word.itemsize < 8, {"cells": 1}, twin.systematic)
    if isinstance(twin, Pooled):
        return Habits(False, {"sites": 1}, True)  # the draws of a stretch
    if isinstance(twin, SoloRace):
        return Habits(True, {"cells": 1, "values": 1, "reals": 1}, True)
    return Habits(isinstance(twin, Jumps | SoloPairs), {})


def solo(scheme: Any) -> Any:
    """The twin of `scheme`. One that has none is its own: right, but perhaps slow."""
    if isinstance(scheme, VertexBytes | Pooled):
        scheme = scheme.for_one_run()
    if isinstance(scheme, SiteScan | Lanes):
        return solo_scan(scheme)
    if isinstance(scheme, Sliced):
        return solo_sliced(scheme)
    if isinstance(scheme, Pairs):
        return SoloPairs(scheme.rule)
    if isinstance(scheme, Race):
        return SoloRace(scheme)
    if isinstance(scheme, Jumps):
        return scheme._replace(width=constant(1), cohort=1)
    if isinstance(scheme, Bounding):
        return scheme._replace(sets=scheme.sets.for_one_run(), cohort=1)
    if isinstance(scheme, Reserve):
        return solo_reserve(scheme)
    return scheme
