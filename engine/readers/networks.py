"""The graph formats that NetworkX parses: GML, GraphML and graph6."""

import re
from collections.abc import Callable
from typing import Any

from engine.graphs import WEIGHTS, Graph, from_networkx

_GML_START = re.compile(r'"[^"]*"|#.*|(\bgraph\s*\[)')


def parse_gml(text: str) -> Graph:
    """Return the graph, named by the nodes' labels if these are distinct, else by their ids."""
    import networkx as nx

    # NetworkX takes repeated edges only in a multigraph, and other alphabets only as entities.
    if start := next((match for match in _GML_START.finditer(text) if match[1]), None):
        text = f"{text[: start.end()]} multigraph 1 {text[start.end() :]}"
    text = text.encode("ascii", "xmlcharrefreplace").decode()
    source = _call("GML", nx.parse_gml, text, label=None)
    names = {node: name for node, name in source.nodes(data="label") if isinstance(name, str | int)}
    if len(set(names.values())) == len(source):
        source = nx.relabel_nodes(source, names)
    return _graph(source)


def parse_graphml(text: str) -> Graph:
    """Return the graph, named by the nodes' ids."""
    import networkx as nx

    _require_one(len(re.findall(r"<(?:\w+:)?graph[\s>/]", text)))
    return _graph(_call("GraphML", nx.parse_graphml, text.strip()))


def parse_graph6(text: str) -> Graph:
    """Return the graph, on 0..N-1."""
    import networkx as nx

    codes = text.replace(">>graph6<<", "").split()
    _require_one(len(codes))
    if stray := re.search(r"[^?-~]", codes[0]):
        raise ValueError(
            f"{stray.group()!r} is not a graph6 character; convert sparse6 or digraph6 to graph6"
        )
    return _graph(_call("graph6", nx.from_graph6_bytes, codes[0].encode()))


def _require_one(count: int) -> None:
    if count != 1:
        raise ValueError(f"the file holds {count:,} graphs; save one graph in each file")


def _call(name: str, parser: Callable[..., Any], source: str | bytes, **options: Any) -> Any:
    from networkx import NetworkXError

    try:
        return parser(source, **options)
    except (NetworkXError, SyntaxError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"cannot read it as {name} ({error}); correct or export it again"
        ) from None


def _graph(source: Any) -> Graph:
    weighted = any(
        key.lower() in ("weight", "value") and value != 1
        for *_, data in source.edges(data=True)
        for key, value in data.items()
    )
    return from_networkx(source, [WEIGHTS] if weighted else [])
