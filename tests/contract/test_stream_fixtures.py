"""A seed gives the runs that it gave when tests/saved/streams.json was written.

A job whose runs change needs a new stream version, or saved results would be extended with runs
that they already hold. Then rewrite the file with
`PYTHONPATH=tests/helpers python tests/contract/test_stream_fixtures.py`.
"""

import json
import runpy
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from cases import DENSE, GLASS, GLASS_FIELDS, SPARSE

import engine
from engine import examples

FILE = Path(__file__).parents[1] / "saved" / "streams.json"
BY_HAND = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "by_hand.py"))
SMALL = nx.petersen_graph()
TORUS = nx.grid_2d_graph(6, 6, periodic=True)
HUB = nx.wheel_graph(40)
CLIQUE = nx.complete_graph(40)
PAIR = {"x0": engine.RANDOM, "y0": engine.RANDOM}
START = {"x0": engine.RANDOM}
BOUNDING = {"coupling": "bounding"}
LOOK_BACK = {"coupling": "look-back"}
GROUPED = {"grouped": True}
LAG = {"x0": engine.RANDOM, "lag": 7}

JOBS = {
    "cube-lazy-worst": (engine.Hypercube(64), {}),
    "cube-lazy-start": (engine.Hypercube(20), {"x0": [0] * 20}),
    "cube-lazy-lag": (engine.Hypercube(20), {"x0": [0] * 20, "lag": 30}),
    "cube-active-worst": (engine.Hypercube(20, "active"), {}),
    "cube-active-lag": (engine.Hypercube(20, "active"), {"x0": [0] * 20, "lag": 30}),
    "colorings-worst": (engine.Colorings(TORUS, 17), BOUNDING),
    "colorings-reserve": (engine.Colorings(TORUS, 8), {}),
    "colorings-steered": (engine.Colorings(TORUS, 7, "heat-bath"), {}),
    "colorings-blocks": (engine.Colorings(TORUS, 9), START),
    "colorings-forest": (engine.Colorings(nx.grid_2d_graph(11, 11, periodic=True), 6), START),
    "colorings-start": (engine.Colorings(TORUS, 17), START),
    "colorings-swap": (engine.Colorings(TORUS, 17), PAIR),
    "colorings-identity": (engine.Colorings(TORUS, 17), PAIR | {"coupling": "identity"}),
    "colorings-small": (engine.Colorings(SMALL, 13), PAIR),
    "colorings-sweeps": (engine.Colorings(TORUS, 17, scan="systematic"), PAIR),
    "colorings-worst-q100": (engine.Colorings(TORUS, 100), BOUNDING),
    "colorings-worst-hub": (engine.Colorings(HUB, 250), BOUNDING),
    "colorings-pooled": (engine.Colorings(HUB, 250), {}),
    "heat-bath-pooled": (engine.Colorings(TORUS, 100, "heat-bath"), {}),
    "heat-bath-worst": (engine.Colorings(TORUS, 17, "heat-bath"), BOUNDING),
    "heat-bath-pair": (engine.Colorings(TORUS, 17, "heat-bath"), PAIR),
    "heat-bath-pair-q100": (engine.Colorings(HUB, 100, "heat-bath"), PAIR),
    "flip-swap": (engine.Colorings(TORUS, 17, "flip"), PAIR),
    "flip-identity": (engine.Colorings(TORUS, 17, "flip"), PAIR | {"coupling": "identity"}),
    "ising-worst": (engine.Ising(TORUS, 0.2, 0.1), {}),
    "ising-antiferromagnet": (engine.Ising(TORUS, -0.2), {}),
    "ising-sweeps": (engine.Ising(TORUS, 0.2, scan="systematic"), {}),
    "ising-sliced": (engine.Ising(nx.grid_2d_graph(9, 9), 0.2, 0.1, "systematic"), {}),
    "ising-small": (engine.Ising(SMALL, 0.2), {}),
    "ising-dense": (engine.Ising(CLIQUE, 0.01), {}),
    "glass-worst": (engine.Ising(GLASS, 1, GLASS_FIELDS), {}),
    "glass-sweeps": (engine.Ising(GLASS, 1, scan="systematic", dynamics="metropolis"), {}),
    "hardcore-worst": (engine.HardCore(TORUS, 0.5), {}),
    "hardcore-lag": (engine.HardCore(TORUS, 0.5), LAG),
    "hardcore-small": (engine.HardCore(SMALL, 0.5), {}),
    "matchings-worst": (engine.Matchings(TORUS, 0.3), {}),
    "matchings-start": (engine.Matchings(TORUS, 0.3), START),
    "matchings-slides": (engine.Matchings(TORUS, 2.0), START | {"coupling": "identity"}),
    "matchings-paired": (engine.Matchings(TORUS, 2.0), PAIR),
    "grouped-bits": (engine.Ising(nx.grid_2d_graph(9, 9), 0.2, 0.1), GROUPED),
    "grouped-lanes": (engine.Ising(TORUS, 0.2, 0.1), GROUPED),
    "grouped-swap": (engine.Colorings(TORUS, 17), PAIR | GROUPED),
    "grouped-reserve": (engine.Colorings(TORUS, 8), GROUPED),
    "matrix-worst": (engine.FiniteChain(DENSE), {}),
    "matrix-maximal": (engine.FiniteChain(DENSE), PAIR),
    "matrix-sparse": (engine.FiniteChain(SPARSE), PAIR),
    "matrix-independent": (engine.FiniteChain(DENSE), PAIR | {"coupling": "independent"}),
    "matrix-monotone": (engine.FiniteChain(DENSE), PAIR | {"coupling": "monotone"}),
    "custom-coupled": (examples.lazy_cycle(10), {"x0": [0]}),
    "custom-replay": (
        examples.random_to_top(5),
        {"x0": range(5), "y0": range(4, -1, -1), "coupling": "replay"},
    ),
    "custom-keyed": (examples.exclusion(7, 5, 0.7), START),
    "potts-worst": (engine.Potts(TORUS, 3, 0.4), {}),
    "potts-sweeps": (engine.Potts(TORUS, 3, 0.4, "systematic"), PAIR),
    "look-back-colorings": (engine.Colorings(TORUS, 8), LOOK_BACK),
    "look-back-matchings": (engine.Matchings(TORUS, 1.0), LOOK_BACK),
    "look-back-potts": (engine.Potts(TORUS, 3, 0.6), LOOK_BACK),
    "bonds-worst": (engine.RandomCluster(TORUS, 0.55, 2), {}),
    "bonds-repelling": (engine.RandomCluster(HUB, 0.4, 0.5, "systematic"), {}),
    "clusters-worst": (engine.Potts(TORUS, 3, 0.4, dynamics="swendsen-wang"), {}),
    "clusters-start": (engine.Ising(TORUS, 0.8, dynamics="swendsen-wang"), START),
    "clusters-fields": (engine.Ising(GLASS, 1, GLASS_FIELDS, dynamics="swendsen-wang"), PAIR),
    "custom-normal": (BY_HAND["metropolis"](), {"x0": [3.0], "lag": 20}),
}


def meeting_times(name):
    chain, options = JOBS[name]
    times = engine.meeting_times(chain, 70, rng=1, max_steps=100_000, **options)
    return np.repeat(times.values, times.counts).tolist()


@pytest.mark.parametrize("name", JOBS)
def test_a_seed_gives_the_recorded_runs(name):
    recorded = json.loads(FILE.read_text())[name]
    assert len(set(recorded)) > 1  # or the fixture could not notice other draws
    assert meeting_times(name) == recorded


if __name__ == "__main__":
    rows = [f'"{name}": {json.dumps(meeting_times(name), separators=(",", ":"))}' for name in JOBS]
    FILE.write_text("{\n" + ",\n".join(rows) + "\n}\n")
