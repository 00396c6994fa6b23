"""The events on which two laws of a state are compared, and the test that compares them."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from engine.support.wording import round_up, show

FALSE_ALARM = 1e-9  # the chance, at most, that a check refuses what is right
_OUTCOMES = 64
_THRESHOLDS = 32
_COORDINATES = 6  # that get thresholds of their own
_RECURS = 1.5  # standard errors, by which a gap must show again in a sifting


@dataclass(frozen=True, eq=False)
class Events:
    """Whole outcomes, then a threshold on each feature, then a change in each coordinate."""

    start: np.ndarray
    coordinates: np.ndarray
    outcomes: np.ndarray
    thresholds: np.ndarray  # a row for each feature

    def __len__(self) -> int:
        return _OUTCOMES + self.thresholds.size + len(self.start)

    def count(self, states: np.ndarray) -> np.ndarray:
        """How many of `states` are in each event."""
        names = np.sort(hashes(states))
        wanted = hashes(self.outcomes)
        counts = [np.searchsorted(names, wanted, "right") - np.searchsorted(names, wanted)]
        features = _features(self.start, self.coordinates, states)
        for values, thresholds in zip(features, self.thresholds, strict=True):
            counts.append(np.searchsorted(np.sort(values), thresholds, "right"))
        return np.concatenate([*counts, np.count_nonzero(states != self.start, axis=0)])

    def describe(self, event: int, copy: str, label: Callable[[np.ndarray], Any]) -> str:
        """Put an event in words, for the copy of that name."""
        if event < _OUTCOMES:
            return f"{copy} ends at {show(label(self.outcomes[event]))}"
        if (event := event - _OUTCOMES) >= self.thresholds.size:
            return f"{copy}[{event - self.thresholds.size}] changes"
        features = [f"{copy}[{i}]" for i in self.coordinates]
        features += [f"the number of changes in {copy}", f"the length of {copy}'s move"]
        features += [f"a fixed projection of {copy}'s move"]
        return f"{features[event // _THRESHOLDS]} is at most {self.thresholds.flat[event]:.6g}"

    def describe_state(self, event: int, label: Callable[[np.ndarray], Any]) -> str:
        """Put an event in words, where `start` is only a point of reference."""
        if event < _OUTCOMES:
            return f"x is {show(label(self.outcomes[event]))}"
        if (event := event - _OUTCOMES) >= self.thresholds.size:
            site = event - self.thresholds.size
            return f"x[{site}] is not {self.start[site]:.6g}"
        origin = show(label(self.start))
        features = [f"x[{i}]" for i in self.coordinates]
        features += [f"the number of entries that differ from {origin}"]
        features += [f"the distance from {origin}", "a fixed projection of x"]
        return f"{features[event // _THRESHOLDS]} is at most {self.thresholds.flat[event]:.6g}"


def events_for(start: np.ndarray, other: np.ndarray, trial: np.ndarray) -> Events:
    """Choose events from trial steps of the copy at `start`, whose partner is at `other`."""
    # Couplings go wrong where the copies differ, and only a coordinate that moves can show it.
    return _events(start, trial, (trial != start).mean(axis=0) * (1 + 3 * (start != other)))


def events_between(first: np.ndarray, second: np.ndarray) -> Events:
    """Choose events from two trial samples of one size, which should have one law."""
    both = np.concatenate([first, second])
    with np.errstate(all="ignore"):  # a constant coordinate has no spread, and no interest
        spread = both.std(axis=0)
        gaps = np.sort(first, axis=0).astype(float) - np.sort(second, axis=0)
        interest = np.nan_to_num(abs(gaps).mean(axis=0) / spread)
    return _events(first[0], both, interest)


def _events(start: np.ndarray, trial: np.ndarray, interest: np.ndarray) -> Events:
    """Take the commonest outcomes, and each feature's quantiles, in the `trial` states."""
    _, places, counts = np.unique(hashes(trial), return_index=True, return_counts=True)
    common = np.resize(places[np.argsort(-counts, kind="stable")], _OUTCOMES)
    coordinates = np.argsort(-interest, kind="stable")[:_COORDINATES]
    thresholds = []
    for values in _features(start, coordinates, trial):
        distinct = np.unique(values)
        ranked = distinct if len(distinct) <= _THRESHOLDS else np.sort(values)
        thresholds.append(ranked[np.linspace(0, len(ranked) - 1, _THRESHOLDS).round().astype(int)])
    return Events(start, coordinates, trial[common], np.array(thresholds))


class Counts(NamedTuple):
    """How many of `n` draws from each of two laws are in each event."""

    hits: np.ndarray  # a row for each law
    n: int


def differences(
    screened: list[Counts],
    recount: Callable[[list[int]], Iterable[Counts]],
    suspicious: float,
    most: int,
    sift: Callable[[list[int]], Iterable[Counts]] | None = None,
) -> Iterator[tuple[int, int, tuple[float, float], int, float]]:
    """Retest the `most` suspicious events, and yield those that Fisher's exact test confirms.

    The screen only picks suspects: each comparison's widest gap, if that is over `suspicious`
    standard errors. `recount` counts fresh draws for the comparisons that it is given. So however
    many events were screened, equal laws yield something with probability at most `FALSE_ALARM`.
    It yields the comparison's index, the event, its two shares, the draws of each, and the p-value.

    `sift` is a cheaper `recount`, on other draws. A suspect whose gap does not show again in those
    is spared the retest, as most are when the laws are equal.
    """
    scores = [_z_scores(counts) for counts in screened]
    gaps = [(z.max(), i, int(z.argmax())) for i, z in enumerate(map(abs, scores))]
    suspects = [(i, event) for z, i, event in sorted(gaps, reverse=True)[:most] if z > suspicious]
    if suspects and sift is not None:
        again = map(_z_scores, sift([i for i, _ in suspects]))
        suspects = [
            (i, event)
            for (i, event), z in zip(suspects, again, strict=True)
            if z[event] * np.sign(scores[i][event]) > _RECURS
        ]
    if not suspects:
        return
    from scipy.stats import fisher_exact

    for (i, event), (hits, n) in zip(suspects, recount([i for i, _ in suspects]), strict=True):
        a, b = hits[:, event].tolist()
        p = float(fisher_exact([[a, n - a], [b, n - b]]).pvalue)
        if p * len(suspects) <= FALSE_ALARM:
            yield i, event, (a / n, b / n), n, p


def strength(n: int, p_value: float) -> str:
    """Put the weight of a difference's evidence in words."""
    return f"({n:,} draws each, p < {round_up(max(p_value, 1e-300), 1)})"


def _z_scores(counts: Counts) -> np.ndarray:
    """How far the first law exceeds the second at each event, in standard errors."""
    first, second = counts.hits
    total = first + second
    return (first - second) / np.sqrt(np.maximum(total * (1 - total / (2 * counts.n)), 1))


def _features(start: np.ndarray, coordinates: np.ndarray, states: np.ndarray) -> list[np.ndarray]:
    features = [states[:, i].astype(float) for i in coordinates]
    if len(start) == 1:
        return features
    with np.errstate(all="ignore"):  # squares may overflow
        moves = np.subtract(states, start, dtype=float)
        lengths = np.sqrt(np.einsum("ij,ij->i", moves, moves))
        along = np.einsum("ij,j->i", moves, _weights(len(start)) * 2.0**-63)
    return [*features, np.count_nonzero(states != start, axis=1).astype(float), lengths, along]


def hashes(states: np.ndarray) -> np.ndarray:
    """A 64-bit name for each state."""
    if states.dtype.kind == "f":
        bits = (states + 0.0).view(np.int64)  # -0.0 is 0.0
        states = bits ^ (bits >> 32)  # round numbers end in zeros, which a product would keep
    return np.einsum("ij,j->i", states, _weights(states.shape[1]), dtype=np.int64, casting="unsafe")


@functools.lru_cache(maxsize=4)
def _weights(size: int) -> np.ndarray:
    return np.random.default_rng(0).integers(-(1 << 63), 1 << 63, size) | 1
