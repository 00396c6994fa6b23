"""Compare the tightness of default calls with the table in ranges.csv, and exit 1 on a loss.

    python -m benchmarks.ranges [--record] [WORD ...]

A row's figures are geometric means over a few seeds. It fails if its range, upper over lower, is
over 5% wider than the table's, or if it has lost a figure. WORD keeps the rows whose name holds
it, and --record writes the new figures into the table.
"""

import argparse
import csv
import functools
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

import engine

TABLE = Path(__file__).with_name("ranges.csv")
FIGURES = "lower", "estimate", "upper"
TOLERANCE = 1.05
SEEDS = range(3)

Row = dict[str, float | None]


def torus(side: int) -> nx.Graph:
    return nx.grid_2d_graph(side, side, periodic=True)


def regular(degree: int, n: int) -> nx.Graph:
    return nx.random_regular_graph(degree, n, seed=1)


def glass(side: int) -> nx.Graph:
    graph = torus(side)
    signs = np.random.default_rng(1).choice([-1, 1], graph.number_of_edges()).tolist()
    nx.set_edge_attributes(graph, dict(zip(graph.edges, signs, strict=True)), "weight")
    return graph


def mixing(build: Callable[[], Any], *args: Any, **options: Any) -> Callable[[int], Any]:
    chain = functools.cache(build)
    return lambda seed: engine.mixing_time(chain(), *args, exact=False, rng=seed, **options)


def relaxation(build: Callable[[], Any]) -> Callable[[int], Any]:
    chain = functools.cache(build)
    return lambda seed: engine.relaxation_time(chain(), exact=False, rng=seed)


CASES: dict[str, Callable[[int], Any]] = {
    "hypercube 300": mixing(lambda: engine.Hypercube(300)),
    "hypercube 64; eps 1e-6": mixing(lambda: engine.Hypercube(64), 1e-6),
    "ising petersen": mixing(lambda: engine.Ising(nx.petersen_graph(), 0.4)),
    "ising complete 60": mixing(lambda: engine.Ising(nx.complete_graph(60), 0.5 / 60)),
    "ising torus 32": mixing(lambda: engine.Ising(torus(32), 0.3)),
    "ising torus 32; from all up": mixing(lambda: engine.Ising(torus(32), 0.3), x0=1),
    "ising torus 32; eps 0.01": mixing(lambda: engine.Ising(torus(32), 0.25), 0.01),
    "ising torus 16; critical": mixing(lambda: engine.Ising(torus(16), 0.4407)),
    "ising torus 32; sweeps": mixing(lambda: engine.Ising(torus(32), 0.35, scan="systematic")),
    "ising torus 200": mixing(lambda: engine.Ising(torus(200), 0.2)),
    "ising power law": mixing(lambda: engine.Ising(nx.barabasi_albert_graph(500, 2, 1), 0.1)),
    "ising ring and clique": mixing(
        lambda: engine.Ising(nx.disjoint_union(nx.cycle_graph(100), nx.complete_graph(8)), 0.25)
    ),
    "spin glass torus 16": mixing(lambda: engine.Ising(glass(16), 0.3)),
    "swendsen-wang torus 16": mixing(
        lambda: engine.Ising(torus(16), 0.18, dynamics="swendsen-wang")
    ),
    "swendsen-wang torus 32; critical": mixing(
        lambda: engine.Ising(torus(32), 0.4407, dynamics="swendsen-wang")
    ),
    "potts torus 16": mixing(lambda: engine.Potts(torus(16), 3, 0.5)),
    "random cluster torus 12": mixing(lambda: engine.RandomCluster(torus(12), 0.45, 2)),
    "hard-core torus 32": mixing(lambda: engine.HardCore(torus(32), 2)),
    "hard-core cubic 500": mixing(lambda: engine.HardCore(regular(3, 500), 1.5)),
    "matchings torus 16": mixing(lambda: engine.Matchings(torus(16), 1)),
    "matchings torus 24; fugacity 2": mixing(lambda: engine.Matchings(torus(24), 2)),
    "colorings star": mixing(lambda: engine.Colorings(nx.star_graph(5), 4)),
    "colorings torus 8; q 17": mixing(lambda: engine.Colorings(torus(8), 17)),
    "colorings torus 32; q 9": mixing(lambda: engine.Colorings(torus(32), 9, "heat-bath")),
    "colorings torus 16; q 6": mixing(lambda: engine.Colorings(torus(16), 6)),
    "colorings torus 180; q 12": mixing(lambda: engine.Colorings(torus(180), 12, "heat-bath")),
    "matrix path 50": mixing(lambda: engine.RandomWalk(nx.path_graph(50))),
    "matrix cubic 300": mixing(lambda: engine.RandomWalk(regular(3, 300))),
    "walk cubic 20000": mixing(lambda: engine.RandomWalk(regular(3, 20_000))),
    "walk torus 60": mixing(lambda: engine.RandomWalk(torus(60))),
    "walk power law": mixing(lambda: engine.RandomWalk(nx.barabasi_albert_graph(10_000, 2, 1))),
    "walk directed": mixing(
        lambda: engine.RandomWalk(
            nx.gnm_random_graph(6000, 18_000, 1, True), largest_component=True
        )
    ),
    "custom cycle 30; from 0": mixing(lambda: engine.examples.lazy_cycle(30), x0=[0]),
    "custom deck 52; sorted": mixing(lambda: engine.examples.random_to_top(52), x0=range(52)),
    "custom exclusion": mixing(lambda: engine.examples.exclusion(20, 10)),
    "custom metropolis; from 10": mixing(engine.examples.metropolis, x0=[10.0]),
    "relaxation ising torus 16": relaxation(lambda: engine.Ising(torus(16), 0.3)),
    "relaxation walk cubic 20000": relaxation(lambda: engine.RandomWalk(regular(3, 20_000))),
    "relaxation hard-core petersen": relaxation(lambda: engine.HardCore(nx.petersen_graph(), 1)),
}


def measure(call: Callable[[int], Any]) -> Row:
    """The geometric mean of each figure, or None if any seed lacks it."""
    results = [call(seed) for seed in SEEDS]
    row: Row = {}
    for name in FIGURES:
        values = [getattr(result, name) for result in results]
        row[name] = round(statistics.geometric_mean(values), 2) if all(values) else None
    return row


def widening(old: Row, new: Row) -> float:
    """The new range over the old one. A bound that neither has does not count."""
    lower = old["lower"] / new["lower"] if old["lower"] and new["lower"] else 1
    upper = new["upper"] / old["upper"] if old["upper"] and new["upper"] else 1
    return lower * upper


def losses(old: Row, new: Row) -> list[str]:
    """What is worse in the new row."""
    found = [f"no {name}" for name in FIGURES if old[name] and not new[name]]
    return found + ["wider"] * (widening(old, new) > TOLERANCE)


def read_table() -> dict[str, Row]:
    with TABLE.open(newline="") as file:
        return {
            row["case"]: {name: float(row[name]) if row[name] else None for name in FIGURES}
            for row in csv.DictReader(file)
        }


def write_table(table: dict[str, Row]) -> None:
    with TABLE.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["case", *FIGURES], lineterminator="\n")
        writer.writeheader()
        writer.writerows({"case": name, **table[name]} for name in CASES if name in table)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true")
    parser.add_argument("words", nargs="*", default=[""])
    args = parser.parse_args()
    names = [name for name in CASES if any(word in name for word in args.words)]
    if not names:
        parser.error("no row has such a name")
    table = read_table()
    failed = []
    print(f"{'':34}{'lower':>12}{'estimate':>12}{'upper':>12}  widening  CPU s")
    for name in names:
        began = time.process_time()
        new = measure(CASES[name])
        seconds = (time.process_time() - began) / len(SEEDS)
        old = table.get(name, new)
        worse = losses(old, new) if name in table else ["not in the table"]
        figures = "".join(f"{new[figure] or '-':>12}" for figure in FIGURES)
        verdict = ", ".join(worse)
        print(f"{name:34}{figures}{widening(old, new):10.3f}{seconds:7.1f}  {verdict}", flush=True)
        failed += [name] * bool(worse)
        if args.record:
            table[name] = new
            write_table(table)
    print(f"worse: {' | '.join(failed)}" if failed else "no range is wider")
    return bool(failed) and not args.record


if __name__ == "__main__":
    sys.exit(main())
