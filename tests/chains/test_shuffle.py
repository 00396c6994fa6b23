"""Card shuffles, against brute force and against Bayer and Diaconis's formula."""

import functools
import itertools
import json
import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from support import FALSE_ALARM, assert_law, assert_tail, batch, margin, outcomes, same_counts

import engine
from engine import Shuffle, cli, exact

RUNS = 20_000
SURE = {"confidence_level": 1 - FALSE_ALARM, "rng": 0}
START = (2, 0, 3, 1)


def moved(n, source, target):
    order = list(range(n))
    order.insert(target, order.pop(source))
    return order


def exchanged(n, i, j):
    return [j if k == i else i if k == j else k for k in range(n)]


def interleavings(n):
    for cut in range(n + 1):
        for places in itertools.combinations(range(n), cut):
            upper, lower = iter(range(cut)), iter(range(cut, n))
            yield [next(upper if i in places else lower) for i in range(n)]


# The equally likely rearrangements of n positions.
MOVES = {
    "riffle": interleavings,
    "top-to-random": lambda n: [moved(n, 0, i) for i in range(n)],
    "random-to-top": lambda n: [moved(n, i, 0) for i in range(n)],
    "random-transpositions": lambda n: [exchanged(n, i, j) for i in range(n) for j in range(n)],
    "adjacent-transpositions": lambda n: [
        exchanged(n, i, i + coin) for i in range(n - 1) for coin in (0, 1)
    ],
}
every_kind = pytest.mark.parametrize("kind", MOVES)


@functools.cache
def brute_force(n, kind):
    decks = list(itertools.permutations(range(n)))
    index = {deck: i for i, deck in enumerate(decks)}
    moves = list(MOVES[kind](n))
    P = np.zeros((len(decks), len(decks)))
    for deck, move in itertools.product(decks, moves):
        P[index[deck], index[tuple(deck[i] for i in move)]] += 1 / len(moves)
    return decks, P


def laws(P, horizon):
    return itertools.accumulate([P] * horizon, np.matmul, initial=np.eye(len(P)))


def riffle_distance(n, t):
    eulerian = Counter({1: 1})
    for size in range(2, n + 1):
        eulerian = Counter(
            {r: r * eulerian[r] + (size - r + 1) * eulerian[r - 1] for r in range(1, size + 1)}
        )
    chances = {r: Fraction(math.comb(2**t + n - r, n), 2 ** (t * n)) for r in eulerian}
    uniform = Fraction(1, math.factorial(n))
    return float(sum(count * abs(chances[r] - uniform) for r, count in eulerian.items()) / 2)


@every_kind
def test_exact_answers_match_brute_force(kind):
    for n in 2, 4, 5:
        P = brute_force(n, kind)[1]
        chain, matrix = Shuffle(n, kind), engine.FiniteChain(P)
        np.testing.assert_allclose(exact.matrix(chain).P.toarray(), P, atol=1e-14)
        np.testing.assert_allclose(exact.tv(chain, range(9)), exact.tv(matrix, range(9)), atol=1e-9)
        assert exact.tv(chain, 1, engine.RANDOM) < 1e-9
        assert engine.mixing_time(chain, 0.1).upper == exact.mixing_time(matrix, 0.1)
    assert chain.reversible == exact.is_reversible(matrix)


@every_kind
def test_samples_and_pairs_follow_the_shuffle_itself(kind):
    decks, P = brute_force(4, kind)
    chain = Shuffle(4, kind)
    law = dict(zip(decks, (P @ P)[decks.index(START)], strict=True))
    assert_law(outcomes(engine.sample(chain, RUNS, x0=START, steps=2, rng=0)), law)
    x, y = np.array([[0, 1, 2, 3]]), np.array([START])
    assert_law(outcomes(batch(RUNS).evolve(chain.pair_kernel("replay"), x, y, 0, 2)[1]), law)


def test_perfect_samples_are_uniform():
    draws = engine.sample(Shuffle(4, "riffle"), RUNS, rng=0)
    assert_law(outcomes(draws), dict.fromkeys(itertools.permutations(range(4)), 1 / 24))


@every_kind
def test_the_worst_start_bounds_every_two_starts_of_the_walk_or_its_reverse(kind):
    P = brute_force(5, kind)[1]
    times = engine.meeting_times(Shuffle(5, kind), RUNS, rng=0)
    for t, power in enumerate(laws(P, 60)):
        widest = max(abs(each - each[0]).sum(axis=1).max() / 2 for each in (power, power.T))
        assert widest <= times.tail(t) + margin(RUNS)


@every_kind
def test_ranges_hold_the_truth(kind):
    chain = Shuffle(6, kind)
    for eps, x0 in (0.25, None), (1e-6, None), (0.25, (3, 1, 5, 0, 2, 4)):
        result = engine.mixing_time(chain, eps, x0=x0, exact=False, effort=0.1, **SURE)
        assert result.lower <= exact.mixing_time(chain, eps) <= result.upper
        assert " if " not in str(result)
    times = engine.meeting_times(chain, RUNS, x0=x0, rng=0)
    assert (exact.tv(chain, range(80)) <= times.tail(range(80)) + margin(RUNS)).all()


@every_kind
def test_only_transpositions_have_a_relaxation_time(kind):
    if "transpositions" not in kind:
        with pytest.raises(ValueError, match="reversible"):
            engine.relaxation_time(Shuffle(12, kind))
        return
    truth = 12 / 2 if kind.startswith("random") else 11 / (1 - math.cos(math.pi / 12))
    result = engine.relaxation_time(Shuffle(12, kind), effort=0.1, **SURE)
    assert result.lower <= truth <= result.upper


def test_the_riffle_follows_bayer_and_diaconis():
    t = np.arange(1, 11)
    small = [riffle_distance(7, each) for each in t.tolist()]
    np.testing.assert_allclose(exact.tv(Shuffle(7, "riffle"), t), small, atol=1e-9)
    chain = Shuffle(52, "riffle")
    band = engine.lower_bound(chain, RUNS, **SURE)
    table = np.array([riffle_distance(52, each) for each in band.t.tolist()])
    assert (band.values <= table).all()
    assert (band.values >= table - 4 * margin(RUNS)).all()
    distinct = [math.perm(2**t, 52) / 2 ** (52 * t) for t in range(20)]
    assert_tail(engine.meeting_times(chain, RUNS, rng=0), 1 - np.array(distinct))


@pytest.mark.parametrize(
    "options", [{}, {"x0": START}, {"x0": START, "y0": range(4)}, {"x0": START, "lag": 3}], ids=str
)
def test_a_saved_result_extends_without_its_chain(options, tmp_path):
    run = functools.partial(engine.meeting_times, Shuffle(4, "riffle"), rng=0, **options)
    run(100).save(tmp_path / "times.npz")
    extended = engine.load(tmp_path / "times.npz").extend(50)
    assert same_counts(extended, run(150))
    assert "valid" not in extended.claim.caveat


def test_the_command_line_and_studies_take_a_kind(tmp_path, capsys):
    assert cli.main(["time", "shuffle", "4", "--kind", "riffle", "--json"]) == 0
    assert "Shuffle(4, 'riffle')" in json.loads(capsys.readouterr().out).values()
    study = tmp_path / "decks.toml"
    study.write_text('[[sweep]]\nchain = "shuffle"\nn = [3, 4]\nkind = ["riffle", "top-to-random"]')
    table = engine.study(study, tmp_path / "out")
    assert sorted(table["kind"]) == ["riffle"] * 2 + ["top-to-random"] * 2


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="overhand"):
        Shuffle(5, "overhand")
    with pytest.raises(ValueError, match="n=1"):
        Shuffle(1, "riffle")
    with pytest.raises(ValueError, match="lacks the card 2"):
        engine.meeting_times(Shuffle(3, "riffle"), 10, x0=[0, 1, 1])
    with pytest.raises(ValueError, match="too many states"):
        exact.tv(Shuffle(52, "riffle"), 7)
