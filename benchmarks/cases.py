"""The couplings that are timed beside C, with the ratio that each should reach."""

import argparse
import os
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from benchmarks import clusters, monotone, potts
from benchmarks import couplings as c

TORUS, CUBE, HUBS, DENSE = "torus:32x32", "torus:12x12x12", "hubs:2000x3", "gnm:100x2000"
MILLION = "torus:1000x1000"
SMALL_WORLD, GEOMETRIC, HONEYCOMB = "small-world:5000x6", "geometric:1500x6", "honeycomb:20x20"
# `make bench-table AVX2=1` compiles for a processor with narrower vectors, which has lower targets.
_IS_AVX2 = os.environ.get("NUMBA_CPU_NAME") == "znver3"


class Case(NamedTuple):
    target: float
    build: Callable[[], c.Coupling]


_GROUPS: dict[str, dict[str, tuple[float, Callable[[], c.Coupling]]]] = {
    "core": {
        "hypercube 64": (6, lambda: c.hypercube(64)),
        "hypercube 1000": (8, lambda: c.hypercube(1000)),
        "hypercube 100000": (8, lambda: c.hypercube(100_000)),
        "coloring petersen": (3, lambda: c.coloring("petersen", 13)),
        "coloring torus 32x32": (4, lambda: c.coloring(TORUS, 17)),
        "coloring torus 256x256": (3, lambda: c.coloring("torus:256x256", 17)),
        "coloring irregular": (3, lambda: c.coloring("gnm:2000x6000", 25)),
        "coloring degree 16": (3, lambda: c.coloring("regular:16x1000", 65)),
        "coloring worst start": (3, lambda: c.coloring_worst(TORUS, 17)),
        "finite dense 50": (2, lambda: c.finite("independent", 50)),
        "finite dense 1000": (4, lambda: c.finite("independent", 1000)),
        "finite sparse 100000": (4, lambda: c.finite("independent", 100_000, 8)),
        "ising": (3, lambda: c.ising(TORUS, 0.3)),
        "spin glass": (4, lambda: c.spin_glass(TORUS, 0.25)),
        "systematic colors": (20, lambda: c.coloring(TORUS, 17, scan="systematic")),
        "systematic spins": (50, lambda: c.ising(TORUS, 0.3, "systematic")),
    },
    "default": {
        "swap torus": (2, lambda: c.coloring(TORUS, 17, "swap")),
        "swap irregular": (2, lambda: c.coloring("gnm:2000x6000", 25, "swap")),
        "heat-bath torus": (2, lambda: c.coloring(TORUS, 13, "maximal")),
        "heat-bath irregular": (2, lambda: c.coloring("gnm:2000x6000", 25, "maximal")),
        "flip torus": (2, lambda: c.coloring(TORUS, 13, "flip")),
        "reserve torus": (3, lambda: c.coloring_reserve(TORUS, 8, "metropolis")),
        "reserve q=17": (3, lambda: c.coloring_reserve(TORUS, 17, "metropolis")),
        "reserve steered": (3, lambda: c.coloring_reserve(TORUS, 7, "heat-bath", "steered")),
        "reserve degree 16": (3, lambda: c.coloring_reserve("regular:16x1000", 33, "heat-bath")),
        "maximal dense 50": (2, lambda: c.finite("maximal", 50)),
        "maximal dense 1000": (2, lambda: c.finite("maximal", 1000)),
        "maximal sparse 100000": (2, lambda: c.finite("maximal", 100_000, 8)),
        "race dense 50": (2, lambda: c.finite("race", 50)),
        "race dense 1000": (2, lambda: c.finite("race", 1000)),
        "race sparse 10000": (2, lambda: c.finite("race", 10_000, 8)),
    },
    "other": {
        "heat-bath worst start": (3, lambda: c.coloring_worst(TORUS, 13, "heat-bath")),
        "worst start q=100": (3, lambda: c.coloring_worst("regular:16x1000", 100)),
        "active hypercube 64": (3, lambda: c.hypercube(64, "active")),
        "active hypercube 10000": (3, lambda: c.hypercube(10_000, "active")),
        "monotone dense 50": (2, lambda: c.finite("monotone", 50)),
        "monotone dense 1000": (3, lambda: c.finite("monotone", 1000)),
        "monotone sparse 100000": (3, lambda: c.finite("monotone", 100_000, 8)),
        "matchings cubic": (3, lambda: c.matchings("regular:3x1000", 1)),
        "matchings torus": (3, lambda: c.matchings(TORUS, 2)),
        "hard-core torus": (3, lambda: c.hardcore(TORUS, 1)),
    },
    "varied": {
        "hypercube 20": (3, lambda: c.hypercube(20)),
        "coloring 20 vertices": (3, lambda: c.coloring("regular:3x20", 11)),
        "coloring 1e6 vertices": (3, lambda: c.coloring(MILLION, 25)),
        "coloring hubs": (3, lambda: c.coloring(HUBS, 200)),
        "coloring dense": (3, lambda: c.coloring(DENSE, 200)),
        "coloring q=250": (3, lambda: c.coloring(TORUS, 250)),
        "coloring 3-D": (3, lambda: c.coloring(CUBE, 25)),
        "swap hubs": (2, lambda: c.coloring(HUBS, 200, "swap")),
        "swap q=1000": (2, lambda: c.coloring(TORUS, 1000, "swap")),
        "heat-bath dense": (2, lambda: c.coloring(DENSE, 120, "maximal")),
        "worst start 3-D": (3, lambda: c.coloring_worst(CUBE, 30)),
        "worst start hubs": (3, lambda: c.coloring_worst(HUBS, 250, "heat-bath")),
        "ising 20 vertices": (3, lambda: c.ising("regular:3x20", 0.3)),
        "ising 1e6 vertices": (3, lambda: c.ising(MILLION, 0.1)),
        "ising 3-D": (3, lambda: c.ising(CUBE, 0.15)),
        "ising dense": (3, lambda: c.ising("regular:100x300", 0.005)),
        "hard-core hubs": (3, lambda: c.hardcore(HUBS, 0.2)),
        "matchings 3-D": (3, lambda: c.matchings(CUBE, 0.15)),
        "finite dense 10": (2, lambda: c.finite("independent", 10)),
        "finite dense 300": (3, lambda: c.finite("independent", 300)),
        "finite banded 300": (3, lambda: c.finite("independent", 300, 21, banded=True)),
        "finite sparse 20000": (3, lambda: c.finite("independent", 20_000, 50)),
        "reserve honeycomb": (3, lambda: c.coloring_reserve(HONEYCOMB, 9, "heat-bath")),
        "reserve small world": (3, lambda: c.coloring_reserve(SMALL_WORLD, 30, "metropolis")),
        "maximal sparse 3000": (3, lambda: c.finite("maximal", 3000, 17)),
    },
    "models": {
        "spin glass sweeps": (3, lambda: c.spin_glass(TORUS, 0.3, "systematic", signs=True)),
        "spin glass 20 vertices": (3, lambda: c.spin_glass("regular:3x20", 0.3)),
        "spin glass hubs": (3, lambda: c.spin_glass(HUBS, 0.1)),
        "spin glass dense": (3, lambda: c.spin_glass("regular:100x300", 0.008)),
        "spin glass 256x256": (3, lambda: c.spin_glass("torus:256x256", 0.2)),
        "potts q=3": (3, lambda: potts.potts(TORUS, 3, 0.5)),
        "potts q=3 pair": (3, lambda: potts.potts(TORUS, 3, 0.5, "pair")),
        "potts q=3 sweeps": (3, lambda: potts.potts(TORUS, 3, 0.5, scan="systematic")),
        "potts q=10": (3, lambda: potts.potts(TORUS, 10, 0.8)),
        "potts q=10 pair": (3, lambda: potts.potts(TORUS, 10, 0.8, "pair")),
        "table q=5": (3, lambda: potts.table(TORUS, 5, 0.6)),
        "table q=5 pair": (3, lambda: potts.table(TORUS, 5, 0.6, "pair")),
        "random cluster, critical": (2, lambda: clusters.random_cluster(TORUS, 2)),
        "random cluster, hot": (2, lambda: clusters.random_cluster("torus:64x64", 3, 0.6)),
        "swendsen-wang, critical": (2, lambda: clusters.swendsen_wang(TORUS, 2)),
        "swendsen-wang, hot": (2, lambda: clusters.swendsen_wang("torus:128x128", 3, 0.6)),
    },
    # No kernel was tuned on these. Once one is, move its case to "varied" and add another here.
    "fresh": {
        "hypercube 300": (3, lambda: c.hypercube(300)),
        "coloring small world": (3, lambda: c.coloring(SMALL_WORLD, 30)),
        "swap geometric": (2, lambda: c.coloring(GEOMETRIC, 45, "swap")),
        "heat-bath honeycomb": (2, lambda: c.coloring(HONEYCOMB, 8, "maximal")),
        "reserve 7-regular": (3, lambda: c.coloring_reserve("regular:7x2000", 16, "heat-bath")),
        "reserve geometric": (3, lambda: c.coloring_reserve(GEOMETRIC, 28, "metropolis")),
        "ising 5-regular": (3, lambda: c.ising("regular:5x30000", 0.12)),
        "ising 14 vertices": (3, lambda: c.ising("regular:4x14", 0.2)),
        "systematic spins 3-D": (20, lambda: c.ising("torus:14x14x14", 0.16, "systematic")),
        "spin glass small world": (3, lambda: c.spin_glass(SMALL_WORLD, 0.1)),
        "potts honeycomb": (3, lambda: potts.potts(HONEYCOMB, 5, 0.7)),
        "hard-core geometric": (3, lambda: c.hardcore(GEOMETRIC, 0.08)),
        "matchings honeycomb": (3, lambda: c.matchings(HONEYCOMB, 0.8)),
        "maximal sparse 1200": (3, lambda: c.finite("maximal", 1200, 9)),
        "finite dense 120": (2, lambda: c.finite("independent", 120)),
    },
    "custom": {
        "lazy cycle": (0.7, lambda: c.lazy_cycle(64)),
        "random to top": (0.7, lambda: c.random_to_top(52)),
        "lozenge tilings": (0.7, lambda: monotone.lozenge_tilings(10)),
        "exclusion": (0.7, lambda: monotone.exclusion(64)),
        "exclusion, biased": (0.7, lambda: monotone.exclusion(256, 0.7)),
        "metropolis line": (0.7, lambda: c.metropolis(1, 1.0, 10.0)),
        "metropolis 10-D": (0.7, lambda: c.metropolis(10, 0.5, 3.0)),
    },
}

CASES = {
    f"{group}: {name}": Case(
        min(target, 3 if group == "core" else 2) if _IS_AVX2 else target, build
    )
    for group, cases in _GROUPS.items()
    for name, (target, build) in cases.items()
}


def parser(description: str, *positional: str) -> argparse.ArgumentParser:
    """Return a parser whose last arguments are the words for `select`."""
    result = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in positional:
        result.add_argument(name)
    result.add_argument("words", nargs="*", metavar="WORD", help="only cases with one in the name")
    return result


def select(names: Iterable[str], words: Sequence[str]) -> list[str]:
    """Return the names that hold one of `words`; with no words, all."""
    chosen = [name for name in names if not words or any(word in name for word in words)]
    if not chosen:
        raise SystemExit(f"no case has {' or '.join(map(repr, words))} in its name")
    return chosen
