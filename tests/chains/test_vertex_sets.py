"""The bounding chains of matchings that keep a set for each vertex, beside plain models.

In a model an edge is a pair, a copy is a frozenset of edges, and `sets[v]` is a frozenset of edges
and perhaps `FREE`. A move is a vertex u with an edge at it, or with `FREE`; `HOLD` does nothing.
"""

import itertools
from collections import Counter
from fractions import Fraction

import naive
import networkx as nx
import numpy as np
import pytest
from cases import KITE, PAW
from engine._kernels.chains.slides import slot_counts
from engine._kernels.driver import Span
from support import assert_law, batch, outcomes, same_counts

import engine
from engine.runtime.kernel import Kernel

FREE = "free"
HOLD = None
LONER_FIRST = nx.disjoint_union(nx.empty_graph(1), nx.path_graph(4))
FOREST = nx.disjoint_union_all([nx.path_graph(2), nx.star_graph(3), nx.path_graph(2)])
GRAPHS = {"kite": KITE, "clique": nx.complete_graph(4), "loner": LONER_FIRST, "forest": FOREST}
each_graph = pytest.mark.parametrize("graph", GRAPHS.values(), ids=GRAPHS)
FUGACITY = Fraction(5, 2)


def edges_at(graph, u):
    return [edge for edge in graph.edges if u in edge]


def far_end(edge, u):
    return sum(edge) - u


def all_matchings(graph):
    subsets = (itertools.combinations(graph.edges, k) for k in range(len(graph)))
    return [frozenset(s) for s in itertools.chain(*subsets) if nx.is_matching(graph, set(s))]


def cover(copy, v):
    return next((edge for edge in copy if v in edge), FREE)


def full_sets(graph):
    return tuple(frozenset([FREE, *edges_at(graph, v)]) for v in graph)


def move_copy(copy, move, sliding):
    if move is HOLD:
        return copy
    u, edge = move
    if edge == FREE:
        return copy - {cover(copy, u)}
    if cover(copy, far_end(edge, u)) == FREE and (sliding or cover(copy, u) == FREE):
        return copy - {cover(copy, u)} | {edge}
    return copy


def move_sets(sets, move, sliding):
    if move is HOLD:
        return sets
    u, edge = move
    new = [set(members) for members in sets]

    def clear():
        for other in sets[u] - {FREE}:
            new[far_end(other, u)] = new[far_end(other, u)] - {other} | {FREE}
        new[u] = {FREE}

    if edge == FREE:
        clear()
        return tuple(map(frozenset, new))
    v = far_end(edge, u)
    if sliding and sets[v] <= {FREE, edge}:
        clear()
        new[u] = new[v] = {edge}
    elif sliding and FREE in sets[v]:
        for other in sets[u] - {FREE}:
            new[far_end(other, u)].add(FREE)
        new[u].add(edge)
        new[v] = sets[v] - {FREE} | {edge}
    elif not sliding and FREE in sets[u] & sets[v]:
        for near, far in (u, v), (v, u):
            new[near].add(edge)
            if sets[far] <= {FREE, edge}:
                new[near].remove(FREE)
    return tuple(map(frozenset, new))


def random_scan(graph, fugacity):
    """The law of a move with clearing."""
    share = 1 / ((1 + fugacity) * 2 * len(graph.edges))
    law = {(u, edge): fugacity * share for edge in graph.edges for u in edge}
    law |= {(u, FREE): share for u in graph if graph.degree[u]}
    return law | {HOLD: 1 - sum(law.values())}


def visit(graph, u, fugacity, slots):
    """The law of a move with slides, at vertex u."""
    share = 1 / (1 + fugacity * min(count for count in slots if count >= graph.degree[u]))
    law = {(u, edge): fugacity * share for edge in edges_at(graph, u)} | {(u, FREE): share}
    return law | {HOLD: 1 - sum(law.values())}


def step(copy, moves, sliding):
    law = Counter()
    for move, prob in moves.items():
        law[move_copy(copy, move, sliding)] += prob
    return law


def as_rows(graph, sets):
    """The edges that every copy has, and those that some may have."""
    sure = tuple(int({edge} in (sets[edge[0]], sets[edge[1]])) for edge in graph.edges)
    return sure, tuple(int(edge in sets[edge[0]]) for edge in graph.edges)


@each_graph
def test_with_clearing_each_copy_has_exactly_the_kernel_of_the_chain(graph):
    for copy in all_matchings(graph):
        expected = Counter()
        for edge in graph.edges:
            added = copy | {edge} if nx.is_matching(graph, set(copy | {edge})) else copy
            expected[added] += FUGACITY / (1 + FUGACITY) / len(graph.edges)
            expected[copy - {edge}] += 1 / (1 + FUGACITY) / len(graph.edges)
        assert step(copy, random_scan(graph, FUGACITY), False) == expected


@each_graph
def test_each_visit_with_slides_is_reversible(graph):
    copies = all_matchings(graph)
    for u in graph:
        laws = {copy: step(copy, visit(graph, u, FUGACITY, (2, 3)), True) for copy in copies}
        for a, b in itertools.combinations(copies, 2):
            assert FUGACITY ** len(a) * laws[a][b] == FUGACITY ** len(b) * laws[b][a]


@pytest.mark.parametrize("sliding", [False, True])
@pytest.mark.parametrize("graph", [PAW, nx.cycle_graph(4)], ids=["paw", "square"])
def test_the_sets_contain_every_start_after_any_moves(graph, sliding):
    copies = all_matchings(graph)
    moves = list(random_scan(graph, FUGACITY))
    waiting = [full_sets(graph)]
    seen = set(waiting)
    while waiting:
        sets = waiting.pop()
        inside = [copy for copy in copies if all(cover(copy, v) in sets[v] for v in graph)]
        assert inside
        for move in moves:
            after = move_sets(sets, move, sliding)
            for copy in inside:
                assert all(cover(move_copy(copy, move, sliding), v) in after[v] for v in graph)
            if after not in seen:
                seen.add(after)
                waiting.append(after)
    assert sum(all(len(members) == 1 for members in sets) for sets in seen) == len(copies)


@each_graph
def test_the_kernel_with_clearing_has_the_law_of_its_model(graph):
    worst = engine.Matchings(graph, 1.5).worst_start()
    moves = random_scan(graph, 1.5)
    law = {full_sets(graph): 1}
    for _ in range(6):
        law = naive.then(
            law, lambda s: naive.mix((p, {move_sets(s, m, False): 1}) for m, p in moves.items())
        )
    rows = batch(100_000).evolve(*worst[:3], 0, 6)
    assert_law(outcomes(*rows), naive.then(law, lambda sets: {as_rows(graph, sets): 1}))


@pytest.mark.parametrize("run", range(3))
def test_with_the_same_draws_the_kernel_is_its_model_at_any_degree(run):
    graph = nx.wheel_graph(71)
    edges = list(graph.edges)
    kernel, none, every, _ = engine.Matchings(graph, 0.5).worst_start()
    scheme = kernel.scheme
    work = scheme.workspace()
    runs = batch(3).only([run])
    sets = full_sets(graph)
    steps = 0
    while any(len(members) > 1 for members in sets):
        j = steps % scheme.block
        if j == 0:  # after a block, its draws are still in the workspace
            rows = runs.evolve(kernel, none, every, 0, steps)
            assert outcomes(*rows) == [as_rows(graph, sets)]
            span = Span(runs.key, steps, steps + scheme.block, False)
            kernel.run(scheme, work, span, runs.runs, *rows, np.zeros(1, np.int64), runs.stop)
        pick = int(work.sites[j])
        if work.values[j] == 0:
            sets = move_sets(sets, (edges[pick // 2][pick % 2], edges[pick // 2]), False)
        elif pick < len(graph):
            sets = move_sets(sets, (pick, FREE), False)
        steps += 1
    assert runs.meet(kernel, none, every, 10**6).tolist() == [steps]


@pytest.mark.parametrize(
    ("degree", "n", "fugacity"),
    [(1, 6, 3), (3, 10, 1), (4, 700, 1), (7, 64, 0.3), (3, 2**16 + 2, 0.3)],
)
def test_sets_in_bytes_give_the_same_runs(degree, n, fugacity):
    graph = nx.random_regular_graph(degree, n, seed=0)
    graph.remove_edges_from(list(graph.edges)[::9])
    kernel, x, y, _ = engine.Matchings(graph, fugacity).worst_start()
    kernels = kernel, Kernel(kernel.scheme.for_one_run())
    runs = batch(20_000 // n + 1)
    times = [runs.meet(k, x, y, 10**8) for k in kernels]
    assert times[0].min() > 0
    np.testing.assert_array_equal(*times)
    for begin in range(-7, 20 * n, 5 * n):
        ends = [runs.evolve(k, x, y, begin, begin + 5 * n) for k in kernels]
        np.testing.assert_array_equal(*ends)
        x, y = ends[0]


@pytest.mark.parametrize(
    ("graph", "visits"), [(KITE, [0, 1, 2, 3]), (GRAPHS["clique"], range(4)), (FOREST, [0, 2, 6])]
)
def test_the_kernel_with_slides_has_the_law_of_its_model(graph, visits, monkeypatch):
    slots = 2, 3
    monkeypatch.setattr("engine.chains.matchings.slot_counts", lambda degrees: slots)
    worst = engine.Matchings(graph, 2).exact_sampler().worst_start

    def after(state, move):
        """An edge is sure from when every copy takes it, until some copy may drop it."""
        sets, sure = state
        if move is not HOLD:
            u, edge = move
            far = {FREE} if edge == FREE else sets[far_end(edge, u)]
            if FREE in far or far == {edge}:
                sure = sure - {cover(sure, u)} | ({edge} - {FREE} if far <= {FREE, edge} else set())
        return move_sets(sets, move, True), sure

    def rows_of(state):
        sets, sure = state
        assert all(sets[v] == {edge} for edge in sure for v in edge)
        return {(tuple(int(edge in sure) for edge in graph.edges), as_rows(graph, sets)[1]): 1}

    law = {(full_sets(graph), frozenset()): 1}
    for sweeps in 1, 2:
        for u in visits:
            moves = visit(graph, u, Fraction(2), slots)
            law = naive.mix(
                (p * q, {after(s, m): 1}) for s, p in law.items() for m, q in moves.items()
            )
        rows = batch(100_000).evolve(*worst[:3], 0, sweeps)
        assert_law(outcomes(*rows), naive.then(law, rows_of))


@each_graph
def test_draws_with_slides_have_the_stationary_law(graph):
    chain = engine.Matchings(graph, 4)
    model = naive.matchings(graph, 4)
    assert chain.exact_sampler().name == "slides"
    draws = engine.sample(chain, 100_000, rng=0)
    assert_law(outcomes(draws), dict(zip(model.states, model.pi, strict=True)))


def test_a_run_with_slides_does_not_depend_on_the_runs_beside_it():
    worst = engine.Matchings(nx.petersen_graph(), 2).exact_sampler().worst_start
    some = np.random.default_rng(0).permutation(500)[:70]
    every = batch(500).meet(*worst[:3], 10**4)
    np.testing.assert_array_equal(every[some], batch(500).only(some).meet(*worst[:3], 10**4))


def test_no_vertex_has_many_more_slots_than_edges():
    assert slot_counts(np.array([1, 2, 4])) == (4,)
    assert slot_counts(np.array([2, 7, 100])) == (4, 7, 100)


def test_the_square_torus_has_a_worst_start_at_fugacity_2_and_draws_at_3():
    torus = nx.grid_2d_graph(14, 18, periodic=True)
    times = engine.meeting_times(engine.Matchings(torus, 2), 100, rng=0)
    assert (times.n_unmet, times.tv_bound().certified) == (0, True)
    draws = engine.sample(engine.Matchings(torus, 3), 10, rng=0)
    assert (draws @ nx.incidence_matrix(torus).T).max() == 1


def test_a_saved_result_whose_partners_were_drawn_without_slides_is_extended(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("engine.chains.matchings._SLIDES_ABOVE", np.inf)
        few, many = (engine.meeting_times(engine.Matchings(KITE), n, x0=[], rng=0) for n in (9, 99))
        few.save(tmp_path / "few.npz")
    assert same_counts(engine.load(tmp_path / "few.npz").extend(90), many)


def test_where_sweeps_stall_the_error_offers_random_scan():
    chain = engine.Matchings(nx.grid_2d_graph(12, 12, periodic=True), 2, "systematic")
    with pytest.raises(engine.NoMeetingError, match="scan='random'"):
        engine.meeting_times(chain, 10)
