"""Jobs that are too large for the interpreter. They need a real card."""

import signal
import subprocess
import sys

import pytest
from cases import CASES
from gpu_jobs import assert_same_counts, torus
from pretend import HAS_GPU
from test_stream_fixtures import JOBS

import engine
from engine.jobs.planning import plan
from engine.runtime.context import Context

pytestmark = pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU")


def test_ctrl_c_ends_a_job_that_would_never_end():
    script = """
import numpy as np, engine
from engine._kernels.gpu import card
relaying = card.Card.relaying
def announce(*args):
    print(flush=True)
    return relaying(*args)
def run(max_steps):
    engine.meeting_times(chain, 10**7, x0=0, y0=1, max_steps=max_steps, device="cuda")
chain = engine.FiniteChain(np.eye(2))
run(1)
card.Card.relaying = announce
try:
    run(1 << 50)
except KeyboardInterrupt:
    run(1)  # the card is free again
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        try:
            for _ in "rehearsal", "first chunk":
                assert child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert child.wait(60) == 0
        finally:
            child.kill()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_contract_case(case):
    if isinstance(case.chain, engine.CustomChain | engine.Shuffle):
        pytest.skip("a GPU cannot run these chains")
    x0, y0 = case.start(case.x), case.start(case.y)
    for coupling in case.chain.couplings:
        assert_same_counts(plan(case.chain, Context(), x0, y0, coupling=coupling), 20_000, 1000)
    if case.has_worst:
        assert_same_counts(plan(case.chain, Context()), 20_000, 1000)


@pytest.mark.parametrize("name", [name for name in JOBS if "custom" not in name])
def test_every_recorded_job(name):
    chain, options = JOBS[name]
    assert_same_counts(plan(chain, Context(), **options), 3000, 20_000)


@pytest.mark.parametrize("scan", ["random", "systematic"])
def test_a_large_state(scan):
    assert_same_counts(plan(engine.Ising(torus(100, 100), 0.1, scan=scan), Context()), 300)


@pytest.mark.parametrize("name", ["cube-lazy-worst", "colorings-swap", "matrix-maximal"])
def test_a_full_card(name):
    chain, options = JOBS[name]
    assert_same_counts(plan(chain, Context(), **options), 2_500_000)
