"""`contraction`, beyond the contract."""

import json

import pytest
from matplotlib.figure import Figure

import engine
from engine.runtime import scheduling


def test_the_fitted_rate_of_the_lazy_walk_is_one_over_n():
    result = engine.contraction(
        engine.Hypercube(30), 50_000, x0=[0] * 30, y0=[1] * 30, max_steps=60, rng=0
    )
    # Every mean is above 3.9 with a standard error below 0.013, so its log is within 0.02.
    assert result.rate == pytest.approx(1 / 30, abs=0.02 * 3 / 60)
    assert len(result.plot(Figure().subplots()).lines) == 1
    written = json.loads(json.dumps(result.to_dict()))
    assert (written["rate"], written["mean"]) == (result.rate, result.mean.tolist())


def test_sums_of_real_numbers_do_not_depend_on_the_chunks(monkeypatch):
    options = {"x0": [3.0], "y0": [-1.0], "max_steps": 5, "rng": 0}
    chain = engine.examples.metropolis()
    whole = engine.contraction(chain, 5000, workers=1, **options)
    monkeypatch.setattr(scheduling, "_MOST_RUNS", 70)
    pieces = engine.contraction(chain, 5000, workers=3, **options)
    assert whole.mean.tobytes() == pieces.mean.tobytes()
