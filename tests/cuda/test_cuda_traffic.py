"""Threads, shared memory, and the sectors that a warp touches for each update.

`PYTHONPATH=tests/helpers python tests/cuda/test_cuda_traffic.py` prints them for the main kernels.
"""

from typing import NamedTuple
from unittest.mock import Mock

import numpy as np
import pytest
from gpu_jobs import JOBS, LARGE, WIDE_ROWS, pair, torus, worst
from pretend import Card, launcher, resident
from ptx_machine import WARP

import engine
from engine.runtime.batch import Batch

N = len(LARGE)
ONE_WARP = Batch(7, np.arange(WARP))


class Traffic(NamedTuple):
    """Sectors of main memory for each update of a warp's runs."""

    state: float
    tables: float


def traffic(card, job, steps, updates_a_step=1):
    """The cost of the second half of so many steps, which leaves out loading the starts."""
    kernel, x, y = job.make()
    totals = []
    for cap in steps // 2, steps:
        times = ONE_WARP.meet(resident(kernel), x[:WARP], y[:WARP], cap)
        assert (times < 0).all()  # so every run did every update
        launch = card.launches[-1].args[0]
        leaves = []
        launcher.each_leaf(leaves.append, launch.scheme)
        tables = sum(card.sectors(leaf) for leaf in leaves if hasattr(leaf, "gpu_data"))
        totals.append(np.array([card.sectors(launch.pool), tables]))
    return Traffic(*(totals[1] - totals[0]) / (steps // 2 * updates_a_step))


@pytest.fixture
def card(monkeypatch):
    return Card("sm_90", monkeypatch)


@pytest.mark.parametrize("name", ["ising", "bounding", "reserve", "matchings-worst"])
def test_a_small_state_stays_in_shared_memory(name, card):
    assert traffic(card, JOBS[name], 40).state == 0


@pytest.mark.parametrize("name", ["ising-large-sweeps", "bounding-large-sweeps"])
def test_sweeps_of_a_large_state_coalesce(name, card):
    # An update reads five cells and writes one, and a stripe has four sectors. One more access is
    # allowed for noticing a meeting.
    assert 0 < traffic(card, JOBS[name], 2, N).state <= 7 * 4


def test_random_sites_of_a_large_state_touch_only_their_cells(card):
    # Runs never share their sites, so each of the six accesses has a sector for each thread.
    assert 0 < traffic(card, JOBS["ising-large"], 2048).state <= 6.1 * WARP


def test_the_clocks_of_a_large_race_coalesce(card):
    n = len(WIDE_ROWS)
    # The first step reads a clock for each entry, and a warp's clocks fill eight sectors.
    kernel, x, y = JOBS["matrix-worst-large"].make()
    ONE_WARP.meet(resident(kernel), x, y, 1)
    assert 0 < card.sectors(card.launches[-1].args[0].pool) <= 8 * n * (n + 2)


@pytest.mark.parametrize("name", JOBS)
def test_each_run_has_a_thread_and_each_block_whole_warps(name, card, monkeypatch):
    on_card = resident(JOBS[name].make()[0])
    monkeypatch.setattr(launcher.Card, "empty", lambda *_: Mock())
    threads = on_card.arguments(None, np.arange(10_000), None, None).threads
    blocks, block = on_card.grid(threads)
    assert threads == 10_000 <= blocks * block
    assert block % WARP == 0
    assert block * on_card.layout.shared_bytes <= 48 << 10


def _rows():
    for side in 16, 100:
        graph = torus(side, side)
        for scan, steps, updates in ("random", 512, 1), ("systematic", 2, len(graph)):
            colorings = engine.Colorings(graph, 17, scan=scan)
            jobs = {
                "Ising": worst(engine.Ising(graph, 0.3, scan=scan)),
                "Colorings, two copies": pair(colorings),
                "Colorings, reserve colors": worst(colorings, "reserve"),
                "Colorings, Huber's chain": worst(colorings, "bounding"),
            }
            if scan == "random":
                jobs["Matchings"] = worst(engine.Matchings(graph, 0.5))
            for name, job in jobs.items():
                yield f"{name} | {side} x {side} | {scan}", job, steps, updates


if __name__ == "__main__":
    for title, *case in _rows():
        with pytest.MonkeyPatch.context() as patch:
            pretended = Card("sm_90", patch)
            state, tables = traffic(pretended, *case)
        last = pretended.launches[-1]
        figures = (
            f"{last.build.registers} | {last.shared // last.block:,} | {state:.0f} | {tables:.0f}"
        )
        print(f"| {title} | {figures} |", flush=True)
