"""ln Z exactly, by variable elimination, where its tables are small."""

import heapq
import math

import numpy as np

from engine.chains.pairwise import Pairwise
from engine.estimators.partition import Interval
from engine.support.memory import require_memory
from engine.support.progress import Progress

_MOST_ENTRIES = 1 << 27  # of all the tables together: a few seconds
_LARGEST_TABLE = 1 << 24
_TABLE_ENTRIES = 1000  # making any table costs as much as so many entries


def summed(chain: Pairwise) -> Interval | None:
    """Return ln Z, with limits that cover its rounding, or None if that costs too much."""
    if (chain.state_size + chain.graph.n_edges) * _TABLE_ENTRIES > _MOST_ENTRIES:
        return None
    sites, pairs, kinds, strengths = chain.terms()
    values = [np.flatnonzero(np.isfinite(row)) for row in sites]
    sizes = [len(each) for each in values]
    edges = chain.graph.edges.tolist()
    budget = _MOST_ENTRIES - sum(sizes[u] * sizes[v] for u, v in edges)
    # The graph's own order suits a narrow lattice, and the greedy one most other graphs.
    plans = [plan for greedy in (False, True) if (plan := _order(sizes, edges, budget, greedy))]
    if not plans:
        return None
    entries, order = min(plans)
    held = _MOST_ENTRIES - budget + 3 * min(entries, _LARGEST_TABLE)
    require_memory("the tables of an exact sum", 8 * held)
    factors = [([v], sites[v, each]) for v, each in enumerate(values)]
    for (u, v), kind, strength in zip(edges, kinds, strengths, strict=True):
        factors.append(([u, v], strength * pairs[kind][np.ix_(values[u], values[v])]))
    # No number that comes up exceeds `largest`, and no operation magnifies an earlier error.
    largest = sum(abs(table[np.isfinite(table)]).max(initial=0) for _, table in factors)
    largest += sum(map(math.log, sizes)) + 1
    operations = len(factors) + 4 * sum(sizes)
    rounding = float(operations * largest * math.ulp(1))
    log_z = _eliminate(factors, sizes, order)
    return Interval(log_z, log_z - rounding, log_z + rounding)


def _order(
    sizes: list[int], edges: list[list[int]], budget: int, greedy: bool
) -> tuple[int, list[int]] | None:
    """Return the size of an elimination order's tables, and the order; None if over budget.

    A site that is summed out leaves a table over its neighbors, which thus become neighbors. The
    greedy order takes the site with the fewest.
    """
    near: list[set[int]] = [set() for _ in sizes]
    for u, v in edges:
        if sizes[u] > 1 and sizes[v] > 1:
            near[u].add(v)
            near[v].add(u)
    queue = sorted((greedy * len(others), v) for v, others in enumerate(near))
    order: dict[int, None] = {}
    entries = 0
    while queue:
        rank, v = heapq.heappop(queue)
        if v in order or rank != greedy * len(near[v]):
            continue
        order[v] = None
        size = sizes[v] * math.prod(sizes[u] for u in near[v])
        entries += size
        if size > _LARGEST_TABLE or entries > budget:
            return None
        for u in near[v]:
            near[u] |= near[v]
            near[u] -= {u, v}
            heapq.heappush(queue, (greedy * len(near[u]), u))
    return entries, list(order)


def _eliminate(
    factors: list[tuple[list[int], np.ndarray]], sizes: list[int], order: list[int]
) -> float:
    """Bucket elimination: a table of logarithms waits for the first of its sites in `order`."""
    turns = np.argsort(order).tolist()
    buckets: list[list[tuple[list[int], np.ndarray]]] = [[] for _ in order]
    constants = []

    def put(scope: list[int], table: np.ndarray) -> None:
        if scope:
            buckets[scope[0]].append((scope, table))
        else:
            constants.append(float(table))

    for ends, table in factors:
        scope = [turns[v] for v in ends if sizes[v] > 1]
        put(sorted(scope), table.squeeze().transpose(np.argsort(scope)))
    with Progress(None, "summing", len(order)) as bar:
        for bucket in buckets:
            scope = sorted({turn for own, _ in bucket for turn in own})
            total = np.zeros([1] * len(scope))
            for own, table in sorted(bucket, key=lambda factor: factor[1].size):
                total = total + table.reshape([sizes[order[i]] if i in own else 1 for i in scope])
            if bucket:
                put(scope[1:], np.logaddexp.reduce(total))
            bucket.clear()
            bar.update(1)
    return math.fsum(constants)
