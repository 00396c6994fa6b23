"""The members of an ensemble: one set of a sweep's keys, with other random graphs or weights."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from engine.catalog import Entry, take_graph
from engine.chains.base import Chain, as_chain
from engine.readers.families import with_seed
from engine.support import scripts
from engine.support.errors import options_written

WEIGHTS = "signs", "normal"
PARAMS = "params."  # before the name of an argument of a script's function


def members(entry: Entry, given: dict[str, Any], count: int, folder: Path | None) -> list[Chain]:
    """Build the chain of each member, or just one chain if nothing in it is random."""
    with options_written(_as_key):
        if "script" in given:
            return [as_chain(each) for each in _scripted(given, count, folder)]
        graph = given.get("graph", "")
        if "random_weights" not in given and with_seed(graph, 1) == with_seed(graph, 2):
            count = 1
        return [_build(entry, given, member, folder) for member in range(1, count + 1)]


def _as_key(name: str, value: Any) -> str:
    written = json.dumps(value, ensure_ascii=False)
    return f"the key {name}" if value is None else f"{name} = {written}"


def _build(entry: Entry, given: dict[str, Any], member: int, folder: Path | None) -> Chain:
    keys = dict(given)
    if "graph" in keys:
        keys["graph"] = with_seed(keys["graph"], member)
    if law := keys.pop("random_weights", None):
        if keys.get("ignore_weights"):
            raise ValueError("random_weights would be ignored with ignore_weights: set one of them")
        if keys.get("loops") == "field":
            raise ValueError("random_weights would replace the fields that loops = 'field' reads")
        graph = take_graph(keys, folder)
        weights = np.random.default_rng([member, graph.n_edges]).normal(size=graph.n_edges)
        keys["graph"] = graph.with_weights(np.sign(weights) if law == "signs" else weights)
    return entry.build(folder, **keys)


def _scripted(given: dict[str, Any], count: int, folder: Path | None) -> Iterator[Any]:
    """Yield what a script defines, or what it returns for the `params` and each member's seed."""
    named = {key.removeprefix(PARAMS): given[key] for key in given if key.startswith(PARAMS)}
    path, _ = scripts.split(given["script"], folder)
    for earlier in range(count):
        found = scripts.load(given["script"], folder)  # afresh, so that members share no state
        if named and not callable(found):
            raise ValueError(
                f"params needs a function in the script: write def chain({', '.join(named)}), "
                "and return the chain"
            )
        is_random = callable(found) and "seed" in inspect.signature(found).parameters
        seed = {"seed": named.get("seed", 1) + earlier} if is_random else {}
        with scripts.as_script(path, "the script's function raised"):
            chain = found(**named | seed) if callable(found) else found
        yield chain
        if not is_random:
            return
