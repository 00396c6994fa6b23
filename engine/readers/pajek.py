"""Pajek networks. NetworkX's parser would misread omitted vertices, repeated names and lists."""

import re
from itertools import takewhile

import numpy as np

from engine.data.graphs import DIRECTIONS, Graph, check_graph_size
from engine.data.weights import as_number
from engine.readers.fields import as_labels
from engine.readers.text import lines_from

_WORD = re.compile(r'"[^"]*"|\S+')
_SECTIONS = ("*edges", "*arcs", "*edgeslist", "*arcslist", "*matrix")
_LAYOUT = (
    "write '*Vertices N', any names, then '*Edges' or '*Arcs' and 'U V WEIGHT' lines, "
    "'*Edgeslist' or '*Arcslist' and 'U V W ...' lines, or '*Matrix' and N rows of N numbers"
)

Edge = tuple[int, int, float | None]  # the two ends, from 1, and the weight if the file has one


def parse_pajek(text: str) -> Graph:
    """Return the graph, named by its vertices' names if all have distinct ones, else 1..N."""
    n = 0
    section = ""
    rows_left = 0  # of a matrix
    names: dict[int, str] = {}
    edges: list[Edge] = []
    changes = set()
    for number, line in enumerate(lines_from(text), 1):
        words = _WORD.findall(line)
        if not words or words[0].startswith("%") or words[0].lower() == "*network":
            continue
        ends = _leading_vertices(words, n)
        if words[0].lower() == "*vertices" and not n and "".join(words[1:2]).isdecimal():
            section = "*vertices"
            n = int(words[1])
            check_graph_size(n)
        elif words[0].lower() in _SECTIONS and n and not rows_left:
            section = words[0].lower()
            rows_left = n if section == "*matrix" else 0
        elif section == "*vertices" and ends:
            names[ends[0]] = "".join(words[1:2]).strip('"')
        elif rows_left and len(words) == n:
            rows_left -= 1
            row = enumerate(map(as_number, words), 1)
            edges += [(n - rows_left, v, None if w == 1 else w) for v, w in row if w != 0]
        elif section.endswith("list") and len(ends) == len(words):
            edges += [(ends[0], v, None) for v in ends[1:]]
        elif section in ("*edges", "*arcs") and len(ends) > 1:
            # The ends of an edge are sorted, so that it adds up with its reverse. Arcs do not.
            u, v = sorted(ends[:2]) if section == "*edges" else ends[:2]
            # A word after the ends begins the options for drawing the edge.
            weight = as_number(words[2]) if words[2:] and not _is_option(words[2]) else None
            edges.append((u, v, weight))
        else:
            raise ValueError(f"line {number} is {line[:60]!r}; {_LAYOUT}, with vertices 1 to N")
        if edges and section in ("*arcs", "*arcslist", "*matrix") and words[0][0] != "*":
            changes.add(DIRECTIONS)
    if not n or rows_left:
        raise ValueError(f"the file holds no graph, or only part of a matrix; {_LAYOUT}")
    named = as_labels(name for _, name in sorted(names.items()) if name)
    labels = named if len(set(named)) == n else range(1, n + 1)
    tails, heads = np.array([edge[:2] for edge in edges], np.int64).reshape(-1, 2).T - 1
    weights = None
    if any(w is not None for *_, w in edges):
        weights = np.array([1.0 if w is None else w for *_, w in edges])
    return Graph.from_edges(n, tails, heads, labels, list(changes), weights, add_parallel=True)


def _leading_vertices(words: list[str], n: int) -> list[int]:
    return list(map(int, takewhile(lambda word: word.isdecimal() and 1 <= int(word) <= n, words)))


def _is_option(word: str) -> bool:
    return word.isalpha() and word.lower() not in ("na", "nan", "inf")
