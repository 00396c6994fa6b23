"""Graphs named by a short text, such as ``torus:32x32``."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from engine.data.graphs import Graph, check_graph_size
from engine.readers import read_graph
from engine.support.files import PathLike, locate
from engine.support.memory import require_memory
from engine.support.progress import shown_as

_NETWORKX_BYTES = 400  # for each vertex and each edge


def _lattice(*sides: int, periodic: bool) -> Graph:
    n = math.prod(sides)
    check_graph_size(n, sum(n // side * _steps(side, periodic) for side in sides if side), 88)
    vertices = np.arange(n).reshape(sides)
    tails = []
    heads = []
    for axis, side in enumerate(sides):
        steps = np.arange(_steps(side, periodic))
        tails.append(vertices.take(steps, axis).ravel())
        heads.append(vertices.take((steps + 1) % side, axis).ravel())
    return Graph.from_edges(n, np.concatenate(tails), np.concatenate(heads))


def _steps(side: int, periodic: bool) -> int:
    """Count the edges along a side. Wrapping one of 1 or 2 would only add loops or repeats."""
    return side if periodic and side > 2 else side - 1


def _complete(n: int) -> Graph:
    check_graph_size(n, math.comb(n, 2))
    return Graph.from_edges(n, *np.triu_indices(n, 1))


def _star(n: int) -> Graph:
    check_graph_size(n, n - 1)
    return Graph.from_edges(n, np.zeros(n - 1, dtype=np.int64), np.arange(1, n))


def _petersen() -> Graph:
    i = np.arange(5)
    return Graph.from_edges(10, np.r_[i, i, 5 + i], np.r_[(i + 1) % 5, 5 + i, 5 + (i + 2) % 5])


def _regular(degree: int, n: int, seed: int) -> Graph:
    if degree >= n or degree * n % 2:
        raise ValueError(
            f"no graph on {n} vertices has every degree {degree}; "
            "choose a degree below the number of vertices, and make one of the two even"
        )
    return _random(n, degree * n // 2, lambda nx: nx.random_regular_graph(degree, n, seed=seed))


def _gnm(n: int, m: int, seed: int) -> Graph:
    if m > math.comb(n, 2):
        raise ValueError(f"{n} vertices cannot hold {m} edges; ask for at most {math.comb(n, 2)}")
    return _random(n, m, lambda nx: nx.gnm_random_graph(n, m, seed=seed))


def _random(n: int, n_edges: int, generate: Callable[[Any], Any]) -> Graph:
    """Give `generate` the NetworkX module, and order the vertices of its graph by number."""
    import networkx as nx

    check_graph_size(n, n_edges)
    require_memory(f"a random graph of {n:,} vertices", _NETWORKX_BYTES * (n + n_edges))
    ends = np.array(list(generate(nx).edges), dtype=np.int64).reshape(-1, 2)
    return Graph.from_edges(n, ends[:, 0], ends[:, 1])


class _Family(NamedTuple):
    build: Callable[..., Graph]
    arguments: str
    usage: str


_SIDES = r":\d+(x\d+)*"
_SIZE = r":\d+"
_SEEDED = r":\d+x\d+:\d+"
_FAMILIES = {
    "torus": _Family(partial(_lattice, periodic=True), _SIDES, "torus:32x32"),
    "grid": _Family(partial(_lattice, periodic=False), _SIDES, "grid:8x8"),
    "cycle": _Family(partial(_lattice, periodic=True), _SIZE, "cycle:N"),
    "path": _Family(partial(_lattice, periodic=False), _SIZE, "path:N"),
    "complete": _Family(_complete, _SIZE, "complete:N"),
    "star": _Family(_star, _SIZE, "star:N"),
    "petersen": _Family(_petersen, "", "petersen"),
    "regular": _Family(_regular, _SEEDED, "regular:DEGREExN:SEED"),
    "gnm": _Family(_gnm, _SEEDED, "gnm:NxEDGES:SEED"),
}


@shown_as("building the graph")
def family(spec: str) -> Graph:
    """Return the graph that `spec` names.

    The families are ``torus:32x32`` and ``grid:8x8`` (any dimension, vertices in row-major order),
    ``cycle:N``, ``path:N``, ``complete:N``, ``star:N``, ``petersen``, and the random
    ``regular:DEGREExN:SEED`` and ``gnm:NxEDGES:SEED``. N counts all vertices, a star's center too.

    Examples
    --------
    >>> family("torus:4x4x4")
    Graph(n_vertices=64, n_edges=192, max_degree=6)
    """
    name = _name(spec)
    entry = _FAMILIES[name]
    arguments = spec.strip().lower().removeprefix(name)
    if not re.fullmatch(entry.arguments, arguments):
        raise ValueError(f"cannot read the graph {spec!r}; write it as {entry.usage}")
    return entry.build(*map(int, re.findall(r"\d+", arguments)))


def resolve_graph(text: str, folder: PathLike | None = None, **options: Any) -> Graph:
    """Return the family that `text` names, or else `read_graph` of that file in `folder`."""
    if _name(text) in _FAMILIES:
        if options:
            raise ValueError(f"{', '.join(options)} is for a file, not {text!r}; leave it out")
        return family(text)
    path = locate(text, folder)
    if not path.is_file():
        usages = ", ".join(entry.usage for entry in _FAMILIES.values())
        cause = "is neither a file nor a graph family"
        raise ValueError(f"{str(path)!r} {cause}; check the path, or use one of {usages}")
    return read_graph(path, **options)


def with_seed(text: str, member: int) -> str:
    """Give a random family the seed of an ensemble's member, counting from its own seed or 1."""
    if _name(text) not in _FAMILIES or _FAMILIES[_name(text)].arguments != _SEEDED:
        return text
    match = re.fullmatch(r"([^:]*:[^:]*)(?::(\d+))?", text.strip())
    return f"{match[1]}:{int(match[2] or 1) + member - 1}" if match else text


def kind_of(text: str) -> str:
    """Name a graph's family without its size, or return "" for a file."""
    if (name := _name(text)) not in _FAMILIES:
        return ""
    numbers = re.findall(r"\d+", text)
    if name == "regular":
        return f"random {numbers[0]}-regular"
    return f"{len(numbers)}-D {name}" if _FAMILIES[name].arguments == _SIDES else name


def _name(spec: str) -> str:
    return spec.strip().lower().partition(":")[0]
