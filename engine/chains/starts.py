"""Starts: as users write them, and once they are checked."""

import enum
import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.support import arguments


class Random(enum.Enum):
    """The type of `RANDOM`."""

    RANDOM = "random"

    def __repr__(self) -> str:
        return "engine.RANDOM"


RANDOM = Random.RANDOM
"""A start that is drawn afresh for each copy, from a law that the chain documents."""


@dataclass(frozen=True, eq=False)
class Start:
    """A checked start: a "state" (one row), a "law" (weights), "random" or "stationary".

    Or "past": a perfect sample by coupling from the past. Its `sampler` is then the name of one of
    the chain's `exact_samplers`. Saved results store these kinds.
    """

    kind: str
    array: np.ndarray | None = None
    sampler: str = ""

    @classmethod
    def from_past(cls, first: int, last: int, sampler: str = "") -> "Start":
        return cls("past", np.array([first, last]), sampler)

    @property
    def tries(self) -> tuple[int, int]:
        """The steps of the first and of the last try of coupling from the past."""
        first, last = np.asarray(self.array).tolist()
        return first, last

    @property
    def identity(self) -> tuple[str, bytes, str]:
        return self.kind, b"" if self.array is None else self.array.tobytes(), self.sampler


def is_keyed(value: Any) -> bool:
    """Whether `value` has labels of its own, as a dict or a Series has."""
    return hasattr(value, "items")


def vector_state(
    name: str, value: Any, sites: Sequence[Hashable] | int, allowed: range, what: str
) -> np.ndarray:
    """Check that `value` gives each site a number from `allowed`, which `what` puts in words.

    `sites` are the sites' labels, or their number. A dict or a Series is read by label, and a
    single number is the value of every site.
    """
    labels = range(sites) if isinstance(sites, int) else sites
    is_allowed = functools.partial(np.isin, test_elements=allowed)
    return _vector(name, value, labels, is_allowed, what, "engine.RANDOM").astype(np.int64)


def real_vector(name: str, value: Any, labels: Sequence[Hashable]) -> Any:
    """Check a finite number for each site, or one for all. Equal numbers become that one."""
    if not np.iterable(value):
        return arguments.finite(name, value.item() if isinstance(value, np.ndarray) else value)
    numbers = _vector(name, value, labels, np.isfinite, "finite", "one for all").astype(float)
    numbers.flags.writeable = False
    return numbers if np.ptp(numbers) else float(numbers[0])


def _vector(
    name: str, value: Any, labels: Sequence[Hashable], is_valid: Any, what: str, otherwise: str
) -> np.ndarray:
    size = len(labels)
    keyed = is_keyed(value)
    if keyed:
        value = by_label(name, value, labels)
    try:
        numbers = np.asarray(value)
    except ValueError:
        numbers = np.empty(0)
    is_numeric = numbers.dtype.kind in "biuf"
    if numbers.shape not in ((size,), ()) or not is_numeric:
        found = f"shape {numbers.shape}" if is_numeric else "no array of numbers"
        raise ValueError(f"{name} has {found}: pass {size:,} numbers, each {what}, or {otherwise}")
    if not (valid := is_valid(numbers)).all():
        place = int(valid.argmin())
        key = f"[{labels[place] if keyed else place!r}]" * numbers.ndim
        raise ValueError(
            f"{name}{key}={numbers.flat[place]} is not valid: each entry must be {what}"
        )
    return np.broadcast_to(numbers, size)


def by_label(name: str, value: Any, labels: Sequence[Hashable]) -> list[Any]:
    """The values of a dict or a Series, in the order of `labels`."""
    given = dict(value.items())
    known = set(labels)
    faults = [f"has the key {key!r}, which names no site" for key in given if key not in known]
    faults += [f"has no value for {label!r}" for label in labels if label not in given]
    if faults or len(value) != len(labels):
        raise ValueError(
            f"{name} {faults[0] if faults else 'repeats a key'}: give one value for each label, "
            f"such as {labels[0]!r}, or pass a list in the chain's order"
        )
    return [given[label] for label in labels]
