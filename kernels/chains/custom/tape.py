"""The `rng` that couples two copies of a user's step, whatever that step does.

The first copy writes each draw on a *tape*: its address, its law and its value. Each draw of the
second copy takes the first unused entry with its own address, and turns that value into one of its
own law. With no such entry it draws afresh. Both copies then move exactly as the step does:
docs/proofs/automatic-coupling.md has the proof, and shows that other ways to match draws are wrong.

An address is a *mark*, which counts the rounds of the step's outer loops, and a call *site*.
`rewriting.py` adds the calls that set them.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from ...intrinsics.scalar import as_word, from_word, load_item, rarely, store_item
from ...jit import inline, method
from ...rng.streams import unit
from . import laws
from .elementwise import by_types, entry
from .rng import Rng, below, type_of
from .variates import Variates, item, pick_index

PLAIN, RECORDING, FOLLOWING, FORCED = range(4)  # modes
SITES = 64  # more call sites share addresses, which is just as valid
MOST_OUTCOMES = 32  # of a draw that can be forced
# In `place`, after those of `Rng`. A bit of SEEN says that the site's cursor is set in this step.
MODE, MARK, SITE, LENGTH, SEEN, IS_SHARING = range(3, 9)
# To force a draw: the integer draws to let pass, the outcome, and how many outcomes there were.
COUNTDOWN, OUTCOME, OUTCOMES = range(9, 12)
_MOST_ITEMS = 12  # the place of the most items that `choice` matches by value

# An entry is its address, its family with the number of words that follow, and those words.
_HEADER = 2
_FAMILIES = 16
_ROW = 4  # words of one draw: the law's two parameters, the value and the noise
_NONE = -1
# A value is kept with at most this probability. That bounds the variance of the rejections.
_CAP = 1 - 2.0**-20


class _Fields(NamedTuple):
    words: Any
    normals: Any
    place: Any
    key: int
    run: int
    tape: np.ndarray
    cursors: Any  # for each site, where to look for its next entry


class TapeRng(_Fields, Variates):
    """In the mode `PLAIN` it draws just as `Rng` does."""

    next_word: Any = Rng.next_word
    next_normal: Any = Rng.next_normal

    @method
    def next_below(self, n: int) -> int:
        if self.place[MODE] == FORCED:
            self.place[COUNTDOWN] -= 1
            if self.place[COUNTDOWN] == -1 and 1 < n <= MOST_OUTCOMES:
                self.place[OUTCOMES] = n
                return self.place[OUTCOME]
        return below(self, n)

    @method
    def variate(self, law: laws.Law) -> Any:
        row = _find(self, law.family, _ROW)
        if row != _NONE:
            return _coupled(self, law, row)
        noise = law.draw_noise(self)
        row = _append(self, law.family, _ROW)
        if row != _NONE:
            _write(self, row, law, noise)
        return law.from_noise(noise)

    @method
    def fill_normals(self, loc: Any, scale: Any, values: np.ndarray) -> None:
        """A vector is one entry, so that all of it can be reflected together."""
        n = values.size
        first = _find(self, laws.NORMALS, _ROW * n)
        if first != _NONE:
            _reflect_all(self, first, loc, scale, values)
            return
        first = _append(self, laws.NORMALS, _ROW * n)
        for i in range(n):
            law = _normal_at(loc, scale, i)
            noise = self.next_normal()
            if first != _NONE:
                _write(self, first + _ROW * i, law, noise)
            values.flat[i] = law.from_noise(noise)

    @method
    def choose_index(self, items: Any, p: Any, total: float) -> int:
        """Items are matched by value, so that two decks can pick the same card."""
        n = len(items)
        if p is None and n > self.place[_MOST_ITEMS]:  # writing them down would cost too much
            return self.variate(laws.Integers(laws.INTEGERS, 0, n))
        family = laws.ITEMS if p is None else laws.WEIGHTED_ITEMS
        first = _find(self, family, _NONE)
        if first != _NONE:
            return _matched_index(self, first, items, p, total)
        chosen = pick_index(self, n, p, total)
        # The entry holds the chosen index, the items, and their probabilities if they have any.
        first = _append(self, family, 1 + (n if p is None else 2 * n))
        if first != _NONE:
            store_item(self.tape, first, chosen)
            for i in range(n):
                store_item(self.tape, first + 1 + i, as_word(item(items, i)))
                if p is not None:
                    store_item(self.tape, first + 1 + n + i, as_word(p[i] / total))
        return chosen


_FIELDS = [*type_of(Rng).types, types.Array(types.int64, 1, "C"), types.CPointer(types.int64)]
TAPE_TYPE = types.NamedTuple(_FIELDS, TapeRng)


@inline
def new_tape_rng(plain: Rng, tape: np.ndarray, cursors: Any, state_size: int) -> TapeRng:
    plain.place[MODE] = PLAIN
    plain.place[_MOST_ITEMS] = max(state_size, 2 * MOST_OUTCOMES)
    return TapeRng(plain.words, plain.normals, plain.place, plain.key, plain.run, tape, cursors)


@inline
def begin_copy(rng: TapeRng, mode: int) -> None:
    """Get ready for one copy's step."""
    rng.place[MODE] = mode
    rng.place[MARK] = 0
    rng.place[SITE] = 0
    rng.place[SEEN] = 0


@inline
def at_site(rng: TapeRng, site: int) -> None:
    rng.place[SITE] = site


@inline
def next_mark(rng: TapeRng) -> None:
    rng.place[MARK] += SITES


@inline
def _append(rng: TapeRng, family: int, size: int) -> int:
    """Begin an entry and return where its words go, unless this copy does not record, or cannot."""
    start = rng.place[LENGTH]
    if rng.place[MODE] != RECORDING or rarely(start + _HEADER + size > len(rng.tape)):
        return _NONE
    store_item(rng.tape, start, rng.place[MARK] + rng.place[SITE])
    store_item(rng.tape, start + 1, size * _FAMILIES + family)
    rng.place[LENGTH] = start + _HEADER + size
    return start + _HEADER


@inline
def _find(rng: TapeRng, family: int, size: int) -> int:
    """Use up the first entry with this draw's address. Return its words, if it is of this kind."""
    if rng.place[MODE] != FOLLOWING:
        return _NONE
    site = rng.place[SITE]
    cursor = rng.cursors[site] if rng.place[SEEN] >> site & 1 else 0
    found = _NONE
    # Marks only rise, so the search ends at the next one, and never looks back.
    while cursor < rng.place[LENGTH] and load_item(rng.tape, cursor) < rng.place[MARK] + SITES:
        address = load_item(rng.tape, cursor)
        kind = load_item(rng.tape, cursor + 1)
        words = cursor + _HEADER
        cursor = words + kind // _FAMILIES
        if address == rng.place[MARK] + site:
            if kind % _FAMILIES == family and (size == _NONE or size == kind // _FAMILIES):
                found = words
            break
    rng.place[SEEN] |= 1 << site
    rng.cursors[site] = cursor
    return found


@inline
def _write(rng: TapeRng, row: int, law: laws.Law, noise: Any) -> None:
    store_item(rng.tape, row, as_word(law.a))
    store_item(rng.tape, row + 1, as_word(law.b))
    store_item(rng.tape, row + 2, as_word(law.from_noise(noise)))
    store_item(rng.tape, row + 3, as_word(noise))


@inline
def _read(rng: TapeRng, row: int, law: laws.Law, like: Any) -> tuple[Any, Any, Any, Any]:
    """The first copy's parameters, value and noise. `like` has the type of a value."""
    a = from_word(load_item(rng.tape, row), law.a)
    b = from_word(load_item(rng.tape, row + 1), law.b)
    value = from_word(load_item(rng.tape, row + 2), like)
    return a, b, value, from_word(load_item(rng.tape, row + 3), like)


@by_types
def _coupled(rng: Any, law: Any, row: Any) -> Any:
    """A value of `law`, from the first copy's draw."""
    kind = law.instance_class
    like = 0 if kind in (laws.Integers, laws.Poisson, laws.Binomial) else 0.0

    def any_law(rng: Any, law: Any, row: Any) -> Any:
        a, b, value, noise = _read(rng, row, law, like)
        if a == law.a and b == law.b:
            return value
        if rng.place[IS_SHARING] and law.shares_noise(a, b):
            return law.from_noise(noise)
        return _maximal(rng, law, a, b, value)

    def normal(rng: Any, law: Any, row: Any) -> Any:
        a, b, value, noise = _read(rng, row, law, like)
        if rng.place[IS_SHARING]:
            return law.from_noise(noise)
        if b != law.b:
            return _maximal(rng, law, a, b, value)
        gap = (a - law.a) / b
        return value if _is_kept(rng, noise * gap, gap * gap) else law.from_noise(-noise)

    if kind is laws.Unit:
        return lambda rng, law, row: from_word(load_item(rng.tape, row + 2), like)
    return normal if kind is laws.Normal else any_law


@inline
def _maximal(rng: TapeRng, law: laws.Law, a: Any, b: Any, value: Any) -> Any:
    """Keep the value as often as can be. Otherwise draw from the rest of the law, by rejection."""
    ratio = law.density_ratio(a, b, value)
    if unit(rng.next_word()) < (_CAP if ratio > _CAP else ratio):
        return value
    while True:
        value = law.from_noise(law.draw_noise(rng))
        if not unit(rng.next_word()) * law.density_ratio(a, b, value) < _CAP:
            return value


@inline
def _is_kept(rng: TapeRng, along: float, square: float) -> bool:
    """Draw whether a normal value is kept, where the means differ by g in units of the scale.

    `along` is the product of g with the noise, and `square` is that of g with itself.
    """
    return square == 0 or unit(rng.next_word()) < math.exp(-along - square / 2)


@inline
def _normal_at(loc: Any, scale: Any, i: int) -> laws.Normal:
    return laws.Normal(laws.NORMAL, float(entry(loc, i)), float(entry(scale, i)))


@inline
def _reflect_all(rng: TapeRng, first: int, loc: Any, scale: Any, values: np.ndarray) -> None:
    """Keep a whole normal vector, or else mirror its noise in the plane between the two means."""
    along = 0.0
    square = 0.0
    is_joint = not rng.place[IS_SHARING]
    for i in range(values.size):
        law = _normal_at(loc, scale, i)
        a, b, _, noise = _read(rng, first + _ROW * i, law, 0.0)
        gap = (a - law.a) / b if b else 0.0
        along += noise * gap
        square += gap * gap
        is_joint &= b == law.b
    if not (is_joint and square < np.inf):
        for i in range(values.size):
            values.flat[i] = _coupled(rng, _normal_at(loc, scale, i), first + _ROW * i)
        return
    is_kept = _is_kept(rng, along, square)
    # The mirrored noise is z - 2 g (z . g) / (g . g), and the scale times g is the means' gap.
    shift = 2 * along / square
    for i in range(values.size):
        law = _normal_at(loc, scale, i)
        a, b, value, noise = _read(rng, first + _ROW * i, law, 0.0)
        mirrored = law.from_noise(noise) - shift * (a - law.a)
        values.flat[i] = (value if is_kept else mirrored) if b else law.a


@inline
def _matched_index(rng: TapeRng, first: int, items: Any, p: Any, total: float) -> int:
    """`_maximal`, for the laws of two lists of items. An item may be listed more than once."""
    n = len(items)
    theirs = (load_item(rng.tape, first - 1) // _FAMILIES - 1) // (1 if p is None else 2)
    their_items = first + 1
    their_p = their_items + theirs
    is_same = n == theirs
    for i in range(n * is_same):
        is_same &= as_word(item(items, i)) == load_item(rng.tape, their_items + i)
        if p is not None:
            is_same &= as_word(p[i] / total) == load_item(rng.tape, their_p + i)
    if is_same:
        return load_item(rng.tape, first)
    word = load_item(rng.tape, their_items + load_item(rng.tape, first))
    is_first = True
    while True:
        # With no `p` the masses are counts, whose loops run in vectors.
        chosen = 0
        own_mass = 0
        their_mass = 0
        for i in range(n):
            matches = as_word(item(items, i)) == word
            chosen = max(chosen, i * matches)
            own_mass += matches if p is None else matches * p[i] / total
        for i in range(theirs):
            weight = 1 if p is None else from_word(load_item(rng.tape, their_p + i), 0.0)
            their_mass += weight * (load_item(rng.tape, their_items + i) == word)
        ratio = own_mass / their_mass * (theirs / n if p is None else 1.0)
        uniform = unit(rng.next_word())
        if uniform < min(ratio, _CAP) if is_first else not uniform * ratio < _CAP:
            return chosen
        word = as_word(item(items, pick_index(rng, n, p, total)))
        is_first = False
