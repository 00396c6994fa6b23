"""The graph formats that NetworkX parses. It is slow to import, so this module is loaded late."""

import json
import re
from typing import Any

import networkx as nx

from engine.data.graphs import Graph
from engine.data.matrices import distinct_labels
from engine.data.simplifying import from_networkx
from engine.readers.fields import ATTRIBUTES, TUPLE, as_labels, attributes_in
from engine.readers.text import parsing

_GML_START = re.compile(r'"[^"]*"|#.*|(\bgraph\s*\[)')
# NetworkX would read 5e-05 as 5 with an attribute e, and refuses NaN. Such values are quoted.
_GML_VALUE = re.compile(
    r'"[^"]*"|#.*|\b([a-z]\w*+\s++)((?:[-+]?[\d.]++[a-z,+-]|[-+]?(?:nan?|inf|infinity)\b)[^\s\]]*)',
    re.IGNORECASE,
)
_KEPT_SPACE = "\0"  # stands for a space at which NetworkX must not split
_ERRORS = nx.NetworkXError, SyntaxError, LookupError, TypeError, AttributeError, RecursionError

Parsed = tuple[Any, bool]  # a NetworkX graph, and whether the file marks it as a multigraph


def parse_network(suffix: str, text: str, weight: str, directed: bool) -> Graph:
    """Return the graph. By default, a file with no attribute 'weight' may have it in 'value'."""
    name, parse = {
        "gml": ("GML", _gml),
        "graphml": ("GraphML", _graphml),
        "json": ("JSON", _json),
        "adjlist": ("an adjacency list", lambda text: _adjacency_list(text, directed)),
        **dict.fromkeys(["g6", "graph6"], ("graph6", _graph6)),
    }[suffix]
    with parsing(f"it as {name}", "correct or export it again", json.JSONDecodeError, *_ERRORS):
        source, is_marked = parse(text)
    fallbacks = ["value"] if weight == "weight" else []
    return from_networkx(source, weight, fallbacks, is_marked=is_marked)


def _gml(text: str) -> Parsed:
    """Return the graph, named by the nodes' labels if these are distinct, else by their ids."""
    text = _GML_VALUE.sub(lambda found: f'{found[1]}"{found[2]}"' if found[1] else found[0], text)
    is_marked = bool(re.search(r"\bmultigraph\s+1\b", text))
    # NetworkX takes repeated edges only in a multigraph, and other alphabets only as entities.
    if start := next((match for match in _GML_START.finditer(text) if match[1]), None):
        text = f"{text[: start.end()]} multigraph 1 {text[start.end() :]}"
    text = text.encode("ascii", "xmlcharrefreplace").decode()
    source = nx.parse_gml(text, label=None)
    names = {node: name for node, name in source.nodes(data="label") if isinstance(name, str | int)}
    if len(set(names.values())) == len(source):
        source = nx.relabel_nodes(source, names)
    return source, is_marked


def _graphml(text: str) -> Parsed:
    """Return the graph, named by the nodes' ids."""
    _require_one(len(re.findall(r"<(?:\w+:)?graph[\s>/]", text)))
    return nx.parse_graphml(text.strip()), True


def _json(text: str) -> Parsed:
    """Return the graph in NetworkX's adjacency or node-link JSON, named by the nodes' ids."""
    data = json.loads(text)
    lists = {"adjacency", "links", "edges"}.intersection(data) if isinstance(data, dict) else set()
    if len(lists) != 1:
        raise ValueError("this is no graph; write it with NetworkX's node_link_data")
    if "adjacency" in lists:
        source = nx.adjacency_graph(data)
    else:
        # Unless it reads a multigraph, NetworkX keeps only the last of the parallel edges.
        source = nx.node_link_graph(data | {"multigraph": True}, edges=lists.pop())
    if len(source) != len(data["nodes"]):
        counts = f"{len(data['nodes']):,} nodes, but has {len(source):,} ids"
        raise ValueError(f"the file lists {counts}; give each node an 'id', and use those in edges")
    return source, data.get("multigraph") is True


def _adjacency_list(text: str, directed: bool) -> Parsed:
    """Return the graph that NetworkX's ``write_adjlist`` or ``write_multiline_adjlist`` wrote."""
    # NetworkX would drop attributes that are not literals, such as np.float64(2.0).
    text, is_multiline = ATTRIBUTES.subn(lambda found: repr(attributes_in(found[1])), text)
    text = TUPLE.sub(lambda found: found[0].replace(" ", _KEPT_SPACE), text)
    lines = (content for line in text.split("\n") if (content := line.partition("#")[0].strip()))
    parser = nx.parse_multiline_adjlist if is_multiline else nx.parse_adjlist
    kind = nx.MultiGraph if is_multiline else nx.Graph
    source = parser(lines, create_using=kind().to_directed() if directed else kind)
    marks = r"[,;:]$" if source.number_of_edges() else r"^[^(]*[,;:]"
    if stray := next((name for name in source if re.search(marks, name)), None):
        raise ValueError(f"{stray[:40]!r} would be a vertex; separate the names by spaces alone")
    names = as_labels(name.replace(_KEPT_SPACE, " ") for name in source)
    names = distinct_labels(names, len(source))
    return nx.relabel_nodes(source, dict(zip(source, names, strict=True))), False


def _graph6(text: str) -> Parsed:
    """Return the graph, on 0..N-1."""
    codes = text.replace(">>graph6<<", "").split()
    _require_one(len(codes))
    if stray := re.search(r"[^?-~]", codes[0]):
        raise ValueError(f"{stray[0]!r} is not in graph6; convert sparse6 or digraph6 to graph6")
    return nx.from_graph6_bytes(codes[0].encode()), False


def _require_one(count: int) -> None:
    if count != 1:
        raise ValueError(f"the file holds {count:,} graphs; save one graph in each file")
