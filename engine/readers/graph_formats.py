"""DIMACS, Pajek and dimod's COO, which list edges between numbered vertices."""

import re
import warnings
from dataclasses import replace
from itertools import islice, takewhile
from typing import Any

import numpy as np

from engine.data.graphs import DIRECTIONS, Graph, check_graph_size
from engine.data.simplifying import BINARY_MODEL
from engine.data.weights import Arcs, as_number
from engine.readers.fields import as_labels
from engine.readers.text import bad_line, line_at, lines_from, load_rows

#: The comment by which dimod marks a model of spins.
SPIN_MARK = re.compile(r"\A(?:\s*#.*\n)*?\s*#.*vartype *[:=] *SPIN", re.IGNORECASE)
# The first lines of qbsolv's files, and dimod's comment.
_BINARY_MARK = re.compile(
    r"(?:\s*(?:[#%]|c\b).*\n)*?\s*(?:p\s+qubo\b|[#%c].*vartype *[:=] *BINARY)", re.IGNORECASE
)
_ENDS: list[Any] = [("ends", np.int64, 2)]
_WEIGHT: list[Any] = [("weight", np.float64)]
_DIMACS_CONTENT = re.compile(r"(?m)^[^\S\n]*[^c\s].*")
_PAJEK_SECTIONS = ("*edges", "*arcs", "*edgeslist", "*arcslist", "*matrix")
_PAJEK_LAYOUT = (
    "write '*Vertices N', any names, then '*Edges' or '*Arcs' and 'U V WEIGHT' lines, "
    "'*Edgeslist' or '*Arcslist' and 'U V W ...' lines, or '*Matrix' and N rows of N numbers"
)


def refuse_binary_model(text: str) -> None:
    """Refuse a file that says that its variables are 0 or 1."""
    if _BINARY_MARK.match(text):
        raise ValueError(BINARY_MODEL)


def parse_coo(text: str) -> Graph:
    """Return the graph of dimod's ``U V BIAS`` lines, on the numbers that appear."""
    if not SPIN_MARK.match(text):
        raise ValueError(
            "the file has no vartype, so its variables could be spins (-1 or 1) or bits (0 or 1); "
            "for spins pass format='txt' (--format txt), or start it with '# vartype=SPIN'"
        )
    rows = load_rows(text, 1, _ENDS + _WEIGHT, "#", "write 'U V BIAS' on each line")
    names, ends = np.unique(np.sort(rows["ends"]), return_inverse=True)
    tails, heads = ends.reshape(-1, 2).T
    return Graph.from_edges(len(names), tails, heads, names.tolist(), weights=rows["weight"])


def parse_dimacs(text: str) -> Graph:
    """Return the graph, on 1..N, of a ``p edge N M`` line and ``e U V [WEIGHT]`` lines."""
    text = text if text.islower() else text.lower()
    if not (first := _DIMACS_CONTENT.search(text)):
        raise ValueError("the file holds no graph; start it with 'p edge VERTICES EDGES'")
    line = line_at(text, first.start())
    if not (problem := re.fullmatch(r"\s*p\s+(?:edges?|col)\s+(\d+)\s+(\d+)\s*", first[0])):
        raise bad_line(text, line, "after the 'c' comments, write 'p edge VERTICES EDGES'")
    n, declared = map(int, problem.groups())
    check_graph_size(n, declared)
    if text.find("n", first.end()) > 0:  # the values of vertices are passed over
        text = re.sub(r"(\n[ \t]*)n\b", r"\1c", text)
    remedy = f"write 'e U V', or 'e U V WEIGHT' for every edge, with vertices from 1 to {n}"
    edge = _DIMACS_CONTENT.search(text, first.end())
    is_weighted = edge is not None and len(edge[0].partition("c")[0].split()) == 4
    rows = load_rows(text, line + 1, [("kind", "S2"), *_ENDS, *_WEIGHT * is_weighted], "c", remedy)
    tails, heads = rows["ends"].T - 1
    is_valid = (rows["kind"] == b"e") & (tails >= 0) & (tails < n) & (heads >= 0) & (heads < n)
    if not is_valid.all():
        wrong = next(islice(_DIMACS_CONTENT.finditer(text), int(is_valid.argmin()) + 1, None))
        raise bad_line(text, line_at(text, wrong.start()), remedy)
    mismatch = f"the 'p' line declares {declared:,} edges but the file lists {len(rows):,}"
    # Some published files count both directions of an edge that they list once.
    if len(rows) < declared and 2 * len(rows) != declared:
        raise ValueError(f"{mismatch}; check that the file is complete, or correct that line")
    weights = rows["weight"].copy() if is_weighted else None
    del rows  # to make room for the graph
    graph = Graph.from_edges(n, tails, heads, range(1, n + 1), weights=weights)
    if declared not in (len(tails), graph.n_edges):
        warnings.warn(f"{mismatch}; using those listed", stacklevel=4)
    return graph


def parse_pajek(text: str) -> Graph:
    """Return the graph, named by its vertices' names if all have distinct ones, else 1..N.

    NetworkX's parser would misread omitted vertices, repeated names and lists.
    """
    n = 0
    section = ""
    rows_left = 0  # of a matrix
    names: dict[int, str] = {}
    edges: list[tuple[int, int, float | None]] = []  # the ends, from 1, and any weight
    one_way: list[bool] = []  # for each of them
    for number, line in enumerate(lines_from(text), 1):
        words = re.findall(r'"[^"]*"|\S+', line)
        if not words or words[0].startswith("%") or words[0].lower() == "*network":
            continue
        numbers = map(int, takewhile(str.isdecimal, words))
        ends = list(takewhile(range(1, n + 1).__contains__, numbers))
        if words[0].lower() == "*vertices" and not n and "".join(words[1:2]).isdecimal():
            section = "*vertices"
            n = int(words[1])
            check_graph_size(n)
        elif words[0].lower() in _PAJEK_SECTIONS and n and not rows_left:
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
            has_weight = words[2:] and not re.fullmatch(r"(?i)(?!(nan?|inf)$)[a-z]+", words[2])
            edges.append((u, v, as_number(words[2]) if has_weight else None))
        else:
            raise bad_line(text, number, f"{_PAJEK_LAYOUT}, with vertices 1 to N")
        one_way += [not section.startswith("*edges")] * (len(edges) - len(one_way))
    if not n or rows_left:
        raise ValueError(f"the file holds no graph, or only part of a matrix; {_PAJEK_LAYOUT}")
    named = as_labels(name for _, name in sorted(names.items()) if name)
    labels = named if len(set(named)) == n else range(1, n + 1)
    tails, heads = np.array([edge[:2] for edge in edges], np.int64).reshape(-1, 2).T - 1
    weights = None
    if any(w is not None for *_, w in edges):
        weights = np.array([1.0 if w is None else w for *_, w in edges])
    graph = Graph.from_edges(n, tails, heads, labels, [DIRECTIONS] * any(one_way), weights)
    arcs = Arcs(tails, heads, weights, np.array(one_way)) if any(one_way) else None
    return replace(graph, _listed_arcs=arcs)
