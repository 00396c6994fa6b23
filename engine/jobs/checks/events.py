"""The events on which two laws of a state are compared."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.support.wording import show

_OUTCOMES = 64
_THRESHOLDS = 32
_COORDINATES = 6  # that get thresholds of their own


@dataclass(frozen=True, eq=False)
class EventSet:
    """Whole outcomes, then thresholds on each feature, then a change in each coordinate.

    The features are a few `coordinates`, and measures of the difference from the state `origin`.
    `name` is what a message calls the state.
    """

    name: str
    origin: np.ndarray
    coordinates: np.ndarray
    outcomes: np.ndarray
    thresholds: np.ndarray  # a row for each feature

    @classmethod
    def of(
        cls, name: str, first: np.ndarray, second: np.ndarray, origin: np.ndarray, apart: Any
    ) -> "EventSet":
        """Take the commonest outcomes, and each feature's quantiles, in two trial samples.

        Coordinates are ranked by how far their quantiles differ. Those in which the copies began
        `apart` count for more, since that is where couplings go wrong.
        """
        trial = np.concatenate([first, second])
        with np.errstate(all="ignore"):  # a constant coordinate has no spread
            gaps = np.sort(first, axis=0).astype(float) - np.sort(second, axis=0)
            interest = np.nan_to_num(abs(gaps).mean(axis=0) / trial.std(axis=0) * (1 + 3 * apart))
        _, places, counts = np.unique(hashes(trial), return_index=True, return_counts=True)
        common = np.resize(places[np.argsort(-counts, kind="stable")], _OUTCOMES)
        coordinates = np.argsort(-interest, kind="stable")[:_COORDINATES]
        thresholds = []
        for values in _features(origin, coordinates, trial):
            distinct = np.unique(values)
            ranked = distinct if len(distinct) <= _THRESHOLDS else np.sort(values)
            ranks = np.linspace(0, len(ranked) - 1, _THRESHOLDS).round().astype(int)
            thresholds.append(ranked[ranks])
        return cls(name, origin, coordinates, trial[common], np.array(thresholds))

    def __len__(self) -> int:
        return _OUTCOMES + self.thresholds.size + len(self.origin)

    def count(self, states: np.ndarray) -> np.ndarray:
        """How many of `states` are in each event."""
        names = np.sort(hashes(states))
        wanted = hashes(self.outcomes)
        counts = [np.searchsorted(names, wanted, "right") - np.searchsorted(names, wanted)]
        features = _features(self.origin, self.coordinates, states)
        for values, thresholds in zip(features, self.thresholds, strict=True):
            counts.append(np.searchsorted(np.sort(values), thresholds, "right"))
        return np.concatenate([*counts, np.count_nonzero(states != self.origin, axis=0)])

    def describe(self, event: int, label: Callable[[np.ndarray], Any]) -> str:
        """Put an event in words."""
        name = self.name
        if event < _OUTCOMES:
            return f"{name} equals {show(label(self.outcomes[event]))}"
        if (event := event - _OUTCOMES) >= self.thresholds.size:
            site = event - self.thresholds.size
            return f"{name}[{site}] differs from {self.origin[site]:.6g}"
        origin = show(label(self.origin))
        features = [
            *(f"{name}[{i}]" for i in self.coordinates),
            f"the number of entries in which {name} differs from {origin}",
            f"the distance of {name} from {origin}",
            f"a fixed projection of {name}",
        ]
        return f"{features[event // _THRESHOLDS]} is at most {self.thresholds.flat[event]:.6g}"


def _features(origin: np.ndarray, coordinates: np.ndarray, states: np.ndarray) -> list[np.ndarray]:
    features = [states[:, i].astype(float) for i in coordinates]
    if len(origin) == 1:
        return features
    with np.errstate(all="ignore"):  # squares may overflow
        moves = np.subtract(states, origin, dtype=float)
        lengths = np.sqrt(np.einsum("ij,ij->i", moves, moves))
        along = np.einsum("ij,j->i", moves, _weights(len(origin)) * 2.0**-63)
    return [*features, np.count_nonzero(states != origin, axis=1).astype(float), lengths, along]


def hashes(states: np.ndarray) -> np.ndarray:
    """A 64-bit name for each state."""
    if states.dtype.kind == "f":
        bits = (states + 0.0).view(np.int64)  # -0.0 is 0.0
        states = bits ^ (bits >> 32)  # round numbers end in zeros, which a product would keep
    return np.einsum("ij,j->i", states, _weights(states.shape[1]), dtype=np.int64, casting="unsafe")


@functools.lru_cache(maxsize=4)
def _weights(size: int) -> np.ndarray:
    return np.random.default_rng(0).integers(-(1 << 63), 1 << 63, size) | 1
