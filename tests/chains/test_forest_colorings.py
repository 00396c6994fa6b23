"""Exact colorings by summing out a forest."""

import itertools
import math
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from engine._kernels.chains.colorings import forest
from engine._kernels.jit import call
from support import assert_law, batch, outcomes, same_counts

import engine
from engine.chains import forest_colorings
from engine.chains.starts import Start
from engine.jobs.perfect_samples import perfect_samples
from engine.runtime.batch import Batch, StoppedError
from engine.runtime.context import Context

PRISM = nx.circular_ladder_graph(3)
TORUS = nx.grid_2d_graph(12, 12, periodic=True)


def colorings(chain):
    return chain.list_states(10**6)


def with_visible(graph, q, vertices):
    chain = engine.Colorings(graph, q, "heat-bath", "systematic")
    if vertices is not None:
        visible = np.isin(np.arange(len(graph)), vertices)
        chain.memory["forest"] = forest_colorings.kernel_of(chain.graph, q, visible)
    return chain


@pytest.mark.parametrize(
    ("graph", "q", "visible"),
    [
        (PRISM, 5, [0, 4]),  # one path holds all three neighbors of each
        (nx.complete_bipartite_graph(3, 3), 5, [0, 1, 2]),
        (nx.wheel_graph(5), 6, [1, 3]),
        (nx.Graph([(0, 1), (1, 2), (2, 3), (2, 4), (3, 5), (4, 6), (4, 5)]), 5, [0, 5, 6]),
    ],
)
def test_the_ratios_bound_every_copy_and_are_exact_for_one(graph, q, visible):
    chain = with_visible(graph, q, visible)
    counts = Counter(outcomes(colorings(chain)[:, visible]))
    scheme = chain.exact_sampler("forest").worst_start.kernel.scheme
    work = scheme.workspace()
    ratios = work.reals.reshape(-1, len(scheme.width))[:q, :q]
    rng = np.random.default_rng(0)
    for most, (i, v) in itertools.product([1, 2, 3, q] * 15, enumerate(visible)):
        sets = [rng.permutation(q)[: rng.integers(most) + 1].tolist() for _ in visible]
        work.ints[visible] = [sum(1 << c for c in colors) for colors in sets]
        is_exact = call(forest.bound_ratios, scheme, work, v)
        assert is_exact or most > 1
        for copy in itertools.product(*sets):
            z = np.array([counts[*copy[:i], c, *copy[i + 1 :]] for c in range(q)])
            slack = ratios / np.divide.outer(z, z) - 1
            assert slack.min() > -1e-14
            assert slack.max() < 1e-14 or not is_exact


SMALL = {
    "bipartite": (nx.cycle_graph(6), 4, None),
    "bans": (PRISM, 5, [0, 4]),
    "visible edge": (nx.cycle_graph(5), 4, [0, 1]),
    "visible triangle": (nx.complete_graph(4), 5, [0, 1, 2]),
    "searched": (nx.complete_graph(4), 5, None),
    "wide tables": (nx.complete_graph(3), 9, None),
}


@pytest.mark.parametrize("name", SMALL)
def test_draws_are_uniform_even_if_most_first_tries_fail(name):
    chain = with_visible(*SMALL[name])
    states, drawn = forest_colorings.ForestSampler(chain).draw(batch(10_000), 1, 10**6)
    assert drawn.all()
    everything = outcomes(colorings(chain))
    assert_law(outcomes(states), dict.fromkeys(everything, 1 / len(everything)))
    # Which vertices agree has few outcomes, so its test sees a far smaller bias.
    patterns = Counter(agreements(np.array(everything)))
    assert_law(agreements(states), {key: n / len(everything) for key, n in patterns.items()})


def agreements(states):
    return outcomes((states[:, :, None] == states[:, None, :]).argmax(axis=2))


def test_a_draw_depends_on_its_run_alone_and_is_flagged_at_the_limit():
    sampler = engine.Colorings(nx.petersen_graph(), 5).exact_sampler("forest")
    whole, _ = sampler.draw(batch(300), 50, 10**6)
    capped, drawn = sampler.draw(batch(300), 1, 2)
    assert 0 < drawn.sum() < 300
    assert (capped[drawn] == whole[drawn]).all()
    assert (sampler.draw(batch(300).only(~drawn), 1, 10**6)[0] == whole[~drawn]).all()


def test_a_draw_can_be_stopped():
    stopped = Batch(0, np.arange(1), np.ones(1, np.uint8))
    with pytest.raises(StoppedError):
        engine.Colorings(TORUS, 6).exact_sampler("forest").draw(stopped, 10**12, 10**12)


@pytest.mark.parametrize(
    ("graph", "q", "sampler"),
    [
        (TORUS, 7, "steered"),
        (TORUS, 6, "forest"),
        (nx.grid_2d_graph(11, 11, periodic=True), 6, "forest"),  # no independent set will do
        (nx.random_regular_graph(3, 200, seed=0), 5, "forest"),
    ],
)
def test_it_is_taken_only_where_the_usual_sampler_stalls(graph, q, sampler):
    chain = engine.Colorings(graph, q)
    assert perfect_samples(chain, Context()).sampler == sampler
    assert ("forest" in chain.exact_sampler().chain.memory) == (sampler == "forest")
    first, second = engine.sample(chain, 4, rng=0).T[chain.graph.edges.T]
    assert (first != second).all()


def test_a_stall_is_an_error():
    chain = engine.Colorings(nx.grid_graph([6, 6, 6], periodic=True), 8)
    with pytest.raises(engine.NoMeetingError, match="had not coalesced"):
        engine.sample(chain, 1, max_steps=100)
    kernel, x, y, _ = chain.exact_sampler("forest").worst_start
    assert batch(1).tally(kernel, x, y, 10**12).n_unmet  # the run gives up by itself


@pytest.mark.parametrize(("graph", "q"), [(TORUS, 5), (nx.complete_graph(12), 13)])
def test_too_few_colors_or_too_many_short_cycles_rule_it_out(graph, q):
    assert not engine.Colorings(graph, q).exact_sampler("forest").applies()


def test_a_certified_start_is_saved_and_extended(tmp_path):
    chain = engine.Colorings(TORUS, 6, "heat-bath")
    x0 = [(i + j) % 2 for i, j in TORUS]
    engine.meeting_times(chain, 10, x0=x0, rng=0).save(tmp_path / "times.npz")
    extended = engine.load(tmp_path / "times.npz").extend(10)
    assert same_counts(extended, engine.meeting_times(chain, 20, x0=x0, rng=0))
    assert extended.n_unmet == 0


def test_a_count_whose_stages_sum_out_forests(monkeypatch):
    def only_the_forest(chain, _):
        return Start.from_past(2, 1000, "forest")

    monkeypatch.setattr("engine.estimators.self_reduction.perfect_samples", only_the_forest)
    chain = engine.Colorings(PRISM, 5)
    result = engine.count(chain, 0.2, confidence_level=1 - 1e-6, rng=0)
    assert result.log_low < math.log(len(colorings(chain))) < result.log_high
