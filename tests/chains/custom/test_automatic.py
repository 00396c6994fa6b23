"""A step that is coupled with itself: each copy keeps its law, and the copies meet."""

import functools
import itertools
import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from engine._kernels.chains.custom import automatic, scheme
from engine._kernels.chains.custom.keyed import WORDS
from engine._kernels.chains.custom.rng import NORMALS
from engine._kernels.chains.custom.scheme import PLACES
from engine._kernels.chains.custom.tape import SITES
from engine._kernels.intrinsics.scalar import stack, uncounted
from engine._kernels.jit import call
from scipy import optimize, stats
from support import (
    FALSE_ALARM,
    assert_continuous_law,
    assert_law,
    assert_mean,
    assert_near,
    batch,
    outcomes,
)

import engine
from engine import CustomChain
from engine.chains.custom.automatic import RULES

MAXIMAL, TWO_SCALE = "automatic: maximal", "automatic: two-scale"


def one_step(chain, x, y, rule, n_runs=40_000):
    fitted = chain.for_starts(x, y)
    x, y = (np.array([state], fitted.state_dtype) for state in (x, y))
    return batch(n_runs).evolve(fitted.pair_kernel(rule), x, y, 0, 1)


# The matching of draws, by exact enumeration.

DEPTH = 4  # coins that a copy tosses, at most
STOP, NEXT_ROUND = 3, 4  # in a tree, beside the sites 0, 1 and 2


def walk_tree(x, rng, params):
    """x is [tree, node]. Node k names the site of its coin, and has the children 2k and 2k + 1."""
    tree = params[0][x[0]]
    for _ in range(DEPTH):
        while x[1] < len(tree) and tree[x[1]] % NEXT_ROUND != STOP:
            ends_round = tree[x[1]] >= NEXT_ROUND
            site = tree[x[1]] % NEXT_ROUND
            if site == 0:
                coin = rng.integers(2)
            elif site == 1:
                coin = rng.integers(0, 2)
            else:
                coin = rng.integers(1, endpoint=True)
            x[1] = 2 * x[1] + coin
            if ends_round:
                break


def with_coins(kernel_scheme, work, coins, x, y):
    """One coupled step, in which the generator's words are these coins."""
    room = (
        stack(np.uint32, WORDS),
        stack(np.float64, NORMALS),
        stack(np.int64, PLACES),
        stack(np.int64, SITES),
    )
    rng = kernel_scheme.generator(room, work, 0, 0, 0)
    rng.place[1] = 0
    for i in range(2 * DEPTH):
        rng.words[i] = (coins >> i & 1) << 31 | 1 << 30
    kernel_scheme.step_both(x, y, rng, kernel_scheme.params)


def tape_leaves(kernel_scheme, work, first, ends):
    for coins in range(len(ends)):
        x = np.array([first, 1])
        y = np.array([first + 1, 1])
        ONE_STEP(uncounted(kernel_scheme), work, coins, x, y)
        ends[coins] = y[1]


ONE_STEP = scheme.jit(with_coins)


def plain_leaves(tree, node=1):
    if node >= len(tree) or tree[node] % NEXT_ROUND == STOP:
        return {node: Fraction(1, 2 ** (node.bit_length() - 1))}
    return plain_leaves(tree, 2 * node) | plain_leaves(tree, 2 * node + 1)


def model_leaves(first, second, find):
    """The law of y's leaf, if `find(entries, used, site)` gives the entry that a coin takes."""
    law = Counter()
    for coins in itertools.product((0, 1), repeat=2 * DEPTH):
        fresh = iter(coins)
        entries, used = [], []
        for tree in first, second:
            node = 1
            while node < len(tree) and (site := tree[node] % NEXT_ROUND) != STOP:
                i = None if tree is first else find(entries, used, site)
                coin = next(fresh) if i is None else entries[i][1]
                if tree is first:
                    entries.append((site, coin))
                elif i is not None:
                    used.append(i)
                node = 2 * node + coin
        law[node] += Fraction(1, 4**DEPTH)
    return law


def by_site(entries, used, site, after=-1):
    unused = (i for i in range(after + 1, len(entries)) if i not in used)
    return next((i for i in unused if site is None or entries[i][0] == site), None)


def else_the_next(entries, used, site):
    found = by_site(entries, used, site)
    return by_site(entries, used, None) if found is None else found


PITFALLS = {
    "else the next unused": else_the_next,
    "one cursor": lambda entries, used, site: by_site(entries, used, site, max(used, default=-1)),
    "reusing": lambda entries, used, site: by_site(entries, [], site),
}


@pytest.fixture(scope="module")
def trees():
    kinds = [0, 1, 2, STOP, NEXT_ROUND, NEXT_ROUND + 1]
    p = [0.3, 0.25, 0.2, 0.1, 0.1, 0.05]
    return np.random.default_rng(0).choice(kinds, (600, 2**DEPTH), p=p)


def test_the_tape_gives_the_second_copy_exactly_its_law(trees):
    chain = CustomChain(walk_tree, params=(trees,), check=False).for_starts([0, 1])
    kernel_scheme = chain.pair_kernel(MAXIMAL).scheme
    enumerate_all = scheme.jit(tape_leaves, entry=True)
    ends = np.empty(4**DEPTH, np.int64)
    for first in range(0, len(trees), 2):
        enumerate_all(kernel_scheme, kernel_scheme.workspace(), first, ends)
        law = {leaf: Fraction(count, len(ends)) for leaf, count in Counter(ends.tolist()).items()}
        assert law == plain_leaves(trees[first + 1])


@pytest.mark.parametrize("name", PITFALLS)
def test_these_trees_expose_the_plausible_ways_of_matching(trees, name):
    pairs = [(first.tolist(), second.tolist()) for first, second in trees[:40].reshape(20, 2, -1)]
    assert all(model_leaves(*pair, by_site) == plain_leaves(pair[1]) for pair in pairs)
    assert any(model_leaves(*pair, PITFALLS[name]) != plain_leaves(pair[1]) for pair in pairs)


# Each kernel keeps the second law, and the maximal ones keep the value as often as can be.


def every_law(x, rng, params):
    k = x[0]  # 0 in one copy, and 1 in the other
    x[1] = rng.normal(k, 1.5)
    x[2] = rng.normal(k, 1 + k)
    x[3] = rng.uniform(k, 2 + 2 * k)
    x[4] = rng.exponential(1 + k)
    x[5] = rng.gamma(2, 1 + k)
    x[6] = rng.gamma(0.5 + k, 2)
    x[7] = rng.beta(2 + k, 3 - k)
    x[8] = k - 2 * rng.standard_normal()
    x[9] = k + rng.uniform(-1, 1) / 0.5
    x[10] = rng.poisson(3 + k)
    x[11] = rng.binomial(100 + 5 * k, 0.3 - 0.04 * k)
    x[12] = rng.integers(int(k), 4 + 3 * int(k))
    x[13] = rng.choice(3, p=(0.5 - 0.3 * k, 0.5, 0.3 * k))
    x[14] = rng.choice(np.array([5.0, 7, 7, 5 + 4 * k]) if k else np.array([7.0, 5, 6]))


def finite(law):
    return stats.rv_discrete(values=(list(law), list(law.values())))


def laws_of(k):
    return [
        stats.norm(k, 1.5),
        stats.norm(k, 1 + k),
        stats.uniform(k, 2 + k),
        stats.expon(scale=1 + k),
        stats.gamma(2, scale=1 + k),
        stats.gamma(0.5 + k, scale=2),
        stats.beta(2 + k, 3 - k),
        stats.norm(k, 2),
        stats.uniform(k - 2, 4),
        stats.poisson(3 + k),
        stats.binom(100 + 5 * k, 0.3 - 0.04 * k),
        stats.randint(k, 4 + 3 * k),
        finite({0: 0.5 - 0.3 * k, 1: 0.5, 2: 0.3 * k}),
        finite({5: 0.25, 7: 0.5, 9: 0.25} if k else {5: 1 / 3, 6: 1 / 3, 7: 1 / 3}),
    ]


def overlap(first, second):
    if hasattr(first, "pmf"):
        return np.minimum(first.pmf(np.arange(200)), second.pmf(np.arange(200))).sum()
    values = first.ppf((np.arange(100_000) + 0.5) / 100_000)
    return np.minimum(second.pdf(values) / first.pdf(values), 1).mean()


@pytest.mark.parametrize("rule", list(RULES)[:3])
def test_each_copy_keeps_every_law(rule):
    xs, ys = one_step(CustomChain(every_law), np.zeros(15), np.ones(15), rule)
    for x, y, *laws in zip(xs.T[1:], ys.T[1:], laws_of(0), laws_of(1), strict=True):
        for values, law in zip((x, y), laws, strict=True):
            if hasattr(law, "pmf"):
                assert_law(values.tolist(), {v: law.pmf(v) for v in range(200)})
            else:
                assert_continuous_law(values, law)
        if rule == MAXIMAL:
            assert_mean(x == y, overlap(*laws))


COVARIANCE = np.array([[2.0, 1.0, 0.0], [1.0, 1.0, 0.5], [0.0, 0.5, 1.0]])


def spellings(x, rng, params):
    """Six vector draws. x[0] is 0 in one copy, and 1 in the other."""
    mean = np.full(3, x[0] / 2)
    x[1:4] = mean + 2 * rng.standard_normal(3)
    noise = rng.normal(size=3)
    x[4:7] = noise * 2 - mean
    x[7:10] = mean
    x[7:10] += rng.normal(0, 2, 3)
    x[10:13] = mean + rng.multivariate_normal(np.zeros(3), params[0] / 4) * 2
    x[13:16] = mean + rng.standard_normal()  # one number, which must not become three
    twice = rng.standard_normal(3)
    x[16:19] = mean + twice - twice / 2


@pytest.mark.parametrize("rule", [MAXIMAL, TWO_SCALE])
def test_vectors_are_folded_and_reflected_together(rule):
    chain = CustomChain(spellings, params=(COVARIANCE,))
    xs, ys = (z[:, 1:].reshape(-1, 6, 3) for z in one_step(chain, np.zeros(19), np.ones(19), rule))
    covariances = [4 * np.eye(3)] * 3 + [COVARIANCE, np.ones((3, 3)), np.eye(3) / 4]
    for i, covariance in enumerate(covariances):
        mean = np.full(3, -0.5 if i == 1 else 0.5)
        for direction in [1, 1, 1], [1, -2, 0], [0, 0, 1]:
            scale = math.sqrt(direction @ covariance @ direction)
            assert_continuous_law(xs[:, i] @ direction, stats.norm(0, scale))
            assert_continuous_law(ys[:, i] @ direction, stats.norm(mean @ direction, scale))
        is_equal = (xs[:, i] == ys[:, i]).all(axis=1)
        if i >= 4:
            assert not is_equal.any()
        elif rule == MAXIMAL:
            gap = math.sqrt(mean @ np.linalg.solve(covariance, mean))
            assert_mean(is_equal, 2 * stats.norm.sf(gap / 2))


def new_draws(x, rng, params):
    x[:3] = rng.permutation(3)
    rng.shuffle(x[3:6])
    x[6:9] = rng.dirichlet((0.5, 2.0, 1.0 + x[10]))
    x[9] = rng.binomial(7, 0.25)


def test_shuffles_and_shares_have_their_laws():
    start = np.array([0, 0, 0, 4, 5, 6, 0, 0, 0, 0, 0.0])
    copies = one_step(CustomChain(new_draws), start, start + np.eye(11)[10], MAXIMAL)
    for k, states in enumerate(copies):
        for first, cards in (0, range(3)), (3, range(4, 7)):
            uniform = dict.fromkeys(itertools.permutations(cards), 1 / 6)
            assert_law(outcomes(states[:, first : first + 3]), uniform)
        for shares, alpha in zip(states.T[6:9], [0.5, 2, 1 + k], strict=True):
            assert_continuous_law(shares, stats.beta(alpha, 3.5 + k - alpha))
        assert_law(states[:, 9].tolist(), {v: stats.binom.pmf(v, 7, 0.25) for v in range(8)})


def odd_cases(x, rng, params):
    case, v = params
    if case == 0:
        x[:3] = rng.normal(v[:1], v[0] * np.ones(3)) + x[:3]
    elif case == 1:
        x[0] = x[0] + rng.uniform(0, np.sqrt(-v[0])) > 3
    elif case == 2:
        x[0] = x[0] + rng.random() / (v[0] - 1) > 3
    else:
        x[0] = len(x[:0] + 0.5 * rng.standard_normal(0))
        x[1] = x[1] + rng.normal() * np.exp(1e3 * v[0]) > 0
        x[2] = rng.dirichlet(np.full(5, 0.1)).min()
        gaps = np.linspace(0, 1, 20).reshape(20, 1) - np.linspace(0, 1, 20)
        x[3] = rng.multivariate_normal(np.zeros(20), np.exp(-2 * gaps**2))[7]


def test_folding_keeps_errors_and_edge_cases():
    def chain(case):
        return CustomChain(odd_cases, params=(case, np.ones(3)))

    for case, cause in enumerate(["one shape", "NaN", "ZeroDivisionError"]):
        with pytest.raises(ValueError, match=cause):
            one_step(chain(case), np.zeros(4), np.ones(4), MAXIMAL, 1)
    xs, _ = one_step(chain(3), np.zeros(4), np.ones(4), MAXIMAL, 5000)
    assert not xs[:, 0].any()
    assert_mean(xs[:, 1], 0.5)
    assert xs[:, 2].min() > 0
    assert_continuous_law(xs[:, 3], stats.norm())


# Looking ahead


def uneven(x, rng, params):
    """The draws of two copies differ in their numbers, and in their ranges."""
    if x[0] % 2:
        x[1] = (x[1] + rng.integers(3)) % 4
    x[0] = (x[0] + rng.integers(2 + x[0] // 2) * (1 + rng.integers(2))) % 4


@pytest.mark.parametrize("rule", list(RULES)[:7])
@pytest.mark.parametrize("pair", [([0, 0], [1, 2]), ([3, 1], [0, 3]), ([1, 0], [1, 1])])
def test_each_copy_keeps_its_law_over_several_steps(rule, pair):
    chain = CustomChain(uneven).for_starts(*pair)
    starts = (np.array([state]) for state in pair)
    copies = batch(20_000).evolve(chain.pair_kernel(rule), *starts, 0, 3)
    for start, states in zip(pair, copies, strict=True):
        labels = engine.exact.matrix(CustomChain(uneven), start).labels
        law = engine.exact.law(CustomChain(uneven), 3, start)
        assert_law(outcomes(states), dict(zip(labels, law, strict=True)))


def all_columns(costs, n, room, columns):
    for row in range(n):
        columns[row] = automatic._assignment(costs, n, room, row)


def test_the_assignment_is_the_cheapest():
    rng = np.random.default_rng(0)
    for n in [*range(1, 9), 32] * 5:
        costs = rng.integers(0, rng.choice([3, 10**9]), (n, n))
        columns = np.empty(n, np.int64)
        call(all_columns, costs.ravel(), n, np.empty(6 * n + 6, np.int64), columns)
        assert sorted(columns) == list(range(n))
        assert costs[range(n), columns].sum() == costs[optimize.linear_sum_assignment(costs)].sum()


# Whole jobs


def lazy_cycle(x, rng, params):
    x[0] = (x[0] + rng.choice((-1, 0, 0, 1))) % 20


@functools.cache
def cycle():
    return CustomChain(lazy_cycle, stationary=lambda rng, params: np.array([rng.integers(20)]))


def test_a_step_alone_gives_a_certified_bound_that_names_its_rule(tmp_path):
    times = engine.meeting_times(cycle(), 20_000, x0=[0], rng=0)
    assert times.claim.method.startswith("the automatic coupling (look-ahead")
    assert "coupling" not in times.claim.caveat
    t = np.arange(200)
    bound = times.tv_bound(1 - FALSE_ALARM)
    assert bound.certified
    assert (bound.upper(t) >= engine.exact.tv(cycle(), t, [0])).all()
    assert bound.steps_to(0.25) < 1.5 * engine.exact.mixing_time(cycle(), x0=[0])

    times.save(tmp_path / "cycle.npz")
    longer = engine.load(tmp_path / "cycle.npz", cycle()).extend(10_000)
    whole = engine.meeting_times(cycle(), 30_000, x0=[0], rng=0)
    np.testing.assert_array_equal(longer.counts, whole.counts)


def test_random_to_top_meets_when_all_cards_but_one_have_been_picked():
    def step(x, rng, params):
        card = rng.choice(x)
        for i in range(np.argmax(x == card), 0, -1):
            x[i] = x[i - 1]
        x[0] = card

    n = 8
    times = engine.meeting_times(CustomChain(step), 20_000, x0=range(n), y0=range(n)[::-1], rng=0)
    waits = np.arange(2, n + 1) / n  # the probability of a new card
    assert_near(times.mean(), sum(1 / waits), math.sqrt(sum((1 - waits) / waits**2) / 20_000))
