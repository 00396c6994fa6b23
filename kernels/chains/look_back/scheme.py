"""The scheme of look-back. Each site points to a node (see `nodes.py`), and an update makes one.

A model gives a *rule*, which says what one copy does. It is a `NamedTuple` with:

`scratch()`
    In Python: the lengths of `work.words` and `work.reals`, which are its own.
`draw_move(work, pick, state)`
    Make an update's draws from the generator's `state`. Return how many sites may change, and a
    *move*: whatever the other methods need to know. `work.cells` begins with each site's set.
`list_inputs(move, k, inputs)`
    Write down the sites that the k-th change reads. Return its own site, and how many they are.
`new_value(work, move, k, seen)`
    The value that a copy takes if its inputs have the values `seen`; 0 if no legal state has them.
`possible_values(work, move, k, seen)`
    A set that holds those new values, if `seen` has the inputs' sets. It serves where a table
    would be too large.
"""

from typing import Any, NamedTuple

import numpy as np

from ...driver import DONE, UNMET, Runs, Span, Work, locate, workspace
from ...intrinsics import scalar
from ...intrinsics.scalar import as_array, load_item, popcount, set_bits, stack, store_item
from ...intrinsics.simd import lane, splat
from ...jit import inline, method
from ...rng.streams import below, philox, xoroshiro
from .nodes import (
    LONGEST_RECORD,
    MOST_ENTRIES,
    MOST_PARENTS,
    Draft,
    Store,
    digit_masks,
    finish,
    mask_words,
    record,
    several,
)

WORD_BITS = 64  # the most values of a site, inputs of a change, and changes of an update
_RING_WORDS = 128  # for each site, at least: the records of some tens of sweeps
_UPDATES = 1024  # in one call of `advance`
_HEAD, _OPEN = range(2)  # in `work.notes`: the next node's number; how many sites are undecided


class LookBack(NamedTuple):
    """One run at a time. A state x has a set for each site, and y the least value of each.

    `work.cells` has the sites' sets, and then their nodes' numbers. `work.ints` is the ring of
    records, and `work.trace` has the masks. Nodes do not outlast a span, so none can be run in
    pieces.
    """

    rule: Any
    n: int
    choices: int  # an update picks one of these
    stride: int  # updates a step: 1 for random scan, n for sweeps
    most_values: int
    digits: np.ndarray
    ring_words: int
    max_runs: int = 1

    def workspace(self) -> Work:
        return workspace(
            np.int64,
            cells=2 * self.n,
            trace=mask_words(self.most_values + 1),
            ints=self.ring_words + LONGEST_RECORD,
            notes=2,
            **self.rule.scratch(),
        )

    @method
    def load(self, work: Work, runs: Runs) -> None:
        n_open = 0
        for v in range(self.n):
            store_item(work.cells, v, load_item(runs.x, v))
            store_item(work.cells, self.n + v, v)  # a root of its own
            store_item(work.ints, v, 0)
            n_open += several(load_item(runs.x, v))
        store_item(work.notes, _HEAD, self.n)
        store_item(work.notes, _OPEN, n_open)
        store_item(runs.times, 0, UNMET if n_open else 0)

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        if span.until_met and not load_item(work.notes, _OPEN):
            return DONE
        position, left = locate(span, self.stride, cursor)
        run = splat(load_item(runs.ids, 0), np.uint64, 1)
        for j in range(min(left, _UPDATES)):
            bits, state = xoroshiro(philox(span.key, position + j, run))
            pick = scalar.i64(lane(below(bits, self.choices), 0))
            if self.stride > 1:
                pick = (position + j) % self.stride
            _update(self, work, pick, state)
            if span.until_met and not load_item(work.notes, _OPEN):
                store_item(runs.times, 0, (cursor + j) // self.stride + 1)
                return DONE
        return cursor + _UPDATES if left > _UPDATES else DONE

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        for v in range(self.n):
            values = load_item(work.cells, v)
            store_item(runs.x, v, values)
            store_item(runs.y, v, values & -values)


def look_back(rule: Any, sets: np.ndarray, choices: int, systematic: bool) -> LookBack:
    """The scheme for a rule whose sites begin with these sets."""
    n = len(sets)
    most_values = int(np.bitwise_or.reduce(sets.view(np.uint64))).bit_length()
    ring_words = 1 << (_RING_WORDS * n - 1).bit_length()
    stride = n if systematic else 1
    return LookBack(rule, n, choices, stride, most_values, digit_masks(most_values), ring_words)


@inline
def _update(scheme: LookBack, work: Work, pick: int, state: Any) -> None:
    """Make the nodes of all the sites that change, from the old ones, and then point to them."""
    sites = stack(np.int64, WORD_BITS)
    numbers = stack(np.int64, WORD_BITS)
    sets = stack(np.int64, WORD_BITS)
    n_changes, move = scheme.rule.draw_move(work, pick, state)
    for k in range(n_changes):
        sites[k], numbers[k], sets[k] = _make(scheme, work, move, k)
    for k in range(n_changes):
        opened = scalar.i64(several(sets[k])) - several(load_item(work.cells, sites[k]))
        store_item(work.notes, _OPEN, load_item(work.notes, _OPEN) + opened)
        store_item(work.cells, sites[k], sets[k])
        store_item(work.cells, scheme.n + sites[k], numbers[k])


@inline
def _make(scheme: LookBack, work: Work, move: Any, k: int) -> tuple[int, int, int]:
    """The site of a move's k-th change, and the number and the set of its new node."""
    ring_bytes = scalar.subarray(work.ints, 0, 8 * len(work.ints), np.uint8(0))
    width = scheme.most_values + 1
    nodes = Store(work.ints, ring_bytes, work.notes, scheme.digits, work.trace, width)
    draft = Draft(
        as_array(stack(np.int64, MOST_PARENTS), MOST_PARENTS),
        as_array(stack(np.int64, MOST_PARENTS), MOST_PARENTS),
        as_array(stack(np.int64, MOST_ENTRIES), MOST_ENTRIES),
    )
    inputs = stack(np.int64, WORD_BITS)
    seen = stack(np.int64, WORD_BITS)
    readers = stack(np.int64, MOST_PARENTS)  # for each parent, the set of inputs that point to it
    site, n_inputs = scheme.rule.list_inputs(move, k, inputs)
    count = 0
    size = 1
    for i in range(n_inputs):
        values = load_item(work.cells, inputs[i])
        seen[i] = values & -values
        if not several(values):
            continue
        node = load_item(work.cells, scheme.n + inputs[i])
        j = 0
        while j < count and load_item(draft.parents, j) != node:
            j += 1
        if j == count:
            size *= popcount(values)
            if size > MOST_ENTRIES:
                break
            store_item(draft.parents, j, node)
            store_item(draft.sets, j, values)
            readers[j] = 0
            count += 1
        readers[j] |= 1 << i
    if size > MOST_ENTRIES:
        for i in range(n_inputs):
            seen[i] = load_item(work.cells, inputs[i])
        values = scheme.rule.possible_values(work, move, k, seen)
        return site, record(nodes, draft, 0, 0, values), values
    for entry in range(size):
        store_item(draft.table, entry, scheme.rule.new_value(work, move, k, seen))
        _next_combination(draft, count, readers, seen)
    node, values = finish(nodes, draft, count, size)
    return site, node, values


@inline
def _next_combination(draft: Draft, count: int, readers: np.ndarray, seen: np.ndarray) -> None:
    """Give the first parent its next value. If it had its last, it begins again, and so on."""
    for j in range(count):
        values = load_item(draft.sets, j)
        later = 0
        for i in set_bits(readers[j]):
            later = values & -(seen[i] << 1)
            seen[i] = later & -later if later else values & -values
        if later:
            return
