"""Look-back: its sets hold every copy, and a pilot takes it only where it pays."""

import math

import networkx as nx
import numpy as np
import pytest
from engine._kernels.chains.look_back import nodes
from naive_reserve import Plan, stream, votes
from support import batch

import engine
from engine.jobs.planning import plan
from engine.runtime import gpu
from engine.runtime.context import Context
from engine.runtime.kernel import Kernel

PRISM = nx.circular_ladder_graph(3)


def torus(side):
    return nx.grid_2d_graph(side, side, periodic=True)


def signed(graph):
    graph = graph.copy()
    signs = np.random.default_rng(1).choice([-1, 1], len(graph.edges))
    nx.set_edge_attributes(graph, dict(zip(graph.edges, signs, strict=True)), "weight")
    return graph


def with_tables(graph, q):
    """A spin system whose edges have unsymmetric tables with some zeros."""
    rng = np.random.default_rng(2)
    tables = rng.uniform(0.3, 1, (len(graph.edges), q, q))
    tables[:, 1:, 1:] *= rng.random((len(graph.edges), q - 1, q - 1)) < 0.8
    return engine.SpinSystem(graph, rng.uniform(0.5, 1, (len(graph), q)), tables)


# Each of these moves all copies by one update. A copy holds the index of its value at each site.


def move_spins(chain, copies, v, words, sets):
    clocks = [-math.log(((next(words) >> 12) + 0.5) / 2**52) for _ in chain.site_values]
    logs = chain._local_logs(np.array(chain.site_values, chain.state_dtype)[copies], v)
    copies[:, v] = (logs - np.log(clocks)).argmax(axis=1)


def move_colors(chain, copies, v, words, sets):
    near = chain._near(v)
    sets = [{c for c in range(chain.q) if colors >> c & 1} for colors in sets]
    graph = [chain._near(u) for u in range(len(sets))]
    plan = Plan([sets[w] for w in near], votes(graph, sets, v))
    proposals = [next(words) * chain.q >> 64]
    while chain.dynamics == "heat-bath" and (
        set(proposals) <= plan.sure | plan.spares and len({*proposals} | plan.sure) < chain.q
    ):
        proposals.append(next(words) * chain.q >> 64)
    for copy in copies:
        taken = (plan.outcome(copy[near].tolist(), color) for color in proposals)
        copy[v] = next((color for color in taken if color is not None), copy[v])


def move_matchings(chain, copies, pick, words, sets):
    edges = chain.graph.edges
    if next(words) / 2**64 < chain.fugacity / (1 + chain.fugacity):
        touching = np.isin(edges, edges[pick // 2]).any(axis=1)
        copies[:, pick // 2] |= ~copies[:, touching].any(axis=1)
    else:
        copies[:, (edges == pick).any(axis=1)] = 0


def site_values(chain, copies):
    """A vertex of a matching has the value 0 if it is free, and else its edge's number there."""
    if not isinstance(chain, engine.Matchings):
        return copies
    at = [(chain.graph.edges == v).any(axis=1) for v in range(chain.graph.n_vertices)]
    return np.column_stack([copies[:, own] @ np.arange(1, own.sum() + 1) for own in at])


def assert_contained(chain, kernel, updates):
    """Carry every start along a few runs."""
    move = {engine.Colorings: move_colors, engine.Matchings: move_matchings}
    move = move.get(type(chain), move_spins)
    _, x, y, _ = chain.worst_start("look-back")
    starts = np.searchsorted(chain.site_values, chain.list_states(10**5))
    for begin in range(0, 10**4, 2000):
        copies = starts.copy()
        sets = x[0]
        for t in range(begin, begin + updates):
            words = stream(t)
            move(chain, copies, next(words) * kernel.scheme.choices >> 64, words, sets)
            copies = np.unique(copies, axis=0)
            (sets,), (least,) = batch(1).evolve(kernel, x, y, begin, t + 1)
            assert (sets >> site_values(chain, copies) & 1).all()
            if (sets == least).all():
                break


CHAINS = {
    "glass": engine.Ising(signed(torus(3)), 0.5, 0.1),
    "glass with tables too large": engine.Ising(signed(nx.wheel_graph(11)), 0.2),
    "potts": engine.Potts(PRISM, 3, 1.0),
    "potts with tables too large": engine.Potts(signed(nx.complete_graph(5)), 5, 0.8),
    "zeros": with_tables(PRISM, 3),
    "zeros with tables too large": with_tables(nx.wheel_graph(5), 5),
    "colorings": engine.Colorings(nx.cycle_graph(5), 4),
    "colorings, heat-bath": engine.Colorings(PRISM, 5, "heat-bath"),
    "colorings with tables too large": engine.Colorings(nx.complete_graph(4), 6),
    "heat-bath with tables too large": engine.Colorings(nx.wheel_graph(5), 6, "heat-bath"),
    "matchings": engine.Matchings(nx.petersen_graph(), 2.5),
    "matchings with tables too large": engine.Matchings(
        nx.complete_multipartite_graph(1, 1, 23), 0.5
    ),
}


@pytest.mark.parametrize("name", CHAINS)
def test_the_sets_hold_every_start(name):
    chain = CHAINS[name]
    assert_contained(chain, chain.worst_start("look-back").kernel, 80)


@pytest.mark.parametrize("name", ["glass", "potts", "matchings"])
def test_the_sets_hold_every_start_if_records_are_soon_written_over(name):
    scheme = CHAINS[name].worst_start("look-back").kernel.scheme
    assert_contained(CHAINS[name], Kernel(scheme._replace(ring_words=128)), 120)


def test_a_run_meets_when_its_sets_close():
    kernel, x, y, _ = engine.Potts(PRISM, 3, 1.0, "systematic").worst_start("look-back")
    times = batch(50).meet(kernel, x, y, 10**4)
    for t in range(15):
        closed = np.equal(*batch(50).evolve(kernel, x, y, 0, t)).all(axis=1)
        np.testing.assert_array_equal(closed, times <= t)


def test_the_masks_list_every_combination():
    masks = nodes.digit_masks(5).view(np.uint8).reshape(6, nodes.MOST_ENTRIES, -1)
    bits = np.unpackbits(masks, axis=2, bitorder="little")
    digits = [bits[r, (s - 1) * r : s * r].argmax(axis=0) for r, s in [(3, 1), (5, 3), (4, 15)]]
    assert len(set(zip(*digits, strict=True))) == 60


def test_sixty_four_values_fit():
    for chain in engine.Potts(PRISM, 64, 1.0), engine.Colorings(PRISM, 64, "heat-bath"):
        assert not engine.meeting_times(chain, 20, coupling="look-back", rng=0).n_unmet


@pytest.mark.parametrize(
    "chain",
    [
        engine.Ising(signed(PRISM), 0.3, dynamics="metropolis"),
        engine.Potts(PRISM, 65, 0.3),
        engine.Potts(nx.star_graph(64), 3, 0.3),
        engine.Matchings(PRISM, scan="systematic"),
    ],
    ids=repr,
)
def test_it_is_refused_where_it_does_not_apply(chain):
    with pytest.raises(ValueError, match="no coupling of all starts"):
        engine.meeting_times(chain, 10, coupling="look-back")


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        (engine.Potts(torus(12), 3, 0.3), "bounding"),  # easy
        (engine.Potts(torus(12), 3, 0.75), "look-back"),  # sets stall
        (engine.Potts(torus(12), 3, 2.0), "bounding"),  # hopeless
        (engine.Ising(signed(torus(12)), 0.43), "look-back"),
        (engine.Ising(torus(8), -0.44), "bounding"),  # slow, but its sets are exact
        (engine.Matchings(torus(12), 2.5), "look-back"),
    ],
    ids=repr,
)
def test_a_pilot_takes_it_only_where_it_meets_far_sooner(chain, expected):
    assert plan(chain, Context()).coupling == expected


def test_an_easy_chain_never_builds_it():
    chain = engine.Potts(torus(6), 3, 0.3)
    engine.meeting_times(chain, 10, rng=0)
    assert ("worst start", "look-back") not in chain.memory


def test_it_certifies_a_mixing_time_where_sets_stall():
    result = engine.mixing_time(engine.Potts(torus(10), 3, 0.75), effort=0.1, rng=0)
    assert result.lower < result.upper < 400 * 100
    assert "look-back" in str(result)


def test_results_are_saved_and_extended(tmp_path):
    chain = engine.Matchings(torus(8), 2.5)
    engine.meeting_times(chain, 20, coupling="look-back", rng=0).save(tmp_path / "times.npz")
    longer = engine.load(tmp_path / "times.npz").extend(20)
    whole = engine.meeting_times(chain, 40, coupling="look-back", rng=0)
    assert longer.values.tolist() == whole.values.tolist()


def test_a_checkpoint_of_the_usual_coupling_is_resumed_with_it(tmp_path):
    chain = engine.Matchings(torus(12), 2.5)
    options = {"rng": 0, "max_steps": 10**6, "checkpoint": tmp_path / "times.npz"}
    engine.meeting_times(chain, 2, coupling="vertex sets", **options)
    assert "vertex sets" in str(engine.meeting_times(chain, 4, **options))


def test_a_gpu_refuses_it(monkeypatch):
    monkeypatch.setattr(gpu, "require", lambda: None)
    with pytest.raises(ValueError, match="'look-back' runs only on the CPU"):
        engine.meeting_times(CHAINS["potts"], 10, coupling="look-back", device="cuda")
