"""The generator and what is drawn from it."""

import numba
import numpy as np
import pytest
from engine._kernels.intrinsics import processor, scalar, simd
from engine._kernels.rng import streams
from support import assert_law, batch


@numba.njit
def philox(key, position, run):
    a, b = streams.philox(key, position, simd.splat(run, np.uint64, 8))
    return simd.lane(a, 5), simd.lane(b, 5)


def words(text):
    halves = [int(part, 16) for part in text.split()]
    return [
        np.uint64(low | high << 32) for low, high in zip(halves[::2], halves[1::2], strict=True)
    ]


# Counter, key and output, from Random123's known-answer vectors.
@pytest.mark.parametrize(
    "vector",
    [
        "0 0 0 0  0 0  6627e8d5 e169c58d bc57ac4c 9b00dbd8",
        "ffffffff " * 6 + "408f276d 41c83b0e a20bc7c6 6d5451fd",
        "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
    ],
)
def test_philox_gives_the_published_answers(vector):
    position, run, key, *answer = words(vector)
    assert list(philox(key, position, run)) == answer


@pytest.mark.parametrize("register_bits", [256, 512])
def test_philox_gives_the_same_words_in_each_lane_on_every_processor(register_bits, monkeypatch):
    monkeypatch.setattr(processor, "REGISTER_BITS", register_bits)

    @numba.njit
    def in_place(lanes):
        keys, positions = simd.load(lanes, 0, 32), simd.load(lanes, 32, 32)
        a, b = streams.philox(keys, positions, simd.load(lanes, 64, 32))
        simd.store(lanes, 0, simd.join(a, b))

    lanes = batch(1).words(96)[0]
    expected = [philox(*counter) for counter in lanes.reshape(3, 32).T]
    in_place(lanes)
    np.testing.assert_array_equal(lanes[:64].reshape(2, 32).T, np.array(expected, np.uint64))


def test_the_logarithm_is_right_to_the_last_bits():
    @numba.njit
    def exponentials(bits, out):
        for j in range(0, len(bits), 8):
            simd.store(out, j, streams.exponential(simd.load(bits, j, 8)))

    bits = batch(1).words(4096)[0] >> np.arange(4096, dtype=np.uint64) % 64
    bits, out = np.concatenate([bits, ~bits]), np.empty(8192)
    exponentials(bits, out)
    np.testing.assert_allclose(out, -np.log(((bits >> 12) + 0.5) / 2**52), rtol=1e-15)
    assert (out > 0).all()


def test_extra_draws_stay_uniform_long_after_their_first_word():
    @numba.njit
    def fortieth_and_next(run):
        extra = streams.extra_draws(1, 0, run, np.uint64(0), np.uint64(0), False)
        previous = value = 0
        for _ in range(41):
            previous = value
            value, extra = streams.draw_below(extra, 6)
        return previous, value

    law = {(a, b): 1 / 36 for a in range(6) for b in range(6)}
    assert_law([fortieth_and_next(run) for run in range(50_000)], law)


def test_a_loop_over_set_bits_visits_each_once_from_the_lowest():
    listed = numba.njit(lambda word: [place for place in scalar.set_bits(word)])  # noqa: C416
    assert [listed(word) for word in (0, 0b101001, -1)] == [[], [0, 3, 5], [*range(64)]]


def test_fields_of_users_tuples_are_not_hidden_by_kernel_methods():
    from collections import namedtuple

    point = namedtuple("Point", "load update")(1, 2.5)
    assert numba.njit(lambda p: p.load + p.update)(point) == 3.5


def test_xoroshiro_gives_the_published_answers():
    @numba.njit
    def from_one_and_two(out):
        state = simd.splat(1, np.uint64, 4), simd.splat(2, np.uint64, 4)
        for j in range(len(out)):
            bits, state = streams.xoroshiro(state)
            out[j] = simd.lane(bits, 3)
        return out

    answers = [393217, 669327710093319, 1732421326133921491, 11394790081659126983]
    assert from_one_and_two(np.empty(4, np.uint64)).tolist() == answers
