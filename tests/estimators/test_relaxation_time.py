"""`relaxation_time`."""

import json

import networkx as nx
import numpy as np
import pytest
from support import FALSE_ALARM

import engine
from engine import cli, exact

SURE = {"confidence_level": 1 - FALSE_ALARM, "exact": False, "effort": 0.5, "rng": 0}


@pytest.mark.parametrize(
    "chain",
    [
        engine.Hypercube(50),
        engine.Hypercube(5, "active"),
        engine.Ising(nx.petersen_graph(), 0.4),
        engine.HardCore(nx.petersen_graph(), 1.0),
        engine.FiniteChain([[0.05, 0.95], [0.9, 0.1]]),  # its second eigenvalue is negative
    ],
    ids=repr,
)
def test_the_range_holds_the_truth(chain):
    truth = 1 / exact.spectral_gap(chain)
    result = engine.relaxation_time(chain, **SURE)
    assert truth / 2 <= result.lower <= truth <= result.upper
    assert result.estimate == pytest.approx(truth, rel=0.2)
    assert result.lower_status == (
        "proven" if isinstance(chain, engine.FiniteChain) else "certified"
    )


def test_a_custom_chain_too_large_to_tell_is_taken_to_be_reversible_and_says_so():
    result = engine.relaxation_time(engine.examples.metropolis(), check=False, **SURE)
    assert 1 <= result.lower <= 20
    assert result.upper is None
    assert "the chain is reversible" in str(result)


@pytest.mark.parametrize(
    "chain",
    [
        engine.Ising(nx.path_graph(3), 0.4, scan="systematic"),
        engine.FiniteChain([[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]]),
    ],
    ids=repr,
)
def test_a_chain_that_is_not_reversible_is_refused(chain):
    with pytest.raises(ValueError, match="not known to be reversible"):
        engine.relaxation_time(chain)


def test_a_small_custom_chain_is_tested_for_reversibility():
    def step(x, rng, params):
        x[0] = (x[0] + (rng.integers(10) < 9)) % 12

    with pytest.raises(ValueError, match="not known to be reversible"):
        engine.relaxation_time(
            engine.CustomChain(step, initial=lambda rng, _: np.zeros(1, np.int64))
        )
    result = engine.relaxation_time(engine.examples.lazy_cycle(10), **SURE)
    assert result.lower <= 10.473  # 2 / (1 - cos(2 pi / 10))
    assert "reversible" not in str(result)


def test_the_command_line_prints_the_range(capsys):
    assert cli.main(["relaxation", "hypercube", "64", "--effort", "2", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert [record[name] for name in ("lower", "estimate", "upper")] == [64, 64, 64]
    assert record["upper_status"] == "exact"
