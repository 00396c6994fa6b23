"""One description of each parameter and attribute that several public names share.

A docstring may leave such a name out, or give only its type. `fill_in` completes it on import, so
that `help()` and the site show the same text. A key with a dot is for one module of `engine`.
"""

import dataclasses
import enum
import inspect
import re
from collections.abc import Iterable, Iterator
from typing import Any

PARAMETERS = {
    "ax": "The Matplotlib axes to draw on; new ones by default.",
    "chain": "The Markov chain.",
    "check": "False skips the quick checks of a `CustomChain`, and the result says so.",
    "confidence_level": "The probability, at least, that the bounds hold.",
    "coupling": "One of ``chain.couplings``; the first by default.",
    "device": 'Where the runs are made: "cpu", or "cuda" for an NVIDIA GPU.',
    "effort": "Multiplies the number of runs and how long pilots wait, for a narrower range.",
    "eps": "The distance to reach.",
    "exact": "False skips the exact computation.",
    "executor": "A Dask client or a `concurrent.futures.Executor`, to run on a cluster.",
    "fugacity": "The weight of each occupied vertex, or of each edge of a matching.",
    "graph": "A NetworkX graph, a sparse adjacency matrix, or the result of `read_graph`.",
    "max_steps": "The cap on a run and on every pilot, in the chain's unit; by default automatic.",
    "n_runs": "The number of independent runs. Choose it beforehand.",
    "path": "The file.",
    "progress": "Whether to show a bar on long work; by default, in a terminal or a notebook.",
    "rng": "An integer seed or a NumPy generator; by default a fresh seed.",
    "scan": "A step updates one uniform vertex, or every vertex in order.",
    "t": "A number of steps, or an array of them.",
    "workers": "Threads, all cores by default; with an executor, the chunks that it runs at once.",
    "x0": "The start: a state, or `engine.RANDOM` for a fresh one in each run.",
    "y0": "The start of the second copy, in the same form.",
    "couplings.rng": "The generator that the coupled step was given.",
    "couplings.loc_x": "The mean of the first law.",
    "couplings.loc_y": "The mean of the second law.",
    "couplings.p": "The weights of the first law.",
    "couplings.q": "The weights of the second law.",
    "couplings.scale_x": "The scale of the first law.",
    "couplings.scale_y": "The scale of the second law.",
    "couplings.shape_x": "The shape of the first law.",
    "couplings.shape_y": "The shape of the second law.",
    "distributions.joint": "The joint probabilities, with a row for each outcome of X.",
    "distributions.mu": "The law of X: a vector of probabilities, or a dict or Series by label.",
    "distributions.nu": "The law of Y, in the same form.",
    "exact.x0": "The start. A `CustomChain` has the states that it reaches from there too.",
    "examples.dimension": "The number of coordinates.",
    "examples.gradient": "``gradient(x)`` returns the gradient of `log_density`.",
    "examples.log_density": "The target's ``log_density(x)``; standard normal by default.",
    "examples.n": "The number of sites, or of cards.",
    "examples.scale": "The size of a proposed move.",
    "theory.n": "The dimension.",
}

ATTRIBUTES = {
    "P": "The transition matrix.",
    "caveat": "What the figures assume.",
    "chain": "The chain, in words.",
    "confidence_level": "The probability, at least, that the bounds hold.",
    "coupling": "The coupling that was run.",
    "n_runs": "The number of runs.",
    "n_states": "The number of states.",
    "scope": "Whether the result is for the worst start, or for the given one.",
    "seed": "Pass it as `rng` to repeat the result.",
    "status": "How surely the result holds.",
    "subject": "The distance that is bounded, in words.",
    "unit": "The name of the chain's steps.",
}


def public(values: Iterable[Any]) -> Iterator[Any]:
    """Yield the functions and classes among `values`, in its modules, and in its results."""
    for value in values:
        if inspect.ismodule(value):
            yield from public(getattr(value, name) for name in value.__all__)
        elif inspect.isfunction(value) or inspect.isclass(value):
            yield value
        if dataclasses.is_dataclass(value):
            yield from public(each for name, each in vars(value).items() if name[0] != "_")


def fill_in(values: Iterable[Any]) -> None:
    """Complete the docstrings of the public functions and classes that `values` lead to."""
    for value in set(public(values)):
        parameters, attributes = [], []
        if dataclasses.is_dataclass(value):
            attributes = list(inspect.get_annotations(value))  # type: ignore[arg-type]
        elif not (inspect.isclass(value) and issubclass(value, Exception | enum.Enum)):
            parameters = list(inspect.signature(value).parameters)
        module = value.__module__.split(".")[1]
        text = inspect.cleandoc(value.__doc__ or "")
        text = _completed(text, "Parameters", parameters, PARAMETERS, module)
        value.__doc__ = _completed(text, "Attributes", attributes, ATTRIBUTES, module)


def _completed(text: str, title: str, names: list[str], shared: dict[str, str], module: str) -> str:
    """Return a docstring whose section `title` lists `names` in order, each with a description."""
    heading = f"{title}\n{'-' * len(title)}\n"
    parts = text.split("\n\n")
    # Both sections come before any other, so a new one goes ahead of the first heading.
    at = next((i for i, part in enumerate(parts) if heading in part), None)
    if at is None:
        at = next((i for i, part in enumerate(parts) if "\n---" in part), len(parts))
        parts.insert(at, heading)
    entries = {name: name for name in names if name != "self" and name[0] != "_"}
    for entry in re.findall(r"^\S.*(?:\n .*)*", parts[at].removeprefix(heading), re.M):
        entries |= dict.fromkeys(re.split(r" :|\n", entry)[0].split(", "), entry)
    for name, entry in entries.items():
        description = shared.get(f"{module}.{name}", shared.get(name))
        if description and "\n" not in entry:
            entries[name] = f"{entry}\n    {description}"
    parts[at] = heading + "\n".join(dict.fromkeys(entries.values()))
    return "\n\n".join(parts) if entries else text
