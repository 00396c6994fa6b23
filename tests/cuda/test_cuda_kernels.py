"""Every kernel, built as a launch builds it, gives the CPU's runs and keeps to its resources."""

import re

import numpy as np
import pytest
from gpu_jobs import BATCH, JOBS, TORUS, pair
from pretend import ARCHITECTURES, HAS_GPU, Card, resident

import engine

MOST_STEPS = 10**5


def assert_same_runs(kernel, x, y):
    on_card = resident(kernel)
    times = BATCH.meet(kernel, x, y, MOST_STEPS)
    assert len(set(times)) > 1
    np.testing.assert_array_equal(BATCH.meet(on_card, x, y, MOST_STEPS), times)
    cap = int(np.median(times))
    np.testing.assert_array_equal(*(BATCH.meet(each, x, y, cap) for each in (on_card, kernel)))
    length = min(cap, 300) + 1
    for begin, end in (0, 0), (0, 1), (-2 - length, -2), (101, 101 + length):
        states = (BATCH.evolve(each, x, y, begin, end) for each in (on_card, kernel))
        np.testing.assert_array_equal(*states)


def assert_nothing_is_fused(ptx):
    """The assembler may fuse a product into a sum that reads it, and so round it otherwise."""
    products = set(re.findall(r"mul\.f64\s+(%\w+)", ptx))
    terms = re.findall(r"(?:add|sub)\.f64\s+%\w+, (\S+), (\S+);", ptx)
    assert products.isdisjoint(term for pair in terms for term in pair)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("name", JOBS)
def test_interpreted_ptx(name, architecture, monkeypatch):
    card = Card(architecture, monkeypatch)
    assert_same_runs(*JOBS[name].make())
    build = card.launches[-1].build
    assert_nothing_is_fused(build.ptx)
    assert "ld.volatile.u8" in build.ptx  # the stop flag
    assert build.spilled == 0
    if JOBS[name].main:
        assert build.registers <= 64
        assert build.stack == 0


def test_potts_with_many_values_spills_as_the_manual_says(monkeypatch):
    card = Card("sm_90", monkeypatch)
    kernel, x, y = pair(engine.Potts(TORUS, 100, 0.4)).make()
    states = (BATCH.evolve(each, x, y, 0, 50) for each in (resident(kernel), kernel))
    np.testing.assert_array_equal(*states)
    build = card.launches[-1].build
    assert build.registers == 255
    assert 2000 < build.stack < 8000


@pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("name", JOBS)
def test_on_a_card(name):
    assert_same_runs(*JOBS[name].make())
