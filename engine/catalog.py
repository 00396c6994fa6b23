"""The chains that can be named in text: their parameters, and how to read a start.

Subcommands and studies take their options from `CHAINS`, so a new chain needs one entry here.
Values are only parsed here: the chains validate them and supply the defaults.
"""

import contextlib
import runpy
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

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
from engine.data.graphs import Graph
from engine.data.simplifying import for_walk
from engine.readers import read_matrix, read_model
from engine.readers.families import resolve_graph
from engine.support import arguments, scripts
from engine.support.files import locate


def parse_whole(text: str) -> int:
    """Read a whole number exactly, from forms such as ``12``, ``1e7`` and ``10_000``."""
    try:
        number = Decimal(text)
        # The limit keeps 1e999999999 from filling the memory.
        if number.is_finite() and number.adjusted() < 100 and number == number.to_integral_value():
            return int(number)
    except InvalidOperation:
        pass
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


def take_graph(given: dict[str, Any], folder: Path | None) -> Graph:
    """Remove a graph's name and the options of its file from `given`, and return the graph."""
    graph = given.pop("graph")
    names = [parameter.name for parameter in (*_FILE, _WEIGHT, _DIRECTED)]
    options = {name: given.pop(name) for name in names if name in given}
    if "weight" in options and given.get("ignore_weights"):
        raise ValueError("weight would be ignored with ignore_weights: set one of them")
    return resolve_graph(graph, folder, **options) if isinstance(graph, str) else graph


def _on_graph(chain: Callable[..., Any]) -> Callable[..., Any]:
    def build(folder: Path | None = None, **given: Any) -> Any:
        graph = take_graph(given, folder)
        return chain(graph, **given)

    return build


def _on_weighted_graph(chain: Callable[..., Any]) -> Callable[..., Any]:
    def build(graph: Any, ignore_weights: bool = False, **given: Any) -> Any:
        return chain(graph, weight=None if ignore_weights else "weight", **given)

    return _on_graph(build)


def _model(file: str, folder: Path | None = None, evidence: str = "auto", **given: Any) -> Any:
    named: dict[str, Any] = {"auto": "auto", "none": None}
    source = named[evidence] if evidence in named else locate(evidence, folder)
    return read_model(locate(file, folder), evidence=source, **given)


def from_script(script: str, folder: Path | None = None) -> Any:
    """Run ``FILE.py`` or ``FILE.py:NAME``, and return what it calls NAME, or ``chain``."""
    path, name = scripts.split(script, folder)
    with scripts.as_script(path, f"{path} could not be run:"):
        names = runpy.run_path(str(path))
    if name not in names:
        raise ValueError(
            f"{path} defines no {name!r}: write {name} = engine.CustomChain(...) in it"
        )
    return names[name]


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
    required: bool = False  # whether the chain has no default for it
    check: Callable[[str, Any], Any] | None = None  # (name, value) to the value, or a ValueError
    default: Any = None

    def read(self, text: str) -> Any:
        """Parse the text of a flag, and check the value."""
        value = self.parse(text)
        return value if self.check is None else self.check(self.name, value)


@dataclass(frozen=True)
class Entry:
    """One kind of chain.

    `build` makes it from the parameters that were given, as keywords. File names are relative to
    the keyword `folder`, or without it to the working directory. The command line takes the first
    parameter by position.
    """

    help: str
    parameters: tuple[Parameter, ...]
    build: Callable[..., Any]
    start_help: str  # how a state is written
    parse_start: Callable[[Any, str], Any] = _vector_start  # (chain, text) to a state or RANDOM
    is_one_start: Callable[[list[Any]], bool] = _is_vector  # a study's list may hold several


_GRAPH = Parameter("graph", "a graph file, or a family such as torus:32x32", required=True)
_FILE = (
    Parameter("format", "a suffix without its dot, to use in place of the file's"),
    Parameter("sep", "what separates the cells of a table: a character, tab or space"),
    Parameter("header", "whether the first row of a table names its columns", bool),
    Parameter("columns", "FROM,TO or FROM,TO,VALUE of a list, by name or by number from 1"),
)
_WEIGHT = Parameter("weight", "the file's column or attribute that holds the weights")
_DIRECTED = Parameter("directed", "whether edges lead one way (default: as the file says)", bool)
_SCAN = Parameter("scan", "random (the default) or systematic, whose steps are sweeps")
_BETA = Parameter("beta", "the inverse temperature", float, required=True)
_IGNORE_WEIGHTS = Parameter("ignore_weights", "give every edge the weight 1", bool)

CHAINS = {
    "hypercube": Entry(
        help="a random walk on the corners of the n-dimensional cube",
        parameters=(
            Parameter("n", "the dimension", parse_whole, required=True),
            Parameter("walk", "lazy (the default) holds 1/2; active holds 1/(n+1)"),
        ),
        build=lambda folder=None, **given: Hypercube(**given),
        start_help="n bits with commas",
    ),
    "shuffle": Entry(
        help="shuffling a deck of cards",
        parameters=(
            Parameter("n", "the number of cards", parse_whole, required=True),
            Parameter(
                "kind",
                "riffle, top-to-random, random-to-top, random-transpositions or "
                "adjacent-transpositions",
                required=True,
            ),
        ),
        build=lambda folder=None, **given: Shuffle(**given),
        start_help="the cards 0 to n-1 from the top, with commas",
    ),
    "colorings": Entry(
        help="Glauber dynamics on the proper colorings of a graph",
        parameters=(
            _GRAPH,
            Parameter("q", "the number of colors", parse_whole, required=True),
            Parameter("dynamics", "metropolis (the default), heat-bath or flip"),
            _SCAN,
            *_FILE,
        ),
        build=_on_graph(Colorings),
        start_help="a color from 0 to q-1 for each vertex, with commas",
    ),
    "matchings": Entry(
        help="adding and removing the edges of a matching",
        parameters=(
            _GRAPH,
            Parameter("fugacity", "the weight of an edge (default: 1)", float),
            _SCAN,
            *_FILE,
        ),
        build=_on_graph(Matchings),
        parse_start=_matching_start,
        is_one_start=_is_matching,
        start_help="edges such as 0-1,2-3, or 'empty'",
    ),
    "hardcore": Entry(
        help="occupying and emptying the vertices of an independent set",
        parameters=(
            _GRAPH,
            Parameter("fugacity", "the weight of a vertex", float, required=True),
            _SCAN,
            *_FILE,
        ),
        build=_on_graph(HardCore),
        start_help="0 or 1 for each vertex, with commas",
    ),
    "ising": Entry(
        help="the Ising model, with a coupling of beta times each edge's weight",
        parameters=(
            _GRAPH,
            _BETA,
            Parameter("field", "the external field (default: 0)", float),
            _SCAN,
            Parameter("dynamics", "heat-bath (the default), metropolis or swendsen-wang"),
            Parameter("loops", "what weighted loops mean: refuse (the default), field or drop"),
            _IGNORE_WEIGHTS,
            _WEIGHT,
            *_FILE,
        ),
        build=_on_weighted_graph(Ising),
        start_help="1 or -1 for each vertex, with commas, or one for all",
    ),
    "potts": Entry(
        help="the Potts model, with a coupling of beta times each edge's weight",
        parameters=(
            _GRAPH,
            Parameter("q", "the number of values", parse_whole, required=True),
            _BETA,
            _SCAN,
            Parameter("dynamics", "heat-bath (the default) or swendsen-wang"),
            Parameter("loops", "what weighted loops mean: refuse (the default) or drop"),
            _IGNORE_WEIGHTS,
            _WEIGHT,
            *_FILE,
        ),
        build=_on_weighted_graph(Potts),
        start_help="a value from 0 to q-1 for each vertex, with commas, or one for all",
    ),
    "random-cluster": Entry(
        help="opening and closing single edges in the random-cluster model",
        parameters=(
            _GRAPH,
            Parameter("p", "an open edge has the weight p, and a closed one 1-p", float, True),
            Parameter("q", "the weight of a cluster", float, required=True),
            _SCAN,
            *_FILE,
        ),
        build=_on_graph(RandomCluster),
        start_help="0 or 1 for each edge, with commas, or one for all",
    ),
    "model": Entry(
        help="heat-bath dynamics for a pairwise graphical model, from a UAI file",
        parameters=(
            Parameter("file", "the model, FILE.uai", required=True),
            Parameter("evidence", "a file, or none (default: FILE.uai.evid, if it exists)"),
            _SCAN,
        ),
        build=_model,
        start_help="a value from 0 for each variable, with commas, or one for all",
    ),
    "custom": Entry(
        help="your own chain, from a Python file, which is run",
        parameters=(Parameter("script", "FILE.py, or FILE.py:NAME if not 'chain'", required=True),),
        build=from_script,
        start_help="numbers with commas",
    ),
    "walk": Entry(
        help="a random walk on a network, with its weights and directions",
        parameters=(
            _GRAPH,
            Parameter("laziness", "the probability of holding (default: 0.5)", float),
            Parameter("largest_component", "walk on the largest connected component", bool),
            _DIRECTED,
            _IGNORE_WEIGHTS,
            _WEIGHT,
            *_FILE,
        ),
        build=for_walk()(_on_weighted_graph(RandomWalk)),
        parse_start=_matrix_start,
        start_help="a vertex",
    ),
    "matrix": Entry(
        help="any finite chain, from a file that holds its transition matrix",
        parameters=(
            Parameter("file", "the matrix; each row sums to 1", required=True),
            Parameter("transpose", "the columns sum to 1, not the rows", bool),
            Parameter("normalize", "the entries are counts: divide each row by its sum", bool),
            *_FILE,
        ),
        build=lambda file, folder=None, **given: read_matrix(locate(file, folder), **given),
        parse_start=_matrix_start,
        start_help="a state's label, or its row index from 0",
    ),
}
