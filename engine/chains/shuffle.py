"""Card shuffles: step functions, which the scheme of custom chains runs.

A shuffle is a walk on a group. So every start is as far from uniform as any other, and the reversed
walk is as far as the walk itself, and has the same eigenvalues. Each step below draws in such a way
that copies which share the draws meet soon, if any such way is known.
"""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from engine.chains.base import Record, remembered
from engine.chains.custom import automatic
from engine.chains.custom.branches import Branches
from engine.chains.custom.chain import CustomChain
from engine.chains.custom.fitted import FittedChain
from engine.chains.custom.program import Program
from engine.chains.from_the_past import Sampler
from engine.chains.protocols import HasWorstStart, WorstStart
from engine.chains.starts import Start, vector_state
from engine.chains.statistics import Statistic
from engine.runtime.batch import Batch
from engine.runtime.kernel import Kernel
from engine.support import arguments


def riffle(x: np.ndarray, rng: Any, params: Any) -> None:
    """A fair bit for each position says which of the two packets fills it."""
    bits = rng.integers(2, size=len(x))
    deck = x.copy()
    upper, lower = 0, len(x) - bits.sum()
    for i in range(len(x)):
        x[i] = deck[lower if bits[i] else upper]
        upper += 1 - bits[i]
        lower += bits[i]


def inverse_riffle(x: np.ndarray, rng: Any, params: Any) -> None:
    """A fair bit for each card says which of the two packets it joins."""
    bits = rng.integers(2, size=len(x))
    upper, lower = 0, len(x) - bits.sum()
    for card in x.copy():
        x[lower if bits[card] else upper] = card
        upper += 1 - bits[card]
        lower += bits[card]


def top_to_random(x: np.ndarray, rng: Any, params: Any) -> None:
    card, position = x[0], rng.integers(len(x))
    for i in range(position):
        x[i] = x[i + 1]
    x[position] = card


def random_to_top(x: np.ndarray, rng: Any, params: Any) -> None:
    # An unsigned index is never counted from the end, and a missing card runs out of range.
    card = held = rng.integers(len(x))
    i = np.uint64(0)
    while True:
        x[i], held = held, x[i]
        if held == card:
            return
        i += np.uint64(1)


def transpose(x: np.ndarray, rng: Any, params: Any) -> None:
    """A uniform card goes to a uniform position."""
    card, position = rng.integers(len(x)), rng.integers(len(x))
    i = 0
    while x[i] != card:
        i += 1
    x[i], x[position] = x[position], card


def mark(x: np.ndarray, rng: Any, params: Any) -> None:
    """Count Broder's marked cards, in a state [unmarked, n]. With none left, the deck is uniform.

    The first card of a transposition gets a mark if the second has one, or is the same card.
    """
    first, second = rng.integers(x[1]), rng.integers(x[1])
    x[0] -= first < x[0] and (second >= x[0] or second == first)


def sort_neighbors(x: np.ndarray, rng: Any, params: Any) -> None:
    """A fair coin puts two neighbors in rising or falling order, which keeps the Bruhat order."""
    move = rng.integers(2 * len(x) - 2)
    i = move >> 1
    low, high = min(x[i], x[i + 1]), max(x[i], x[i + 1])
    x[i + (move & 1)] = low
    x[i + 1 - (move & 1)] = high


# Each statistic is given, for each position of a deck, where its card was at the start.


def _rising_sequences(sources: np.ndarray) -> np.ndarray:
    return 1 + (np.diff(np.argsort(sources)) < 0).sum(axis=1)


def _last_run(sources: np.ndarray) -> np.ndarray:
    return 1 + np.logical_and.accumulate(np.diff(sources)[:, ::-1] > 0, axis=1).sum(axis=1)


def _last_rising_sequence(sources: np.ndarray) -> np.ndarray:
    return _last_run(np.argsort(sources))


def _fixed_points(sources: np.ndarray) -> np.ndarray:
    return (sources == np.arange(sources.shape[1])).sum(axis=1)


def _cosines(sources: np.ndarray) -> np.ndarray:
    n = sources.shape[1]
    wave = np.cos(np.pi * (np.arange(n) + 0.5) / n)
    return (wave[sources] * wave).sum(axis=1)


class _Kind(NamedTuple):
    step: Callable[..., None]
    bounding_step: Callable[..., None]  # whose two copies have met only when all starts have
    method: str
    statistic: Callable[[np.ndarray], np.ndarray]
    watched: str


_KINDS = {
    "riffle": _Kind(
        riffle, inverse_riffle, "inverse riffles", _rising_sequences, "the rising sequences"
    ),
    "top-to-random": _Kind(
        top_to_random, random_to_top, "random-to-top", _last_rising_sequence, "the ordered block"
    ),
    "random-to-top": _Kind(
        random_to_top, random_to_top, "the same card", _last_run, "the ordered block"
    ),
    "random-transpositions": _Kind(
        transpose, mark, "Broder's marks", _fixed_points, "the fixed points"
    ),
    "adjacent-transpositions": _Kind(
        sort_neighbors, sort_neighbors, "sorted neighbors", _cosines, "Wilson's cosine statistic"
    ),
}


class Shuffle(HasWorstStart):
    """A card shuffle. A state lists the cards 0 to n - 1 from the top; `RANDOM` is uniform.

    Parameters
    ----------
    n : int
        The number of cards.
    kind : str
        "riffle" is that of Gilbert, Shannon and Reeds. "top-to-random" puts the top card at a
        uniform position, and "random-to-top" a uniform card on top. "random-transpositions"
        exchanges two independent uniform cards. "adjacent-transpositions" exchanges a uniform pair
        of neighbors with probability 1/2.

    References
    ----------
    Levin and Peres (2017), Markov Chains and Mixing Times, second edition, chapters 8 and 16.

    Examples
    --------
    >>> Shuffle(52, "riffle")
    Shuffle(52, 'riffle')
    """

    n: int
    shuffle: str  # the argument `kind`
    kind = "Shuffle"
    unit = "shuffles"
    state_dtype = np.int64
    worst_couplings = ("shuffle",)

    def __init__(
        self,
        n: int,
        kind: Literal[
            "riffle",
            "top-to-random",
            "random-to-top",
            "random-transpositions",
            "adjacent-transpositions",
        ],
    ) -> None:
        n = arguments.whole("n", n, low=2, high=10**5)
        self._set(n=n, state_size=n, shuffle=arguments.choice("kind", kind, tuple(_KINDS)))
        step = self._kind.step
        # A move of positions is a bijection, so shared draws never join two decks.
        by_position = step in (riffle, top_to_random)
        self._set(
            couplings=(automatic.AUTOMATIC, "replay") if by_position else ("replay",),
            partner_coupling=f"shuffle: by {self._kind.method}",
            reversible=step in (transpose, sort_neighbors),
            updates_per_step=n if step is riffle else 1,
            update_work=self.update_work + (0 if step in (riffle, sort_neighbors) else n),
        )

    def __repr__(self) -> str:
        return f"Shuffle({self.n}, {self.shuffle!r})"

    @property
    def _kind(self) -> _Kind:
        return _KINDS[self.shuffle]

    @property
    def scale(self) -> tuple[int, str]:
        return self.n, "cards"

    def to_record(self) -> Record:
        return Record({"n": self.n, "kind": self.shuffle}, {})

    def _read_state(self, name: str, value: Any) -> np.ndarray:
        deck = vector_state(name, value, self.n, range(self.n), f"a card from 0 to {self.n - 1}")
        if len(missing := np.setdiff1d(np.arange(self.n), deck)):
            raise ValueError(f"{name} lacks the card {missing[0]}: list each card once")
        return deck

    def _random(self, batch: Batch) -> np.ndarray:
        return np.argsort(batch.words(self.n), kind="stable")

    def direct_draw(self) -> Start:
        return Start("random")

    def exact_samplers(self) -> list[Sampler]:
        return []  # its worst start may run another chain, so it cannot couple from the past

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        deck = np.arange(self.n)[None]
        return deck, self.opposite(deck)

    def opposite(self, state: np.ndarray) -> np.ndarray:
        return state[:, ::-1].copy()

    def slow_starts(self, steps: int, work: float) -> list[np.ndarray]:
        return []  # all are alike

    def statistics(self, origin: np.ndarray) -> list[Statistic]:
        measure = functools.partial(_measure, self._kind.statistic, np.argsort(origin[0]))
        return [Statistic(self._kind.watched, measure, 10 * self.n)]

    def branches(self) -> Branches:
        """What lists the decks and their transitions, for `engine.exact`."""
        return Branches(self, Program.of({"step": self._kind.step}, ()), {"x0": np.arange(self.n)})

    @remembered
    def _replay(self, step: Callable[..., None], size: int) -> Kernel:
        program = Program.of({"step": step}, ())
        return program.kernel(np.zeros(size, np.int64), coupled=False, keyed=False)

    @remembered
    def _as_custom(self) -> FittedChain:
        return CustomChain(self._kind.step, check=False).for_starts(range(self.n))

    def tuned_coupling(self, name: str, pairs: Callable[[Batch], Any], limit: int) -> str:
        if name != automatic.AUTOMATIC:
            return name
        return self._as_custom().tuned_coupling(name, pairs, limit)

    def pair_kernel(self, coupling: str) -> Kernel:
        if coupling in automatic.RULES:
            return self._as_custom().pair_kernel(coupling)
        return self._replay(self._kind.step, self.n)

    def meeting(
        self, coupling: str, x: np.ndarray, y: np.ndarray
    ) -> tuple[Kernel, np.ndarray, np.ndarray]:
        if coupling != self.partner_coupling:
            return super().meeting(coupling, x, y)
        # Since y is uniform, the sorted deck and the reversed walk bound the same distance.
        worst = self.worst_start()
        return worst.kernel, worst.x, worst.y if self._kind.bounding_step is mark else y

    def _worst_start(self, name: str) -> WorstStart:
        # The tail must bound the distance between any two starts, of the walk or of its reverse,
        # since it is extrapolated and bounds eigenvalues. A uniform partner would give only the
        # average. Opposite decks differ in the order of every two cards, and so meet last.
        step = self._kind.bounding_step
        x, y = np.array([[[self.n, self.n]], [[0, self.n]]]) if step is mark else self.extremes()
        method = f"the coupling of all decks by {self._kind.method}"
        return WorstStart(self._replay(step, x.size), x, y, method)

    def advice(self, scope: str) -> str:
        if automatic.AUTOMATIC not in self.couplings:
            return ""
        return "Only the reverse of this shuffle has a good coupling: leave out y0 and lag."


def _measure(statistic: Callable[..., Any], positions: np.ndarray, decks: np.ndarray) -> Any:
    return statistic(positions[decks])
