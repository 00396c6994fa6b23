"""Lagged pairs that are observed as they go, for unbiased estimates and Wasserstein bounds.

X takes `lag` steps alone. The pair (X_t, Y_{t - lag}) is then *coupled* until its copies are
equal, and X goes on alone up to time m. Every `thin` steps, an *observer* sees the pair and
writes to the run's row of numbers:

    observe(x, y, t, is_coupled, window, params, row)

`averaging` and `recording` make an observer from the user's function. It also runs uncompiled.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from ...driver import UNMET, Runs, Work
from ...intrinsics.scalar import poll, read_only, stack, uncounted
from .elementwise import ALLOCATING
from .keyed import WORDS
from .rng import NORMALS
from .scheme import PLACES, copy_state, differing, require_in_range
from .tape import SITES

_CHECK_EVERY = 512  # observations between checks of the states' range
_RAGGED = "it returned vectors of different lengths"

Observer = Callable[..., None]


class Window(NamedTuple):
    """The times of a walk. All but `max_steps`, which caps the coupled steps, divide by `thin`."""

    k: int
    m: int
    lag: int
    thin: int
    max_steps: int


def averaging(h: Any) -> Observer:
    """An observer that sums the terms of the estimator of Jacob, O'Leary and Atchadé."""

    def observe(
        x: Any, y: Any, t: int, is_coupled: bool, window: Any, params: Any, row: Any
    ) -> None:
        correction = weight(t - window.lag, window) if is_coupled else 0
        of_x = correction + (window.k <= t <= window.m)
        if of_x:
            _add(row, of_x, h(x, params))
        if correction:
            _add(row, -correction, h(y, params))

    return observe


def recording(metric: Any) -> Observer:
    """An observer that records the distance after each coupled step, while the row has room."""

    def observe(
        x: Any, y: Any, t: int, is_coupled: bool, window: Any, params: Any, row: Any
    ) -> None:
        if is_coupled and t - window.lag < len(row):
            row[t - window.lag] = metric(x, y, params)

    return observe


@register_jitable(**ALLOCATING)
def weight(s: int, window: Window) -> int:
    """How many times t from k to min(m, s) there are for which the lag divides s - t."""
    if s < window.k:
        return 0
    return (s - window.k) // window.lag + -max(s - window.m, 0) // window.lag + 1


def walking(observe: Observer) -> Callable[..., None]:
    """A loop that takes each run of a `Custom` scheme through its whole walk."""

    def walk(owned: Any, work: Work, key: int, runs: Runs, window: Window, rows: Any) -> None:
        ids, times, xs, ys = runs
        room = (
            stack(np.uint32, WORDS),
            stack(np.float64, NORMALS),
            stack(np.int64, PLACES),
            stack(np.int64, SITES),
        )
        scheme = uncounted(owned)
        params = scheme.params
        stop = scheme.stop
        for i in range(len(ids)):
            rng = scheme.generator(room, work, key, 0, ids[i])
            x = uncounted(xs[i])
            y = uncounted(ys[i])
            row = uncounted(rows[i])
            site = 0  # where the copies were last seen to differ, or -1 once they have met
            t = 0
            count = 0
            while not poll(stop):
                if site >= 0 and t >= window.lag:
                    site = differing(x, y, site)
                    times[i] = t - window.lag
                    if site < 0:
                        require_in_range(x, scheme.largest)
                is_coupled = site >= 0 and t >= window.lag
                observe(read_only(x), read_only(y), t, is_coupled, window, params, row)
                is_unmet = is_coupled and t - window.lag >= window.max_steps
                is_over = is_unmet or (site < 0 and t >= window.m)
                count += 1
                if is_over or count % _CHECK_EVERY == 0:
                    require_in_range(x, scheme.largest)
                    require_in_range(y, scheme.largest)
                if is_over:
                    times[i] = UNMET if is_unmet else times[i]
                    break
                for _ in range(window.thin):
                    scheme.begin_step(rng, t)
                    if is_coupled and (window.thin == 1 or differing(x, y, site) >= 0):
                        scheme.step_both(x, y, rng, params)
                    else:
                        scheme.step_one(x, rng, params)
                        if is_coupled:  # they have met since the last observation
                            copy_state(x, y)
                    t += 1

    return walk


def observing(observe: Observer) -> Callable[..., None]:
    """A loop over the runs that `which` numbers, for chains whose runs all step together."""

    def observe_all(
        params: Any, which: Any, xs: Any, ys: Any, t: int, is_coupled: bool, window: Any, rows: Any
    ) -> None:
        for i in range(len(which)):
            observe(xs[i], ys[i], t, is_coupled, window, params, rows[which[i]])

    return observe_all


def _add(row: np.ndarray, factor: int, value: Any) -> None:
    values = np.asarray(value, float).ravel()
    if len(values) != len(row):
        raise ValueError(f"h is not valid: {_RAGGED}")
    row += factor * values


@overload(_add, strict=False, jit_options=ALLOCATING)
def _add_of(row: Any, factor: Any, value: Any) -> Any:
    def number(row: Any, factor: int, value: Any) -> None:
        row[0] += float(factor) * value

    def vector(row: Any, factor: int, value: Any) -> None:
        if len(value) != len(row):
            raise ValueError(_RAGGED)
        for i in range(len(row)):
            row[i] += float(factor) * value[i]

    if isinstance(value, types.Number | types.Boolean):
        return number
    if getattr(value, "ndim", 1) != 1 or isinstance(value, types.Tuple):
        return lambda row, factor, value: _add(row, factor, np.asarray(value).ravel())
    return vector
