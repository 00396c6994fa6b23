"""Whether paired timings show a slowdown. A ratio is the new time over the old, in one round."""

import math
import statistics
from collections.abc import Sequence

SUSPECT = 1.07  # a median ratio that earns more rounds
MARGIN = 1.10  # a slowdown below this is never reported
FALSE_ALARM = 0.001  # for each case


def is_suspect(ratios: Sequence[float]) -> bool:
    return statistics.median(ratios) > SUSPECT


def is_slower(ratios: Sequence[float]) -> bool:
    """A one-sided sign test of "the median ratio is at most MARGIN", which outliers cannot sway."""
    n, over = len(ratios), sum(ratio > MARGIN for ratio in ratios)
    return sum(math.comb(n, k) for k in range(over, n + 1)) / 2**n <= FALSE_ALARM
