"""The DIMACS graph format: ``c`` comments, one ``p edge N M`` line, then ``e U V`` lines."""

import re
import warnings

import numpy as np
from numpy.typing import NDArray

from engine.data.graphs import Graph, check_graph_size
from engine.readers.text import line_at, line_blocks

_CONTENT_LINE = re.compile(r"^[^\S\n]*[^c\s].*", re.MULTILINE)
_PROBLEM_LINE = re.compile(r"\s*p\s+(?:edges?|col)\s+(\d+)\s+(\d+)\s*")
_EDGE_LINE = np.dtype([("kind", "U2"), ("ends", np.int64, 2)])


def parse_dimacs(text: str) -> Graph:
    """Return the graph in DIMACS text, with its vertices labelled 1..N."""
    first = _CONTENT_LINE.search(text)
    if first is None:
        raise ValueError("the file holds no graph; start it with 'p edge VERTICES EDGES'")
    line = line_at(text, first.start())
    problem = _PROBLEM_LINE.fullmatch(first.group())
    if problem is None:
        raise ValueError(
            f"line {line} is {first.group()[:60]!r}; the first line after the 'c' comments "
            "must be 'p edge VERTICES EDGES'"
        )
    n, declared = map(int, problem.groups())
    check_graph_size(n, declared)

    blocks = [np.empty((0, 2), dtype=np.int64)]
    for lines in line_blocks(text, first.end() + 1):
        ends = _plain_edges(lines, n)
        blocks.append(_edges_by_line(lines, n, line + 1) if ends is None else ends)
        line += len(lines)
    ends = np.concatenate(blocks) - 1
    mismatch = f"the 'p' line declares {declared:,} edges but the file lists {len(ends):,}"
    # Some published files count both directions of an edge that they list once.
    if len(ends) < declared and 2 * len(ends) != declared:
        raise ValueError(f"{mismatch}; check that the file is complete, or correct that line")
    graph = Graph.from_edges(n, ends[:, 0], ends[:, 1], range(1, n + 1))
    if declared not in (len(ends), graph.n_edges):
        warnings.warn(f"{mismatch}; using those listed", stacklevel=4)
    return graph


def _plain_edges(lines: list[str], n: int) -> NDArray[np.int64] | None:
    """Parse a block at C speed, or return None unless it holds valid edges and nothing else."""
    if not lines[0].startswith("e"):
        return None
    try:
        table = np.loadtxt(lines, dtype=_EDGE_LINE, comments=None, ndmin=1)
    except ValueError:
        return None
    ends = table["ends"]
    return ends if (table["kind"] == "e").all() and ends.min() >= 1 and ends.max() <= n else None


def _edges_by_line(lines: list[str], n: int, first_line: int) -> NDArray[np.int64]:
    ends = []
    for number, line in enumerate(lines, first_line):
        words = line.split()
        if not words or words[0].startswith("c"):
            continue
        if len(words) != 3 or words[0] != "e" or not (words[1] + words[2]).isdecimal():
            raise ValueError(
                f"line {number} is {line[:60]!r}; after the 'p' line write only edges, as "
                "'e U V' with two vertex numbers and no weight, and 'c' comments"
            )
        for vertex in map(int, words[1:]):
            if not 1 <= vertex <= n:
                raise ValueError(
                    f"line {number} names vertex {vertex}; number the vertices from 1 to {n}, "
                    "the count on the 'p' line"
                )
            ends.append(vertex)
    return np.array(ends, dtype=np.int64).reshape(-1, 2)
