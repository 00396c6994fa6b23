"""A curve of probabilities, at the times that a user asks for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from engine.support.curves import as_steps, plain


def at_times(t: ArrayLike, curve: Callable[[list[int]], ArrayLike]) -> Any:
    """Evaluate probabilities that `curve` gives for ascending distinct times, in the shape of t."""
    steps = as_steps(t)
    times, places = np.unique(steps.ravel(), return_inverse=True)
    values = np.clip(curve(times.tolist()) if steps.size else [], 0.0, 1.0)
    return plain(values[places].reshape(steps.shape))
