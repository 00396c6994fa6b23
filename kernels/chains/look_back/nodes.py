"""The nodes of look-back, which record how each undecided value arose.

A *node* has a set of values, some older nodes as its *parents*, and a *table* from their values to
its own. A set is a word of bits, and a value is a set with one bit. An entry that no copy can
reach is *blank*, which is 0. In a table, the first parent's value varies fastest.

A node is known by its *number*, which is never used again, and whoever names a node keeps its set
too. Its record begins at that number, modulo the length of a ring, and holds:

    how many parents it has; the number and the set of each; then a byte for each entry

The byte is the rank of the entry in the node's set, or the size of that set for a blank. A node
whose record has been written over counts as a *root*, which has no parents. That is always valid.
"""

import functools
from typing import NamedTuple

import numpy as np

from ...intrinsics.scalar import i64, load_item, lowest_bit, popcount, set_bits, stack, store_item
from ...intrinsics.simd import bitmask, load, splat, store
from ...jit import inline

MOST_PARENTS = 9
MOST_ENTRIES = 1 << MOST_PARENTS  # of a table, and combinations on a cut
LONGEST_RECORD = 1 + 2 * MOST_PARENTS + MOST_ENTRIES // 8  # words
_MASK = MOST_ENTRIES // 64  # words of a *mask*, which has a bit for each combination on a cut
_SLOTS = 64  # the most nodes that one look back handles, so that a word holds a set of them
_LINKS = _SLOTS * MOST_PARENTS


class Draft(NamedTuple):
    """A node that is being made. Its arrays have room for any."""

    parents: np.ndarray
    sets: np.ndarray  # of the parents
    table: np.ndarray


class Store(NamedTuple):
    """The records, and the room in which to look back."""

    ring: np.ndarray  # a power of two long, and then room for a record that begins at its end
    ring_bytes: np.ndarray  # the same memory
    head: np.ndarray  # one word: the number of the next node
    digits: np.ndarray  # see `digit_masks`
    masks: np.ndarray  # one for each entry of a table, and then `width` for each slot
    width: int  # one more than the largest set


@functools.cache
def digit_masks(most_values: int) -> np.ndarray:
    """Masks of the combinations in which a node has its j-th value, if they are numbered in turn.

    For a node of r values that changes every s combinations, that is [r, (s - 1) * r + j].
    """
    combinations = np.arange(MOST_ENTRIES, dtype=np.uint16)
    masks = np.zeros((most_values + 1, MOST_ENTRIES, 8 * _MASK), np.uint8)
    for r in range(2, most_values + 1):
        earlier, j = np.divmod(combinations[:, None], r)
        masks[r] = np.packbits(combinations // (earlier + 1) % r == j, axis=1, bitorder="little")
    return masks.view(np.int64).ravel()


def mask_words(width: int) -> int:
    """The length of a store's `masks`."""
    return (MOST_ENTRIES + _SLOTS * width) * _MASK


@inline
def several(values: int) -> bool:
    """Whether a set has more than one value."""
    return values & (values - 1) != 0


@inline
def finish(nodes: Store, draft: Draft, count: int, size: int) -> tuple[int, int]:
    """Simplify a draft of `count` parents and `size` entries. Return its node's number and set."""
    if several(_values(draft, size)):
        count, size = _drop_idle(draft, count, size)
        if count > 1 and _look_back(nodes, draft, count, size):
            count, size = _drop_idle(draft, count, size)
    values = _values(draft, size)
    if not several(values):
        return 0, values  # a settled node is never a parent, so it needs no number
    if count == 1 and _repeats_parent(draft):
        return load_item(draft.parents, 0), values
    return record(nodes, draft, count, size, values), values


@inline
def _values(draft: Draft, size: int) -> int:
    values = 0
    for entry in range(size):
        values |= load_item(draft.table, entry)
    return values


@inline
def _repeats_parent(draft: Draft) -> bool:
    rest = load_item(draft.sets, 0)
    for entry in range(popcount(rest)):
        if load_item(draft.table, entry) != rest & -rest:
            return False
        rest &= rest - 1
    return True


@inline
def _place(nodes: Store, node: int) -> int:
    return node & (len(nodes.ring) - LONGEST_RECORD - 1)


@inline
def _table(place: int, count: int) -> int:
    """The byte at which the table begins, in the record at `place` of a node of `count` parents."""
    return 8 * (place + 1 + 2 * count)


@inline
def record(nodes: Store, draft: Draft, count: int, size: int, values: int) -> int:
    """Store a new node, and return its number. A root has no parents and no entries."""
    node = load_item(nodes.head, 0)
    place = _place(nodes, node)
    store_item(nodes.ring, place, count)
    for j in range(count):
        store_item(nodes.ring, place + 1 + 2 * j, load_item(draft.parents, j))
        store_item(nodes.ring, place + 2 + 2 * j, load_item(draft.sets, j))
    for entry in range(size):
        rank = popcount(values & (load_item(draft.table, entry) - 1))
        store_item(nodes.ring_bytes, _table(place, count) + entry, rank)
    store_item(nodes.head, 0, node + 1 + 2 * count + (size + 7) // 8)
    return node


@inline
def _n_parents(nodes: Store, node: int) -> int:
    """How many parents a node has: none, if later records have come round to its own."""
    if load_item(nodes.head, 0) - node > len(nodes.ring) - LONGEST_RECORD:
        return 0
    return load_item(nodes.ring, _place(nodes, node))


@inline
def _drop_idle(draft: Draft, count: int, size: int) -> tuple[int, int]:
    """Remove each parent on which the table, blanks aside, does not depend. Return what is left."""
    kept = 0
    stride = 1
    for j in range(count):
        radix = popcount(load_item(draft.sets, j))
        if _is_idle(draft.table, size, stride, radix):
            size //= radix
            for low in range(0, size, stride):
                for i in range(stride):
                    merged = _merged(draft.table, low * radix + i, stride, radix)
                    store_item(draft.table, low + i, merged)
        else:
            store_item(draft.parents, kept, load_item(draft.parents, j))
            store_item(draft.sets, kept, load_item(draft.sets, j))
            kept += 1
            stride *= radix
    return kept, size


@inline
def _is_idle(table: np.ndarray, size: int, stride: int, radix: int) -> bool:
    low = 0
    while low < size:
        for first in range(low, low + stride):
            if several(_merged(table, first, stride, radix)):
                return False
        low += stride * radix
    return True


@inline
def _merged(table: np.ndarray, first: int, stride: int, radix: int) -> int:
    """The union of the entries that differ from the `first` in one parent only."""
    values = 0
    for digit in range(radix):
        values |= load_item(table, first + digit * stride)
    return values


@inline
def _look_back(nodes: Store, draft: Draft, count: int, size: int) -> bool:
    """Blank the entries that no values of the parents' ancestors lead to. Say whether any were.

    The *cut* begins as the parents. Each of its nodes, newest first, is replaced by its own parents
    if the cut then has few enough combinations. Every node that joins it gets a *slot*. A parent is
    older than its child, so if it has a slot already, it is among those still `waiting`.
    """
    numbers = stack(np.int64, _SLOTS)
    sets = stack(np.int64, _SLOTS)
    replaced = stack(np.int64, _SLOTS)  # slots, in the order of their replacement
    links = stack(np.int64, _LINKS)  # the slots of the draft's parents, and then of each of those
    for j in range(count):
        numbers[j] = load_item(draft.parents, j)
        sets[j] = load_item(draft.sets, j)
        links[j] = j
    cut = waiting = (1 << count) - 1
    n_slots = count
    n_replaced = 0
    combinations = size
    while waiting:
        slot = lowest_bit(waiting)
        for other in set_bits(waiting):
            slot = other if numbers[other] > numbers[slot] else slot
        waiting ^= 1 << slot
        n_parents = _n_parents(nodes, numbers[slot])
        if not n_parents or n_slots + n_parents >= _SLOTS:
            continue
        place = _place(nodes, numbers[slot])
        wider = combinations // popcount(sets[slot])
        end = n_slots
        for j in range(n_parents):
            numbers[end] = load_item(nodes.ring, place + 1 + 2 * j)
            sets[end] = load_item(nodes.ring, place + 2 + 2 * j)
            found = end
            for other in set_bits(waiting):
                found = other if numbers[other] == numbers[end] else found
            links[(n_replaced + 1) * MOST_PARENTS + j] = found
            if found == end:
                wider *= popcount(sets[end])
                end += 1
        if wider <= MOST_ENTRIES:
            joined = (1 << end) - (1 << n_slots)
            waiting |= joined
            cut ^= joined | 1 << slot
            replaced[n_replaced] = slot
            n_replaced += 1
            n_slots = end
            combinations = wider
    if not n_replaced:
        return False

    stride = 1
    for slot in set_bits(cut):
        radix = popcount(sets[slot])
        for rank in range(radix):
            row = radix * MOST_ENTRIES + (stride - 1) * radix + rank
            store(nodes.masks, _mask(nodes, slot, rank), load(nodes.digits, row * _MASK, _MASK))
        stride *= radix
    # A combination that meets a blank is in no mask of that node's values, nor of its descendants'.
    for turn in range(n_replaced, 0, -1):
        slot = replaced[turn - 1]
        place = _place(nodes, numbers[slot])
        n_parents = load_item(nodes.ring, place)
        for rank in range(popcount(sets[slot])):
            store(nodes.masks, _mask(nodes, slot, rank), splat(0, np.int64, _MASK))
        table = _table(place, n_parents)
        for entry in range(_entry_masks(nodes, sets, links, turn * MOST_PARENTS, n_parents)):
            at = _mask(nodes, slot, i64(load_item(nodes.ring_bytes, table + entry)))
            reaching = load(nodes.masks, entry * _MASK, _MASK)
            store(nodes.masks, at, load(nodes.masks, at, _MASK) | reaching)
    blanked = False
    for entry in range(_entry_masks(nodes, sets, links, 0, count)):
        if not bitmask(load(nodes.masks, entry * _MASK, _MASK) != 0):
            store_item(draft.table, entry, 0)
            blanked = True
    return blanked


@inline
def _mask(nodes: Store, slot: int, rank: int) -> int:
    """The place of the mask of combinations in which a slot's node has the value of that rank."""
    return (MOST_ENTRIES + slot * nodes.width + rank) * _MASK


@inline
def _entry_masks(nodes: Store, sets: np.ndarray, links: np.ndarray, first: int, count: int) -> int:
    """Find the combinations that reach each entry of a table, and return how many entries it has.

    The slots of its `count` parents begin at `first` in `links`.
    """
    store(nodes.masks, 0, splat(-1, np.int64, _MASK))
    size = 1
    for j in range(first, first + count):
        radix = popcount(sets[links[j]])
        for rank in range(radix - 1, -1, -1):  # rank 0 is last, since it writes over what is read
            having = load(nodes.masks, _mask(nodes, links[j], rank), _MASK)
            for entry in range(size):
                both = load(nodes.masks, entry * _MASK, _MASK) & having
                store(nodes.masks, (rank * size + entry) * _MASK, both)
        size *= radix
    return size
