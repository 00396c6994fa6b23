"""Argument validators. Each returns a value of a fixed type or raises a `ValueError`."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

LARGEST = 2**62  # leaves room to add two counts in 64 bits

# Options that several public calls share. A type checker refuses any other word.
Scan: TypeAlias = Literal["random", "systematic"]
Coupling: TypeAlias = Literal[  # of a pair, and then of all starts; each chain has a few
    "identity", "cyclic", "swap", "paired", "maximal", "independent", "monotone",
    "automatic", "replay", "custom",
    "bounding", "pooled", "reserve", "steered", "vertex sets", "look-back", "race", "worst pair",
]  # fmt: skip
Device: TypeAlias = Literal["cpu", "cuda"]
Lag: TypeAlias = int | Literal["auto"]


def whole(name: str, value: object, low: int = 0, high: int = LARGEST) -> int:
    """Return `value` as an int from `low` to `high`, both included.

    Examples
    --------
    >>> whole("n_runs", 1e6, low=1)
    1000000
    """
    is_int = isinstance(value, Integral) and not isinstance(value, bool)
    given: Any = value if is_int else _real(value)
    if not (is_int or given.is_integer()) or (number := int(given)) < low:
        raise refusal(name, value, f"a whole number of at least {low:,}")
    if number > high:
        raise refusal(name, value, f"a whole number of at most {high:,}")
    return number


def optional_whole(name: str, value: object) -> int | None:
    """Return None, or `value` as an int that is not negative."""
    return None if value is None else whole(name, value)


def max_steps(value: object) -> int | None:
    """Return None, or a limit of at least one step."""
    return None if value is None else whole("max_steps", value, low=1)


def whole_numbers(name: str, value: ArrayLike) -> NDArray[np.int64]:
    """Return a new array of 64-bit integers that equals `value`."""
    given = np.asarray(value)
    if given.dtype.kind in "iuf":
        with np.errstate(invalid="ignore"):
            whole = given.astype(np.int64)
        if (whole == given).all() and (given <= LARGEST).all():
            return whole
    raise refusal(name, value, "finite whole numbers")


def fraction(name: str, value: object) -> float:
    """Return `value` as a float strictly between 0 and 1."""
    if not 0 < (number := _real(value)) < 1:
        raise refusal(name, value, "a number strictly between 0 and 1")
    return number


def finite(name: str, value: object) -> float:
    """Return `value` as a float that is neither infinite nor NaN."""
    if not math.isfinite(number := _real(value)):
        raise refusal(name, value, "a finite number")
    return number


def positive(name: str, value: object) -> float:
    """Return `value` as a float that is finite and above 0."""
    if not 0 < (number := _real(value)) < math.inf:
        raise refusal(name, value, "a positive number")
    return number


def choice(name: str, value: object, options: Iterable[str]) -> Any:
    """Return `value` if it is one of the strings in `options`. Its type may be a `Literal`."""
    options = list(options)
    if not isinstance(value, str) or value not in options:
        raise refusal(name, value, "one of " + ", ".join(map(repr, options)))
    return str(value)


def _real(value: object) -> float:
    """Convert a real number, and give NaN, which fails every check, for anything else."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return math.nan
    try:
        return float(value)
    except OverflowError:
        return math.nan


def refusal(name: str, value: object, remedy: str) -> ValueError:
    """Return the error that names an argument, its value and what to pass instead."""
    shown = value.item() if isinstance(value, np.generic) else value
    return ValueError(f"{name}={shown!r} is not valid: pass {remedy}")
