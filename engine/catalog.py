"""The chains that can be named in text: their parameters, and how to read a start.

Subcommands and studies take their options from `CHAINS`, so a new chain needs one entry here. Its
parameters are those of its signature, and its help is its docstring's first sentence. Values are
only parsed here: the chains validate them.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from engine.chains.colorings import Colorings
from engine.chains.hardcore import HardCore
from engine.chains.hypercube import Hypercube
from engine.chains.ising import Ising
from engine.chains.matchings import Matchings
from engine.chains.potts import Potts
from engine.chains.random_cluster import RandomCluster
from engine.chains.random_walk import RandomWalk
from engine.chains.shuffle import Shuffle
from engine.chains.starts import RANDOM
from engine.data.graphs import Graph, for_walk
from engine.readers import read_graph, read_matrix, read_model
from engine.readers.families import resolve_graph
from engine.support import arguments, scripts
from engine.support.files import locate


def parse_whole(text: str) -> int:
    """Read a whole number exactly, from forms such as ``12``, ``1e7`` and ``10_000``."""
    with contextlib.suppress(InvalidOperation):
        number = Decimal(text)
        # The limit keeps 1e999999999 from filling the memory.
        if number.is_finite() and number.adjusted() < 100 and number == number.to_integral_value():
            return int(number)
    raise ValueError(f"{text!r} is not a whole number: write one such as 12 or 1e7")


def _vector_start(chain: Any, text: str) -> Any:
    """Read 'random', or numbers with commas. One number is the value of every site."""
    if text == "random":
        return RANDOM
    for parse in parse_whole, float:
        with contextlib.suppress(ValueError):
            values = [parse(part) for part in text.split(",")]
            return values if len(values) > 1 else values[0]
    raise ValueError(
        f"{text!r} is not a start: write numbers with commas, such as 0,1,0, or 'random'"
    )


def _is_vector(items: list[Any]) -> bool:
    return bool(items) and all(isinstance(item, int | float) for item in items)


def _is_matching(items: list[Any]) -> bool:
    """A matching is written as a list of edges, each a list of two labels, or as a vector."""
    if all(isinstance(item, list) and len(item) == 2 for item in items):
        return all(isinstance(end, int | str) for edge in items for end in edge)
    return _is_vector(items)


def _matching_start(chain: Any, text: str) -> Any:
    if text in ("empty", ""):
        return []
    if "-" not in text:
        return _vector_start(chain, text)
    labels = {str(label): label for label in chain.graph.labels}
    return [[labels.get(end.strip(), end) for end in edge.split("-")] for edge in text.split(",")]


def _matrix_start(chain: Any, text: str) -> Any:
    """Read a label, or else 'random' or a row index."""
    labels = {} if chain.labels is None else {str(label): label for label in chain.labels}
    if text in labels:
        return labels[text]
    if text == "random":
        return RANDOM
    # Where labels are numbers too, a mistyped one must not pass for an index.
    if text.isdecimal() and not any(name.isdecimal() for name in labels):
        if not labels:
            return int(text)
        return chain.labels[arguments.whole("row index", int(text), high=len(chain.labels) - 1)]
    example = f"a label such as {next(iter(labels))!r}" if labels else "a row index from 0"
    raise ValueError(f"{text!r} is not a state of the matrix: write {example}, or 'random'")


@dataclass(frozen=True)
class Parameter:
    """An argument of a chain or an option of a task, as a flag and as a key of a study."""

    name: str  # the keyword that it is passed as
    help: str
    parse: Callable[[str], Any] = str  # from text; `bool` marks a switch, which takes no value
    check: Callable[[str, Any], Any] | None = None  # (name, value) to the value, or a ValueError
    default: Any = None
    required: bool = False


# The options of a graph's file, and those that a chain with weights or with directions adds.
_FILE = "format", "sep", "header", "columns"
_WEIGHT = Parameter("weight", "the file's column or attribute that holds the weights")
_IGNORE_WEIGHTS = Parameter("ignore_weights", "give every edge the weight 1", bool, default=False)
_DIRECTED = Parameter(
    "directed", "whether edges lead one way (default: only if the file declares it)", bool
)
_PARSERS: dict[Any, Any] = {
    int: parse_whole,
    float: float,
    Any: float,
    bool: bool,
    bool | None: bool,
}
_WORDS = {  # for help; an argument that is a `Literal` lists its values too
    "beta": "the inverse temperature",
    "columns": "FROM,TO or FROM,TO,VALUE of a list, by name or by number from 1",
    "evidence": "a file, none, or auto for FILE.uai.evid if it exists",
    "field": "the external field",
    "file": "a model's FILE.uai, or a matrix whose rows sum to 1",
    "format": "a suffix without its dot, to use in place of the file's",
    "fugacity": "the weight of each occupied vertex, or of each edge of a matching",
    "graph": "a graph file, or a family such as torus:32x32",
    "header": "whether the first row of a table names its columns",
    "largest_component": "walk on the largest connected component",
    "laziness": "the probability of holding",
    "loops": "what weighted loops mean",
    "n": "the dimension, or the number of cards",
    "normalize": "the entries are counts: divide each row by its sum",
    "p": "an open edge has the weight p, and a closed one 1-p",
    "q": "the number of colors or of values, or the weight of a cluster",
    "scan": "the steps of a systematic scan are sweeps",
    "script": "FILE.py, or FILE.py:NAME if not 'chain'",
    "sep": "what separates the cells of a table: a character, tab or space",
    "transpose": "the columns sum to 1, not the rows",
    "walk": "a lazy walk holds with probability 1/2, and an active one 1/(n+1)",
}


def _parameters(call: Callable[..., Any]) -> dict[str, Parameter]:
    """The arguments in a signature. One that may be an array (`Any`) is read as one number."""
    found = {}
    for each in inspect.signature(call, eval_str=True).parameters.values():
        name = "file" if each.name == "path" else each.name
        values = get_args(each.annotation) if get_origin(each.annotation) is Literal else ()
        words = "; ".join(filter(None, [", ".join(values), _WORDS.get(name)]))
        parse = str if name == "graph" else _PARSERS.get(each.annotation, str)
        required = each.default is each.empty
        default = None if required else each.default
        found[name] = Parameter(name, words, parse, default=default, required=required)
    return found


def take_graph(given: dict[str, Any], folder: Path | None) -> Graph:
    """Remove a graph's name and the options of its file from `given`, and return the graph."""
    graph = given.pop("graph")
    options = {name: given.pop(name) for name in (*_FILE, "weight", "directed") if name in given}
    if "weight" in options and given.get("ignore_weights"):
        raise ValueError("weight would be ignored with ignore_weights: set one of them")
    return resolve_graph(graph, folder, **options) if isinstance(graph, str) else graph


@dataclass(frozen=True)
class Entry:
    """One kind of chain."""

    call: Callable[..., Any]  # its class, or the function that reads it
    start_help: str  # how a state is written
    parse_start: Callable[[Any, str], Any] = _vector_start  # (chain, text) to a state or RANDOM
    is_one_start: Callable[[list[Any]], bool] = _is_vector  # a study's list may hold several

    @functools.cached_property
    def parameters(self) -> list[Parameter]:
        """The arguments of `call`, and then the options of its graph's file."""
        own = _parameters(self.call)
        own.pop("folder", None)
        if "graph" not in own:
            return [*own.values()]
        options = [_DIRECTED] if self.call is RandomWalk else []
        if own.pop("weight", None):
            options += [_IGNORE_WEIGHTS, _WEIGHT]
        options += [each for each in _parameters(read_graph).values() if each.name in _FILE]
        return [*own.values(), *options]

    def build(self, folder: Path | None = None, **given: Any) -> Any:
        """Make the chain. File names are relative to `folder`, or to the working directory."""
        if "script" in given:
            return self.call(folder=folder, **given)
        if (evidence := given.get("evidence", "auto")) != "auto":
            given["evidence"] = None if evidence == "none" else locate(evidence, folder)
        if "file" in given:
            given["path"] = locate(given.pop("file"), folder)
        with for_walk() if self.call is RandomWalk else contextlib.nullcontext():
            if "graph" in given:
                given["graph"] = take_graph(given, folder)
            if given.pop("ignore_weights", False):
                given["weight"] = None
            return self.call(**given)


CHAINS = {
    "hypercube": Entry(Hypercube, "n bits with commas"),
    "shuffle": Entry(Shuffle, "the cards 0 to n-1 from the top, with commas"),
    "colorings": Entry(Colorings, "a color from 0 to q-1 for each vertex, with commas"),
    "matchings": Entry(
        Matchings, "edges such as 0-1,2-3, or 'empty'", _matching_start, _is_matching
    ),
    "hardcore": Entry(HardCore, "0 or 1 for each vertex, with commas"),
    "ising": Entry(Ising, "1 or -1 for each vertex, with commas, or one for all"),
    "potts": Entry(Potts, "a value from 0 to q-1 for each vertex, with commas, or one for all"),
    "random-cluster": Entry(RandomCluster, "0 or 1 for each edge, with commas, or one for all"),
    "model": Entry(read_model, "a value from 0 for each variable, with commas, or one for all"),
    "custom": Entry(scripts.load, "numbers with commas"),
    "walk": Entry(RandomWalk, "a vertex", _matrix_start),
    "matrix": Entry(read_matrix, "a state's label, or its row index from 0", _matrix_start),
}
