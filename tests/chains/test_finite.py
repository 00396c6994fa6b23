"""Transition matrices beyond the contract."""

import naive
import numba
import numpy as np
import pytest
from cases import DENSE
from engine._kernels.chains.finite import tables as rows
from engine._kernels.intrinsics import simd
from scipy import sparse
from support import assert_law, assert_tail, batch, outcomes

import engine
from engine.runtime.kernel import Kernel


@pytest.mark.parametrize(
    ("P", "cause"),
    [([[0, 1], [1, 0]], "period 2"), (np.eye(2), "closed classes"), (np.eye(3), "closed classes")],
)
def test_a_chain_that_does_not_converge_has_no_worst_start(P, cause):
    with pytest.raises(ValueError, match=cause):
        engine.meeting_times(engine.FiniteChain(P), 10)


def test_the_race_merges_what_a_shared_uniform_never_does():
    chain = engine.FiniteChain([[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0.5, 0]])
    assert engine.meeting_times(chain, 1000, rng=0).n_unmet == 0
    with pytest.raises(engine.NoMeetingError):
        engine.meeting_times(chain, 1000, x0=0, y0=1, coupling="monotone")


@pytest.mark.parametrize("density", [0.05, 0.5, 1])
def test_once_all_copies_have_merged_they_follow_the_chain(density):
    rng = np.random.default_rng(0)
    weights = rng.random((30, 30)) * (rng.random((30, 30)) < density) + np.eye(30)
    weights[:, 20] += 1
    chain = engine.FiniteChain(weights / weights.sum(axis=1, keepdims=True))
    kernel, x, y, _ = chain.worst_start()
    before, same = batch(30_000).evolve(kernel, x, y, 0, 20)
    after = batch(30_000).evolve(kernel, x, y, 0, 21)[0]
    chosen = ((before == same) & (before == 20))[:, 0]
    assert chosen.sum() > 1000
    assert_law(after[chosen, 0].tolist(), dict(enumerate(chain.P.toarray()[20])))


def test_rows_that_nearly_agree_are_coupled_exactly():
    P = np.array([[0.25] * 4, [0.246, 0.248, 0.2505, 0.2555], [0.25] * 4, [0.25] * 4])
    kernel = engine.FiniteChain(P).pair_kernel("maximal")
    x, y = batch(2_000_000).evolve(kernel, *np.int32([[[0]], [[1]]]), 0, 1)
    apart = (x != y)[:, 0]
    law = {
        k: p / 0.006
        for k, p in naive.Matrix(P).coupled("maximal", (0,), (1,)).items()
        if k[0] != k[1]
    }
    assert_law(outcomes(x[apart], y[apart]), law)


@pytest.mark.parametrize("per_row", [2, 20, 100])
def test_a_sieve_gives_the_runs_of_a_whole_table(per_row, monkeypatch):
    weights = sparse.random_array((300, 300), density=per_row / 300, rng=0).toarray() + np.eye(300)
    weights[7] += 1  # a row that fills its share of the sieve
    P = weights / weights.sum(axis=1, keepdims=True)
    whole = engine.FiniteChain(P).pair_kernel("maximal")
    monkeypatch.setattr("engine._kernels.chains.finite.lookup._SMALL", 0)
    sieved = engine.FiniteChain(P).pair_kernel("maximal")
    assert len(sieved.scheme.rule.lookup.sieve) > len(whole.scheme.rule.lookup.sieve)
    x, y = np.random.default_rng(0).integers(300, size=(2, 20_000, 1), dtype=np.int32)
    np.testing.assert_array_equal(*(batch(len(x)).evolve(k, x, y, 0, 5) for k in (whole, sieved)))


@numba.njit
def successor(matrix, aliases, x, word):
    x, word = simd.splat(x, np.uint64, 1), simd.splat(word, np.uint64, 1)
    return simd.lane(rows.successor(matrix, aliases, x, word), 0)


def test_a_draw_at_an_alias_threshold_is_decided_by_all_its_bits():
    chain = engine.FiniteChain([[0.1234567, 0.8765433], [0.5, 0.5]])
    last = int(chain._aliases().thresholds[0]) // 2 - 1  # the last word that picks state 0
    assert (last + 1) / 2**64 == pytest.approx(0.1234567, abs=2**-53)
    for word in range(last - 3, last + 4):
        assert successor(chain._rows(), chain._aliases(), 0, np.uint64(word)) == (word > last)


def test_a_threshold_is_whole_when_columns_leave_it_few_bits():
    chain = engine.FiniteChain(DENSE)
    short = rows.Aliases(*np.empty((2, 16), np.uint64), bits=31)
    numba.njit(rows._fill_aliases)(chain._rows(), short, np.empty(4), np.empty(4, np.int64))
    pairs, x = chain.pair_kernel("independent"), np.int32([[0]])
    other = Kernel(pairs.scheme._replace(rule=pairs.scheme.rule._replace(table=short)))
    np.testing.assert_array_equal(*(batch(999).evolve(k, x, x + 3, 0, 3) for k in (pairs, other)))


@pytest.mark.parametrize("word", [0, 2**63, 2**64 - 2**11, 2**64 - 1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.filterwarnings("ignore:.*rescaled")
def test_no_draw_leaves_a_row_that_fell_short_of_one(word, dtype):
    chain = engine.FiniteChain(np.array([[0.5, 0.49999, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]], dtype))
    assert successor(chain._rows(), chain._aliases(), 0, np.uint64(word)) in (0, 1)


def test_starts_may_be_labels_or_laws():
    chain = engine.FiniteChain(DENSE, labels=["a", "b", "c", "d"])
    times = engine.meeting_times(chain, 10**5, x0=[0.3, 0, 0, 0.7], y0="d", rng=0)
    assert_tail(times, naive.Matrix(DENSE).tail("maximal", {((0,), (3,)): 0.3}, 8))
    with pytest.raises(ValueError, match="x0=0 is not a state"):
        engine.meeting_times(chain, 1, x0=0, y0="d")


def test_a_large_sparse_matrix_stays_sparse():
    n = 300_000  # 720 GB if dense
    P = sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n) // 2)), shape=(n, n))
    assert engine.meeting_times(engine.FiniteChain(P), 3).values.tolist() == [19]
