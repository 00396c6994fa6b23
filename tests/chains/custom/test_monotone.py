"""A custom chain with `bottom` and `top`: its worst start, its perfect samples and its refusals."""

import itertools
import json
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from cases_monotone import particles, plane_partitions
from scipy import stats
from support import FALSE_ALARM, assert_law, assert_tail, batch, margin, outcomes, same_counts

import engine
from engine import CustomChain, exact, examples
from engine.cli import main
from engine.support.errors import NoMeetingError

RUNS = 100_000
ASSUMPTION = "if step is monotone"
SURE = {"exact": False, "effort": 0.05, "confidence_level": 1 - FALSE_ALARM, "rng": 0}


def look_up(x, rng, params):
    x[0] = params[0][rng.integers(len(params[0])), x[0]]


def of_maps(*maps, top=None):
    """The chain that applies one of the maps at random. All such chains share their kernels."""
    return CustomChain(look_up, params=(np.array(maps),), bottom=[0], top=[top or len(maps[0]) - 1])


DOWN, UP = np.arange(-1, 9).clip(0), np.arange(1, 11).clip(0, 9)
WALK = of_maps(DOWN, UP)


def walk_tail(horizon):
    """The ends meet once the range of the free walk is 9."""
    law, tail = {(0, 9): 1.0}, []
    for _ in range(horizon):
        tail.append(sum(law.values()))
        after = dict.fromkeys(itertools.combinations(range(10), 2), 0.0)
        for ((x, y), chance), move in itertools.product(law.items(), (DOWN, UP)):
            if move[x] != move[y]:
                after[move[x], move[y]] += chance / 2
        law = after
    return np.array(tail)


def test_the_clipped_walk_mixes_in_19_steps_and_is_certified_at_57():
    result = engine.mixing_time(WALK)
    assert (result.lower, result.upper, result.exact, result.caveat) == (19, 19, True, "")
    assert "the 10 states reached from bottom, top" in str(result)
    tail = walk_tail(200)
    assert np.argmax(tail <= 0.25) == 57
    times = engine.meeting_times(WALK, 1_000_000, rng=0)
    assert_tail(times, tail)
    bound = times.tv_bound(1 - FALSE_ALARM)
    assert 57 <= bound.steps_to(0.25) <= np.argmax(tail <= 0.25 - 2 * margin(times.n_runs))
    assert (times.scope, bound.certified) == ("worst", True)


def test_only_a_chain_with_bounds_lists_a_coupling_of_all_starts():
    assert engine.examples.exclusion(8, 4).worst_couplings == ("monotone",)
    assert not hasattr(engine.examples.lazy_cycle(8), "worst_couplings")


def test_every_result_names_the_assumption():
    mixing = engine.mixing_time(WALK, **SURE)
    assert mixing.lower <= 19 < 57 <= mixing.upper
    assert mixing.caveat == ASSUMPTION
    relaxation = engine.relaxation_time(WALK, **SURE)
    assert relaxation.lower <= 1 / (1 - math.cos(math.pi / 10)) <= relaxation.upper
    texts = [
        *(
            line
            for r in (mixing, relaxation)
            for line in str(r).splitlines()
            if "certified" in line
        ),
        engine.meeting_times(WALK, 100, rng=0).tv_bound(),
        engine.meeting_times(WALK, 100, x0=3, rng=0).tv_bound(),
        engine.lower_bound(WALK, 100, x0=[0], rng=0),
    ]
    assert [str(text).count(ASSUMPTION) for text in texts] == [1] * 7


def test_perfect_samples_are_not_the_states_in_which_copies_meet():
    draws = engine.sample(WALK, RUNS, rng=0)  # those are only 0 and 9
    assert_law(draws[:, 0].tolist(), dict.fromkeys(range(10), 0.1))


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        (of_maps([0, 1, 0]), r"not monotone: \[1\] is below \[2\].* to \[1\] and \[0\]"),
        (of_maps(DOWN, np.roll(np.arange(10), -1)), "not monotone"),
        (of_maps(*[DOWN, UP] * 20, [0, 1, 2, 3, 5, 4, 6, 7, 8, 9]), "not monotone"),
        (of_maps(DOWN, UP, top=7), r"step made is \[8\], which is not between bottom and top"),
    ],
)
@pytest.mark.parametrize(
    "call",
    [
        engine.mixing_time,
        engine.relaxation_time,
        lambda chain: engine.meeting_times(chain, 10),
        lambda chain: engine.meeting_times(chain, 10, x0=[0]),
        lambda chain: engine.sample(chain, 10),
    ],
)
def test_a_false_declaration_is_refused(chain, message, call):
    with pytest.raises(ValueError, match=message):
        call(chain)


def test_a_fault_between_two_middle_states_is_found_but_points_that_are_no_states_are_spared():
    def corner_flip(x, rng, params):  # of a path with steps of 1 and -1
        i = rng.integers(1, len(x) - 1)
        sign = 2 * rng.integers(2) - 1
        if x[i - 1] == x[i + 1]:
            x[i] = x[i - 1] + sign * (params[0] if x[2] == 0 and i == 6 else 1)

    top = np.minimum(np.arange(11), np.arange(11)[::-1])
    draws = engine.sample(CustomChain(corner_flip, None, (1,), bottom=-top, top=top), RUNS, rng=0)
    paths = {(0, *np.cumsum(steps).tolist()) for steps in itertools.product((1, -1), repeat=10)}
    assert_law(outcomes(draws), {path: 1 / 252 for path in paths if path[-1] == 0})
    with pytest.raises(ValueError, match="not monotone"):
        engine.sample(CustomChain(corner_flip, None, (-1,), bottom=-top, top=top), 1)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"bottom": [0]}, "pass both"),
        ({"bottom": [0, 0], "top": [1]}, "one length"),
        ({"bottom": [0, 2], "top": [1, 1]}, r"bottom\[1\]=2 is above top\[1\]=1"),
        ({"bottom": [0], "top": [np.inf]}, "top is not a state"),
    ],
)
def test_bad_bounds_are_refused(bounds, message):
    with pytest.raises(ValueError, match=message):
        CustomChain(look_up, **bounds)


@pytest.mark.parametrize("starts", [{"x0": [10]}, {"x0": [0], "y0": [-1]}])
def test_a_start_outside_the_bounds_is_refused(starts):
    with pytest.raises(ValueError, match=r"[xy]0 is .* not between bottom and top"):
        engine.meeting_times(WALK, 10, **starts)


def test_real_numbers_must_truly_meet():
    def shrink(x, rng, params):
        x[0] = params[0] * x[0] + (1 - params[0]) * rng.integers(2)

    with pytest.raises(ValueError, match="meet only because real numbers are rounded"):
        engine.meeting_times(CustomChain(shrink, None, (0.5,), bottom=0.0, top=1.0), 10)
    with pytest.raises(NoMeetingError, match="real numbers may never be"):
        engine.meeting_times(CustomChain(shrink, None, (1 - 1e-12,), bottom=0.0, top=1.0), 10)


def test_a_draw_depends_on_its_step_and_its_place_in_the_step_alone():
    def record(x, rng, params):  # x[0] says how many draws to take
        for i in range(1, int(x[0]) + 1):
            n = int(x[-1])
            x[i] = rng.integers(n) / n if i % 3 == 1 else rng.normal() if i % 3 else rng.random()

    size = 152
    chain = CustomChain(record, bottom=np.full(size, -9.0), top=2.0**62).for_starts()
    kernel, runs = chain.pair_kernel("replay"), batch(4000)
    x, y = np.zeros((2, 1, size))
    x[0, [0, -1]], y[0, [0, -1]] = (150, 3 << 60), (100, 1 << 27)
    many, few = runs.evolve(kernel, x, y, 126, 130)  # a buffer ends at step 128
    np.testing.assert_array_equal(many, runs.evolve(kernel, x, x, 129, 130)[0])
    np.testing.assert_allclose(many[:, 1:101], few[:, 1:101], rtol=0, atol=2.0**-27)
    earlier = runs.evolve(kernel, x, x, 128, 129)[0]
    draws = np.stack([many, earlier], axis=1)[:, :, 1:-1]
    draws[..., 1::3] = stats.norm.cdf(draws[..., 1::3])
    assert stats.kstest(draws.ravel(), "uniform").statistic < margin(draws.size)
    correlations = np.corrcoef(draws.reshape(len(runs), -1).T)[np.triu_indices(300, 1)]
    assert abs(correlations).max() < stats.norm.isf(FALSE_ALARM / 300**2) / math.sqrt(len(runs))


def test_runs_can_be_saved_resumed_and_sent_away(tmp_path):
    path = tmp_path / "runs.npz"
    for options in {}, {"x0": [2]}:
        whole = engine.meeting_times(WALK, 3000, rng=4, **options)
        path.unlink(missing_ok=True)
        engine.meeting_times(WALK, 1000, rng=4, checkpoint=path, **options)
        copy = pickle.loads(pickle.dumps(WALK))
        assert same_counts(whole, engine.meeting_times(copy, 3000, checkpoint=path, **options))
        assert ASSUMPTION in engine.load(path).claim.caveat
        with ThreadPoolExecutor(2) as pool:
            sent = engine.meeting_times(WALK, 3000, rng=4, executor=pool, **options)
        assert same_counts(whole, sent)
    with pytest.raises(ValueError, match="another chain"):
        engine.load(path, of_maps(DOWN, UP, top=8))


def test_the_command_line_gives_the_worst_start(tmp_path, capsys):
    script = tmp_path / "mine.py"
    script.write_text("import engine\nchain = engine.examples.lozenge_tilings(2, 3, 2)\n")
    assert main(["bound", "custom", str(script), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["scope"], printed["caveat"]) == ("worst", ASSUMPTION)


@pytest.mark.parametrize("sides", [(2, 3, 2), (3, 3, 3), (1, 5, 4)])
def test_tilings_number_as_macmahon_says_and_are_uniform(sides):
    cubes = itertools.product(*map(range, sides))
    count = math.prod(Fraction(sum(cube) + 2, sum(cube) + 1) for cube in cubes)
    chain = examples.lozenge_tilings(*sides)
    states = exact.matrix(chain).labels
    assert len(states) == count
    draws = engine.sample(chain, 20_000, rng=0)
    assert_law(outcomes(draws), dict.fromkeys(states, 1 / len(states)))


def test_perfect_samples_of_a_large_tiling_fill_half_of_the_box():
    filled = engine.sample(examples.lozenge_tilings(8, 9, 10), 300, rng=0).sum(axis=1)
    deviation = math.sqrt(720 * 27 / 12)  # the variance is abc (a + b + c) / 12
    assert abs(filled.mean() - 360) < stats.norm.isf(FALSE_ALARM / 2) * deviation / math.sqrt(300)


def test_the_examples_are_the_chains_that_they_say():
    pairs = [
        (examples.lozenge_tilings(2, 3, 2), plane_partitions(2, 3, 2)),
        (examples.exclusion(8, 5), particles(8, 5, 0.5)),
        (examples.exclusion(8, 5, 0.7), particles(8, 5, 0.7)),
    ]
    for chain, model in pairs:
        finite = exact.matrix(chain)
        assert list(finite.labels) == model.states
        np.testing.assert_allclose(finite.P.toarray(), model.P, rtol=1e-14)


def test_exclusion_has_wilsons_gap():
    gap = exact.spectral_gap(examples.exclusion(11, 5))
    assert gap == pytest.approx((1 - math.cos(math.pi / 11)) / 5)
