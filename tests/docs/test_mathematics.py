"""What docs/mathematics.md names exists, and the statements with no other test hold."""

import functools
import re
import tomllib
from pathlib import Path

import naive
import networkx as nx
import numpy as np
import pytest

import engine
from engine import distributions, exact

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "mathematics.md").read_text(encoding="utf-8")
STATEMENTS = re.findall(r"^- \*\*(.+?)\.\*\*(.*(?:\n  .*)*)", PAGE, re.M)
TESTS = tomllib.loads(Path(__file__).with_name("statements.toml").read_text(encoding="utf-8"))


def test_every_statement_names_calls_and_tests_that_exist():
    assert STATEMENTS
    assert sorted(title for title, _ in STATEMENTS) == sorted(TESTS)
    for title, text in STATEMENTS:
        calls = re.findall(r"`engine\.([\w.]+)`", text)
        assert calls, title
        assert TESTS[title], title
        for name in calls:
            assert functools.reduce(getattr, name.split("."), engine), name
        for test in TESTS[title]:
            file, name = test.split("::")
            assert f"\ndef {name}(" in (ROOT / "tests" / file).read_text(encoding="utf-8"), test


def test_every_statement_is_standard_or_links_to_our_proof():
    for title, text in STATEMENTS:
        assert "*Standard" in text or ("*Ours," in text and "](proofs/" in text), title


def test_no_coupling_of_two_coins_beats_their_distance():
    mu, nu = [1 / 2, 1 / 2], [1 / 3, 2 / 3]
    apart = []
    for heads in np.linspace(0, 1 / 3, 5):  # the chance of two heads fixes the coupling
        joint = np.array([[heads, 1 / 2 - heads], [1 / 3 - heads, 1 / 6 + heads]])
        assert distributions.is_coupling(joint, mu, nu)
        apart.append(1 - joint.trace())
    assert apart[2] == pytest.approx(1 / 2)
    assert min(apart) == pytest.approx(1 / 6) == distributions.tv_distance(mu, nu)


def test_ergodic_means_irreducible_and_aperiodic():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(60):
        weights = np.eye(4)[rng.permutation(4)] + (rng.random((4, 4)) < 0.2)
        P = weights / weights.sum(axis=1, keepdims=True)
        chain, limit = engine.FiniteChain(P), np.linalg.matrix_power(P, 4096)
        ergodic = exact.is_irreducible(chain) and exact.period(chain) == 1
        assert ergodic == (limit > 0).all()
        if ergodic:
            np.testing.assert_allclose(limit, [exact.stationary(chain)] * 4)
            assert exact.tv(chain, 4096) < 1e-9
        seen.add(ergodic)
    assert seen == {False, True}


def test_independent_copies_meet_at_a_geometric_rate():
    P = (np.eye(3) + np.roll(np.eye(3), 1, axis=1)) / 2
    least, k = (P @ P).min(), np.arange(1, 10)
    tail = exact.meeting_tail(engine.FiniteChain(P), 2 * k, 0, 1, coupling="independent")
    assert least > 0
    assert (tail <= (1 - least) ** k).all()


def test_a_hypercube_walk_that_never_holds_is_periodic():
    chain = engine.FiniteChain(nx.to_numpy_array(nx.hypercube_graph(3)) / 3)
    assert exact.period(chain) == 2
    assert exact.tv(chain, 1000) == pytest.approx(1 / 2)


@pytest.mark.parametrize("graph", [nx.complete_graph(4), nx.cycle_graph(5), nx.star_graph(3)])
def test_two_spare_colors_make_colorings_ergodic(graph):
    chain = engine.Colorings(graph, max(degree for _, degree in graph.degree) + 2)
    assert exact.is_irreducible(chain)
    assert exact.period(chain) == 1


def test_the_chain_on_matchings_is_ergodic_and_uniform():
    chain = engine.Matchings(nx.petersen_graph())
    P = exact.matrix(chain).P.toarray()
    np.testing.assert_allclose(P, P.T)
    np.testing.assert_allclose(exact.stationary(chain), 1 / len(P))
    assert exact.is_reversible(chain)
    assert exact.is_irreducible(chain)
    assert exact.period(chain) == 1


def test_a_shared_toggle_never_merges_matchings():
    graph = nx.cycle_graph(5)
    model = naive.matchings(graph)
    for e in range(5):
        assert sorted(model.attempt(x, e, 1 - x[e]) for x in model.states) == sorted(model.states)
    assert exact.meeting_tail(engine.Matchings(graph), 300, [], [(0, 1), (2, 3)]) < 1e-6
