"""What a scheme asks of a single-site chain's update rule.

A *rule* is a `NamedTuple` with:

`draw`
    The value that each update draws (see `rng/draws.py`).
`needs(n)`
    In Python: its `Needs` on n sites.
`prepare(work, n, like)`
    Set up whatever it keeps beyond the n cells of the state.
`expect(v)`
    Start fetching the tables that an update of v will read.
`update(work, v, value, dice)`
    Update site v of both copies, with `value` in both halves of a vector. Return a cell that is
    apart if any cell that it changed was apart before. Equal copies must stay equal.
"""

from typing import NamedTuple

from numpy.typing import DTypeLike

VALUES, SITE_TIES, VALUE_TIES, DICE = range(4)  # pages


class Needs(NamedTuple):
    """What a rule asks of its scheme."""

    cell: DTypeLike  # the narrowest type that will do
    cells: int = 1  # beyond one a site
    ints: int = 0
    notes: int = 0
    tables: int = 0  # bytes that `expect` fetches from
    own_cell_only: bool = False  # an update writes no cell but its site's, and reads a `graph`
    dice: bool = False  # most updates roll dice, so draw their first word in bulk
