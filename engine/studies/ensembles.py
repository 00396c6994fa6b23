"""The members of an ensemble: one set of a sweep's keys, with other random graphs or weights."""

import inspect
import json
from pathlib import Path
from typing import Any

import numpy as np

from engine.catalog import Entry, from_script, take_graph
from engine.chains.base import Chain, as_chain
from engine.readers.families import with_seed
from engine.support import scripts
from engine.support.errors import options_written

WEIGHTS = "signs", "normal"
PARAMS = "params."  # before the name of an argument of a script's function


def members(entry: Entry, given: dict[str, Any], count: int, folder: Path | None) -> list[Chain]:
    """Build the chain of each member, or just one chain if nothing in it is random."""
    count = count if count > 1 and _is_random(given, folder) else 1
    with options_written(_as_key):
        return [_build(entry, given, member, folder) for member in range(1, count + 1)]


def _as_key(name: str, value: Any) -> str:
    return (
        f"the key {name}" if value is None else f"{name} = {json.dumps(value, ensure_ascii=False)}"
    )


def _is_random(given: dict[str, Any], folder: Path | None) -> bool:
    if "script" in given:
        return _takes_seed(from_script(given["script"], folder))
    graph = given.get("graph", "")
    return "random_weights" in given or with_seed(graph, 1) != with_seed(graph, 2)


def _takes_seed(function: Any) -> bool:
    return callable(function) and "seed" in inspect.signature(function).parameters


def _build(entry: Entry, given: dict[str, Any], member: int, folder: Path | None) -> Chain:
    if "script" in given:
        return as_chain(_scripted(given, member, folder))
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
    return as_chain(entry.build(folder=folder, **keys))


def _scripted(given: dict[str, Any], member: int, folder: Path | None) -> Any:
    """What a script defines, or what it returns for the sweep's `params`."""
    found = from_script(given["script"], folder)
    named = {key.removeprefix(PARAMS): given[key] for key in given if key.startswith(PARAMS)}
    if not callable(found):
        if named:
            raise ValueError(
                f"params needs a function in the script: write def chain({', '.join(named)}), "
                "and return the chain"
            )
        return found
    if _takes_seed(found):
        named["seed"] = named.get("seed", 1) + member - 1
    path, _ = scripts.split(given["script"], folder)
    with scripts.as_script(path, "the script's function raised"):
        return found(**named)
