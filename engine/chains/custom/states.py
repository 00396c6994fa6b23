"""Checks a user's states, and gives them one length and one type."""

from typing import Any

import numpy as np

from engine._kernels.chains.custom.scheme import LARGEST_INTEGER


def as_state(name: str, value: Any) -> np.ndarray:
    """Return `value` as a vector of finite numbers."""
    try:
        state = np.atleast_1d(value)
    except ValueError:
        state = np.empty(0)
    is_vector = state.ndim == 1 and state.size and state.dtype.kind in "biuf"
    if not is_vector or not np.isfinite(state).all():
        raise ValueError(
            f"{name} is not a state: pass a 1-D array of numbers, none infinite or NaN"
        )
    return state


def as_bounds(bottom: Any, top: Any) -> dict[str, np.ndarray]:
    """Return copies of the least and the greatest state, or nothing if neither is given."""
    if bottom is None and top is None:
        return {}
    if bottom is None or top is None:
        raise ValueError("only one of bottom and top is given: pass both, or neither")
    low, high = as_state("bottom", bottom), as_state("top", top)
    if len(low) != len(high) and np.ndim(bottom) and np.ndim(top):
        raise ValueError(
            f"bottom has {len(low):,} numbers, and top has {len(high):,}: "
            "all states must have one length"
        )
    low, high = np.broadcast_arrays(low, high)
    if (low > high).any():
        i = int((low > high).argmax())
        raise ValueError(
            f"bottom[{i}]={low[i]} is above top[{i}]={high[i]}: pass the least state as bottom, "
            "and the greatest as top"
        )
    return {"bottom": low.copy(), "top": high.copy()}


def possible_dtypes(states: list[np.ndarray]) -> tuple[Any, ...]:
    """The types that can hold all of `states`, first the one that they were written in."""
    if all(state.dtype.kind != "f" for state in states):
        return np.int64, np.float64
    whole = all((state == np.floor(state)).all() for state in states)
    return (np.float64, np.int64) if whole else (np.float64,)


def as_rows(name: str, states: np.ndarray, size: int, dtype: Any) -> np.ndarray:
    """Convert rows of `size` numbers to `dtype`, which must hold them exactly."""
    if states.shape[1] != size:
        raise ValueError(
            f"{name} has {states.shape[1]:,} numbers, and another start has {size:,}: "
            "all states must have one length"
        )
    with np.errstate(invalid="ignore"):
        rows = states.astype(dtype)
        exact = (rows.astype(states.dtype) == states).all() and (rows == states).all()
    if not exact:
        raise ValueError(f"{name} has a value that a state of {rows.dtype} cannot hold")
    if rows.dtype.kind == "i" and (abs(rows.astype(float)) > LARGEST_INTEGER).any():
        raise ValueError(f"{name} has an integer beyond 2**62: split it between two entries")
    return rows
