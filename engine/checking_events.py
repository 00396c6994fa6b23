"""The events on which `check_coupling` compares two laws of the next state."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

_OUTCOMES = 64
_THRESHOLDS = 32
_COORDINATES = 6  # that get thresholds of their own
_SHOWN = 12


@dataclass(frozen=True, eq=False)
class Events:
    """Whole outcomes, then a threshold on each feature, then a change in each coordinate."""

    start: np.ndarray
    coordinates: np.ndarray
    outcomes: np.ndarray
    thresholds: np.ndarray  # a row for each feature

    def count(self, states: np.ndarray) -> np.ndarray:
        """How many of `states` are in each event."""
        names, wanted = np.sort(_hashes(states)), _hashes(self.outcomes)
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


def events_for(start: np.ndarray, other: np.ndarray, trial: np.ndarray) -> Events:
    """Choose events from trial steps of the copy at `start`, whose partner is at `other`."""
    _, places, counts = np.unique(_hashes(trial), return_index=True, return_counts=True)
    common = np.resize(places[np.argsort(-counts, kind="stable")], _OUTCOMES)
    # Couplings go wrong where the copies differ, and only a coordinate that moves can show it.
    interest = (trial != start).mean(axis=0) * (1 + 3 * (start != other))
    coordinates = np.argsort(-interest, kind="stable")[:_COORDINATES]
    thresholds = []
    for values in _features(start, coordinates, trial):
        distinct = np.unique(values)
        ranked = distinct if len(distinct) <= _THRESHOLDS else np.sort(values)
        thresholds.append(ranked[np.linspace(0, len(ranked) - 1, _THRESHOLDS).round().astype(int)])
    return Events(start, coordinates, trial[common], np.array(thresholds))


def show(state: Any) -> str:
    """A state as users write it, cut short if it is long."""
    if not isinstance(state, tuple):
        return repr(state)
    items = [f"{item:.6g}" if isinstance(item, float) else repr(item) for item in state[:_SHOWN]]
    return f"[{', '.join(items)}{', ...' if len(state) > _SHOWN else ''}]"


def _features(start: np.ndarray, coordinates: np.ndarray, states: np.ndarray) -> list[np.ndarray]:
    features = [states[:, i].astype(float) for i in coordinates]
    if len(start) == 1:
        return features
    with np.errstate(all="ignore"):  # states may be infinite
        moves = np.subtract(states, start, dtype=float)
        lengths = np.sqrt(np.einsum("ij,ij->i", moves, moves))
        along = np.einsum("ij,j->i", moves, _weights(len(start)) * 2.0**-63)
    return [*features, np.count_nonzero(states != start, axis=1).astype(float), lengths, along]


def _hashes(states: np.ndarray) -> np.ndarray:
    if states.dtype.kind == "f":
        bits = (states + 0.0).view(np.int64)  # -0.0 is 0.0
        states = bits ^ (bits >> 32)  # round numbers end in zeros, which a product would keep
    return np.einsum("ij,j->i", states, _weights(states.shape[1]), dtype=np.int64, casting="unsafe")


@functools.lru_cache(maxsize=4)
def _weights(size: int) -> np.ndarray:
    return np.random.default_rng(0).integers(-(1 << 63), 1 << 63, size) | 1
