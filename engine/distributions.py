"""Distributions on a finite set."""

from typing import Any

import numpy as np

_TOLERANCE = 1e-6  # on a total of 1; float32 input passes


def as_distribution(name: str, value: Any, size: int | None = None) -> np.ndarray:
    """Check a vector of probabilities, and return it in float64 with a sum of 1."""
    try:
        law = np.array(value, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} is not a vector of numbers: pass probabilities") from None
    if law.ndim != 1 or size not in (None, len(law)):
        wanted = "a vector of" if size is None else f"{size:,}"
        raise ValueError(f"{name} has shape {law.shape}: pass {wanted} probabilities")
    if not (valid := law >= 0).all():
        place = int(valid.argmin())
        raise ValueError(f"{name}[{place}]={law[place]} is not valid: pass probabilities")
    if not abs(law.sum() - 1) <= _TOLERANCE:
        raise ValueError(f"{name} sums to {law.sum():.9g}: pass probabilities that sum to 1")
    return law / law.sum()
