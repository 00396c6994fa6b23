"""From a study file to its cases. Everything is checked here, before anything runs."""

import contextlib
import difflib
import functools
import itertools
import os
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from engine.catalog import CHAINS, Entry, parse_whole
from engine.chains.base import as_chain
from engine.chains.starts import RANDOM
from engine.readers.text import read_text
from engine.runtime.batch import MOST_RUNS
from engine.studies.cases import Case, describe
from engine.support import arguments

Source = str | os.PathLike[str] | Mapping[str, Any]
Check = Callable[[str, Any], Any]


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{key}={value!r} is not valid: write text in quotes")
    return value


def _switch(key: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{key}={value!r} is not valid: write true or false")
    return value


def _lag(key: str, value: Any) -> int | str:
    if isinstance(value, str):
        return arguments.choice(key, value, ["auto"])
    return arguments.whole(key, value, low=1, high=1 << 40)


def _start(key: str, value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, str | int | float | list):
        raise ValueError(f"{key}={value!r} is not valid: write a state, or 'random'")
    return value


_BY_PARSER: dict[Any, Check] = {
    parse_whole: arguments.whole,
    float: arguments.finite,
    bool: _switch,
    str: _text,
}
_SHARED: dict[str, Check] = {  # may stand above the sweeps, as a default for all
    "runs": functools.partial(arguments.whole, low=1, high=MOST_RUNS),
    "eps": arguments.fraction,
    "confidence_level": arguments.fraction,
    "max_steps": functools.partial(arguments.whole, low=1),
}
_OPTIONS: dict[str, Check] = {
    "task": functools.partial(arguments.choice, options=("bound", "time")),
    "x0": _start,
    "y0": _start,
    "lag": _lag,
    "coupling": _text,
    **_SHARED,
}
_BOUND_ONLY = "runs", "y0", "lag", "coupling"


def read(source: Source) -> tuple[int | None, list[Case]]:
    """Return a study's seed, if it names one, and its cases in the order of the file."""
    if isinstance(source, Mapping):
        return _study(_plain(source), None)
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"source={source!r} is not valid: pass the path of a TOML file, or a dict")
    path = Path(source).expanduser()
    with _within(str(path)):
        return _study(tomllib.loads(read_text(path).removeprefix("\ufeff")), path.parent)


def _study(table: dict[str, Any], folder: Path | None) -> tuple[int | None, list[Case]]:
    _refuse_unknown(table, ["seed", *_SHARED, "sweep"])
    seed = arguments.whole("seed", table["seed"], high=1 << 256) if "seed" in table else None
    shared = {key: _axis(key, table[key], _SHARED[key]) for key in _SHARED if key in table}
    sweeps = table.get("sweep")
    if not (sweeps and isinstance(sweeps, list) and all(isinstance(s, dict) for s in sweeps)):
        raise ValueError("there is no list of sweeps: begin each with [[sweep]], in two brackets")
    cases = []
    for number, sweep in enumerate(sweeps, start=1):
        with _within(f"sweep {number}"):
            cases += _sweep(number, sweep, shared, folder)
    return seed, cases


def _sweep(
    number: int, table: dict[str, Any], shared: dict[str, list[Any]], folder: Path | None
) -> list[Case]:
    if "chain" not in table:
        raise ValueError(f"the key 'chain' is missing: set it to one of {', '.join(CHAINS)}")
    name = arguments.choice("chain", table["chain"], CHAINS)
    entry = CHAINS[name]
    parameters = {parameter.name: _BY_PARSER[parameter.parse] for parameter in entry.parameters}
    _refuse_unknown(table, ["chain", *parameters, *_OPTIONS])
    for parameter in entry.parameters:
        if parameter.required and parameter.name not in table:
            raise ValueError(f"the key {parameter.name!r} is missing: set it to {parameter.help}")

    def axes(known: dict[str, Check]) -> dict[str, list[Any]]:
        return {key: _axis(key, table[key], known[key], name) for key in known if key in table}

    builds, own = axes(parameters), axes(_OPTIONS)
    for key in _BOUND_ONLY:
        if key in own and "time" in own.get("task", ()):
            raise ValueError(
                f"{key} would be ignored by task='time': leave it out, or use task='bound'"
            )
    cases = []
    for given in _grid(builds):
        with _within(describe(given)):
            chain = as_chain(entry.build(folder=folder, **given))
            fingerprint = chain.fingerprint()
            for options in _options(shared | own):
                written = {"chain": name, **given, **options}
                starts = _starts(entry, chain, options)
                cases.append(Case(number, written, chain, fingerprint, **options | starts))
    return cases


def _options(axes: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """The grid of options. A shared number of runs does not apply to the task "time"."""
    points = _grid(axes)
    for point in points:
        if point.get("task") == "time":
            point.pop("runs", None)
    return _distinct(points)


def _starts(entry: Entry, chain: Any, options: dict[str, Any]) -> dict[str, Any]:
    starts: dict[str, Any] = {key: options[key] for key in ("x0", "y0") if key in options}
    for key, value in starts.items():
        if not isinstance(value, list):
            with _within(key):
                starts[key] = entry.parse_start(chain, str(value))
    return starts


def _axis(key: str, value: Any, check: Check, chain: str = "") -> list[Any]:
    """The checked values that one key takes."""
    if not isinstance(value, list) or (check is _start and _is_one_start(value, chain)):
        value = [value]
    if not value:
        raise ValueError(f"{key}=[] leaves no cases: list at least one value")
    return _distinct([check(key, item) for item in value])


def _is_one_start(items: list[Any], chain: str) -> bool:
    """Tell a vector of numbers, or a matching's edges, from a list of starts."""
    if chain == "matchings" and all(map(_is_edge, items)):
        return True
    return bool(items) and all(isinstance(item, int | float) for item in items)


def _is_edge(item: Any) -> bool:
    return isinstance(item, list) and [isinstance(end, int | str) for end in item] == [True, True]


def _grid(axes: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]


def _distinct(items: list[Any]) -> list[Any]:
    return list({repr(item): item for item in items}.values())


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


@contextlib.contextmanager
def _within(place: str) -> Iterator[None]:
    """Say where in the study a refusal arose."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error
