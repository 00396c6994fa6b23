"""A search for starts that are slow to mix from. It finds only true states of its chain."""

import numpy as np

from engine.chains.base import Chain
from engine.runtime.batch import LANES, Batch
from engine.runtime.seeds import pilot_key

_ROUNDS = 128  # of selection


def selected(chain: Chain, start: np.ndarray, steps: int, work: float) -> list[np.ndarray]:
    """Return states that the chain reaches from `start`, in which its statistics are extreme.

    There is a population of copies for each statistic and each direction. In every round they take
    a few steps from the best state so far. The rounds take twice `steps` in all, and about `work`.
    """
    statistics = chain.statistics(start)

    def scores(states: np.ndarray) -> np.ndarray:
        columns = np.column_stack([statistic(states) for statistic in statistics])
        return np.column_stack([columns, -columns])

    records = scores(start)[0]
    goals = np.arange(len(records))
    run_work = chain.work(2 * steps) + _ROUNDS * sum(statistic.work for statistic in statistics)
    size = int(np.clip(work / run_work / len(goals), 4, LANES))
    batch = Batch(pilot_key("selection"), np.arange(size * len(goals)))
    best = np.repeat(start, len(goals), axis=0)
    stride = max(2 * steps // _ROUNDS, 1)
    for now in range(0, 2 * steps, stride):
        copies = chain.advance(batch, np.repeat(best, size, axis=0), now, now + stride)
        reached = scores(copies).reshape(len(goals), size, -1)[goals, :, goals]
        winners = reached.argmax(axis=1)
        is_record = reached[goals, winners] >= records
        best[is_record] = copies[goals * size + winners][is_record]
        records = np.maximum(records, reached[goals, winners])
    return [state[None] for state in best]
