"""From a study file to its cases. Everything is checked here, before anything runs."""

import difflib
import functools
import inspect
import itertools
import json
import math
import os
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from engine.catalog import CHAINS, Entry, parse_whole, take_graph
from engine.chains.base import Chain, as_chain
from engine.chains.starts import RANDOM
from engine.readers.families import with_seed
from engine.readers.text import read_text
from engine.runtime.seeds import LONGEST_SEED
from engine.studies.cases import Case, describe
from engine.support import arguments, scripts
from engine.support.errors import options_written, prefixed
from engine.tasks import OPTIONS, STARTS, TASKS

Source = str | os.PathLike[str] | Mapping[str, Any]
Check = Callable[[str, Any], Any]


def _of_type(remedy: str, *types: type) -> Check:
    def check(key: str, value: Any) -> Any:
        # To Python, true is an int.
        if not isinstance(value, types) or (isinstance(value, bool) and bool not in types):
            raise ValueError(f"{key}={value!r} is not valid: write {remedy}")
        return value

    return check


_text = _of_type("text in quotes", str)
_table = _of_type("a table, such as { n = [8, 16] }", dict)
_start = _of_type("a state, or 'random'", str, int, float, list)
_BY_PARSER: dict[Any, Check] = {
    parse_whole: arguments.whole,
    float: arguments.finite,
    bool: _of_type("true or false", bool),
    str: _text,
}
_CHECKS: dict[str, Check] = {
    "task": functools.partial(arguments.choice, options=TASKS),
    **{name: option.check or _text for name, option in OPTIONS.items()},
    **dict.fromkeys(STARTS, _start),
}
_DEFAULTS = {"task": "bound"} | {name: option.default for name, option in OPTIONS.items()}
_QUESTION = *STARTS, "lag", "coupling"  # options that change what a case is about
# The other options may stand above the sweeps, as defaults for all of them.
_SHARED = {name: _CHECKS[name] for name in OPTIONS if name not in _QUESTION}
_PARAMS = "params."  # before the name of an argument of a script's function
_MOST_CASES = 100_000
_argument = _of_type("a number, text, or true or false", int, float, str, bool)


def read(source: Source) -> tuple[int | None, list[Case]]:
    """Return a study's seed, if it names one, and its cases in the order of the file."""
    if isinstance(source, Mapping):
        return _study(_plain(source), None)
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"source={source!r} is not valid: pass the path of a TOML file, or a dict")
    path = Path(source).expanduser()
    with prefixed(f"{path}: "):
        return _study(tomllib.loads(read_text(path).removeprefix("\ufeff")), path.parent)


def _study(table: dict[str, Any], folder: Path | None) -> tuple[int | None, list[Case]]:
    _refuse_unknown(table, ["seed", *_SHARED, "sweep"])
    seed = arguments.whole("seed", table["seed"], high=LONGEST_SEED) if "seed" in table else None
    shared = _axes(table, _SHARED)
    sweeps = table.get("sweep")
    if not (sweeps and isinstance(sweeps, list) and all(isinstance(s, dict) for s in sweeps)):
        raise ValueError("there is no list of sweeps: begin each with [[sweep]], in two brackets")
    checked = []
    for number, sweep in enumerate(sweeps, start=1):
        with prefixed(f"sweep {number}: "):
            checked.append(_Sweep(sweep, shared))
    if (total := sum(sweep.count() for sweep in checked)) > _MOST_CASES:
        raise ValueError(
            f"the study has {total:,} cases, and at most {_MOST_CASES:,} are allowed: "
            "list fewer values, or split it into several studies"
        )
    cases = []
    for number, each in enumerate(checked, start=1):
        with prefixed(f"sweep {number}: "):
            cases += each.cases(number, folder)
    return seed, cases


class _Sweep:
    """A sweep whose keys have been checked. Its cases can be counted before any is built."""

    def __init__(self, table: dict[str, Any], shared: dict[str, list[Any]]) -> None:
        if "chain" not in table:
            raise ValueError(f"the key 'chain' is missing: set it to one of {', '.join(CHAINS)}")
        self.name = arguments.choice("chain", table["chain"], CHAINS)
        self.entry = CHAINS[self.name]
        checks = {each.name: _BY_PARSER[each.parse] for each in self.entry.parameters}
        if "beta" in checks:  # the weights have either sign, so they suit spin models only
            checks["random_weights"] = functools.partial(
                arguments.choice, options=["signs", "normal"]
            )
        by_script = ["params", "size"] if "script" in checks else []
        _refuse_unknown(table, ["chain", *checks, *by_script, "ensemble", *_CHECKS])
        for each in self.entry.parameters:
            if each.required and each.name not in table:
                raise ValueError(f"the key {each.name!r} is missing: set it to {each.help}")
        params = _table("params", table.get("params", {}))
        params = {_PARAMS + key: value for key, value in params.items()}
        self.builds = _axes(table, checks) | _axes(params, dict.fromkeys(params, _argument))
        self.size_key = _size_key(table, self.builds)
        self.n_members = arguments.whole("ensemble", table.get("ensemble", 1), low=1)
        own = _axes(table, _CHECKS, self.entry)
        tasks = own.get("task", ["bound"])
        _refuse_ignored(own, tasks)
        self.options = [_taken(shared | own, task) for task in tasks]

    def count(self) -> int:
        return _count(self.builds) * self.n_members * sum(map(_count, self.options))

    def cases(self, number: int, folder: Path | None) -> list[Case]:
        """Build the chains, and make a case of each with each point of the grids of options."""
        grid = [point for axes in self.options for point in _grid(axes)]
        cases = []
        for given in _grid(self.builds):
            with prefixed(f"{describe(given)}: "):
                chains = _members(self.entry, given, self.n_members, folder)
                for options, (member, chain) in itertools.product(grid, enumerate(chains, start=1)):
                    written = {"chain": self.name, **given, **options}
                    written |= {"member": member} if len(chains) > 1 else {}
                    fields = _DEFAULTS | options | _starts(self.entry, chain, options)
                    fields.update(built_from=tuple(given), size_key=self.size_key)
                    cases.append(Case(number, written, chain, chain.fingerprint(), **fields))
        if self.n_members > 1 and not any("member" in case.written for case in cases):
            raise ValueError(
                "ensemble would be ignored, as nothing is random: use a graph such as "
                "regular:4x100, set random_weights, or give the script's function an argument seed"
            )
        return cases


def _members(entry: Entry, given: dict[str, Any], count: int, folder: Path | None) -> list[Chain]:
    """Build the chain of each member of an ensemble, or just one if nothing in it is random."""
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
    named = {key.removeprefix(_PARAMS): given[key] for key in given if key.startswith(_PARAMS)}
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


def _size_key(table: dict[str, Any], builds: dict[str, list[Any]]) -> str:
    """The parameter of a script's function that is the size: the one named, or n."""
    key = _PARAMS + _text("size", table.get("size", "n"))
    if key in builds and all(type(value) in (int, float) and value > 0 for value in builds[key]):
        return key
    if "size" in table:
        raise arguments.refusal("size", table["size"], "the name of positive numbers in params")
    return ""


def _refuse_ignored(own: dict[str, list[Any]], tasks: list[str]) -> None:
    for key in own.keys() & OPTIONS:
        ignoring = [task for task in tasks if key not in TASKS[task].options]
        if ignoring == tasks:
            fitting = " or ".join(repr(task) for task in TASKS if key in TASKS[task].options)
            raise ValueError(
                f"{key} would be ignored by task={tasks[0]!r}: leave it out, or use task={fitting}"
            )
        if ignoring and key in _QUESTION:
            raise ValueError(f"{key} would be ignored by task={ignoring[0]!r}: split the sweep")


def _taken(axes: dict[str, list[Any]], task: str) -> dict[str, list[Any]]:
    """The axes of one task, since a shared option need not apply to all."""
    named = {"task": [task]} if "task" in axes else {}
    return named | {key: values for key, values in axes.items() if key in TASKS[task].options}


def _starts(entry: Entry, chain: Any, options: dict[str, Any]) -> dict[str, Any]:
    starts: dict[str, Any] = {key: options[key] for key in STARTS if key in options}
    for key, value in starts.items():
        if not isinstance(value, list):
            with prefixed(f"{key}: "):
                starts[key] = entry.parse_start(chain, str(value))
    return starts


def _axes(
    table: dict[str, Any], checks: dict[str, Check], entry: Entry | None = None
) -> dict[str, list[Any]]:
    """The checked values of each key that is in both `table` and `checks`."""
    axes = {}
    for key in (key for key in checks if key in table):
        value = table[key]
        if key == "columns" and isinstance(value, list):
            value = ",".join(map(str, value))
        if not isinstance(value, list) or (entry and key in STARTS and entry.is_one_start(value)):
            value = [value]
        if not value:
            raise ValueError(f"{key}=[] leaves no cases: list at least one value")
        checked = [checks[key](key, item) for item in value]
        axes[key] = list({repr(item): item for item in checked}.values())  # without repeats
    return axes


def _grid(axes: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]


def _count(axes: dict[str, list[Any]]) -> int:
    return math.prod(map(len, axes.values()))


def _refuse_unknown(table: dict[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            near = difflib.get_close_matches(str(key), known, n=1)
            guess = f" (did you mean {near[0]!r}?)" if near else ""
            raise ValueError(f"unknown key {key!r}{guess}: the keys here are {', '.join(known)}")


def _plain(value: Any) -> Any:
    """Turn Python's ways of writing a study into TOML's. A key set to None is left out."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return "random" if value is RANDOM else value
