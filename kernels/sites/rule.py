"""What a scheme asks of a single-site chain's update rule.

A *rule* is a `NamedTuple` with:

`draw`
    The value that each update draws (see `rng/draws.py`).
`needs(n)`
    In Python: its `Needs` on n sites.
`prepare(work, n, like)`
    Set up whatever it keeps beyond the n cells of the state. `like` is a vector of a cell's type.
`prefetch_site(v)`
    Start fetching the tables that an update of v will read.
`update(work, v, value, extra)`
    Update site v of both copies. `value` is shaped like a cell (see `site_pairs.py`), with the same
    draw for x and for y, and `extra` gives any further draws. Equal copies must stay equal.

    Return what v's cell held before. A rule that changes other cells returns the old content of
    one that was apart, if any was. So a scheme finds the meeting time: once no site is apart,
    the copies met at the last update that returned a cell that was apart.
"""

from typing import NamedTuple

from numpy.typing import DTypeLike

# Substreams. A redraw decides what a draw's first bits left undecided. Extra draws take as many
# substreams as they need, so they come last.
GROUP_SITES, VALUES, SITE_REDRAWS, VALUE_REDRAWS, EXTRA_DRAWS = range(-1, 4)


class Needs(NamedTuple):
    """What a rule asks of its scheme."""

    cell: DTypeLike  # the narrowest type that will do
    cells: int = 1  # beyond one a site
    ints: int = 0
    notes: int = 0
    tables: int = 0  # bytes that `prefetch_site` fetches from
    own_cell_only: bool = False  # an update writes no cell but its site's, and reads a `graph`
    one_site: bool = False  # of the n sites an update changes only its own, whatever else it writes
    extra: bool = False  # most updates need extra draws, so make their first word in bulk
    cell_by_cell: bool = False  # it moves single cells, by `intrinsics/`: a GPU may stripe them
    few_registers: bool = True  # a GPU thread needs at most 64
